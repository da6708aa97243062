import re
from dataclasses import replace

import numpy as np
import pytest
from oracles import TIMES, Dense, slopes
from scipy import optimize, stats

import safelfd as sl
from safelfd.errors import InputError
from safelfd.infer.entropy import max_entropy
from safelfd.infer.features import Features
from safelfd.infer.first_stage import gradient_covariance
from safelfd.infer.identification import Unidentified
from safelfd.infer.likelihood import Likelihood
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.rows import TransitionRows
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.soft import soft_policy
from safelfd.worlds.buses import bus_engines
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import grid_world

WEIGHTS = np.array([1, -2, 0.5, 1.5])
BUS = {"mileage": -0.008, "replace": -7.0}


def logit(features, counts, names=None):
    """One decision in each state, from (S, A, k) features and (S, A) counts."""
    size, actions = np.shape(counts)
    moves = np.repeat(np.eye(size)[:, None], actions, axis=1)
    mdp = MDP(moves, features, np.full(size, 1 / size), 0.9, layout="SAS", feature_names=names)
    pairs = [pair for pair, n in np.ndenumerate(counts) for _ in range(n)]
    return mdp, Demos.from_pairs(mdp, pairs)


def run(mdp, weights, *sizes, rng=0):
    return simulate(soft_policy(mdp, mdp.scaled_weights(weights)), *sizes, rng=rng)


def dense_logs(dense, demos, weights):
    tables = dense.soft(weights)[1]
    return np.log(tables[(demos.step, demos.state, demos.action)[-tables.ndim :]])


@pytest.fixture(scope="module")
def buses():
    mdp = bus_engines(0.9)
    return mdp, run(mdp, BUS, 60, 100)


@pytest.mark.parametrize("unit", [1, 1e-4, 5000])
def test_a_share_has_its_closed_form_in_any_unit(unit):
    fit = max_entropy(*logit([[[0], [unit]]], [[100, 900]], ["car"]))
    assert fit.estimates["car"] * unit == pytest.approx(np.log(9))
    assert fit.standard_errors["car"] * unit == pytest.approx((0.09 * 999) ** -0.5)
    assert fit.log_likelihood == pytest.approx(900 * np.log(0.9) + 100 * np.log(0.1))
    assert fit.held_out.score == pytest.approx(fit.held_out.baseline, abs=1e-4)


@pytest.mark.parametrize("time", TIMES)
def test_derivatives_in_the_weights_and_discount_match_finite_differences(time):
    dense = Dense.random(*time)
    demos = simulate(Policy.uniform(dense.mdp()), 20, 4, rng=0)
    likelihood = Likelihood(Features.of([demos.mdp]), [demos], False)

    def at(x):
        return likelihood.at(x[:-1], likelihood.count, x[-1], True)

    x = np.array([*WEIGHTS, 0, 0.85])
    assert -at(x).loss == pytest.approx(
        dense_logs(replace(dense, discount=0.85), demos, WEIGHTS).sum()
    )
    assert at(x).gradient == pytest.approx(slopes(lambda y: at(y).loss, x), abs=1e-6)
    assert at(x).hessian == pytest.approx(slopes(lambda y: at(y).gradient, x), abs=1e-5)


def test_the_table_is_that_of_a_dense_numerical_fit():
    dense = Dense.random(0.8, 6)
    demos = simulate(Policy.from_table(dense.mdp(), dense.random_tables()), 150, rng=0)
    fit = max_entropy(demos.mdp, demos, step_reward=0)

    def by_episode(weights):
        return np.bincount(demos.episode, dense_logs(dense, demos, weights))

    best = optimize.minimize(lambda w: -by_episode(w).sum(), np.zeros(4), tol=1e-7).x
    scores = slopes(by_episode, best)
    bread = np.linalg.inv(slopes(lambda w: slopes(by_episode, w).sum(axis=1), best, 1e-3))
    sandwich = bread @ scores @ scores.T @ bread * 150 / 149
    assert list(fit.estimates.values()) == pytest.approx(best, abs=1e-4)
    assert fit.log_likelihood == pytest.approx(by_episode(best).sum())
    assert fit.covariance == pytest.approx(sandwich, rel=1e-3)


