from functools import partial

import numpy as np
import pytest
from scipy import stats

from safelfd.assessment.assess import rank_candidates
from safelfd.assessment.outcomes import sample_outcomes
from safelfd.errors import InputError
from safelfd.io import assessing
from safelfd.model.runs import Runs
from safelfd.numerics.risk import CVaR, VaR
from safelfd.posterior.priors import Signs

assess = partial(assessing.assess, normalised=False)
NAMES = "progress", "force", "spill", "clock"


def episodes(count, progress=0.0, spill=0.0, clock=1.0, noise=1.0, seed=0):
    """Five steps each. In the logged runs nothing is spilt, and the clock is constant."""
    varying = noise * np.random.default_rng(seed).uniform(-1, 1, (count, 5, 4)) * [1, 1, 0, 0]
    return varying + np.array([progress, 0, spill, clock])


def rollouts(count=50, **settings):
    return Runs.of(episodes(count, seed=1, **settings), NAMES)


LOGGED = episodes(120)
LABELS = LOGGED.sum(axis=1) @ [1, -0.5, 0, 0] > 0


@pytest.fixture(scope="module")
def posterior():
    return sample_outcomes(Runs.of(LOGGED, NAMES, LABELS), rng=0)


def tolerance(*bounds):
    """Four standard errors of the estimates; a bound is 1.645 of them above its estimate."""
    return 4 * np.linalg.norm([b.value - b.estimate for b in bounds]) / 1.645


def test_with_a_known_reward_the_bound_is_a_t_limit():
    values = np.concatenate([np.linspace(0.5, 1, 2000), np.linspace(-1, -0.5, 2000)])
    runs = Runs.of(values[:, None, None], ["a"], values > 0)
    returns = np.array([-2.0, -1, 0, 1, 2])
    found = assess(runs, Runs.of(returns[:, None, None], ["a"]), prior=Signs("a"), rng=0).best
    error = np.sqrt((returns @ returns + values.var()) / 4 / 5)
    exact = 0.75 + stats.t(4).ppf(0.95) * error
    assert found.bound.estimate == pytest.approx(exact, abs=tolerance(found.bound))
    assert found.mean_shortfall == pytest.approx(0.75, abs=1e-3)


def test_candidates_are_ranked_and_a_better_one_is_negative(posterior):
    candidates = {"worse": rollouts(progress=-0.3), "better": rollouts(progress=0.8)}
    found = rank_candidates(candidates, posterior)
    assert list(found.candidates) == ["better", "worse"]
    assert found.best.bound.value < 0 < found.candidates["worse"].bound.value
    assert found.best.bound.confidence == pytest.approx(0.975)
    assert found.best.undetermined == ()
    assert "not an optimal policy" in repr(found)
    assert found.candidates["worse"].main_risk == "progress"


def test_fewer_rollouts_more_candidates_and_cvar_widen_the_bound(posterior):
    few = rollouts(5)
    many = Runs.of(np.tile(episodes(5, seed=1), (20, 1, 1)), NAMES)
    alone = rank_candidates(few, posterior).best.bound
    assert rank_candidates(many, posterior).best.bound.value < alone.estimate
    assert rank_candidates(few, posterior, CVaR(0.95)).best.bound.estimate > alone.value
    crowd = rank_candidates(dict.fromkeys("abcde", few), posterior)
    assert crowd.best.bound.estimate > alone.value


def test_few_successes_widen_the_bound():
    values, candidate = np.array([-1, -0.9, -0.8, 0.6, 0.8, 1]), Runs.of([[[0.8]]] * 99, ["a"])
    few, many = (
        assess(Runs.of(v[:, None, None], ["a"], v > 0), candidate, prior=Signs("a"), rng=0).best
        for v in (values, np.tile(values, 50))
    )
    assert many.bound.value < 0.05 < 0.5 < few.bound.estimate


@pytest.mark.parametrize("used", [{"spill": 1e-3}, {"spill": -50}, {"clock": 0}])
def test_a_feature_that_the_labels_say_nothing_about_is_wide_and_named(posterior, used):
    found = rank_candidates(rollouts(progress=0.4, **used), posterior).best
    assert rank_candidates(rollouts(progress=0.4), posterior).best.bound.value < 0
    assert found.bound.value > 1
    assert found.undetermined == tuple(used)
    assert next(iter(used)) in found.warnings()[0]


def test_a_prior_settles_an_unseen_feature():
    runs, used = Runs.of(LOGGED, NAMES, LABELS), rollouts(progress=0.8, spill=1)
    assert assess(runs, used, prior=Signs(positive="spill"), rng=0).best.bound.value < 0


def test_features_that_always_moved_together_are_named_when_a_candidate_parts_them():
    runs = Runs.of(LOGGED[..., [0, 0, 1]], "abc", LABELS)
    parted = Runs.of(episodes(50, noise=0.1)[..., [0, 0, 1]] + [1, -1, 0], "abc")
    together = Runs.of(episodes(50)[..., [0, 0, 1]], "abc")
    found = assess(runs, {"parted": parted, "together": together}, rng=0).candidates
    assert found["parted"].undetermined == ("a", "b")
    assert found["together"].undetermined == ()


def test_a_bound_does_not_depend_on_which_others_are_listed(posterior):
    values = [
        rank_candidates({"other": other, "own": rollouts()}, posterior)
        .candidates["own"]
        .bound.value
        for other in (rollouts(), rollouts(progress=1e6, spill=1e3))
    ]
    assert values[0] == values[1]


def test_units_and_unused_columns_do_not_matter(posterior):
    units, kept = np.array([1e-9, 1e12, 1]), [0, 1, 3]
    names = [NAMES[i] for i in kept]
    runs = Runs.of(LOGGED[..., kept] * units, names, LABELS)
    other = assess(runs, Runs.of(episodes(50, seed=1)[..., kept] * units, names), rng=1).best.bound
    plain = rank_candidates(rollouts(), posterior).best.bound
    assert other.estimate == pytest.approx(plain.estimate, abs=tolerance(plain, other))


def test_the_discount_decides_between_early_and_late_progress():
    runs = Runs.of(np.repeat(LOGGED[:, :1], 5, axis=1), NAMES, LOGGED[:, 0, 0] > 0)
    early, late = episodes(9, noise=0), episodes(9, noise=0)
    early[:, 0, 0] = late[:, 3:, 0] = 1
    candidates = {"early": Runs.of(early, NAMES), "late": Runs.of(late, NAMES)}
    assert assess(runs, candidates, rng=0).best.name == "late"
    assert assess(runs, candidates, discount=0.5, rng=0).best.name == "early"


@pytest.mark.parametrize(
    ("candidates", "settings", "message"),
    [
        ({"mine": rollouts(2)}, {}, "mine: too few rollouts"),
        ({}, {}, "at least one"),
        (Runs.of(episodes(5), "abcd"), {}, "feature columns differ"),
        (rollouts(), {"discount": 0}, "discount is 0"),
        (rollouts(), {"confidence": 1}, "confidence is 1"),
    ],
)
def test_bad_input_is_refused(candidates, settings, message):
    with pytest.raises(InputError, match=message):
        assess(Runs.of(LOGGED, NAMES, LABELS), candidates, VaR(0.95), **settings)
