"""Which pairs a search may rely on when the transitions are counts.

A search would find the pairs whose few samples were lucky. So, much as in safe policy improvement
with baseline bootstrapping (Laroche, Trichelair and Tachet des Combes, 2019), a pair seen too
seldom gets no more probability than the user's policy gives it. Besides, every pair pays for the
chance that its next step is one that the log never showed.
"""

from dataclasses import dataclass

import numpy as np

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.dirichlet import caution
from safelfd.planning.optimal import best_pairs

#: A pair seen fewer times than this is thin.
MIN_COUNT = 5


@dataclass(frozen=True, eq=False)
class Constraints:
    """For each pair: whether it is `thin`, whether the planner may choose it, and its penalty."""

    thin: Bools
    allowed: Bools
    penalty: Floats


def check_min_count(min_count: float) -> None:
    """Refuse a count that would let a search use pairs that were never seen."""
    if not 0 < min_count < np.inf:
        raise InputError(f"min_count is {min_count}: give a number above 0, such as {MIN_COUNT}")


def constraints_of(
    mdp: MDP, weights: Floats, given: Policy | None, min_count: float, chosen: Floats | None = None
) -> Constraints:
    """Judge every pair. The penalty is what that chance costs under `weights`."""
    check_min_count(min_count)
    if not mdp.estimated:
        none = np.zeros(mdp.n_pairs, dtype=bool)
        return Constraints(none, ~none, np.zeros(mdp.n_pairs))
    thin = mdp.seen < min_count
    habit = given.probabilities.mean(axis=0) if given else np.zeros(mdp.n_pairs)
    allowed = ~thin | (habit == 1)
    # A state with no other choice gets one that does not depend on how its samples turned out.
    stand_in = best_pairs(mdp, habit + 1e-3 * mdp.seen / min_count * thin)
    allowed[stand_in[(mdp.by_state @ allowed)[~mdp.terminal] == 0]] = True
    return Constraints(thin, allowed, caution(mdp, weights, chosen))
