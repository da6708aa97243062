"""LeRobot's Parquet files of frames, as a log.

`observation.*` and any other vector of real numbers are the state, and `action` or `action.*` the
action. `next.success` and `next.done` are per frame, and hold for an episode if any frame has them.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError, warn
from safelfd.io.delimited import check_size
from safelfd.io.episodes.lerobot_meta import INFO, Metadata, read_metadata
from safelfd.io.episodes.recording import (
    Recording,
    is_image,
    missing_episodes,
    note_images,
    opening,
    refuse_pointer,
)
from safelfd.io.episodes.selection import Selection
from safelfd.model.labels import Labels

#: Whether to load one of the data set's keys, given the columns that it would become.
Wanted = Callable[[str, Sequence[str]], bool]

#: Transposing this many rows at a time stays in the cache, and is several times faster.
_BLOCK = 1024
_ROLES = {
    "episode": ("episode_index",),
    "step": ("frame_index",),
    "outcome": ("next.success", "success", "is_success", "next.is_success", "episode_success"),
    "terminated": ("next.done", "done", "is_terminal"),
    "truncated": ("next.truncated", "truncated"),
    "reward": ("next.reward", "reward"),
    "demonstrator": ("demonstrator", "operator", "operator_id"),
}
_BOOKKEEPING = re.compile(
    r"(.*[._])?(index|indices|timestamps?|time|is_first|is_last)([._].*)?"
    r"|observation\.(language|subtask).*|action\.token.*|next\..*|task"
)
_ROLE_OF_KEY = re.compile(r"(?:(actions?)|(?:observations?\.)?state|observations?)(?:\.(.+))?")


@dataclass(frozen=True)
class _Part:
    """A data file, with the number of frames and the task indices of each episode in it."""

    path: Path
    frames: dict[int, int]
    tasks: dict[int, list[int]]


def is_data_file(path: Path) -> bool:
    """Whether this is one of LeRobot's Parquet files of frames."""
    if path.suffix != ".parquet" or not path.is_file():
        return False
    refuse_pointer(path)
    try:
        keys = _scan(path).collect_schema().names()
    except (OSError, pl.exceptions.PolarsError):
        return False  # The reader of tables says what is wrong with it.
    return {"episode_index", "frame_index"} <= set(keys) and "episode" not in keys


def read_lerobot(name: str, paths: list[Path], selection: Selection, wanted: Wanted) -> Recording:
    """The selected episodes of a folder, or of some of its data files."""
    whole = paths[0].is_dir()
    folders = paths if whole else paths[0].absolute().parents[:3]
    root = next((folder for folder in folders if (folder / INFO).is_file()), None)
    meta = read_metadata(root) if root else Metadata()
    parts, faults = _index(meta.files if whole else paths)
    found = {number: part for part in parts for number in part.frames}
    listed = list(meta.episodes) if whole and meta.episodes else sorted(found)
    if faults and not (whole and meta.episodes):
        raise faults[0]
    tasks = {number: _task(meta, number, found.get(number)) for number in listed}
    by_index = {str(index): text for index, text in meta.tasks.items()}
    selection = replace(selection, task=by_index.get(str(selection.task), selection.task))
    chosen: list[Any] = selection.chosen(name, listed, list(tasks.values()), meta.splits)
    if absent := [number for number in chosen if number not in found]:
        raise faults[0] if faults else missing_episodes(name, absent)
    _note_mismatches(name, meta, parts, listed, chosen)
    frame, groups = _load(name, meta, parts, chosen, wanted)
    if any(tasks.values()):
        kinds = pl.Enum([*dict.fromkeys(filter(None, tasks.values()))])
        each = pl.col("episode").replace_strict(tasks, return_dtype=kinds)
        frame = frame.with_columns(task=each)
    return Recording.of(name, _with_endings(frame), "lerobot", groups=groups)


