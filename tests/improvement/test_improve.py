from dataclasses import replace

import numpy as np
import pytest
from improvement_oracles import WORLDS, random_policy, vague_posterior

from safelfd.bounds.bound import bound
from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Softmax
from safelfd.improvement import improve as improving
from safelfd.improvement.confirm import confirm
from safelfd.improvement.cvar import minimise_cvar
from safelfd.improvement.improve import improve
from safelfd.improvement.parametric import Family
from safelfd.io.demos import read_demos
from safelfd.io.policies import read_policy
from safelfd.io.problems import read_problem
from safelfd.model.policy import Policy
from safelfd.numerics.risk import CVaR, VaR
from safelfd.planning.evaluation import feature_counts
from safelfd.posterior.sampling import sample_rewards
from safelfd.sampler.stream import Stream


@pytest.fixture(scope="module")
def case(cases):
    folder = cases / "improvement"
    mdp = read_problem(folder / "problem.toml")
    posterior = sample_rewards(mdp, read_demos(folder / "demos.csv", mdp), Softmax(100), rng=0)
    return posterior, *(read_policy(folder / f"{name}.csv", mdp) for name in ("shortcut", "detour"))


def exact_var(policy, demos):
    """VaR 95% by quadrature round the L1 circle of two weights, with dense value iteration."""
    mdp, side = policy.mdp, (np.arange(500) + 0.5) / 500
    weights = np.vstack([np.c_[a * side, b * (1 - side)] for a in (1, -1) for b in (1, -1)])
    values, rewards = np.zeros((mdp.n_states, len(weights))), mdp.features @ weights.T
    for _ in range(300):
        q = (rewards + mdp.discount * (mdp.transitions @ values)).reshape(-1, 4, len(weights))
        values[~mdp.terminal] = q.max(axis=1)
    odds = np.exp(100 * (q - q.max(axis=1, keepdims=True)))
    density = (odds / odds.sum(axis=1, keepdims=True)).reshape(mdp.n_pairs, -1)[demos.pair].prod(0)
    losses = mdp.start @ values - weights @ feature_counts(policy)
    return np.quantile(losses, 0.95, weights=density, method="inverted_cdf")


def test_the_shortcut_becomes_a_mixture_that_is_safer_than_the_detour(case):
    posterior, shortcut, detour = case
    result = improve(shortcut, posterior)
    assert exact_var(detour, posterior.demos) == pytest.approx(0.152, abs=0.003)
    assert result.improved
    assert exact_var(result.policy, posterior.demos) < 0.12
    assert result.before.value == bound(shortcut, posterior).value
    assert result.after.value == bound(result.policy, posterior).value


def test_the_deterministic_result_is_the_detour_and_changes_nothing_else(case):
    posterior, shortcut, detour = case
    result = improve(shortcut, posterior, deterministic=True)
    assert result.policy.deterministic
    assert feature_counts(result.policy) == pytest.approx(feature_counts(detour))
    assert feature_counts(result.policy)[posterior.mdp.feature_names.index("red")] < 1e-12
    (change,) = result.changes
    assert (change.state, change.before, change.after) == (14, {"left": 1}, {"down": 1})
    assert np.abs(result.policy.probabilities - shortcut.probabilities).sum() == 2
    assert "changing 1 state." in str(result)


def test_states_that_were_left_out_get_actions_once_they_are_reached(case):
    posterior, _, detour = case
    moves = {5: "up", 0: "right", 1: "right", 2: "down", 7: "down", 4: "down", 9: "down"}
    given = Policy.from_actions(posterior.mdp, {**moves, 14: "left", 13: "left"})
    result = improve(given, posterior, deterministic=True)
    assert feature_counts(result.policy) == pytest.approx(feature_counts(detour))
    assert set(result.changed) == {14, 19, 24, 23, 22, 17}


@pytest.mark.parametrize("risk", [VaR(), CVaR()])
def test_the_best_policy_comes_back_unchanged(case, risk):
    posterior, _, detour = case
    result = improve(detour, posterior, risk, deterministic=True)
    assert result.policy is detour
    assert (result.improved, result.changed, result.after) == (False, (), result.before)
    assert str(result).startswith("Not improved")


def test_a_candidate_that_is_worse_is_not_confirmed(case):
    posterior, shortcut, detour = case
    result = confirm(detour, shortcut, posterior)
    assert result.policy is detour
    assert result.gain.estimate == pytest.approx(0.152 - 0.345, abs=0.02)
    assert "did not confirm" in str(result)
    assert confirm(shortcut, detour, posterior).improved


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize(
    ("risk", "deterministic"), [(VaR(), False), (VaR(), True), (CVaR(), False)]
)
def test_a_random_policy_improves_under_every_horizon(world, risk, deterministic):
    posterior = vague_posterior(world)
    mdp, given = posterior.mdp, random_policy(posterior.mdp, np.random.default_rng(1))
    result = improve(given, posterior, risk, deterministic=deterministic)
    assert result.improved
    assert result.policy.deterministic or not deterministic
    differs = np.abs(result.policy.probabilities - given.probabilities).max(axis=0) > 1e-9
    assert set(result.changed) == {mdp.states[s] for s in mdp.pair_state[differs]}
    rival = minimise_cvar(posterior, deterministic=deterministic).policy
    assert result.after.estimate <= 1.05 * bound(rival, posterior, risk).estimate


def test_the_normalised_loss_can_be_the_target():
    posterior = vague_posterior("discounted")
    result = improve(Policy.uniform(posterior.mdp), posterior, normalised=True)
    assert result.before.value == pytest.approx(1)
    assert result.after.value == bound(result.policy, posterior, normalised=True).value < 1


def test_a_saved_posterior_confirms_on_the_chains_that_did_not_choose(case):
    posterior, shortcut, _ = case
    saved = replace(posterior, task=replace(posterior.task, solved=Stream([posterior.draws])))
    result = improve(shortcut, saved)
    assert result.improved
    assert np.array_equal(
        result.after.losses, saved.loss_function(result.policy)(saved.draws)[1::2]
    )


def test_proposals_and_families_compete(case, monkeypatch):
    posterior, shortcut, detour = case
    monkeypatch.setattr(improving, "_candidates", lambda *_: [])

    def blend(x):
        return x[0] * shortcut.table() + (1 - x[0]) * detour.table()

    assert improve(shortcut, posterior, propose=lambda *_: detour).policy is detour
    family = Family(blend, [1], 0.3, (0, 1), 100)
    assert improve(shortcut, posterior, propose=lambda *_: detour, family=family).method == "CMA-ES"


def test_a_policy_for_another_problem_is_refused(case):
    with pytest.raises(InputError, match="different problem"):
        improve(vague_posterior("ending").policy, case[0])
