"""Fitting the proposal q to points from a target π.

A chain leaves a place at a rate of about q / π there, and fills it no faster. The largest losses
lie in corners and thin horns of π that a maximum-likelihood fit ignores, so this fit leans towards
them in two ways. Expectation-maximisation weights each point by √(π / q), which descends the χ²
divergence. And each *edge* of the sample, such as its lowest scores, gets a component of its own.

Each half of the chains moves by a fit to the *other* half. A fit to a chain's own past raises q
just where that chain is, so it would leave rare places faster than others arrive, and drain them.
"""

from dataclasses import dataclass, replace

import numpy as np

from safelfd.model.arrays import Floats
from safelfd.runtime import spread
from safelfd.sampler.mixture import Mixture, assemble, memberships
from safelfd.sampler.target import Target

#: From this dimension, no sample is large enough to show the shape of its edges.
MANY = 24
#: An edge is one of these shares of the points, if that is worth enough of them.
_EDGES, _FEWEST = (0.1, 0.025), 4
#: The share of the last component, which spans all of the points.
_WIDE = 0.08
#: From this many effective points, the two fits are worth a thread each.
_SHARED = 2000


@dataclass(frozen=True, eq=False)
class Sample:
    """Points from `target` at β = `power`, chain by chain, worth `worth` independent ones."""

    target: Target
    power: float
    points: Floats
    score: Floats
    worth: float


def fit_mixtures(sample: Sample, rounds: int, rng: np.random.Generator) -> tuple[Mixture, ...]:
    """The proposal for each half of the chains, after this many rounds of fitting."""
    middle = len(sample.points) // 2
    halves = [
        replace(sample, points=sample.points[own], score=sample.score[own], worth=sample.worth / 2)
        for own in (np.s_[middle:], np.s_[:middle])
    ]
    jobs = list(zip(halves, rng.spawn(2), strict=True))
    if sample.worth < _SHARED:
        return tuple(_fit(half, rounds, own) for half, own in jobs)
    return tuple(spread(lambda job: _fit(job[0], rounds, job[1]), jobs))


def _fit(sample: Sample, rounds: int, rng: np.random.Generator) -> Mixture:
    (size, dimension), worth = sample.points.shape, sample.worth
    components = int(np.clip(worth / (30 + dimension**2 / 2), 1, 4 + rounds // 2))
    if components > 1:
        worth = min(worth, components * (60 + dimension**2))  # More would cost and not help.
    every = max(1, int(size / (2 * worth))) if components > 1 else 1
    points, score = sample.points[::every], sample.score[::every]
    cloud = _Cloud(points, worth, sample.target.likelihood.n_parameters > 0)
    mixture = assemble(np.ones(1), cloud.centre[None], cloud.scale[None])
    white = cloud.centred @ mixture.whiten[0].T
    edges = _edges(sample, points, score, white)
    if components == 1 and not len(edges):
        return mixture
    seeds = white[rng.choice(len(points), components, replace=False)]
    nearest = ((seeds**2).sum(axis=1) - 2 * white @ seeds.T).argmin(axis=1)
    share, mean, scale = cloud.parts((nearest == np.arange(components)[:, None]).astype(float))
    if components > 1:
        density, lean = sample.target.base(points) + sample.power * score, None
        for _ in range(rounds - 1):
            member, proposed = memberships(assemble(share, mean, scale), points)
            neglect = 0.5 * (density - proposed)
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


def _edges(sample: Sample, points: Floats, score: Floats, white: Floats) -> Floats:
    """Which points are in each edge: the farthest, the best and worst fits, a low last parameter.

    Without inferred noise a posterior is nearly flat on one convex piece, and needs no edges.
    """
    shares = [share for share in _EDGES if share * sample.worth >= _FEWEST]
    if not (shares and sample.target.likelihood.n_parameters and points.shape[1] < MANY):
        return np.zeros((0, len(points)))
    measures = np.array([-(white**2).sum(axis=1), score, -score, points[:, -1]])
    limits = np.sort(measures)[:, [int(share * len(points)) for share in shares]]
    return (measures[:, None] <= limits[..., None]).reshape(-1, len(points)).astype(float)


class _Cloud:
    """Points and their spread.

    Correlations are shrunk as far as their sampling error calls for, so that few or repeated points
    never give a singular fit. Each part keeps its own widths: a mode can be a needle. A part
    of few points is widened towards the whole, but with `thin_last` hardly in the last coordinate.
    """

    def __init__(self, points: Floats, worth: float, thin_last: bool) -> None:
        size, dimension = points.shape
        self.centre, self._repeats = points.mean(axis=0), max(size / worth, 1)
        self.centred = points - self.centre
        self._columns = self.centred.T.copy()
        whole = self.centred.T @ self.centred / size + 1e-12 * np.eye(dimension)
        variances = np.diag(whole)
        signal = (whole**2 / np.outer(variances, variances)).sum() - dimension
        shrink = min(1, dimension * (dimension - 1) / worth / max(signal, 1e-9))
        self.scale = (1 - shrink) * whole + shrink * np.diag(variances)
        widths = np.append(np.ones(dimension - 1), 0.1 if thin_last else 1)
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
