"""The posterior over rewards from episodes alone, and what it says of those episodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safelfd.assessment.basis import sketch
from safelfd.assessment.gaussian import GaussianLaw
from safelfd.assessment.judged import Judged
from safelfd.assessment.label_check import LabelCheck
from safelfd.assessment.space import Space
from safelfd.model.arrays import Bools, Floats, Label
from safelfd.model.episodes import Frames
from safelfd.model.runs import Runs
from safelfd.posterior.priors import Prior
from safelfd.posterior.sampled import Sampled
from safelfd.sampler.stream import Stream

#: Doubted runs up to this share may be the demonstrator's own lapses, and no fault in a recording.
_MOST_LAPSES = 0.1
_PIECE = 200_000  # Returns held at once.


@dataclass(frozen=True, eq=False, repr=False)
class OutcomePosterior(Sampled):
    """Rewards in proportion to how well they explain the runs. `sample_outcomes` makes one.

    Attributes:
        weights: the named features' weights, one row a draw, on the unit L1 sphere. They belong to
            the features divided by `feature_scale`: their largest magnitudes, which may be 0.
        vectors: each run's coordinates in `space`.
        doubts: the demonstrations that were set aside, each with the reason.
        typical: the successes that are taken to be about equally good.
        inflation: what turns each run's fitted deviation into its held-out one.
        stream: draws of the law's coordinates. The extras are the judgements' `parameters`; the
            successful runs' mean return (`reference`), a draw of its `reference_error` and their
            `worst` return; the runs' `spread`; and random numbers for a candidate's errors.

    Examples:
        >>> import safelfd as sl
        >>> runs = sl.Runs.of([[[x]] for x in range(-20, 20, 2)], ["gain"], [0] * 10 + [1] * 10)
        >>> sl.sample_outcomes(runs, rng=0).check.agreement
        1.0
    """

    runs: Runs
    prior: Prior
    space: Space
    vectors: Floats
    law: GaussianLaw
    doubts: dict[Label, str]
    typical: Bools
    inflation: Floats
    stream: Stream
    effective_draws: int
    seed: int

    @property
    def normalised(self) -> bool:
        return self.space.normalised

    @property
    def discount(self) -> float:
        return self.space.discount

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.runs.feature_names

    @cached_property
    def feature_scale(self) -> Floats:
        return self.runs.magnitudes()

    @cached_property
    def trusted(self) -> Bools:
        """The runs that neither failed nor are doubted."""
        return trusted_runs(self.runs, self.doubts)

    @cached_property
    def judged(self) -> Judged:
        return Judged.of(self.runs, self.vectors, self.space, self.law, self.prior)

    @cached_property
    def weights(self) -> Floats:
        return self.judged.weights(self.draws.flat())

    @cached_property
    def success_chance(self) -> Floats:
        """Each run's posterior chance of having truly succeeded, by its label and its return."""
        total, parameters = np.zeros(len(self.runs)), self.draws.flat("parameters")
        for rows in pieces(self.draws.count, len(self.runs)):
            total += self.judged.truly_succeeded(self.draws.flat()[rows], parameters[rows]).sum(0)
        return total / self.draws.count

    @cached_property
    def centre(self) -> Floats:
        """The mean vector of the runs that candidates are measured against."""
        return np.average(self.vectors, 0, self.trusted if self.normalised else self.success_chance)

    @cached_property
    def settled(self) -> Floats:
        """The mean of the drawn coordinates, as one row."""
        return self.draws.flat().mean(axis=0, keepdims=True)

    def variance(self, vectors: Floats) -> Floats:
        """The posterior variance of w · x, for each x."""
        drawn = vectors @ self.law.factor
        return self.law.variance(vectors) + np.vecdot(drawn @ self._covariance, drawn)

    @cached_property
    def _covariance(self) -> Floats:
        return np.atleast_2d(np.cov(self.draws.flat().T))

    @cached_property
    def novelty(self) -> float:
        """How unsure a held-out demonstration's return is, beside the others', as a variance.

        Doubted runs add to it a little, since a policy may lapse as the demonstrator does.
        """
        own = float(np.mean(self.variance(self._away) * self.inflation[self.trusted]))
        doubted = ~self.trusted & ~self.runs.failed
        lapses = np.minimum(self.variance(self.vectors[doubted] - self.centre), 1)
        return own + float(lapses.sum()) / max(
            int(np.sum(~self.runs.failed)), len(lapses) / _MOST_LAPSES
        )

    @cached_property
    def scatter(self) -> float:
        """The variance of held-out demonstrations' returns under the mean reward."""
        fitted = self._away @ self.law.mean * self.inflation[self.trusted]
        return float(np.mean(np.square(fitted + self._away @ self.law.factor @ self.settled[0])))

    @property
    def _away(self) -> Floats:
        return self.vectors[self.trusted] - self.vectors[self.typical].mean(axis=0)

    @cached_property
    def sketch(self) -> Frames | None:
        """The trusted runs' columns from start to end, if they are raw."""
        return sketch(self.runs.raw, self.trusted) if self.runs.raw else None

    @cached_property
    def check(self) -> LabelCheck:
        """How well returns explain the labels, what looks wrong, and what is undetermined."""
        doubt = np.abs(self.success_chance - ~self.runs.failed)
        suspect = np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt > 0.5)]
        traits = self.judged.traits(self.draws.flat(), self.draws.flat("parameters"))
        return LabelCheck(
            self.judged.agreement(self.draws.flat(), traits.get("threshold")),
            traits,
            tuple(self.runs.names[i] for i in suspect),
            self.judged.undetermined(self.weights),
            self.doubts,
            self.space.clocks(self.runs),
        )

    def __repr__(self) -> str:
        return (
            f"Posterior from {self.runs}: {self.draws.count} draws, seed {self.seed}\n{self.check}"
        )


def pieces(draws: int, episodes: int) -> list[slice]:
    """Slices of the draws, so that memory does not grow with draws times episodes."""
    size = max(1, _PIECE // episodes)
    return [slice(begin, begin + size) for begin in range(0, draws, size)]


def trusted_runs(runs: Runs, doubts: dict[Label, str]) -> Bools:
    return ~runs.failed & np.array([name not in doubts for name in runs.names])
