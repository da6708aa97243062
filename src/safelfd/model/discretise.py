"""Cutting measurements into cells: quantile bins of one column, or k-means over several."""

import numpy as np
from threadpoolctl import threadpool_limits

from safelfd.model.arrays import Floats, Ints

_SAMPLE_FOR_EACH = 30  # Rows for each cluster from which k-means finds the centres.
_ROUNDS = 10
_CHUNK = 100_000  # Distances held at once.


def quantile_edges(values: Floats, bins: int) -> Floats:
    """Inner edges of at most `bins` bins that hold about as many values each.

    An edge lies midway between two values, so ties stay together and rounding moves nothing.
    """
    distinct, counts = np.unique(values, return_counts=True)
    below = np.arange(len(distinct) - 1)
    if len(distinct) > bins:
        share = np.cumsum(counts) / len(values)
        below = np.searchsorted(share, np.arange(1, bins) / bins - 1e-12)
        below = np.unique(np.minimum(below, len(distinct) - 2))
    return (distinct[below] + distinct[below + 1]) / 2


def cluster_centres(points: Floats, scale: Floats, clusters: int, seed: int) -> Floats:
    """At most `clusters` k-means centres, with each column in units of its `scale`."""
    from sklearn.cluster import KMeans  # It takes a second to import.

    generator = np.random.default_rng(seed)
    size = min(len(points), max(_SAMPLE_FOR_EACH * clusters, 5000))
    sample = points[generator.choice(len(points), size, replace=False)]
    if len(distinct := np.unique(sample, axis=0)) <= clusters:
        return distinct
    k_means = KMeans(clusters, max_iter=_ROUNDS, random_state=generator.integers(2**32))
    with threadpool_limits(1):  # Threads would add up in another order each time.
        return np.unique(k_means.fit(sample / scale).cluster_centers_ * scale, axis=0)


def nearest(points: Floats, centres: Floats, scale: Floats) -> Ints:
    """The index of each point's nearest centre, with each column in units of its `scale`."""
    origin = centres.mean(axis=0)
    centres = (centres - origin) / scale
    half_norm, rows = 0.5 * (centres**2).sum(axis=1), max(1, _CHUNK // len(centres))
    chunks = (points[begin : begin + rows] for begin in range(0, len(points), rows))
    return np.concatenate(
        [(((chunk - origin) / scale) @ centres.T - half_norm).argmax(axis=1) for chunk in chunks]
    )


def group_means(group: Ints, values: Floats, size: int) -> Floats:
    """Each group's mean, NaN for an empty one, and exact where its values are all the same."""
    anchor = np.full(size, np.nan)
    anchor[group] = values
    count = np.bincount(group, minlength=size)
    return anchor + np.bincount(group, values - anchor[group], size) / np.maximum(count, 1)
