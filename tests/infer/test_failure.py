from dataclasses import replace

import numpy as np
import pytest
from oracles import TIMES, Dense
from scipy.optimize import minimize_scalar
from scipy.special import entr

from safelfd.errors import InputError
from safelfd.infer.entropy import max_entropy
from safelfd.infer.failure import Repel, Slack, learn_from_failure
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.optimal import plan
from safelfd.planning.soft import soft_policy
from safelfd.worlds.grid import grid_world, random_grid
from safelfd.worlds.obstacle import obstacle_scenario

WEIGHTS = np.array([1, -2, 0.5, 1.5])


def runs(expert, failing, seed, steps=None, counts=(1, 5)):
    rng = np.random.default_rng(seed)
    successes = simulate(expert, counts[0], steps, rng=rng)
    return successes + simulate(failing, counts[1], steps, failed=True, rng=rng)


def gains(demos, *rewards):
    learned = (learn(demos.mdp, demos).policy for learn in (max_entropy, learn_from_failure))
    return np.array(rewards) @ np.diff([feature_counts(policy) for policy in learned], axis=0)[0]


def one_choice(features, successes, failures):
    """A single decision in state 0 or 1, from `(state, action)` lists."""
    size, actions = features.shape[:2]
    moves = np.repeat(np.eye(size)[:, None], actions, axis=1)
    mdp = MDP(moves, features, np.full(size, 1 / size), 1, 1, layout="SAS")
    failed = [False] * len(successes) + [True] * len(failures)
    return mdp, Demos.from_episodes(mdp, [([s], [a]) for s, a in successes + failures], failed)


@pytest.mark.parametrize("objective", [Repel(), Slack()])
def test_without_failures_it_is_max_entropy(objective):
    mdp = random_grid(5, 4, rng=0)
    demos = simulate(plan(mdp, WEIGHTS).policy, 2, 10, rng=0)
    fit = learn_from_failure(mdp, demos, objective)
    assert (fit.policy.probabilities == max_entropy(mdp, demos).policy.probabilities).all()


def test_contrasting_failures_help_on_both_rewards():
    scenario = obstacle_scenario()
    rewards = scenario.expert, scenario.taboo
    agents = [soft_policy(scenario.mdp, weights) for weights in rewards]
    found = np.array([gains(runs(*agents, seed), *rewards) for seed in range(12)])
    score = found.mean(axis=0) / found.std(axis=0, ddof=1) * np.sqrt(len(found))
    assert score[0] > 2 and score[1] < -2


@pytest.mark.parametrize("kind", ["taboo", "expert"])
def test_failures_that_resemble_successes_are_left_out(kind):
    scenario = obstacle_scenario("overlapping")
    agents = [soft_policy(scenario.mdp, getattr(scenario, name)) for name in ("expert", kind)]
    for seed in range(3):
        assert not learn_from_failure(scenario.mdp, runs(*agents, seed)).push.any()


def test_failures_help_on_random_grids():
    found = []
    for seed in range(25):
        mdp = random_grid(rng=seed)
        weights = np.random.default_rng(seed).laplace(size=mdp.n_features)
        agents = (plan(mdp, sign * weights).policy for sign in (1, -1))
        found += [gains(runs(*agents, seed, 10), weights)[0]]
    assert np.mean(found) > 2 * np.std(found, ddof=1) / np.sqrt(len(found))


def test_only_telling_features_are_pushed():
    # In state 0 the failures choose otherwise; in state 1 everyone is split alike.
    features = np.zeros((2, 2, 2))
    features[0, 1, 0] = features[1, 1, 1] = 1
    split = [(1, 0), (1, 1)] * 5
    fit = learn_from_failure(*one_choice(features, [(0, 0)] * 10 + split, [(0, 1)] * 10 + split))
    assert fit.push[0] < -5 and fit.push[1] == 0


def test_an_end_that_only_failures_reach_is_avoided():
    legend = {".": "floor", "g": "goal", "h": "hole"}
    mdp = grid_world(["..g", ".h#"], legend, 0.9, terminal="gh", slip=0.1)
    episodes = [([1, 2], ["right"]), ([1, 4], ["right"])]  # The same choice, with worse luck.
    fit = learn_from_failure(mdp, Demos.from_episodes(mdp, episodes, [False, True]))
    assert fit.push.tolist() == [0, 0, -Repel().strength]


@pytest.mark.parametrize("time", TIMES)
def test_many_successes_outweigh_the_push(time):
    mdp = Dense.random(*time).mdp()
    agents = (soft_policy(mdp, sign * WEIGHTS) for sign in (1, -1))
    demos = runs(*agents, 0, counts=(500, 50))
    fit = learn_from_failure(mdp, demos)
    assert fit.push.any()
    assert fit.policy.table() == pytest.approx(max_entropy(mdp, demos).policy.table(), abs=0.005)


def test_a_changed_discount_changes_the_result():
    near, far = (random_grid(5, 4, discount, rng=0) for discount in (0.5, 0.95))
    demos = runs(soft_policy(far, WEIGHTS), soft_policy(far, -WEIGHTS), 0, 10, (20, 5))
    fits = [learn_from_failure(mdp, replace(demos, mdp=mdp)) for mdp in (near, far)]
    assert np.abs(fits[0].policy.table() - fits[1].policy.table()).max() > 0.05


@pytest.mark.parametrize(("match", "avoid"), [(0.3, 0), (1, 0.8), (2, 1.9), (10, 5)])
def test_slack_solves_the_papers_primal(match, avoid):
    mdp, demos = one_choice(np.array([[[0.0], [1]]]), [(0, 0)] * 3 + [(0, 1)], [(0, 1)])

    def primal(p):
        return entr(p) + entr(1 - p) - match * abs(p - 0.25) + avoid * abs(p - 1)

    best = minimize_scalar(lambda p: -primal(p), bounds=(0, 1), options={"xatol": 1e-9}).x
    fit = learn_from_failure(mdp, demos, Slack(match, avoid), regularisation=1e-9)
    assert fit.policy.table()[0, 1] == pytest.approx(best, abs=1e-4)


def test_slack_takes_a_price_for_each_feature():
    mdp = random_grid(5, 4, rng=0)
    demos = runs(*(plan(mdp, sign * WEIGHTS).policy for sign in (1, -1)), 0, 10)
    match = np.array([1, 3, 1, 1])
    fit = learn_from_failure(mdp, demos, Slack(match, {"b": 2}))
    assert fit.push.tolist() == [0, -2, 0, 0]
    assert (np.abs(fit.weights - fit.push) <= match).all()


def test_refusals():
    mdp, demos = one_choice(np.array([[[0.0], [1]]]), [(0, 0)], [(0, 1)])
    with pytest.raises(InputError, match="below its C"):
        learn_from_failure(mdp, demos, Slack(1, 2))
    with pytest.raises(InputError, match="at least one success"):
        learn_from_failure(mdp, demos.failures)
    with pytest.raises(InputError, match="strength"):
        Repel(-1)
