"""A candidate's shortfall against the successful runs, under each plausible reward.

    shortfall(w) = E[w · φ | a run succeeds] − E[w · φ | the candidate's rollout]

Neither expectation is known exactly, so each draw of w comes with a draw of both.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safelfd.assessment.outcomes import OutcomePosterior, pieces
from safelfd.errors import InputError
from safelfd.model.arrays import Floats
from safelfd.model.runs import Runs
from safelfd.numerics.means import LEAST_SAMPLE, Sample
from safelfd.sampler.stream import Draws

#: A total that differs by less than this, in steps' worth, differs by rounding error.
_ROUNDING = 1e-6
#: An undetermined weight is named if it alone gives this share of the shortfall's spread.
_MATERIAL = 0.3


def checked_rollouts(rollouts: Runs, runs: Runs) -> Runs:
    """The rollouts with the runs' order of features, if there are enough of them."""
    rollouts = rollouts.matched(runs)
    if len(rollouts) < LEAST_SAMPLE:
        raise InputError(
            f"{rollouts.source}: too few rollouts to tell how much they vary: there must be at "
            f"least {LEAST_SAMPLE} episodes, not {len(rollouts)}; roll the policy out more often"
        )
    return rollouts


@dataclass(frozen=True, eq=False)
class Shortfall:
    """A function of a posterior's draws. `widening` multiplies the rollouts' sampling error."""

    rollouts: Runs
    posterior: OutcomePosterior
    widening: float = 1

    @cached_property
    def scale(self) -> Floats:
        """Each feature's largest magnitude in the runs, or in the rollouts where that is 0."""
        known = self.posterior.feature_scale
        return np.where(known > 0, known, self.rollouts.magnitudes())

    @cached_property
    def totals(self) -> Floats:
        """(rollouts, k) discounted sums of the scaled features."""
        return self.rollouts.totals(self.posterior.discount, np.where(self.scale, self.scale, 1))

    @cached_property
    def gap(self) -> Floats:
        """The successful runs' mean totals less the candidate's."""
        reference = np.average(self.posterior.totals, 0, self.posterior.success_chance)
        return reference - self.totals.mean(axis=0)

    def __call__(self, draws: Draws) -> Floats:
        """(chains, draws) shortfalls, with the sampling error of both sets of runs."""
        weights, every = draws.flat(), np.ones(len(self.totals))
        costs = Sample.joined(
            Sample.of(-weights[rows] @ self.totals.T, every)
            for rows in pieces(draws.count, len(every))
        )
        spread = self.posterior.likelihood.spread(weights)
        error = self.widening * costs.error(spread, draws.flat("normal"), draws.flat("uniform"))
        values = draws.flat("reference") + draws.flat("reference_error") + costs.mean + error
        return (values / self._unit(weights)).reshape(draws.weights.shape[:2])

    def mean(self) -> float:
        """The posterior mean, which is what judging by the mean reward would report."""
        weights, reference = self.posterior.weights, self.posterior.draws.flat("reference")
        return float(np.mean((reference - weights @ self.totals.mean(0)) / self._unit(weights)))

    def contributions(self, level: float) -> Floats:
        """What each feature adds to the shortfall, on average over the worst rewards."""
        parts = self._parts
        whole = parts.sum(axis=1)
        return parts[whole >= np.quantile(whole, level)].mean(axis=0)

    def undetermined(self, shortfalls: Floats) -> tuple[str, ...]:
        """The features on which the candidate differs from the runs, and the labels are silent.

        They never varied in the runs, or only in step with others, or too little to tell whether
        they are good or bad.
        """
        posterior, names = self.posterior, self.rollouts.feature_names
        covariance = posterior.likelihood.covariance
        constant, sd = np.diag(covariance) == 0, np.sqrt(np.diag(covariance))
        differs = np.abs(self.totals - posterior.totals[0]).max(axis=0) > _ROUNDING
        sd[constant] = 1
        variance, directions = np.linalg.eigh(covariance / np.outer(sd, sd))
        unseen = directions[:, variance < 1e-6]
        tied = np.abs(unseen @ (unseen.T @ (self.gap / sd))) > 0.01
        either_sign = np.abs((posterior.weights > 0).mean(axis=0) - 0.5) < 0.45
        loose = np.isin(names, posterior.check.undetermined)
        loose |= either_sign & np.isin(names, self.extrapolated())
        low, high = np.quantile(shortfalls, [0.16, 0.84])
        material = self._parts.std(axis=0) > _MATERIAL * (high - low) / 2
        named = (constant & differs) | ((tied | loose) & material)
        return tuple(names[i] for i in np.flatnonzero(named))

    def extrapolated(self) -> tuple[str, ...]:
        """The features whose mean total in the rollouts is outside the range of the runs'."""
        mean, seen = self.totals.mean(axis=0), self.posterior.totals
        outside = np.maximum(seen.min(axis=0) - mean, mean - seen.max(axis=0)) > _ROUNDING
        return tuple(self.rollouts.feature_names[i] for i in np.flatnonzero(outside))

    @cached_property
    def _parts(self) -> Floats:
        weights = self.posterior.weights
        return weights * self.gap / self._unit(weights)[:, None]

    def _unit(self, weights: Floats) -> Floats:
        """Features that are 0 in the runs and in these rollouts would only shrink the bound."""
        return np.abs(weights) @ (self.scale > 0)
