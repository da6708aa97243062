import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import safelfd as sl
from safelfd.bounds.assumptions import log_assumptions
from safelfd.bounds.cells import followed, objection

PUMPS = Path(__file__).parents[2] / "examples/logs/pumps.csv"
PUMP_COLUMNS = sl.LogColumns(state="vibration", action="overhaul", episode="pump", step="week")
COSTS = np.array([-0.35, -0.65])


def balancing(**settings):
    """x′ = 1.2 x + u + noise, up to ±2. The demonstrator holds it near 0 with u = −x."""
    rng, x, rows = np.random.default_rng(0), np.linspace(-1.9, 1.9, 60), []
    for step in range(40):
        push = -x + rng.normal(0, 0.2, 60)
        rows.append({"episode": range(60), "step": step, "x": x, "action": push, "cost": x**2})
        x = np.clip(1.2 * x + push + rng.normal(0, 0.02, 60), -2, 2)
    log = pl.concat(map(pl.DataFrame, rows))
    return sl.model_from_log(log, sl.LogColumns(state="x", features="cost"), **settings)


def test_the_simulator_gives_a_tables_real_value_where_the_cells_do_not():
    model = balancing(bins={"x": [-0.5, 0.5], "action": [-0.5, 0.5]})
    table = sl.policy_from_function(model.mdp, lambda x: -x, model.mapping)
    agent, rng, real = sl.Agent(table, model.mapping), np.random.default_rng(1), []
    for x in np.linspace(-1.9, 1.9, 30):
        for _ in range(40):
            real.append(x**2)
            x = np.clip(1.2 * x + agent(x) + rng.normal(0, 0.02), -2, 2)
    weights, real = model.mdp.scaled_weights({"cost": -1}), -np.sum(real) / 30
    (_, by_cells), (_, simulated), _ = followed(table).values(weights)
    assert simulated == pytest.approx(real, rel=0.2) != by_cells
    assert "do not suffice" in sl.policy_value(table, {"cost": -1}).reason


@pytest.mark.parametrize("successes_only", [False, True])
def test_cartpole_gets_an_answer_and_no_certificate(cli, cases, tmp_path, successes_only):
    log = pl.read_parquet(cases / "cartpole.parquet")
    log = log.filter(outcome="success") if successes_only else log
    columns = sl.LogColumns(features=["alive", "tilt", "offset"])
    problem = sl.write_model(sl.model_from_log(log, columns, clusters=20), tmp_path)
    run = cli("certify", problem, tmp_path / "demos.csv", "--tolerance", 100, "--json")
    result = json.loads(run.out)
    assert (run.status, result["certified"]) == (3, False)
    assert result["bound"] < 100 and result["reason"]
    assert successes_only or "cells do not suffice" in result["reason"]


@pytest.mark.parametrize("bins", [4, 8, None])
def test_the_pumps_cells_suffice_for_policies_that_overhaul(bins):
    model = sl.model_from_log(PUMPS, PUMP_COLUMNS, bins=bins)
    never, early, timely = (
        sl.policy_from_function(model.mdp, lambda x, above=above: int(x > above), model.mapping)
        for above in (99, 1.5, 4)
    )
    assert objection(timely, COSTS) is None
    assert objection(timely, COSTS, old=early) is None
    assert objection(early, COSTS, old=timely) is not None
    assert "leave the range" in objection(never, COSTS)  # The top cell caps what wear costs.


def test_a_state_without_its_speed_is_named():
    time, phase = np.arange(60), np.random.default_rng(0).uniform(0, 7, (20, 1))
    log = {"episode": np.arange(1200) // 60, "state": np.sin(0.3 * time + phase).ravel()}
    model = sl.model_from_log(log | {"action": np.arange(1200) % 2}, bins=10)
    assert "leaves something out" in objection(sl.Policy.uniform(model.mdp))


def test_cells_that_hide_nothing_are_not_simulated():
    rng = np.random.default_rng(0)
    log = {"episode": np.arange(900) // 30, "action": rng.integers(2, size=900)}
    assert sl.model_from_log(log | {"state": rng.integers(5, size=900) / 2}).mdp.cells is None
    mdp = sl.model_from_log(log | {"state": rng.normal(size=900)}, bins=3).mdp
    simulated = followed.cache_info().misses
    assert objection(sl.Policy.uniform(mdp), COSTS) is None
    assert followed.cache_info().misses == simulated


def test_a_problem_file_keeps_the_test_or_says_that_it_has_none(tmp_path):
    model = sl.model_from_log(PUMPS, PUMP_COLUMNS, bins=8)
    path = sl.write_model(model, tmp_path)
    never = np.zeros(8, dtype=int)
    found = [
        objection(sl.Policy.from_actions(m, never)) for m in (model.mdp, sl.read_problem(path))
    ]
    assert found[0] == found[1] is not None
    path.write_text(path.read_text().split("[cells]")[0])
    assert "nothing tested" in " ".join(log_assumptions(sl.read_problem(path)))
