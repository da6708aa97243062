"""Q* at chosen decisions of one task, for many rewards: solved, or from a quicker surrogate."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from safelfd.model.arrays import Floats, Ints
from safelfd.planning.bellman import Queries
from safelfd.planning.envelope import Envelope
from safelfd.planning.solver import Solver
from safelfd.planning.task import Task


@dataclass(frozen=True, eq=False)
class ActionValues:
    """Q* of the queried pairs, up to a constant of each reward.

    Attributes:
        surrogate: an envelope, or a solver of limited depth, that answers in place of `solver`.
        tested: the power β of the likelihood at which surrogates were last tested.
        trusted: the β up to which the outcome of that test stands.
    """

    task: Task
    queries: Queries
    solver: Solver
    surrogate: Envelope | Solver | None = None
    tested: float = 0.0
    trusted: float = 0.0

    @classmethod
    def of(cls, task: Task, decisions: Ints) -> Self:
        """For ascending decisions, numbered as in `Demos.decision`. They start out exact."""
        step, pair = np.divmod(decisions, task.mdp.n_pairs)
        return cls(task, task.queries(pair, step), task.solver)

    @property
    def cost(self) -> float:
        return (self.surrogate or self.solver).cost

    def __call__(self, weights: Floats, discount: Floats | None = None) -> Floats:
        """Blocks (blocks, decisions, LANES), at the task's own discount or at these."""
        source = self.surrogate or self.solver
        if isinstance(source, Envelope):
            return source(weights, discount)
        return source.action_values(weights, self.queries, discount)[:, :-1]

    def pull_back(self, weights: Floats, discount: Floats | None, seeds: Floats) -> Floats:
        """The gradient of Σ seeds · Q* in the weights, after a `tracking` copy has solved them."""
        source, seeds = self.surrogate or self.solver, np.ascontiguousarray(seeds)
        if isinstance(source, Envelope):
            return source.pull_back(weights, discount, seeds)
        return source.pull_back(weights, self.queries, discount, seeds)

    def tracking(self, count: int) -> Self:
        if isinstance(self.surrogate, Solver):
            return replace(self, surrogate=self.surrogate.tracking(count))
        return self if self.surrogate else replace(self, solver=self.solver.tracking(count))

    def within(self, accuracy: float) -> Self:
        return replace(self, solver=self.solver.within(accuracy))

    def solved(self) -> Self:
        return replace(self, surrogate=None) if self.surrogate else self
