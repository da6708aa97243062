"""Inputs that users of other libraries report as faults, each with its right value."""

import shutil
import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from safelfd.errors import InputError
from safelfd.io.demos import read_demos
from safelfd.io.gymnasium import from_gymnasium
from safelfd.io.policies import read_policy
from safelfd.io.problems import read_problem
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import evaluate, feature_counts
from safelfd.planning.optimal import plan
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.grid import grid_world

LEGEND = {".": "floor", "A": "a", "B": "b"}


def corridor(terminal="AB", discount=0.9, horizon=None):
    return grid_world(["A...B"], LEGEND, discount, horizon, starts=[2], terminal=terminal)


def random_mdp(states, actions, discount=0.9, horizon=None, terminal=()):
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.full(states, 0.1), (states, actions))
    features, start = rng.normal(size=(states, 3)), (np.arange(states) > 0) / (states - 1)
    return MDP(transitions, features, start, discount, horizon, terminal=terminal)


def learn(demos):
    return sample_rewards(demos.mdp, demos, effective_draws=100, rng=0)


def test_episodes_with_t_or_t_plus_one_states():
    demos = Demos.from_episodes(corridor(), [([2, 3], ["right"] * 2), ([2, 3, 4], ["right"] * 2)])
    assert demos.feature_counts() == pytest.approx(np.array([[1.9, 0, 0.81]] * 2))


def test_many_episodes_of_different_lengths():
    mdp, weights = random_mdp(50, 8), np.array([0.5, -0.3, 0.2])
    best = plan(mdp, weights)
    demos = sum(
        (simulate(best.policy, 16, n, rng=n) for n in range(2, 51)),
        simulate(best.policy, 16, 1, rng=1),
    )
    assert len(demos) == 800
    gain = best.value - evaluate(Policy.uniform(mdp), weights)
    assert best.value - evaluate(learn(demos).policy, weights) < 0.01 * gain


def test_truncation_is_not_termination():
    demos = Demos.from_episodes(corridor(), [([2, 3], ["right"]), ([3, 4], ["right"])])
    assert demos.terminated.tolist() == [False, True]
    assert demos.feature_counts().tolist() == [[1, 0, 0], [1, 0, 0.9]]


@pytest.mark.parametrize(("terminal", "value"), [("AB", 0.81), ("", 8.1)])
def test_several_terminal_states_or_none(terminal, value):
    assert plan(corridor(terminal), {"b": 1}).value == pytest.approx(value)


@pytest.mark.parametrize("action", ["quit", "stay"])
def test_ending_early_is_good_or_bad(action):
    transitions = [[[0, 1], [1, 0]], [[0, 0], [0, 0]]]
    mdp = MDP(transitions, [[1], [0]], [1, 0], 0.9, layout="SAS", actions=["quit", "stay"])
    demos = Demos.from_episodes(mdp, [([0], [action])] * 10)
    assert learn(demos).policy.action_probabilities(0) == {action: 1}


def test_two_steps_then_47_in_an_absorbing_state():
    transitions = np.eye(3)[[[0, 1], [1, 2], [2, 2]]]
    mdp = MDP(transitions, np.eye(3), [1, 0, 0], 0.95)
    posterior = learn(Demos.from_episodes(mdp, [([0, 1] + [2] * 47, [1] * 49)]))
    assert np.abs(posterior.weights).sum(axis=1) == pytest.approx(1)
    assert posterior.mean_weights.argmax() == 2


@pytest.mark.parametrize(("weights", "value"), [([-1, -2, -3], -10), ([0] * 3, 0), ([1] * 3, 10)])
def test_negative_zero_or_constant_rewards(weights, value):
    best = plan(corridor(""), weights)
    assert best.value == pytest.approx(value)
    returns = simulate(best.policy, 2, rng=0).feature_counts() @ weights
    assert returns == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("rename", [False, True])
def test_states_renamed_or_rows_shuffled(cases, tmp_path, rename):
    def answer(folder):
        mdp = read_problem(folder / "problem.toml")
        demos, policy = (
            read_demos(folder / "demos.csv", mdp),
            read_policy(folder / "policy.csv", mdp),
        )
        values = [*feature_counts(policy), plan(mdp, [-1, -3, 0, 2]).value]
        return mdp.fingerprint, [*values, *demos.feature_counts().ravel()]

    for path in shutil.copytree(cases / "sufficiency", tmp_path / "case").glob("*.csv"):
        frame = pl.read_csv(path).sample(fraction=1, shuffle=True, seed=0)
        if rename:
            frame = frame.with_columns(
                (50 - pl.col("^(next_)?state$")).cast(str).str.pad_end(4, "é").name.keep()
            )
        frame.write_csv(path)
    before, after = answer(cases / "sufficiency"), answer(tmp_path / "case")
    assert after[1] == pytest.approx(before[1]) and (after[0] == before[0]) != rename


