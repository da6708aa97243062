from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import safelfd as sl
from safelfd.bounds.coverage import Coverage
from safelfd.errors import ConvergenceError, InputError
from safelfd.evidence.demonstrators import Softmax
from safelfd.experiments import calibration
from safelfd.experiments.calibration import calibrate
from safelfd.experiments.runner import UNCONVERGED, Runner
from safelfd.experiments.trial import true_normalised_loss
from safelfd.model.policy import Policy
from safelfd.numerics.risk import VaR
from safelfd.posterior.priors import LogDensity, Signs
from safelfd.worlds.grid import random_grid

SERIAL = Runner(workers=1)


@pytest.fixture
def mdp():
    return random_grid(4, 3, rng=0)


def small(mdp, **settings):
    defaults = {"demonstrations": [1], "kinds": ["optimal"], "replicates": 2, "steps": 5}
    defaults |= {"demonstrator": Softmax(10), "runner": SERIAL, "rng": 0}
    return calibrate(mdp, **defaults | settings)


def test_coverage_is_the_level_when_the_model_is_the_truth(mdp):
    """With rewards from the prior and the true likelihood, a posterior quantile is calibrated."""
    settings = {"kinds": ["softmax-5"], "demonstrator": Softmax(5), "policy": Policy.uniform(mdp)}
    found = small(mdp, replicates=80, risk=VaR(0.6), confidence=0.5, **settings)
    assert abs(found.cells["softmax-5", 1].coverage - 0.6) < 3 * np.sqrt(0.6 * 0.4 / 80)
    assert not found.shortfalls


def test_a_wrong_model_is_exposed(mdp):
    settings = {"kinds": ["softmax-5"], "demonstrator": Softmax(300), "steps": 20}
    found = small(mdp, replicates=16, policy=Policy.uniform(mdp), **settings)
    assert found.shortfalls == [("softmax-5", 1)]
    assert "below 95%, beyond sampling error, for: softmax-5 with 1" in repr(found)


def test_a_cell_does_not_depend_on_the_others(mdp):
    many = small(mdp, demonstrations=[3, 1], kinds=["slips", "optimal"])
    assert list(many.cells) == [("slips", 1), ("slips", 3), ("optimal", 1), ("optimal", 3)]
    assert many.cells["optimal", 1] == small(mdp).cells["optimal", 1]


def test_true_rewards_follow_the_problems_prior(mdp):
    mdp.prior = Signs(negative=["a"]) & LogDensity(lambda w: 2 * np.log(np.abs(w[:, 0])))
    weights = calibration._true_rewards(mdp, None, 300, seed=0)
    assert (weights[:, 0] <= 0).all()
    # On the L1 sphere of three weights, a magnitude is Beta(1, 2); times its square, Beta(3, 2).
    assert stats.kstest(-weights[:, 0], stats.beta(3, 2).cdf).pvalue > 0.001


def road():
    town = sl.road_network(3, 1, rng=0)
    return town.goal(*town.goals), {"minutes": -1, "u_turn": -0.5}


def cliff():
    def features(state, action, next_state, reward, terminated):
        return {"step": 1, "fall": reward == -100}

    mdp = sl.from_gymnasium("CliffWalking-v1", features, discount=0.99)
    mdp.prior = Signs(negative="fall") & sl.Gaussian({"step": -0.01}, 0.001)
    return mdp, {"step": -0.01, "fall": -0.99}


@pytest.mark.parametrize("world", [road, cliff])
def test_the_true_loss_has_the_bounds_unit_where_that_is_capped(world):
    """Random actions lose more than 1 there, and a loss in their unit would always be covered."""
    mdp, weights = world()
    random = Policy.uniform(mdp)
    found = small(mdp, policy=random, normalised=True, demonstrator=None, steps=30)
    assert found.cells["optimal", 1].mean_loss > 1.5
    posterior = sl.sample_rewards(mdp, sl.simulate(sl.plan(mdp, weights).policy, 5, rng=0), rng=0)
    known = [true_normalised_loss(random, posterior, row) for row in posterior.weights[:3]]
    assert known == pytest.approx(posterior.losses(random, normalised=True)[:3], rel=1e-4)


