"""The size of a typical mistake in a problem, by which tolerances are measured."""

from weakref import WeakKeyDictionary

import numpy as np

from safelfd.model.arrays import ranges
from safelfd.model.mdp import MDP
from safelfd.numerics.lanes import LANES
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.solver import solver_for

_gaps: WeakKeyDictionary[MDP, float] = WeakKeyDictionary()


def typical_gap(mdp: MDP) -> float:
    """What a random action typically costs against the best one, under a random reward."""
    if mdp not in _gaps:
        _gaps[mdp] = max(_measured(mdp), 1e-6)
    return _gaps[mdp]


def _measured(mdp: MDP) -> float:
    solver, width = solver_for(mdp), np.diff(mdp.offsets)
    if not len(states := np.flatnonzero(width > 1)):
        return 0.0
    pairs = ranges(mdp.offsets[states], mdp.offsets[states + 1])
    weights = uniform_weights(LANES, mdp.n_features, np.random.default_rng(0))
    queries = solver.queries(pairs, np.zeros_like(pairs))
    values = solver.within(1e-6).action_values(weights, queries)[0, :-1]
    begin = np.cumsum(width[states]) - width[states]
    mean = np.add.reduceat(values, begin) / width[states, None]
    return float(np.median((np.maximum.reduceat(values, begin) - mean).mean(axis=0)))
