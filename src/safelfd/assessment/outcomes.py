"""Sampling rewards from episodes alone.

A reward is linear in `EpisodeFeatures`. In absolute units its weights are sampled as any others
are, from the labels and preferences. In normalised units they are too many: they follow a normal
law, whose few free coordinates are drawn under the labels, the preferences and the prior.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from safelfd.assessment.agreement import agree
from safelfd.assessment.doubts import find_doubts
from safelfd.assessment.features import absolute_units, normalised_units
from safelfd.assessment.judged import Judged
from safelfd.assessment.task import RolloutTask, named_weights, trusted_runs
from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Imperfect
from safelfd.evidence.judgements import OutcomeLikelihood
from safelfd.model.episodes import Episodes
from safelfd.model.labels import Labels
from safelfd.model.mdp import checked_time
from safelfd.model.runs import Runs
from safelfd.numerics.means import LEAST_SAMPLE
from safelfd.posterior.failures import FailureReading
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.priors import UNIFORM, Prior
from safelfd.posterior.rewards import Data, Rewards, infer
from safelfd.runtime import Seed, resolve_seed, serial_blas

#: The name under which 0.1 documented the result of `sample_outcomes`.
OutcomePosterior = Posterior
MOST_FEATURES = 256
#: Labels and preferences bear on this many directions of the basis: those where runs differ most.
_JUDGED_DIRECTIONS = 24


def sample_outcomes(
    runs: Runs | Episodes,
    prior: Prior | None = None,
    *,
    baseline: Runs | Episodes | None = None,
    normalised: bool | None = None,
    discount: float = 1,
    effective_draws: int = 1000,
    rng: Seed = None,
) -> Posterior:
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

    Examples:
        >>> import safelfd as sl
        >>> runs = sl.Runs.of([[[x]] for x in range(-20, 20, 2)], ["gain"], [0] * 10 + [1] * 10)
        >>> bool(sl.sample_outcomes(runs, rng=0).mean_weights[0] > 0.9)
        True
    """
    runs = as_runs(runs)
    if normalised is None:
        normalised = bool(runs.raw or baseline or not _judged(runs))
    _check(runs, normalised, bool(baseline))
    discount, seed = checked_time(discount, None)[0], resolve_seed(rng)
    data = Data((), Imperfect(), prior or UNIFORM, (), False, effective_draws)
    with serial_blas():
        if not normalised:
            return Posterior(_absolute(replace(runs, raw=None), data, discount, seed))
        idle = as_runs(baseline).matched(runs) if baseline else None
        return Posterior(_normalised(runs, idle, data, discount, seed))


def _absolute(runs: Runs, data: Data, discount: float, seed: int) -> RolloutTask:
    features, space, vectors = absolute_units(runs, discount)
    likelihood = OutcomeLikelihood.of(vectors, ~runs.failed, runs.preferences)
    rewards = infer(replace(data, evidence=(likelihood,)), seed, space=space)
    # The likelihood is tied to this space, so it cannot be sampled again beside demonstrations.
    rewards = replace(rewards, whole=False)
    return RolloutTask(rewards, runs, features, vectors, {}, ~runs.failed, np.ones(len(runs)))


def _normalised(
    runs: Runs, baseline: Runs | None, data: Data, discount: float, seed: int
) -> RolloutTask:
    (doubts, typical), rng = find_doubts(runs), np.random.default_rng([seed, 3])
    trusted, inflation = trusted_runs(runs, doubts), np.ones(len(runs))
    (features, space, vectors), gap = normalised_units(
        runs, trusted, typical, baseline, discount, rng
    )
    law, inflation[typical] = agree(vectors[typical], vectors[runs.failed], gap)
    names, likelihood = Labels(runs.feature_names), None
    if names:
        law = law.lifted(np.eye(len(names), len(gap)))
    if _judged(runs):
        law = law.lifted(vectors - vectors.mean(axis=0), _JUDGED_DIRECTIONS)
    if not law.factor.size:  # A stream cannot hold draws with no coordinates.
        law = replace(law, factor=np.zeros((len(gap), 1)))
    if _judged(runs):
        likelihood = OutcomeLikelihood.of(vectors @ law.affine, ~runs.failed, runs.preferences)
    space = replace(space, law=law)
    judged = Judged(names, named_weights(runs, features, space), data.prior, likelihood)
    stream = judged.stream(data.effective_draws, seed)
    examine = partial(judged.check, stream.first)
    rewards = Rewards(data, space, stream, seed, FailureReading(0, False), examine, (), False)
    return RolloutTask(rewards, runs, features, vectors, doubts, typical, inflation)


def _judged(runs: Runs) -> bool:
    return bool(runs.failed.any() or len(runs.preferences))


def as_runs(episodes: Runs | Episodes) -> Runs:
    return episodes if isinstance(episodes, Runs) else Runs.from_episodes(episodes)


def _check(runs: Runs, normalised: bool, baseline: bool) -> None:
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
    elif not normalised and not _judged(runs):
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
