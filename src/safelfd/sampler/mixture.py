"""A mixture q of Student-t distributions, and moves that leave q invariant.

One move picks a component in proportion to its share of q(x), and in that component's whitened
coordinates goes to

    y′ = √(1 − h²) · y + h · s · ξ,    ξ ~ N(0, I),    s² = (ν + |y|²) / χ²(ν + d)

which is the preconditioned Crank–Nicolson step for a t distribution. A *jump* ignores x and draws
from q afresh. Both are reversible under q, so a target π accepts them with π(x′) q(x) / π(x) q(x′).
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from safelfd.numerics.diagnostics import Draws as Floats
from safelfd.numerics.jit import kernel, part
from safelfd.numerics.lanes import LANES, at, filled, load, log, softmax, store

#: Heavier tails make a local step a random walk far from the fit, where lighter ones would stick.
_FREEDOM, _LOCAL_FREEDOM = 16.0, 8.0


class Mixture(NamedTuple):
    """Component j has scale matrix `factor[j] @ factor[j].T`; `whiten[j]` inverts the factor.

    `shift[j]` is `whiten[j] @ mean[j]`.
    """

    share: Floats
    mean: Floats
    factor: Floats
    whiten: Floats
    log_height: Floats
    shift: Floats


def assemble(share: Floats, mean: Floats, scale: Floats) -> Mixture:
    """The mixture with these scale matrices."""
    factor = np.asarray(np.linalg.cholesky(scale), np.float64)
    whiten = np.array([lapack.dtrtri(matrix, lower=1)[0] for matrix in factor], order="C")
    log_height = np.log(share) + np.log(np.diagonal(whiten, axis1=1, axis2=2)).sum(axis=1)
    return Mixture(share, mean, factor, whiten, log_height, np.vecdot(whiten, mean[:, None]))


def joined(mixtures: Sequence[Mixture], shares: Floats) -> Mixture:
    """One mixture of several, in these shares."""
    parts = [
        part._replace(share=share * part.share, log_height=part.log_height + np.log(share))
        for part, share in zip(mixtures, shares, strict=True)
    ]
    return Mixture(*map(np.concatenate, zip(*parts, strict=True)))


def memberships(
    mixture: Mixture, points: Floats, freedom: float = _FREEDOM
) -> tuple[Floats, Floats]:
    """Each component's share of q at each point, (components, points), and log q there."""
    count, size = len(mixture.share), -(-len(points) // LANES) * LANES
    shares, density = np.empty((count, size)), np.empty(size)
    _memberships(mixture, freedom, np.ascontiguousarray(points), shares, density)
    return shares[:, : len(points)], density[: len(points)]


def jump(
    mixture: Mixture, position: Floats, repeats: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """So many fresh draws x′ for each row x, with log q(x) and log q(x′)."""
    count = repeats * len(position)
    moved = rng.standard_normal((count, position.shape[1]))
    moved *= np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (count, 1)))
    _coloured(mixture, mixture.share.cumsum()[:-1].searchsorted(rng.random(count)), moved)
    density = memberships(mixture, np.concatenate([position, moved]))[1]
    return moved, density[: len(position)], density[len(position) :]


def step(
    mixture: Mixture, position: Floats, size: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """A local move x′ from each row x, with log q(x) and log q(x′).

    Each row's own step is drawn around `size`, since one seldom suits a whole posterior.
    """
    (count, dimension), (shares, before) = (
        position.shape,
        memberships(mixture, position, _LOCAL_FREEDOM),
    )
    moved, chi = (
        rng.standard_normal(position.shape),
        rng.chisquare(_LOCAL_FREEDOM + dimension, count),
    )
    picked = _stepped(mixture, position, shares, size, rng.random((count, 2)), chi, moved)
    _coloured(mixture, picked, moved)
    return moved, before, memberships(mixture, moved, _LOCAL_FREEDOM)[1]


@part
def _length(mixture: Mixture, component: int, point: np.ndarray) -> object:
    """The squared length of a point in a component's whitened coordinates."""
    dimension, length = len(point), filled(point, 0)
    for row in range(dimension):
        place = component * dimension + row
        total = filled(point, -at(mixture.shift, place))
        for column in range(row + 1):
            total += load(point, column) * at(mixture.whiten, place * dimension + column)
        length += total * total
    return length


@kernel
def _memberships(
    mixture: Mixture, freedom: float, points: Floats, shares: Floats, density: Floats
) -> None:
    """log q is right up to a constant."""
    (count, dimension), components = points.shape, len(shares)
    point, heights = np.zeros((dimension, LANES)), np.empty((components, LANES))
    by_block, found = shares.reshape(-1, LANES), density.reshape(-1, LANES)
    for block in range(len(found)):
        for lane in range(min(LANES, count - block * LANES)):
            for column in range(dimension):
                point[column, lane] = at(points, (block * LANES + lane) * dimension + column)
        for component in range(components):
            fall = log(1 + _length(mixture, component, point) * (1 / freedom))
            height = at(mixture.log_height, component) - (freedom + dimension) / 2 * fall
            store(heights, component, height)
        store(found, block, softmax(heights))
        for component in range(components):
            store(by_block, component * len(found) + block, load(heights, component))


@partial(kernel, fastmath=True)
def _stepped(
    mixture: Mixture,
    points: Floats,
    shares: Floats,
    size: float,
    chance: Floats,
    chi: Floats,
    noise: Floats,
) -> np.ndarray:
    """Pick each point's component, and overwrite `noise` with the new whitened coordinates."""
    (count, dimension), picked = points.shape, np.zeros(len(points), np.int64)
    white = np.empty(dimension)
    for i in range(count):
        left, component, length = chance[i, 0] - shares[0, i], 0, 0.0
        while left > 0 and component < len(shares) - 1:
            component += 1
            left -= shares[component, i]
        for row in range(dimension):
            place = component * dimension + row
            total = -at(mixture.shift, place)
            for column in range(row + 1):
                total += at(points, i * dimension + column) * at(
                    mixture.whiten, place * dimension + column
                )
            white[row] = total
            length += total * total
        own = min(1.0, size * np.exp(2 * chance[i, 1] - 1))
        keep, reach = np.sqrt(1 - own * own), own * np.sqrt((_LOCAL_FREEDOM + length) / chi[i])
        for row in range(dimension):
            noise[i, row] = keep * white[row] + reach * noise[i, row]
        picked[i] = component
    return picked


@partial(kernel, fastmath=True)
def _coloured(mixture: Mixture, picked: np.ndarray, points: Floats) -> None:
    """From each point's component's whitened coordinates to the target's, in place."""
    count, dimension = points.shape
    for i in range(count):
        for row in range(dimension - 1, -1, -1):
            place = picked[i] * dimension + row
            total = at(mixture.mean, place)
            for column in range(row + 1):
                total += at(points, i * dimension + column) * at(
                    mixture.factor, place * dimension + column
                )
            points[i, row] = total
