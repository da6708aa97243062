"""What the demonstrator would do next, under each of a posterior's draws.

These are the choice probabilities of `choices`, for every pair and not only the demonstrated ones.
With an urn they are conditional on the choices that the state has already seen. Where no choice
has been seen at all, as after preferences alone, the demonstrator is a typical one.
"""

import numpy as np
from numpy.typing import NDArray

from safelfd.numerics.lanes import LANES
from safelfd.planning.solver import solver_for
from safelfd.posterior.check import acted_weights
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.rewards import pairs_chosen
from safelfd.runtime import spread
from safelfd.sampler.stream import Draws

Singles = NDArray[np.float32]
_JOB_CELLS = 200_000
#: Before anyone has chosen: the prior's median of c times the mean action gap, and a limit on c.
_TYPICAL, _SHARPEST = 9.0, 1e4


def next_choices(posterior: Posterior, draws: Draws, steps: int = 1) -> Singles:
    """Each pair's chance in its state, (steps, pairs, draws). Only a horizon needs steps."""
    mdp, weights = posterior.mdp, acted_weights(draws)
    stated = getattr(posterior.demonstrator, "rationality", None) or None
    known = draws.flat("rationality") if "rationality" in draws.extras else stated or _SHARPEST
    sharpest = float(np.quantile(known, 0.9))
    solver = solver_for(mdp).within(0.1 / max(sharpest, 1)).near(weights)
    step, pair = np.divmod(np.arange(steps * mdp.n_pairs), mdp.n_pairs)
    queries = solver.queries(pair, step)
    begin, width = mdp.offsets[:-1][~mdp.terminal], np.diff(mdp.offsets)[~mdp.terminal]
    chosen = pairs_chosen(posterior.demos)[:, None]
    visits = (mdp.by_state @ chosen)[mdp.pair_state]
    result = np.empty((steps, mdp.n_pairs, draws.count), np.float32)

    def in_state(reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        return np.repeat(reduction.reduceat(values, begin, axis=1), width, axis=1)

    def fill(own: slice) -> None:
        traits = {name: draws.flat(name)[own] for name in draws.extras}
        blocks = solver.action_values(weights[own], queries, traits.get("discount"))
        values = np.hstack(list(blocks))[:-1, : len(weights[own])].reshape(steps, mdp.n_pairs, -1)
        lost = in_state(np.maximum, values) - values
        typical = _TYPICAL / np.maximum(lost.mean(axis=(0, 1)), _TYPICAL / _SHARPEST)
        odds = np.exp(-traits.get("rationality", stated or typical) * lost)
        chance = odds / in_state(np.add, odds)
        if "concentration" in traits:
            slip, concentration = traits["slip"], traits["concentration"]
            chance = (1 - slip) * chance + slip / np.repeat(width, width)[:, None]
            chance = (concentration * chance + chosen) / (concentration + visits)
        result[..., own] = chance

    size = LANES * max(1, _JOB_CELLS // (LANES * len(pair)))
    spread(fill, [slice(first, first + size) for first in range(0, draws.count, size)])
    return result
