"""A mixture q of Student-t distributions, and moves that leave q invariant.

One move picks a component in proportion to its share of q(x), and in that component's whitened
coordinates goes to

    y′ = √(1 − h²) · y + h · s · ξ,    ξ ~ N(0, I),    s² = (ν + |y|²) / χ²(ν + d)

which is the preconditioned Crank–Nicolson step for a t distribution. A *jump* ignores x and draws
from q afresh. Both are reversible under q, so a target π accepts them with π(x′) q(x) / π(x) q(x′).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from safelfd.numerics.diagnostics import Draws as Floats
from safelfd.numerics.lanes import (
    LANES,
    at,
    exp,
    filled,
    from_blocks,
    kernel,
    load,
    log,
    maximum,
    part,
    rows,
    store,
    to_blocks,
    where,
)

#: Heavier tails make a local step a random walk far from the fit, where lighter ones would stick.
_FREEDOM, _LOCAL_FREEDOM = 16.0, 8.0


class Mixture(NamedTuple):
    """Component j has scale matrix `factor[j] @ factor[j].T`; `whiten[j]` inverts the factor."""

    share: Floats
    mean: Floats
    factor: Floats
    whiten: Floats
    log_height: Floats
    freedom: float


def assemble(share: Floats, mean: Floats, scale: Floats) -> Mixture:
    """The mixture with these scale matrices."""
    factor = np.linalg.cholesky(scale)
    whiten = np.array([lapack.dtrtri(matrix, lower=1)[0] for matrix in factor], order="C")
    log_height = np.log(share) + np.log(np.diagonal(whiten, axis1=1, axis2=2)).sum(axis=1)
    return Mixture(share, mean, factor.astype(np.float64), whiten, log_height, _FREEDOM)


def joined(mixtures: Sequence[Mixture], shares: Floats) -> Mixture:
    """One mixture of several, in these shares."""
    parts = [
        part._replace(share=share * part.share, log_height=part.log_height + np.log(share))
        for part, share in zip(mixtures, shares, strict=True)
    ]
    share, mean, factor, whiten, height = (np.concatenate([p[i] for p in parts]) for i in range(5))
    return Mixture(share, mean, factor, whiten, height, _FREEDOM)


def memberships(mixture: Mixture, points: Floats) -> tuple[Floats, Floats]:
    """Each component's share of q at each point, (components, points), and log q there."""
    blocks = to_blocks(points)
    shares, density = np.empty((len(blocks), len(mixture.share), LANES)), rows(len(blocks))
    _memberships(mixture, blocks, shares, density, rows(points.shape[1]))
    return from_blocks(shares, len(points)).T, density.ravel()[: len(points)]


def propose(
    mixtures: Sequence[Mixture], position: Floats, step: float | None, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Proposals x′ for whole blocks of rows x, with log q(x) and log q(x′). No `step` is a jump.

    The mixtures serve equal parts of the rows. Each row's own step is drawn around `step`, since
    one size seldom suits a whole posterior.
    """
    blocks, dimension = to_blocks(position), position.shape[1]
    freedom = _FREEDOM if step is None else _LOCAL_FREEDOM
    noise = rng.standard_normal(blocks.shape)
    chance = rng.random((len(blocks), 3, LANES))
    chance[:, 1] = 1 if step is None else np.minimum(1, step * np.exp(2 * chance[:, 1] - 1))
    chance[:, 2] = rng.chisquare(freedom + (0 if step is None else dimension), (len(blocks), LANES))
    density, size = np.empty((len(blocks), 2, LANES)), len(blocks) // len(mixtures)
    work = rows(2 * dimension + max(len(mixture.share) for mixture in mixtures))
    for index, mixture in enumerate(mixtures):
        own = slice(index * size, (index + 1) * size)
        _propose(
            mixture._replace(freedom=freedom),
            step is None,
            blocks[own],
            noise[own],
            chance[own],
            density[own],
            work[: 2 * dimension + len(mixture.share)],
        )
    return from_blocks(noise, len(position)), density[:, 0].ravel(), density[:, 1].ravel()


@part
def _whitened(mixture: Mixture, component: int, point: np.ndarray, white: np.ndarray) -> object:
    """Write the point in a component's whitened coordinates, and return its squared length."""
    dimension, length = len(point), filled(point, 0)
    for row in range(dimension):
        total, begin = filled(point, 0), (component * dimension + row) * dimension
        for column in range(row + 1):
            away = load(point, column) - at(mixture.mean, component * dimension + column)
            total += away * at(mixture.whiten, begin + column)
        store(white, row, total)
        length += total * total
    return length


@part
def _log_density(
    mixture: Mixture, point: np.ndarray, shares: np.ndarray, white: np.ndarray
) -> object:
    """log q up to a constant. Each component's share of it is left in `shares`."""
    power, top, total = (mixture.freedom + len(point)) / 2, filled(point, -np.inf), filled(point, 0)
    for component in range(len(shares)):
        length = _whitened(mixture, component, point, white)
        height = at(mixture.log_height, component) - power * log(1 + length * (1 / mixture.freedom))
        store(shares, component, height)
        top = maximum(top, height)
    for component in range(len(shares)):
        store(shares, component, exp(load(shares, component) - top))
        total += load(shares, component)
    for component in range(len(shares)):
        store(shares, component, load(shares, component) / total)
    return top + log(total)


@kernel
def _memberships(
    mixture: Mixture, points: np.ndarray, shares: np.ndarray, density: np.ndarray, white: np.ndarray
) -> None:
    for block in range(len(points)):
        store(density, block, _log_density(mixture, points[block], shares[block], white))


@kernel
def _propose(
    mixture: Mixture,
    jump: bool,
    points: np.ndarray,
    noise: np.ndarray,
    chance: np.ndarray,
    density: np.ndarray,
    work: np.ndarray,
) -> None:
    """Overwrite `noise` with the proposals. `chance` holds a uniform draw, the step and χ²."""
    dimension = points.shape[1]
    white, moved, shares = work[:dimension], work[dimension : 2 * dimension], work[2 * dimension :]
    for block in range(len(points)):
        point, normal = points[block], noise[block]
        pick, step, chi = (
            load(chance, 3 * block),
            load(chance, 3 * block + 1),
            load(chance, 3 * block + 2),
        )
        store(density, 2 * block, _log_density(mixture, point, shares, white))
        keep = exp(0.5 * log(1 - step * step + 1e-300))
        for component in range(len(shares)):
            length = filled(point, 0) if jump else _whitened(mixture, component, point, white)
            reach = step * exp(0.5 * log((mixture.freedom + length) / chi))
            for row in range(dimension):
                store(white, row, keep * load(white, row) + reach * load(normal, row))
            for row in range(dimension):
                total = filled(point, at(mixture.mean, component * dimension + row))
                for column in range(row + 1):
                    total += load(white, column) * at(
                        mixture.factor, (component * dimension + row) * dimension + column
                    )
                store(moved, row, where(filled(point, 0) > pick, load(moved, row), total))
            pick -= filled(point, at(mixture.share, component)) if jump else load(shares, component)
        for row in range(dimension):
            store(normal, row, load(moved, row))
        store(density, 2 * block + 1, _log_density(mixture, normal, shares, white))
