"""Fitting surrogates of Q* to a sample of rewards, and testing them on its log-likelihood.

An *envelope* of a few policies' values costs nothing for each state, but needs ever more policies
as the features grow in number. A *look-ahead* of a few sweeps from a linear fit to V* costs little
for each feature; with a horizon, it leaves out the last steps. Neither has to be right: the sampler
checks every draw that it keeps by a solve.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from safelfd.model.arrays import Floats, Ints
from safelfd.numerics.lanes import LANES, block_of
from safelfd.planning.action_values import ActionValues
from safelfd.planning.envelope import SECONDS_PER_BYTE, Envelope, discount_nodes
from safelfd.planning.solver import Planned, Solver

Values = tuple[ActionValues, ...]

#: A surrogate is of use if it takes at most this share of a solve's time.
_WORTH = 0.5
#: The most steps × states for which a block's policies are kept (500 MB).
_MOST_DECISIONS = 1_000_000
#: Surrogates are tested again, or tried again, at the latest when β has grown by this factor.
_AGAIN = 10
_DEPTHS = [round(1.6**power) for power in range(20)]


class _Effort(NamedTuple):
    """A surrogate is refined until its error is within `slack`, and is dropped above `limit`.

    The error is the standard deviation of that of β · log-likelihood. An envelope has so many
    `rounds` to grow.
    """

    rounds: int
    slack: float
    limit: float


#: While β is below 1, an error only bends the path to the posterior. At 1 it costs rejected draws,
#: of which few are myopic.
_ON_THE_WAY, _AT_THE_END, _MYOPIC = _Effort(4, 0.5, 3), _Effort(8, 0.15, 1), _Effort(8, 0.25, 1.5)


@dataclass(frozen=True, eq=False)
class Sample:
    """Rewards like those that the surrogates will serve. The first are tested first.

    Attributes:
        discounts: in each task, that of each reward, or None for the task's own.
        score: the log-likelihood, from one block of all the tasks' Q* and the rows that it is for.
        beta: the power to which the likelihood is raised.
    """

    weights: Floats
    discounts: Sequence[Floats | None]
    score: Callable[[Floats, Ints], Floats]
    beta: float

    @property
    def effort(self) -> _Effort:
        myopic = self.discounts[0] is not None
        return _ON_THE_WAY if self.beta < 1 else _MYOPIC if myopic else _AT_THE_END

    def rows(self, turn: int) -> Ints:
        """One block after another."""
        return (np.arange(LANES) + turn * LANES) % len(self.weights)

    def asked(self, values: Values, rows: Ints) -> list[tuple[ActionValues, Floats, Floats | None]]:
        """Each task's values, with the weights and discounts of these rows."""
        weights, pairs = self.weights[rows], zip(values, self.discounts, strict=True)
        return [(own, weights, None if d is None else d[rows]) for own, d in pairs]

    def error(self, exact: list[Floats], quick: list[Floats], rows: Ints) -> float:
        difference = self.score(np.hstack(exact), rows) - self.score(np.hstack(quick), rows)
        return self.beta * float(difference.std())


def fitted(values: Values, sample: Sample) -> Values:
    """Each task's values, with the quickest surrogates that pass their test, if any."""
    first, beta = values[0], sample.beta
    # A few rewards say too little of the rest. They can only add to a final surrogate.
    few = len(sample.weights) < LANES // 2 and 0 < first.tested < 1
    hopeless = first.tested == 1 and not any(own.surrogate for own in values)
    if few or hopeless or beta < min(first.trusted, 1):
        return values
    fits, best, least = [_envelopes, _look_aheads], values, np.inf
    if isinstance(first.surrogate, Solver) or _look_ahead_is_cheaper(first, sample):
        fits.reverse()
    for fit in fits:
        values, error = fit(values, sample)
        if error < least or least == np.inf:
            best, least = values, error
        if least <= 2 * sample.effort.slack:
            break
    good = least <= sample.effort.limit
    trusted = beta * (min(_AGAIN, sample.effort.slack / (least + 1e-9)) if good else _AGAIN)
    return tuple(replace(v if good else v.solved(), tested=beta, trusted=trusted) for v in best)


def _look_ahead_is_cheaper(values: ActionValues, sample: Sample) -> bool:
    if values.solver.model.horizon:  # An envelope must keep its policies for every step.
        return True
    features = sample.weights.shape[1]
    nodes = len(_nodes(values.solver, sample.discounts[0])[0])
    return values.solver.shallow(3, values.queries).cost < _likely_cost(values, features, nodes)


def _likely_cost(values: ActionValues, features: int, nodes: int) -> float:
    """That of an envelope, which seldom does with fewer planes for each pair than this."""
    planes = max(3, features / 2) * len(values.queries.pair)
    return planes * nodes * features * values.solver.model.probability.itemsize * SECONDS_PER_BYTE


