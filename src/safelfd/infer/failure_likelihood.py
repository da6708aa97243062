"""The probability of failed runs F, whose cause is not known.

    P(F | w) = π · L(F; −w) + (1 − π) · Z

With chance π they come from an agent who seeks the opposite of the reward, and L averages the
choice model over a few levels of that agent's noise. Otherwise they say nothing about w, and Z is
their probability under the best such explanation. One cause holds for all of the runs.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from safelfd.infer.demonstrators import Imperfect
from safelfd.infer.likelihood import ChoiceLikelihood
from safelfd.infer.target import Likelihood
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos

#: π, the chance before the data that the failures come from seeking the opposite reward.
OPPOSITE = 1 / 3
#: The failing agent's rationality (in units of 1 / the problem's gap), slip and concentration.
LEVELS = ((0.5, 0.2, 10.0), (3.0, 0.05, 10.0), (20.0, 0.01, 10.0))


@dataclass(frozen=True, eq=False)
class OppositeLikelihood:
    """log L(F; −w). It has no parameters of its own, and ignores any that it is given."""

    choices: ChoiceLikelihood
    n_parameters: ClassVar[int] = 0

    @classmethod
    def of(cls, failures: Demos) -> Self:
        return cls(ChoiceLikelihood.of(failures, Imperfect()))

    @property
    def cost(self) -> float:
        return self.choices.cost

    @property
    def at_random(self) -> float:
        """The log-probability of the same runs under uniformly random actions."""
        counted = self.choices.counted
        width = np.diff(counted.begin)
        return -float(counted.count @ np.log(np.repeat(width, width)))

    def __call__(self, weights: Floats, parameters: Floats) -> Floats:
        choices, ones = self.choices, np.ones(len(weights))
        values = choices.solver.action_values(-weights, choices.queries)
        by_level = [
            choices.given(
                values,
                {
                    "rationality": ones * sharpness / choices.scale.gap,
                    "slip": ones * slip,
                    "concentration": ones * concentration,
                },
            )
            for sharpness, slip, concentration in LEVELS
        ]
        return np.logaddexp.reduce(by_level)[: len(weights)] - np.log(len(LEVELS))

    def near(self, weights: Floats) -> Self:
        return replace(self, choices=self.choices.near(-weights))


@dataclass(frozen=True, eq=False)
class WithFailures:
    """The successes' log-likelihood plus log P(F | w), up to a constant. `otherwise` is log Z."""

    successes: Likelihood
    opposite: OppositeLikelihood
    otherwise: float

    @property
    def n_parameters(self) -> int:
        return self.successes.n_parameters

    @property
    def cost(self) -> float:
        return self.successes.cost + self.opposite.cost

    def log_odds(self, opposite: Floats | float) -> Floats:
        """The log-odds that the failures sought the opposite, given log L(F; −w)."""
        return opposite - self.otherwise + np.log(OPPOSITE / (1 - OPPOSITE))

    def __call__(self, weights: Floats, parameters: Floats) -> Floats:
        odds = self.log_odds(self.opposite(weights, parameters))
        return self.successes(weights, parameters) + np.logaddexp(odds, 0)

    def near(self, weights: Floats) -> Self:
        return replace(
            self, successes=self.successes.near(weights), opposite=self.opposite.near(weights)
        )
