"""The likelihood of demonstrations: plan for each reward, then score the choices."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from safelfd.infer.choices import Tally, log_likelihood, tally
from safelfd.infer.demonstrators import Demonstrator, Traits
from safelfd.infer.scale import Scale, scale_of
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.planning.bellman import Queries
from safelfd.planning.lanes import to_blocks
from safelfd.planning.solver import Solver, solver_for

_NOISE = "rationality", "slip", "concentration"


@dataclass(frozen=True, eq=False)
class ChoiceLikelihood:
    """log P(demonstrations | weights, the demonstrator's parameters)."""

    demonstrator: Demonstrator
    scale: Scale
    counted: Tally
    solver: Solver
    queries: Queries

    @classmethod
    def of(cls, demos: Demos, demonstrator: Demonstrator) -> Self:
        """The likelihood of all of these steps, whatever their outcome."""
        counted, scale = tally(demos), scale_of(demos.mdp)
        solver = solver_for(demos.mdp).within(demonstrator.accuracy(scale))
        return cls(demonstrator, scale, counted, solver, solver.queries(counted.pair, counted.step))

    @property
    def n_parameters(self) -> int:
        return self.demonstrator.n_parameters

    @property
    def cost(self) -> float:
        return self.solver.cost + 1e-9 * len(self.counted.pair)

    def __call__(self, weights: Floats, parameters: Floats) -> Floats:
        traits = self.demonstrator.traits(parameters, self.scale)
        values = self.solver.action_values(weights, self.queries, traits.get("discount"))
        return self.given(values, traits)[: len(weights)]

    def given(self, action_values: Floats, traits: Traits) -> Floats:
        """The log-likelihood from blocks of solved action values, for whole blocks."""
        noise = np.array([traits[name] for name in _NOISE if name in traits]).T
        return log_likelihood(self.counted, action_values, to_blocks(noise))

    def near(self, weights: Floats) -> Self:
        return replace(self, solver=self.solver.near(weights))
