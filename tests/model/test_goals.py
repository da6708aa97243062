import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Imperfect
from safelfd.infer.entropy import max_entropy
from safelfd.io.demos import read_demos, write_demos
from safelfd.io.problems import problem_files, read_problem, write_problem
from safelfd.model.demos import Demos
from safelfd.model.loops import check_loops
from safelfd.model.mdp import MDP
from safelfd.model.simulation import simulate
from safelfd.model.trips import on_map, split_goals
from safelfd.planning.soft import soft_policy
from safelfd.posterior.priors import Signs
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.grid import grid_world
from safelfd.worlds.roads import road_network

TRUTH = {"minutes": -1.5, "toll": -0.8, "left_turn": -0.7, "u_turn": -3.0}
LEGEND = {".": "floor", "w": {"floor": 1, "wet": 1}}


def trips(town, each):
    goals = [town.goal(name) for name in town.goals]
    plans = [soft_policy(goal, goal.scaled_weights(TRUTH)) for goal in goals]
    return on_map([simulate(policy, each, rng=seed) for seed, policy in enumerate(plans)])


def streets(goals=("b", "c"), **options):
    """a ⇄ b → c, and a → c, where c leads nowhere. An action is named by where it leads."""
    moves = np.zeros((3, 3, 3))
    for here, there in (0, 1), (1, 0), (1, 2), (0, 2):
        moves[here, there, there] = 1
    names = {"states": "abc", "actions": "abc", "feature_names": ["time"], "layout": "SAS"}
    return MDP(moves, np.ones((3, 1)), [1, 0, 0], 1, goals=goals, **names, **options)


def test_a_goal_is_the_problem_with_those_states_terminal():
    whole = grid_world([".w.", "w.."], LEGEND, 0.9, slip=0.1).replace(goals={"east": [2, 3]})
    alone = grid_world([".w.", "w.."], LEGEND, 0.9, slip=0.1, terminal=[2, 3])
    assert whole.goal("east").fingerprint == alone.fingerprint != whole.fingerprint
    assert whole.goal("east").features == pytest.approx(alone.features)
    assert whole.goal("east") is whole.goal("east")
    assert pickle.loads(pickle.dumps(whole.goal("east"))).fingerprint == alone.fingerprint


def test_a_dead_end_is_no_way_to_finish():
    assert soft_policy(streets().goal("b"), {"time": -1}).action_probabilities("a") == {"b": 1}
    assert len(soft_policy(streets().goal("c"), {"time": -1}).action_probabilities("a")) == 2


def test_discount_one_is_the_recursive_logit_model():
    town = road_network(4, 3, rng=0)
    goal = town.goal(name := next(iter(town.goals)))
    weights, end = goal.scaled_weights(TRUTH), int(name)
    matrix = np.zeros((town.n_states, town.n_states))
    matrix[town.pair_state, town.transitions.indices] = np.exp(town.features @ weights)
    matrix[end] = 0
    z = np.linalg.solve(np.eye(town.n_states) - matrix, np.eye(town.n_states)[end])
    expected = (matrix * z / z[:, None])[goal.pair_state, goal.transitions.indices]
    assert soft_policy(goal, weights).at(0) == pytest.approx(expected, abs=1e-10)
    assert soft_policy(goal, 300 * weights).at(0).max() == 1
    with pytest.raises(InputError, match="never ends"):
        soft_policy(goal, weights / 10)


def test_discount_one_needs_a_prior_that_makes_every_loop_costly():
    grid = grid_world([".w.", "w.."], LEGEND, 0.9, terminal=[5])
    assert grid.replace(discount=1, prior=Signs(negative=["floor", "wet"])).loops
    for prior, remedy in [
        (None, "make a cost of floor, wet"),
        (Signs(negative="floor", positive="wet"), "make a cost of wet"),
    ]:
        with pytest.raises(InputError, match=remedy):
            grid.replace(discount=1, prior=prior)
    free = grid_world([".w."], {".": {}, "w": "wet"}, 0.9, terminal=[2])
    with pytest.raises(InputError, match=r"state 0.*give that loop a feature"):
        free.replace(discount=1, prior=Signs(negative="wet"))
    with pytest.raises(InputError, match="no episode can end"):
        grid_world([".."], LEGEND, 0.9).replace(discount=1, prior=Signs(negative="floor"))
    town = road_network(3, 1, rng=0)
    with pytest.raises(InputError, match="make a cost of toll"):
        check_loops(town.goal(*town.goals), Signs(negative=["minutes", "left_turn", "u_turn"]))


