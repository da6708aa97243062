"""One form for every figure: replicates make observations, whose means are the figure's points."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from safelfd.bounds.coverage import mean_and_error, share_and_error
from safelfd.errors import ConvergenceError
from safelfd.experiments.runner import UNCONVERGED, Record, Runner, Work
from safelfd.model.policy import Policy


class Place(NamedTuple):
    """Where a number belongs: a panel, a line in it, and a position (None for a bar)."""

    measure: str
    series: str
    x: int | None = None


class Mean(NamedTuple):
    """The mean over the replicates that converged, its standard error, and the paper's value."""

    mean: float
    error: float
    replicates: int
    published: float | None = None


def observed(values: Mapping[Place, float]) -> Record:
    """A replicate's record. Booleans are averaged as a proportion."""
    return {"values": [[*place, value] for place, value in values.items()]}


def along(
    xs: Sequence[int], lines: Mapping[tuple[str, str], Sequence[float]]
) -> dict[Place, float]:
    """Published values, from `{(measure, series): one for each x}`."""
    return {Place(*name, x): y for name, ys in lines.items() for x, y in zip(xs, ys, strict=True)}


@dataclass(frozen=True)
class Study:
    """An experiment: `trial(seed=[seed, replicate], **setting)` for each combination of settings.

    Attributes:
        panels: the measures that are drawn, in pairs; the tables have all.
        derive: further points, from the means.
        maps: policies to draw, from the seed.
        logarithmic: the axis, if any, that is drawn so.
    """

    title: str
    trial: Work
    replicates: int
    settings: Mapping[str, Sequence[Any]]
    panels: tuple[str, ...]
    x_label: str = "Demonstrations"
    published: Mapping[Place, float] = field(default_factory=dict)
    derive: Callable[[Mapping[Place, Mean]], dict[Place, Mean]] | None = None
    maps: Callable[[int], dict[str, Policy]] | None = None
    logarithmic: Literal["x", "y"] | None = None

    def run(self, runner: Runner, seed: int) -> "Reproduction":
        """Run the replicates that the runner has not kept, and average them all."""
        combinations = product(range(self.replicates), *self.settings.values())
        jobs = [
            {"seed": [seed, number], **dict(zip(self.settings, values, strict=True))}
            for number, *values in combinations
        ]
        observations, unconverged = [], []
        for job, record in zip(jobs, runner.run(self.trial, jobs, stage=self.title), strict=True):
            if UNCONVERGED in record:
                unconverged.append(f"{job}: {record[UNCONVERGED]}")
            for *place, value in record.get("values", ()):
                observations.append((job["seed"][1], Place(*place), value))
        if not observations:
            raise ConvergenceError(f"no replicate converged; the first was {unconverged[0]}")
        points = _means(observations)
        points |= self.derive(points) if self.derive else {}
        points = {at: p._replace(published=self.published.get(at)) for at, p in points.items()}
        return Reproduction(self, points, observations, tuple(unconverged), seed)


@dataclass(frozen=True, repr=False)
class Reproduction:
    """A figure's data.

    Attributes:
        observations: (replicate, place, value), of which `points` are the means.
        unconverged: the settings and message of each trial that gave no result.
    """

    study: Study
    points: dict[Place, Mean]
    observations: list[tuple[int, Place, float]]
    unconverged: tuple[str, ...]
    seed: int

    def table(self) -> Sequence[tuple[str, ...]]:
        """A header, and a row of text for each point."""
        return [("Measure", "Series", self.study.x_label, "Ours", "Published")] + [
            (
                place.measure,
                place.series,
                "" if place.x is None else str(place.x),
                _with_error(point),
                "" if point.published is None else f"{point.published:g}",
            )
            for place, point in self.points.items()
        ]

    def __repr__(self) -> str:
        return (
            f"Reproduction({self.study.title}: {len(self.points)} points, seed {self.seed}, "
            f"{len(self.unconverged)} trials did not converge)"
        )


def _with_error(point: Mean) -> str:
    """To the error's second digit, and at most four decimals."""
    decimals = int(np.clip(1 - np.floor(np.log10(point.error)), 0, 4)) if point.error > 0 else 3
    return f"{point.mean:.{decimals}f} ± {point.error:.{decimals}f}"


def _means(observations: Iterable[tuple[int, Place, float]]) -> dict[Place, Mean]:
    """Ordered by measure and series, as they first appear, and then by position."""
    tree: dict[str, dict[str, dict[Any, list[float]]]] = defaultdict(dict)
    for _, (measure, series, x), value in observations:
        tree[measure].setdefault(series, {}).setdefault(x, []).append(value)
    points = {}
    for measure, lines in tree.items():
        for series, line in lines.items():
            for x, values in sorted(line.items()):
                summary = share_and_error if isinstance(values[0], bool) else mean_and_error
                mean, error = summary(values)
                points[Place(measure, series, x)] = Mean(mean, round(error, 12), len(values))
    return points
