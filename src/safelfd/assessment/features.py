"""The features of a whole episode, in which a reward is linear, and their reward space.

    named features' totals | log length | ended by itself | share of the work done | the basis

In absolute units there are only the totals, each over its feature's largest magnitude in a step.

In normalised units a total is divided by how much it differs between episodes, so that an event
which happens once counts like a cost which is paid at every step. An episode that stops early with
no success to its name is credited with the baseline's totals for the rest, so stopping never pays.
"""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from safelfd.assessment.basis import Basis, column_names, frozen
from safelfd.curate.clocks import find_clocks
from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats
from safelfd.model.labels import Labels
from safelfd.model.runs import Runs
from safelfd.planning.reward_space import RewardSpace

#: What the coordinates after the totals are called.
EXTRAS = "episode length", "ending by itself", "stopping early"
#: The size of the named features together, where the basis's gap to the baseline has size 1.
_NAMED = 1.2
#: The sizes of the first two extras, as shares of the gap to the baseline.
_LENGTH, _ENDED = 0.35, 0.15
#: With named features alone, the size of the work that they do not show. Without it, a cost that
#: doing nothing avoids would have to be a good. A baseline's own rollouts leave it little to do.
_UNSEEN, _UNSEEN_BESIDE_ROLLOUTS = 0.5, 0.1
#: An entry of the basis counts half where the demonstrations' variance in it is 3 / this. It stands
#: in for the directions of harmless variation that a few dozen episodes are too few to show.
_SHRINKAGE = 20


@dataclass(frozen=True, eq=False)
class EpisodeFeatures:
    """The map from runs to one row of features each. Totals are in the user's units.

    Attributes:
        counted: the named features that are no clocks. The others' totals are 0.
        idle: the baseline's totals, or None in absolute units.
        duration: the mean and the standard error of the successful runs' discounted lengths.
        ends: the share of those that ended by themselves.
    """

    discount: float
    counted: Bools
    idle: Floats | None = None
    duration: tuple[float, float] = 1, 0
    ends: float = 0
    basis: Basis | None = None

    def __call__(self, runs: Runs, finished: Bools | None = None) -> Floats:
        """(episodes, features). `finished` episodes lose nothing by being short."""
        totals = runs.totals(self.discount) * self.counted
        if self.idle is None:
            return totals
        done, raw = self._share_done(runs), runs.raw
        if finished is not None:
            done[finished] = 1
        ended = np.full(len(runs), self.ends)
        parts = [totals + np.outer(1 - done, self.idle), np.log(runs.lengths), ended, done]
        if raw and self.basis:
            parts[2] = ended if raw.terminated is None else raw.terminated
            parts.append(self.basis(raw, self.discount))
        return np.column_stack(parts)

    def sizes(self, runs: Runs) -> Floats:
        """Each named feature's largest total in these runs; in absolute units, its largest step."""
        if self.idle is None:
            return runs.magnitudes() * self.counted
        return np.abs(runs.totals(self.discount)).max(axis=0) * self.counted

    def clocks(self, runs: Runs) -> tuple[str, ...]:
        """The names of the columns that are left out."""
        names = list(compress(runs.feature_names, ~self.counted))
        if runs.raw and self.basis:
            names += compress(column_names(runs.raw), self.basis.sd == np.inf)
        return tuple(dict.fromkeys(names))

    def _share_done(self, runs: Runs) -> Floats:
        """How much of the demonstrations' time each episode covers, and 1 for a success.

        Episodes with no outcome are judged together, and only by what chance cannot explain.
        """
        (usual, error), own = self.duration, _durations(runs, self.discount)
        done, unknown = np.where(runs.failed, own / usual, 1), ~runs.labelled
        if runs.raw and runs.raw.terminated is not None and self.ends > 0.5:
            unknown &= ~runs.raw.terminated  # The basis judges whether that ending was a good one.
        if unknown.any():
            slack = 2 * np.hypot(error, own[unknown].std() / unknown.sum() ** 0.5)
            done[unknown] = own[unknown].mean() / max(usual - slack, usual / 2)
        return np.minimum(done, 1)


class Fit(NamedTuple):
    """The features, their space, and the runs' coordinates in it."""

    features: EpisodeFeatures
    space: RewardSpace
    vectors: Floats


