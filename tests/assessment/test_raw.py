from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import safelfd as sl
from safelfd.assessment import basis
from safelfd.assessment.shortfall import Shortfall
from safelfd.io.assessing import assess, enough

SPOILT = {
    "cut to five steps": lambda f, i: f[:5],
    "cut in half": lambda f, i: f[: len(f) // 2],
    "frozen": lambda f, i: f[np.minimum(np.arange(len(f)), len(f) // 2)],
    "reversed": lambda f, i: f[::-1],
    "slowed": lambda f, i: np.repeat(f, 3, axis=0),
    "never grips": lambda f, i: np.where([0, 0, 1] * 2, f[0], f),
}


def bound(rollouts, posterior):
    return sl.rank_candidates(rollouts, posterior).best.bound.value


def with_states(episodes, column, name):
    return replace(
        episodes,
        states=np.column_stack([episodes.states, column]),
        state_names=(*episodes.state_names, name),
        final_states=np.full((len(episodes), 4), np.nan),
    )


def test_only_the_policy_that_acts_like_the_demonstrator_is_certified(arm, carried):
    spoilt = {name: arm(20, change=change) for name, change in SPOILT.items()}
    found = sl.rank_candidates({"same": arm(20), **spoilt}, carried)
    assert [name for name, c in found.candidates.items() if c.certifies(0.3)] == ["same"]
    assert found.best.bound.value == pytest.approx(found.best.floor, rel=0.5)
    assert found.best.failure_rate_bound is None
    assert "gripper" in found.candidates["never grips"].main_risk
    assert str(found.candidates["slowed"].causes[0]) == "episode length is longer"


def test_the_baseline_is_one_short(arm, carried):
    idle = arm(30, seed=0, change=lambda f, i: f[:1].repeat(len(f), axis=0))
    assert sl.rank_candidates(idle, carried).best.mean_shortfall == pytest.approx(1, abs=0.01)
    half = arm(20, change=SPOILT["frozen"])
    found = assess(arm(30, seed=0), half, baseline=half, rng=0).best
    assert found.mean_shortfall == pytest.approx(1, abs=0.01)


def test_a_cause_has_its_column_and_phase_and_the_parts_add_up(arm, carried):
    def swerve(frames, i):
        frames[int(0.4 * len(frames)) : int(0.6 * len(frames)), 1] += 1
        return frames

    rollouts = arm(20, change=swerve)
    found = sl.rank_candidates(rollouts, carried).best
    assert str(found.causes[0]) == "state_elbow is higher midway"
    shortfall = Shortfall.of(sl.Runs.from_episodes(rollouts), carried.task, 0.95)
    whole = shortfall.worst_reward() @ shortfall.gap
    assert sum(found.contributions.values()) == pytest.approx(whole)


def test_units_column_order_and_block_size_do_not_matter(arm, carried, monkeypatch):
    def rescale(frames, i):
        return frames * [1e-4, 1e3, 1, 1, 50, 1] + 7

    plain, rollouts = bound(arm(20, tremor=0.1), carried), arm(20, change=rescale, tremor=0.1)
    names, states = rollouts.state_names[::-1], rollouts.states[:, ::-1]
    monkeypatch.setattr(basis, "_BLOCK", 2**11)
    other = assess(
        arm(30, 0, rescale), replace(rollouts, states=states, state_names=names), rng=0
    ).best
    assert other.bound.value == pytest.approx(plain, rel=1e-3)


def test_failures_have_an_exact_limit_and_too_many_withhold_the_verdict(arm, carried):
    labelled = {k: arm(20, succeeded=[i >= k for i in range(20)]) for k in (6, 1, 0)}
    found = sl.rank_candidates(labelled, carried).candidates
    assert list(found) == [0, 1, 6]
    for k, candidate in found.items():
        assert candidate.failure_rate_bound == pytest.approx(stats.beta.ppf(0.95, k + 1, 20 - k))
    assert found[1].certifies(0.3) and not found[6].bound.certifies(100)
    assert "failed in 6 of 20" in found[6].reason and found[6].bound.value > 0.3


def test_bad_demonstrations_are_named_and_excuse_nothing(arm):
    demos = arm(30, 0, lambda f, i: SPOILT["never grips"](f, i) if i % 6 == 0 else f)
    found = assess(demos, {"same": arm(20), "bad": arm(20, change=SPOILT["never grips"])}, rng=0)
    assert set(found.posterior.check.doubted) == {0, 6, 12, 18, 24}
    assert found.candidates["same"].certifies(0.3) and found.candidates["bad"].bound.value > 1
    assert "set aside" in found.warnings()[0]


@pytest.mark.parametrize("kind", ["step counter", "wall clock", "episode number"])
def test_a_clock_is_left_out_and_named(arm, kind):
    def timed(episodes, begin):
        runs, jitter = sl.Runs.from_episodes(episodes), np.random.default_rng(0).random
        wall = begin + np.cumsum(0.03 + 0.01 * jitter(len(runs.step)))
        clocks = {
            "step counter": runs.step,
            "wall clock": wall,
            "episode number": runs.episode + begin,
        }
        return with_states(episodes, clocks[kind], "state_x")

    found = assess(timed(arm(30, seed=0), 0), timed(arm(20), 1e6), rng=0)
    assert found.posterior.check.clocks == ("state_x",) and found.best.certifies(0.3)


def test_a_steady_motion_that_was_taken_for_a_clock_cannot_hide_a_stall(arm):
    demos, rollouts = arm(30, seed=0), arm(20)
    demos = with_states(demos, 0.1 * sl.Runs.from_episodes(demos).step, "state_belt")
    stalled = with_states(rollouts, np.zeros(len(rollouts.states)), "state_belt")
    assert "state_belt runs like a clock" in assess(demos, stalled, rng=0).best.reason


def test_shared_starts_cut_the_error(arm, carried):
    def error(seed):
        rollouts = sl.Runs.from_episodes(arm(10, seed))
        return np.linalg.norm(Shortfall.of(rollouts, carried.task, 0.95).gap)

    assert error(0) < 1e-6 * error(1)  # The seed of the demonstrations replays ten of them.


def test_candidates_from_the_same_starts_are_compared_in_pairs(arm, carried):
    def tilt(frames, i):
        frames[len(frames) // 2 :, 0] += 0.05
        return frames

    tilted = arm(20, change=tilt)
    candidates = {"same": arm(20), "tilted": tilted, "shuffled": tilted[::-1]}
    found = sl.rank_candidates(candidates, carried)
    paired, apart = (found.gain("same", name) for name in ("tilted", "shuffled"))
    assert (paired.paired, apart.paired) == (True, False)
    assert paired.estimate == pytest.approx(apart.estimate) and paired.least > apart.least


@pytest.mark.parametrize("count", [6, 12, 40])
def test_a_lucky_run_does_not_hide_a_policy_that_often_does_nothing(arm, carried, count):
    """Such a policy's shortfall is its rate, and it gives this run with chance (1 − rate)ⁿ."""
    assert (1 - bound(arm(count), carried)) ** count < 0.055  # The bound's own error is about 10%.


def test_advice_tells_few_rollouts_from_a_poor_policy_and_its_number_does(arm, carried):
    found = sl.rank_candidates({"few": arm(3), "poor": arm(20, tremor=0.3)}, carried).candidates
    assert found["poor"].advice(0.2).missing == "policy"
    said = found["few"].advice(0.2)
    assert said.missing == "rollouts" and bound(arm(said.rollouts), carried) <= 0.2


def test_enough_asks_for_more_demonstrations_until_there_are(arm):
    found = enough(arm(4, seed=0), 0.12, rollouts=40, rng=0)
    assert not found.enough and "not enough" in repr(found)
    assert enough(arm(2 * found.advice.demonstrations, seed=0), 0.12, arm(40), rng=0).enough


def test_a_saved_posterior_gives_the_same_results(arm, carried, tmp_path):
    sl.write_posterior(carried, tmp_path / "saved.nc")
    first, again = (
        sl.rank_candidates(arm(5, tremor=0.1), posterior).best
        for posterior in (carried, sl.read_posterior(tmp_path / "saved.nc"))
    )
    assert again.bound.value == pytest.approx(first.bound.value)
    assert again.contributions == pytest.approx(first.contributions)


def test_a_high_level_draws_more(arm, carried):
    found = sl.rank_candidates(arm(20), carried, sl.CVaR(0.999)).best.bound
    assert found.losses.size > carried.draws.count and found.value > bound(arm(20), carried)


def test_bad_input_is_refused(arm):
    demos, still = arm(10), arm(10, change=lambda f, i: 0 * f)
    renamed = replace(demos, state_names=("state_a", *demos.state_names[1:]))
    for runs, rollouts, settings, message in [
        (arm(1), demos, {}, "at least 3, not 1"),
        (demos, arm(2), {}, "too few rollouts"),
        (demos, renamed, {}, "lack 'state_shoulder' and add 'state_a'"),
        (still, demos, {}, "no state or action ever changes"),
        (demos, demos, {"baseline": arm(10, seed=2)}, "baseline is like the demonstrations"),
        (demos, demos, {"normalised": False}, "need named features"),
        (demos, lambda observation: 0, {}, "give env="),
        (demos, sl.Runs.of([[[1]]] * 3, ["a"]), {}, "only named features"),
    ]:
        with pytest.raises(sl.InputError, match=message):
            assess(runs, rollouts, **settings)


@pytest.mark.parametrize(("successes", "failed_runs", "failures"), [(5, 0, 27), (15, 15, 36)])
def test_frequent_failure_is_not_certified_for_want_of_a_significant_excess(
    arm, successes, failed_runs, failures
):
    """Few demonstrations, or many failed examples among them, leave Fisher's test no power."""
    labels = [True] * successes + [False] * failed_runs
    posterior = sl.sample_outcomes(arm(len(labels), seed=0, succeeded=labels), rng=0)
    rollouts = arm(60, succeeded=[False] * failures + [True] * (60 - failures))
    found = sl.rank_candidates(rollouts, posterior).best
    assert found.reason is None and found.bound.value > 0.7 * failures / 60
    assert found.advice(0.3).missing == "policy"