def _scan(path: Path) -> pl.LazyFrame:
    """Matrices are stored under an extension type, which is dropped."""
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    return scan.select(pl.all().ext.storage())


def _index(paths: Iterable[Path]) -> tuple[list[_Part], list[InputError]]:
    """The files that are there, and why the others among them cannot be read."""
    parts, faults = [], []
    for path in filter(Path.exists, paths):
        try:
            refuse_pointer(path)
            with opening(path):
                rows = _scan(path).select("^(episode|task)_index$").collect()
                episode = _matrix(rows["episode_index"])[:, 0].astype(np.int64)
                task = _matrix(rows["task_index"])[:, 0] if "task_index" in rows else None
        except InputError as error:
            faults.append(error)
            continue
        frames = dict(
            zip(*(a.tolist() for a in np.unique(episode, return_counts=True)), strict=True)
        )
        pairs = pl.DataFrame({"episode": episode, "task": task}).drop_nulls().unique()
        tasks = dict(pairs.group_by("episode").agg(pl.col("task").sort()).iter_rows())
        parts.append(_Part(path, frames, tasks))
    return parts, faults


def _task(meta: Metadata, number: int, part: _Part | None) -> str | None:
    """An episode's task; its tasks joined, if it has several."""
    indices = part.tasks.get(number, []) if part else []
    texts = [meta.tasks[index] for index in indices if index in meta.tasks]
    listed = meta.episodes.get(number, {}).get("tasks") or [f"task {i}" for i in indices]
    return "; ".join(texts or ([listed] if isinstance(listed, str) else map(str, listed))) or None


def _note_mismatches(
    name: str, meta: Metadata, parts: list[_Part], listed: list[int], chosen: list[int]
) -> None:
    frames: dict[int, int] = {}
    for part in parts:
        frames |= {number: frames.get(number, 0) + n for number, n in part.frames.items()}
    if extra := Labels(sorted(frames.keys() - set(listed))):
        warn(f"{name}: episodes that its metadata does not list were skipped: {extra.preview()}")
    stated = {number: meta.episodes.get(number, {}).get("length") for number in chosen}
    if wrong := Labels(number for number, n in stated.items() if n not in (None, frames[number])):
        warn(f"{name}: these episodes' lengths differ from its metadata's: {wrong.preview()}")


def _load(
    name: str, meta: Metadata, parts: list[_Part], chosen: list[int], wanted: Wanted
) -> tuple[pl.DataFrame, dict[str, list[str]]]:
    """The chosen episodes' frames with a column for each number, and each key's columns."""
    keep = set(chosen)
    parts = [part for part in parts if keep & part.frames.keys()]
    with opening(parts[0].path):
        groups = _groups(name, meta, _scan(parts[0].path))
    groups = {key: columns for key, columns in groups.items() if wanted(key, columns)}
    height = sum(n for part in parts for number, n in part.frames.items() if number in keep)
    check_size(name, height, sum(map(len, groups.values())))
    frames = []
    for part in parts:
        with opening(part.path):
            rows = _scan(part.path).select(*groups).collect()
            if not keep >= part.frames.keys():
                rows = rows.filter(np.isin(_matrix(rows["episode_index"])[:, 0], chosen))
            frames.append(pl.DataFrame([c for k in groups for c in _split(rows[k], groups[k])]))
    with opening(parts[0].path.parent):
        return pl.concat(frames, how="vertical_relaxed"), groups