def _look_aheads(values: Values, sample: Sample) -> tuple[Values, float]:
    """The shallowest look-aheads that pass, or else the deepest that pay, and their error."""
    rows, error = sample.rows(0), np.inf
    others = np.setdiff1d(np.arange(len(sample.weights)), rows)
    values = tuple(own.solved() for own in values)
    if len(others) >= LANES or not values[0].tested:
        asked = sample.asked(values, others if len(others) >= LANES else rows)
        values = tuple(replace(own, solver=own.solver.near(w, d)) for own, w, d in asked)
    budget, exact = _WORTH * sum(own.cost for own in values), None
    for depth in _DEPTHS:
        trial = tuple(
            replace(own, surrogate=own.solver.shallow(depth, own.queries)) for own in values
        )
        if error <= sample.effort.slack or sum(own.cost for own in trial) > budget:
            break
        exact = exact or [own(w, d) for own, w, d in sample.asked(values, rows)]
        quick = [own(w, d) for own, w, d in sample.asked(trial, rows)]
        values, error = trial, sample.error(exact, quick, rows)
    return values, error


def _envelopes(values: Values, sample: Sample) -> tuple[Values, float]:
    """Test envelopes on one block of rewards after another, and grow them where they are off."""
    weights, effort, error = sample.weights, sample.effort, np.inf

    def begun(afresh: bool) -> Values:
        pairs = zip(values, sample.discounts, strict=True)
        return tuple(_begun(own, weights.shape[1], discount, afresh) for own, discount in pairs)

    # Planes are also kept for rewards twice as far out, so that the tails have theirs.
    some = np.tile(block_of(np.arange(len(weights)), 2), 2)
    served, values = weights[some], begun(afresh=False)
    served[2 * LANES :] += served[2 * LANES :] - weights.mean(axis=0)
    for turn in range(effort.rounds + 1):
        if not any(own.surrogate for own in values):
            return values, np.inf
        asked = sample.asked(values, rows := sample.rows(turn))
        planned = [own.solver.planned(w, own.queries, d) for own, w, d in asked]
        quick = exact = [found.action_values for found in planned]
        if all(own.cost for own in values):  # An empty envelope has no values yet.
            pairs = zip(asked, exact, strict=True)
            quick = [own(w, d) if own.surrogate else known for (own, w, d), known in pairs]
            error = sample.error(exact, quick, rows)
        values = tuple(replace(v, solver=p.solver) for v, p in zip(values, planned, strict=True))
        if error <= effort.slack or turn == effort.rounds:
            break
        if turn == 1 and len(weights) >= LANES:  # More policies may not be what is lacking.
            values = begun(afresh=True)
        tasks = zip(sample.asked(values, some), planned, quick, strict=True)
        values = tuple(_grown(v, p, q, served, d, sample.beta) for (v, _, d), p, q in tasks)
    return values, error


def _nodes(solver: Solver, discounts: Floats | None) -> tuple[Floats, float]:
    """An envelope's nodes and their scale."""
    scale = (1 - 1 / solver.length) / (solver.discount or 1)
    if discounts is None:
        return np.array([solver.discount]), scale
    return discount_nodes(discounts, solver.discount, scale), scale


def _begun(
    values: ActionValues, features: int, discounts: Floats | None, afresh: bool
) -> ActionValues:
    """With an envelope that covers these discounts, maybe an empty one, if one might pay.

    With `afresh`, one whose nodes are far wider apart than they need be is replaced.
    """
    solver, (nodes, scale) = values.solver, _nodes(values.solver, discounts)
    if isinstance(old := values.surrogate, Envelope):
        if discounts is None:
            return values
        covers = old.nodes[0] <= discounts.min() and discounts.max() <= old.nodes[-1] + 1e-12
        spans = [np.ptp(np.arctanh(scale * own)) for own in (old.nodes, nodes)]
        if covers and not (afresh and spans[0] > 2 * spans[1] > 0):
            return values
        if len(discounts) < LANES // 2:
            nodes = _nodes(solver, np.append(discounts, old.nodes))[0]
    elif afresh:
        return values
    if (
        not 0 < _likely_cost(values, features, len(nodes)) < _WORTH * solver.cost
        or solver.model.horizon * len(solver.model.start) > _MOST_DECISIONS
        or (values.task.mdp.loops and discounts is not None)  # A myopic policy may never arrive.
    ):
        return values.solved()
    empty = Envelope.empty(nodes, scale, len(values.queries.pair), features)
    return replace(values, surrogate=empty)


def _grown(
    values: ActionValues,
    planned: Planned,
    quick: Floats,
    weights: Floats,
    discount: Floats | None,
    beta: float,
) -> ActionValues:
    """With the policies of the lanes in which the `quick` values were furthest off.

    The envelope keeps the planes that these rewards need, and is dropped if it does not pay.
    """
    solver, envelope = values.solver, values.surrogate
    if not isinstance(envelope, Envelope):
        return values
    count = max(2, 16 // (1 + -(-len(envelope.centre) // LANES)))  # A wide plane is dear to find.
    lanes = np.argsort(-(planned.action_values - quick)[0].std(axis=0), kind="stable")[:count]
    new = solver.successor_features(
        planned.policies[..., lanes], values.queries, envelope.nodes, weights.shape[1]
    )
    accuracy, dtype = solver.method.tolerance * solver.length, solver.model.probability.dtype
    forget = min(beta, values.tested) < 1
    envelope = envelope.grown(new, weights, discount, accuracy, dtype, forget)
    return replace(values, surrogate=envelope if envelope.cost < _WORTH * solver.cost else None)
