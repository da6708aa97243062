"""robomimic's HDF5 files.

`data/demo_N` holds `actions`, `rewards`, `dones`, `obs/KEY` and `next_obs/KEY`, and `mask/NAME`
lists the demos of a split or of an operator.
"""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import polars as pl

from safelfd.errors import InputError, warn
from safelfd.io.episodes.recording import (
    Recording,
    is_image,
    missing_episodes,
    note_images,
    opening,
    refuse_pointer,
)
from safelfd.io.episodes.selection import Selection
from safelfd.io.spelling import vocabulary
from safelfd.io.trajectories import Trajectory, success_in, trajectory_log

_SPLIT = re.compile(r"(.*_)?(train|valid|val|test|\d+_(percent|demos))")
_CLOCK = re.compile(r"(.*[_/])?(time|timestamps?|timesteps?|index)([_/].*)?")
_ROBOSUITE = 1  # The `type` in `env_args`.


def read_robomimic(name: str, selection: Selection) -> Recording:
    """The selected demos of a file."""
    refuse_pointer(path := Path(name))
    with opening(path), h5py.File(path, "r", locking=False) as file:
        data = file.get("data")
        if not isinstance(data, h5py.Group):
            raise InputError(
                f"{name} is not in robomimic's layout, data/demo_N/actions: convert it to that, "
                "or to a table"
            )
        masks = {key: set(ids.asstr()[()]) for key, ids in _datasets(file.get("mask", {})).items()}
        demos = {key: group for key, group in data.items() if isinstance(group, h5py.Group)}
        ids = list(map(str, vocabulary({*demos}.union(*masks.values()))))
        tasks = {key: _task(group) for key, group in demos.items()}
        chosen: list[Any] = selection.chosen(name, ids, [tasks.get(key) for key in ids], masks)
        if absent := [key for key in chosen if key not in demos]:
            raise missing_episodes(name, absent)
        robosuite = json.loads(data.attrs.get("env_args", "{}")).get("type") == _ROBOSUITE
        outcomes = _outcomes(name, demos, robosuite)
        frame = trajectory_log(_trajectories(name, {k: demos[k] for k in chosen}, outcomes))
        if not any("dones" in demos[key] for key in chosen):
            frame = frame.drop("terminated")
    for column, labels in ("task", tasks), ("demonstrator", _operators(masks)):
        if any(labels.values()):
            each = pl.col("episode").replace_strict(labels, default=None, return_dtype=pl.String)
            frame = frame.with_columns(each.alias(column))
    return Recording.of(name, frame, "robomimic")


def _trajectories(
    name: str, demos: Mapping[str, h5py.Group], outcomes: Mapping[str, bool | None]
) -> Iterator[Trajectory]:
    images = []
    for key, demo in demos.items():
        if not isinstance(demo.get("actions"), h5py.Dataset):
            raise InputError(f"{name}: {key} has no actions: leave it out (--exclude)")
        stored, following = (_datasets(demo.get(part, {})) for part in ("obs", "next_obs"))
        pictures = [k for k, values in stored.items() if _is_picture(k, values)]
        images += pictures
        obs = {
            k: values[()]
            for k, values in stored.items()
            if k not in pictures and values.dtype.kind in "biuf" and not _CLOCK.fullmatch(k)
        }
        if obs and obs.keys() <= following.keys():
            obs = {k: np.concatenate([values, following[k][-1:]]) for k, values in obs.items()}
        states = demo.get("states")
        if not obs and isinstance(states, h5py.Dataset) and states.size:
            warn(f"{name} has no observations but images, if any: the simulator's states are used")
            obs = states[()]
        ended = "dones" in demo and bool(np.any(demo["dones"][-1:]))
        rewards = demo["rewards"][()] if "rewards" in demo else None
        yield Trajectory(obs, demo["actions"][()], ended, rewards, key, outcomes[key])
    note_images(name, (f"obs/{key}" for key in images))


def _datasets(group: Mapping[str, Any]) -> dict[str, h5py.Dataset]:
    """The arrays at any depth under a group, by their paths."""
    found: dict[str, h5py.Dataset] = {}
    for key, node in group.items():
        if isinstance(node, h5py.Group):
            found |= {f"{key}/{inner}": values for inner, values in _datasets(node).items()}
        else:
            found[key] = node
    return found


def _is_picture(key: str, values: h5py.Dataset) -> bool:
    named = values.ndim > 2 and re.search("image|rgb|depth", key) is not None
    return named or values.ndim > 3 or is_image(values.shape[1:])


def _task(demo: h5py.Group) -> str | None:
    """The instruction that robosuite records with a demo."""
    meta = json.loads(demo.attrs.get("ep_meta", "{}"))
    return meta.get("lang") or None if isinstance(meta, dict) else None


def _outcomes(name: str, demos: Mapping[str, Any], robosuite: bool) -> dict[str, bool | None]:
    """Success by a flag, or else by rewards that reach 1 on success and never otherwise.

    Those are robosuite's rewards, shaped or not, and sparse ones: 0 at first, and only 0 or 1.
    """
    flags = {key: success_in(demo, demo.attrs) for key, demo in demos.items()}
    rewards = {key: np.ravel(demo["rewards"]) for key, demo in demos.items() if "rewards" in demo}
    if not rewards or any(flag is not None for flag in flags.values()):
        return flags
    every, initial = (np.concatenate([r[:n] for r in rewards.values()]) for n in (None, 1))
    sparse = np.isin(every, (0, 1)).all() and not initial.all()
    if every.max(initial=0) != 1 or not (sparse or robosuite):
        warn(f"{name}: its rewards do not show which demos succeeded, so none has an outcome")
        return flags
    return flags | {key: bool((own == 1).any()) for key, own in rewards.items()}


def _operators(masks: Mapping[str, set[str]]) -> dict[str, str]:
    """Each demo's operator: the finest masks, other than splits, if they do not overlap."""
    groups = {key: ids for key, ids in masks.items() if ids and not _SPLIT.fullmatch(key)}
    named = {key: ids for key, ids in groups.items() if "operator" in key}
    groups = named or groups
    finest = {key: ids for key, ids in groups.items() if not any(o < ids for o in groups.values())}
    operators = {demo: key for key, ids in finest.items() for demo in ids}
    disjoint = len(operators) == sum(map(len, finest.values()))
    return operators if disjoint and (named or len(finest) > 1) else {}
