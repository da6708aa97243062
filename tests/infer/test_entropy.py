from dataclasses import replace

import numpy as np
import pytest
from oracles import TIMES, Dense, slopes

from safelfd.errors import ConvergenceError, InputError
from safelfd.infer.entropy import max_entropy
from safelfd.infer.soft_loss import ChoiceShares, SoftModel, step_weights
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.model.steps import StepRows
from safelfd.planning.evaluation import evaluate, feature_counts, occupancy
from safelfd.planning.optimal import plan
from safelfd.planning.soft import soft_policy
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import grid_world, random_grid

WEIGHTS = np.array([1, -2, 0.5, 1.5])


def keep(demos, mask, loose=False):
    episode = None if loose else demos.episode[mask]
    rows = StepRows(demos.state[mask], demos.action[mask], episode, demos.step[mask])
    return Demos.from_rows(demos.mdp, rows)


def assert_recovers(expert, demos):
    """Twice an unbiased fit's gain in log-likelihood over the truth is at most about χ²(k + 1)."""
    learned = max_entropy(demos.mdp, demos).policy
    ratio = np.log(learned.probabilities / expert.probabilities).ravel()[demos.decision]
    assert abs(2 * ratio.sum()) < 30


@pytest.mark.parametrize("time", TIMES)
def test_the_loss_is_the_likelihood_and_its_gradient_is_right(time):
    dense = Dense.random(*time)
    mdp = dense.mdp()
    demos = simulate(Policy.uniform(mdp), 20, 4, rng=0)
    model, target, point = (
        SoftModel(mdp),
        ChoiceShares.from_demos(demos, True),
        np.append(WEIGHTS, 0),
    )
    tables = dense.soft(WEIGHTS)[1]
    chances = tables[(demos.step, demos.state, demos.action)[-tables.ndim :]]
    loss, gradient = model.loss(point, target)
    assert loss == pytest.approx(-np.average(np.log(chances), weights=step_weights(demos, True)))
    assert gradient == pytest.approx(slopes(lambda p: model.loss(p, target)[0], point), abs=1e-8)


def test_whole_episodes_have_their_feature_counts_matched():
    mdp = random_grid(5, 4, 1, 8, slip=0, rng=0)
    erratic = Policy.from_table(mdp, np.random.default_rng(0).dirichlet(np.ones(4), 25))
    demos = simulate(erratic, [12] * 50, rng=0)
    fit = max_entropy(mdp, demos, regularisation=1e-8, tolerance=1e-7)
    learned = feature_counts(fit.policy, np.eye(25)[12])
    assert learned == pytest.approx(demos.feature_counts().mean(axis=0), abs=1e-5)


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize("form", ["whole", "truncated", "partial", "loose"])
def test_no_form_of_episode_biases_the_fit(time, form):
    expert = soft_policy(Dense.random(*time).mdp(), WEIGHTS)
    demos = simulate(expert, 5000, 2 if form == "truncated" else None, rng=1)
    if form in ("partial", "loose"):
        demos = keep(demos, np.isin(demos.step, (1, 2, 4)), loose=form == "loose")
    assert_recovers(expert, demos)


def test_800_ragged_episodes():
    expert = soft_policy(random_graph(50, 8, 4, rng=0), 3 * WEIGHTS)
    demos = simulate(expert, 800, 50, rng=0)
    lengths = np.random.default_rng(0).integers(1, 51, 800)
    assert_recovers(expert, keep(demos, demos.step < lengths[demos.episode]))


@pytest.mark.parametrize("time", [(0.99, None), (1, 30)])
@pytest.mark.parametrize("floor", [{}, "floor"])
@pytest.mark.parametrize("way", ["left", "right"])
def test_it_ends_early_only_if_the_demonstrator_does(time, floor, way):
    mdp = grid_world(["....x"], {".": floor, "x": "exit"}, *time, starts=[2], terminal="x")
    expert = Policy.from_actions(mdp, dict.fromkeys(range(4), way))
    learned = max_entropy(mdp, simulate(expert, 3, 30, rng=0)).policy
    assert occupancy(learned).sum() == pytest.approx(occupancy(expert).sum(), rel=0.05)


def test_two_steps_then_an_absorbing_state():
    moves = np.eye(4)[[[1, 3], [2, 3], [2, 2], [3, 3]]]
    mdp = MDP(moves, np.eye(4), np.eye(4)[0], 1, 49)
    fit = max_entropy(mdp, Demos.from_episodes(mdp, [([0, 1] + [2] * 47, [0] * 49)]))
    assert np.abs(fit.weights).max() < 10
    assert fit.policy.action_probabilities(0)[0] > 0.99


def test_a_changed_discount_changes_the_result():
    near, far = (random_grid(5, 4, discount, rng=0) for discount in (0.5, 0.95))
    demos = simulate(soft_policy(far, WEIGHTS), 20, 10, rng=0)
    tables = [max_entropy(mdp, replace(demos, mdp=mdp)).policy.table() for mdp in (near, far)]
    assert np.abs(tables[0] - tables[1]).max() > 0.05


def test_renumbered_states_give_the_same_weights():
    dense, order = Dense.random(0.9, None), np.array([3, 6, 0, 2, 5, 1, 4])
    demos = simulate(soft_policy(dense.mdp(), WEIGHTS), 50, rng=0)
    moves = dense.moves[order][:, :, order]
    other = Dense(moves, dense.features[order], dense.start[order], 0.9, None).mdp()
    rows = StepRows(np.argsort(order)[demos.state], demos.action, demos.episode)
    renumbered = max_entropy(other, Demos.from_rows(other, rows))
    assert renumbered.weights == pytest.approx(max_entropy(demos.mdp, demos).weights, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_flawless_expert_at_a_discount_near_one(seed):
    mdp = random_grid(9, 4, 0.9999, slip=0, rng=seed)
    best = plan(mdp, WEIGHTS)
    fit = max_entropy(mdp, simulate(best.policy, 20, 50, rng=seed))
    chance = evaluate(Policy.uniform(mdp), WEIGHTS)
    assert best.value - evaluate(fit.policy, WEIGHTS) < 0.05 * (best.value - chance)


@pytest.fixture(scope="module")
def demos():
    return simulate(soft_policy(random_grid(5, 4, rng=0), WEIGHTS), 5, 10, rng=0)


def test_the_curve_runs_from_the_uniform_policy_to_the_result(demos):
    fit = max_entropy(demos.mdp, demos)
    assert (np.diff(fit.curve.objective) <= 0).all()
    assert fit.feature_error <= fit.tolerance < fit.curve.feature_error[0]
    assert fit.policy_at(0).probabilities == pytest.approx(0.25)
    assert fit.policy_at(10**6).probabilities == pytest.approx(fit.policy.probabilities)
    assert f"{fit.iterations} iterations" in repr(fit)


def test_failures_are_ignored(demos):
    failures = simulate(Policy.uniform(demos.mdp), 5, 10, failed=True, rng=0)
    both = max_entropy(demos.mdp, demos + failures)
    assert (both.weights == max_entropy(demos.mdp, demos).weights).all()
    with pytest.raises(InputError, match="at least one success"):
        max_entropy(demos.mdp, failures)


def test_refusals(demos):
    with pytest.raises(InputError, match="different problem"):
        max_entropy(random_grid(5, 4, rng=1), demos)
    with pytest.raises(InputError, match="regularisation is -1"):
        max_entropy(demos.mdp, demos, regularisation=-1)
    with pytest.raises(ConvergenceError, match="feature error"):
        max_entropy(demos.mdp, demos, tolerance=1e-300)
