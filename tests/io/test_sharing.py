import numpy as np
import pytest

import safelfd as sl
from safelfd.numerics.lanes import LANES
from safelfd.planning.drawn_problems import DrawnProblems

SHARED = sl.SharedDynamics(increments="run", resets="renew")


def machines(step, renew_above, episodes=40, steps=50):
    """Wear that `step(wear, rng)` changes, and that is renewed to 0 by chance once it is high."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(episodes):
        wear = 0
        for _ in range(steps):
            renew = wear > renew_above and rng.random() < 0.5
            rows.append((episode, wear, "renew" if renew else "run"))
            wear = 0 if renew else step(wear, rng)
    return dict(zip(("episode", "wear", "action"), map(list, zip(*rows, strict=True)), strict=True))


def build(log, shared=SHARED, state="wear", **settings):
    return sl.model_from_log(log, sl.LogColumns(state=state), shared=shared, **settings)


def row(mdp, state, action):
    pair = mdp.pair_index(
        np.array([mdp.states.index(state)]), np.array([mdp.actions.index(action)])
    )
    chances = mdp.transitions[pair].toarray()[0]
    return {mdp.states[s]: chances[s] for s in np.flatnonzero(chances)}


WEAR = machines(lambda wear, rng: wear + int(rng.choice(3, p=[0.3, 0.6, 0.1])), 8)


def test_every_state_gets_the_pooled_increments_and_the_reset(tmp_path):
    model = build(WEAR)
    mdp, top = sl.read_problem(sl.write_model(model, tmp_path)), max(WEAR["wear"])
    assert mdp.fingerprint == model.mdp.fingerprint and model.coverage.unseen_pairs == 0
    runs = (np.diff(WEAR["episode"]) == 0) & (np.array(WEAR["action"][:-1]) == "run")
    shares = np.bincount(np.diff(WEAR["wear"])[runs]) / runs.sum()
    for wear in 0, 5, top:  # Past the last logged state too.
        assert row(mdp, wear, "run") == pytest.approx(dict(enumerate(shares, wear)))
        assert row(mdp, wear, "renew") == {0: 1}
    np.testing.assert_allclose(mdp.sharing.counts.sum(axis=1), mdp.outcomes.count)


def test_a_reset_to_a_value_is_followed_by_the_increment():
    mdp = build(WEAR, sl.SharedDynamics("run", {"renew": 0})).mdp
    assert row(mdp, 7, "renew") == pytest.approx(row(mdp, 0, "run"))
    assert len(row(mdp, 7, "renew")) == 3


def test_states_that_share_steps_share_their_error():
    mdp = build(WEAR).mdp
    pairs, problems = mdp.pair_index(np.array([1, 4]), np.array([1, 1])), DrawnProblems(mdp)
    drawn = np.hstack(
        [
            problems.draw(pairs, np.zeros((LANES, 2)), seeds, 0 * seeds[None]).probability
            for seeds in np.arange(50 * LANES).reshape(-1, LANES)
        ]
    )
    stays, other = drawn[0], drawn[problems.dynamics.places(pairs)[0][0]]
    p, steps = row(mdp, 1, "run")[1], mdp.seen[pairs[0]]
    assert np.corrcoef(stays, other)[0, 1] > 0.99
    assert stays.std() == pytest.approx((p * (1 - p) / steps) ** 0.5, rel=4 / (2 * 1600) ** 0.5)


def test_a_wall_gets_no_states_beyond_it_and_does_not_bias_the_increments():
    log = machines(lambda queue, rng: min(max(queue + int(rng.choice([-1, 1])), 0), 5), 9)
    mdp = build(log, sl.SharedDynamics("run")).mdp
    assert mdp.states == (0, 1, 2, 3, 4, 5)
    assert row(mdp, 2, "run") == pytest.approx({1: 0.5, 3: 0.5}, abs=0.05)
    assert row(mdp, 0, "run") == pytest.approx({0: 0.5, 1: 0.5}, abs=0.05)


def test_increments_of_a_measurement_cross_bins_by_their_size():
    log = machines(lambda wear, rng: wear + rng.uniform(0, 0.5), 8, episodes=4, steps=500)
    mdp = build(log, bins={"wear": [1, 2, 4, 8]}).mdp
    # Wear is spread evenly through a bin, so a step leaves it with chance 0.25 / its width.
    assert row(mdp, "wear#2", "run")["wear#3"] == pytest.approx(0.25 / 2, abs=0.02)
    assert row(mdp, "wear#3", "run")["wear#4"] == pytest.approx(0.25 / 4, abs=0.02)


def test_columns_that_never_change_keep_their_own_laws():
    log = {
        "episode": [0] * 4 + [1] * 4,
        "kind": [1] * 4 + [2] * 4,
        "wear": [0, 1, 2, 0, 0, 2, 4, 0],
    }
    mdp = build(log | {"action": ["run", "run", "renew", "run"] * 2}, state=["kind", "wear"]).mdp
    assert row(mdp, "kind=1|wear=3", "run") == {"kind=1|wear=4": 1}
    assert row(mdp, "kind=2|wear=1", "run") == {"kind=2|wear=3": 1}
    assert row(mdp, "kind=2|wear=1", "renew") == {"kind=2|wear=0": 1}


def test_each_state_keeps_its_own_chance_of_ending():
    log = {"episode": [0, 0, 1, 1, 1], "wear": [0, 1, 0, 1, 2], "action": ["run"] * 5}
    mdp = build(log, sl.SharedDynamics("run"), terminal=True).mdp
    assert row(mdp, "0", "run") == {"1": 1} and row(mdp, "1", "run") == {"2": 0.5, "end": 0.5}


@pytest.mark.parametrize(
    ("shared", "message"),
    [
        (sl.SharedDynamics("walk"), "unknown action"),
        (sl.SharedDynamics("run", "run"), "cannot both"),
        (sl.SharedDynamics(resets={"renew": 0}), "exactly one action"),
        (sl.SharedDynamics("run", along="age"), "not a state column of numbers"),
        (sl.SharedDynamics(along="wear"), "needs an action"),
    ],
)
def test_bad_sharing(shared, message):
    with pytest.raises(sl.InputError, match=message):
        build(WEAR, shared)
