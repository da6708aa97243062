"""A normal law over a reward's weights, which is cheap however many weights there are.

    w = mean + factor z + u,      z ~ N(0, I),      u ~ N(0, sd² I − explainedᵀ explained)

Linear observations update it in closed form. Other evidence bears only on the few coordinates z,
which are then sampled. The residual u is never drawn: only the variance of u · x is needed.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from safelfd.numerics.diagnostics import Draws as Floats


class Directions(NamedTuple):
    """rows · u = left √variance e, where u = axes e + the rest, and e is standard normal."""

    left: Floats
    variance: Floats
    axes: Floats


@dataclass(frozen=True, eq=False)
class GaussianLaw:
    mean: Floats
    factor: Floats
    sd: float
    explained: Floats

    @classmethod
    def isotropic(cls, size: int, sd: float) -> "GaussianLaw":
        return cls(np.zeros(size), np.zeros((size, 0)), sd, np.zeros((0, size)))

    @classmethod
    def identity(cls, size: int) -> "GaussianLaw":
        """w = z."""
        return replace(cls.isotropic(size, 0), factor=np.eye(size))

    @property
    def affine(self) -> Floats:
        """The matrix from (1, z) to w − u."""
        return np.column_stack([self.mean, self.factor])

    def returns(self, coordinates: Floats, vectors: Floats) -> Floats:
        """(draws, vectors): (mean + factor z) · x."""
        return vectors @ self.mean + coordinates @ (vectors @ self.factor).T

    def covariance(self, vectors: Floats) -> Floats:
        """The covariance of u with u · x, for each x."""
        return self.sd**2 * vectors - vectors @ self.explained.T @ self.explained

    def variance(self, vectors: Floats) -> Floats:
        """The variance of u · x, for each x."""
        return np.maximum(np.vecdot(self.covariance(vectors), vectors), 0)

    def directions(self, rows: Floats) -> Directions:
        """The principal directions of rows · u, the most uncertain first."""
        tall = len(rows) > rows.shape[1]
        turn, rows = np.linalg.qr(rows) if tall else (np.eye(len(rows)), rows)
        covariance = self.covariance(rows)
        variance, left = np.linalg.eigh(covariance @ rows.T)
        kept = np.flatnonzero(variance > 1e-12 * self.sd**2 * np.square(rows).sum())[::-1]
        variance, left = variance[kept], left[:, kept]
        return Directions(turn @ left, variance, covariance.T @ left / np.sqrt(variance))

    def observed(self, found: Directions, surprise: Floats, noise: float) -> "GaussianLaw":
        """After seeing that rows · w, with noise of this variance, is `surprise` above its mean."""
        left, variance, axes = found
        step = axes @ (np.sqrt(variance) / (variance + noise) * (surprise @ left))
        settled = axes * np.sqrt(variance / (variance + noise))
        return replace(
            self, mean=self.mean + step, explained=np.vstack([self.explained, settled.T])
        )

    def lifted(self, rows: Floats, most: int | None = None) -> "GaussianLaw":
        """The same law, with the principal directions of rows · u moved from u into z."""
        axes = self.directions(rows).axes[:, :most]
        return replace(
            self,
            factor=np.hstack([self.factor, axes]),
            explained=np.vstack([self.explained, axes.T]),
        )
