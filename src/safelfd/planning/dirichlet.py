"""The posterior over dynamics that were counted, and what each reward draw keeps of it.

    P(· | s, a) ~ Dirichlet(the pair's counts, and `UNSEEN` for one outcome that was not seen)

A draw has `SURPRISES` destinations, and each pair's unseen outcome leads to one of them at random.
One is the worst place under the draw's reward. The others are random places, likelier the more
pairs were seen to lead there. A *place* is a state, or the end of the episode if the log has
`terminated` steps. A pair that was never seen has only its unseen outcome.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from safelfd.model.arrays import Floats, Ints, offsets_of
from safelfd.model.mdp import MDP
from safelfd.numerics.lanes import LANES
from safelfd.planning.avoidance import Avoidance
from safelfd.planning.optimal import plan
from safelfd.planning.solver import solver_for

#: The count that each pair gives to an outcome that it has not shown.
UNSEEN = 0.5
SURPRISES = 4


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The counts, ready to draw from. Place S is the end, and places past it are the surprises.

    Attributes:
        begin, count: pair i has the seen outcomes `begin[i]:begin[i + 1]`, with these counts.
        place: where each seen outcome leads.
        popularity: the cumulative chances of the places, as a random destination.
        onward: the chance that a surprise which leads to each state goes on there. It is below 1
            only where nothing else would stop a loop of surprises: at discount 1 with no horizon.
        unseen: each pair's count for an outcome that it has not shown.
        starts: the count behind the start probabilities, unless they are exact.
    """

    begin: Ints
    count: Floats
    place: Ints
    popularity: Floats
    onward: Floats
    unseen: Floats
    starts: float | None

    @classmethod
    def of(cls, mdp: MDP) -> Self:
        outcomes, end = mdp.outcomes, mdp.n_states
        assert outcomes.count is not None
        seen = outcomes.count > 0
        place = np.where(outcomes.terminated, end, outcomes.next_state)[seen]
        popularity = np.cumsum(np.bincount(place, minlength=end + 1) + (np.arange(end + 1) < end))
        endless = mdp.discount == 1 and not mdp.horizon
        return cls(
            offsets_of(outcomes.pair[seen], mdp.n_pairs),
            outcomes.count[seen],
            place,
            popularity / popularity[-1],
            1 - (endless & ~mdp.terminal) / (1 + solver_for(mdp).length),
            np.full(mdp.n_pairs, UNSEEN),
            mdp.start_count,
        )

    @property
    def wariness(self) -> Floats:
        """The share of `UNSEEN` that each pair has, up to 1."""
        return np.minimum(self.unseen / UNSEEN, 1)

    def places(self, pairs: Ints) -> tuple[Ints, Ints]:
        """How many entries each of these ascending pairs has, and where all the entries lead."""
        seen = np.diff(self.begin)
        place = self.place[np.repeat(np.isin(np.arange(len(seen)), pairs), seen)]
        after = np.repeat(np.cumsum(seen[pairs]), SURPRISES)
        surprises = np.tile(len(self.popularity) + np.arange(SURPRISES), len(pairs))
        return seen[pairs] + SURPRISES, np.insert(place, after, surprises)


def extreme_places(mdp: MDP, weights: Floats) -> Ints:
    """(2, rows): the places of least and greatest optimal value, on the counted frequencies."""
    solver = solver_for(mdp).within(1e-3).near(weights)
    live = np.flatnonzero(~mdp.terminal)
    queries = solver.queries(np.arange(mdp.n_pairs), np.zeros(mdp.n_pairs, int))
    found = []
    for begin in range(0, len(weights), LANES):
        block = weights[begin : begin + LANES]
        solved = solver.action_values(block, queries)[0, :, : len(block)]
        values = np.zeros((mdp.n_states, len(block)))
        values[live] = np.maximum.reduceat(solved[:-1], mdp.offsets[live])
        values = _place_values(mdp, values + mdp.arrival_features @ block.T)
        found.append([values.argmin(axis=0), values.argmax(axis=0)])
    return np.hstack(found)


def caution(mdp: MDP, weights: Floats, chosen: Floats | None = None) -> Floats:
    """What to take off each pair's reward, so that a planner does not rely on thin counts.

    It is the cost of moving the worst place's count to that place. A pair that was never seen is
    charged as if it surely led there, and one that the demonstrator avoided must be significantly
    better than the usual one. On known dynamics it is 0.
    """
    if not mdp.estimated:
        return np.zeros(mdp.n_pairs)
    values = plan(mdp, weights).state_values + mdp.arrival_features @ weights
    fall = mdp.discount * (mdp.transitions @ values - _place_values(mdp, values).min())
    # The small constant settles ties in favour of the pair that was seen most.
    charge = (fall + 1e-6 * np.abs(values).max()) / (1 + mdp.seen * SURPRISES / UNSEEN)
    if mdp.feature_error is not None:  # A guessed reward is charged two of its standard errors.
        charge += 2 * (mdp.seen == 0) * (mdp.feature_error @ np.abs(weights))
    return charge + Avoidance.of(mdp, chosen).handicap(weights, values)


def _place_values(mdp: MDP, values: Floats) -> Floats:
    ends = mdp.outcomes.terminated.any()
    return np.concatenate([values, np.zeros_like(values[:1])]) if ends else values
