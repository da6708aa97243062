"""The increments that a log shows, and the cells that they lead to."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from safelfd.errors import InputError
from safelfd.io.logs.moves import MAX_PAIRS, Moves
from safelfd.io.spelling import column_key
from safelfd.model.arrays import Bools, Floats, Ints, offsets_of
from safelfd.model.discretise import cluster_centres, group_means, nearest

#: Increments of more sizes than this are clustered into that many.
_SIZES = 32
#: The logged points from which a cell's increments are tried.
_POINTS = 64
#: An edge is a wall if this many steps should have crossed it: none does with chance e^−3 = 5%.
_CROSSINGS = 3
#: For each action, the point that its increment is added to, or None for the state itself.
Origins = dict[int, Floats | None]


@dataclass(frozen=True)
class Source:
    """Logged steps that added the same `amount`, and led to the same context."""

    amount: Floats
    context: int
    seen: int


class Space:
    """The log's cells as points along the shared columns, each in a context."""

    def __init__(self, moves: Moves, along: list[str]) -> None:
        self.moves, self.coding = moves, moves.mapping.states
        cuts, cells = self.coding.cuts, self.coding.cells
        cell_of = np.full(len(moves.states) + 1, -1)
        cell_of[moves.state_of] = np.arange(len(cells))
        self.cell, self.arrived = cell_of[moves.state], cell_of[moves.next_state]
        raw = moves.measurements
        # For each column of numbers: its value in each cell, in each row, and after each row.
        numbers = {
            name: (self.coding.typical[:, i], raw.state[:, i], raw.next_state[:, i])
            for i, name in enumerate(cuts.measured)
        }
        for part, (name, labels) in enumerate(cuts.levels.items()):
            if all(type(label) is int for label in labels):
                value = np.array(labels, dtype=float)[cells[:, part]]
                numbers[name] = value, value[self.cell], value[self.arrived]
        known = self.arrived >= 0
        self.along = _along(along, {n: (v[1] != v[2])[known].any() for n, v in numbers.items()})
        self.typical, self.before, self.after = (
            np.stack([numbers[name][i] for name in self.along], axis=1) for i in range(3)
        )
        logged = np.vstack([self.before, self.after[known]])
        self.edges = np.stack([logged.min(axis=0), logged.max(axis=0)])
        self.scale = np.where(np.ptp(self.before, axis=0) > 0, self.before.std(axis=0), 1)
        moved = [name in self.along for name in (*cuts.levels, *cuts.edges)]
        if clustered := {name in self.along for name in cuts.measured if name not in cuts.edges}:
            if len(clustered) > 1:
                raise InputError("--along must name all of the clustered columns, or none")
            moved += clustered
        self._moved = np.array(moved)
        self.context = self.coding.contexts(~self._moved)
        self.points = self._points() if set(self.along) & set(cuts.measured) else None

    def amounts(self, steps: Ints) -> Floats:
        return self.after[steps] - self.before[steps]

    def walls(self, steps: Ints) -> Bools:
        """(low and high, along): whether these steps show that a column's range ends there."""
        found = np.zeros((2, len(self.along)), dtype=bool)
        ends = self.typical[self.moves.terminal[self.moves.state_of]]
        for side, sign in enumerate((-1, 1)):
            for column, amount in enumerate(np.sort(sign * self.amounts(steps), axis=0).T):
                edge = (sign * self.edges[side, column]).item()
                room = edge - sign * self.before[steps, column]
                crossings = (len(steps) - np.searchsorted(amount, room, "right")).sum()
                closed = (sign * ends[:, column] >= edge).any()
                found[side, column] = closed or crossings > _CROSSINGS * len(steps)
        return found

    def _near_walls(self, steps: Ints, adding: list[int]) -> Bools:
        """The steps whose increment a wall may have cut short, unless they are most of them."""
        adds = np.isin(self.moves.action[steps], adding)
        if not adds.any():
            return adds
        walls, amounts = self.walls(steps[adds]), self.amounts(steps[adds])
        low = walls[0] & (self.before[steps] + amounts.min(axis=0) < self.edges[0])
        high = walls[1] & (self.before[steps] + amounts.max(axis=0) > self.edges[1])
        near = adds & (low | high).any(axis=1)
        return near & (near.sum() < 0.9 * adds.sum())

    def pools(self, origins: Origins) -> Iterator[tuple[Ints, list[Source]]]:
        """The cells of each context in which these actions were seen, and what they added there."""
        steps = np.flatnonzero(np.isin(self.moves.action, [*origins]) & (self.arrived >= 0))
        steps = steps[~self._near_walls(steps, [a for a in origins if origins[a] is None])]
        contexts = self.context[self.cell[steps]]
        adds = any(origin is None for origin in origins.values())
        for context in np.unique(contexts):
            own = steps[contexts == context]
            cells, before = np.flatnonzero(self.context == context), self.before[own]
            for action, origin in origins.items():
                if origin is not None:
                    before[self.moves.action[own] == action] = origin
            amount = (self.after[own] if adds else self.typical[self.arrived[own]]) - before
            sizes, size = np.unique(amount.round(12), axis=0, return_inverse=True)
            if adds and len(sizes) > _SIZES and self.points is not None:
                size = nearest(amount, cluster_centres(amount, self.scale, _SIZES, 0), self.scale)
            after = self.context[self.arrived[own]]
            _, first, kind, seen = np.unique(size * len(self.context) + after, True, True, True)
            if len(cells) * len(seen) > MAX_PAIRS:
                raise InputError(
                    f"{len(cells):,} states that share {len(seen):,} outcomes are past the limit "
                    f"of {MAX_PAIRS:,} rows: use fewer states (--bins, --clusters)"
                )
            means = np.stack([group_means(kind, part, len(seen)) for part in amount.T], axis=1)
            found = zip(means, after[first].tolist(), seen.tolist(), strict=True)
            yield cells, [Source(*source) for source in found]

    def arrivals(
        self, cells: Ints, source: Source, origin: Floats | None
    ) -> tuple[Ints, Ints, Floats]:
        """Distinct moves from these cells, and each one's share of its cell's."""
        if origin is not None:
            arrived = self._locate((origin + source.amount)[None], source.context)
            return cells, arrived.repeat(len(cells)), np.ones(len(cells))
        points = self.typical[cells, None] if self.points is None else self.points[cells]
        each, size = points.shape[1], len(self.context)
        arrived = self._locate(np.concatenate(points) + source.amount, source.context)
        moves, count = np.unique(cells.repeat(each) * size + arrived, return_counts=True)
        return moves // size, moves % size, count / each

    def _locate(self, points: Floats, context: int) -> Ints:
        """Each point's cell in a context, or the nearest if the log never had that cell."""
        cuts, among = self.coding.cuts, np.flatnonzero(self.context == context)
        closest = among[nearest(points, self.typical[among], self.scale)]
        if self.points is None:
            return closest
        numbers, near = self.coding.typical[closest], self.coding.cells[closest]
        for column, name in enumerate(self.along):
            if name in cuts.measured:
                numbers[:, cuts.measured.index(name)] = points[:, column]
        parts = np.where(self._moved, cuts.cells([*near.T[: len(cuts.levels)]], numbers), near)
        distinct, which = np.unique(parts, axis=0, return_inverse=True)
        found = self.coding.find(distinct)[which]
        return np.where(found < 0, closest, found)

    def _points(self) -> Floats:
        """(cells, points, along): logged points, evenly spaced through each cell's order."""
        order, size = np.lexsort((*self.before.T, self.cell)), len(self.context)
        offsets, spaced = offsets_of(self.cell, size), (np.arange(_POINTS) + 0.5) / _POINTS
        place = offsets[:-1, None] + (np.diff(offsets)[:, None] * spaced).astype(int)
        logged: Bools = np.diff(offsets)[:, None, None] > 0
        points = self.before[order[np.minimum(place, len(order) - 1)]]
        return np.where(logged, points, self.typical[:, None])


def _along(named: list[str], changes: dict[str, bool]) -> list[str]:
    spelt = {column_key(name): name for name in changes}
    if unknown := [name for name in named if column_key(name) not in spelt]:
        raise InputError(f"{unknown[0]!r} is not a state column of numbers, so it cannot be shared")
    along = [spelt[column_key(name)] for name in named] or [n for n in changes if changes[n]]
    if not along:
        raise InputError(
            "increments and resets need a state column of numbers that change: name one (--state)"
        )
    return list(dict.fromkeys(along))
