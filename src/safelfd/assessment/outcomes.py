"""The posterior over rewards from labelled runs, with the successful runs' mean return."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from safelfd.assessment.label_check import LabelCheck
from safelfd.assessment.whitening import temper_outcomes
from safelfd.errors import InputError
from safelfd.evidence.judgements import OutcomeLikelihood
from safelfd.model.arrays import Floats
from safelfd.model.labels import Labels
from safelfd.model.mdp import checked_time
from safelfd.model.runs import Runs
from safelfd.numerics.means import Sample
from safelfd.posterior.priors import UNIFORM, Prior
from safelfd.runtime import Seed, resolve_seed, serial_blas
from safelfd.sampler.chains import Trace
from safelfd.sampler.sampled import Sampled, by_chain
from safelfd.sampler.stream import Draws, Stream, chain_count
from safelfd.sampler.target import Target, undetermined_features

MOST_FEATURES = 256
_PIECE = 200_000  # Returns held at once.


@dataclass(frozen=True, eq=False, repr=False)
class OutcomePosterior(Sampled):
    """Rewards in proportion to how well they explain the labels and preferences.

    Weights lie on the unit L1 sphere, and belong to the features divided by `feature_scale`: their
    largest magnitudes in the runs, which may be 0. Beside them, `draws` has these extras:

    - `parameters`: the likelihood's, which its `traits` interprets;
    - `reference`: the mean return of the runs that truly succeeded;
    - `reference_error`: a draw of its sampling error;
    - `normal` and `uniform`: random numbers for a candidate's sampling error.
    """

    runs: Runs
    discount: float
    prior: Prior
    feature_scale: Floats
    totals: Floats
    likelihood: OutcomeLikelihood
    stream: Stream
    effective_draws: int
    seed: int

    @cached_property
    def success_chance(self) -> Floats:
        """Each run's posterior chance of having truly succeeded."""
        total, parameters = np.zeros(len(self.runs)), self.draws.flat("parameters")
        for rows in pieces(self.draws.count, len(self.runs)):
            total += self.likelihood.truly_succeeded(self.weights[rows], parameters[rows]).sum(0)
        return total / self.draws.count

    @cached_property
    def check(self) -> LabelCheck:
        """How well returns explain the labels, which look wrong, and what is undetermined."""
        succeeded, agreement = np.asarray(self.runs.succeeded), None
        traits = self.likelihood.traits(self.draws.flat("parameters"))
        medians = {name: float(np.median(values)) for name, values in traits.items()}
        if self.likelihood.labels:
            standard = self.likelihood.standard_returns(self.mean_weights[None])[0]
            agreement = float(np.mean((standard > medians["threshold"]) == succeeded))
        doubt = np.abs(self.success_chance - succeeded)
        suspect = np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt > 0.5)]
        return LabelCheck(
            agreement,
            medians,
            tuple(self.runs.names[i] for i in suspect),
            undetermined_features(self.weights, self.prior, Labels(self.runs.feature_names)),
        )

    def __repr__(self) -> str:
        return (
            f"Posterior from {self.runs}: {self.draws.count} draws, seed {self.seed}\n{self.check}"
        )


def sample_outcomes(
    runs: Runs,
    prior: Prior | None = None,
    *,
    discount: float = 1,
    effective_draws: int = 1000,
    rng: Seed = None,
) -> OutcomePosterior:
    """Draw rewards that explain the runs' labels and preferences. The sampler tunes itself."""
    _check(runs)
    discount, prior, seed = checked_time(discount, None)[0], prior or UNIFORM, resolve_seed(rng)
    count, scale = chain_count(effective_draws, len(runs.feature_names)), runs.magnitudes()
    totals = runs.totals(discount, np.where(scale > 0, scale, 1))
    with serial_blas():
        likelihood = OutcomeLikelihood.of(totals, np.asarray(runs.succeeded), runs.preferences)
        target = Target(Labels(runs.feature_names), prior, likelihood)
        chains = temper_outcomes(target, likelihood, count, np.random.default_rng([seed, 0]))
    stream = Stream.begin(
        chains, partial(_finish, totals, likelihood, target), effective_draws, seed
    )
    return OutcomePosterior(
        runs, discount, prior, scale, totals, likelihood, stream, effective_draws, seed
    )


def pieces(draws: int, episodes: int) -> list[slice]:
    """Slices of the draws, so that memory does not grow with draws times episodes."""
    size = max(1, _PIECE // episodes)
    return [slice(begin, begin + size) for begin in range(0, draws, size)]


def _check(runs: Runs) -> None:
    if runs.succeeded is None:
        problem = "there are no outcomes: label each episode a success or a failure"
    elif not runs.succeeded.any():
        problem = (
            f"all {len(runs)} runs are failures, so there is nothing to measure a candidate "
            "against: add successful runs"
        )
    elif runs.succeeded.all() and not len(runs.preferences):
        problem = (
            f"all {len(runs)} runs are successes, so the labels do not say what is wanted: add "
            "failed runs, or preferences between runs"
        )
    elif len(runs.feature_names) > MOST_FEATURES:
        problem = (
            f"there are {len(runs.feature_names):,} features, past the limit of {MOST_FEATURES}: "
            "keep those that can matter to the outcome"
        )
    elif not runs.features.any():
        problem = "every feature is 0 in every step: log features that tell the runs apart"
    else:
        return
    raise InputError(f"{runs.source}: {problem}")


def _finish(
    totals: Floats,
    likelihood: OutcomeLikelihood,
    target: Target,
    trace: Trace,
    rng: np.random.Generator,
) -> Draws:
    """Turn positions into rewards, and find the successful runs' mean return under each."""
    count = trace.score.size
    weights, parameters = target.split(trace.position.reshape(count, -1))
    successes = Sample.joined(
        Sample.of(weights[i] @ totals.T, likelihood.truly_succeeded(weights[i], parameters[i]))
        for i in pieces(count, len(totals))
    )
    normal, uniform = rng.standard_normal((2, count)), rng.random((2, count))
    extras = {
        "parameters": parameters,
        "reference": successes.mean,
        "reference_error": successes.error(likelihood.spread(weights), normal[0], uniform[0]),
        "normal": normal[1],
        "uniform": uniform[1],
    }
    return by_chain(trace.score.shape, weights, extras)
