"""Which demonstrations to doubt, so that a few bad ones cannot excuse a bad policy.

Kept in, they would lower the reference, and teach that their faults are harmless. Outliers are set
aside. Episodes that are merely odd stay in the reference, since a sound policy has as many, but the
reward is not fitted to them.
"""

import numpy as np

from safelfd.curate.ranking import rank
from safelfd.model.arrays import Bools, Label
from safelfd.model.episodes import Episodes
from safelfd.model.runs import Runs

#: Among fewer successes, or in episodes of fewer steps, an outlier cannot be told from the spread.
_LEAST = 8
#: At most this share is set aside, since outliers are judged against the majority.
_MOST_SHARE = 0.4
#: An episode is odd if its score is this share of an outlier's.
_ODD = 0.7


def find_doubts(runs: Runs) -> tuple[dict[Label, str], Bools]:
    """The outliers among the successes, the worst first, with reasons; and the typical runs."""
    successes, episodes = ~runs.failed, runs.raw or _features_as_states(runs)
    moves = (np.ptp(p, axis=0).any() for e in episodes for p in (e.states, e.actions))
    if successes.sum() < _LEAST or np.median(runs.lengths) < _LEAST or not any(moves):
        return {}, successes
    ranking = rank(episodes)
    limit = _ODD * max(ranking.thresholds.values())
    odd = [e for e in ranking.episodes if e.score > limit and e.fault != "failure"]
    odd = odd[: int(_MOST_SHARE * successes.sum())]
    successes[[runs.names.position(e.episode, "episode") for e in odd]] = False
    return {e.episode: e.reason for e in odd if e.outlier}, successes


def _features_as_states(runs: Runs) -> Episodes:
    columns = runs.features, runs.features[:, :0], runs.feature_names, ()
    final = np.full((len(runs), len(runs.feature_names)), np.nan)
    return Episodes(runs.names, runs.offsets, *columns, final, ~runs.failed, runs.failed)
