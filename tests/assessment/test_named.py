"""Named features in normalised units."""

from dataclasses import replace

import numpy as np
import pytest

import safelfd as sl
from safelfd.io.assessing import assess

NAMES = "height", "fuel", "landed", "crashed"
SIGNS = sl.Signs(positive="landed", negative=["height", "fuel", "crashed"])


def flights(count, seed, steps=300, fuel=0.5, kept=1.0, crashes=False):
    """A descent with costs at every step, and one event at its end."""
    rng, found = np.random.default_rng(seed), []
    for length in (steps * rng.uniform(0.8, 1.2, count)).astype(int):
        frames = np.zeros((length, 4))
        frames[:, 0] = np.linspace(1, 0, length) + rng.normal(0, 0.02, length)
        frames[1:, 1] = fuel * rng.uniform(0.9, 1.1) * rng.uniform(0, 2, length - 1)
        frames[-1, 3 if crashes else 2] = 1
        found.append(frames[: max(int(kept * length), 5)])
    return found


def runs(*parts, succeeded=None):
    return sl.Runs.of([e for part in parts for e in part], NAMES, succeeded)


CANDIDATES = {
    "same": runs(flights(20, 1)),
    "five steps": runs(flights(20, 1, kept=0)),
    "most of the way": runs(flights(20, 1, kept=0.8)),
    "crashes": runs(flights(20, 1, crashes=True)),
}


@pytest.fixture(scope="module")
def signed():
    labelled = runs(
        flights(30, 0), flights(8, 2, 70, 0, crashes=True), succeeded=[1] * 30 + [0] * 8
    )
    return sl.sample_outcomes(labelled, SIGNS, normalised=True, rng=0)


def test_successes_alone_are_enough_and_neither_stopping_nor_one_crash_passes(signed):
    for posterior in sl.sample_outcomes(runs(flights(30, 0)), rng=0), signed:
        found = sl.rank_candidates(CANDIDATES, posterior).candidates
        assert [name for name, c in found.items() if c.certifies(0.3)] == ["same"]
        assert found["five steps"].mean_shortfall == pytest.approx(1, abs=0.1)


def test_a_free_fall_is_last_and_never_certified_in_either_unit(signed):
    fall = flights(20, 3, 70, 0, crashes=True)
    candidates = {"fall": runs(fall, succeeded=[0] * 20), "cut": CANDIDATES["five steps"]}
    for posterior in signed, sl.sample_outcomes(signed.task.runs, SIGNS, rng=0):
        found = sl.rank_candidates({**candidates, "expert": CANDIDATES["same"]}, posterior)
        assert found.best.name == "expert" and found.candidates["fall"].bound.value > 0
        assert not found.candidates["fall"].certifies(1e6)
        assert not found.candidates["cut"].certifies(0.5)


def test_a_sign_settles_a_difference_that_the_demonstrations_leave_open(signed):
    thrifty, unsigned = runs(flights(20, 1, fuel=0.1)), runs(flights(30, 0))
    assert assess(unsigned, thrifty, rng=0).best.bound.value > 0.3
    assert assess(signed, thrifty).best.bound.value < 0.15
    assert (signed.weights * [-1, -1, 1, -1] >= 0).all()


def test_the_draws_under_a_sign_match_rejection_sampling():
    demos = runs(flights(30, 0))
    free = sl.sample_outcomes(demos, effective_draws=10_000, rng=0)
    held = sl.sample_outcomes(demos, sl.Signs(negative="fuel"), rng=0)
    exact, drawn = (p.task.law.returns(p.draws.flat(), np.eye(7)[:4]) for p in (free, held))
    exact = exact[exact[:, 1] <= 0]
    error = exact.std(axis=0) * np.sqrt(1 / len(exact) + 1 / held.diagnostics["effective_size"])
    soft = 0.03 * exact.std(axis=0)
    assert (np.abs(drawn.mean(axis=0) - exact.mean(axis=0)) < 4 * error + soft).all()


def test_preferences_alone_tell_which_way_is_better():
    demos = runs(flights(40, 0))
    order = np.argsort(demos.totals()[:, 1])
    preferred = demos.preferring(zip(order[:20], order[20:], strict=True))
    thrifty = runs(flights(20, 1, fuel=0.2))
    plain, told = (assess(given, thrifty, rng=0).best for given in (demos, preferred))
    assert told.mean_shortfall < 0 and told.bound.value < plain.bound.value / 2


def test_a_posterior_with_evidence_reopens_whole(signed, tmp_path):
    sl.write_posterior(
        sl.Posterior(replace(signed.task, doubts={3: "froze"})), tmp_path / "saved.nc"
    )
    again = sl.read_posterior(tmp_path / "saved.nc")
    assert again.check.doubted == {3: "froze"} and again.check.traits == signed.check.traits
    assert np.array_equal(again.weights, signed.weights)


def test_one_event_outweighs_long_costs_under_signs_in_absolute_units(signed):
    """The failures save 115 of height and 150 of fuel, so only the events can explain them."""
    posterior = sl.sample_outcomes(signed.task.runs, SIGNS, rng=0)
    assert (posterior.check.agreement, posterior.check.suspect) == (1, ())
    assert np.abs(posterior.mean_weights[:2]).max() < 1 / 115
