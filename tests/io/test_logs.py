import numpy as np
import polars as pl
import pytest

from safelfd.errors import InputError
from safelfd.io.demos import read_demos, write_demos
from safelfd.io.episodes.read import read_episodes
from safelfd.io.logs import moves
from safelfd.io.logs.folder import write_model
from safelfd.io.logs.model import model_from_log
from safelfd.io.logs.steps import LogColumns
from safelfd.io.problems import read_problem
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import evaluate
from safelfd.worlds.grid import random_grid

LOG = pl.DataFrame(
    [
        ("a", 0, 0, 0, 1.0),
        ("a", 1, 1, 0, 2.0),
        ("a", 2, 2, 1, 9.0),
        ("a", 3, 0, 0, 3.0),
        ("b", 0, 1, 0, 2.0),
        ("b", 1, 1, 0, 2.0),
        ("b", 2, 3, None, None),
    ],
    ["unit", "month", "wear", "renew", "cost"],
    orient="row",
)
NAMES = {"state": "wear", "action": "renew", "episode": "unit", "step": "month"}


def build(log=LOG, names=(), **settings):
    return model_from_log(log, LogColumns(**NAMES | dict(names)), **settings)


def counts(mdp):
    o = mdp.outcomes
    return {
        (mdp.states[mdp.pair_state[p]], mdp.actions[mdp.pair_action[p]], mdp.states[s]): n
        for p, s, n in zip(o.pair, o.next_state, o.count, strict=True)
        if n
    }


def feature(mdp, name):
    index = mdp.feature_names.index(name)
    return (mdp.step_features[:, index] * mdp.feature_scale[index]).tolist()


def test_counts_starts_default_features_and_coverage():
    model = build()
    mdp, coverage = model.mdp, model.coverage
    assert counts(mdp) == {(0, 0, 1): 1, (1, 0, 1): 1, (1, 0, 2): 1, (1, 0, 3): 1, (2, 1, 0): 1}
    assert mdp.start.tolist() == [0.5, 0.5, 0, 0] and not mdp.terminal.any()
    assert mdp.feature_names == ("wear", "renew")
    assert feature(mdp, "wear") == [0, 0, 1, 1, 2, 2, 3, 3] and feature(mdp, "renew") == [0, 1] * 4
    assert (coverage.steps, coverage.ended, coverage.unseen_pairs) == (6, 0, 5)
    assert coverage.untried == {1: 3, 0: 2} and coverage.unexplored == (3,)


def test_only_seen_pairs_never_makes_a_cut_episode_terminal():
    mdp = build(only_seen=True).mdp
    assert np.diff(mdp.offsets).tolist() == [1, 1, 1, 2]
    assert np.diff(build(only_seen=True, terminal=[3]).mdp.offsets).tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("flagged", [5, 6])
def test_termination_is_read_from_the_last_action_or_the_last_state(flagged):
    log = LOG.with_columns(terminated=np.arange(7) == flagged)
    model = build(log)
    assert model.mdp.terminal.tolist() == [False, False, False, True]
    assert model.demos.terminated.tolist() == [False] * 5 + [True]
    assert "each_step" in model.mdp.feature_names


def test_an_ending_without_its_own_state_gets_one():
    model = build(terminal=True)
    assert counts(model.mdp)["0", 0, "end"] == 1 and model.coverage.ended == 2


def test_features_of_a_last_row_count_on_arrival():
    rows = {"episode": [0, 0, 1, 1, 1], "state": [0, 1, 0, 2, 0], "action": [0, None, 0, 0, None]}
    model = model_from_log(
        rows | {"prize": [0, 4, 0, 0, 8]}, LogColumns(features="prize"), discount=0.5, terminal=True
    )
    value = evaluate(Policy.uniform(model.mdp), model.mdp.scaled_weights([1]))
    assert value == pytest.approx((0.5 * 4 + 0.25 * 8) / 2)


def test_features_of_unseen_pairs():
    log = LOG.with_columns(fee=5 * pl.col("renew"), kind=pl.Series(list("xyyxyyx")))
    model = build(log, {"features": ["cost", "fee", "kind"]})
    assert feature(model.mdp, "fee") == [0, 5] * 4
    assert feature(model.mdp, "kind=y") == [0, 0, 1, 1, 1, 1, 0, 0]
    assert feature(model.mdp, "cost")[:6] == [2, 2, 2, 2, 9, 9]
    assert model.coverage.averaged == ("cost",)


def test_no_move_is_counted_across_missing_rows():
    model = build(LOG.filter(pl.col("wear") != 2))
    assert (1, 0, 0) not in counts(model.mdp) and model.coverage.gaps == 1


def test_row_order_and_the_kind_of_clock_do_not_matter():
    shuffled = LOG.sample(fraction=1, shuffle=True, seed=0)
    for clock in pl.col("month") * 5 + 1990, pl.format("2024-0{}-15", pl.col("month") + 1):
        assert build(shuffled.with_columns(month=clock)).mdp.fingerprint == build().mdp.fingerprint


