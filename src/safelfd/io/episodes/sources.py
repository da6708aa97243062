"""Telling what a source of episodes is, and opening it as one table."""

import glob
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.episodes import lerobot
from safelfd.io.episodes.lerobot_meta import INFO
from safelfd.io.episodes.recording import Recording, refuse_pointer
from safelfd.io.episodes.selection import Selection
from safelfd.io.tables import InputTable, Source, read_table
from safelfd.io.trajectories import Trajectory, trajectory_log
from safelfd.model.episodes import Episodes


@dataclass(frozen=True)
class Request:
    """What to read. `episode` names a table's column of episodes, and `hints` its other columns."""

    selection: Selection
    episode: str = "episode"
    hints: Sequence[str] = ("state", "action")
    wanted: lerobot.Wanted = lambda key, columns: True


def steps_source(source: Source) -> Source:
    """One table for a data set, several files or trajectories; any other source as it is.

    A data set of several tasks is refused, as the caller would pool them.
    """
    if isinstance(source, InputTable):
        return source
    table = open_source(source, Request(Selection()))
    return table.of_one_task() if isinstance(table, Recording) else table


def open_source(source: Source, request: Request) -> Source:
    """The selected episodes as an `InputTable`. One table with no selection is left as it is."""
    if isinstance(source, InputTable):
        return _selected(source, request)
    if isinstance(source, Episodes):
        return _selected(_as_recording(source), request)
    if isinstance(source, str | os.PathLike):
        return _open_paths(os.fspath(source), _matches(source), request)
    if isinstance(source, Mapping | pl.LazyFrame) or hasattr(source, "columns"):
        return _selected(source, request)
    minari_set = hasattr(source, "iterate_episodes")
    items = source.iterate_episodes() if minari_set else source
    items = list(items) if isinstance(items, Iterable) and not hasattr(items, "acts") else [items]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        paths = [path for item in items for path in _matches(item)]
        return _open_paths(os.fspath(items[0]) + " and others" * (len(items) > 1), paths, request)
    frame = trajectory_log(items)
    return _selected(
        Recording.of("the episodes", frame, "minari" if minari_set else "table"), request
    )


def _matches(source: str | os.PathLike[str]) -> list[Path]:
    """The path itself, or the paths that match it as a pattern."""
    text = os.fspath(source)
    if os.path.lexists(text) or not set("*?[") & set(text):
        return [Path(text)]
    if not (found := glob.glob(os.path.expanduser(text), recursive=True)):  # noqa: PTH111, PTH207
        raise InputError(f"no file matches {text}: check the pattern")
    return sorted(map(Path, found))


def _open_paths(name: str, paths: list[Path], request: Request) -> Source:
    path, selection = paths[0], request.selection
    if all(map(lerobot.is_data_file, paths)):
        return lerobot.read_lerobot(name, paths, selection, request.wanted)
    if len(paths) > 1 or Path(name) != path:
        return _selected(_joined(name, paths, request), request)
    if not (path.is_dir() or (path.suffix.lower() in (".hdf5", ".h5") and path.is_file())):
        if path.is_file():
            refuse_pointer(path)
        return _selected(name, request)
    from safelfd.io.episodes import minari, robomimic  # They load h5py, which no table needs.

    if path.is_file():
        if path.name != "main_data.hdf5" or not minari.data_folder(path.parent):
            return robomimic.read_robomimic(name, selection)
        path = path.parent
    if (path / INFO).is_file():
        return lerobot.read_lerobot(name, paths, selection, request.wanted)
    if data := minari.data_folder(path):
        return minari.read_minari(name, data, selection)
    if any((path / part).is_dir() for part in ("data", "meta", "videos")):
        raise InputError(
            f"{name} has neither LeRobot's {INFO} nor Minari's data/metadata.json: if the download "
            "is partial, finish it"
        )
    raise InputError(
        f"{name} is a folder but no LeRobot or Minari data set: give a file, or a pattern such as "
        f"'{path / '*.csv'}'"
    )


