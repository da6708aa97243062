"""Q* at chosen decisions of one task, for many rewards: solved, or from an envelope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from safelfd.model.arrays import Floats, Ints
from safelfd.numerics.lanes import LANES, block_of
from safelfd.planning.bellman import Queries
from safelfd.planning.envelope import SECONDS_PER_BYTE, Envelope, discount_nodes
from safelfd.planning.solver import Planned, Solver
from safelfd.planning.task import Task

#: An envelope is of use if it takes at most this share of a solve's time.
_WORTH = 0.5
#: It seldom has fewer planes for each pair than this.
_FEWEST_PLANES = 3
#: The most steps × states for which a block's policies are kept (500 MB).
_MOST_DECISIONS = 1_000_000
#: Envelopes are tested again, or tried again, at the latest when β has grown by this factor.
_AGAIN = 10


class _Effort(NamedTuple):
    """Envelopes grow for so many `rounds`, or until their error is within `slack`.

    The error is that of β · log-likelihood, as a standard deviation. Above `limit` they are
    dropped.
    """

    rounds: int
    slack: float
    limit: float


#: While β is below 1, an error only bends the path to the posterior. At 1 it costs rejected draws,
#: of which few are myopic.
_ON_THE_WAY, _AT_THE_END, _MYOPIC = _Effort(4, 0.5, 3), _Effort(8, 0.15, 1), _Effort(8, 0.25, 1.5)


@dataclass(frozen=True, eq=False)
class ActionValues:
    """Q* of the queried pairs, up to a constant of each reward. Without an envelope it is solved.

    Attributes:
        tested: the power β of the likelihood at which an envelope was last tested.
        trusted: the β up to which the outcome of that test stands.
    """

    task: Task
    queries: Queries
    solver: Solver
    envelope: Envelope | None = None
    tested: float = 0.0
    trusted: float = 0.0

    @classmethod
    def of(cls, task: Task, decisions: Ints) -> Self:
        """For ascending decisions, numbered as in `Demos.decision`. They start out exact."""
        step, pair = np.divmod(decisions, task.mdp.n_pairs)
        return cls(task, task.queries(pair, step), task.solver)

    @property
    def cost(self) -> float:
        return (self.envelope or self.solver).cost

    def __call__(self, weights: Floats, discount: Floats | None = None) -> Floats:
        """Blocks (blocks, decisions, LANES), at the task's own discount or at these."""
        if self.envelope:
            return self.envelope(weights, discount)
        return self.solver.action_values(weights, self.queries, discount)[:, :-1]

    def pull_back(self, weights: Floats, discount: Floats | None, seeds: Floats) -> Floats:
        """The gradient of Σ seeds · Q* in the weights, after a `tracking` copy has solved them."""
        seeds = np.ascontiguousarray(seeds)
        if self.envelope:
            return self.envelope.pull_back(weights, discount, seeds)
        return self.solver.pull_back(weights, self.queries, discount, seeds)

    def tracking(self, count: int) -> Self:
        return self if self.envelope else replace(self, solver=self.solver.tracking(count))

    def within(self, accuracy: float) -> Self:
        return replace(self, solver=self.solver.within(accuracy))

    def solved(self) -> Self:
        return replace(self, envelope=None) if self.envelope else self

    def begun(self, features: int, discounts: Floats | None, afresh: bool = False) -> Self:
        """With an envelope that covers these discounts, maybe an empty one, if one might pay.

        With `afresh`, one whose nodes are far wider apart than they need be is replaced.
        """
        solver, pairs, old = self.solver, len(self.queries.pair), self.envelope
        nodes, scale = np.array([solver.discount]), (1 - 1 / solver.length) / (solver.discount or 1)
        if discounts is not None:
            nodes = discount_nodes(discounts, solver.discount, scale)
        if old and discounts is not None:
            covers = old.nodes[0] <= discounts.min() and discounts.max() <= old.nodes[-1] + 1e-12
            spans = [np.ptp(np.arctanh(scale * own)) for own in (old.nodes, nodes)]
            old = old if covers and not (afresh and spans[0] > 2 * spans[1] > 0) else None
        size = _FEWEST_PLANES * pairs * len(nodes) * features * solver.model.probability.itemsize
        if (
            old
            or not 0 < size * SECONDS_PER_BYTE < _WORTH * solver.cost
            or solver.model.horizon * len(solver.model.start) > _MOST_DECISIONS
            or (self.task.mdp.loops and discounts is not None)  # A myopic policy may never arrive.
        ):
            return replace(self, envelope=old)
        return replace(self, envelope=Envelope.empty(nodes, scale, pairs, features))

    def grown(
        self, planned: Planned, quick: Floats, weights: Floats, discount: Floats | None, beta: float
    ) -> Self:
        """With the policies of the lanes in which the `quick` values were furthest off.

        The envelope keeps the planes that these rewards need, and is dropped if it does not pay.
        """
        solver, envelope = self.solver, self.envelope
        if not envelope:
            return self
        # A wide plane takes several blocks to evaluate.
        count = max(2, 16 // (1 + -(-len(envelope.centre) // LANES)))
        lanes = np.argsort(-(planned.action_values - quick)[0].std(axis=0), kind="stable")[:count]
        new = solver.successor_features(
            planned.policies[..., lanes], self.queries, envelope.nodes, weights.shape[1]
        )
        accuracy, dtype = solver.method.tolerance * solver.length, solver.model.probability.dtype
        envelope = envelope.grown(
            new, weights, discount, accuracy, dtype, min(beta, self.tested) < 1
        )
        return replace(self, envelope=envelope if envelope.cost < _WORTH * solver.cost else None)


def fitted(
    values: Sequence[ActionValues],
    weights: Floats,
    discounts: Sequence[Floats | None],
    score: Callable[[Floats, Ints], Floats],
    beta: float,
) -> tuple[ActionValues, ...]:
    """Test several tasks' envelopes on one block of rewards after another, and grow them.

    Args:
        values: those of each task.
        weights: rewards like those that they will serve.
        discounts: in each task, that of each reward, or None for the task's own.
        score: the log-likelihood, from one block of all the tasks' Q* and the rows that it is for.
        beta: the power to which the likelihood is raised.
    """
    myopic, tested = discounts[0] is not None, values[0].tested
    few = len(weights) < LANES // 2 and tested  # They say too little of where the rest will be.
    if (
        few
        or beta < min(values[0].trusted, 1)
        or (tested == 1 and not any(v.envelope for v in values))
    ):
        return tuple(values)
    values = [v.begun(weights.shape[1], d) for v, d in zip(values, discounts, strict=True)]
    if not any(v.envelope for v in values):
        return tuple(v if myopic else replace(v, solver=v.solver.near(weights)) for v in values)

    def of(rows: Ints) -> list[Floats | None]:
        return [None if discount is None else discount[rows] for discount in discounts]

    # Planes are also kept for rewards twice as far out, so that the tails have theirs.
    some = np.tile(block_of(np.arange(len(weights)), 2), 2)
    served = weights[some]
    served[2 * LANES :] += served[2 * LANES :] - weights.mean(axis=0)
    effort, error = _ON_THE_WAY if beta < 1 else _MYOPIC if myopic else _AT_THE_END, np.inf
    order = np.random.default_rng(0).permutation(len(weights))
    for turn in range(effort.rounds + 1):
        rows = order.take(np.arange(LANES) + turn * LANES, mode="wrap")
        asked = list(zip(values, of(rows), strict=True))
        planned = [v.solver.planned(weights[rows], v.queries, d) for v, d in asked]
        quick = exact = [found.action_values for found in planned]
        if all(len(v.envelope.planes) for v in values if v.envelope):
            quick = [
                v(weights[rows], d) if v.envelope else q
                for (v, d), q in zip(asked, exact, strict=True)
            ]
            error = beta * np.std(score(np.hstack(exact), rows) - score(np.hstack(quick), rows))
        values = [replace(v, solver=p.solver) for v, p in zip(values, planned, strict=True)]
        if error <= effort.slack or turn == effort.rounds:
            break
        if turn == 1 and len(weights) >= LANES:  # More policies may not be what is lacking.
            values = [
                v.begun(weights.shape[1], d, afresh=True) if v.envelope else v
                for v, d in zip(values, discounts, strict=True)
            ]
        tasks = zip(values, planned, quick, of(some), strict=True)
        values = [v.grown(p, q, served, d, beta) for v, p, q, d in tasks]
    good = error <= effort.limit
    trusted = beta * (min(_AGAIN, effort.slack / (error + 1e-9)) if good else _AGAIN)
    return tuple(replace(v if good else v.solved(), tested=beta, trusted=trusted) for v in values)