@pytest.mark.parametrize(("discount", "horizon"), [(0.8, None), (0.8, 4), (1, 6), (1, None)])
def test_sampled_feature_counts_approach_the_exact_ones(discount, horizon):
    policy = Policy.uniform(random_mdp(4, 2, discount, horizon, terminal=[0]))
    counts = simulate(policy, 4000, rng=0).feature_counts()
    error = np.abs(counts.mean(axis=0) - feature_counts(policy))
    assert (error < 4 * counts.std(axis=0) / np.sqrt(4000)).all()


def test_a_changed_discount_changes_the_result():
    weights, found = {"a": 0.3, "b": 1}, []
    for discount in 0.2, 0.9:
        mdp = grid_world(["A...B"], LEGEND, discount, starts=[1], terminal="AB")
        best = plan(mdp, weights)
        assert best.value == pytest.approx(max(0.3 * discount, discount**3))
        posterior = learn(Demos.from_pairs(mdp, [(1, "right")] * 9))
        found.append(
            (best.policy.action_probabilities(1), posterior.losses(Policy.uniform(mdp)).mean())
        )
    assert [choice for choice, _ in found] == [{"left": 1}, {"right": 1}]
    assert found[1][1] > 2 * found[0][1]


def test_a_wrong_sum_is_refused_and_rounding_is_accepted():
    transitions = np.full((3, 2, 3), 0.333)
    assert MDP(transitions, np.eye(3), [1, 0, 0], 0.9).transitions.data == pytest.approx(1 / 3)
    transitions[2, 1] = 0.5, 0.5, 0.075
    with pytest.raises(InputError, match=r"state 2, action 1 sum to 1\.075"):
        MDP(transitions, np.eye(3), [1, 0, 0], 0.9)


def test_100_000_sparse_states_stay_sparse():
    size = 100_000
    forward = [sparse.eye_array(size, k=k, format="csr") for k in (1, 2)]
    tracemalloc.start()
    mdp = MDP(forward, np.ones((size, 1)), np.arange(size) == 0, 0.5)
    value = evaluate(Policy.uniform(mdp), [1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == pytest.approx(2) and peak < 100e6


def test_discount_1_with_an_endless_loop_is_refused():
    with pytest.raises(InputError, match=r"loop for ever through state [123]"):
        corridor(discount=1)


def test_unavailable_actions_never_enter_a_softmax_or_a_policy():
    transitions = np.eye(3)[[[0, 1], [0, 2], [2, 2]]]
    transitions[1, 0] = 0
    mdp = MDP(transitions, np.eye(3), [1, 0, 0], 0.9)
    forced = learn(Demos.from_pairs(mdp, [(1, 1)] * 50))
    for policy in Policy.uniform(mdp), plan(mdp, [1, 0, -1]).policy, forced.policy:
        assert policy.action_probabilities(1) == {1: 1}
    # A choice among one action is no evidence, so the posterior is the symmetric prior.
    assert (np.abs(forced.mean_weights) < 4 * forced.weights.std(axis=0) / 10).all()
    with pytest.raises(InputError, match="row 1: action 0 is unavailable in state 1"):
        read_policy({"state": [0, 1], "action": [0, 0]}, mdp)


def test_an_impossible_step_names_its_row(tmp_path):
    (path := tmp_path / "demos.csv").write_text(
        "episode,state,action\n0,2,up\n\n0,2,left\n0,3,up\n"
    )
    with pytest.raises(InputError, match=r"demos\.csv, line 4: .*'left' no chance"):
        read_demos(path, corridor())


def test_an_environment_with_no_transition_table_points_to_logs():
    with pytest.raises(InputError, match="from logs"):
        from_gymnasium("Blackjack-v1", lambda *step: 1, 0.9)


def test_discount_1_with_terminal_states_gives_the_true_losses():
    policy = Policy.uniform(mdp := random_mdp(300, 2, discount=1, terminal=range(0, 300, 10)))
    posterior = learn(simulate(policy, 3, rng=0))
    exact = [plan(mdp, w).value - evaluate(policy, w) for w in posterior.weights[:3]]
    assert posterior.losses(policy)[:3] == pytest.approx(exact, abs=1e-5)
