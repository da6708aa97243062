"""Other libraries' episodes as a table of steps: Minari's datasets and imitation's trajectories."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from safelfd.errors import InputError, require
from safelfd.io.delimited import check_size


class Trajectory(NamedTuple):
    """T actions, T or T + 1 observations, and whether the episode ended by itself."""

    obs: Any
    acts: Any
    terminal: bool = False
    rews: Any = None


def flattened(name: str, value: Any, batch: bool = False) -> dict[str, Any]:
    """One named entry for each number in nested mappings, tuples and arrays.

    With `batch`, the first axis of each array runs over steps and is kept.
    """
    if isinstance(value, Mapping):
        parts: Iterable[tuple[Any, Any]] = value.items()
    elif isinstance(value, tuple) or (isinstance(value, list) and not batch):
        parts = enumerate(value)
    elif (array := np.asarray(value)).ndim > batch:
        check_size(f"the {name or 'value'}", 1, int(np.prod(array.shape[batch:])))
        parts = enumerate(array.reshape(len(array), -1).T if batch else array.ravel())
    else:
        return {name: array if batch else array.item()}
    return {k: v for key, part in parts for k, v in flattened(f"{name}_{key}", part, batch).items()}


def steps_source(source: Any) -> Any:
    """A frame if `source` is a set of episodes; any other source as it is."""
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        source = _open_minari(Path(source))
    if hasattr(source, "iterate_episodes"):
        return trajectory_log(source.iterate_episodes())
    if hasattr(source, "acts"):
        return trajectory_log([source])
    if isinstance(source, Iterable) and not (
        isinstance(source, str | Mapping) or hasattr(source, "columns")
    ):
        return trajectory_log(source)
    return source


def trajectory_log(episodes: Iterable[Any]) -> pl.DataFrame:
    """Columns `episode, step, state, action, terminated` and, if it is there, `reward`.

    Vectors become `state_0, state_1, ...`. An episode's last observation is a row with no action.
    """
    columns: dict[str, list[np.ndarray]] = {}
    acted = []
    for number, episode in enumerate(episodes):
        obs, acts, terminal, rewards = _fields(episode, number)
        states, actions = flattened("state", obs, True), flattened("action", acts, True)
        size, steps = (len(next(iter(part.values()))) for part in (states, actions))
        if size - steps not in (0, 1) or not steps:
            raise InputError(
                f"episode {number} has {size} observations and {steps} actions: give at least "
                "one action, and as many observations or one more"
            )
        step = np.arange(size)
        own = {"episode": np.full(size, number), "step": step, **states}
        own |= {name: np.resize(values, size) for name, values in actions.items()}
        own["terminated"] = (step == steps - 1) & bool(terminal)
        if rewards is not None:
            own["reward"] = np.append(rewards, [0.0] * (size - steps))
        if columns and own.keys() != columns.keys():
            raise InputError(f"episode {number} is not shaped like episode 0: make them agree")
        for name, values in own.items():
            columns.setdefault(name, []).append(values)
        acted.append(step < steps)
    if not acted:
        raise InputError("there are no episodes: give at least one")
    frame = pl.DataFrame({name: np.concatenate(parts) for name, parts in columns.items()})
    return frame.with_columns(pl.when(pl.Series(np.concatenate(acted))).then(pl.col("^action.*$")))


def _fields(episode: Any, number: int) -> Trajectory:
    if hasattr(episode, "terminations"):
        ended = bool(np.any(episode.terminations[-1:]))
        return Trajectory(episode.observations, episode.actions, ended, episode.rewards)
    if not all(hasattr(episode, name) for name in ("obs", "acts", "terminal")):
        raise InputError(
            f"item {number} is a {type(episode).__name__}: give a path, a data frame, a Minari "
            "dataset, or trajectories that have obs, acts and terminal"
        )
    obs = episode.obs.unwrap() if hasattr(episode.obs, "unwrap") else episode.obs
    return Trajectory(obs, episode.acts, episode.terminal, getattr(episode, "rews", None))


def _open_minari(folder: Path) -> Any:
    data = folder / "data" if (folder / "data").is_dir() else folder
    if not (data / "metadata.json").is_file():
        raise InputError(f"{folder} is a folder but no Minari dataset: give the table's file")
    require("minari", "minari")
    from minari.dataset.minari_dataset import MinariDataset
    from minari.dataset.minari_storage import MinariStorage

    try:
        # Without its spaces, Minari would import and run whatever code the metadata names.
        if {"observation_space", "action_space"} - set(MinariStorage.read_raw_metadata(data)):
            raise ValueError("it does not state its spaces")
        return list(MinariDataset(data).iterate_episodes())
    except (ValueError, KeyError, OSError, AssertionError) as error:
        raise InputError(
            f"cannot read the Minari dataset {folder} ({error}): save it again, or open it with "
            "Minari and pass the dataset"
        ) from None
