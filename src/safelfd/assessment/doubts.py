"""Which demonstrations to set aside, so that a few bad ones cannot excuse a bad policy.

Kept in, they would lower the reference, and teach that their faults are harmless.
"""

import numpy as np

from safelfd.curate.ranking import rank
from safelfd.model.arrays import Label
from safelfd.model.episodes import Episodes
from safelfd.model.runs import Runs

#: Among fewer successes, or in episodes of fewer steps, an outlier cannot be told from the spread.
_LEAST = 8
#: Doubts need a majority to stand against.
_MOST_SHARE = 0.4
#: Setting a sound episode aside makes a sound policy look foreign, so doubt takes strong evidence.
_FALSE_ALARMS = 0.002


def find_doubts(runs: Runs) -> dict[Label, str]:
    """The outliers among the successful runs, the worst first, each with its reason."""
    successes, count = ~runs.failed, len(runs)
    episodes = runs.raw or Episodes(
        runs.names,
        runs.offsets,
        runs.features,
        runs.features[:, :0],
        runs.feature_names,
        (),
        np.full((count, len(runs.feature_names)), np.nan),
        successes,
        runs.failed,
    )
    moves = (np.ptp(p, axis=0).any() for e in episodes for p in (e.states, e.actions))
    if successes.sum() < _LEAST or np.median(runs.lengths) < _LEAST or not any(moves):
        return {}
    found = [
        e for e in rank(episodes, _FALSE_ALARMS).episodes if e.outlier and e.fault != "failure"
    ]
    return {e.episode: e.reason for e in found[: int(_MOST_SHARE * successes.sum())]}
