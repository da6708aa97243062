import gymnasium
import numpy as np
import pytest

from safelfd.errors import InputError, collecting_notes
from safelfd.io.demos import read_demos
from safelfd.io.gymnasium import from_gymnasium, record
from safelfd.io.logs.model import model_from_log
from safelfd.io.logs.steps import LogColumns
from safelfd.planning.evaluation import evaluate
from safelfd.planning.optimal import plan


def reward_and_more(state, action, next_state, reward, terminated):
    return {"never": 0, "reward": reward, "ended": terminated}


@pytest.mark.parametrize(
    ("name", "discount", "horizon"),
    [("FrozenLake8x8-v1", 1, 80), ("CliffWalkingSlippery-v1", 0.97, None), ("Taxi-v4", 0.9, None)],
)
def test_exact_values_agree_with_rollouts_in_gymnasium(name, discount, horizon):
    mdp = from_gymnasium(name, reward_and_more, discount, horizon)
    weights = mdp.scaled_weights({"reward": 1})
    policy = plan(mdp, weights).policy
    log = record(name, policy, 400, rng=0)
    discounted = log["reward"].to_numpy() * discount ** log["step"].to_numpy()
    returns = np.bincount(log["episode"], discounted)
    assert evaluate(policy, weights) == pytest.approx(returns.mean(), abs=4 * returns.std() / 20)
    with collecting_notes() as notes:
        assert read_demos(log, mdp).n_steps == log["action"].count()
        model_from_log(log, LogColumns(features="state"))
    assert "reward" in log.columns and not notes


def test_a_fall_is_told_from_a_bump_and_the_goal_ends_the_episode():
    mdp = from_gymnasium("CliffWalking-v1", lambda s, a, t, r, done: [1, r == -100], 0.9)
    up, right, down = mdp.pair_index(np.full(3, 36), np.arange(3))
    assert mdp.features[[up, right, down], 1].tolist() == [0, 1, 0]
    assert plan(mdp, mdp.scaled_weights([-1, -99])).value == pytest.approx(-(1 - 0.9**13) / 0.1)


@pytest.mark.parametrize(
    ("env", "features", "message"),
    [
        (gymnasium.make("Taxi-v4", fickle_passenger=True), reward_and_more, "fickle"),
        ("NoSuchWorld-v0", reward_and_more, "cannot make"),
        ("FrozenLake-v1", lambda s, *rest: [1] * (1 + s % 2), "the same number"),
        ("FrozenLake-v1", lambda *step: np.nan, r"result for \(0, 0, 0"),
    ],
)
def test_refusals(env, features, message):
    with pytest.raises(InputError, match=message):
        from_gymnasium(env, features, 0.9)


def test_a_recording_keeps_reported_outcomes_and_takes_a_model():
    class Reporting(gymnasium.Wrapper):
        def step(self, action):
            state, *rest, _ = self.env.step(action)
            return state, *rest, {"is_success": state == 24}

    class Model:
        def predict(self, observation, deterministic=False):
            return 0, None

    env = Reporting(gymnasium.make("CliffWalking-v1"))
    assert record(env, Model(), 1, steps=2)["outcome"].to_list() == [True] * 3
    assert record(env, lambda state: 3, 1, steps=2)["outcome"].to_list() == [False] * 3
