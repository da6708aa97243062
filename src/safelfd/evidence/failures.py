"""Failed runs F as evidence, when their cause is not known.

    P(F | w) = π · L(F; −w) + (1 − π) · Z

With chance π they come from an agent who seeks the opposite of the reward, and L averages the
choice model over a few levels of that agent's noise. Otherwise they say nothing about w, and Z is
their probability under the best such explanation. One cause holds for all of the runs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from safelfd.evidence.base import Evidence
from safelfd.evidence.choices import Choices
from safelfd.evidence.demonstrators import Imperfect, errors_at
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.planning.task import Task

#: π, the chance before the data that the failures come from seeking the opposite reward.
OPPOSITE = 1 / 3
#: The failing agent's sharpness and slip at each of its equally likely levels, and its κ.
LEVELS, CONCENTRATION = ((0.5, 0.2), (3.0, 0.05), (20.0, 0.01)), 10.0
_CUT = float(special.ndtri(OPPOSITE))


@dataclass(frozen=True, eq=False)
class Opposite(Evidence):
    """log L(F; −w)."""

    choices: Choices

    @classmethod
    def of(cls, tasks: Sequence[Task], failures: Sequence[Demos]) -> Self:
        levels = tuple((1 / len(LEVELS), 1 / sharpness, slip, 0) for sharpness, slip in LEVELS)
        choices = Choices.of(tasks, failures, Imperfect(), pooled=True)
        return cls(replace(choices, errors=errors_at(levels)))

    @property
    def cost(self) -> float:
        return self.choices.cost

    @property
    def at_random(self) -> float:
        """The log-probability of the same runs under uniformly random actions."""
        counted = self.choices.counted
        width = np.diff(counted.begin)
        return -float(counted.chosen @ np.log(np.repeat(width, width)))

    def log_likelihood(self, weights: Floats, parameters: Floats) -> Floats:
        return self.choices.scored(-weights, _noise(len(weights)))[:, 0]

    def gradient(self, weights: Floats, parameters: Floats) -> Floats:
        return -self.choices.noise_gradient(-weights, _noise(len(weights)))[0]

    def tracking(self, count: int) -> Self:
        return replace(self, choices=self.choices.tracking(count))

    def near(self, weights: Floats, parameters: Floats, beta: float = 1.0) -> Self:
        return replace(self, choices=self.choices.near_noise(-weights, _noise(len(weights)), beta))

    def exact(self) -> Self:
        choices = self.choices.exact()
        return self if choices is self.choices else replace(self, choices=choices)


@dataclass(frozen=True, eq=False)
class Failures(Evidence):
    """log P(F | w, their cause). `otherwise` is log Z."""

    opposite: Opposite
    otherwise: float

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("failure_cause",)

    @property
    def cuts(self) -> Mapping[str, tuple[float, ...]]:
        return {"failure_cause": (_CUT,)}

    @property
    def cost(self) -> float:
        return self.opposite.cost

    def log_likelihood(self, weights: Floats, parameters: Floats) -> Floats:
        found, sought = np.full(len(weights), self.otherwise), parameters[:, 0] <= _CUT
        if sought.any():
            found[sought] = self.opposite.log_likelihood(weights[sought], parameters[sought])
        return found

    def gradient(self, weights: Floats, parameters: Floats) -> Floats:
        by_weight = self.opposite.gradient(weights, parameters) * (parameters <= _CUT)
        return np.hstack([by_weight, np.zeros_like(parameters)])

    def traits(self, weights: Floats, parameters: Floats) -> dict[str, Floats]:
        return {"opposite": (parameters[:, 0] <= _CUT).astype(float)}

    def tracking(self, count: int) -> Self:
        return replace(self, opposite=self.opposite.tracking(count))

    def near(self, weights: Floats, parameters: Floats, beta: float = 1.0) -> Self:
        return replace(self, opposite=self.opposite.near(weights, parameters, beta))

    def exact(self) -> Self:
        opposite = self.opposite.exact()
        return self if opposite is self.opposite else replace(self, opposite=opposite)


def _noise(count: int) -> Floats:
    """The levels' blur and slip are all of the agent's noise."""
    return np.full((count, 4), [1e100, 0, CONCENTRATION, 1])
