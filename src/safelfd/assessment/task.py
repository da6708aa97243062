"""Rewards on recorded runs, where a policy's loss is its shortfall against the successful ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from safelfd.assessment.agreement import SPREAD
from safelfd.assessment.basis import sketch
from safelfd.assessment.features import EpisodeFeatures
from safelfd.assessment.judged import Judged
from safelfd.errors import InputError
from safelfd.evidence.judgements import standardised, truly_succeeded
from safelfd.model.arrays import Bools, Floats, Label
from safelfd.model.episodes import Frames
from safelfd.model.labels import Labels
from safelfd.model.runs import Runs
from safelfd.numerics.gaussian import GaussianLaw
from safelfd.numerics.means import Sample
from safelfd.planning.reward_space import RewardSpace
from safelfd.posterior.check import ModelCheck
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.rewards import Rewards
from safelfd.sampler.stream import Draws, Stream

#: Doubted runs up to this share may be the demonstrator's own lapses, and no fault in a recording.
_MOST_LAPSES = 0.1
_PIECE = 200_000  # Returns held at once.


@dataclass(frozen=True, eq=False)
class RolloutTask:
    """Runs that candidates' rollouts are measured against.

    Its draws are the rewards' own. Their further extras are the successful runs' mean return
    (`reference`), a draw of its `reference_error` and their `worst` return; the runs' `spread`; and
    random numbers for a candidate's errors.

    Attributes:
        vectors: each run's coordinates in the rewards' space.
        doubts: the demonstrations that were set aside, each with the reason.
        typical: the successes that are taken to be about equally good.
        inflation: what turns each run's fitted deviation into its held-out one.
        solved: the `stream`, if it is already at hand.
    """

    rewards: Rewards
    runs: Runs
    features: EpisodeFeatures
    vectors: Floats
    doubts: dict[Label, str]
    typical: Bools
    inflation: Floats
    solved: Stream | None = None

    @staticmethod
    def of(posterior: Posterior) -> "RolloutTask":
        """The posterior's task, for what needs recorded runs."""
        if not isinstance(posterior.task, RolloutTask):
            raise InputError(
                "this posterior is on a problem with a model: give it to certify, or give "
                "demonstrations as episodes"
            )
        return posterior.task

    @property
    def normalised(self) -> bool:
        return self.rewards.space.law is not None

    @cached_property
    def law(self) -> GaussianLaw:
        """From the draws to weights on the `vectors`."""
        return self.rewards.space.law or GaussianLaw.identity(self.vectors.shape[1])

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.runs.feature_names

    @cached_property
    def feature_scale(self) -> Floats:
        return self.runs.magnitudes()

    @cached_property
    def stream(self) -> Stream:
        return self.solved or self.rewards.stream.mapped(self._valued, self.rewards.seed)

    @property
    def draws(self) -> Draws:
        return self.stream.first

    @cached_property
    def weights(self) -> Floats:
        if not self.normalised:
            return self.draws.flat()
        named = named_weights(self.runs, self.features, self.rewards.space)
        return Judged(Labels(self.feature_names), named, self.rewards.data.prior).weights(
            self.draws.flat()
        )

    @cached_property
    def check(self) -> ModelCheck:
        check, succeeded, agreement = self.rewards.check, ~self.runs.failed, None
        if "threshold" in check.traits:
            standard = standardised(self.law.returns(self.mean_draw, self.vectors))
            agreement = float(np.mean((standard > check.traits["threshold"]) == succeeded))
        doubt = np.abs(self.success_chance - succeeded)
        suspect = np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt > 0.5)]
        return replace(
            check,
            agreement=agreement,
            suspect=tuple(self.runs.names[i] for i in suspect),
            doubted=self.doubts,
            clocks=self.features.clocks(self.runs),
        )

    def units(self, rollouts: Runs) -> Floats:
        """What these rollouts' totals are divided by besides the space's scale.

        It is 1 for a feature that the runs showed, and otherwise its size here, which may be 0.
        """
        unscaled = np.array([name in self.rewards.space.unscaled for name in self.feature_names])
        return np.where(unscaled, self.features.sizes(rollouts) if unscaled.any() else 0, 1.0)

    def vectors_of(self, rollouts: Runs) -> Floats:
        vectors = self.features(rollouts) * self.rewards.space.basis.diagonal()
        units = self.units(rollouts)
        vectors[:, : len(units)] /= np.where(units, units, 1)
        return vectors

    @cached_property
    def trusted(self) -> Bools:
        """The runs that neither failed nor are doubted."""
        return trusted_runs(self.runs, self.doubts)

    @cached_property
    def success_chance(self) -> Floats:
        """Each run's posterior chance of having truly succeeded, by its label and its return."""
        totals = [chance.sum(axis=0) for _, chance in self._returns(self.draws)]
        return np.sum(totals, axis=0) / self.draws.count

    @cached_property
    def centre(self) -> Floats:
        """The mean vector of the runs that candidates are measured against."""
        return np.average(self.vectors, 0, self.trusted if self.normalised else self.success_chance)

    @cached_property
    def mean_draw(self) -> Floats:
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
        return float(np.mean(np.square(fitted + self._away @ self.law.factor @ self.mean_draw[0])))

    @property
    def _away(self) -> Floats:
        return self.vectors[self.trusted] - self.vectors[self.typical].mean(axis=0)

    @cached_property
    def sketch(self) -> Frames | None:
        """The trusted runs' columns from start to end, if they are raw."""
        return sketch(self.runs.raw, self.trusted) if self.runs.raw else None

    def _returns(self, draws: Draws) -> Iterator[tuple[Floats, Floats]]:
        """The runs' returns and their chances of having succeeded, for a few draws at a time."""
        coordinates, extras = draws.flat(), draws.flat_extras()
        mean, slopes = self.vectors @ self.law.mean, self.vectors @ self.law.factor
        for rows in pieces(draws.count, len(self.runs)):
            returns = mean + coordinates[rows] @ slopes.T
            traits = {name: values[rows] for name, values in extras.items()}
            yield returns, truly_succeeded(returns, ~self.runs.failed, traits)

    def _valued(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Find the successful runs' returns: the trusted ones, or in absolute units the likely."""
        count, samples, worst, spreads = draws.count, [], [], []
        for returns, chance in self._returns(draws):
            counted = self.trusted.astype(float) if self.normalised else chance
            samples.append(Sample.of(returns, counted))
            spreads.append(
                np.full(len(returns), SPREAD) if self.normalised else returns.std(axis=1)
            )
            worst.append(returns[:, self.trusted].min(axis=1))
        successes, spread = Sample.joined(samples), np.concatenate(spreads)
        normal, uniform = rng.normal(size=(3, count)), rng.random((2, count))
        extras = {
            "reference": successes.mean,
            "reference_error": successes.error(spread, normal[0], uniform[0]),
            "worst": np.concatenate(worst),
            "spread": spread,
            "normal": normal[1],
            "residual": normal[2],
            "uniform": uniform[1],
        }
        return Draws.by_chain(len(draws.weights), draws.flat(), draws.flat_extras() | extras)

    def __str__(self) -> str:
        return str(self.runs)


def named_weights(runs: Runs, features: EpisodeFeatures, space: RewardSpace) -> Floats:
    """The matrix from (1, z) to the weights of the named features over their largest magnitudes."""
    assert space.law
    size, unscaled = len(runs.feature_names), np.isin(runs.feature_names, space.unscaled)
    scale = space.basis.diagonal()[:size] * np.where(unscaled, 1, runs.magnitudes())
    return space.law.affine[:size] * np.maximum(scale * features.counted, 1e-9)[:, None]


def pieces(draws: int, episodes: int) -> list[slice]:
    """Slices of the draws, so that memory does not grow with draws times episodes."""
    size = max(1, _PIECE // episodes)
    return [slice(begin, begin + size) for begin in range(0, draws, size)]


def trusted_runs(runs: Runs, doubts: dict[Label, str]) -> Bools:
    return ~runs.failed & np.array([name not in doubts for name in runs.names])
