"""The sizes that a problem sets, by which priors and tolerances are measured."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from safelfd.model.arrays import ranges
from safelfd.model.mdp import MDP
from safelfd.numerics.lanes import LANES
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.solver import solver_for

_scales: WeakKeyDictionary[MDP, "Scale"] = WeakKeyDictionary()


@dataclass(frozen=True)
class Scale:
    """`gap` is what a random action typically costs against the best one, under a random reward.

    `length` is the longest expected discounted episode.
    """

    gap: float
    length: float
    discount: float
    features: int


def scale_of(mdp: MDP) -> Scale:
    """Measure a problem. No demonstration enters, so a prior built on this is a true prior."""
    if mdp not in _scales:
        solver, width = solver_for(mdp), np.diff(mdp.offsets)
        states = np.flatnonzero(width > 1)
        gap = 0.0
        if len(states):
            pairs = ranges(mdp.offsets[states], mdp.offsets[states + 1])
            weights = uniform_weights(LANES, mdp.n_features, np.random.default_rng(0))
            queries = solver.queries(pairs, np.zeros_like(pairs))
            values = solver.within(1e-6).action_values(weights, queries)[0, :-1]
            begin = np.cumsum(width[states]) - width[states]
            mean = np.add.reduceat(values, begin) / width[states, None]
            gap = float(np.median((np.maximum.reduceat(values, begin) - mean).mean(axis=0)))
        _scales[mdp] = Scale(max(gap, 1e-6), solver.length, mdp.discount, mdp.n_features)
    return _scales[mdp]