def test_the_default_demonstrator_is_that_of_sample_rewards(monkeypatch):
    used = []

    def bound(policy, posterior, *settings, **options):
        used.append(posterior.demonstrator)
        raise ConvergenceError

    monkeypatch.setattr(calibration, "bound", bound)
    small(road()[0], demonstrator=None)
    assert used == [sl.Imperfect(discount=False)] * 2


def test_true_rewards_keep_an_order_of_standardised_weights(monkeypatch):
    """The feature with an offset varies by 1, as the other does, but its scale is 101."""
    truths = []

    def behave(mdp, weights, rng):
        truths.append(weights / mdp.feature_scale)
        raise ConvergenceError

    monkeypatch.setitem(calibration.BEHAVIOURS, "optimal", behave)
    moves, features = np.tile(np.eye(3), (3, 1, 1)), [[100, 0], [101, 0], [100, 1]]
    mdp = sl.MDP(moves, features, [1, 0, 0], 0.9, layout="SAS", feature_names=["heat", "dust"])
    mdp.prior = sl.Order("heat", "dust")
    small(mdp, replicates=30, demonstrator=None)
    assert len(truths) == 30 and all(heat >= dust for heat, dust in truths)


def test_every_setting_is_part_of_a_kept_replicates_name(mdp, tmp_path, monkeypatch):
    calls = []

    def trial(setting, **job):
        calls.append(job)
        return {"bound": 1.0, "loss": 0.0}

    monkeypatch.setattr(calibration, "_trial", trial)
    monkeypatch.setattr(calibration, "_true_rewards", lambda m, d, n, seed: np.ones((n, 3)))

    def fresh(problem=mdp, **settings):
        calls.clear()
        small(problem, runner=replace(SERIAL, keep=tmp_path), **settings)
        return len(calls)

    assert (fresh(), fresh(), fresh(replicates=3)) == (2, 0, 1)
    changes = [
        {"problem": random_grid(4, 3, rng=1)},
        {"steps": 6},
        {"demonstrator": Softmax(11)},
        {"distinct": True},
        {"risk": VaR(0.9)},
        {"confidence": 0.9},
        {"rng": 1},
        *({"policy": Policy.from_actions(mdp, [action] * 16)} for action in (0, 1)),
    ]
    assert [fresh(**change) for change in changes] == [2] * len(changes)
    for function in lambda w: w[:, 0], lambda w: w[:, 1]:
        mdp.prior = LogDensity(function)
        assert fresh() == 2


def test_replicates_without_a_bound_are_counted_and_shown(mdp, monkeypatch):
    def stuck(*arguments, **options):
        raise ConvergenceError("stuck")

    monkeypatch.setattr(calibration, "bound", stuck)
    found = small(mdp)
    assert found.cells["optimal", 1].unconverged == 2
    assert "2 of 2" in repr(found)
    assert found.verdict.startswith("No replicate converged")


def test_the_summary_of_known_records():
    records = [{"bound": b, "loss": 2.0} for b in (1.0, 2.0, 3.0, 6.0)] + [{UNCONVERGED: ""}]
    cell = Coverage.of(records)
    assert (cell.replicates, cell.unconverged, cell.coverage, cell.mean_bound) == (5, 1, 0.75, 3)
    assert cell.mean_bound_error == pytest.approx(stats.sem([1, 2, 3, 6]))
    wilson = stats.binomtest(3, 4).proportion_ci(2 * stats.norm.cdf(1) - 1, "wilson")
    assert cell.coverage_error == pytest.approx((wilson.high - wilson.low) / 2)


@pytest.mark.parametrize(
    "settings",
    [
        {"kinds": ["lazy"]},
        {"kinds": []},
        {"demonstrations": [0]},
        {"demonstrations": [1.5]},
        {"steps": 0},
        {"replicates": 1},
        {"replicates": 10**9},
        {"confidence": 1},
        {"policy": Policy.uniform(random_grid(4, 3, rng=5))},
    ],
)
def test_bad_settings_are_refused(mdp, settings):
    with pytest.raises(InputError):
        small(mdp, **settings)
