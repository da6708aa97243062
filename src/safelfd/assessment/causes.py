"""What drives a candidate's risk, in the user's own column names and phases of the episode."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safelfd.assessment.basis import column_names, sketch
from safelfd.assessment.features import EXTRAS
from safelfd.assessment.shortfall import Shortfall
from safelfd.model.arrays import Floats
from safelfd.model.episodes import Frames

_PHASES = "at the start", "early on", "midway", "late on", "at the end"
#: How a column's mean, spread and movement differ, and how the extras do: for less, and for more.
_WORDS = ("is lower", "is higher"), ("varies less", "varies more"), ("moves less", "moves more")
_EXTRA_WORDS = {
    EXTRAS[0]: ("is shorter", "is longer"),
    EXTRAS[1]: ("is rarer", "is commoner"),
    EXTRAS[2]: ("leaves work undone",) * 2,
}
#: A total that differs by less than this, in steps' worth, differs by rounding error.
_ROUNDING = 1e-6
#: An undetermined weight is named if it alone gives this share of the shortfall's spread.
_MATERIAL = 0.3
#: A column leaves the demonstrations' range if this share of its frames does, by this share of it.
_OUTSIDE = 0.1


@dataclass(frozen=True)
class Cause:
    """A column that adds `risk` to the shortfall, where it differs most, and how."""

    column: str
    risk: float
    phase: str | None
    difference: str

    def __str__(self) -> str:
        return f"{self.column} {self.difference}" + (f" {self.phase}" if self.phase else "")


@dataclass(frozen=True, eq=False)
class Causes:
    shortfall: Shortfall

    @cached_property
    def sketch(self) -> Frames | None:
        raw = self.shortfall.rollouts.raw
        return sketch(raw) if raw else None

    @cached_property
    def contributions(self) -> dict[str, float]:
        """What each feature and column adds to the shortfall under the worst rewards."""
        task, gap = self.shortfall.task, self.shortfall.gap
        basis, names, gains = (
            task.features.basis,
            task.feature_names,
            task.rewards.space.basis.diagonal(),
        )
        reward, own = self.shortfall.worst_reward(), len(names) + len(EXTRAS)
        pairs = zip((*names, *EXTRAS), reward * gap, gains, strict=False)
        found = {name: float(part) for name, part, gain in pairs if gain}
        if basis and task.runs.raw:
            assert task.sketch is not None and self.sketch is not None
            gains = gains[own:]
            parts = basis.by_column(
                reward[own:] * gains, gap[own:] / gains, task.sketch, self.sketch
            )
            for name, part in zip(column_names(task.runs.raw), parts, strict=True):
                found[name] = found.get(name, 0) + float(part)
        return found

    def main(self) -> tuple[Cause, ...]:
        """The three columns that add most, if they add a tenth as much as the first."""
        ranked = sorted(self.contributions.items(), key=lambda item: -item[1])[:3]
        return tuple(
            Cause(name, risk, *self._difference(name))
            for name, risk in ranked
            if risk > max(ranked[0][1] / 10, 0)
        )

    def extrapolated(self) -> tuple[str, ...]:
        """Features whose mean total, and columns whose frames, leave the range of the runs'."""
        task, size = self.shortfall.task, len(self.shortfall.task.feature_names)
        mean, seen = self.shortfall.vectors[:, :size].mean(axis=0), task.vectors[:, :size]
        outside = np.maximum(seen.min(axis=0) - mean, mean - seen.max(axis=0)) > _ROUNDING
        names = [task.feature_names[i] for i in np.flatnonzero(outside)]
        if task.runs.raw:
            theirs, own = self._standard
            low, high = theirs.min(axis=(0, 1)), theirs.max(axis=(0, 1))
            beyond = np.maximum(low - own, own - high) > _OUTSIDE * np.maximum(high - low, 1)
            columns = zip(column_names(task.runs.raw), beyond.mean(axis=(0, 1)), strict=False)
            names += [name for name, share in columns if share > _OUTSIDE]
        return tuple(dict.fromkeys(names))

    def undetermined(self, shortfalls: Floats) -> tuple[str, ...]:
        """The named features on which the candidate differs from the runs, and they are silent.

        They never varied in the runs, or only in step with others, or too little to tell whether
        they are good or bad.
        """
        shortfall, task = self.shortfall, self.shortfall.task
        if not (names := task.feature_names):
            return ()
        size, law, draws = len(names), task.law, task.draws
        seen, gap = task.vectors[:, :size], shortfall.gap[:size]
        constant = np.ptp(seen, axis=0) <= 1e-9 * np.abs(seen).max(axis=0)
        differs = np.abs(shortfall.vectors[:, :size] - seen[0]).max(axis=0) > _ROUNDING
        sd = np.where(constant, 1, seen.std(axis=0))
        standard = (seen - seen.mean(axis=0)) / sd
        variance, directions = np.linalg.eigh(standard.T @ standard / len(seen))
        unseen = directions[:, variance < 1e-6]
        tied = np.abs(unseen @ (unseen.T @ (gap / sd))) > 0.01
        either_sign = np.abs((task.weights > 0).mean(axis=0) - 0.5) < 0.45
        loose = np.isin(names, task.check.undetermined)
        loose |= either_sign & np.isin(names, self.extrapolated())
        low, high = np.quantile(shortfalls, [0.16, 0.84])
        parts = law.returns(draws.flat(), np.eye(size, len(law.mean))) * gap
        material = (parts / shortfall.unit(draws)[:, None]).std(0) > _MATERIAL * (high - low) / 2
        named = (constant & differs & (either_sign | material)) | ((tied | loose) & material)
        return tuple(names[i] for i in np.flatnonzero(named))

    @cached_property
    def _standard(self) -> tuple[Frames, Frames]:
        """The demonstrations' sketch and the candidate's, standardised."""
        task = self.shortfall.task
        basis = task.features.basis
        assert basis and task.sketch is not None and self.sketch is not None
        return basis.standard(task.sketch), basis.standard(self.sketch)

    def _difference(self, name: str) -> tuple[str | None, str]:
        """The phase in which a column differs most from the demonstrations', and how it does."""
        task, gap = self.shortfall.task, self.shortfall.gap
        columns = column_names(task.runs.raw) if task.runs.raw else ()
        if name not in columns:
            more = gap[(*task.feature_names, *EXTRAS).index(name)] < 0
            return None, _EXTRA_WORDS.get(name, _WORDS[0])[int(more)]
        column, measures = columns.index(name), []
        moves = task.runs.raw and column < len(task.runs.raw.state_names)
        for frames in self._standard:
            values = frames[..., column]
            change = frames[..., len(columns) + column] if moves else np.gradient(values, axis=1)
            curves = (
                values.mean(axis=0),
                values.std(axis=0),
                np.arcsinh(abs(change)).mean(axis=0) / 2,
            )
            measures.append([[p.mean() for p in np.array_split(c, len(_PHASES))] for c in curves])
        excess = np.subtract(measures[1], measures[0])
        kind, phase = np.unravel_index(np.abs(excess).argmax(), excess.shape)
        steady = (excess[kind] / excess[kind, phase] > 0.5).all() if excess.any() else True
        when = "throughout" if steady else _PHASES[phase]
        return when, _WORDS[kind][int(excess[kind, phase] > 0)]
