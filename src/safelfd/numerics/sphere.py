"""The unit L1 sphere, on which reward weights lie."""

import numpy as np

from safelfd.numerics.diagnostics import Draws


def on_sphere(vectors: Draws) -> Draws:
    """Divide by the L1 norm along the last axis."""
    return vectors / (np.abs(vectors) @ np.ones(vectors.shape[-1]))[..., None]


def uniform_weights(count: int, features: int, rng: np.random.Generator) -> Draws:
    """Draws from the uniform distribution on the unit L1 sphere."""
    return on_sphere(rng.laplace(size=(count, features)))
