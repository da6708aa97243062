import json
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_dataset import MinariDataset
from minari.dataset.minari_storage import MinariStorage

from safelfd.errors import InputError
from safelfd.io.demos import read_demos
from safelfd.io.logs.model import model_from_log
from safelfd.io.trajectories import Trajectory, trajectory_log
from safelfd.worlds.grid import grid_world

EPISODES = [([0, 1, 2], [1, 1], True), ([0, 0, 1], [0, 1], False)]


@pytest.fixture
def dataset(tmp_path):
    storage = MinariStorage.new(tmp_path / "data", spaces.Discrete(3), spaces.Discrete(2))
    storage.update_metadata({"dataset_id": "corridor-v0", "minari_version": "0.5.3"})
    storage.update_episodes(
        EpisodeBuffer(
            observations=np.array(obs),
            actions=np.array(acts),
            rewards=[0.0, 1.0],
            terminations=[False, ended],
            truncations=[False, not ended],
            infos={},
        )
        for obs, acts, ended in EPISODES
    )
    return tmp_path


def test_minari_and_imitation_give_the_same_problem(dataset):
    imitation = [
        SimpleNamespace(obs=np.array(o), acts=np.array(a), terminal=t) for o, a, t in EPISODES
    ]
    for source in dataset, dataset / "data", MinariDataset(dataset / "data"), imitation:
        mdp = model_from_log(source).mdp
        assert mdp.terminal.tolist() == [False, False, True]
        assert mdp.outcomes.count[mdp.outcomes.count > 0].tolist() == [1, 2, 1]
        assert read_demos(source, mdp).terminated.tolist() == [False, True, False, False]


def test_a_dataset_that_would_need_its_environment_is_refused(dataset):
    metadata = json.loads((path := dataset / "data/metadata.json").read_text())
    del metadata["action_space"]
    path.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="does not state its spaces"):
        model_from_log(dataset)


def test_nested_observations_become_columns():
    obs = {"arm": np.arange(6.0).reshape(3, 2), "grip": (np.array([0, 1, 1]),)}
    log = trajectory_log([Trajectory(obs, np.array([[0.5], [1.5]]))])
    assert log.columns[2:6] == ["state_arm_0", "state_arm_1", "state_grip_0", "action_0"]
    assert log.rows()[1:] == [(0, 1, 2, 3, 1, 1.5, False), (0, 2, 4, 5, 1, None, False)]


def test_lengths_must_fit():
    with pytest.raises(InputError, match="episode 0 has 3 observations and 1 actions"):
        read_demos([Trajectory([0, 1, 1], ["right"])], grid_world(["aa"], {"a": "a"}, 0.9))
