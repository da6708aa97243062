"""Exact posteriors by importance sampling from the prior, with dense planning on raw arrays."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp


def solve_all(dense, weights):
    """V* at the start (draws,) and Q* (steps, S, A, draws) for every row of weights."""
    rewards = dense.features @ weights.T
    terminal, steps = dense.terminal[:, None], []
    values, flat = rewards * terminal, dense.moves.reshape(-1, len(rewards))
    while len(steps) != dense.horizon:
        q = rewards[:, None] + dense.discount * (flat @ values).reshape(*dense.available.shape, -1)
        q[~dense.available] = -np.inf
        before, values = values, np.where(terminal, rewards, q.max(axis=1))
        steps = [q, *steps] if dense.horizon else [q]
        if not dense.horizon and np.abs(values - before).max() < 1e-9:
            break
    return dense.start @ values, np.array(steps)


@dataclass
class Exact:
    weights: np.ndarray
    optimal: np.ndarray
    mass: np.ndarray

    @classmethod
    def softmax(cls, dense, demos, rationality, draws=60_000, log_prior=None, seed=0):
        vectors = np.random.default_rng(seed).laplace(size=(draws, dense.features.shape[1]))
        weights = vectors / np.abs(vectors).sum(axis=1, keepdims=True)
        optimal, q = solve_all(dense, weights)
        log_mass = np.zeros(draws) if log_prior is None else log_prior(weights)
        for step, state, action in zip(demos.step, demos.state, demos.action, strict=True):
            logits = rationality * q[step if dense.horizon else 0, state]
            log_mass = log_mass + logits[action] - logsumexp(logits, axis=0)
        return cls(weights, optimal, np.exp(log_mass - logsumexp(log_mass)))

    @property
    def size(self):
        return 1 / (self.mass @ self.mass)

    def losses(self, counts):
        return self.optimal - self.weights @ counts

    def var(self, counts, level):
        losses = self.losses(counts)
        return np.quantile(losses, level, weights=self.mass, method="inverted_cdf")

    def cvar(self, counts, level):
        var = self.var(counts, level)
        return var + self.mass @ np.maximum(self.losses(counts) - var, 0) / (1 - level)
