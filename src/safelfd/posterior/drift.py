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

from safelfd.evidence.choices import Choices, incompetence
from safelfd.model.arrays import Floats
from safelfd.model.labels import Labels
from safelfd.numerics.sphere import on_sphere
from safelfd.posterior.priors import Prior
from safelfd.posterior.target import RewardTarget

_STEPS = 24
_TRIES = 6
#: Magnitudes move by this much besides. Without it, noise pushes the weights too far from ties.
_BLUR = 0.02


def meant_weights(
    acted: Floats, size: Floats, target: RewardTarget, choices: Choices, rng: np.random.Generator
) -> Floats:
    """Drift each row, among the rewards under which the demonstrator is competent.

    A move is drawn again in proportion as it makes them less so, and is given up after a few tries.
    """

    def excess_of(weights: Floats) -> Floats:
        return incompetence(*choices.regrets(choices.action_values(weights), len(weights))[1:])

    meant, left = acted.copy(), np.flatnonzero(size > 0)
    for _ in range(_TRIES):
        if not len(left):
            break
        moved = drifted(acted[left], size[left], target.prior, target.names, rng)
        excess = excess_of(moved) - rng.standard_exponential(len(left))
        if (doubt := excess > 0).any():
            excess[doubt] -= excess_of(acted[left[doubt]])
        meant[left[excess <= 0]], left = moved[excess <= 0], left[excess > 0]
    return meant


def drifted(
    weights: Floats, size: Floats, prior: Prior, names: Labels, rng: np.random.Generator
) -> Floats:
    """Move each row by about `size` times its own length; a large size forgets it altogether.

    Independent Laplace draws point uniformly over the L1 sphere. They are mapped to normal ones,
    which take an autoregressive step; any other prior corrects many short ones by Metropolis' rule.
    """
    laplace = weights * rng.gamma(len(names), size=(len(weights), 1))
    steps = _STEPS if prior.parts else 1
    keep, blur = ((1 + own**2) ** (-0.5 / steps) for own in (size[:, None], _BLUR))
    density = prior.log_density(weights, names)

    def stepped(normal: Floats, keep: Floats | float) -> Floats:
        return keep * normal + np.sqrt(1 - keep**2) * rng.standard_normal(normal.shape)

    for _ in range(steps):
        moved = stepped(-np.sign(laplace) * special.ndtri(0.5 * np.exp(-np.abs(laplace))), keep)
        magnitude = stepped(special.ndtri(2 * special.ndtr(-np.abs(moved))), blur)
        proposal = -np.sign(moved) * special.log_ndtr(magnitude)
        proposed = prior.log_density(on_sphere(proposal), names)
        taken = proposed - density + rng.standard_exponential(len(weights)) > 0
        laplace[taken], density[taken] = proposal[taken], proposed[taken]
    return on_sphere(laplace)
