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
