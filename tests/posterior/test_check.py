from dataclasses import replace

import numpy as np
import pytest

import safelfd as sl
from safelfd.worlds.demonstrators import slipping

WEIGHTS = np.array([0.3, -0.2, 0.1, -0.1, 0.05, -0.15, 0.0, 0.1])


@pytest.fixture(scope="module")
def grid():
    return sl.random_grid(rng=3)


def test_an_optimal_demonstrator_passes(grid):
    demos = sl.simulate(sl.plan(grid, WEIGHTS).policy, 9, 50, rng=0)
    check = sl.sample_rewards(grid, demos, rng=0).check
    assert (check.verdict, check.unexplained) == ("close to optimal", ())


@pytest.mark.parametrize("steps", [1, 3])
def test_a_few_optimal_steps_are_consistent_and_not_noisy(grid, steps):
    demos = sl.simulate(sl.plan(grid, WEIGHTS).policy, 1, steps, rng=0)
    check = sl.sample_rewards(grid, demos, rng=0).check
    assert check.verdict == "consistent"
    assert "mistakes" not in str(check)


def test_a_few_steps_that_contradict_each_other_are_not_consistent():
    mdp = sl.MDP(np.ones((1, 2, 1)), np.eye(2)[None], [1], 0.9, layout="SAS")
    check = sl.sample_rewards(mdp, sl.Demos.from_pairs(mdp, [(0, 0), (0, 1)]), rng=0).check
    assert "far from optimal" in check.verdict


def test_the_slip_rate_is_recovered(grid):
    demos = sl.simulate(slipping(grid, WEIGHTS, None), 9, 100, rng=0)
    check = sl.sample_rewards(grid, demos, rng=0).check
    # Three of four random actions are mistakes; 900 steps give a standard error of 0.012.
    assert check.mistake_rate == pytest.approx(0.15, abs=0.05)
    assert check.traits["slip"] == pytest.approx(0.2, abs=0.06)


def test_avoiding_one_ruinous_action_does_not_hide_erratic_choices():
    # In each of 12 rooms action 0 is best, 1 and 2 cost a little, and 3 is ruinous.
    transitions = np.full((12, 4, 12), 1 / 12)
    cost = np.tile([0, 0.2, 0.2, 1], (12, 1))[..., None]
    mdp = sl.MDP(transitions, cost, np.full(12, 1 / 12), 0.9)
    policy = sl.Policy.from_table(mdp, np.tile([0.4, 0.3, 0.3, 0], (12, 1)))
    check = sl.sample_rewards(mdp, sl.simulate(policy, 10, 60, rng=0), rng=0).check
    assert check.regret == pytest.approx(0.12 / 0.35, abs=0.04)
    assert check.chance_rate == pytest.approx(0.75)
    assert check.verdict == "far from optimal"
    assert replace(check, unexplained=()).verdict == "noisy"
    assert replace(check, mistake_rate=0.2).verdict == "noisy"


def test_a_planted_blunder_is_named(grid):
    best = sl.plan(grid, WEIGHTS)
    demos = sl.simulate(best.policy, 20, 50, rng=0)
    state = int(np.bincount(demos.state).argmax())
    worst = grid.actions[best.action_values.reshape(-1, 4)[state].argmin()]
    demos += sl.Demos.from_episodes(grid, [([state], [worst])])
    (surprise,) = sl.sample_rewards(grid, demos, rng=0).check.unexplained
    assert (surprise.episode, surprise.state, surprise.action) == (20, state, worst)


@pytest.mark.parametrize("episodes", [1, 30])
def test_random_demonstrations_give_no_verdict(grid, episodes):
    demos = sl.simulate(sl.Policy.uniform(grid), episodes, 100, rng=0)
    posterior = sl.sample_rewards(grid, demos, rng=0)
    assert "far from optimal" in posterior.check.verdict
    assert "No reward" in sl.certify(posterior.policy, posterior, 100).reason


def test_a_feature_that_no_decision_touches_is_set_aside_or_undetermined():
    legend = {".": "floor", "G": "goal", "x": "wet", "?": "closet"}
    mdp = sl.grid_world(["..x.G#?", ".....#."], legend, 0.9, starts=[0, 7], terminal="G")
    demos = sl.simulate(sl.plan(mdp, {"goal": 0.3, "wet": -0.6, "floor": -0.1}).policy, 6, rng=0)
    check = sl.sample_rewards(mdp, demos, rng=0).check
    assert check.set_aside == ("closet",)
    assert "wet" not in check.undetermined
    assert "closet" in sl.sample_rewards(mdp, demos, sl.Softmax(100), rng=0).check.undetermined


@pytest.mark.parametrize("truthful", [True, False])
def test_preferences_that_chance_explains_withhold_the_verdict(truthful):
    mdp, rng = sl.random_grid(4, 3, rng=0), np.random.default_rng(1)
    runs = sl.simulate(sl.Policy.uniform(mdp), 120, 10, rng=0)
    worth = runs.feature_counts() @ [0.6, -0.3, 0.1] if truthful else rng.random(120)
    pairs = [sorted((i, i + 60), key=lambda j: -worth[j]) for i in range(60)]
    posterior = sl.sample_rewards(mdp, evidence=[sl.Preferences(runs, pairs)], rng=0)
    found = sl.certify(posterior.policy, posterior, 100)
    assert found.certified == truthful == ("than chance" not in found.verdict)
    named = sl.Runs.of(runs.feature_counts()[:, None], "abc").preferring(pairs)
    warnings = sl.assess(named, named, normalised=False, rng=0).warnings()
    assert any("than chance" in line for line in warnings) != truthful
