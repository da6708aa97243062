import numpy as np
import pytest
from oracles import TIMES, Dense

from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import evaluate
from safelfd.planning.optimal import plan, plan_rewards
from safelfd.worlds.grid import grid_world, random_grid

WEIGHTS = np.array([1, -2, 0.5, 3])


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize("seed", range(3))
def test_values_match_dense_value_iteration(time, seed):
    dense = Dense.random(*time, seed)
    mdp = dense.mdp()
    value, q = dense.backups(WEIGHTS, np.max)
    found = plan(mdp, WEIGHTS)
    assert found.value == pytest.approx(value, abs=1e-9)
    assert evaluate(found.policy, WEIGHTS) == pytest.approx(value, abs=1e-9)
    expected = np.atleast_2d(q[..., mdp.pair_state, mdp.pair_action])
    assert found.action_values == pytest.approx(expected, abs=1e-9)


def test_it_is_the_best_of_all_policies():
    dense = Dense.random(0.9, None, states=6)
    best = max(dense.counts(table) @ WEIGHTS for table in dense.deterministic_tables())
    assert plan(dense.mdp(), WEIGHTS).value == pytest.approx(best)


@pytest.mark.parametrize("reward", [-1.0, 0.0, 2.0])
def test_constant_rewards_can_be_planned_and_simulated(reward):
    mdp = random_grid(rng=0)
    found = plan(mdp, np.full(mdp.n_features, reward))
    assert found.value == pytest.approx(reward / (1 - 0.9))
    assert simulate(found.policy, 2, 5, rng=0).n_steps == 10


@pytest.mark.parametrize(("discount", "way"), [(0.3, "left"), (0.95, "right")])
def test_the_discount_decides_between_near_and_far(discount, way):
    legend = {"n": "near", "f": "far", ".": "floor"}
    mdp = grid_world(["n....f"], legend, discount, starts=[1], terminal="nf")
    assert plan(mdp, {"near": 1, "far": 2}).policy.action_probabilities(1) == {way: 1}


def test_news_travels_down_a_long_corridor():
    mdp = grid_world(
        ["." * 999 + "g"], {".": "floor", "g": "goal"}, 0.999, starts=[0], terminal="g"
    )
    assert plan(mdp, {"goal": 1}).value == pytest.approx(0.999**999)


def test_a_forbidden_pair_is_never_taken():
    mdp = Dense.random(0.9, None).mdp()
    rewards = mdp.features @ WEIGHTS
    liked = np.flatnonzero(plan_rewards(mdp, rewards).policy.at(0))[0]
    rewards[liked] = -np.inf
    assert plan_rewards(mdp, rewards).policy.at(0)[liked] == 0
