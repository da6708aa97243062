"""Standard errors and intervals of any smooth function of the fitted parameters.

The variance is the sandwich H⁻¹ M H⁻¹ (White, 1982; Liang and Zeger, 1986). M sums the squared
scores of the G clusters, times G / (G − 1), and adds what counted dynamics and features contribute.
An interval takes Student's t, with the *effective* number of clusters for that function less one
(Carter, Schnepel and Steigerwald, 2017): a feature that three episodes meet has three clusters.
With few, the clusters' own spread can vanish, so the variance is at least the model's.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from safelfd.errors import check_fraction
from safelfd.infer.directions import STRAY, complement
from safelfd.infer.first_stage import gradient_covariance
from safelfd.infer.likelihood import Likelihood
from safelfd.infer.newton import Maximum, Newton, inverse
from safelfd.model.arrays import Floats, Ints

#: Below this many effective clusters, their spread alone is not trusted.
FEW_CLUSTERS = 10


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error and interval, which are NaN if the data leave it open.

    Attributes:
        value: the point estimate.
        standard_error: clustered as the fit is.
        low: the interval's lower end.
        high: its upper end.

    Examples:
        >>> import safelfd as sl
        >>> print(sl.Estimate(2.197, 0.105, 1.99, 2.404))
        2.197 ± 0.105 (1.99 to 2.404)
    """

    value: float
    standard_error: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.standard_error):
            return f"{self.value:.4g} (not determined by the data)"
        return f"{self.value:.4g} ± {self.standard_error:.3g} ({self.low:.4g} to {self.high:.4g})"


class Variance(NamedTuple):
    """A variance, and its degrees of freedom, which are infinite if it is the model's own."""

    size: float
    freedom: float

    def quantile(self, level: float) -> float:
        check_fraction("level", level)
        return float(special.stdtrit(self.freedom, (1 + level) / 2))

    def around(self, value: float | Floats, level: float) -> Estimate:
        error = float(np.sqrt(self.size))
        half = error * self.quantile(level)
        return Estimate(float(value), error, float(value - half), float(value + half))

    def plus(self, other: "Variance") -> "Variance":
        """That of a sum of independent estimates, with Satterthwaite's degrees of freedom."""
        size = self.size + other.size
        noise = self.size**2 / self.freedom + other.size**2 / other.freedom
        return Variance(size, size**2 / noise if noise > 0 else np.inf)


class Sandwich:
    """The sampling error of a fit. `cluster` numbers each logged step's cluster from 0.

    Attributes:
        flat, unbounded: columns for the directions that the data leave open.
        bread: the inverse Hessian in the other directions.
    """

    def __init__(self, newton: Newton, found: Maximum, cluster: Ints, penalised: bool) -> None:
        newton, in_discount = replace(newton, free=found.free), found.point.discount is not None
        likelihood, point, pad = newton.likelihood, found.point, (0, int(in_discount))
        if in_discount:
            point = likelihood.at(point.parameters, point.count, point.discount, True)
        self._point, self._likelihood, self.clusters = point, likelihood, int(cluster.max()) + 1
        self.flat, self.unbounded = newton.flat(point), np.pad(found.unbounded, [pad, (0, 0)])
        self._open = linalg.orth(np.hstack([self.flat, self.unbounded]), rcond=STRAY)
        closed = complement(self._open, np.pad(newton.free, pad, constant_values=True))
        penalty = np.pad(newton.ridge * penalised, pad)
        self.bread = inverse(point.hessian + penalty, point.information + penalty, closed)
        self._extra = penalty + gradient_covariance(likelihood, point)
        weight, chosen, size = likelihood.weight, likelihood.chosen, len(point.count)
        self._took = sparse.csr_array((weight, (cluster, chosen)), (self.clusters, size))
        entries = weight**2, (cluster, likelihood.situation[chosen])
        self._faced = sparse.csr_array(entries, (self.clusters, len(likelihood.begin)))

    def variance(self, gradient: Floats) -> Variance:
        """That of a function with this gradient in the parameters."""
        if np.linalg.norm(self._open.T @ gradient) > STRAY * np.linalg.norm(gradient):
            return Variance(np.nan, np.inf)
        lever = self.bread @ gradient
        influence, extra = self._point.scores @ lever, float(lever @ self._extra @ lever)
        squares = np.exp(self._point.log_chance) * influence**2
        shares = self._faced @ np.add.reduceat(squares, self._likelihood.begin)
        if not shares.sum() > 0:
            return Variance(extra, np.inf)
        clustered = self._correction * np.sum((self._took @ influence) ** 2)
        effective = 1 / np.sum((shares / shares.sum()) ** 2)
        if effective < FEW_CLUSTERS - 1e-9:
            return Variance(max(clustered, shares.sum()) + extra, np.inf)
        return Variance(clustered + extra, effective - 1)

    def covariance(self) -> Floats:
        """That of the parameters, with `variance` on its diagonal."""
        sums = self._took @ self._point.scores
        few = self.clusters < FEW_CLUSTERS
        meat = self._point.information if few else self._correction * sums.T @ sums
        matrix = self.bread @ (meat + self._extra) @ self.bread
        sizes = np.array([self.variance(axis).size for axis in np.eye(len(matrix))])
        known = np.where(np.isnan(sizes), np.nan, 1)
        return (matrix + np.diag(sizes - np.diag(matrix))) * np.outer(known, known)

    def ratio(self, top: Floats, bottom: Floats, parameters: Floats, level: float) -> Estimate:
        """top · θ / bottom · θ, with Fieller's interval: endless if the bottom may be 0."""
        a, b = top @ parameters, bottom @ parameters
        if b == 0:
            return Estimate(np.nan, np.nan, np.nan, np.nan)
        ratio = a / b
        residual, below = self.variance(top - ratio * bottom), self.variance(bottom).size
        error, square = np.sqrt(residual.size) / abs(b), residual.quantile(level) ** 2
        if np.isnan(error + below):
            return Estimate(float(ratio), np.nan, np.nan, np.nan)
        if (lead := b**2 - square * below) <= 0:
            return Estimate(float(ratio), float(error), -np.inf, np.inf)
        limit = np.sqrt(residual.size * below)
        shared = (top - ratio * bottom) @ np.nan_to_num(self.covariance()) @ bottom
        shift = -square * np.clip(shared, -limit, limit) / lead
        half = np.sqrt(shift**2 + square * residual.size / lead)
        return Estimate(*map(float, (ratio, error, ratio + shift - half, ratio + shift + half)))

    @property
    def _correction(self) -> float:
        return self.clusters / max(self.clusters - 1, 1)


def cluster_numbers(likelihood: Likelihood, by_demonstrator: bool) -> Ints:
    """Each logged step's cluster: its episode, or its demonstrator where the episode names one."""
    if not by_demonstrator:
        return likelihood.episode
    people = [
        person
        for task in likelihood.tasks
        for person in task.demos.demonstrator or [None] * len(task.demos)
    ]
    keys = [f"e{i}" if person is None else f"p{person}" for i, person in enumerate(people)]
    return np.unique(keys, return_inverse=True)[1][likelihood.episode]
