"""How a demonstrator errs."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from safelfd.errors import InputError
from safelfd.infer.demonstrator.scale import Scale
from safelfd.model.arrays import Floats

Traits = dict[str, Floats]


@dataclass(frozen=True)
class Softmax:
    """Brown and Niekum's demonstrator: independent choices, with p(a | s) ∝ exp(rationality · Q*).

    The bound holds only if the demonstrator really is at least this rational.
    """

    rationality: float
    n_parameters: ClassVar[int] = 0

    def __post_init__(self) -> None:
        if not 0 <= self.rationality < np.inf:
            raise InputError(f"rationality is {self.rationality}: give a finite number, 0 or more")

    def traits(self, parameters: Floats, scale: Scale) -> Traits:
        """The demonstrator that each row of standard normal parameters stands for."""
        return {"rationality": np.full(len(parameters), float(self.rationality))}

    def accuracy(self, scale: Scale) -> float:
        """The error in Q* that the likelihood cannot tell from none."""
        return 0.1 / max(self.rationality, 20 / scale.gap)

    def __str__(self) -> str:
        return f"chooses by softmax with rationality {self.rationality:g}, independently each time"


@dataclass(frozen=True)
class Imperfect:
    """The default demonstrator, whose errors are inferred together with the reward.

    | Trait | Meaning | Prior |
    |---|---|---|
    | rationality | c in the softmax | log(c · gap) ~ N(2.2, 1.8²), stretched above, and capped |
    | slip | the chance ε of a random action | logit ε ~ N(−4, 2.5²) |
    | concentration | κ: near 0, a state's first choice is repeated | log κ ~ N(2, 3²) |
    | discount | the one they plan with | the true one with chance 3/4, else a shorter look-ahead |
    | drift | how far their acted reward is from the meant one | 1.25 / (c · gap · (1 + κ/2)) |

    `gap` is the problem's typical action gap, and a shorter look-ahead is log-uniform between one
    step and the problem's own, so the priors mean the same at any discount, horizon and number of
    actions. The drift is the size of the softmax noise, as far as that noise repeats itself, with
    0.01 added in quadrature: without it, noise pushes the weights too far from ties. See
    `choices` for the likelihood and `drift` for the reason.
    """

    n_parameters: ClassVar[int] = 4

    def traits(self, parameters: Floats, scale: Scale) -> Traits:
        """The demonstrator that each row of standard normal parameters stands for."""
        a, b, c, d = parameters.T
        # The stretch gives flawless demonstrators a fair share of the prior.
        stretch = 2.5 / 3 * np.logaddexp(0, 3 * (a - 0.5))
        # Many weights are never known finely enough for more to matter, and it stalls the sampler.
        most = np.clip(9 - 4 * np.log(scale.features / 8), 3.5, 9)
        sharpness = np.exp(np.clip(2.2 + 1.8 * a + stretch, -20, most))
        concentration = np.exp(np.clip(2 + 3 * c, -12, 12))
        look_ahead = scale.length ** np.minimum(4 * special.ndtr(d), 1)
        patience = (1 - 1 / look_ahead) / (1 - 1 / scale.length) if scale.length > 1 else look_ahead
        return {
            "rationality": sharpness / scale.gap,
            "slip": special.expit(np.maximum(-4 + 2.5 * b, -30)),
            "concentration": concentration,
            "discount": scale.discount * patience,
            "drift": np.hypot(1.25 / (sharpness * (1 + concentration / 2)), 0.01),
        }

    def accuracy(self, scale: Scale) -> float:
        """The error in Q* that the likelihood cannot tell from none."""
        return 5e-3 * scale.gap

    def __str__(self) -> str:
        return "may be noisy, slip, repeat mistakes, look too little ahead, or mind other things"


Demonstrator = Softmax | Imperfect
