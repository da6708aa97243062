"""Choosing some of a data set's episodes: by id, by task or by mask."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Label
from safelfd.model.labels import Labels

#: The `task` that pools every task.
POOLED = "all"

Ids = str | Iterable[Label]


@dataclass(frozen=True)
class Selection:
    """Which episodes to read; see `read_episodes`."""

    episodes: Ids | None = None
    exclude: Ids | None = None
    task: Label | None = None
    mask: str | None = None

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    @property
    def pooled(self) -> bool:
        return self.task == POOLED

    def chosen(
        self,
        name: str,
        ids: Sequence[Label],
        tasks: Sequence[Label | None] | None = None,
        masks: Mapping[str, Collection[Label]] | None = None,
    ) -> list[Label]:
        """The selected ids, given each episode's task and each mask's ids."""
        ids = Labels(ids)
        if not ids:
            raise InputError(f"{name} has no episodes: record at least one")
        keep = np.ones(len(ids), dtype=bool)
        if self.episodes is not None:
            keep &= _named(name, ids, self.episodes)
        if self.exclude is not None:
            keep &= ~_named(name, ids, self.exclude)
        if self.task is not None and not self.pooled:
            task = _task(name, str(self.task), tasks or ())
            keep &= [str(own) == task for own in tasks or ()]
        if self.mask is not None:
            if self.mask not in (masks := masks or {}):
                known = f"use one of {Labels(masks).preview(30)}" if masks else "it has none"
                raise InputError(f"{name} has no mask {self.mask!r}: {known}")
            keep &= [label in masks[self.mask] for label in ids]
        if not keep.any():
            raise InputError(f"{name}: no episode is left by that selection: widen it")
        return [ids[position] for position in np.flatnonzero(keep)]


def _named(name: str, ids: Labels, given: Ids) -> Bools:
    """Which episodes are named by ids, by their numbers (3 for demo_3) or by ranges (0-9)."""
    if isinstance(given, str):
        given = [given] if given in ids.positions else given.strip("[] ").split(",")
    digits = [re.search(r"\d{1,15}$", text) for text in ids.positions]
    numbers = np.array([int(found[0]) if found else -1 for found in digits])
    named = np.zeros(len(ids), dtype=bool)
    for text in filter(None, (str(label).strip(" '\"") for label in given)):
        span = re.fullmatch(r"(\d{1,15})(?:-(\d{1,15}))?", text)
        within = span and (numbers >= int(span[1])) & (numbers <= int(span[2] or span[1]))
        if text in ids.positions:
            named[ids.positions[text]] = True
        elif within is not None and within.any():
            named |= within
        else:
            raise InputError(f"{name} has no episode {text!r}: its ids are {ids.preview()}")
    return named


def _task(name: str, wanted: str, tasks: Sequence[Label | None]) -> str:
    """The task with this text, or with these words in it."""
    known = list(dict.fromkeys(str(task) for task in tasks if task is not None))
    if not known:
        raise InputError(f"{name} does not name its episodes' tasks: leave out --task")
    if wanted in known:
        return wanted
    found = [task for task in known if wanted.casefold() in task.casefold()]
    if len(found) != 1 or wanted.isdecimal():
        raise InputError(
            f"{name} has no single task that matches {wanted!r}: choose among "
            f"{Labels(map(repr, known)).preview(20)}"
        )
    return found[0]
