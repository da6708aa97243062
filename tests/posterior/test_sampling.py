import numpy as np
import pytest
from oracles import TIMES, Dense
from posterior_oracle import Exact

import safelfd as sl
from safelfd.numerics.diagnostics import effective_size
from safelfd.sampler import chains


def demonstrated(dense, seed=0):
    mdp, rng = dense.mdp(), np.random.default_rng(seed)
    return mdp, sl.simulate(sl.plan(mdp, rng.laplace(size=mdp.n_features)).policy, 2, 4, rng=rng)


def assert_same_mean(posterior, exact, function):
    """The two estimates of E[function(weights, V*)] agree within four standard errors."""
    ours = function(posterior.draws.weights, posterior.draws.extras["optimal_value"]).astype(float)
    theirs = function(exact.weights, exact.optimal)
    error = ours.std() * np.sqrt(1 / effective_size(ours) + 1 / exact.size)
    assert abs(ours.mean() - exact.mass @ theirs) < 4 * error


def assert_matches(posterior, exact):
    counts = sl.feature_counts(sl.Policy.uniform(posterior.mdp))
    for column in range(posterior.mdp.n_features):
        assert_same_mean(posterior, exact, lambda w, _, j=column: w[..., j])
        assert_same_mean(posterior, exact, lambda w, _, j=column: w[..., j] ** 2)
    assert_same_mean(posterior, exact, lambda w, v: v - w @ counts > exact.var(counts, 0.95))


@pytest.mark.parametrize(("discount", "horizon"), TIMES)
def test_the_posterior_matches_brute_force(discount, horizon):
    dense = Dense.random(discount, horizon)
    mdp, demos = demonstrated(dense)
    posterior = sl.sample_rewards(mdp, demos, sl.Softmax(20), rng=0)
    assert_matches(posterior, Exact.softmax(dense, demos, 20))
    np.testing.assert_allclose(np.abs(posterior.weights).sum(axis=1), 1)


def test_hamiltonian_moves_match_brute_force(monkeypatch):
    monkeypatch.setattr(chains, "MANY", 1)
    monkeypatch.setattr(chains, "_USELESS_STEP", 2)
    dense = Dense.random(0.9, None)
    mdp, demos = demonstrated(dense)
    posterior = sl.sample_rewards(mdp, demos, sl.Softmax(20), rng=0)
    assert posterior.rewards.strata[0].chains.hamiltonian
    assert_matches(posterior, Exact.softmax(dense, demos, 20))


def test_two_separate_modes_get_their_right_shares():
    """The demonstrator goes to a fork, which pays only if the first weight is far from 0."""
    moves = np.zeros((5, 2, 5))
    moves[0, 0, 1] = moves[0, 1, 4] = moves[1, 0, 2] = moves[1, 1, 3] = 1
    features = np.array([[0, 0, 0], [0, -0.2, 0], [1, 0, 0], [-0.6, 0, 0], [0, 1, 1]])
    dense = Dense(moves, features, np.eye(5)[0], 1.0, None)
    mdp = dense.mdp()
    demos, prior = sl.Demos.from_pairs(mdp, [(0, 0)] * 5), sl.Signs(positive=["1", "2"])
    exact = Exact.softmax(
        dense, demos, 100, 200_000, lambda w: np.where((w[:, 1:] > 0).all(axis=1), 0, -np.inf)
    )
    posterior = sl.sample_rewards(mdp, demos, sl.Softmax(100), prior, rng=0)
    assert (np.abs(posterior.weights[:, 0]) > 0.4).all()
    assert 0.2 < exact.mass @ (exact.weights[:, 0] < 0) < 0.45
    assert_same_mean(posterior, exact, lambda w, _: w[..., 0] < 0)
    assert_matches(posterior, exact)


@pytest.mark.parametrize(
    ("prior", "log_prior"),
    [
        (
            sl.Signs(negative=["0"]) & sl.Order("1", "0", "2"),
            lambda w: np.where(
                (w[:, 0] < np.minimum(0, w[:, 1])) & (w[:, 2] < w[:, 0]), 0, -np.inf
            ),
        ),
        (sl.Gaussian({"3": 0.4}, 0.1), lambda w: -50 * (w[:, 3] - 0.4) ** 2),
        (sl.Sparse(0.5), lambda w: -0.5 * np.log(np.abs(w) + 0.0025).sum(axis=1)),
        (sl.LogDensity(lambda w: 3 * w[:, 0]), lambda w: 3 * w[:, 0]),
    ],
    ids=["signs and order", "gaussian", "sparse", "function"],
)
def test_priors_match_brute_force(prior, log_prior):
    dense = Dense.random(0.9, None)
    mdp, demos = demonstrated(dense)
    posterior = sl.sample_rewards(mdp, demos, sl.Softmax(3), prior, rng=0)
    assert_matches(posterior, Exact.softmax(dense, demos, 3, log_prior=log_prior))


def test_the_default_model_keeps_to_signs_that_chance_would_never_meet():
    mdp = sl.random_graph(20, features=20, rng=0)
    demos = sl.simulate(sl.plan(mdp, -np.ones(20)).policy, 1, 5, rng=0)
    posterior = sl.sample_rewards(mdp, demos, prior=sl.Signs(negative=mdp.feature_names), rng=0)
    assert (posterior.weights <= 0).all()


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (sl.Signs(positive="0", negative="1") & sl.Order("1", "0"), "rules out"),
        (sl.Signs(positive="speed"), "unknown feature in the prior 'speed'"),
        (sl.LogDensity(lambda w: np.full(len(w), np.nan)), "one number"),
    ],
)
def test_a_bad_prior_is_refused(prior, message):
    with pytest.raises(sl.InputError, match=message):
        sl.sample_rewards(*demonstrated(Dense.random(0.9, None)), prior=prior, rng=0)


def test_one_feature_has_only_its_sign_to_learn():
    dense = Dense.random(0.9, None, features=1)
    mdp, demos = demonstrated(dense)
    posterior = sl.sample_rewards(mdp, demos, sl.Softmax(0.5), rng=0)
    assert set(posterior.weights.round(12).ravel()) == {-1, 1}
    assert_same_mean(posterior, Exact.softmax(dense, demos, 0.5), lambda w, _: w[..., 0])


def test_the_map_reward_is_the_likeliest():
    dense = Dense.random(0.9, None, features=2)
    mdp = dense.mdp()
    demos = sl.simulate(sl.Policy.uniform(mdp), 5, rng=0)
    exact = Exact.softmax(dense, demos, 5, 5000)
    posterior = sl.sample_rewards(mdp, demos, sl.Softmax(5), rng=0)
    np.testing.assert_allclose(
        posterior.map_weights, exact.weights[exact.mass.argmax()], atol=0.005
    )


def test_a_seed_gives_the_same_draws_on_any_number_of_threads():
    mdp = sl.random_grid(20, 3, rng=0)
    demos = sl.simulate(sl.plan(mdp, [0.5, -0.3, 0.2]).policy, 1, 20, rng=0)
    draws = []
    for count, seed in ((1, 7), (3, 7), (3, 8)):
        with sl.threads(count):
            draws.append(sl.sample_rewards(mdp, demos, sl.Softmax(10), rng=seed).weights)
    np.testing.assert_array_equal(draws[0], draws[1])
    assert not np.array_equal(draws[0][:100], draws[2][:100])


def test_demonstrations_of_another_problem_are_refused():
    demos = demonstrated(Dense.random(0.9, None))[1]
    with pytest.raises(sl.InputError, match="different problem"):
        sl.sample_rewards(Dense.random(0.8, None).mdp(), demos)
