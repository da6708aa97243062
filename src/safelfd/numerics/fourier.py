"""Random Fourier features (Rahimi and Recht, 2007).

With frequencies ω ~ N(0, bandwidth² / width) and phases uniform on the circle, the features
√(2 / size) cos(ω·x + b) have inner products that approach exp(−bandwidth² mean((x − y)²) / 2).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Fourier:
    frequencies: NDArray[np.float32]
    phases: NDArray[np.float32]

    @classmethod
    def drawn(cls, width: int, size: int, bandwidth: float, rng: np.random.Generator) -> "Fourier":
        frequencies = rng.normal(0, bandwidth / np.sqrt(max(width, 1)), (width, size))
        phases = rng.uniform(0, 2 * np.pi, size)
        return cls(frequencies.astype(np.float32), phases.astype(np.float32))

    def __call__(self, rows: NDArray[Any]) -> NDArray[np.float32]:
        """The features of standardised rows, in single precision, whose cosine is vectorised."""
        angles = rows.astype(np.float32, copy=False) @ self.frequencies
        angles += self.phases
        np.cos(angles, out=angles)
        angles *= np.float32(np.sqrt(2 / len(self.phases)))
        return angles
