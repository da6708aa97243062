"""The posterior over rewards from episodes alone, with the successful runs' mean return.

A reward is linear in the coordinates of a `Space`. Its weights follow a `GaussianLaw`, whose few
free coordinates are drawn under the labels, the preferences and the prior. In absolute units those
coordinates are the weights themselves, on the unit L1 sphere.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from safelfd.assessment.agreement import SPREAD, agree
from safelfd.assessment.basis import sketch
from safelfd.assessment.doubts import find_doubts
from safelfd.assessment.gaussian import GaussianLaw
from safelfd.assessment.judged import Judged
from safelfd.assessment.label_check import LabelCheck
from safelfd.assessment.space import Space
from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Label
from safelfd.model.episodes import Episodes, Frames
from safelfd.model.mdp import checked_time
from safelfd.model.runs import Runs
from safelfd.numerics.means import LEAST_SAMPLE, Sample
from safelfd.posterior.priors import UNIFORM, Prior
from safelfd.posterior.sampled import Sampled
from safelfd.runtime import Seed, resolve_seed, serial_blas
from safelfd.sampler.stream import Stream

MOST_FEATURES = 256
#: Labels and preferences bear on this many directions of the basis: those where runs differ most.
_JUDGED_DIRECTIONS = 24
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
        return _trusted(self.runs, self.doubts)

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
            np.sum(~self.runs.failed), len(lapses) / _MOST_LAPSES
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


def sample_outcomes(
    runs: Runs | Episodes,
    prior: Prior | None = None,
    *,
    baseline: Runs | Episodes | None = None,
    normalised: bool | None = None,
    discount: float = 1,
    effective_draws: int = 1000,
    rng: Seed = None,
) -> OutcomePosterior:
    """Draw rewards that explain the runs. `rank_candidates` then judges policies under them.

    Args:
        runs: demonstrations, with any failed runs and preferences. An unlabelled run succeeded.
        prior: what is known of the named features' weights.
        baseline: rollouts of a policy that does nothing, whose shortfall is then 1. By default each
            demonstration is frozen at its first frame.
        normalised: whether shortfalls are shares of the baseline's. By default they are, unless the
            runs are only named features, with failures or preferences and no baseline.
        discount: of each step, from an episode's first.
        effective_draws: the tail effective size that each bound aims for.
        rng: the same seed gives the same posterior.

    Returns:
        The posterior, whose `check` lists doubted demonstrations and columns that were left out.

    Raises:
        InputError: if there are too few successes, or absolute units lack what they need.

    Example:
        >>> import safelfd as sl
        >>> runs = sl.Runs.of([[[x]] for x in range(-20, 20, 2)], ["gain"], [0] * 10 + [1] * 10)
        >>> bool(sl.sample_outcomes(runs, rng=0).mean_weights[0] > 0.9)
        True
    """
    runs, baseline = as_runs(runs), baseline and as_runs(baseline)
    judgements = bool(runs.failed.any() or len(runs.preferences))
    if normalised is None:
        normalised = bool(runs.raw or baseline or not judgements)
    _check(runs, normalised, judgements, bool(baseline))
    discount, prior, seed = checked_time(discount, None)[0], prior or UNIFORM, resolve_seed(rng)
    doubts, typical = find_doubts(runs) if normalised else ({}, ~runs.failed)
    size, trusted = len(runs.feature_names), _trusted(runs, doubts)
    inflation = np.ones(len(runs))
    with serial_blas():
        if normalised:
            space, vectors, idle = Space.fitted(
                runs,
                trusted,
                typical,
                baseline.matched(runs) if baseline else None,
                discount,
                np.random.default_rng([seed, 3]),
            )
            centre = vectors[trusted].mean(axis=0)
            law, inflation[typical] = agree(vectors[typical], vectors[runs.failed], centre - idle)
            if size:
                law = law.lifted(np.eye(size, len(idle)))
            if judgements:
                law = law.lifted(vectors - vectors.mean(axis=0), _JUDGED_DIRECTIONS)
            if not law.factor.size:  # A stream needs a coordinate, even one that does nothing.
                law = replace(law, factor=np.zeros((len(idle), 1)))
        else:
            runs, space = replace(runs, raw=None), Space.absolute(runs, discount)
            vectors = space(runs)
            law = replace(GaussianLaw.isotropic(size, 0), factor=np.eye(size))
        judged = Judged.of(runs, vectors, space, law, prior)
        finish = partial(_extras, judged, trusted if normalised else None)
        stream = judged.stream(finish, effective_draws, seed)
    return OutcomePosterior(
        runs, prior, space, vectors, law, doubts, typical, inflation, stream, effective_draws, seed
    )


def as_runs(episodes: Runs | Episodes) -> Runs:
    return episodes if isinstance(episodes, Runs) else Runs.from_episodes(episodes)


def pieces(draws: int, episodes: int) -> list[slice]:
    """Slices of the draws, so that memory does not grow with draws times episodes."""
    size = max(1, _PIECE // episodes)
    return [slice(begin, begin + size) for begin in range(0, draws, size)]


def _trusted(runs: Runs, doubts: dict[Label, str]) -> Bools:
    return ~runs.failed & np.array([name not in doubts for name in runs.names])


def _check(runs: Runs, normalised: bool, judgements: bool, baseline: bool) -> None:
    successes, size = len(runs) - runs.failed.sum(), len(runs.feature_names)
    if not successes:
        problem = (
            f"all {len(runs)} runs are failures, so there is nothing to measure a candidate "
            "against: add successful runs"
        )
    elif normalised and successes < LEAST_SAMPLE:
        problem = (
            f"too few successful episodes to tell how much they vary: there must be at least "
            f"{LEAST_SAMPLE}, not {successes}; record more"
        )
    elif not normalised and (baseline or not size):
        problem = "absolute units need named features and take no baseline: leave --absolute out"
    elif not normalised and not judgements:
        problem = (
            f"all {len(runs)} runs are successes, so the labels do not say what is wanted: add "
            "failed runs or preferences between runs, or leave --absolute out"
        )
    elif size > MOST_FEATURES:
        problem = (
            f"there are {size:,} features, past the limit of {MOST_FEATURES}: keep those that can "
            "matter to the outcome"
        )
    elif not runs.raw and not runs.features.any():
        problem = "every feature is 0 in every step: log features that tell the runs apart"
    else:
        return
    raise InputError(f"{runs.source}: {problem}")


def _extras(
    judged: Judged,
    trusted: Bools | None,
    coordinates: Floats,
    parameters: Floats,
    rng: np.random.Generator,
) -> dict[str, Floats]:
    """Find the successful runs' returns under each reward: the `trusted` ones, or the likely."""
    count, samples, worst, spread = len(coordinates), [], [], []
    for rows in pieces(count, len(judged.succeeded)):
        returns = judged.returns(coordinates[rows])
        if trusted is None:
            samples.append(
                Sample.of(returns, judged.truly_succeeded(coordinates[rows], parameters[rows]))
            )
            spread.append(returns.std(axis=1))
        else:
            samples.append(Sample.of(returns, trusted.astype(float)))
            spread.append(np.full(len(returns), SPREAD))
        worst.append(returns[:, judged.succeeded if trusted is None else trusted].min(axis=1))
    successes, normal, uniform = Sample.joined(samples), rng.normal(size=(3, count)), rng.random
    return {
        "parameters": parameters if parameters.size else np.zeros((count, 1)),
        "reference": successes.mean,
        "reference_error": successes.error(np.concatenate(spread), normal[0], uniform(count)),
        "worst": np.concatenate(worst),
        "spread": np.concatenate(spread),
        "normal": normal[1],
        "residual": normal[2],
        "uniform": uniform(count),
    }