@dataclass(frozen=True, eq=False)
class _Joined(Recording):
    """Several tables as one. A row is located in the file that it came from."""

    parts: Sequence[InputTable] = ()

    def locate(self, row: int) -> str:
        line = int(self.lines[row])
        for part in self.parts:
            if line < len(part):
                break
            line -= len(part)
        return part.locate(line)


def _joined(name: str, paths: list[Path], request: Request) -> InputTable:
    """The files' episodes. Where ids clash or are absent, the files' names tell them apart."""
    parts = [open_source(path, replace(request, selection=Selection())) for path in paths]
    hints = (*request.hints, request.episode)
    parts = [p if isinstance(p, InputTable) else read_table(p, (), hints=hints) for p in parts]
    first = parts[0]
    for part in parts:
        if part.separator != first.separator or part.others(*first.frame.columns):
            raise InputError(f"{part.name} is not laid out like {first.name}: make them agree")
    base = os.path.commonpath([path.absolute().parent for path in paths])
    stems = [path.absolute().relative_to(base).with_suffix("").as_posix() for path in paths]
    if len(set(stems)) < len(stems):
        raise InputError(f"{name} has two files that differ only in their suffix, if at all")
    frames = [
        pl.DataFrame([part[column].alias(column) for column in first.frame.columns])
        for part in parts
    ]
    if request.episode not in first:
        frames = [
            f.with_columns(pl.lit(s).alias(request.episode))
            for f, s in zip(frames, stems, strict=True)
        ]
    else:
        column = first[request.episode].name
        ids = [set(part.distinct(column)[1]) for part in parts]
        if len(set().union(*ids)) < sum(map(len, ids)):
            frames = [
                frame.with_columns(
                    (pl.lit(f"{stem}/") + pl.col(column).cast(pl.String)).alias(column)
                )
                for frame, stem in zip(frames, stems, strict=True)
            ]
    frame, groups = pl.concat(frames, how="vertical_relaxed"), getattr(first, "groups", {})
    layout = {"separator": first.separator, "marks": first.marks.union(*(p.marks for p in parts))}
    return _Joined.of(name, frame, "table", parts=parts, groups=groups, **layout)


def _selected(source: Source, request: Request) -> Source:
    """The selected rows of a table. A mask is a column of true and false."""
    if not (selection := request.selection):
        return source
    table = source
    if not isinstance(source, InputTable):
        table = read_table(source, (request.episode,), name="the log", hints=request.hints)
    episode, ids = table.episodes(request.episode)
    masks = {}
    if selection.mask is not None:
        masks[selection.mask] = {ids[i] for i in np.unique(episode[table.flags(selection.mask)])}
    chosen = selection.chosen(table.name, ids, table.episode_labels("task", episode), masks)
    kept = np.isin(episode, [ids.position(label, "episode") for label in chosen])
    return table if kept.all() else table.take(np.flatnonzero(kept))


def _as_recording(episodes: Episodes) -> Recording:
    """The inverse of `read_episodes`."""
    states, actions = (
        [name if name.split("_")[0].split("=")[0] == role else f"{role}_{name}" for name in names]
        for role, names in (("state", episodes.state_names), ("action", episodes.action_names))
    )
    ended = np.zeros(len(episodes), bool) if episodes.terminated is None else episodes.terminated
    frame = trajectory_log(
        Trajectory(
            e.states if e.final_state is None else np.vstack([e.states, e.final_state]),
            e.actions,
            ended[i],
            id=e.id,
            succeeded=bool(episodes.succeeded[i]) if episodes.labelled[i] else None,
        )
        for i, e in enumerate(episodes)
    )
    numbered = [name for name in frame.columns if name.startswith(("state", "action"))]
    frame = frame.rename(dict(zip(numbered, states + actions, strict=True)))
    if episodes.terminated is None:
        frame = frame.drop("terminated")
    for column, labels in ("task", episodes.tasks), ("demonstrator", episodes.operators):
        if labels:
            each = pl.col("episode").replace_strict(list(episodes.ids), list(labels))
            frame = frame.with_columns(each.alias(column))
    return Recording.of(episodes.source, frame, episodes.format)
