from dataclasses import replace

import numpy as np
import pytest
import spoilt
from scipy.stats import mannwhitneyu

import safelfd as sl
from safelfd.curate import consensus
from safelfd.curate.motion import PHASES, measure
from safelfd.numerics.fourier import Fourier

JOINTS = "pan", "lift", "elbow", "left_gripper"


def recorded(count=30, seed=0):
    return spoilt.teleoperated(count, np.random.default_rng(seed), joints=4, frames=100)


def built(pairs, **more):
    names = {f"{role}_names": [f"{role}_{j}" for j in JOINTS] for role in ("state", "action")}
    return sl.Episodes.from_arrays(*zip(*pairs, strict=True), **names, **more)


def scores(ranking):
    by_id = {ranked.episode: ranked.score for ranked in ranking.episodes}
    return np.array([by_id[label] for label in ranking.data.ids])


@pytest.mark.parametrize("kind", spoilt.KINDS)
def test_a_bad_fifth_comes_first(kind):
    rng = np.random.default_rng(7)
    episodes, labels = spoilt.spoil(spoilt.teleoperated(50, rng), [kind], rng)
    bad, found, plain = labels != "", sl.rank(episodes), spoilt.plain_rule(episodes)
    area = spoilt.auc(scores(found)[bad], scores(found)[~bad])
    assert area >= max(0.95, spoilt.auc(plain[bad], plain[~bad]))
    assert len(found.outliers) > bad.sum() / 2 and bad[found.outliers].all()


def test_clean_sets_pass_at_the_stated_rate():
    # 4 alarms or fewer has the chance 0.95 in 200 episodes at 1%.
    assert sum(len(sl.rank(built(recorded(40, seed))).outliers) for seed in range(5)) <= 4


def hold(x, frames, columns=slice(None)):
    x[frames, columns] = x[frames.start, columns]
    return x


@pytest.mark.parametrize(
    "fault, reason",
    [
        (lambda x: x[:45], "ended early, after 45 frames"),
        (lambda x: x[:1], "ended early, after 1 frame"),
        (lambda x: hold(x, slice(40, 71)), "froze at frame 40, for 30 frames"),
        (lambda x: hold(x, slice(0, None), 3), "left_gripper never opened or closed"),
        (lambda x: hold(x, slice(0, None), 1), "lift never moved"),
        (lambda x: x[::-1], "ran backwards"),
        (lambda x: spoilt.resampled(x, np.arange(0, len(x) - 1, 0.4)), "moved slowly"),
        (lambda x: x + 0.1 * (-1) ** np.arange(len(x))[:, None], "shook"),
        (
            lambda x: x + np.linspace(0, 1, len(x))[:, None] ** 8 * [0, 0, 3, 0],
            "ended unlike the others: elbow was high",
        ),
    ],
)
def test_the_reason_names_the_fault(fault, reason):
    pairs = recorded()
    pairs[11] = tuple(map(fault, pairs[11]))
    worst = sl.rank(built(pairs)).episodes[0]
    assert (worst.episode, worst.outlier) == (11, True) and worst.reason.startswith(reason)


def test_units_and_constant_columns_do_not_matter():
    episodes, rng = built(recorded()), np.random.default_rng(0)
    states = episodes.states * 10.0 ** rng.integers(-3, 4, 4) + 5e6
    states = np.column_stack([states, np.full(len(states), 0.1)])
    other = sl.Episodes.from_arrays(
        np.split(states, episodes.offsets[1:-1]), [episode.actions for episode in episodes]
    )
    assert scores(sl.rank(other)) == pytest.approx(scores(sl.rank(episodes)), abs=0.01)


def test_a_clock_does_not_hide_a_freeze():
    pairs, rng = recorded(), np.random.default_rng(0)
    hold(pairs[4][0], slice(50, None))
    states = [np.c_[x, np.arange(len(x)) + rng.normal(0, 0.1, len(x))] for x, _ in pairs]
    worst = sl.rank(sl.Episodes.from_arrays(states, [u for _, u in pairs])).episodes[0]
    assert (worst.episode, worst.reason) == (4, "froze at frame 50, to its end")


@pytest.mark.filterwarnings("error")
def test_one_wild_value_does_not_blind_its_column():
    pairs = [(np.float32(x), np.float32(u)) for x, u in recorded()]
    pairs[2][0][30, 2] = 1e30
    pairs[9][0][:, 2] += np.linspace(0, 1, len(pairs[9][0])) ** 8 * 3
    assert sl.rank(built(pairs)).outliers == [2, 9]


