"""An estimated problem in which some pairs borrow what was counted for others."""

import copy
from dataclasses import replace

import numpy as np

from safelfd.model.arrays import Ints, offsets_of, ranges
from safelfd.model.mdp import MDP
from safelfd.model.outcomes import Outcomes


def with_outcomes_of(mdp: MDP, source: Ints) -> MDP:
    """A stand-in in which each pair has the outcomes and uncertain features of its `source`.

    It keeps the pairs, scale and fingerprint, so demonstrations and policies carry over.
    """
    offsets, other = offsets_of(mdp.outcomes.pair, mdp.n_pairs), copy.copy(mdp)
    taken = ranges(offsets[source], offsets[source + 1])
    parts = {name: part[taken] for name, part in vars(mdp.outcomes).items()}
    pair = np.repeat(np.arange(mdp.n_pairs), np.diff(offsets)[source])
    outcomes = replace(Outcomes(**parts), pair=pair)
    moves, step = outcomes.matrix(mdp.n_pairs, mdp.n_states), mdp.step_features
    if mdp.feature_error is not None:
        step = np.where(mdp.feature_error > 0, step[source], step)
    vars(other).update(
        outcomes=outcomes,
        transitions=moves,
        step_features=step,
        features=step + mdp.discount * (moves @ mdp.arrival_features),
        seen=mdp.seen[source],
        deviations=None,
        sharing=None,
        fingerprint=mdp.fingerprint,
    )
    return other
