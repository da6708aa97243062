"""Q* at chosen decisions of one task, for many rewards, no more exactly than is needed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from safelfd.model.arrays import Floats, Ints
from safelfd.planning.bellman import Queries
from safelfd.planning.reduction import Reduction
from safelfd.planning.solver import Solver
from safelfd.planning.task import Task

#: Seconds for a solve, from which it pays to look for a smaller MDP.
COSTLY = 1e-5


@dataclass(frozen=True, eq=False)
class ActionValues:
    """Q* of the `asked` pairs, up to a constant of each reward, from the task or a stand-in.

    `outer` is a generous stand-in, which is a quicker reference than a very large task is.
    """

    task: Task
    asked: Queries
    solver: Solver
    queries: Queries
    outer: tuple[Solver, Queries] | None = None

    @classmethod
    def of(cls, task: Task, decisions: Ints) -> Self:
        """For ascending decisions, numbered as in `Demos.decision`. They start out exact."""
        step, pair = np.divmod(decisions, task.mdp.n_pairs)
        queries = task.queries(pair, step)
        return cls(task, queries, task.solver, queries)

    def __call__(self, weights: Floats, discount: Floats | None = None) -> Floats:
        """Blocks (blocks, decisions, LANES), at the task's own discount or at these."""
        return self.solver.action_values(weights, self.queries, discount)[:, :-1]

    def pull_back(self, weights: Floats, discount: Floats | None, seeds: Floats) -> Floats:
        """The gradient of Σ seeds · Q* in the weights, after a `tracking` copy has solved them."""
        return self.solver.pull_back(weights, self.queries, discount, np.ascontiguousarray(seeds))

    def tracking(self, count: int) -> Self:
        return replace(self, solver=self.solver.tracking(count))

    def within(self, accuracy: float, whole: bool = True) -> Self:
        """To this accuracy, from the `whole` task or else from the outer stand-in."""
        solver, queries = self.outer if self.outer and not whole else (self.task.solver, self.asked)
        return replace(self, solver=solver.within(accuracy), queries=queries)

    def near(self, weights: Floats, discount: Floats | None) -> Self:
        """The same, starting from a fit to this block of rewards."""
        return replace(self, solver=self.solver.near(weights, discount))

    @property
    def reducible(self) -> bool:
        whole = self.task.solver
        exact = whole.model.horizon or self.task.mdp.loops
        return bool(whole.cost > 2 * COSTLY and len(self.asked.pair) and not exact)

    def stand_ins(self, weights: Floats, discount: Floats | None, errors: Floats) -> Iterator[Self]:
        """Ever better stand-ins for rewards like this block, which aim at these errors in Q*."""
        if not self.reducible:
            near = self.near(weights, discount)
            yield from (near for _ in errors)
            return
        reduction = Reduction.of(self.solver, self.queries, weights, discount)
        if len(reduction.states) < len(self.solver.model.start) / 2:
            self = replace(self, outer=reduction.above(-np.inf))
        for error in errors:
            solver, queries = reduction.above(error / 8)
            yield replace(
                self, solver=solver.no_finer(2 * error).timed(weights, discount), queries=queries
            )
