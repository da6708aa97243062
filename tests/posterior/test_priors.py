import numpy as np
import pytest

import safelfd as sl
from safelfd.model.labels import Labels
from safelfd.numerics.sphere import uniform_weights
from safelfd.posterior.target import prior_draws, undetermined_features

NAMES = Labels("abc")
PRIORS = [
    sl.Signs(positive="a") & sl.Order("a", "b"),
    sl.Order("a", "b") & sl.Order("a", "c") & sl.Signs(negative="c"),
    sl.Gaussian({"a": 0.6}, 0.05),
    sl.Sparse(0.2),
    sl.LogDensity(lambda w: np.where(w[:, 1] > 0.5, 4 * w[:, 0], -np.inf)),
]


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_draws_are_from_the_prior(prior):
    rng = np.random.default_rng(0)
    drawn, uniform = prior_draws(prior, NAMES, 4096, rng), uniform_weights(400_000, 3, rng)
    mass = np.exp(prior.log_density(uniform, NAMES))
    for function in (lambda w: w > 0, np.abs):
        exact = np.average(function(uniform), axis=0, weights=mass)
        # Tempered draws count as half as many independent ones.
        error = function(drawn).std(axis=0) * np.sqrt(1 / 2048 + (mass @ mass) / mass.sum() ** 2)
        assert (np.abs(function(drawn).mean(axis=0) - exact) <= 4 * error + 1e-12).all()


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_what_only_the_prior_says_is_undetermined(prior):
    silent = prior_draws(prior, NAMES, 1024, np.random.default_rng(1))
    assert undetermined_features(silent, prior, NAMES) == tuple("abc")
    assert "c" not in undetermined_features(silent * [1, 1, 0.1], prior, NAMES)