def test_episodes_from_flags_and_loose_steps():
    steps = {"state": list("abab"), "action": [0] * 4, "next_state": list("bcba")}
    flagged = model_from_log(steps | {"terminated": [0, 1, 0, 0], "truncated": [0, 0, 0, 1]})
    assert flagged.mdp.start.tolist() == [1, 0, 0] and len(flagged.demos) == 2
    loose = model_from_log(steps)
    assert loose.demos.loose and counts(loose.mdp) == counts(flagged.mdp)


def test_estimated_dynamics_approach_the_true_ones_and_survive_writing(tmp_path):
    true = random_grid(3, 2, rng=0)
    write_demos(simulate(Policy.uniform(true), 200, 100, rng=0), tmp_path / "log.csv")
    model = model_from_log(tmp_path / "log.csv")
    mdp = read_problem(write_model(model, tmp_path / "out"))
    assert mdp.fingerprint == model.mdp.fingerprint
    assert read_demos(tmp_path / "out/demos.csv", mdp).pair.tolist() == model.demos.pair.tolist()
    action = np.array([true.actions.index(label) for label in mdp.actions])[mdp.pair_action]
    exact = true.transitions.toarray()[true.pair_index(mdp.pair_state, action)]
    seen = np.bincount(mdp.outcomes.pair, mdp.outcomes.count)[:, None]
    error = np.abs(mdp.transitions.toarray() - exact)
    assert (error <= 4.5 * np.sqrt(exact * (1 - exact) / seen)).all()


def test_bins_and_clusters():
    rng = np.random.default_rng(0)
    blob = rng.integers(3, size=600)
    log = {"episode": np.arange(600) // 20, "action": rng.normal(size=600), "mode": blob == 0}
    log |= {"x": 1000 * blob + rng.normal(size=600), "y": (blob == 1) + rng.normal(0, 0.01, 600)}
    model = model_from_log(log, LogColumns(state="x"), bins={"x": 4, "action": [0]})
    assert np.bincount(model.demos.state).tolist() == [150] * 4
    assert model.demos.action.tolist() == (log["action"] >= 0).tolist()
    for state, settings in (["x", "y"], {"clusters": 3}), (["mode", "y"], {"bins": {"y": [0.5]}}):
        model = model_from_log(log, LogColumns(state=state), **settings)
        assert len(set(zip(blob, model.demos.state, strict=True))) == model.mdp.n_states == 3
        assert model.mdp.n_actions == 7


def with_cell(column, row, value):
    return LOG.with_columns(LOG[column].cast(pl.String).scatter(row, value))


@pytest.mark.parametrize(
    ("log", "names", "settings", "message"),
    [
        (LOG, {"state": "mileage"}, {}, "no column 'mileage'"),
        (LOG, {"action": ()}, {}, "--action"),
        (LOG, {"episode": None}, {}, "where episodes end"),
        (with_cell("month", 1, "0"), {}, {}, "row 1: month.*twice"),
        (with_cell("unit", 6, "Total"), {}, {}, "row 6: 'Total' is no episode"),
        (with_cell("wear", 2, "NaN"), {}, {}, "row 2: wear.*missing"),
        (with_cell("renew", 2, None), {}, {}, "row 2: renew.*missing"),
        (with_cell("cost", 1, "#DIV/0!"), {"features": "cost"}, {}, "row 1: cost.*finite"),
        (LOG.with_columns(terminated=pl.col("wear") == 2), {}, {}, "row 2.*has more actions"),
        (LOG.with_columns(next_wear=0), {}, {}, "row 0.*next row is elsewhere"),
        (LOG, {}, {"terminal": [9]}, "unknown terminal state"),
        (LOG, {}, {"bins": {"cost": 3}}, "not part of the state"),
        (LOG, {}, {"bins": {"wear": [2, 1]}}, "edges that increase"),
        (LOG, {}, {"clusters": 0}, "clusters need"),
        (LOG, {}, {"horizon": 3}, "row 3.*past the horizon"),
    ],
)
def test_bad_logs(log, names, settings, message):
    with pytest.raises(InputError, match=message):
        build(log, names, **settings)


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(moves, "MAX_PAIRS", 7)
    with pytest.raises(InputError, match="past the limit"):
        build()


@pytest.mark.parametrize("name", ["state_{}", "State {}"])
def test_numbered_columns_are_read_in_the_order_of_their_numbers(name):
    log = {name.format(i): [i, i + 0.5] for i in sorted(range(12), key=str)}
    found = read_episodes({**log, "episode": [0, 0], "Action 0": [0, 1]})
    assert found.states[0].tolist() == list(range(12))


def test_a_discount_that_hides_most_of_an_episode_is_pointed_out():
    log = {"episode": [0] * 80, "state": [0, 1] * 40, "action": [0, 1] * 40}
    assert "about 20 steps ahead, and an episode has 80" in repr(model_from_log(log))
    assert "steps ahead" not in repr(model_from_log(log, discount=0.99))