def absolute_units(runs: Runs, discount: float) -> Fit:
    features = EpisodeFeatures(discount, _counted(runs))
    units = features.sizes(runs)
    return _scaled(runs, features, features(runs), units, np.ones(len(units)))


def normalised_units(
    runs: Runs,
    trusted: Bools,
    typical: Bools,
    baseline: Runs | None,
    discount: float,
    rng: np.random.Generator,
) -> tuple[Fit, Floats]:
    """The fit, and the trusted runs' mean coordinates less the baseline's."""
    size, raw, counted = len(runs.feature_names), runs.raw, _counted(runs)
    durations, totals = _durations(runs, discount)[trusted], runs.totals(discount)[trusted]
    first = runs.features[runs.offsets[:-1]][trusted]
    idle = (baseline.totals(discount) if baseline else first * durations[:, None]).mean(axis=0)
    basis, ended = Basis.fitted(raw, trusted, rng) if raw else None, raw.terminated if raw else None
    duration = durations.mean(), durations.std() / len(durations) ** 0.5
    ends = 0 if ended is None else float(ended[trusted].mean())
    features = EpisodeFeatures(discount, counted, idle * counted, duration, ends, basis)
    units, seen = np.hypot(totals.mean(axis=0) - idle, totals.std(axis=0)), features.sizes(runs)
    units = np.where(units > 1e-9 * seen, units, seen) * counted
    rows, own = features(runs, finished=~runs.failed), slice(size + len(EXTRAS), None)
    centre = rows[trusted].mean(axis=0)
    if baseline:
        rest = features(baseline, finished=np.ones(len(baseline), dtype=bool))
    else:
        rest = np.zeros((1, len(centre)))
        rest[0, :size], rest[0, size] = features.idle, centre[size]
        if raw and basis:
            rest[0, own] = basis(frozen(raw))[trusted].mean(axis=0)
    rest[:, size + 2] = 0
    divisors = _divisors(units, len(centre))
    gap, gains = (centre - rest.mean(axis=0)) / divisors, np.zeros(len(centre))
    gains[:size] = _NAMED / max(int(np.count_nonzero(units)), 1) ** 0.5
    if basis:
        variance = rows[typical, own].var(axis=0) / basis.entry_scales**2
        gains[own] = 1 / np.sqrt(1 + _SHRINKAGE * variance)
        gains[own] /= max(float(np.linalg.norm(gains[own] * gap[own])), 1e-4)
        unit = np.linalg.norm(gains * gap)
        gains[size : size + 2] = _LENGTH * unit, _ENDED * unit * (ended is not None)
    noise = sum((v / divisors * gains).var(axis=0).sum() / len(v) for v in (rows[trusted], rest))
    if np.square(gains * gap).sum() < (2 * noise + 0.01 if baseline else 0.01 * bool(basis)):
        raise InputError(
            f"{(baseline or runs).source}: the baseline is like the demonstrations, "
            "so there is no unit: give rollouts of a policy that does nothing (--baseline)"
        )
    if not basis:
        gains[size + 2] = _UNSEEN_BESIDE_ROLLOUTS if baseline else _UNSEEN
    return _scaled(runs, features, rows, units, gains), gap * gains


def _scaled(
    runs: Runs, features: EpisodeFeatures, rows: Floats, units: Floats, gains: Floats
) -> Fit:
    """Divide each total by its unit, which is 0 if it was never seen, and multiply by the gains."""
    weights, names = gains / _divisors(units, len(gains)), runs.feature_names
    labels = Labels([*names, *EXTRAS, *range(len(gains))][: len(gains)])
    return Fit(
        features, RewardSpace.diagonal(labels, weights, compress(names, units == 0)), rows * weights
    )


def _divisors(units: Floats, size: int) -> Floats:
    return np.append(np.where(units, units, 1), np.ones(size - len(units)))


def _counted(runs: Runs) -> Bools:
    return ~find_clocks(runs.features, runs.offsets, runs.feature_names)


def _durations(runs: Runs, discount: float) -> Floats:
    """What a feature that is 1 at every step adds up to."""
    return np.add.reduceat(float(discount) ** runs.step, runs.offsets[:-1])
