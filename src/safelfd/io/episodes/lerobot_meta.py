"""What a LeRobot folder's `meta` says: its version, its episodes, their tasks and their files."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from safelfd.errors import InputError
from safelfd.io.episodes.recording import opening, read_json, refuse_pointer
from safelfd.io.files import read_text

INFO = Path("meta/info.json")
_FIELD = re.compile(r"\{(\w+)(?::0?(\d{1,2})?d)?\}")
_MAX_EPISODES = 10_000_000


@dataclass(frozen=True)
class Metadata:
    """Empty for data files that come with no `meta`.

    Attributes:
        features: each column's `dtype`, `shape` and `names`.
        episodes: each listed episode's record, which may have its `length` and `tasks`.
        tasks: the text of each `task_index`.
        splits: the episodes of each split.
        files: the data files that should hold the episodes.
    """

    features: dict[str, dict[str, Any]] = field(default_factory=dict)
    episodes: dict[int, dict[str, Any]] = field(default_factory=dict)
    tasks: dict[int, str] = field(default_factory=dict)
    splits: dict[str, range] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)


def read_metadata(root: Path) -> Metadata:
    """The metadata of a folder of version 2.0, 2.1 or 3."""
    info = read_json(root / INFO)
    version = info.get("codebase_version")
    if not re.fullmatch(r"v?(2\.[01]|3(\.0)?)", str(version)):
        raise InputError(
            f"{root / INFO} has the unknown codebase_version {version!r}: LeRobot's v2.0, v2.1 and "
            "v3.0 are read; convert it to one with LeRobot's scripts"
        )
    with opening(root / INFO):
        pattern = info["data_path"]
        if Path(pattern).is_absolute() or ".." in Path(pattern).parts:
            raise InputError(f"{root / INFO}: data_path is {pattern!r}: keep it inside the folder")
        listed = _records(root, "episodes.jsonl", "episodes/*/*.parquet")
        episodes = {int(record["episode_index"]): record for record in listed}
        # A download can lack some of the files that list the episodes, too.
        if len(episodes) < (total := min(info.get("total_episodes", 0), _MAX_EPISODES)):
            episodes = {number: {} for number in range(total)} | episodes
        if episodes and "{episode_index" in pattern:
            size = max(info.get("chunks_size", 1000), 1)
            files = [root / _filled(pattern, number, number // size) for number in episodes]
        else:
            files = sorted(root.glob(_FIELD.sub("*", pattern)))
        spans = {k: re.fullmatch(r"(\d+):(\d+)", str(v)) for k, v in info.get("splits", {}).items()}
        return Metadata(
            {key: dict(feature) for key, feature in info.get("features", {}).items()},
            dict(sorted(episodes.items())),
            dict(map(_task, _records(root, "tasks.jsonl", "tasks.parquet"))),
            {key: range(int(span[1]), int(span[2])) for key, span in spans.items() if span},
            files,
        )


def _filled(pattern: str, episode: int, chunk: int) -> str:
    """`str.format` is not used, as it would evaluate whatever else the file put in braces."""
    return _FIELD.sub(
        lambda part: str(chunk if "chunk" in part[1] else episode).zfill(int(part[2] or 0)), pattern
    )


def _records(root: Path, lines: str, parquet: str) -> list[dict[str, Any]]:
    """The rows of version 2's JSON lines or version 3's Parquet files, without their statistics."""
    records = []
    for path in sorted((root / "meta").glob(parquet)) or (root / "meta").glob(lines):
        refuse_pointer(path)
        with opening(path):
            if path.suffix == ".jsonl":
                records += [json.loads(row) for row in read_text(path).split("\n") if row.strip()]
            else:
                scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
                records += scan.select(pl.exclude("^.*/.*$")).collect().to_dicts()
    return records


def _task(record: dict[str, Any]) -> tuple[int, str]:
    """Version 3 keeps the text in pandas' index, which has had no name and the name `task`."""
    text = record.get("task", record.get("__index_level_0__", record["task_index"]))
    return int(record["task_index"]), str(text)
