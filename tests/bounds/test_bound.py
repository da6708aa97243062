import numpy as np
import pytest
from oracles import Dense
from posterior_oracle import Exact
from scipy import stats

import safelfd as sl


def paper_case(folder, policy, episodes=None):
    mdp = sl.read_problem(folder / "problem.toml")
    demos = sl.read_demos(folder / "demos.csv", mdp)[:episodes]
    posterior = sl.sample_rewards(mdp, demos.distinct(), sl.Softmax(100), rng=0)
    return sl.read_policy(folder / policy, mdp), demos, posterior


@pytest.mark.parametrize(
    ("case", "policy", "episodes", "exact"),
    [
        ("sufficiency", "policy.csv", 1, (0.547, 0.659, 0.880)),
        ("sufficiency", "policy.csv", 2, (0, 0, 0.004)),
        ("sufficiency", "policy.csv", 3, (0, 0, 0.004)),
        ("improvement", "shortcut.csv", 1, (0.314, 0.345, 0.383)),
        ("improvement", "detour.csv", 1, (0.125, 0.152, 0.179)),
    ],
)
def test_the_exact_tables(cases, case, policy, episodes, exact):
    policy, _, posterior = paper_case(cases / case, policy, episodes)
    for level, value in zip((0.9, 0.95, 0.99), exact, strict=True):
        found = sl.bound(policy, posterior, sl.VaR(level))
        # The table has 11,000 effective draws and three decimals.
        error = 4 * np.sqrt(level * (1 - level) * (1 / found.effective_draws + 1 / 11_000))
        low, high = np.quantile(found.losses, [level - error, min(level + error, 1)])
        assert low - 5e-4 <= value <= high + 5e-4


@pytest.mark.parametrize(("episodes", "exact"), [(1, 1.1146), (2, 0.2786), (3, 0)])
def test_the_feature_count_table(cases, episodes, exact):
    policy, demos, _ = paper_case(cases / "sufficiency", "policy.csv", episodes)
    assert sl.feature_count_bound(policy, demos) == pytest.approx(exact, abs=5e-5)


def test_baselines_need_whole_episodes_from_the_start():
    mdp = sl.random_grid(rng=0)
    policy = sl.Policy.uniform(mdp)
    whole = sl.simulate(policy, 9, 100, rng=0)
    assert sl.hoeffding_bound(whole) == pytest.approx(30 * np.sqrt(2 / 9 * np.log(320)))
    for demos in (
        whole.distinct(),
        sl.simulate(policy, 9, 5, rng=0),
        sl.simulate(policy, [0], rng=0),
    ):
        assert sl.feature_count_bound(policy, demos) is None
        assert sl.hoeffding_bound(demos) is None


@pytest.fixture(scope="module")
def small():
    dense = Dense.random(0.9, None)
    mdp = dense.mdp()
    demos = sl.simulate(sl.plan(mdp, [1, -1, 0.5, 0]).policy, 2, 4, rng=0)
    return dense, demos, sl.sample_rewards(mdp, demos, sl.Softmax(10), rng=0)


def test_bounds_exceed_the_exact_risks_as_often_as_promised(small):
    dense, demos, first = small
    exact, runs = Exact.softmax(dense, demos, 10, 400_000), 60
    counts = sl.feature_counts(first.policy)
    targets = {sl.VaR(): exact.var(counts, 0.95), sl.CVaR(): exact.cvar(counts, 0.95)}
    posteriors = [
        sl.sample_rewards(first.mdp, demos, sl.Softmax(10), rng=seed) for seed in range(runs)
    ]
    for risk, value in targets.items():
        held = sum(sl.bound(first.policy, p, risk, 0.8).value >= value for p in posteriors)
        assert stats.binom.ppf(0.001, runs, 0.8) <= held < runs


def test_a_high_level_draws_more_and_changes_no_other_bound(small):
    posterior = small[2]
    before = sl.bound(posterior.policy, posterior)
    high = sl.bound(posterior.policy, posterior, sl.VaR(0.999))
    assert before.effective_draws >= 1000
    assert high.effective_draws >= 20_000
    assert before.estimate <= before.value < high.value < high.losses.max()
    assert sl.bound(posterior.policy, posterior).value == before.value


def test_a_level_past_the_budget_raises(small):
    with pytest.raises(sl.ConvergenceError, match="budget"):
        sl.bound(small[2].policy, small[2], sl.VaR(1 - 1e-9))


def test_the_random_policy_has_normalised_loss_one(small):
    posterior = small[2]
    assert sl.bound(sl.Policy.uniform(posterior.mdp), posterior, normalised=True).value == 1


def test_compare_ranks_and_shares_the_confidence(small):
    posterior = small[2]
    ranked = sl.compare(
        {"random": sl.Policy.uniform(posterior.mdp), "learned": posterior.policy}, posterior
    )
    assert list(ranked) == ["learned", "random"]
    assert ranked["learned"].value == sl.bound(posterior.policy, posterior, confidence=0.975).value


def test_units_and_empty_features_do_not_change_the_bound(small):
    dense, demos, posterior = small
    features = np.column_stack([dense.features * [1024, 1, 0.125, 1], np.zeros(7)])
    mdp = sl.MDP(dense.moves, features, dense.start, 0.9, layout="SAS")
    again = sl.sample_rewards(mdp, demos, sl.Softmax(10), rng=0)
    assert sl.bound(again.policy, again).value == sl.bound(posterior.policy, posterior).value
