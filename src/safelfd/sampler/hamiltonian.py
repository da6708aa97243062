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

    Each row has its own step size, since sharp demonstrators need far smaller ones than noisy ones.
    The switches stay where they are, because the density need not be smooth along them.
    """
    moving, gradient = target.dimension - len(target.cuts), target.gradient(beta, len(position))
    factor, walls = mixture.factor[-1, :moving, :moving], target.walls()[:, :moving]
    covariance = (factor @ factor.T).astype(np.float32)
    bounces = walls @ factor @ factor.T
    bounces *= 2 / (bounces * walls).sum(axis=1, keepdims=True)
    noise = rng.standard_normal((len(position), moving))
    size = step * np.exp(rng.uniform(-0.6, 0.35, (len(position), 1)))
    x, velocity, parts = position.copy(), noise @ factor.T, int(np.ceil(step / target.cheap_step))
    size, ticks = size / parts, parts * leap_count(step)
    for tick in range(ticks + 1):
        force = target.cheap_gradient(x)
        if tick % parts == 0:
            force += parts * np.clip(gradient(x), -1e4, 1e4)
        push = force[:, :moving].astype(np.float32) @ covariance
        velocity += (size if 0 < tick < ticks else size / 2) * push
        if tick < ticks:
            _glide(x[:, :moving], velocity, size[:, 0], walls, bounces)
    after = velocity @ mixture.whiten[-1, :moving, :moving].T
    return x, 0.5 * (noise**2).sum(axis=1), 0.5 * (after**2).sum(axis=1)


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
