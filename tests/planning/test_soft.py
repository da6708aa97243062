import numpy as np
import pytest
from oracles import TIMES, Dense, slopes
from scipy.special import softmax

from safelfd.model.mdp import MDP
from safelfd.planning.evaluation import evaluate, feature_counts
from safelfd.planning.optimal import plan
from safelfd.planning.soft import SoftPlanner, soft_policy
from safelfd.worlds.grid import random_grid

WEIGHTS = np.array([1, -2, 0.5, 3])


@pytest.mark.parametrize("time", TIMES)
def test_it_matches_dense_soft_value_iteration(time):
    dense = Dense.random(*time)
    mdp = dense.mdp()
    value, tables = dense.soft(WEIGHTS)
    found = SoftPlanner(mdp).solve(mdp.features @ WEIGHTS)
    assert mdp.start @ found.state_values[0] == pytest.approx(value, abs=1e-10)
    assert found.policy.table() == pytest.approx(tables[0] if mdp.horizon else tables, abs=1e-10)
    assert feature_counts(found.policy) == pytest.approx(dense.counts(tables), abs=1e-10)


@pytest.mark.parametrize("time", TIMES)
def test_the_gradient_matches_finite_differences(time):
    mdp = Dense.random(*time).mdp()
    planner, rewards = SoftPlanner(mdp), mdp.features @ WEIGHTS
    found = planner.solve(rewards)
    mass = np.random.default_rng(0).normal(size=found.state_values.shape)
    expected = slopes(lambda r: np.vdot(mass, planner.solve(r).state_values), rewards)
    assert planner.visits(found, mass)[1] == pytest.approx(expected, abs=1e-7)


def test_one_decision_is_a_softmax_to_full_precision():
    rewards = np.linspace(0, -190, 500)
    mdp = MDP(np.ones((1, 500, 1)), np.ones((1, 1)), [1], 1, 1)
    found = SoftPlanner(mdp).solve(rewards).probabilities[0]
    assert found == pytest.approx(softmax(rewards), rel=1e-13, abs=0)


@pytest.mark.parametrize("reward", [-5.0, 0.0, 1e4])
def test_a_constant_reward_gives_the_uniform_policy(reward):
    mdp = random_grid(discount=0.999, rng=0)
    found = SoftPlanner(mdp).solve(np.full(mdp.n_pairs, reward))
    assert found.probabilities == pytest.approx(0.25, abs=1e-6)
    assert found.state_values == pytest.approx((reward + np.log(4)) / 0.001)


@pytest.mark.parametrize("size", [5, 20])
def test_large_weights_give_the_optimal_policy(size):
    mdp = random_grid(size, 4, 0.99, rng=1)
    value = evaluate(soft_policy(mdp, 1e6 * WEIGHTS), WEIGHTS)
    assert value == pytest.approx(plan(mdp, WEIGHTS).value, abs=np.log(4) / 0.01 / 1e6)
