import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import safelfd as sl
from safelfd.io.actors import cast
from safelfd.io.assessing import assess, tune


class Slider(gymnasium.Env):
    """Push a point to 0 in 20 steps."""

    observation_space = spaces.Box(-9, 9, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(1, 2, 1).astype(np.float32), 0
        return self.place.copy(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place += 0.2 * action + self.np_random.normal(0, 0.01)
        self.steps += 1
        info = {"is_success": bool(self.steps == 20 and abs(self.place[0]) < 0.3)}
        return self.place.copy(), 0.0, False, self.steps == 20, info


def push(gain):
    return lambda observation: -float(gain[0]) * float(observation[0])


class Estimator:
    def fit(self): ...

    def predict(self, rows):
        assert rows.shape == (1, 1)
        return -2.0 * rows[:, 0]


class Baselines:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic and episode_start[0] == (state is None)
        return -2.0 * observation, "memory"


@pytest.fixture(scope="module")
def demos():
    return sl.record(Slider(), lambda o: np.clip(-2 * o, -1, 1), 30, rng=0)


def test_every_kind_of_policy_meets_the_same_starts(demos):
    policies = {
        "function": push([2]),
        "sklearn": Estimator(),
        "sb3": Baselines(),
        "idle": push([0]),
    }
    found = assess(demos, policies, env=Slider(), rng=0).candidates
    idle = found.pop("idle")
    assert len({candidate.bound.value for candidate in found.values()}) == 1
    assert found["function"].certifies(0.3) and found["function"].failures == (0, 20)
    assert idle.failures == (20, 20) and idle.reason


@pytest.mark.parametrize("mode", list(gymnasium.vector.AutoresetMode))
def test_a_vector_environment_gives_whole_episodes(demos, mode):
    envs = gymnasium.vector.SyncVectorEnv([Slider] * 2, autoreset_mode=mode)
    found = assess(demos, push([2]), env=envs, rollouts=10, rng=0).best
    assert found.certifies(0.3) and found.failures == (0, 10)


@pytest.mark.parametrize(
    ("action", "space", "expected"),
    [
        (5, spaces.Box(-1, 1, (1,)), np.float32([1])),
        (np.array([0.9]), spaces.Discrete(3), 1),
        ([0.1, 0.2, 0.7], spaces.Discrete(3, start=-1), 1),
        ([7.2, -1], spaces.MultiDiscrete([3, 3]), np.array([2, 0])),
        ({"a": [True, 0.2]}, spaces.Dict(a=spaces.MultiBinary(2)), {"a": np.int8([1, 0])}),
    ],
)
def test_actions_are_cast_to_the_space(action, space, expected):
    assert space.contains(cast(action, space))
    np.testing.assert_equal(cast(action, space), expected)


@pytest.mark.parametrize("action", [np.nan, [1, 2], "left", None])
def test_an_action_that_is_no_number_is_refused(action):
    with pytest.raises(sl.InputError, match="the policy's action"):
        cast(action, Slider.action_space)


def test_tune_mends_a_poor_controller_and_claims_nothing_for_a_good_one(demos):
    poor, good = (
        tune(sl.Family(push, [gain], 0.7, evaluations=48), demos, env=Slider(), rng=0)
        for gain in (0.1, 2)
    )
    assert poor.improved and 1.3 < poor.parameters[0] < 3
    assert poor.assessment.best.name == "tuned"
    assert not good.improved and good.parameters.tolist() == [2]
