"""How well a fit predicts choices that it has not seen, beside a baseline that ignores the state.

Clusters are dealt into five folds, and the whole fit is repeated without each. The baseline gives
each action one popularity, and chooses among those that are available in proportion to it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from safelfd.infer.likelihood import Likelihood, Point
from safelfd.model.arrays import Floats, Ints

FOLDS = 5
_ROUNDS = 200


@dataclass(frozen=True)
class HeldOut:
    """Mean log-probabilities of a held-out choice, in nats. Higher is better, and 0 is perfect.

    Attributes:
        score: under the fitted policy.
        baseline: under each action's overall popularity.
        standard_error: of `score − baseline`, over clusters; NaN if there are fewer than folds.
        by_cluster: whether whole clusters were held out. With fewer than five, stretches of
            consecutive choices are.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.MDP([[[1], [1]]], [[[0], [1]]], [1], 0.9, layout="SAS", feature_names=["car"])
        >>> fit = sl.max_entropy(mdp, sl.Demos.from_pairs(mdp, [(0, 1)] * 90 + [(0, 0)] * 10))
        >>> round(fit.held_out.score, 1)
        -0.3
    """

    score: float
    baseline: float
    standard_error: float
    by_cluster: bool

    @property
    def beats_baseline(self) -> bool:
        """Whether the fit predicts better than the baseline does."""
        return self.score > self.baseline


def cross_validate(
    likelihood: Likelihood, cluster: Ints, refit: Callable[[Floats], Point]
) -> HeldOut | None:
    """`refit` takes a count for each option. There is no result for fewer choices than folds."""
    steps, clusters, weight = len(cluster), cluster.max() + 1, likelihood.weight
    if steps < FOLDS:
        return None
    fold = np.arange(steps) * FOLDS // steps
    if clusters >= FOLDS:  # The seed is fixed, so that a table can be reproduced.
        fold = (np.random.default_rng(0).permutation(clusters) % FOLDS)[cluster]
    fitted, plain = np.empty(steps), np.empty(steps)
    for held in np.arange(FOLDS)[:, None] == fold:
        count, chosen = likelihood.counted(weight * ~held), likelihood.chosen[held]
        fitted[held] = refit(count).log_chance[chosen]
        plain[held] = _popularity(likelihood, count)[chosen]
    score, baseline = (float(np.average(x, weights=weight)) for x in (fitted, plain))
    sums = np.bincount(cluster, weight * (fitted - plain - (score - baseline)))
    error = np.sqrt(clusters) * sums.std(ddof=1) / weight.sum() if clusters >= FOLDS else np.nan
    return HeldOut(score, baseline, float(error), bool(clusters >= FOLDS))


def _popularity(likelihood: Likelihood, count: Floats) -> Floats:
    """Each option's log-probability, by Hunter's (2004) iteration, adding half a choice each."""
    action, faced = likelihood.action, likelihood.totals(count)
    taken = np.bincount(action, count) + 0.5
    popularity = np.ones(len(taken))
    for _ in range(_ROUNDS):
        offered = np.bincount(action, faced / likelihood.totals(popularity[action])) + 0.5
        popularity, before = taken / offered, popularity
        popularity /= popularity.mean()
        if np.allclose(popularity, before, rtol=1e-6, atol=0):
            break
    return likelihood.log_softmax(np.log(popularity)[action])
