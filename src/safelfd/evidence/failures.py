"""The probability of failed runs F, whose cause is not known.

    P(F | w) = π · L(F; −w) + (1 − π) · Z

With chance π they come from an agent who seeks the opposite of the reward, and L averages the
choice model over a few levels of that agent's noise. Otherwise they say nothing about w, and Z is
their probability under the best such explanation. One cause holds for all of the runs.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from safelfd.evidence.choice_kernels import log_likelihood, slopes
from safelfd.evidence.choices import ChoiceLikelihood
from safelfd.evidence.demonstrators import Imperfect
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.numerics.lanes import LANES

#: π, the chance before the data that the failures come from seeking the opposite reward.
OPPOSITE = 1 / 3
#: The failing agent's rationality (in units of 1 / the problem's gap), slip and concentration.
LEVELS = ((0.5, 0.2, 10.0), (3.0, 0.05, 10.0), (20.0, 0.01, 10.0))


@dataclass(frozen=True, eq=False)
class OppositeLikelihood:
    """log L(F; −w). It ignores the parameters, which belong to the successes' demonstrator."""

    choices: ChoiceLikelihood
    n_parameters: int = 0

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
        return -float(counted.chosen @ np.log(np.repeat(width, width)))

    def __call__(self, weights: Floats, parameters: Floats) -> Floats:
        return self._solved(weights)[0][: len(weights)]

    def gradient(self, weights: Floats, parameters: Floats) -> Floats:
        return self.with_gradient(weights, parameters)[1]

    def with_gradient(self, weights: Floats, parameters: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood and its derivatives in the weights and parameters, from one solve."""
        if self.choices.solver.history is None:
            return self.tracking(len(weights)).with_gradient(weights, parameters)
        choices, (total, by_level, values) = self.choices, self._solved(weights)
        shares = (np.exp(by_level - total) / len(LEVELS)).reshape(len(LEVELS), -1, 1, LANES)
        by_value = np.array([slopes(choices.counted, values, n)[0] for n in self._noise(values)])
        by_input = choices.solver.pull_back(
            -weights, choices.queries, None, (shares * by_value).sum(axis=0)
        )
        return total[: len(weights)], np.hstack([-by_input[:, :-1], np.zeros_like(parameters)])

    def tracking(self, count: int) -> Self:
        return replace(self, choices=self.choices.tracking(count))

    def near(self, weights: Floats) -> Self:
        return replace(self, choices=self.choices.near(-weights))

    def _solved(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """For whole blocks: the log-likelihood, that of each level, and the action values."""
        choices = self.choices
        values = choices.solver.action_values(-weights, choices.queries)
        by_level = np.array(
            [log_likelihood(choices.counted, values, n) for n in self._noise(values)]
        )
        return np.logaddexp.reduce(by_level) - np.log(len(LEVELS)), by_level, values

    def _noise(self, values: Floats) -> list[Floats]:
        levels = np.divide(LEVELS, (self.choices.scale.gap, 1, 1))
        return [np.tile(level[:, None], (len(values), 1, LANES)) for level in levels]


@dataclass(frozen=True, eq=False)
class WithFailures:
    """The successes' log-likelihood plus log P(F | w), up to a constant. `otherwise` is log Z."""

    successes: ChoiceLikelihood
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

    def gradient(self, weights: Floats, parameters: Floats) -> Floats:
        opposite, slope = self.opposite.with_gradient(weights, parameters)
        chance = special.expit(self.log_odds(opposite))
        return self.successes.gradient(weights, parameters) + chance[:, None] * slope

    def tracking(self, count: int) -> Self:
        return replace(
            self, successes=self.successes.tracking(count), opposite=self.opposite.tracking(count)
        )

    def near(self, weights: Floats) -> Self:
        return replace(
            self, successes=self.successes.near(weights), opposite=self.opposite.near(weights)
        )
