"""Bounds that need no posterior, for comparison. Both assume an optimal demonstrator.

    worst-case feature counts:  ‖ μ̂(demonstrations) − μ(π) ‖∞      (Brown and Niekum, equation 7)
    Hoeffding:                  3 H √(2 / m · ln(2k / δ))            (Syed and Schapire, 2008)

for m episodes, k features and H = 1 / (1 − γ), or the longest expected episode if that is shorter.
"""

import numpy as np

from safelfd.errors import check_fraction
from safelfd.model.demos import Demos
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.solver import episode_length

#: An episode that was cut short counts as whole once the discount has shrunk to this.
_NEGLIGIBLE = 0.01
#: A gap between feature counts below this is rounding error.
_ROUNDING = 1e-9


def feature_count_bound(policy: Policy, demos: Demos) -> float | None:
    """The largest loss that any reward on the L1 sphere gives against the demonstrated counts.

    Args:
        policy: the one to bound.
        demos: episodes of a demonstrator who is taken to be optimal.

    Returns:
        A loss in the paper's units, or None unless the successes are whole episodes from starts.

    Raises:
        InputError: if the two are for different problems.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "time", "G": "goal"}, 0.5, starts=[0], terminal="G")
        >>> policy = sl.Policy.from_actions(mdp, {0: "right", 1: "right"})
        >>> sl.feature_count_bound(policy, sl.simulate(policy, 1, rng=0))
        0.0
    """
    policy.mdp.check_same(demos.mdp, "the set of demonstrations")
    mdp, successes = demos.mdp, demos.successes
    if not _whole(successes):
        return None
    start = mdp.start * ~mdp.terminal
    gap = successes.feature_counts().mean(axis=0) * start.sum() - feature_counts(policy, start)
    largest = float(np.abs(gap).max())
    return largest if largest > _ROUNDING else 0.0


def hoeffding_bound(demos: Demos, confidence: float = 0.95) -> float | None:
    """What an apprentice that matches the demonstrated feature counts can lose.

    Args:
        demos: episodes of a demonstrator who is taken to be optimal.
        confidence: the chance, over the episodes, that the bound holds.

    Returns:
        A loss in the paper's units, or None unless the successes are whole episodes from starts.

    Raises:
        InputError: unless the confidence is strictly between 0 and 1.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> round(sl.hoeffding_bound(sl.simulate(sl.Policy.uniform(mdp), 100, rng=0)), 1)
        9.3
    """
    check_fraction("confidence", confidence)
    mdp, successes = demos.mdp, demos.successes
    if not _whole(successes):
        return None
    spread = np.sqrt(2 / len(successes) * np.log(2 * mdp.n_features / (1 - confidence)))
    return float(3 * episode_length(mdp) * spread)


def _whole(demos: Demos) -> bool:
    if demos.loose or not len(demos):
        return False
    mdp, offsets = demos.mdp, demos.offsets
    first, last, length = offsets[:-1], offsets[1:] - 1, np.diff(offsets)
    unbroken = demos.step[last] - demos.step[first] == length - 1
    ended = demos.terminated[last] | (length == mdp.horizon) | (mdp.discount**length <= _NEGLIGIBLE)
    # Without a horizon, logs may count their steps from 0 or from 1.
    begun = (demos.step[first] <= (0 if mdp.horizon else 1)) & (mdp.start[demos.state[first]] > 0)
    return bool((begun & unbroken & ended).all())
