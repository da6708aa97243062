from dataclasses import replace

import numpy as np
import pytest

from safelfd.bounds.bound import bound
from safelfd.bounds.groups import compare_groups
from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Softmax
from safelfd.io.demos import read_demos
from safelfd.io.policies import read_policy
from safelfd.io.posteriors import read_posterior, write_posterior
from safelfd.io.problems import read_problem
from safelfd.model.demos import Demos
from safelfd.model.policy import Policy
from safelfd.numerics.risk import CVaR
from safelfd.posterior.sampling import sample_rewards
from safelfd.teaching.sufficiency import Look, look_confidence, sufficiency, until_enough


@pytest.fixture(scope="module")
def case(cases):
    mdp = read_problem(cases / "sufficiency/problem.toml")
    demos = read_demos(cases / "sufficiency/demos.csv", mdp)
    return demos, read_policy(cases / "sufficiency/policy.csv", mdp)


def paper(demos):
    return sample_rewards(demos.mdp, demos.distinct(), Softmax(100), rng=0)


@pytest.fixture(scope="module")
def first(case):
    return paper(case[0][0])


def test_two_demonstrations_are_enough_where_feature_counts_need_three(case, first):
    demos, policy = case
    assert not sufficiency(policy, first, tolerance=0.01).enough
    assert sufficiency(policy, paper(demos[:2]), tolerance=0.01).enough
    verdict = sufficiency(policy, paper(demos), 0.01, normalised=False, looks=3, episodes=demos)
    assert verdict.enough_from == 2
    estimates = [look.bound.estimate for look in verdict.history]
    assert estimates == pytest.approx([0.659, 0, 0], abs=0.06)
    baselines = [look.feature_count_bound for look in verdict.history]
    assert baselines == pytest.approx([1.1146, 0.2786, 0], abs=1e-4)


def test_the_verdict_rests_on_the_chosen_bound(case, first):
    expected = bound(case[1], first, CVaR(0.9), 0.99, normalised=True).value
    for tolerance, enough in (expected, True), (0.999 * expected, False):
        verdict = sufficiency(case[1], first, tolerance, CVaR(0.9), 0.99, normalised=True)
        assert (verdict.bound.value, verdict.enough) == (expected, enough)


def test_a_bound_that_rises_again_resets_the_count(case, first):
    verdict = sufficiency(case[1], first, 0.5)
    looks = [Look(n, replace(verdict.bound, value=v), None) for n, v in enumerate([0, 1, 0, 0], 1)]
    assert replace(verdict, history=looks).enough_from == 3
    assert replace(verdict, history=looks[:2]).enough_from is None


def test_a_long_history_begins_at_a_success_and_thins_out(case):
    demos, policy = case
    failure = Demos.from_episodes(demos.mdp, [([11], ["up"])], failed=True)
    posterior = sample_rewards(demos.mdp, sum([demos[0]] * 31, failure), Softmax(10), rng=0)
    history = sufficiency(policy, posterior, 0.01, looks=5).history
    assert [look.demonstrations for look in history] == [2, 4, 8, 16, 32]


def test_a_bad_policy_is_out_of_reach(case, first):
    assert not sufficiency(case[1], first, 0.01).out_of_reach
    assert "improve the policy" in str(sufficiency(Policy.uniform(first.mdp), first, 0.01))


@pytest.mark.parametrize("kept", [True, False])
def test_the_online_form_stops_as_soon_as_it_can(case, first, kept):
    demos, policy = case
    verdict = until_enough(
        lambda now: demos[now.demonstrations],
        first,
        0.01,
        policy=policy if kept else None,
        distinct=True,
    )
    assert verdict.enough
    assert [look.demonstrations for look in verdict.history] == [1, 2]
    assert verdict.policy is (policy if kept else verdict.posterior.policy)
    assert verdict.posterior.demos.n_steps == demos[:2].distinct().n_steps


def test_the_online_form_keeps_its_limit_and_its_confidence(case, first):
    demos, policy = case
    verdict = until_enough(lambda now: demos[0], first, 0.01, most=30, policy=policy, distinct=True)
    assert (verdict.enough, verdict.demonstrations) == (False, 31)
    assert sum(1 - look.bound.confidence for look in verdict.history) < 0.05
    assert until_enough(lambda now: None, first, 0.01, policy=policy).demonstrations == 1


def test_all_looks_together_spend_the_whole_error():
    spent = np.sum([1 - look_confidence(0.9, earlier) for earlier in range(10_000)])
    assert 0.0998 < spent < 0.1


def test_bad_settings_are_refused(first):
    for call, message in (
        (lambda: sufficiency(None, first, -1), "tolerance is -1"),
        (lambda: sufficiency(None, first, 0, looks=0), "looks is 0"),
        (lambda: until_enough(print, first, 0, most=-1), "most is -1"),
        (lambda: until_enough(print, first, 0, confidence=1), "confidence is 1"),
        (lambda: until_enough(lambda now: [(0, "up")], first, 0), "returned a list"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_a_saved_posterior_that_lacks_some_evidence_gets_the_last_look_alone(case, tmp_path):
    demos, policy = case
    other = demos.mdp.replace(discount=0.5)
    sets = [demos, replace(demos, mdp=other)]
    write_posterior(sample_rewards([demos.mdp, other], sets, rng=0), tmp_path / "both.nc")
    saved = read_posterior(tmp_path / "both.nc", demos.mdp)
    verdict = sufficiency(policy, saved, 0.5, looks=50)
    assert [look.bound.value for look in verdict.history] == [
        bound(policy, saved, normalised=True).value
    ]
    with pytest.raises(InputError, match="does not hold all of its evidence"):
        compare_groups(saved)
