"""Choosing how to cut a log's state or action columns, and finding each row's cell."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from safelfd.errors import InputError, warn
from safelfd.io.coding import Coding, Cuts
from safelfd.io.spelling import label_key, vocabulary
from safelfd.io.tables import InputTable
from safelfd.model.arrays import Bools, Floats, Ints, floats, offsets_of
from safelfd.model.discretise import cluster_centres, group_means, quantile_edges
from safelfd.model.labels import Labels

#: A number of quantile bins, or the edges between bins, or `ALL`.
Bins = int | Sequence[float] | Literal["all"]

MAX_BINS = 100_000
MAX_CLUSTERS = 2_000
_EXAMPLES = 5
_FEW_VALUES = 30  # A column with no more fractions than this keeps each of them.
_MOST_BINNED = 3  # More measured columns than this are clustered, unless bins are given.
_IDENTIFIER = re.compile(
    r"(.*[ _.-])?(s|state|obs|observation|node|cell|room|location|link|a|act|action|choice|arm|item"
    r"|id|key|code|no|sku)|(?-i:.*[a-z](Id|ID))",
    re.I,
)
_COORDINATES = r"^-?\d+,\d+$"
#: For a column's bins: one for each of its values.
ALL = "all"


@dataclass(frozen=True)
class Resolution:
    """How finely to cut. Measurements with no `bins` or `clusters` share about `cells` cells.

    A column of whole numbers has states for its `values` too, though the log may not show them.
    """

    bins: Mapping[str, Bins]
    clusters: int | None
    cells: int
    seed: int
    values: Mapping[str, Sequence[int]] = field(default_factory=dict)


def is_identifier(column: str) -> bool:
    """Whether whole numbers in a column of this name are names rather than amounts."""
    return bool(_IDENTIFIER.fullmatch(column))


def encode(
    table: InputTable, groups: Sequence[Sequence[str]], optional: Sequence[Bools], how: Resolution
) -> tuple[Coding, list[Ints], list[Floats]]:
    """One coding for groups of like columns, such as the state's and the next state's.

    Also each group's cell in each row, or −1 where the row is `optional` and the group is blank,
    and its (rows, measured columns) numbers.
    """
    columns = tuple(groups[0])
    alike = dict(zip(columns, zip(*groups, strict=True), strict=True))
    parsed = {name: table.parsed(name) for group in groups for name in group}
    present = [_present(table, g, parsed, may) for g, may in zip(groups, optional, strict=True)]
    if not present[0].any():
        raise InputError(f"{table.name}: {', '.join(columns)} is empty in every row: fill it in")
    rows = [table.take(np.flatnonzero(keep)) if not keep.all() else table for keep in present]
    levels, codes, measured = {}, [], {}
    for column, names in alike.items():
        values = np.concatenate([parsed[n][keep] for n, keep in zip(names, present, strict=True)])
        if _is_measured(table, column, values, how):
            for name, keep in zip(names, present, strict=True):
                table.refuse(keep & ~np.isfinite(parsed[name]), name, "give a finite number")
            measured[column] = values
        else:
            parts = list(zip(rows, names, strict=True))
            texts = [text for r, n in parts for text in r.distinct(n)[1]]
            levels[column] = Labels(vocabulary([*texts, *map(str, how.values.get(column, ()))]))
            codes.append(np.concatenate([r.indices(n, levels[column]) for r, n in parts]))
    numbers = np.array([*measured.values()]).reshape(-1, sum(map(len, rows))).T
    cuts = _cuts(columns, levels, numbers, how)
    cells = cuts.cells(codes, numbers)
    for column in how.values:
        place = list(levels).index(column)
        cells, numbers = _with_every_level(cells, numbers, place, len(levels[column]))
    coding, cell = _coding(cuts, cells, numbers)
    found = [np.full(len(table), -1) for _ in groups]
    for index, keep, part in zip(
        found, present, np.split(cell, np.cumsum([len(r) for r in rows])), strict=False
    ):
        index[keep] = part
    of_groups = [[alike[column][i] for column in measured] for i in range(len(groups))]
    raw = [np.array([parsed[n] for n in own]).reshape(-1, len(table)).T for own in of_groups]
    return coding, found, raw


def _present(
    table: InputTable, group: Sequence[str], parsed: Mapping[str, Floats], may: Bools
) -> Bools:
    """`NA` is a label among other text, and a missing value among numbers."""
    blanks = []
    for name in group:
        blank = table.blank(name)
        table.refuse(
            np.isinf(parsed[name]) & table[name].dtype.is_float(), name, "give a finite number"
        )
        if blank.any() and (
            (np.isnan(parsed[name]) & ~blank).any()
            or table[name].cast(str).str.contains(r"^0\d").any()
        ):
            spelt = blank & table[name].is_not_null().to_numpy()
            if may.all() or (spelt & ~may).any():
                blank = blank & ~spelt
        blanks.append(blank)
    absent = np.logical_and.reduce(blanks) & may
    for name, blank in zip(group, blanks, strict=True):
        table.refuse(blank & ~absent, name, "the value is missing: fill it in or remove the row")
    return ~absent


def _is_measured(table: InputTable, column: str, values: Floats, how: Resolution) -> bool:
    if column in how.bins:
        return not (isinstance(bins := how.bins[column], str) and bins == ALL)
    numbers = values[np.isfinite(values)]
    if len(numbers) <= len(values) / 2 or _are_coordinates(table, column):
        return False
    if (numbers % 1).any():
        clean = how.clusters or len(numbers) == len(values)
        return bool(clean) or len(np.unique(numbers)) > _FEW_VALUES
    if how.clusters or is_identifier(column):
        return bool(how.clusters)
    if many := (distinct := len(np.unique(numbers))) > max(100, 8 * len(table) ** 0.5):
        warn(
            f"{table.name}: the {distinct:,} whole numbers of {column} were cut into cells as "
            f"amounts. If they are names, keep each one with --bins {column}={ALL}"
        )
    return many


def _are_coordinates(table: InputTable, column: str) -> bool:
    """`1,1` and `1,10` are two places, where as decimals they would be one number."""
    texts = table[column]
    if (
        table.separator == ";"
        or texts.dtype != pl.String
        or not texts.str.contains(_COORDINATES).all()
    ):
        return False
    return is_identifier(column) or texts.n_unique() > len(np.unique(table.parsed(column)))


def _cuts(
    columns: tuple[str, ...], levels: Mapping[str, Labels], numbers: Floats, how: Resolution
) -> Cuts:
    values = dict(zip([c for c in columns if c not in levels], numbers.T, strict=True))
    edges = {c: _edges(c, values[c], how.bins[c]) for c in values if c in how.bins}
    if not how.clusters:
        for column in values.keys() - edges.keys():
            if len(np.unique(values[column])) <= _FEW_VALUES:
                edges[column] = quantile_edges(values[column], _FEW_VALUES)
    free, centres = [column for column in values if column not in edges], np.zeros(0)
    if how.clusters is not None and not (free and 1 <= how.clusters <= MAX_CLUSTERS):
        raise InputError(
            f"clusters need a number from 1 to {MAX_CLUSTERS:,}, and a column of numbers without "
            f"bins among {', '.join(columns)}"
        )
    scale = np.where(np.ptp(numbers, axis=0) > 0, numbers.std(axis=0), 1)
    if how.clusters or len(free) > _MOST_BINNED:
        rest, count = [c in free for c in values], how.clusters or min(how.cells, 500)
        centres = cluster_centres(numbers[:, rest], scale[rest], count, how.seed)
    elif free:
        share = max(2, round(how.cells ** (1 / len(free))))
        edges |= {column: quantile_edges(values[column], share) for column in free}
    edges = {column: edges[column] for column in values if column in edges}
    return Cuts(columns, levels, edges, centres, scale)


def _edges(column: str, values: Floats, bins: Bins) -> Floats:
    if isinstance(bins, int | np.integer):
        if not 1 <= bins <= MAX_BINS:
            raise InputError(f"{column} has {bins} bins: give from 1 to {MAX_BINS:,}")
        return quantile_edges(values, bins)
    edges = floats(bins, f"the edges of {column}")
    if edges.ndim != 1 or (np.diff(edges) <= 0).any():
        raise InputError(f"{column} has bins {bins}: give a whole number, or edges that increase")
    return edges


def _with_every_level(cells: Ints, numbers: Floats, part: int, size: int) -> tuple[Ints, Floats]:
    """Add a row for each cell that differs from a logged one only in this part."""
    _, like, rest = np.unique(cells * (np.arange(cells.shape[1]) != part), True, True, axis=0)
    absent = np.setdiff1d(np.arange(len(like) * size), rest * size + cells[:, part])
    added = cells[like[absent // size]]
    added[:, part] = absent % size
    return np.vstack([cells, added]), np.vstack([numbers, numbers[like[absent // size]]])


def _coding(cuts: Cuts, parts: Ints, numbers: Floats) -> tuple[Coding, Ints]:
    cell = np.zeros(len(parts), dtype=np.int64)
    for part in parts.T:
        cell = _renumbered(cell * (part.max() + 1) + part)
    size = cell.max() + 1
    order, offsets = np.argsort(cell, kind="stable"), offsets_of(cell, size)
    cells = parts[order[offsets[:-1]]]
    typical = np.array([group_means(cell, column, size) for column in numbers.T])
    spaced = (np.arange(_EXAMPLES) + 0.5) / _EXAMPLES if cuts.measured else np.zeros(1)
    examples = numbers[order[offsets[:-1, None] + (np.diff(offsets)[:, None] * spaced).astype(int)]]
    typical = typical.reshape(-1, size).T
    if len(cuts.columns) == len(cuts.edges) == 1 and (typical[cell] == numbers).all():
        labels = Labels(label_key(str(value)) for value in typical[:, 0])  # Each bin is one value.
    else:
        labels = _labels(cuts, cells)
    return Coding(cuts, labels, cells, typical, examples), cell


def _renumbered(keys: Ints) -> Ints:
    """0, 1, 2, ... in the keys' order; without a sort where they are dense."""
    if keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]


def _labels(cuts: Cuts, cells: Ints) -> Labels:
    if len(cuts.columns) == 1 and cuts.levels:
        return cuts.levels[cuts.columns[0]]

    def label(cell: list[int]) -> str:
        exact = [
            f"{c}={labels[i]}" for (c, labels), i in zip(cuts.levels.items(), cell, strict=False)
        ]
        cut = zip([*cuts.edges, "cluster"], cell[len(exact) :], strict=False)
        return "|".join(exact + [f"{name}#{index}" for name, index in cut])

    return Labels.checked(map(label, cells.tolist()), len(cells), "cell")
