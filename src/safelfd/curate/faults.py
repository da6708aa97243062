"""A score for each kind of fault, on one scale, and the score that a clean episode rarely passes.

Each statistic becomes a z-score against the bulk of the set. Clean episodes have long tails in
some statistics and not in others, so z is shrunk to a · asinh(z / a), which is normal if z
follows Johnson's S_U law. An episode's score is the largest of its faults' scores.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from safelfd.curate import consensus, statistics
from safelfd.curate.motion import Motion
from safelfd.curate.statistics import Statistic
from safelfd.model.arrays import Bools, Floats, Ints

#: The `a` above: for what only a fault causes, for what good episodes sometimes show, and for mere
#: difference. These and the other constants were set on the tuning sets of benchmarks/ranking.
_SHARP, _MILD, _VAGUE = 8.0, 2.0, 1.2
#: The bulk is the episodes that score at most this, and at least this share of the set.
_BULK, _LEAST_BULK = 3.3, 0.72
#: The tail of clean episodes' scores in a large set, as Student's degrees of freedom.
_DEGREES = 14
#: The six scores of an ending are so correlated that they raise false alarms as this many would.
_ENDING_TESTS = 2


@dataclass(frozen=True, eq=False)
class Faults:
    """Each fault's score in every episode, the most specific fault first.

    `waste` is the mean z-score of time, travel, roughness and disagreement with the others' policy.
    `columns` has the worst column of the faults that have one, and `trusted` the positions of
    the episodes that were compared against.
    """

    scores: dict[str, Floats]
    waste: Floats
    columns: dict[str, Ints]
    trusted: Ints

    @property
    def worst(self) -> Floats:
        return np.max(list(self.scores.values()), axis=0)

    @property
    def overall(self) -> Floats:
        """The worst fault's score, or among episodes of the bulk a blend of it with their waste.

        A skilled operator is unusual too, and would otherwise come out below an average one.
        """
        return self.worst + 1.5 * np.maximum(1 - self.worst / _BULK, 0) * self.waste

    def threshold(self, false_alarm_rate: float) -> float:
        """Bonferroni's limit on the largest score, with a wider tail where episodes are few."""
        return -float(stdtrit(_degrees(len(self.worst)), false_alarm_rate / len(self.scores)))


def find_faults(motion: Motion, eligible: Bools, rng: np.random.Generator) -> Faults:
    """Score against all `eligible` episodes, and then again against the best of them."""
    others = consensus.references(np.flatnonzero(eligible))
    found = statistics.of_motion(motion, others) | statistics.of_paths(motion, others, 8)
    found |= statistics.of_dynamics(motion, others)
    bulk = _bulk(_scored(found, eligible, others), eligible)
    others = consensus.references(np.flatnonzero(bulk))
    # A few frames that follow other laws would spoil a regression, even from within the bulk.
    errors = found["dynamics"].values[others]
    regular = others[errors <= np.quantile(errors, _LEAST_BULK, method="higher")]
    found = statistics.of_motion(motion, others) | statistics.of_paths(motion, others, 24)
    found |= statistics.of_dynamics(motion, regular) | statistics.of_basis(motion, others, rng)
    return _scored(found, eligible, others)


def _scored(found: dict[str, Statistic], eligible: Bools, trusted: Ints) -> Faults:
    """Bad episodes inflate the spread that should show them, so it is taken again without them."""
    bulk = eligible
    for _ in range(3):
        z = {name: _standardised(statistic, bulk) for name, statistic in found.items()}
        columns = {name: values.argmax(1) for name, values in z.items() if values.ndim > 1}
        z |= {name: _standardised(Statistic(z[name].max(1), 1), bulk) for name in columns}
        costs = [z[name] for name in ("long", "much travel", "roughness", "policy") if name in z]
        faults = Faults(
            _combined(z, bulk), np.clip(np.mean(costs, axis=0), -1.5, 1.5), columns, trusted
        )
        bulk = _bulk(faults, eligible)
    return faults


def _bulk(faults: Faults, eligible: Bools) -> Bools:
    least = np.quantile(faults.worst[eligible], _LEAST_BULK, method="higher")
    return eligible & (faults.worst <= max(_BULK, least))


def _combined(z: dict[str, Floats], bulk: Bools) -> dict[str, Floats]:
    def together(*names: str, scale: float = 3) -> Floats:
        """Stouffer's sum of signs that a fault shows at once. It must show the first."""
        total = sum(_shrunk(z[name], scale) for name in names) / np.sqrt(len(names))
        return np.minimum(_standardised(Statistic(total, 1), bulk), 2 + 2 * z[names[0]])

    backward = np.maximum(z["backward path"], 0) + np.maximum(z["backward dynamics"], 0)
    ends = "end move", "last move", "end pose"
    ending = [together(*ends), _shrunk(z["end columns"], 4)]
    ending += [_shrunk(z[name], _MILD) for name in (*ends, "end")]
    # An episode that is short and follows the whole path may be merely quick.
    finished = np.clip(-z["prefix"], 0, 1.5)
    vague = "policy", "dynamics", "occupancy"
    return {
        "freeze": _shrunk(z["freeze"], _SHARP),
        "jerk": _shrunk(z["jerk"], _SHARP),
        "reversed": _shrunk(backward, _SHARP),
        "early": together("short", "little travel", "prefix") - finished,
        "short": _shrunk(z["short"], _SHARP) - finished,
        "dead": _shrunk(z["dead"], _MILD),
        "slow": np.maximum(
            together("long", "low speed", "low jerk", scale=_SHARP),
            together("long", "idle", scale=_SHARP),
        ),
        "stall": _shrunk(z["stall"], _MILD),
        "long": _shrunk(z["long"], _SHARP),
        "clumsy": together("long", "much travel", "dynamics"),
        "ending": _largest(ending),
        "column jerk": _shrunk(z["column jerk"], _MILD),
        "jump": _shrunk(z["jump"], _MILD),
        "stuck": _shrunk(z["stuck"], _VAGUE),
        "idle": _shrunk(z["idle"], _VAGUE),
        "path": np.maximum(_shrunk(z["path"], _VAGUE), _shrunk(z["far path"], 5)),
    } | {name: _shrunk(z[name], _VAGUE) for name in vague if name in z}


def _largest(scores: list[Floats]) -> Floats:
    """The largest of the ending's scores as one test: beyond the bulk, by Bonferroni's rule."""
    top, degrees = np.max(scores, axis=0), _degrees(len(scores[0]))
    tail = np.clip(_ENDING_TESTS * stdtr(degrees, -top), 1e-300, 0.5)
    return np.minimum(top, np.maximum(-stdtrit(degrees, tail), _BULK))


def _degrees(episodes: int) -> float:
    return 1 / (1 / _DEGREES + 1 / (episodes - 1))


def _standardised(statistic: Statistic, bulk: Bools) -> Floats:
    """z-scores by the bulk's median and its standard deviation winsorised at 2."""
    centre = np.median(statistic.values[bulk], axis=0)
    off = np.abs(statistic.values[bulk] - centre)
    limit = 2 * np.maximum(1.4826 * np.median(off, axis=0), statistic.resolution)
    spread = np.sqrt(np.mean(np.minimum(off, limit) ** 2, axis=0) / 0.9205)  # E min(Z², 4).
    origin = np.maximum(centre, 0) if statistic.signed else centre
    return (statistic.values - origin) / np.maximum(spread, statistic.resolution)


def _shrunk(z: Floats, scale: float) -> Floats:
    return scale * np.arcsinh(z / scale)
