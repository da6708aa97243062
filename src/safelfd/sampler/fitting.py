"""Fitting the proposal q to points from a target π.

A chain leaves a place at a rate of about q / π there, and fills it no faster. The largest losses
lie in corners and thin horns of π that a maximum-likelihood fit ignores, so this fit leans towards
them in two ways. Expectation-maximisation weights each point by √(π / q), which descends the χ²
divergence. And each *edge* of the sample, such as its worst fits, gets a component of its own.

Each half of the chains moves by a fit to the *other* half. A fit to a chain's own past raises q
just where that chain is, so it would leave rare places faster than others arrive, and drain them.
"""

from dataclasses import dataclass

import numpy as np

from safelfd.numerics.diagnostics import Draws as Floats
from safelfd.runtime import spread
from safelfd.sampler.mixture import Mixture, assemble, memberships
from safelfd.sampler.target import Target

#: From this dimension, no sample is large enough to show the shape of its edges.
MANY = 24
#: An edge is one of these shares of the points, if that has enough effective ones.
_EDGES, _FEWEST = (0.1, 0.025), 4
#: The share of the last component, which spans all of the points.
_WIDE = 0.08
#: The variance that is added to a fit, and the one that rounding alone can give.
_LEAST, _ROUNDING = 1e-12, 1e-28
#: From this many effective points, the two fits get a thread each.
_SHARED = 2000


@dataclass(frozen=True, eq=False)
class Points:
    """Points from `target`, chain by chain, with its log-density there and their effective size.

    The density is None if the points have only some of the coordinates.
    """

    target: Target
    points: Floats
    density: Floats | None
    log_likelihood: Floats
    ess: float

    def take(self, rows: slice, ess: float) -> "Points":
        density = None if self.density is None else self.density[rows]
        return Points(self.target, self.points[rows], density, self.log_likelihood[rows], ess)


def fit_mixtures(sample: Points, rounds: int, rng: np.random.Generator) -> tuple[Mixture, ...]:
    """The proposal for each half of the chains, after this many rounds of fitting."""
    middle = len(sample.points) // 2
    halves = [sample.take(own, sample.ess / 2) for own in (np.s_[middle:], np.s_[:middle])]
    jobs = list(zip(halves, rng.spawn(2), strict=True))
    if sample.ess < _SHARED:
        return tuple(_fit(half, rounds, own) for half, own in jobs)
    return tuple(spread(lambda job: _fit(job[0], rounds, job[1]), jobs))


def _fit(sample: Points, rounds: int, rng: np.random.Generator) -> Mixture:
    (size, dimension), ess = sample.points.shape, sample.ess
    components = int(np.clip(ess / (30 + dimension**2 / 2), 1, 4 + rounds // 2))
    if components > 1:
        ess = min(ess, components * (60 + dimension**2))  # More would cost and not help.
    every = max(1, int(size / (2 * ess))) if components > 1 else 1
    sample = sample.take(np.s_[::every], sample.ess)
    points = sample.points
    cloud = _Cloud(points, ess, len(sample.target.cuts))
    mixture = assemble(np.ones(1), cloud.centre[None], cloud.scale[None])
    white = cloud.centred @ mixture.whiten[0].T
    edges = _edges(sample, white)
    if components == 1 and not len(edges):
        return mixture
    seeds = white[rng.choice(len(points), components, replace=False)]
    nearest = ((seeds**2).sum(axis=1) - 2 * white @ seeds.T).argmin(axis=1)
    share, mean, scale = cloud.parts((nearest == np.arange(components)[:, None]).astype(float))
    if components > 1:
        lean = None
        for _ in range(rounds - 1):
            member, proposed = memberships(assemble(share, mean, scale), points)
            neglect = 0 * proposed if sample.density is None else (sample.density - proposed) / 2
            neglect = np.minimum(neglect, np.sort(neglect)[int(0.98 * len(neglect))])
            lean = neglect if lean is None else (lean + neglect) / 2  # Else the fit would swing.
            weight = np.exp(lean - lean.max())
            share, mean, scale = cloud.parts(member * (weight / weight.mean()))
    edge_share, edge_mean, edge_scale = cloud.parts(edges)
    # Small components are proposed more than their share, so that a mode can fill up.
    share = np.append(share, edge_share) ** 0.7
    return assemble(
        np.append((1 - _WIDE) * share / share.sum(), _WIDE),
        np.vstack([mean, edge_mean, cloud.centre]),
        np.vstack([scale, 1.3 * edge_scale, 1.4 * cloud.scale[None]]),
    )


def _edges(sample: Points, white: Floats) -> Floats:
    """Which points are in each edge: the farthest, the best and worst fits, each switch's low end.

    Without inferred noise a posterior is nearly flat on one convex piece, and needs no edges.
    """
    points, fit, switches = sample.points, sample.log_likelihood, len(sample.target.cuts)
    shares = [share for share in _EDGES if share * sample.ess >= _FEWEST]
    if not (shares and sample.target.n_normal and points.shape[1] < MANY):
        return np.zeros((0, len(points)))
    measures = np.array([-(white**2).sum(axis=1), fit, -fit, *points.T[::-1][:switches]])
    limits = np.sort(measures)[:, [int(share * len(points)) for share in shares]]
    return (measures[:, None] <= limits[..., None]).reshape(-1, len(points)).astype(float)


class _Cloud:
    """Points and their spread.

    Correlations are shrunk as far as their sampling error calls for, so that few or repeated points
    never give a singular fit. Each part keeps its own widths, since a mode can be far narrower than
    the whole. A part of few points is widened towards the whole, but hardly along a switch, where
    the density can change abruptly.
    """

    def __init__(self, points: Floats, ess: float, switches: int) -> None:
        size, dimension = points.shape
        self.centre, self._repeats = points.mean(axis=0), max(size / ess, 1)
        self.centred = points - self.centre
        self._columns = self.centred.T.copy()
        whole = self.centred.T @ self.centred / size
        # Points that all coincide need some width, but a sliver must keep its own.
        own = np.diag(whole)
        whole = whole + np.diag(np.where(own > _ROUNDING, np.minimum(own, _LEAST), _LEAST))
        variances = np.diag(whole)
        signal = (whole**2 / np.outer(variances, variances)).sum() - dimension
        shrink = min(1, dimension * (dimension - 1) / ess / max(signal, 1e-9))
        self.scale = (1 - shrink) * whole + shrink * np.diag(variances)
        widths = np.repeat([1, 0.1], [dimension - switches, switches])
        self._floor = self.scale * np.outer(widths, widths)

    def parts(self, member: Floats) -> tuple[Floats, Floats, Floats]:
        """The share, mean and scale matrix for each row of weights on the points."""
        (size, dimension), centred = self.centred.shape, self.centred
        mass = member.sum(axis=1) + 1e-9
        mean = member @ centred / mass[:, None]
        own = np.array([(row * self._columns) @ centred for row in member])
        own = own.reshape(-1, dimension, dimension) / mass[:, None, None]
        own -= mean[:, :, None] * mean[:, None]
        doubt = (1 / (1 + mass / self._repeats / dimension))[:, None, None] ** 2
        scale = own * (1 - doubt + doubt * np.eye(dimension)) + (doubt**2 + 1e-6) * self._floor
        return mass / size, self.centre + mean, scale
