"""How a demonstrator errs."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from safelfd.errors import InputError
from safelfd.model.arrays import Floats
from safelfd.numerics.lanes import kernel
from safelfd.planning.scale import Scale

Traits = dict[str, Floats]
_TRAITS = "rationality", "slip", "concentration", "discount", "drift"
_LOWER_QUARTILE = float(special.ndtri(0.25))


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
    0.01 added in quadrature: without it, noise pushes the weights too far from ties. It grows
    with the fourth root of an episode's length beyond 20 steps. See `choices` for the likelihood
    and `drift` for the reason.
    """

    n_parameters: ClassVar[int] = 4

    def traits(self, parameters: Floats, scale: Scale) -> Traits:
        """The demonstrator that each row of standard normal parameters stands for."""
        # Many weights are never known finely enough for more to matter, and it stalls the sampler.
        most = min(max(9 - 4 * math.log(scale.features / 8), 3.5), 9.0)
        sizes = float(scale.gap), float(scale.length), float(scale.discount), most
        return dict(zip(_TRAITS, _traits(np.array(parameters, order="C"), *sizes), strict=True))

    def accuracy(self, scale: Scale) -> float:
        """The error in Q* that the likelihood cannot tell from none."""
        return 5e-3 * scale.gap

    def __str__(self) -> str:
        return "may be noisy, slip, repeat mistakes, look too little ahead, or mind other things"


Demonstrator = Softmax | Imperfect


@kernel
def _traits(parameters: Floats, gap: float, length: float, discount: float, most: float) -> Floats:
    """`Imperfect`'s table, a row for each trait. `most` caps log(c · gap)."""
    traits = np.empty((5, len(parameters)))
    # Over a long episode the loss hangs on one resting place, and what is hidden there decides it.
    reach = 1.25 * max(1.0, length / 20) ** 0.25
    for row in range(len(parameters)):
        a, b, c, d = parameters[row, 0], parameters[row, 1], parameters[row, 2], parameters[row, 3]
        # The stretch gives flawless demonstrators a fair share of the prior.
        stretch = 2.5 / 3 * math.log(1 + math.exp(min(3 * (a - 0.5), 50.0)))
        sharpness = math.exp(min(max(2.2 + 1.8 * a + stretch, -20.0), most))
        concentration = math.exp(min(max(2 + 3 * c, -12.0), 12.0))
        patience = 1.0
        if d < _LOWER_QUARTILE and length > 1:
            look_ahead = length ** (2 * math.erfc(-d / math.sqrt(2)))
            patience = (1 - 1 / look_ahead) / (1 - 1 / length)
        traits[0, row] = sharpness / gap
        traits[1, row] = 1 / (1 + math.exp(min(4 - 2.5 * b, 30.0)))
        traits[2, row] = concentration
        traits[3, row] = discount * patience
        traits[4, row] = math.sqrt((reach / (sharpness * (1 + concentration / 2))) ** 2 + 0.01**2)
    return traits
