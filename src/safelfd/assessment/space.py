"""The coordinates in which a reward is linear: one vector for each episode.

    named features' totals | log length | ended by itself | share of the work done | the basis

In absolute units there are only the totals, each over its feature's largest magnitude in a step.

In normalised units a total is divided by how much it differs between episodes, so that an event
which happens once counts like a cost which is paid at every step. An episode that stops early with
no success to its name is credited with the baseline's totals for the rest, so stopping never pays.
"""

from dataclasses import dataclass, replace

import numpy as np

from safelfd.assessment.basis import Basis, column_names, frozen
from safelfd.assessment.clocks import find_clocks
from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats
from safelfd.model.runs import Runs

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
class Space:
    """The map from runs to vectors.

    Attributes:
        units: what each total is divided by. At 0 the feature was never seen, and each set of
            rollouts brings its own. A clock's is infinite.
        gains: what each coordinate is then multiplied by.
        idle: the baseline's totals.
        duration: the mean and the standard error of the successful runs' discounted lengths.
        ends: the share of those that ended by themselves.
    """

    discount: float
    normalised: bool
    units: Floats
    gains: Floats
    idle: Floats
    duration: tuple[float, float] = 1, 0
    ends: float = 0
    basis: Basis | None = None

    @classmethod
    def absolute(cls, runs: Runs, discount: float) -> "Space":
        size = len(runs.feature_names)
        units = np.where(_named_clocks(runs), np.inf, runs.magnitudes())
        return cls(discount, False, units, np.ones(size), np.zeros(size))

    @classmethod
    def fitted(
        cls,
        runs: Runs,
        trusted: Bools,
        typical: Bools,
        baseline: Runs | None,
        discount: float,
        rng: np.random.Generator,
    ) -> tuple["Space", Floats, Floats]:
        """The normalised space, the runs' vectors and the baseline's mean vector."""
        size, raw = len(runs.feature_names), runs.raw
        durations, totals = _durations(runs, discount)[trusted], runs.totals(discount)[trusted]
        first = runs.features[runs.offsets[:-1]][trusted]
        idle = (baseline.totals(discount) if baseline else first * durations[:, None]).mean(axis=0)
        mean = totals.mean(axis=0)
        units = np.hypot(mean - idle, totals.std(axis=0))
        seen = np.abs(runs.totals(discount)).max(axis=0)
        units = np.where(_named_clocks(runs), np.inf, np.where(units > 1e-9 * seen, units, seen))
        basis = Basis.fitted(raw, trusted, rng) if raw else None
        told = raw is not None and raw.terminated is not None
        space = cls(
            discount,
            True,
            units,
            np.ones(size + len(EXTRAS) + (sum(basis.parts) if basis else 0)),
            idle,
            (durations.mean(), durations.std() / len(durations) ** 0.5),
            float(raw.terminated[trusted].mean()) if raw and raw.terminated is not None else 0,
            basis,
        )
        vectors = space(runs, finished=~runs.failed)
        centre = vectors[trusted].mean(axis=0)
        if baseline:
            rest = space(baseline, finished=np.ones(len(baseline), dtype=bool))
        else:
            rest = np.zeros((1, len(centre)))
            rest[0, :size], rest[0, size] = idle / np.where(units, units, 1), centre[size]
            if raw and basis:
                rest[0, size + len(EXTRAS) :] = basis(frozen(raw))[trusted].mean(axis=0)
        rest[:, size + 2] = 0
        gap, gains = centre - rest.mean(axis=0), np.zeros(len(centre))
        gains[:size] = _NAMED / max(int(np.sum((units > 0) & (units < np.inf))), 1) ** 0.5
        if basis:
            own = slice(size + len(EXTRAS), None)
            variance = vectors[typical, own].var(axis=0) / basis.entry_scales**2
            gains[own] = 1 / np.sqrt(1 + _SHRINKAGE * variance)
            gains[own] /= max(float(np.linalg.norm(gains[own] * gap[own])), 1e-4)
            unit = np.linalg.norm(gains * gap)
            gains[size : size + 2] = _LENGTH * unit, _ENDED * unit * told
        noise = sum((v * gains).var(axis=0).sum() / len(v) for v in (vectors[trusted], rest))
        if np.square(gains * gap).sum() < (2 * noise + 0.01 if baseline else 0.01 * bool(basis)):
            raise InputError(
                f"{(baseline or runs).source}: the baseline is like the demonstrations, "
                "so there is no unit: give rollouts of a policy that does nothing (--baseline)"
            )
        if not basis:
            gains[size + 2] = _UNSEEN_BESIDE_ROLLOUTS if baseline else _UNSEEN
        return replace(space, gains=gains), vectors * gains, rest.mean(axis=0) * gains

    def __call__(self, runs: Runs, finished: Bools | None = None) -> Floats:
        """(episodes, coordinates). `finished` episodes lose nothing by being short."""
        units = self.units_for(runs)
        totals = runs.totals(self.discount, np.where(units, units, 1))
        if not self.normalised:
            return totals
        done, raw = self.share_done(runs), runs.raw
        if finished is not None:
            done[finished] = 1
        totals += np.outer(1 - done, self.idle / np.where(units, units, 1))
        ended = np.full(len(runs), self.ends)
        parts = [totals, np.log(runs.lengths), ended, done]
        if raw and self.basis:
            parts[2] = ended if raw.terminated is None else raw.terminated
            parts.append(self.basis(raw, self.discount))
        return np.column_stack(parts) * self.gains

    def units_for(self, runs: Runs) -> Floats:
        """`units`, with these runs' own where a feature was never seen. It may still be 0."""
        if self.units.all():
            return self.units
        own = np.abs(runs.totals(self.discount)).max(0) if self.normalised else runs.magnitudes()
        return np.where(self.units > 0, self.units, own)

    def share_done(self, runs: Runs) -> Floats:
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

    def clocks(self, runs: Runs) -> tuple[str, ...]:
        """The names of the columns that are left out."""
        names, scales = list(runs.feature_names), list(self.units)
        if runs.raw and self.basis:
            names += column_names(runs.raw)
            scales += list(self.basis.sd[: self.basis.n_columns])
        return tuple(dict.fromkeys(n for n, s in zip(names, scales, strict=True) if s == np.inf))


def _named_clocks(runs: Runs) -> Bools:
    return find_clocks(runs.features, runs.offsets, runs.feature_names)


def _durations(runs: Runs, discount: float) -> Floats:
    """What a feature that is 1 at every step adds up to."""
    return np.add.reduceat(float(discount) ** runs.step, runs.offsets[:-1])
