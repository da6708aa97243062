"""What a problem's features do on the steps that a policy can reach.

A feature can change a choice exactly if some two policies collect different amounts of it. Two
random policies show that with probability 1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csgraph

from safelfd.model.arrays import Bools, Floats, Ints
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import occupancy

_ROUNDING = 1e-9
#: Outlying states are up to three, or this share, of those where a feature departs from its median.
#: They depart by more than `_JUMP` times as much as the rest.
_FEW, _JUMP = 0.05, 5.0


def reachable(mdp: MDP, also: Ints | None = None, steps: float = np.inf) -> Ints:
    """The states within this many steps of the starts, or of the states `also`."""
    sources = np.union1d(np.flatnonzero(mdp.start), [] if also is None else also).astype(int)
    moves = mdp.by_state @ mdp.transitions
    distance = csgraph.dijkstra(moves, indices=sources, min_only=True, unweighted=True, limit=steps)
    return np.flatnonzero(np.isfinite(distance))


@dataclass(frozen=True, eq=False)
class Survey:
    """One problem's reachable *rows*: its pairs, and then its arrivals in terminal states.

    A feature's offset is on its `pattern` of rows: all of them, or the pairs alone if it is 0 on
    every arrival. Features are on the MDP's own scale.

    Attributes:
        states: those that a solver needs.
        values: (rows, k), and `steps` is how many of the rows are pairs.
        low, high: each feature's range on its pattern, and `usual` the same without outliers.
        matters: whether the feature can change a choice.
        free: for each of the two patterns, whether adding a constant on it changes no choice.
        level: a reward on the rows that is worth 1 to every policy: 1 on arrival, and otherwise
            what discounting and stopping take from each step. With a horizon it is 0.
    """

    mdp: MDP
    states: Ints
    values: Floats
    steps: int
    pattern: Ints
    low: Floats
    high: Floats
    usual: Floats
    matters: Bools
    free: Bools
    level: Floats

    @classmethod
    def of(cls, mdp: MDP, visited: Ints | None = None) -> Self:
        """Survey what can be reached from the starts and from the `visited` states."""
        if mdp.estimated:  # Any state may come next.
            visited = np.arange(mdp.n_states)
        states = reachable(mdp, visited)
        inside = np.zeros(mdp.n_states, dtype=bool)
        inside[reachable(mdp, visited, mdp.horizon) if mdp.horizon else states] = True
        pairs, ends = inside[mdp.pair_state], inside & mdp.terminal
        values = np.vstack([mdp.step_features[pairs], mdp.arrival_features[ends]])
        steps, owner = int(pairs.sum()), np.append(mdp.pair_state[pairs], np.flatnonzero(ends))
        pattern = values[steps:].any(axis=0).astype(int)
        first, second = (_visits(mdp, inside, seed)[np.append(pairs, ends)] for seed in (0, 1))
        change, both = first - second, first + second
        lengths = np.array([change[:steps].sum(), change.sum()])
        free = np.abs(lengths) <= _ROUNDING * both.sum()
        limits, matters = np.empty((4, mdp.n_features)), np.empty(mdp.n_features, dtype=bool)
        for j in range(mdp.n_features):
            own = slice(len(values) if pattern[j] else steps)
            column = values[own, j].copy()
            limits[:, j] = column.min(), column.max(), *_usual_range(column, owner[own])
            column -= limits[0, j] * free[pattern[j]]
            varies = np.abs(column).max() > 1e-13
            matters[j] = varies and abs(change[own] @ column) > _ROUNDING * (
                both[own] @ abs(column)
            )
        if mdp.estimated:  # What the counts have not shown may still differ.
            matters |= limits[1] - limits[0] > 1e-13
            matters |= False if mdp.feature_error is None else mdp.feature_error.any(axis=0)
        going_on = mdp.discount * (mdp.transitions @ np.ones(mdp.n_states))[pairs]
        level = np.append(1 - going_on, np.ones(ends.sum())) * (not mdp.horizon)
        (low, high), usual = limits[:2], limits[2:]
        return cls(mdp, states, values, steps, pattern, low, high, usual, matters, free, level)

    @property
    def idle_offset(self) -> Floats:
        """The part of each feature that is the same for every policy."""
        return self.low * self.free[self.pattern]

    def rows_of(self, pattern: int) -> Floats:
        """1 on a pattern's rows, and 0 on the others."""
        return np.repeat([1.0, pattern], [self.steps, len(self.values) - self.steps])


def _visits(mdp: MDP, inside: Bools, seed: int) -> Floats:
    """A random policy's discounted visits to each pair, and then its arrivals in each state."""
    odds = np.random.default_rng(seed).uniform(0.2, 1, mdp.n_pairs)
    taken = occupancy(Policy.proportional(mdp, odds), inside / inside.sum())
    return np.append(taken, mdp.discount * (taken @ mdp.transitions))


def _usual_range(values: Floats, state: Ints) -> tuple[float, float]:
    """The least and greatest value, but for a few states that stand far out from a plateau."""
    away = np.abs(values - np.median(values))
    by_state = np.maximum.reduceat(away, np.flatnonzero(np.diff(state, prepend=-1)))
    sizes = -np.sort(-by_state[by_state > 1e-7 * by_state.max()])
    if len(sizes) > 1:
        top = sizes[: max(int(np.ceil(_FEW * len(sizes))), min(3, (len(sizes) - 1) // 2)) + 1]
        rest = top[1:][(top[:-1] > _JUMP * top[1:]) & (top[1:] < _JUMP * np.median(sizes))]
        values = values[away <= rest[-1]] if len(rest) else values
    return values.min(), values.max()
