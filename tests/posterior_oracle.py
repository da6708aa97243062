"""Exact posteriors by importance sampling from the prior, with dense planning on raw arrays."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, ndtr, softmax


def solve_all(dense, weights, discount=None):
    """V* at the start (draws,) and Q* (steps, S, A, draws) for every row of weights."""
    rewards, discount = dense.features @ weights.T, dense.discount if discount is None else discount
    terminal, steps = dense.terminal[:, None], []
    values, flat = rewards * terminal, dense.moves.reshape(-1, len(rewards))
    while len(steps) != dense.horizon:
        q = rewards[:, None] + discount * (flat @ values).reshape(*dense.available.shape, -1)
        q[~dense.available] = -np.inf
        before, values = values, np.where(terminal, rewards, q.max(axis=1))
        steps = [q, *steps] if dense.horizon else [q]
        if not dense.horizon and np.abs(values - before).max() < 1e-9:
            break
    return dense.start @ values, np.array(steps)


def default_traits(normal, discount, length):
    """The traits that standard normal parameters stand for, as the manual gives them."""
    a, b, c, d = normal.T
    look_ahead = length ** np.minimum(4 * ndtr(d), 1)
    stretched = 2.2 + 1.8 * a + 2.5 / 3 * np.logaddexp(0, 3 * (a - 0.5))
    return {
        "sharpness": 1 / (np.exp(-stretched) + 1 / 100),
        "slip": expit(-4 + 2.5 * b),
        "concentration": np.exp(np.clip(2 + 3 * c, -12, 12)),
        "discount": discount * ((1 - 1 / look_ahead) / (1 - 1 / length)),
    }


def default_log_likelihood(dense, demos, weights, traits, levels=((1, 0, 0, 1),)):
    """The default model, one step at a time. A level is (chance, blur, slip, competent)."""
    planned, true = (solve_all(dense, weights, d)[1] for d in (traits["discount"], None))
    who = np.array(demos.demonstrator or [0] * len(demos))[demos.episode]
    time = demos.step * bool(dense.horizon)
    steps = sorted(zip(time, who, demos.state, demos.action, strict=True))

    def gap(q, step, state):
        offered = q[step, state, dense.available[state]]
        return offered.max(axis=0) - offered.mean(axis=0)

    gaps = np.array([gap(planned, t, s) for t, _, s in {step[:3] for step in steps}])
    typical = np.exp(np.log(gaps + 0.02 * gaps.mean(axis=0) + 1e-6).mean(axis=0))
    going_on, lasted = dense.moves @ ~dense.terminal, np.ones(demos.n_steps)
    for i in np.flatnonzero(np.diff(demos.episode) == 0):
        state = demos.state[i]
        odds = going_on[state, dense.available[state]].mean() / going_on[state, demos.action[i]]
        lasted[i + 1] = dense.discount * min(odds, 1) * lasted[i] + 1 - dense.discount
    total, kappa = 0, traits["concentration"]
    for person in set(who):
        own = [(t, s, a) for t, name, s, a in steps if name == person]
        lost = sum(true[t, s].max(axis=0) - true[t, s, a] for t, s, a in own)
        rows = np.flatnonzero(who == person)
        exposed = sum(lasted[i] * gap(true, time[i], demos.state[i]) for i in rows)
        excess = np.maximum(lost / (exposed + 1e-6) - 0.6, 0)
        by_level = []
        for share, blur, further, competent in levels:
            c, seen = 1 / (1 / traits["sharpness"] + blur) / typical, Counter()
            slip = traits["slip"] + (1 - traits["slip"]) * further
            by_level.append(np.log(share) - competent * excess / 0.1)
            for t, s, a in own:
                chance = softmax(c * planned[t, s], axis=0)[a]
                chance = (1 - slip) * chance + slip / dense.available[s].sum()
                by_level[-1] += np.log((kappa * chance + seen[s, a]) / (kappa + seen[s]))
                seen.update([s, (s, a)])
        total += logsumexp(by_level, axis=0)
    return total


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
