"""From the reward that a demonstrator acts on to the reward that they mean.

A demonstrator who minds something outside the features errs in two ways. One part cannot be put
down to any weights, and shows as mistakes that repeat. The other part looks just like different
weights, so no amount of data shows it. Both have one cause, so the second is given the size of the
first, as in Kennedy and O'Hagan's model discrepancy (2001).

The two rewards are tied by a Markov kernel that is reversible under the prior. Either can then be
taken as drawn from the prior, and the posterior of the meant reward is one step of the kernel away
from that of the acted one.
"""

import numpy as np
from scipy import special

from safelfd.model.arrays import Floats
from safelfd.model.labels import Labels
from safelfd.posterior.priors import Prior
from safelfd.sampler.target import on_sphere

_STEPS = 24


def drifted(
    weights: Floats, size: Floats, prior: Prior, names: Labels, rng: np.random.Generator
) -> Floats:
    """Move each row by about `size` times its own length; a large size forgets it altogether.

    Independent Laplace draws point uniformly over the L1 sphere. They are mapped to normal ones,
    which take an autoregressive step; any other prior corrects many short ones by Metropolis' rule.
    """
    laplace = weights * rng.gamma(len(names), size=(len(weights), 1))
    normal = -np.sign(laplace) * special.ndtri(0.5 * np.exp(-np.abs(laplace)))
    steps = _STEPS if prior.parts else 1
    keep = (1 + size[:, None] ** 2) ** (-0.5 / steps)
    weights, density = weights.copy(), prior.log_density(weights, names)
    for _ in range(steps):
        moved = keep * normal + np.sqrt(1 - keep**2) * rng.standard_normal(normal.shape)
        proposal = on_sphere(-np.sign(moved) * np.log(2 * special.ndtr(-np.abs(moved))))
        proposed = prior.log_density(proposal, names)
        taken = proposed - density + rng.standard_exponential(len(weights)) > 0
        normal[taken], weights[taken], density[taken] = (
            moved[taken],
            proposal[taken],
            proposed[taken],
        )
    return weights
