"""Minari's folders, in each of its storage formats: HDF5, Arrow and Parquet.

`data/metadata.json` states the spaces and the number of episodes. An episode has T + 1
observations and T actions, and `infos` may say in which frames the task was achieved.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.episodes.recording import (
    Recording,
    is_image,
    missing_episodes,
    note_images,
    opening,
    read_json,
    refuse_pointer,
)
from safelfd.io.episodes.selection import Selection
from safelfd.io.trajectories import SUCCESS_KEYS, Trajectory, success_in, trajectory_log


def data_folder(folder: Path) -> Path | None:
    """The folder that has Minari's metadata, if this is a Minari dataset."""
    return next((f for f in (folder / "data", folder) if (f / "metadata.json").is_file()), None)


def read_minari(name: str, data: Path, selection: Selection) -> Recording:
    """The selected episodes of the dataset whose metadata is in the folder `data`."""
    metadata = read_json(data / "metadata.json")
    storage = metadata.get("data_format", "hdf5")
    if storage not in ("hdf5", "arrow", "parquet"):
        raise InputError(f"{name} is stored as {storage!r}: only hdf5, arrow and parquet are read")
    if {"observation_space", "action_space"} - set(metadata):
        raise InputError(f"{name} does not state its spaces: save it again with Minari")
    with opening(data / "metadata.json"):
        spaces = _Spaces(*(json.loads(metadata[f"{k}_space"]) for k in ("observation", "action")))
        ids = selection.chosen(name, range(min(metadata["total_episodes"], 10**7)))
    read = _from_hdf5 if storage == "hdf5" else _from_arrow
    frame = trajectory_log(read(name, data, ids, spaces))
    note_images(name, spaces.images)
    return Recording.of(name, frame, "minari")


class _Spaces:
    """Reads stored values as their spaces describe them, and gathers the images' keys."""

    def __init__(self, observation: dict[str, Any], action: dict[str, Any]) -> None:
        self.observation, self.action = observation, action
        self.images: list[str] = []

    def decoded(self, stored: Any, space: dict[str, Any], key: str) -> Any:
        """Nested dictionaries of arrays, from an HDF5 node or a Polars series."""
        hdf5 = not isinstance(stored, pl.Series)
        if space["type"] in ("Dict", "Tuple"):
            parts = space["subspaces"]
            parts = parts if isinstance(parts, dict) else {str(i): p for i, p in enumerate(parts)}
            if not hdf5:
                children = {part: stored.struct.field(part) for part in parts}
            elif space["type"] == "Tuple":
                children = {part: stored[f"_index_{part}"] for part in parts}
            else:
                children = dict(stored)
            return {k: self.decoded(child, parts[k], f"{key}/{k}") for k, child in children.items()}
        if is_image(space.get("shape", ())):
            self.images.append(key)
            return {}
        if space["type"] == "Text":
            return np.array(stored.asstr()[()] if hdf5 else stored.to_list(), dtype=str)
        values = stored[()] if hdf5 else stored.to_numpy()
        return values.reshape(len(values), *space.get("shape", values.shape[1:]))


def _from_hdf5(name: str, data: Path, ids: list[Any], spaces: _Spaces) -> Iterator[Trajectory]:
    refuse_pointer(path := data / "main_data.hdf5")
    with opening(path), h5py.File(path, "r", locking=False) as file:
        if absent := [number for number in ids if f"episode_{number}" not in file]:
            raise missing_episodes(name, absent)
        for number in ids:
            episode = file[f"episode_{number}"]
            yield Trajectory(
                spaces.decoded(episode["observations"], spaces.observation, "observations"),
                spaces.decoded(episode["actions"], spaces.action, "actions"),
                bool(np.any(episode["terminations"][-1:])),
                episode["rewards"][()],
                number,
                success_in(episode.get("infos", {}), episode.attrs),
            )


def _from_arrow(name: str, data: Path, ids: list[Any], spaces: _Spaces) -> Iterator[Trajectory]:
    """Each episode has a folder, and its last row is padding but for the observation."""
    files = {number: sorted((data / str(number)).glob("part-*")) for number in ids}
    if absent := [number for number in ids if not files[number]]:
        raise missing_episodes(name, absent)
    for number, paths in files.items():
        with opening(paths[0]):
            rows = pl.concat(map(_read_part, paths))
            steps, infos = rows.head(-1), _flags(rows.get_column("infos", default=None))
            own = paths[0].with_name("metadata.json")
            yield Trajectory(
                spaces.decoded(rows["observations"], spaces.observation, "observations"),
                spaces.decoded(steps["actions"], spaces.action, "actions"),
                steps["terminations"].tail(1).any(),
                steps["rewards"].to_numpy(),
                number,
                success_in(infos, read_json(own) if own.is_file() else {}),
            )


def _read_part(path: Path) -> pl.DataFrame:
    refuse_pointer(path)
    with path.open("rb") as file:
        return pl.read_parquet(file) if path.suffix == ".parquet" else pl.read_ipc(file)


def _flags(infos: pl.Series | None) -> Mapping[str, Any]:
    keys = () if infos is None else set(infos.struct.fields) & set(SUCCESS_KEYS)
    return {key: infos.struct.field(key).to_numpy() for key in keys}  # type: ignore[union-attr]
