"""Imagined demonstrations, and the risk that each would leave (preposterior analysis).

One of the posterior's draws plays the demonstrator. Every draw is then weighted by how likely it
makes the imagined choices, and the risk is measured under those weights. A choice that repeats
within one demonstration counts once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Floats, Ints, Singles, offsets_of, ranges
from safelfd.model.mdp import MDP
from safelfd.model.simulation import chooser, mover
from safelfd.numerics.jit import kernel
from safelfd.numerics.risk import Risk
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.predictive import next_choices
from safelfd.sampler.stream import Draws

_MOST_DRAWS = 1024
_LEAST_DRAWS = 128
#: The most choice probabilities that are held at once (200 MB), unless one step needs more.
_MOST_CELLS = 50_000_000
#: Longer demonstrations leave too few of the draws to tell one start from another.
MOST_STEPS = 10


@dataclass(frozen=True, eq=False)
class Preposterior:
    """Some of a posterior's draws, and how each would act for `steps` steps.

    Attributes:
        log_chance: (decisions, draws), where decisions are numbered as in `Demos.decision`.
        known: the decisions that would not be counted again.
    """

    mdp: MDP
    draws: Draws
    steps: int
    log_chance: Singles
    known: Ints

    @classmethod
    def of(cls, posterior: Posterior, steps: int) -> Self:
        """Thin the draws to what the problem's size allows, and solve them."""
        mdp, shown = posterior.mdp, posterior.demos.successes
        steps = min(steps, MOST_STEPS)
        if mdp.horizon:
            steps = min(steps, mdp.horizon, max(1, _MOST_CELLS // (_LEAST_DRAWS * mdp.n_pairs)))
        tables = steps if mdp.horizon else 1
        count = int(np.clip(_MOST_CELLS // (tables * mdp.n_pairs), _LEAST_DRAWS, _MOST_DRAWS))
        chains, length = posterior.draws.weights.shape[:2]
        across, along = -(-chains // count), max(1, length // max(1, count // chains))
        draws = posterior.draws.select(np.s_[::across, along - 1 :: along])
        table = next_choices(posterior, draws, tables).reshape(-1, draws.count)
        np.log(np.maximum(table, 1e-30, out=table), out=table)
        distinct = bool(shown) and shown.loose and shown.distinct().n_steps == shown.n_steps
        return cls(mdp, draws, steps, table, shown.decision if distinct else shown.decision[:0])

    def disagreement(self, weight: Floats) -> Floats:
        """For each state, what its first choice tells about which of the weighted draws is true."""
        information = np.empty(self.mdp.n_pairs)
        share, size = (weight / weight.sum()).astype(np.float32), 4096
        for first in range(0, len(information), size):
            logs = self.log_chance[first : min(first + size, len(information))]
            chance = np.exp(logs)
            mean = chance @ share
            information[first : first + size] = (chance * logs) @ share - mean * np.log(mean)
        return self.mdp.by_state @ information

    def weights_after(self, states: Ints, actors: Ints, rng: np.random.Generator) -> Singles:
        """The draws' weights, (demonstrations, draws), after each actor starts from its state."""
        mdp, move = self.mdp, mover(self.mdp)
        running, state, log = np.arange(len(states)), states, []
        for step in range(self.steps):
            shift = step * mdp.n_pairs if mdp.horizon else 0
            begin, end = mdp.offsets[state], mdp.offsets[state + 1]
            offered, owner = ranges(begin, end), np.repeat(np.arange(len(state)), end - begin)
            chance = np.exp(self.log_chance[shift + offered, actors[running][owner]], dtype=float)
            act = chooser(chance, offsets_of(owner, len(state)))
            pair = offered[act(np.arange(len(state)), rng)]
            log.append(running * len(self.log_chance) + shift + pair)
            state, ended = move(pair, rng)
            running, state = running[~ended], state[~ended]
        row, decision = np.divmod(np.unique(np.concatenate(log)), len(self.log_chance))
        counted = (~np.isin(decision, self.known)).astype(np.float32)
        shape = len(states), len(self.log_chance)
        weights = sparse.csr_array((counted, (row, decision)), shape=shape) @ self.log_chance
        weights -= weights.max(axis=1, keepdims=True)
        # The floor keeps the weights clear of subnormal numbers, which are slow.
        np.exp(np.maximum(weights, -40, out=weights), out=weights)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights


def weighted_risk(losses: Floats, policy: Ints, weights: Singles, risk: Risk) -> Floats:
    """The risk of `losses[policy[i]]` under `weights[i]`, from evenly spaced quantiles."""
    count = int(np.clip(5 / (1 - risk.level), 100, 1000))
    orders, quantiles = np.argsort(losses, axis=1), np.empty((len(weights), count))
    _quantiles(np.take_along_axis(losses, orders, 1), orders, policy, weights, quantiles)
    return risk.estimate(quantiles)


@kernel
def _quantiles(ranked: Floats, orders: Ints, policy: Ints, weights: Singles, out: Floats) -> None:
    count = out.shape[1]
    for row in range(len(weights)):
        order, rank, below = orders[policy[row]], -1, 0.0
        for level in range(count):
            while below * count < level + 0.5 and rank + 1 < len(order):
                rank += 1
                below += weights[row, order[rank]]
            out[row, level] = ranked[policy[row], rank]
