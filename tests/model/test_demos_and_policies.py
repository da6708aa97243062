import pytest

from safelfd.errors import InputError
from safelfd.model.demos import Demos
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.worlds.grid import grid_world


def corridor(horizon=None):
    return grid_world(["..G"], {".": "floor", "G": "goal"}, 0.5, horizon, starts=[1], terminal="G")


def test_selecting_joining_and_counting_episodes():
    episodes = [([0, 1, 2], ["right"] * 2), ([1, 1], ["up"] * 2)]
    demos = Demos.from_episodes(corridor(), episodes, failed=[False, True])
    assert demos.feature_counts().tolist() == [[1.5, 0.25], [1.5, 0]]
    assert demos.failures.pair.tolist() == demos[1].pair.tolist() == [4, 4]
    assert (demos.failures + demos.successes).failed.tolist() == [True, True, False, False]
    assert demos.distinct().pair.tolist() == [3, 7, 4]


def test_with_a_horizon_the_step_is_part_of_a_decision():
    assert Demos.from_episodes(corridor(3), [([1, 1], ["up"] * 2)]).distinct().n_steps == 2
    with pytest.raises(InputError, match="loose pairs"):
        Demos.from_pairs(corridor(3), [(1, "up")])


def test_only_reachable_states_need_an_action():
    assert Policy.from_actions(corridor(), {1: "right"}).action_probabilities(0) == {}
    assert Policy.from_actions(corridor(1), {1: "left"}).deterministic
    with pytest.raises(InputError, match="can reach state 0"):
        Policy.from_actions(corridor(), {1: "left"})


def test_a_policy_over_time_is_followed():
    policy = Policy.from_actions(corridor(3), [[-1, 2, -1], [3, -1, -1], [-1, 3, -1]])
    demos = simulate(policy, 1, rng=0)
    assert demos.state.tolist() == [1, 0, 1] and demos.terminated.tolist() == [False, False, True]


def test_a_seed_fixes_a_simulation():
    first, again, other = (simulate(Policy.uniform(corridor()), 9, rng=s).pair for s in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()


def three_runs():
    runs = [([0, 1, 2], ["right"] * 2), ([1, 1], ["up"]), ([1, 2], ["right"])]
    return Demos.from_episodes(
        corridor(), runs, [False, True, False], demonstrator=["a", "a", "b"], task=7
    )


def test_indexing_keeps_order_and_repeats():
    demos = three_runs()[[2, 0, 0]]
    assert demos.episode.tolist() == [0, 1, 1, 2, 2] and demos.state.tolist() == [1, 0, 1, 0, 1]
    assert demos.names == (2, 0, "0#2") and demos.demonstrator == ("b", "a", "a")
    assert three_runs()[::-1].names == (2, 1, 0) and len(three_runs()[:0]) == 0


def test_demonstrators_and_tasks_follow_their_episodes():
    demos = three_runs()
    assert demos.successes.demonstrator == ("a", "b") and demos.failures.task == (7,)
    assert (demos + demos).distinct().pair.tolist() == [3, 7, 4, 7]
    unnamed = Demos.from_pairs(corridor(), [(0, "up")])
    assert (unnamed + demos).demonstrator == (None, "a", "a", "b")
    with pytest.raises(InputError, match="task has 2 labels"):
        Demos.from_episodes(corridor(), [([1], ["up"])], task=["x", "y"])


def test_counts_repeat_episodes():
    assert three_runs().repeated([2, 0, 1]).demonstrator == ("a", "a", "b")
    with pytest.raises(InputError, match="past the limit"):
        three_runs().repeated([10**12, 0, 1])
