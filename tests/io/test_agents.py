import numpy as np
import pandas as pd
import pytest

from safelfd.errors import InputError
from safelfd.io.agents import Agent, policy_from_function
from safelfd.io.gymnasium import from_gymnasium, record
from safelfd.io.logs.model import model_from_log
from safelfd.io.logs.steps import LogColumns
from safelfd.io.mappings import read_mapping, write_mapping
from safelfd.model.policy import Policy
from safelfd.planning.optimal import plan
from safelfd.worlds.grid import grid_world


def pump(observation):
    return 2 * int(observation[1] >= 0)


@pytest.fixture(scope="module")
def car():
    return record("MountainCar-v0", pump, 10, rng=0)


@pytest.mark.parametrize(
    "settings", [{}, {"clusters": 20}, {"bins": {"state_1": 2}, "clusters": 4}]
)
def test_a_saved_mapping_puts_observations_where_the_log_had_them(car, tmp_path, settings):
    model = model_from_log(car, **settings)
    write_mapping(model.mapping, tmp_path / "mapping.json")
    mapping, rows = read_mapping(tmp_path / "mapping.json"), car.drop_nulls()[::7]
    expected = [model.mdp.states[state] for state in model.demos.state[::7]]
    assert [mapping.state(row) for row in rows["state_0", "state_1"].to_numpy()] == expected
    assert [mapping.state(row) for row in rows.iter_rows(named=True)] == expected


def test_a_damaged_or_newer_mapping_is_refused(car, tmp_path):
    write_mapping(model_from_log(car).mapping, path := tmp_path / "mapping.json")
    text = path.read_text()
    for changed, message in (
        (text[:99], "not a whole"),
        (text.replace('n": 1', 'n": 2'), "version 2"),
    ):
        path.write_text(changed)
        with pytest.raises(InputError, match=message):
            read_mapping(path)


def test_a_function_becomes_a_policy_that_drives_the_real_environment(car):
    model = model_from_log(car, bins={"state_0": 6, "state_1": [-0.02, 0, 0.02]})
    policy = policy_from_function(model.mdp, pump, model.mapping)
    assert policy.at(0)[model.demos.pair].all()
    agent = Agent(policy, model.mapping)
    assert record("MountainCar-v0", agent, 3, rng=1)["terminated"].sum() == 3
    one_hot = policy_from_function(model.mdp, lambda o: np.eye(3)[pump(o)], model.mapping)
    assert one_hot.at(0).tolist() == policy.at(0).tolist()


def test_continuous_actions_come_back_as_the_mean_of_their_bin():
    rng = np.random.default_rng(0)
    log = record("Pendulum-v1", lambda o: rng.uniform(-2, 2, 1), 2, rng=0)
    model = model_from_log(log, bins={"action_0": [0]})
    agent = Agent(policy_from_function(model.mdp, lambda o: [1.9], model.mapping), model.mapping)
    taken = record("Pendulum-v1", agent, 1, steps=5, rng=1)["action_0"].drop_nulls().to_list()
    assert taken == pytest.approx([log["action_0"].filter(log["action_0"] >= 0).mean()] * 5)


def test_an_unlogged_cell_acts_like_the_nearest_and_is_counted():
    log = {"episode": [0] * 3, "door": list("aab"), "x": [0.5, 3.5, 9.5], "action": list("lrl")}
    model = model_from_log(log, LogColumns(state=["door", "x"]), bins={"x": [1, 2, 4]})
    policy = policy_from_function(model.mdp, lambda o: "lr"[o[1] > 2], model.mapping)
    agent = Agent(policy, model.mapping)
    assert [agent(("a", x)) for x in (0, 1.2, 3, 50)] == list("llrr") and agent.outside == 2
    for observation, message in (("c", 1), "never has door"), (("a", np.nan), "finite"), (1, "fit"):
        with pytest.raises(InputError, match=message):
            agent(observation)


def test_answers_as_actions_mappings_or_vectors():
    mdp = grid_world(["ab"], {"a": "a", "b": "b"}, 0.9)
    for answer in "left", {"left": 1, "up": 0}, [0, 0, 1, 0]:
        assert policy_from_function(mdp, lambda s, a=answer: a).table()[0].tolist() == [0, 0, 1, 0]
    for answer in "jump", [0.5, 0.5], [2, 1, 0, -2]:
        with pytest.raises(InputError, match="answer for 0"):
            policy_from_function(mdp, lambda s, a=answer: a)
    agent = Agent(Policy.from_table(mdp, [[0.2, 0.8, 0, 0]] * 2), rng=0)
    assert np.mean([agent(0) == "up" for _ in range(1600)]) == pytest.approx(0.2, abs=0.04)


def test_a_policy_over_time_needs_the_step():
    mdp = from_gymnasium("FrozenLake-v1", lambda s, a, t, reward, done: reward, 1, 9)
    with pytest.raises(InputError, match="depends on the step"):
        Agent(plan(mdp, [1]).policy)(0)


def test_blackjack_goes_through_logs():
    model = model_from_log(record("Blackjack-v1", lambda o: int(o[0] < 17), 300, rng=0))
    policy = policy_from_function(model.mdp, lambda o: int(o[0] < 17), model.mapping)
    assert policy.at(0)[model.demos.pair].all() and model.coverage.ended == 300


@pytest.mark.parametrize("actions", [[False, True], [0.5, 1.0], ["NA", "007"]])
def test_actions_come_back_as_they_were_logged(actions):
    observations = [np.array([0.5, 1]), np.array([1.5, 0])]
    log = pd.DataFrame({"episode": 0, "state": observations * 2, "action": actions * 2})
    model = model_from_log(log)
    policy = policy_from_function(model.mdp, lambda o: actions[int(o[0])], model.mapping)
    assert list(map(Agent(policy, model.mapping), observations)) == actions


def test_a_version_that_is_no_number_is_damage_and_not_a_newer_format(cases, tmp_path):
    text = (cases / "stored/mapping.json").read_text()
    (path := tmp_path / "mapping.json").write_text(text.replace('"version": 1', '"version": "1"'))
    with pytest.raises(InputError, match="not a whole mapping"):
        read_mapping(path)
