"""Sampling rewards from episodes alone, with the successful runs' mean return.

A reward is linear in the coordinates of a `Space`. Its weights follow a `GaussianLaw`, whose few
free coordinates are drawn under the labels, the preferences and the prior. In absolute units those
coordinates are the weights themselves, on the unit L1 sphere.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from safelfd.assessment.agreement import SPREAD, agree
from safelfd.assessment.doubts import find_doubts
from safelfd.assessment.gaussian import GaussianLaw
from safelfd.assessment.judged import Judged
from safelfd.assessment.posterior import OutcomePosterior, pieces, trusted_runs
from safelfd.assessment.space import Space
from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats
from safelfd.model.episodes import Episodes
from safelfd.model.mdp import checked_time
from safelfd.model.runs import Runs
from safelfd.numerics.means import LEAST_SAMPLE, Sample
from safelfd.posterior.priors import UNIFORM, Prior
from safelfd.runtime import Seed, resolve_seed, serial_blas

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

    Examples:
        >>> import safelfd as sl
        >>> runs = sl.Runs.of([[[x]] for x in range(-20, 20, 2)], ["gain"], [0] * 10 + [1] * 10)
        >>> bool(sl.sample_outcomes(runs, rng=0).mean_weights[0] > 0.9)
        True
    """
    runs = as_runs(runs)
    judgements = bool(runs.failed.any() or len(runs.preferences))
    if normalised is None:
        normalised = bool(runs.raw or baseline or not judgements)
    _check(runs, normalised, judgements, bool(baseline))
    discount, prior, seed = checked_time(discount, None)[0], prior or UNIFORM, resolve_seed(rng)
    doubts, typical = find_doubts(runs) if normalised else ({}, ~runs.failed)
    size, trusted = len(runs.feature_names), trusted_runs(runs, doubts)
    inflation = np.ones(len(runs))
    with serial_blas():
        if normalised:
            space, vectors, idle = Space.fitted(
                runs,
                trusted,
                typical,
                as_runs(baseline).matched(runs) if baseline else None,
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