def test_tasks_are_ranked_apart():
    pairs = recorded(25, 1) + recorded(6, 2) + recorded(1, 3)
    tasks = ("stack",) * 25 + ("pour",) * 6 + ("wipe",)
    found = sl.rank(replace(built(pairs), tasks=tasks))
    assert found.outliers == [] and list(found.thresholds) == ["stack", "pour"]
    assert "1 of the episodes were not compared" in found.warnings[-1]
    assert sl.rank(built(pairs)).outliers == list(range(25, 32))


def test_failures_come_first_and_set_no_standard():
    good, bad = recorded(12), [(x[:30], u[:30]) for x, u in recorded(18)]
    found = sl.rank(built(good + bad, succeeded=[True] * 12 + [False] * 18))
    assert found.kept == list(range(12))
    assert all(e.reason.startswith("labelled a failure; ended early") for e in found.episodes[:18])
    alike = sl.rank(built(good, succeeded=[False] * 12))
    assert alike.outliers == [] and "labels were not used" in alike.warnings[0]


def test_a_slow_operator_is_marked_down_and_a_quick_one_is_not():
    operators, pairs, rng = (
        np.repeat(["quick", "fair", "slow"], 15).tolist(),
        [],
        np.random.default_rng(0),
    )
    for first, frames, tremor in (0, 80, 0), (15, 100, 0.015), (30, 140, 0.03):
        for pair in spoilt.teleoperated(45, np.random.default_rng(0), 4, frames)[first:][:15]:
            noise = tremor * spoilt.wander(rng, *pair[0].shape, 3)
            pairs.append(tuple(x + noise for x in pair))
    found = sl.rank(built(pairs, operators=operators))
    assert {o.operator for o in found.operators if o.skill > 0.5} == {"fair", "quick"}
    slow, score = found.operators[0], scores(found)
    own = np.array(operators) == "slow"
    assert slow.skill == pytest.approx(mannwhitneyu(score[~own], score[own]).statistic / (15 * 30))
    assert slow.low <= slow.skill < slow.high < 0.5
    assert len(best := found.best(0.4)) == 18 and not own[best].any()


def test_episodes_with_no_actions_or_no_moving_state():
    pairs = recorded()
    pairs[3] = pairs[3][0][:40], pairs[3][1][:40]
    moving = [x for x, _ in pairs]
    for sides in (moving, [x[:, :0] for x in moving]), ([0 * x for x in moving], moving):
        assert sl.rank(sl.Episodes.from_arrays(*sides)).outliers == [3]


def test_what_cannot_be_ranked():
    with pytest.raises(sl.InputError, match="no 3 episodes of one task"):
        sl.rank(built(recorded(2)))
    with pytest.raises(sl.InputError, match="no column changes"):
        sl.rank(built([(x[:1], u[:1]) for x, u in recorded(5)]))
    with pytest.raises(sl.InputError, match="false-alarm rate is 5"):
        sl.rank(built(recorded(5)), 5)


def test_warping_matches_the_plain_recursion():
    motion = measure(built(recorded(4)))
    paths = motion.path * motion.importance / np.linalg.norm(motion.importance)

    def warped(a, b):
        cost = {-1: 0.0}
        for point in a:
            before = [[cost.get(j - k, np.inf) for k in range(3)] for j in range(PHASES)]
            cost = dict(enumerate(np.min(before, axis=1) + ((b - point) ** 2).sum(1).clip(0, 4)))
        return np.sqrt(cost[PHASES - 1] / PHASES)

    nearest = [min(warped(paths[i], paths[j]) for j in range(4) if j != i) for i in range(4)]
    assert consensus.alignment(motion, np.arange(4))[0] == pytest.approx(nearest, rel=1e-3)


def test_fourier_features_give_the_gaussian_kernel():
    rng, size = np.random.default_rng(0), 20_000
    x = rng.normal(size=(5, 3))
    features = Fourier.drawn(3, size, 1.5, rng)(x)
    kernel = np.exp(-(1.5**2) * ((x[:, None] - x) ** 2).mean(2) / 2)
    assert features @ features.T == pytest.approx(kernel, abs=4 / size**0.5)