def test_late_steps_count_as_much_as_early_ones(buses):
    mdp, demos = buses
    fit, loose = max_entropy(mdp, demos), replace(demos, step=0 * demos.step, loose=True)
    assert fit.estimates == pytest.approx(max_entropy(mdp, loose).estimates)
    assert fit.log_likelihood > max_entropy(mdp, demos, discounted=True).log_likelihood + 0.1
    for name, weight in BUS.items():
        assert abs(fit.estimates[name] - weight) < 3 * fit.standard_errors[name]
    assert fit.held_out.score > fit.held_out.baseline + 2 * fit.held_out.standard_error


def test_an_offset_or_an_outlier_does_not_shrink_a_weight():
    features = np.array([[[0.0], [1]], [[0], [1]]])
    for changed in features + 273, features * [[[1]], [[9999]]]:
        fit = max_entropy(*logit(changed, [[10, 90], [0, 0]]))
        assert fit.estimates["0"] == pytest.approx(np.log(9)) and not fit.unidentified


def test_repeating_episodes_adds_nothing_once_they_are_clustered(buses):
    mdp, demos = buses
    thrice = replace(demos, demonstrator=tuple(range(60))).repeated([3] * 60)
    clustered = max_entropy(mdp, thrice, cluster_demonstrators=True)
    once = max_entropy(mdp, demos).standard_errors
    assert clustered.standard_errors == pytest.approx(once, rel=1e-4)
    assert clustered.clusters == 60


def test_one_long_episode_gets_the_models_own_error():
    mdp, pairs = logit([[[0], [1]]], [[10, 90]])
    fit = max_entropy(mdp, Demos.from_episodes(mdp, [([0] * 100, pairs.action.tolist())]))
    assert fit.standard_errors["0"] == pytest.approx(1 / 3)
    assert not fit.held_out.by_cluster


def test_a_feature_that_one_episode_meets_keeps_its_error():
    features = np.zeros((2, 2, 2))
    features[0, 1, 0] = features[1, 1, 1] = 1
    mdp = logit(features, [[1, 1], [1, 1]])[0]
    episodes = [([0], [i % 2]) for i in range(50)] + [([1] * 4, [0, 1, 0, 1])]
    assert max_entropy(mdp, Demos.from_episodes(mdp, episodes)).standard_errors[
        "1"
    ] == pytest.approx(1)


def test_a_flat_combination_is_named_and_its_contrast_is_estimated():
    features = np.array([[[2, 0, 1], [0, 1, 1]]])
    mdp, demos = logit(features, [[20, 80]], ["bus", "car", "always"])
    fit = max_entropy(mdp, demos)
    assert sorted(fit.unidentified.combinations, key=len) == [
        {"always": 1},
        pytest.approx({"bus": 1, "car": 2}),
    ]
    assert np.isnan(list(fit.standard_errors.values())).all() and "move together" in str(fit)
    contrast = fit.interval({"car": 1, "bus": -2})
    anchored = max_entropy(mdp, demos, fixed={"bus": 0.5}).interval("car")
    assert contrast.value == pytest.approx(np.log(4)) == anchored.value - 1
    assert contrast.standard_error == pytest.approx(anchored.standard_error)


def test_an_option_never_taken_leaves_the_other_weights_their_errors():
    fit = max_entropy(*logit([[[0, 0], [1, 0], [0, 1]]], [[100, 900, 0]], ["car", "boat"]))
    assert fit.unidentified.unbounded == ("boat",) and -20 < fit.estimates["boat"] < -5
    assert np.isnan(fit.standard_errors["boat"])
    assert fit.estimates["car"] == pytest.approx(np.log(9), abs=1e-3)
    assert fit.standard_errors["car"] == pytest.approx(0.1055, abs=1e-3)


def test_a_reward_for_every_step_does_not_hide_a_feature_that_is_one():
    legend = {".": "step", "w": {"step": 1, "wet": 1}, "G": {}}
    mdp = grid_world([".w.", "..G"], legend, 0.95, terminal="G")
    demos = run(mdp, {"step": -2, "wet": -1}, 300)
    fit = max_entropy(mdp, demos)
    assert list(fit.table()) == ["step", "wet"] and fit.step_reward == 0
    assert fit.estimates == pytest.approx(max_entropy(mdp, demos, step_reward=0).estimates)
    assert max_entropy(mdp, demos, fixed={"step": -4}).log_likelihood < fit.log_likelihood - 20


