"""Brown and Niekum's sampler, as a baseline: one Metropolis chain that walks on the L1 sphere.

A proposal visits every pair of weights in random order, and moves it 0.01 either way round its own
L1 circle. Each proposal is solved by this package's kernel, so only the sampler is the paper's.
"""

from itertools import combinations

import numpy as np
from numba import njit

import safelfd as sl
from safelfd.numerics.sphere import uniform_weights
from safelfd.posterior.priors import UNIFORM
from safelfd.posterior.rewards import Data


@njit(cache=True)
def walk(weights, pairs, steps):
    weights = weights.copy()
    for turn in range(len(pairs)):
        i, j = pairs[turn]
        radius = abs(weights[i]) + abs(weights[j])
        # The circle is 4 · radius round. Going anticlockwise from (radius, 0), x falls then rises.
        along = radius - weights[i] if weights[j] >= 0 else 3 * radius + weights[i]
        along = (along + steps[turn]) % (4 * radius)
        upper = along < 2 * radius
        weights[i] = radius - along if upper else along - 3 * radius
        weights[j] = (radius - abs(weights[i])) * (1 if upper else -1)
    return weights


def l1_walk(demos, rationality, rng, length=10_000, step=0.01, burn_in=100):
    """The chain's weights after the burn-in, and their log-likelihoods."""
    data, size = (
        Data((demos,), sl.Softmax(rationality), UNIFORM, (), False, 0),
        demos.mdp.n_features,
    )
    choices = data.choices(data.tasks(data.space()))
    likelihood = choices.near(uniform_weights(32, size, rng), np.empty((32, 0))).log_likelihood
    pairs, none = np.array(list(combinations(range(size), 2))), np.empty((1, 0))
    chain, scores = [uniform_weights(1, size, rng)[0]], [-np.inf]
    for _ in range(length):
        steps = step * (2.0 * rng.integers(2, size=len(pairs)) - 1)
        proposal = walk(chain[-1], rng.permutation(pairs), steps)
        score = likelihood(proposal[None], none)[0]
        accept = score + rng.standard_exponential() > scores[-1]
        chain.append(proposal if accept else chain[-1])
        scores.append(score if accept else scores[-1])
    return np.array(chain[burn_in + 1 :]), np.array(scores[burn_in + 1 :])
