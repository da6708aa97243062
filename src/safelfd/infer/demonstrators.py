"""How a demonstrator errs."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from safelfd.errors import InputError
from safelfd.infer.scale import Scale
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
        return 0.01 / max(self.rationality, 10 / scale.gap)

    def __str__(self) -> str:
        return f"chooses by softmax with rationality {self.rationality:g}, independently each time"


import json
import os

TUNE = dict(
    c0=2.3, c1=2.0, e0=-4, e1=2.5, k0=2, k1=3, m=0.25, tau=1.0, mp=1.0, te=0.0
) | json.loads(os.environ.get("TUNE", "{}"))


@dataclass(frozen=True)
class Imperfect:
    """The default demonstrator, whose errors are inferred together with the reward."""

    n_parameters: ClassVar[int] = 4

    def traits(self, parameters: Floats, scale: Scale) -> Traits:
        """The demonstrator that each row of standard normal parameters stands for."""
        T = TUNE
        a, b, c, d = parameters.T
        sharpness = np.exp(np.minimum(T["c0"] + T["c1"] * a, 9))
        concentration = np.exp(np.clip(T["k0"] + T["k1"] * c, -12, 12))
        shortfall = np.maximum(1 - special.ndtr(d) / T["m"], 0) ** T["mp"]
        look_ahead = scale.length ** (1 - shortfall)
        slip = special.expit(np.maximum(T["e0"] + T["e1"] * b, -30))
        return {
            "rationality": sharpness / scale.gap,
            "slip": slip,
            "concentration": concentration,
            "discount": scale.discount * (1 - 1 / look_ahead) / max(1 - 1 / scale.length, 1e-9),
            "drift": T["tau"] / sharpness / (1 + concentration) ** T.get("kp", 1),
        }

    def accuracy(self, scale: Scale) -> float:
        """The error in Q* that the likelihood cannot tell from none."""
        return 1e-3 * scale.gap

    def __str__(self) -> str:
        return "may be noisy, slip, repeat mistakes, look too little ahead, or mind other things"


Demonstrator = Softmax | Imperfect
