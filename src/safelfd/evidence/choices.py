"""The likelihood of demonstrations: plan for each reward, then score the choices."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from safelfd.evidence.choice_kernels import Tally, log_likelihood, slopes, tally
from safelfd.evidence.demonstrators import Demonstrator, Traits
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.numerics.lanes import block_of, from_blocks, to_blocks
from safelfd.planning.bellman import Queries
from safelfd.planning.scale import Scale, scale_of
from safelfd.planning.solver import Solver, solver_for
from safelfd.planning.window import Windows

_NOISE = "rationality", "slip", "concentration"
_LOOSER = 32, 16, 8, 4
_NUDGE = 1e-6
_COSTLY = 1e-5  # Seconds for a solve.


@dataclass(frozen=True, eq=False)
class ChoiceLikelihood:
    """log P(demonstrations | weights, the demonstrator's parameters)."""

    demonstrator: Demonstrator
    scale: Scale
    counted: Tally
    solver: Solver
    queries: Queries
    windows: Windows | None
    care: float

    @classmethod
    def of(cls, demos: Demos, demonstrator: Demonstrator) -> Self:
        """The likelihood of all of these steps, whatever their outcome."""
        counted, scale = tally(demos), scale_of(demos.mdp)
        # Many steps resolve Q* more finely than the noise in any one of them.
        care = max(1, demos.n_steps / 1000) ** 0.5
        solver = solver_for(demos.mdp).within(demonstrator.accuracy(scale) / care)
        queries = solver.queries(counted.pair, counted.step)
        windows = Windows.of(demos.mdp, solver, queries)
        return cls(demonstrator, scale, counted, solver, queries, windows, care)

    @property
    def n_parameters(self) -> int:
        return self.demonstrator.n_parameters

    @property
    def cost(self) -> float:
        return self.solver.cost + 1e-9 * len(self.counted.pair) + 3e-7

    def __call__(self, weights: Floats, parameters: Floats) -> Floats:
        traits = self.demonstrator.traits(parameters, self.scale)
        solver = self._sufficient(self.solver, traits)
        values = solver.action_values(weights, self.queries, traits.get("discount"))
        return self.given(values, traits)[: len(weights)]

    def given(self, action_values: Floats, traits: Traits) -> Floats:
        """The log-likelihood from blocks of solved action values, for whole blocks."""
        return log_likelihood(self.counted, action_values, _noise(traits))

    def tracking(self, count: int) -> Self:
        """A copy for one trajectory of `count` rows, in which each solve starts from the last."""
        return replace(self, solver=self.solver.tracking(count))

    def gradient(self, weights: Floats, parameters: Floats) -> Floats:
        """The derivatives in the weights and then the parameters."""
        solver = (
            self.solver if self.solver.history is not None else self.solver.tracking(len(weights))
        )
        traits = self.demonstrator.traits(parameters, self.scale)
        discount = traits.get("discount")
        values = self._sufficient(solver, traits).action_values(weights, self.queries, discount)
        by_value, by_noise = slopes(self.counted, values, _noise(traits))
        by_input = solver.pull_back(weights, self.queries, discount, by_value)
        if not self.n_parameters:
            return by_input[:, :-1]
        # Each trait depends on one parameter alone, so one nudge of all finds every derivative.
        nudged = self.demonstrator.traits(parameters + _NUDGE, self.scale)
        rates = np.array([nudged[name] - traits[name] for name in (*_NOISE, "discount")]).T / _NUDGE
        by_trait = np.hstack([from_blocks(by_noise, len(weights)), by_input[:, -1:]])
        return np.hstack([by_input[:, :-1], by_trait * rates])

    def _sufficient(self, solver: Solver, traits: Traits) -> Solver:
        """Noisy demonstrators cannot tell fine differences, so costly solves may stop sooner."""
        if solver.cost < _COSTLY:
            return solver
        return solver.no_finer(
            0.1 / self.care / max(traits["rationality"].max(), 1 / self.scale.gap)
        )

    def near(self, weights: Floats) -> Self:
        accuracy = self.demonstrator.accuracy(self.scale) / self.care
        if self.windows:
            solver, queries = self.windows.near(weights)
        else:
            solver, queries = self.solver.within(accuracy).near(weights), self.queries
        near = replace(self, solver=solver, queries=queries)
        if solver.cost < _COSTLY or solver.model.horizon or not len(queries.pair):
            return near
        return near._loosened(block_of(weights), accuracy)

    def _loosened(self, sample: Floats, accuracy: float) -> Self:
        """Stop as soon as the sample's advantages allow, long before every V has settled."""
        begin = self.counted.begin

        def advantages(solver: Solver) -> Floats:
            values = solver.action_values(sample, self.queries)[0, :-1]
            return values - np.repeat(values[begin[:-1]], np.diff(begin), axis=0)

        exact = advantages(self.solver)
        for factor in _LOOSER:
            solver = self.solver.no_finer(factor * accuracy)
            if np.abs(advantages(solver) - exact).max() <= accuracy / 2:
                return replace(self, solver=solver)
        return self


def _noise(traits: Traits) -> Floats:
    return to_blocks(np.array([traits[name] for name in _NOISE if name in traits]).T)