def test_a_ratio_has_fiellers_interval(buses):
    fit = max_entropy(*buses)
    found, (a, b), v = fit.ratio("mileage", "replace"), fit.estimates.values(), fit.covariance
    assert found.value == a / b and found.low < a / b < found.high
    z = [abs(a - r * b) / np.sqrt([1, -r] @ v @ [1, -r]) for r in (found.low, found.high)]
    assert z[0] == pytest.approx(z[1]) and 1.96 < z[0] < stats.t.ppf(0.975, 20)
    weak = max_entropy(*logit([[[0, 0], [1, 0], [0, 1]]], [[50, 90, 52]])).ratio("0", "1")
    assert (weak.low, weak.high) == (-np.inf, np.inf)


def test_the_discount_is_the_top_of_the_profile():
    mdp = random_graph(20, 3, 3, 0.7, rng=0)
    demos = run(mdp, [4, -5, 3], 200, 20)

    def fit_at(discount, **options):
        stated = mdp.replace(discount=discount)
        return max_entropy(stated, replace(demos, mdp=stated), **options)

    fit = fit_at(0.99, estimate_discount=True)
    found = fit.table()["(discount)"]
    assert abs(fit.discount - 0.7) < 3 * found.standard_error < 0.3
    assert fit.estimates == pytest.approx(fit_at(fit.discount).estimates, rel=1e-4)
    drops = [fit.log_likelihood - fit_at(d).log_likelihood for d in (found.low, found.high)]
    assert drops[0] == pytest.approx(drops[1], rel=0.02) and 1.3 < drops[0] < 2.7


def test_a_discount_that_no_choice_shows_is_not_identified():
    fit = max_entropy(*logit([[[0], [1]]], [[10, 90]]), estimate_discount=True)
    assert fit.unidentified.combinations == ({"(discount)": 1},)
    assert fit.standard_errors["0"] == pytest.approx((0.09 * 99) ** -0.5)


def test_problems_are_matched_by_name_in_the_users_units():
    a = logit([[[0], [1]]], [[100, 200]], ["cost"])
    b = logit([[[0, 0], [0, 3], [1, 0]]], [[10, 80, 50]], ["view", "cost"])
    fit = max_entropy(*zip(a, b, strict=True))
    assert fit.estimates == pytest.approx({"cost": np.log(2), "view": np.log(5)})
    assert fit.policy_on(b[0]).table()[0] == pytest.approx(np.array([10, 80, 50]) / 140)
    assert fit.weights == pytest.approx([np.log(2)])
    with pytest.raises(InputError, match="2 problems and 1 sets"):
        max_entropy([a[0], b[0]], [a[1]])


def test_groups_differ_by_a_log_odds_ratio():
    mdp, young = logit([[[0], [1]]], [[100, 900]])
    old = logit([[[0], [1]]], [[300, 200]])[1]
    demos = replace(young, demonstrator=("young",) * 1000) + replace(
        old, demonstrator=("old",) * 500
    )
    fit = max_entropy(mdp, demos)
    found = fit.differences("young", "old")["0"]
    assert fit.groups["old"].estimates["0"] == pytest.approx(np.log(2 / 3))
    assert found.value == pytest.approx(np.log(9 * 1.5))
    assert found.standard_error**2 == pytest.approx(
        sum(1 / np.array([100, 900, 300, 200])), rel=0.01
    )


@pytest.mark.parametrize("horizon", [None, 5])
def test_counted_dynamics_add_their_delta_method_variance(horizon):
    counts = np.random.default_rng(0).integers(1, 9, (3, 2, 3)).astype(float)
    state, action, after = np.indices(counts.shape).reshape(3, -1)

    def model(counts):
        rows = TransitionRows(state, action, after, counts, after == 2, 3, 2, counted=True)
        return MDP(rows, [[1, 0], [0, 1], [0, 0]], [1, 0, 0], 0.9, horizon)

    def at(mdp, count=None):
        likelihood = Likelihood(Features.of([mdp]), [replace(demos, mdp=mdp)], False)
        count = likelihood.count if count is None else count
        return likelihood, likelihood.at(np.array([2.0, -1, 0.5]), count, None)

    demos = simulate(Policy.uniform(mdp := model(counts.ravel())), 50, rng=0)
    likelihood, point = at(mdp)
    effects = slopes(lambda c: at(model(c), point.expected)[1].gradient, counts.ravel())
    expected = effects.T @ (effects * counts.reshape(-1, 1))
    assert gradient_covariance(likelihood, point) == pytest.approx(expected, rel=1e-4)


