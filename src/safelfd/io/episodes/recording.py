"""What the readers of data sets share: the table that they return, and checks of their files."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError, warn
from safelfd.io.files import read_text
from safelfd.io.tables import InputTable
from safelfd.model.episodes import refuse_several_tasks
from safelfd.model.labels import Labels

_LFS = b"version https://git-lfs"
_MALFORMED = OSError, LookupError, ValueError, TypeError, AttributeError, RecursionError


@dataclass(frozen=True, eq=False)
class Recording(InputTable):
    """A data set as a log: `episode, step, state_*, action_*`, and where they are known
    `terminated, outcome, task, demonstrator, reward`.

    `groups` gives the columns that each of the data set's own keys became.
    """

    format: str = "table"
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame, format: str, **more: Any) -> "Recording":
        optional = {"terminated", "task", "demonstrator", "reward"} & set(frame.columns)
        return cls(name, frame, np.arange(frame.height), used=optional, format=format, **more)

    def locate(self, row: int) -> str:
        episode, step = (self.frame[column][int(row)] for column in ("episode", "step"))
        return f"{self.name}, episode {episode}, frame {step}"

    def of_one_task(self) -> "Recording":
        """Without the task column, which must not tell the episodes apart."""
        if "task" not in self.frame.columns:
            return self
        refuse_several_tasks(self.name, self.frame["task"].unique(maintain_order=True))
        return replace(self, frame=self.frame.drop("task"))


def is_image(shape: Sequence[int]) -> bool:
    """Whether one frame's array is a picture, a depth map or a point cloud.

    A small grid of symbols, such as MiniGrid's 7 × 7 × 3, is not.
    """
    picture = len(shape) >= 3 and sum(side >= 8 for side in shape) >= 2
    return picture or (len(shape) >= 2 and math.prod(shape) >= 1024)


def note_images(name: str, keys: Iterable[str]) -> None:
    if skipped := Labels(dict.fromkeys(keys)):
        warn(f"{name}: images and videos were skipped, so nothing sees them: {skipped.preview()}")


def missing_episodes(name: str, ids: Sequence[Any], cause: str = "") -> InputError:
    """The error for episodes that the metadata lists and the files lack."""
    return InputError(
        f"{name}: its metadata lists {len(ids):,} episode{'s' * (len(ids) > 1)} that its files "
        f"lack ({Labels(ids).preview()}){cause and f', as {cause}'}: if the download is partial, "
        "finish it, or leave these out (--exclude, --episodes)"
    )


def refuse_pointer(path: Path) -> None:
    """Raise if Git LFS left a pointer in place of the file."""
    with opening(path), path.open("rb") as file:
        pointer = file.read(len(_LFS)) == _LFS
    if pointer:
        raise InputError(
            f"{path} is a Git LFS pointer, not the data: run `git lfs pull` in its repository"
        )


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Name the file if a library cannot read it, or it lacks a part that its format requires."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} is missing: if the download is partial, finish it") from None
    except (*_MALFORMED, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        reason = f"it lacks {reason}" if isinstance(error, KeyError) else reason
        raise InputError(
            f"cannot read {path} ({reason}): it is damaged or partly downloaded; get it again"
        ) from None


def read_json(path: Path) -> dict[str, Any]:
    refuse_pointer(path)
    with opening(path):
        return dict(json.loads(read_text(path)))
