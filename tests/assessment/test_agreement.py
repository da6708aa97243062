import numpy as np
import pytest

from safelfd.assessment.agreement import SPREAD, agree
from safelfd.numerics.gaussian import GaussianLaw


def covariance(law):
    return law.covariance(np.eye(len(law.mean))) + law.factor @ law.factor.T


@pytest.mark.parametrize("count", [3, 20])
def test_an_observation_matches_the_dense_formula_and_lifting_changes_nothing(count):
    rng = np.random.default_rng(0)
    rows, values, prior = rng.normal(size=(count, 6)), rng.normal(size=count), 2.0
    law = GaussianLaw.isotropic(6, prior)
    law = law.observed(law.directions(rows), values, 0.3)
    exact = np.linalg.inv(np.eye(6) / prior**2 + rows.T @ rows / 0.3)
    np.testing.assert_allclose(law.mean, exact @ rows.T @ values / 0.3, atol=1e-9)
    lifted = law.lifted(np.eye(2, 6))
    np.testing.assert_allclose(covariance(lifted), exact, atol=1e-9)
    np.testing.assert_allclose(lifted.variance(np.eye(2, 6)), 0, atol=1e-9)


@pytest.mark.parametrize("count", [30, 600])
def test_the_baseline_is_one_short_and_the_returns_keep_their_spread(count):
    vectors = np.random.default_rng(1).normal(0, 0.1, (count, 40)) + np.eye(40)[0]
    law = agree(vectors, vectors[:0], vectors.mean(axis=0))[0]
    gap, away = vectors.mean(axis=0), vectors - vectors.mean(axis=0)
    assert (gap @ law.mean, law.variance(gap)) == pytest.approx((1, 0), abs=1e-9)
    squares = law.variance(away).sum() + np.square(away @ law.mean).sum()
    assert np.sqrt(squares / (count - 1)) == pytest.approx(SPREAD, rel=0.04)  # The grid's step.


def test_inflation_gives_the_held_out_residual():
    rng = np.random.default_rng(2)
    vectors = rng.normal(0, 0.1, (25, 60)) + np.eye(60)[0]
    law, inflation = agree(vectors, vectors[:0], vectors.mean(axis=0))
    gap, away = vectors.mean(axis=0), vectors - vectors.mean(axis=0)
    prior = GaussianLaw.isotropic(60, law.sd)
    prior = prior.observed(prior.directions(gap[None]), np.ones(1), 0)
    noise = law.variance(away[0]) / (1 - 1 / inflation[0] - 1 / 25)
    rest = vectors[1:] - vectors[1:].mean(axis=0)
    refitted = prior.observed(prior.directions(rest), -rest @ prior.mean, noise)
    held_out = (vectors[0] - vectors[1:].mean(axis=0)) @ refitted.mean
    assert away[0] @ law.mean * inflation[0] == pytest.approx(held_out, rel=1e-6)
