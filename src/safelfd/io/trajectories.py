"""Other libraries' episodes as a table of steps: Minari's datasets and imitation's trajectories."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.delimited import check_size
from safelfd.model.arrays import Label

#: The keys under which environments report success.
SUCCESS_KEYS = "success", "is_success"


class Trajectory(NamedTuple):
    """T actions, T or T + 1 observations, and whether the episode ended by itself."""

    obs: Any
    acts: Any
    terminal: bool = False
    rews: Any = None
    id: Label | None = None
    succeeded: bool | None = None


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


def trajectory_log(episodes: Iterable[Any]) -> pl.DataFrame:
    """Columns `episode, step, state, action, terminated` and, if known, `reward` and `outcome`.

    Vectors become `state_0, state_1, ...`. An episode's last observation is a row with no action.
    """
    columns: dict[str, list[np.ndarray]] = {}
    acted, ids, outcomes, rows = [], [], [], 0
    for number, given in enumerate(episodes):
        episode = _fields(given, number)
        ids.append(number if episode.id is None else episode.id)
        outcomes.append(episode.succeeded)
        states = flattened("state", episode.obs, True)
        actions = flattened("action", episode.acts, True)
        steps = len(next(iter(actions.values()), ()))
        sizes = set(map(len, states.values())) or {steps}
        if not steps or len(sizes) > 1 or (size := max(sizes)) - steps not in (0, 1):
            raise InputError(
                f"episode {ids[-1]} has {max(sizes)} observations and {steps} actions: give at "
                "least one action, and as many observations or one more"
            )
        step = np.arange(size)
        own = {"episode": np.full(size, number), "step": step, **states}
        own |= {name: np.resize(values, size) for name, values in actions.items()}
        own["terminated"] = (step == steps - 1) & bool(episode.terminal)
        if episode.rews is not None:
            own["reward"] = np.append(episode.rews, [0.0] * (size - steps))
        if columns and own.keys() != columns.keys():
            raise InputError(f"episode {ids[-1]} is not shaped like {ids[0]}: make them agree")
        check_size("the set of episodes", rows := rows + size, len(own))
        for name, values in own.items():
            columns.setdefault(name, []).append(values)
        acted.append(step < steps)
    if not acted:
        raise InputError("there are no episodes: give at least one")
    frame = pl.DataFrame({name: np.concatenate(parts) for name, parts in columns.items()})
    if any(said is not None for said in outcomes):
        frame = frame.with_columns(outcome=pl.Series(outcomes).gather(frame["episode"]))
    return frame.with_columns(
        pl.when(pl.Series(np.concatenate(acted))).then(pl.col("^action.*$")),
        episode=pl.Series(ids).gather(frame["episode"]),
    )


def _fields(episode: Any, number: int) -> Trajectory:
    """One of Minari's episodes or imitation's trajectories."""
    if isinstance(episode, Trajectory):
        return episode
    if hasattr(episode, "terminations"):
        return Trajectory(
            episode.observations,
            episode.actions,
            bool(np.any(episode.terminations[-1:])),
            episode.rewards,
            getattr(episode, "id", None),
            success_in(getattr(episode, "infos", None) or {}),
        )
    if not all(hasattr(episode, name) for name in ("obs", "acts", "terminal")):
        raise InputError(
            f"item {number} is a {type(episode).__name__}: give a path, a data frame, a Minari "
            "dataset, or trajectories that have obs, acts and terminal"
        )
    obs = episode.obs.unwrap() if hasattr(episode.obs, "unwrap") else episode.obs
    return Trajectory(obs, episode.acts, episode.terminal, getattr(episode, "rews", None))


def success_in(*records: Mapping[str, Any]) -> bool | None:
    """Whether any frame reports success, or None if none of the records has such a flag."""
    flags = [record[key] for record in records for key in SUCCESS_KEYS if key in record]
    return any(np.any(flag) for flag in flags) if flags else None