def test_known_weights_are_recovered_from_a_file(tmp_path):
    town = road_network(5, 12, rng=0)
    write_demos(trips(town, 25), tmp_path / "trips.csv")
    town = read_problem(write_problem(town, tmp_path))
    fit = max_entropy(town, read_demos(tmp_path / "trips.csv", town))
    for name, found in fit.table().items():
        assert abs(found.value - TRUTH.get(name, 0)) < 3 * found.standard_error < 1
    dearer = fit.counterfactual(times={"toll": 2})
    assert dearer.changes["toll"].high < 0
    assert dearer.visits.sum() == pytest.approx(dearer.steps.value + 1)
    with pytest.raises(InputError, match="choose one with --goal"):
        _ = fit.policy


def test_a_constant_for_each_link_is_identified_on_a_long_one_way_road():
    moves = np.zeros((40, 2, 40))  # Go on, or go back to the start.
    moves[np.arange(39), 0, np.arange(1, 40)] = moves[:39, 1, 0] = 1
    road = MDP(moves, np.ones((40, 1)), np.eye(40)[0], 1, goals=[39])
    fit = max_entropy(road, on_map([simulate(soft_policy(road.goal(39), [-1]), 100, rng=0)]))
    assert list(fit.table()) == ["0"]
    assert abs(fit.estimates["0"] + 1) < 3 * fit.standard_errors["0"] < 0.3


def test_goals_do_not_copy_the_map():
    town = road_network(12, 100, rng=0)
    one = sum(a.nbytes for a in (*vars(town.outcomes).values(), town.features) if a is not None)
    tracemalloc.start()
    goals = [town.goal(name) for name in town.goals]
    assert all(len(goal.features) < town.n_pairs for goal in goals)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 20 * one


@pytest.mark.parametrize(
    ("task", "path", "message"),
    [
        (None, "ab", "names no task"),
        ("z", "ab", "has task 'z', which is no goal"),
        ("b", "abc", "step 1 .* is already at that goal"),
        ("b", "ac", "step 0 .* cannot be reached"),
    ],
)
def test_trips_that_contradict_their_task_are_refused(task, path, message):
    mdp = streets()
    with pytest.raises(InputError, match=message):
        split_goals(mdp, Demos.from_episodes(mdp, [(path, path[1:])], task=task))


def test_a_trip_ends_at_its_own_goal_only():
    mdp = streets()
    demos = Demos.from_episodes(mdp, [("ab", "b"), ("ab", "b")], task=["b", "c"])
    assert [task.terminated.tolist() for task in split_goals(mdp, demos)] == [[True], [False]]
    with pytest.raises(InputError, match="belong to no goal"):
        on_map([replace(demos, task=None)])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("goals = [0, 2]", {"0": [0], "2": [2]}),
        ("goals = { home = 0, shops = [1, 2] }", {"home": [0], "shops": [1, 2]}),
        ('goals = "goals.csv"', {"home": [0], "shops": [1, 2]}),
        ("goals = [7]", "unknown goal state 7"),
        ("goals = []", "goals is empty"),
        ("goals = { home = [] }", "has no states"),
    ],
)
def test_goals_in_a_problem_file(tmp_path, line, expected):
    (tmp_path / "goals.csv").write_text("task,state\nshops,2\nhome,0\nshops,1\n")
    path = tmp_path / "map.toml"
    path.write_text(f'discount = 1\n{line}\n[grid]\nmap = "..."\nlegend."." = "floor"\n')
    if isinstance(expected, str):
        with pytest.raises(InputError, match=f"map.toml.*{expected}"):
            read_problem(path)
        return
    mdp = read_problem(path)
    assert {name: states.tolist() for name, states in mdp.goals.items()} == expected
    assert read_problem(write_problem(mdp, tmp_path / "copy")).fingerprint == mdp.fingerprint
    assert (tmp_path / "goals.csv" in problem_files(path)) == ("csv" in line)


def test_nobody_is_read_as_myopic_where_a_policy_can_loop():
    demos = trips(road_network(3, 1, rng=0), 3)
    posterior = sample_rewards(demos.mdp, demos, Imperfect(slip=0.1), rng=0)
    assert posterior.demonstrator == Imperfect(slip=0.1, discount=False)
