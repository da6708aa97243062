"""Q* at chosen decisions of one task, for many rewards, no more exactly than is needed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from safelfd.model.arrays import Floats, Ints
from safelfd.numerics.lanes import block_of
from safelfd.planning.bellman import Queries
from safelfd.planning.solver import Solver
from safelfd.planning.task import Task
from safelfd.planning.window import Windows

_LOOSER = 32, 16, 8, 4
_COSTLY = 1e-5  # Seconds for a solve.


@dataclass(frozen=True, eq=False)
class ActionValues:
    """Q* of whole states' actions, up to a constant of each reward.

    `first` is, for each queried decision, the place of its state's first action among them.
    """

    task: Task
    whole: Queries
    first: Ints
    solver: Solver
    queries: Queries
    windows: Windows | None

    @classmethod
    def of(cls, task: Task, decisions: Ints) -> Self:
        """For ascending decisions, numbered as in `Demos.decision`. They start out exact."""
        mdp = task.mdp
        step, pair = np.divmod(decisions, mdp.n_pairs)
        first = np.arange(len(pair)) - (pair - mdp.offsets[mdp.pair_state[pair]])
        queries = task.queries(pair, step)
        return cls(task, queries, first, task.solver, queries, Windows.of(task.solver, queries))

    def __call__(self, weights: Floats, discount: Floats | None = None) -> Floats:
        """Blocks (blocks, decisions, LANES), at the task's own discount or at these."""
        return self.solver.action_values(weights, self.queries, discount)[:, :-1]

    @property
    def cost(self) -> float:
        return self.solver.cost

    def pull_back(self, weights: Floats, discount: Floats | None, seeds: Floats) -> Floats:
        """The gradient of Σ seeds · Q* in the weights, after a `tracking` copy has solved them."""
        return self.solver.pull_back(weights, self.queries, discount, np.ascontiguousarray(seeds))

    def tracking(self, count: int) -> Self:
        return replace(self, solver=self.solver.tracking(count))

    def near(self, weights: Floats, accuracy: float) -> Self:
        """The quickest way to advantages of this accuracy, for rewards like these."""
        solver, queries = self.task.solver.within(accuracy), self.whole
        if self.windows:
            solver, queries = replace(self.windows, whole=solver).near(weights)
        else:
            solver = solver.near(weights)
        near = replace(self, solver=solver, queries=queries)
        if solver.cost < _COSTLY or solver.model.horizon or not len(queries.pair):
            return near
        # Advantages settle long before every V does.
        sample = block_of(weights)
        exact = near._advantages(sample)
        for factor in _LOOSER:
            looser = replace(near, solver=solver.no_finer(factor * accuracy))
            if np.abs(looser._advantages(sample) - exact).max() <= accuracy / 2:
                return looser
        return near

    def _advantages(self, sample: Floats) -> Floats:
        values = self(sample)[0]
        return values - values[self.first]
