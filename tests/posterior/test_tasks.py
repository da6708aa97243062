"""One reward from several problems, people and kinds of evidence."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from oracles import Dense
from posterior_oracle import Exact
from scipy.special import softmax

import safelfd as sl
from safelfd.numerics.diagnostics import effective_size

WEIGHTS = {"a": 0.5, "b": -0.3, "c": -0.1}


def grid(rows, **values):
    legend = {letter: {letter: values.get(letter, 1)} for letter in sorted(set("".join(rows)))}
    return sl.grid_world(rows, legend, 0.9, slip=0.1)


def shown(mdp, episodes=6, slip=0.0, seed=0):
    known = {name: w for name, w in WEIGHTS.items() if name in mdp.feature_names}
    best, random = sl.plan(mdp, mdp.scaled_weights(known)).policy, sl.Policy.uniform(mdp)
    policy = sl.Policy(mdp, (1 - slip) * best.probabilities + slip * random.probabilities)
    return sl.simulate(policy, episodes, 12, rng=seed)


@pytest.fixture(scope="module")
def learned():
    mdp = grid(["abcb", "cbcc", "bcba"])
    return sl.sample_rewards(mdp, shown(mdp), rng=0)


def test_two_problems_give_the_product_of_their_likelihoods():
    denses = [Dense.random(0.9, None, seed) for seed in (0, 1)]
    sets = [sl.simulate(sl.plan(d.mdp(), [1, -1, 0.5, 0]).policy, 2, 4, rng=0) for d in denses]
    first, second = (Exact.softmax(d, demos, 10) for d, demos in zip(denses, sets, strict=True))
    mass = first.mass * second.mass / (first.mass @ second.mass)
    both = sl.sample_rewards([demos.mdp for demos in sets], sets, sl.Softmax(10), rng=0)
    there = both.on(sets[1].mdp).draws
    for ours, theirs in (
        (there.weights[..., 0], first.weights[:, 0]),
        (there.extras["optimal_value"], second.optimal),
    ):
        error = ours.std() * np.sqrt(1 / effective_size(ours) + mass @ mass)
        assert ours.mean() == pytest.approx(mass @ theirs, abs=4 * error)


def test_weights_keep_their_meaning_where_features_have_other_magnitudes(learned):
    other = grid(["cab", "bbc"], a=0.2, b=5)
    there = learned.on(other)
    for name in "bc":
        assert there.estimates("a")[name].median == pytest.approx(
            learned.estimates("a")[name].median
        )
    weights = there.weights[0]
    expected = sl.plan(other, weights).value - sl.evaluate(there.policy, weights)
    assert there.losses(there.policy)[0] == pytest.approx(expected, abs=1e-7)


def test_a_new_feature_keeps_its_prior_widens_the_bound_and_is_named(learned):
    plain, wet = grid(["acb", "ccb"]), grid(["acb", "cwb"])
    before, after = (sl.certify(p.policy, p).bound.value for p in map(learned.on, (plain, wet)))
    there = learned.on(wet)
    assert there.new_features == ("w",)
    assert "new here" in str(there.check)
    assert after > 2 * before
    assert np.mean(there.weights[:, -1] > 0) == pytest.approx(
        0.5, abs=2 / np.sqrt(there.draws.count)
    )
    wet.prior = sl.Signs(negative="w")
    assert (learned.on(wet).weights[:, -1] <= 0).all()


def test_a_new_problem_can_be_improved_in_asked_about_and_shown(learned):
    wet = grid(["acb", "cwb"])
    there = learned.on(wet)
    assert sl.improve(sl.Policy.uniform(wet), there).improved
    assert sl.next_query(there.policy, there).state in wet.states
    taught = sl.update_posterior(there, shown(wet))
    assert (taught.new_features, len(taught.rewards.data.demos)) == ((), 2)
    assert (
        sl.certify(taught.policy, taught).bound.value < sl.certify(there.policy, there).bound.value
    )


def test_a_problem_with_no_shared_feature_is_refused(learned):
    with pytest.raises(sl.InputError, match="same names"):
        learned.on(grid(["xy"]))


def test_a_saved_posterior_carries_over_to_other_problems(learned, tmp_path):
    wet, other = grid(["acb", "cwb"]), grid(["cab", "bbc"], b=5)
    for saved in (learned, learned.on(wet)):
        sl.write_posterior(saved, tmp_path / "saved.nc")
        opened = sl.read_posterior(tmp_path / "saved.nc", saved.mdp)
        assert str(opened.check) == str(saved.check)
        np.testing.assert_array_equal(opened.on(other).weights, learned.on(other).weights)
    with pytest.raises(sl.InputError, match="it does not hold"):
        sl.update_posterior(opened, shown(wet))


def test_careless_people_count_for_less_and_are_ranked():
    mdp = grid(["abcbc", "cbccb", "bcbac", "ccbbb"])
    parts = [shown(mdp, slip=slip, seed=i) for i, slip in enumerate((1, 0, 0.5, 1))]
    pooled = sum(parts[1:], parts[0])
    named = replace(pooled, demonstrator=tuple(np.repeat(list("wxyz"), 6).tolist()))
    apart, together = (sl.sample_rewards(mdp, demos, rng=0) for demos in (named, pooled))
    assert list(apart.skills)[:2] == ["x", "y"]
    assert apart.skills["x"].skill.low > 0.9
    bounds = [sl.certify(p.policy, p).bound.value for p in (apart, together)]
    assert bounds[0] < bounds[1]


def test_groups_differ_where_their_rewards_do():
    mdp = grid(["abcb", "cbcc", "bcba"])
    contrary = sl.simulate(sl.plan(mdp, [-0.3, 0.5, -0.1]).policy, 6, 12, rng=0)
    demos = replace(shown(mdp) + contrary, demonstrator=tuple("ppqqqq" + "r" * 6))
    policy = sl.plan(mdp, WEIGHTS).policy
    found = sl.compare_groups(
        sl.sample_rewards(mdp, demos, rng=0), {1: ["p"], 2: ["q"], 3: ["r"]}, policy
    )
    assert found.differences[1, 2]["a"].low < 0 < found.differences[1, 2]["a"].high
    assert found.differences[2, 3]["a"].low > 0 > found.differences[2, 3]["b"].high
    assert found.bounds[2].value < 0.5 < found.bounds[3].value


def test_choices_failures_labels_and_preferences_combine():
    mdp = grid(["abcb", "cbcc", "bcba"])
    runs = sl.simulate(sl.Policy.uniform(mdp), 60, 8, rng=0)
    earned = runs.feature_counts() @ mdp.scaled_weights(WEIGHTS)
    labels = sl.OutcomeLabels(replace(runs, failed=(earned < np.median(earned))[runs.episode]))
    pairs = [sorted((i, i + 1), key=lambda j: -earned[j]) for i in range(59)]
    taboo = sl.simulate(sl.plan(mdp, -mdp.scaled_weights(WEIGHTS)).policy, 2, 6, failed=True, rng=0)
    one = sl.Demos.from_pairs(mdp, [(1, "left")])
    posteriors = [
        sl.sample_rewards(mdp, one, rng=0),
        sl.sample_rewards(mdp, evidence=[sl.Preferences(runs, pairs)], rng=0),
        sl.sample_rewards(mdp, one + taboo, evidence=[labels, sl.Preferences(runs, pairs)], rng=0),
    ]
    bounds = [sl.certify(sl.plan(mdp, WEIGHTS).policy, p).bound.value for p in posteriors]
    assert max(bounds[1:]) < 0.1 < bounds[0]
    assert posteriors[2].failures.opposite > 0.5
    assert {"wrong_labels", "wrong_preferences", "slip"} <= set(posteriors[2].check.traits)


@dataclass(frozen=True)
class Rating(sl.Evidence):
    """Someone says that the first weight is 0.4, and errs by an unknown amount."""

    parameters = ("care",)

    def log_likelihood(self, weights, parameters):
        width = 0.1 * np.exp(parameters[:, 0] / 2)
        return -0.5 * ((weights[:, 0] - 0.4) / width) ** 2 - np.log(width)


def test_a_new_kind_of_evidence_is_one_short_class():
    dense = Dense.random(0.9, None)
    demos = sl.simulate(sl.plan(dense.mdp(), [1, -1, 0.5, 0]).policy, 2, 4, rng=0)
    exact = Exact.softmax(dense, demos, 5)
    care = np.random.default_rng(0).standard_normal((len(exact.mass), 1))
    mass = softmax(np.log(exact.mass) + Rating().log_likelihood(exact.weights, care))
    draws = sl.sample_rewards(demos.mdp, demos, sl.Softmax(5), evidence=[Rating()], rng=0).draws
    for ours, theirs in (
        (draws.weights[..., 0], exact.weights[:, 0]),
        (draws.extras["care"], care[:, 0]),
    ):
        error = ours.std() * np.sqrt(1 / effective_size(ours) + mass @ mass)
        assert ours.mean() == pytest.approx(mass @ theirs, abs=4 * error)


def test_features_that_were_copies_are_new_where_they_part():
    both = {"a": "a", "b": {"wet": 1, "dark": 1}, "c": "c"}
    mdp = sl.grid_world(["abcb", "cbcc"], both, 0.9)
    demos = sl.simulate(sl.plan(mdp, {"a": 0.3, "dark": -0.6}).policy, 6, 8, rng=0)
    apart = sl.grid_world(["abc"], both | {"b": "wet"}, 0.9)
    there = sl.sample_rewards(mdp, demos, rng=0).on(apart)
    assert there.new_features
    assert 0.1 < np.mean(there.weights[:, 1] > there.weights[:, 2]) < 0.9


def test_the_same_map_in_other_magnitudes_is_another_problem(learned):
    faint = learned.on(grid(["abcb", "cbcc", "bcba"], b=0.001))
    assert not faint.demos
    assert faint.estimates("a")["b"].median == pytest.approx(learned.estimates("a")["b"].median)


def test_nothing_is_certified_where_no_feature_matters(learned):
    there = learned.on(grid(["aaa"]))
    assert "No feature" in sl.certify(there.policy, there, 0.1).reason
