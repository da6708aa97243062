"""One problem, solved for many rewards of a reward space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Floats, Ints, ranges
from safelfd.model.loops import can_stop, steps_to
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.numerics.lanes import block_of
from safelfd.planning.bellman import Queries
from safelfd.planning.evaluation import occupancy
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.solver import EXACT, Solver, prepare
from safelfd.planning.survey import Survey

#: Past these seconds for a solve, V* is found to this share of the random policy's loss.
_DEAR, _SHARE = 2e-4, 2e-4
_ROUGH = 1e-2  # The accuracy at which that loss is first measured.


@dataclass(frozen=True, eq=False)
class Task:
    """A problem whose features are in a space's coordinates, less what no policy can change.

    Attributes:
        matrix: from coordinates to weights on the MDP's scaled features.
        states: the ones that are solved, which are those that can be reached, in that order.
        offsets: (2, coordinates), taken off every pair and off every arrival.
    """

    mdp: MDP
    matrix: sparse.csr_array
    states: Ints
    offsets: Floats

    @classmethod
    def of(cls, survey: Survey, space: RewardSpace) -> "Task":
        matrix, idle = space.onto(survey.mdp), survey.idle_offset
        offsets = np.stack([idle, idle * survey.pattern]) @ matrix
        mdp, states = survey.mdp, survey.states
        if mdp.loops:  # A sweep from the ends outwards settles a shortest path at once.
            steps = steps_to(mdp, mdp.terminal, can_stop(mdp))
            states = states[np.argsort(steps[states], kind="stable")]
        return cls(mdp, matrix, states, offsets)

    def features(self) -> tuple[Floats, Floats]:
        """Those of each pair's step, and of arriving in each state."""
        mdp, matrix, offsets = self.mdp, self.matrix, self.offsets
        arrival = (mdp.arrival_features @ matrix - offsets[1]) * mdp.terminal[:, None]
        parts = mdp.step_features @ matrix - offsets[0], arrival
        step, arrival = (np.where(np.abs(part) < 1e-12, 0, part) for part in parts)
        return step, arrival

    @cached_property
    def solver(self) -> Solver:
        return prepare(self.mdp, *self.features(), self.states)

    def queries(self, pair: Ints, step: Ints) -> Queries:
        """Ask the solver for these of the MDP's pairs, at these ascending steps."""
        offsets = self.mdp.offsets
        solved = ranges(offsets[self.states], offsets[self.states + 1])
        order = np.argsort(solved)
        return self.solver.queries(order[np.searchsorted(solved[order], pair)], step)

    def counts(self, visits: Floats) -> Floats:
        """The feature counts of a policy with these discounted visits to each pair."""
        step, arrival = self.features()
        return visits @ step + self.mdp.discount * (visits @ self.mdp.transitions) @ arrival

    @cached_property
    def random_visits(self) -> Floats:
        """The uniformly random policy's discounted visits to each pair."""
        return occupancy(Policy.uniform(self.mdp))

    def random_losses(self, coordinates: Floats) -> Floats:
        """V* − V^uniform for each row of coordinates, whose L1 norm is about 1.

        A large problem is solved only to a small share of that, and the error is added.
        """
        moved = np.append(True, (coordinates[1:] != coordinates[:-1]).any(axis=1))
        distinct = coordinates[moved]  # A chain often stays put.
        solver, at_random, error = self.solver, self.counts(self.random_visits), 0.0
        if solver.cost > _DEAR:
            sample = block_of(distinct)
            least = (solver.within(_ROUGH).start_values(sample) - sample @ at_random).min() - _ROUGH
            error = _SHARE * max(least, 0)
            solver = solver.within(max(error, EXACT))
        solver = solver.near(distinct)
        best = solver.start_values(distinct)[moved.cumsum() - 1]
        return best + error - coordinates @ at_random
