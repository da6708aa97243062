import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from safelfd.io.agents import Agent, policy_from_function
from safelfd.io.demos import read_demos
from safelfd.io.gymnasium import from_gymnasium, opened, record
from safelfd.io.logs.model import model_from_log
from safelfd.planning.optimal import plan

PEDAL = spaces.Box(-1, 1, (2,))


class Ladder(gymnasium.Env):
    """Rungs 5 to 8, climbed by the actions −1, 0 and 1."""

    def __init__(self, actions=None):
        self.observation_space = spaces.Discrete(4, start=5)
        self.action_space = actions or spaces.Discrete(3, start=-1)
        self.initial_state_distrib = np.array([1.0, 0, 0, 0])
        self.P = {
            s: {a: [(1.0, max(s + a, 5), -1.0, s + a == 8)] for a in (-1, 0, 1)} for s in (5, 6, 7)
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 5
        return self.rung, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.rung = max(self.rung + (int(action) if np.isscalar(action) else 1), 5)
        return self.rung, -1.0, self.rung == 8, False, {"rung": self.rung}


def test_discrete_spaces_may_start_anywhere():
    mdp = from_gymnasium(Ladder(), lambda s, a, t, r, done: [r], 0.5)
    best = plan(mdp, [1])
    assert (mdp.states, mdp.actions, best.value) == ((5, 6, 7, 8), (-1, 0, 1), pytest.approx(-1.75))
    log = record(Ladder(), best.policy, 1)
    assert log["state"].to_list() == [5, 6, 7, 8]
    assert read_demos(log, mdp).terminated.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("space", "action"),
    [
        (
            spaces.Dict(gear=spaces.Discrete(3), pedal=PEDAL),
            {"pedal": np.float32([0.5, -0.25]), "gear": 2},
        ),
        (spaces.Tuple([spaces.Discrete(3), PEDAL]), (2, np.float32([0.5, -0.25]))),
    ],
)
def test_structured_actions_come_back_whole(space, action):
    model = model_from_log(record(Ladder(space), lambda rung: action, 2, rng=0))
    policy = policy_from_function(model.mdp, lambda rung: action, model.mapping)
    np.testing.assert_equal(Agent(policy, model.mapping, space=space)(5), action)
    assert record(Ladder(space), Agent(policy, model.mapping), 1)["terminated"].sum() == 1


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_logs_what_a_single_one_does(mode):
    envs = SyncVectorEnv([Ladder] * 3, autoreset_mode=mode)
    assert record(envs, lambda rung: 1, 4).equals(record(Ladder(), lambda rung: 1, 4))
    assert from_gymnasium(envs, lambda *step: [1], 0.5).n_pairs == 9
    with opened(envs) as env:
        env.reset()
        assert [env.step(1)[-1]["rung"] for _ in range(3)] == [6, 7, 8]


def test_a_seed_fixes_the_action_space():
    env = Ladder()
    first, again, other = (
        record(env, lambda rung: env.action_space.sample(), 3, rng=seed) for seed in (0, 0, 1)
    )
    assert first.equals(again) and not first.equals(other)
