"""How raw observations, or raw actions, become the labels of a problem built from a log."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from safelfd.errors import InputError
from safelfd.io.spelling import column_key, label_key
from safelfd.io.trajectories import flattened
from safelfd.model.arrays import Bools, Floats, Ints, Label, floats
from safelfd.model.discretise import nearest
from safelfd.model.labels import Labels

_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True, eq=False)
class Cuts:
    """Which columns are taken as they are (`levels`), binned (`edges`) or clustered.

    The columns that are in neither `levels` nor `edges` are clustered together around `centres`.
    `scale` is the unit of distance for each measured column.
    """

    columns: tuple[str, ...]
    levels: Mapping[str, Labels]
    edges: Mapping[str, Floats]
    centres: Floats
    scale: Floats

    @cached_property
    def measured(self) -> list[str]:
        """The columns that hold numbers to cut, in order."""
        return [column for column in self.columns if column not in self.levels]

    def cells(self, levels: list[Ints], numbers: Floats) -> Ints:
        """Each row's level in each column, then its bins, then its cluster."""
        parts = [*levels]
        for column, edges in self.edges.items():
            parts.append(np.searchsorted(edges, numbers[:, self.measured.index(column)], "right"))
        if any(rest := [column not in self.edges for column in self.measured]):
            parts.append(nearest(numbers[:, rest], self.centres, self.scale[rest]))
        return np.stack(parts, axis=1)

    def __str__(self) -> str:
        parts = [f"{column} ({len(labels)} values)" for column, labels in self.levels.items()]
        parts += [f"{column} ({len(edges) + 1} bins)" for column, edges in self.edges.items()]
        if rest := Labels(column for column in self.measured if column not in self.edges):
            parts.append(f"{len(self.centres)} clusters of {rest.preview()}")
        return ", ".join(parts)


@dataclass(frozen=True, eq=False)
class Coding:
    """The cells that the log has, with a label for each.

    `typical` (cells, measured) holds the mean measurements of a cell, and `examples`
    (cells, a few, measured) some that were logged in it.
    """

    cuts: Cuts
    labels: Labels
    cells: Ints
    typical: Floats
    examples: Floats

    def locate(self, raw: Any, among: Bools | None = None) -> tuple[int, bool]:
        """The cell of a raw value, and whether it lies inside that cell.

        If the log never had its cell, or `among` rules it out, this is the nearest one that has
        the same labels in the columns that are not measured.
        """
        cuts, values = self.cuts, self._by_column(raw)
        levels = [self._level(column, values[column]) for column in cuts.levels]
        numbers = floats([[values[column] for column in cuts.measured]], "the observation")
        found = int(self.find(cuts.cells([np.array([level]) for level in levels], numbers))[0])
        if found >= 0 and (among is None or among[found]):
            return found, True
        alike = (self.cells[:, : len(levels)] == levels).all(axis=1)
        candidates = np.flatnonzero(alike if among is None else alike & among)
        if not len(candidates):
            raise InputError(f"the log has no decision for anything like {raw!r}: log some there")
        return int(candidates[nearest(numbers, self.typical[candidates], cuts.scale)[0]]), False

    def find(self, parts: Ints) -> Ints:
        """The cell of each row that `Cuts.cells` gives, or −1 if the log never had it."""
        return np.array([self._index.get(tuple(row), -1) for row in parts.tolist()])

    def contexts(self, fixed: Bools | slice) -> Ints:
        """A number for each cell, the same for those that agree in these parts."""
        parts = np.pad(self.cells[:, fixed], ((0, 0), (0, 1)))
        return np.unique(parts, axis=0, return_inverse=True)[1]

    def values(self, cell: int, numbers: Floats | None = None) -> dict[str, Any]:
        """A raw value in a cell, by column. Measurements are `numbers`, or the typical ones."""
        cuts = self.cuts
        numbers = self.typical[cell] if numbers is None else numbers
        values: dict[str, Any] = dict(zip(cuts.measured, numbers.tolist(), strict=True))
        for (column, labels), level in zip(cuts.levels.items(), self.cells[cell], strict=False):
            values[column] = _BOOLEANS.get(str(labels[level]).lower(), labels[level])
        return {column: values[column] for column in cuts.columns}

    def raw(self, cell: int, numbers: Floats | None = None) -> Any:
        """A raw value in a cell: one value for one column, otherwise an array or a tuple."""
        row = tuple(self.values(cell, numbers).values())
        if len(row) == 1 and not self.cuts.columns[0].endswith("_0"):
            return row[0]
        return row if any(isinstance(value, str) for value in row) else np.array(row)

    def names_columns(self, raw: Mapping[Any, Any]) -> bool:
        """Whether a mapping's keys name every column, as those of a Dict action do."""
        return len(self._named(raw)) == len(self.cuts.columns)

    @cached_property
    def _index(self) -> dict[tuple[int, ...], int]:
        return {tuple(cell): index for index, cell in enumerate(self.cells.tolist())}

    @cached_property
    def _level_index(self) -> dict[str, dict[str, int]]:
        return {
            column: {_text(label): index for index, label in enumerate(labels)}
            for column, labels in self.cuts.levels.items()
        }

    def _level(self, column: str, value: Label) -> int:
        index = self._level_index[column]
        if _text(value) not in index:
            raise InputError(
                f"the log never has {column} {value!r}: it has {self.cuts.levels[column].preview()}"
            )
        return index[_text(value)]

    def _named(self, raw: Any) -> list[Any]:
        named = {column_key(k): v for k, v in flattened("", dict(raw)).items()}
        keys = map(column_key, self.cuts.columns)
        found = [k if k in named else re.sub("^(state|action)", "", k) for k in keys]
        return [named[key] for key in found if key in named]

    def _by_column(self, raw: Any) -> dict[str, Any]:
        columns = self.cuts.columns
        values = self._named(raw) if hasattr(raw, "keys") else [*flattened("", raw).values()]
        if len(values) != len(columns):
            raise InputError(f"{raw!r} does not fit the log: give {', '.join(columns)}")
        return dict(zip(columns, values, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class LogMapping:
    """From raw observations to a problem's states, and between raw actions and its actions.

    `model_from_log` makes one, and `read_mapping` reads one that was saved.

    Examples:
        >>> import safelfd as sl
        >>> log = {"episode": [0] * 4, "state": [0.1, 0.2, 0.8, 0.9], "action": [0, 1, 0, 1]}
        >>> sl.model_from_log(log, bins={"state": [0.5]}).mapping.state(0.7)
        'state#1'
    """

    states: Coding
    actions: Coding

    def state(self, observation: Any) -> Label:
        """The state of one observation: a value, values in column order, or values by name."""
        return self.states.labels[self.states.locate(observation)[0]]

    def __repr__(self) -> str:
        return f"LogMapping(states from {self.states.cuts}; actions from {self.actions.cuts})"


def positions(labels: Labels, among: Labels, kind: str) -> Ints:
    """Where each of a mapping's labels is among a problem's, or the reverse."""
    if unknown := set(labels.positions) - set(among.positions):
        raise InputError(
            f"the problem and its mapping differ in {kind} {min(unknown)!r}: use the mapping that "
            "was written with this problem, or write both again with `safelfd model`"
        )
    return np.array([among.positions[text] for text in labels.positions])


def _text(value: Any) -> str:
    text = label_key(str(value))
    return str(int(_BOOLEANS[text.lower()])) if text.lower() in _BOOLEANS else text
