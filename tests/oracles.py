"""Slow, dense planning on raw arrays, which shares no logic with the package."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from safelfd.model.mdp import MDP

#: (discount, horizon) for every kind of horizon.
TIMES = [(0.9, None), (1.0, 6), (0.8, 6), (1.0, None)]
_FOR_EVER = 400


@dataclass
class Dense:
    """Transitions (S, A, S) and state features (S, k). A zero row is an unavailable action."""

    moves: np.ndarray
    features: np.ndarray
    start: np.ndarray
    discount: float
    horizon: int | None

    @classmethod
    def random(cls, discount, horizon, seed=0, states=7, actions=3, features=4):
        """The last two states are terminal, and any step can reach them."""
        rng = np.random.default_rng(seed)
        moves = rng.dirichlet(np.full(states, 0.3), (states, actions)) * 0.9
        moves[:, :, -2:] += 0.05
        moves[-2:] = moves[0, 1] = moves[2, 0] = 0
        values = rng.uniform(-1, 1, (states, features))
        start = np.append(rng.dirichlet(np.ones(states - 2)), [0, 0])
        return cls(moves, values / np.abs(values).max(axis=0), start, discount, horizon)

    @property
    def available(self):
        return self.moves.sum(axis=2) > 0

    @property
    def terminal(self):
        return ~self.available.any(axis=1)

    def mdp(self):
        return MDP(self.moves, self.features, self.start, self.discount, self.horizon, layout="SAS")

    def counts(self, tables):
        """Feature counts of a policy, given as (S, A) or (horizon, S, A)."""
        here, total = self.start, 0
        for step in range(self.horizon or _FOR_EVER):
            table = tables if tables.ndim == 2 else tables[step]
            total = total + here @ self.features
            here = self.discount * np.einsum("s,sa,sat->t", here, table, self.moves)
        return total + (here * self.terminal) @ self.features

    def backups(self, weights, combine):
        """The start's value and Q for each step; `combine` is `np.max` or `logsumexp`."""
        rewards, steps = self.features @ weights, []
        values = rewards * self.terminal
        for _ in range(self.horizon or _FOR_EVER):
            q = rewards[:, None] + self.discount * self.moves @ values
            steps.insert(0, np.where(self.available, q, -np.inf))
            values = np.where(self.terminal, rewards, combine(steps[0], axis=1))
        return self.start @ values, np.array(steps if self.horizon else steps[0])

    def soft(self, weights):
        """The soft value of the start, and the soft-optimal policy."""
        value, q = self.backups(weights, logsumexp)
        q[..., self.terminal, :] = 0
        return value, np.exp(q - logsumexp(q, axis=-1, keepdims=True)) * self.available

    def random_tables(self, seed=0):
        shape = (self.horizon, *self.available.shape) if self.horizon else self.available.shape
        tables = np.random.default_rng(seed).random(shape) * self.available
        return tables / np.maximum(tables.sum(axis=-1, keepdims=True), 1e-300)

    def deterministic_tables(self):
        """Every stationary deterministic policy."""
        options = [np.flatnonzero(row) if row.any() else [0] for row in self.available]
        for actions in itertools.product(*options):
            yield np.eye(self.available.shape[1])[list(actions)]


def slopes(function, point, step=1e-5):
    """The gradient by central differences."""
    shifts = step * np.eye(len(point))
    return np.array([function(point + d) - function(point - d) for d in shifts]) / (2 * step)