def _groups(name: str, meta: Metadata, scan: pl.LazyFrame) -> dict[str, list[str]]:
    """The log's columns for each of the file's keys that is of use."""
    schema = scan.collect_schema()
    images = [
        key
        for key, feature in meta.features.items()
        if feature.get("dtype") in ("image", "video") or is_image(feature.get("shape") or ())
    ]
    images += [key for key in schema if key.startswith("observation.image")]
    images = [key for key in images if not _is_vector(schema.get(key))]
    note_images(name, images)
    taken = {next((k for k in keys if k in schema), ""): role for role, keys in _ROLES.items()}
    groups = {key: [role] for key, role in taken.items() if key}
    usable = [k for k in schema if k not in (*groups, *images) and not _BOOKKEEPING.fullmatch(k)]
    skipped = []
    for column in scan.select(*usable).head(1).collect():
        key, role, values = column.name, _ROLE_OF_KEY.fullmatch(column.name), _flat(column)
        numeric = values.dtype.is_numeric() or values.dtype == pl.Boolean
        if numeric and (role or (len(values) > 1 and values.dtype.is_float())):
            prefix = "action" if role and role[1] else "state"
            prefix += f"_{part}" if (part := role[2] if role else key) else ""
            names = _names(meta.features.get(key, {}).get("names"), len(values))
            alone = part and len(values) == 1
            groups[key] = [prefix] if alone else [f"{prefix}_{joint}" for joint in names]
        elif not column.dtype.is_nested() and key not in _ROLES and column.dtype != pl.Binary:
            groups[key] = [key]
        else:
            skipped.append(key)
    if skipped:
        warn(f"{name}: these columns were not used: {Labels(skipped).preview()}")
    return groups


def _is_vector(dtype: Any) -> bool:
    """True of an embedding, even one that is named like an image."""
    return isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_float()


def _names(stated: Any, width: int) -> Sequence[Any]:
    """Joint names, from a list, nested lists or lists in a dictionary; or else numbers."""

    def leaves(node: Any) -> list[str]:
        if isinstance(node, dict):
            positions = all(isinstance(value, int) for value in node.values())
            node = sorted(node, key=node.__getitem__) if positions else list(node.values())
        return [n for part in node for n in leaves(part)] if isinstance(node, list) else [str(node)]

    names = leaves(stated or [])
    return names if len(set(names)) == len(names) == width else range(width)


def _flat(column: pl.Series) -> pl.Series:
    while isinstance(column.dtype, pl.List | pl.Array):
        column = column.explode()
    return column


def _matrix(column: pl.Series) -> Any:
    """One row a frame."""
    ragged = isinstance(column.dtype, pl.List) and column.list.len().n_unique() > 1
    if ragged or (column.dtype.is_nested() and column.has_nulls()):
        raise ValueError(f"{column.name} is not of one length in every frame")
    return _flat(column).to_numpy().reshape(len(column), -1 if len(column) else 1)


def _split(column: pl.Series, names: list[str]) -> list[pl.Series]:
    if not column.dtype.is_nested():
        return [column.alias(names[0])]
    if (values := _matrix(column)).shape[1] != len(names):
        raise ValueError(f"{column.name} has {values.shape[1]} numbers, not {len(names)}")
    columns = np.empty(values.shape[::-1], values.dtype)
    for row in range(0, len(values), _BLOCK):
        columns[:, row : row + _BLOCK] = values[row : row + _BLOCK].T
    return list(map(pl.Series, names, columns))


def _with_endings(frame: pl.DataFrame) -> pl.DataFrame:
    """Flags of frames as the episode's: its outcome in every row, its end in the last."""
    said = {role: pl.col(role).cast(pl.Boolean).any().over("episode") for role in _ROLES}
    if "step" not in frame:
        frame = frame.with_columns(step=pl.int_range(pl.len()).over("episode"))
    if "outcome" in frame and frame["outcome"].dtype != pl.String:
        known = pl.col("outcome").is_not_null().any().over("episode")
        frame = frame.with_columns(outcome=pl.when(known).then(said["outcome"]))
    if "terminated" in frame:
        ended = said["terminated"] & (pl.col("step") == pl.col("step").max().over("episode"))
        cut = said["truncated"] if "truncated" in frame else pl.lit(False)
        frame = frame.with_columns(terminated=ended & ~cut)
    return frame.drop("truncated", strict=False)
