"""Hamiltonian proposals (Neal, 2011), for posteriors with too many dimensions for blind steps.

The velocity is normal with the population's covariance. The gradient need not be exact, as it is
not at the kinks of Q*: leapfrog steps stay reversible, and the exact density decides. The cheap
part of the gradient is followed in shorter steps (Sexton and Weingarten, 1992).
"""

import numpy as np

from safelfd.numerics.diagnostics import Draws as Floats
from safelfd.sampler.mixture import Mixture
from safelfd.sampler.target import Target

#: A trajectory's length, in posterior standard deviations.
_LENGTH = 1.5
_MOST_LEAPS = 48
_MOST_BOUNCES = 100
#: Past this dimension the chains are too few to show correlations, which would cost more than Q*.
_DENSE = 256


def leap_count(step: float) -> int:
    """How many leapfrog steps of this size make one trajectory."""
    return min(2 + int(_LENGTH / step), _MOST_LEAPS)


def trajectory(
    target: Target,
    mixture: Mixture,
    position: Floats,
    step: float,
    beta: float,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Where each row ends, and its kinetic energy before and after.

    Each row has its own step size, since sharp demonstrators need smaller ones than noisy ones.
    The switches stay where they are, because the density need not be smooth along them.
    """
    moving, gradient = target.dimension - len(target.cuts), target.gradient(beta, len(position))
    factor, walls = mixture.factor[-1, :moving, :moving], target.walls()[:, :moving]
    whiten = mixture.whiten[-1, :moving, :moving]
    if moving > _DENSE:
        deviations = np.linalg.norm(factor, axis=1)
        factor, whiten, covariance = deviations, 1 / deviations, deviations**2
    else:
        covariance = (factor @ factor.T).astype(np.float32)
    bounces = _times(walls, covariance.astype(float))
    bounces *= 2 / (bounces * walls).sum(axis=1, keepdims=True)
    noise = rng.standard_normal((len(position), moving))
    parts = int(np.ceil(step / target.cheap_step))
    size = step / parts * np.exp(rng.uniform(-0.6, 0.35, (len(position), 1)))
    x, velocity, ticks = position.copy(), _times(noise, factor), parts * leap_count(step)
    for tick in range(ticks + 1):
        force = target.cheap_gradient(x)
        if tick % parts == 0:
            force += parts * np.clip(gradient(x), -1e4, 1e4)
        push = _times(force[:, :moving], covariance)
        velocity += (size if 0 < tick < ticks else size / 2) * push
        if tick < ticks:
            _glide(x[:, :moving], velocity, size[:, 0], walls, bounces)
    return x, 0.5 * (noise**2).sum(axis=1), 0.5 * (_times(velocity, whiten) ** 2).sum(axis=1)


def _times(rows: Floats, matrix: np.ndarray) -> Floats:
    """The matrix, or one with this diagonal, applied to each row in the matrix's precision."""
    return rows * matrix if matrix.ndim == 1 else rows.astype(matrix.dtype, copy=False) @ matrix.T


def _glide(x: Floats, velocity: Floats, time: Floats, walls: Floats, bounces: Floats) -> None:
    """Move each row in place for its own time, bouncing off the prior's walls.

    A row that is still bouncing at the limit goes through a wall, and so is rejected.
    """
    x += time[:, None] * velocity
    rows = np.arange(len(x))
    for _ in range(_MOST_BOUNCES if len(walls) else 0):
        height = x[rows] @ walls.T
        through = (height < 0).any(axis=1)
        if not through.any():
            return
        rows, height = rows[through], height[through]
        speed = velocity[rows] @ walls.T
        since = np.where(height < 0, height / np.minimum(speed, -1e-30), 0)
        wall = since.argmax(axis=1)  # The one that was crossed first.
        each = np.arange(len(rows)), wall
        x[rows] -= height[each][:, None] * bounces[wall]
        velocity[rows] -= speed[each][:, None] * bounces[wall]
