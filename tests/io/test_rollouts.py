import gymnasium
import numpy as np
import pytest

from safelfd.errors import InputError
from safelfd.io import rollouts
from safelfd.io.rollouts import collect_rollouts


class Counter(gymnasium.Env):
    """Counts up to 3 in one array, which it overwrites."""

    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None):
        self.count = np.zeros(1)
        return self.count, {}

    def step(self, action):
        self.count += action
        return self.count, 0.0, self.count[0] == 3, False, {}


def test_the_features_add_up_to_the_environments_own_return():
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1"))
    found = [
        collect_rollouts(
            env, lambda _: env.action_space.sample(), lambda s: {"r": s.reward}, 3, rng=0
        )
        for _ in range(2)
    ]
    np.testing.assert_allclose(found[0].totals()[:, 0], list(env.return_queue)[:3], rtol=1e-6)
    assert np.array_equal(found[0].features, found[1].features)
    assert len(set(found[0].totals()[:, 0])) == 3


def test_an_id_and_labels():
    runs = collect_rollouts(
        "CartPole-v1", lambda _: 0, lambda _: {"alive": 1}, 8, succeeded=lambda s: len(s) > 9, rng=0
    )
    assert np.array_equal(runs.succeeded, runs.totals()[:, 0] > 9)
    assert 0 < runs.succeeded.sum() < 8


def test_an_overwritten_observation_is_kept():
    runs = collect_rollouts(
        Counter(),
        lambda _: 1,
        lambda step: {"moved": (step.next_observation - step.observation)[0]},
        1,
        succeeded=lambda steps: [s.next_observation[0] for s in steps] == [1, 2, 3],
    )
    assert runs.features.tolist() == [[1]] * 3
    assert runs.succeeded.all()


@pytest.mark.parametrize(
    ("action", "features", "message"),
    [
        (0, lambda _: {"a": 1}, "time limit"),
        (1, lambda _: [1, 2], "step 0: .* return a dict"),
        (1, lambda step: {str(step.terminated): 1}, "step 2: .* same names"),
        (1, lambda _: {"a": np.ones(2)}, "step 0: .* dict of numbers"),
        (1, lambda _: {"a": np.nan}, "finite"),
    ],
)
def test_bad_input_is_refused(monkeypatch, action, features, message):
    monkeypatch.setattr(rollouts, "MOST_STEPS", 10)
    with pytest.raises(InputError, match=message):
        collect_rollouts(Counter(), lambda _: action, features, 1)