def test_a_counterfactual_is_the_new_policy_with_the_delta_methods_errors(buses):
    mdp, fit = buses[0], max_entropy(*buses)
    changed, fitted = (
        fit.counterfactual(times={"replace": 0.5}),
        np.array([*fit.estimates.values()]),
    )

    def counts(weights):
        return feature_counts(soft_policy(mdp, mdp.scaled_weights(weights))) * mdp.feature_scale

    for found, function in (
        (changed.counts, lambda w: counts(w * [1, 0.5])),
        (changed.changes, lambda w: counts(w * [1, 0.5]) - counts(w)),
    ):
        jacobian = slopes(function, fitted, 1e-6)
        errors = np.sqrt(np.diag(jacobian.T @ fit.covariance @ jacobian))
        assert [x.value for x in found.values()] == pytest.approx(function(fitted))
        assert [x.standard_error for x in found.values()] == pytest.approx(errors, rel=1e-4)
    assert feature_counts(changed.policy)[1] == pytest.approx(changed.counts["replace"].value)
    assert changed.rates["replace"].value == pytest.approx(changed.counts["replace"].value / 10)


def test_a_new_feature_needs_a_weight():
    fit = max_entropy(*logit([[[0], [1]]], [[100, 200]], ["car"]))
    new = logit([[[0, 0], [0, 1], [1, 0]]], [[1, 1, 1]], ["tram", "car"])[0]
    with pytest.raises(InputError, match="say nothing of tram"):
        fit.counterfactual(on=new)
    changed = fit.counterfactual({"tram": np.log(3)}, on=new)
    assert changed.rates["tram"].value == pytest.approx(0.5)
    assert changed.changes["car"].value == pytest.approx(10 * (1 / 3 - 2 / 3))


def test_a_policy_that_never_ends_is_reported():
    mdp = grid_world(["....G"], {".": "floor", "G": {}}, 0.999, terminal="G")
    fit = max_entropy(mdp, run(mdp, {"floor": -2}, 100))
    assert fit.ending.chance > 0.98 and not fit.ending.warning
    assert "practically never ends" in str(fit.counterfactual({"floor": -0.5}))


@pytest.mark.parametrize("seed", [0, 1])
def test_a_discount_that_few_trips_leave_open_has_an_interval(seed):
    """As the discount nears 0, the weights of later steps grow without limit to fit as well."""
    town = sl.road_network(3, 3, rng=seed)
    truth = town.scaled_weights({"minutes": -1.5, "toll": -0.8, "left_turn": -0.7, "u_turn": -3})
    drivers = [sl.soft_policy(town.goal(name), truth) for name in town.goals]
    trips = sl.on_map([sl.simulate(driver, 9, rng=0) for driver in drivers])
    fit = max_entropy(town, trips, estimate_discount=True)
    found = fit.interval("(discount)")
    assert found.low < 0.1 and found.high == 1 and np.isfinite(fit.held_out.score)


def test_the_advised_fixes_identify_the_other_weights():
    """Only a + b + c is identified, and both open combinations have `a` in them."""
    mdp = MDP([[[1], [1]]], [[[0, 0, 0], [1, 1, 1]]], [1], 0.9, layout="SAS", feature_names="abc")
    demos = Demos.from_pairs(mdp, [(0, 1)] * 9 + [(0, 0)])
    changes = {"a": 1.0, "b": -1.0}, {"a": 1.0, "c": -1.0}
    for found in max_entropy(mdp, demos).unidentified, Unidentified(changes, ()):
        names = re.findall(r"--fix (\w)=0", " ".join(found.sentences()))
        assert not max_entropy(mdp, demos, fixed=dict.fromkeys(names, 0)).unidentified


@pytest.mark.parametrize("seed", [6, 11, 14])
def test_few_choices_give_the_discount_a_wide_interval(seed):
    """No episode ends, so at a high discount the reward for a step has no finite maximum."""
    mdp = sl.random_grid(4, 3, rng=seed, terminal=[5])
    demos = simulate(soft_policy(mdp, [3, -1.5, 0.5]), 4, 6, rng=0)
    fit = max_entropy(mdp, demos, estimate_discount=True)
    found = fit.interval("(discount)")
    assert found.high - found.low > 0.5 and np.isfinite(fit.held_out.score)
