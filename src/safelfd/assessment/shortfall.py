"""A candidate's shortfall against the successful runs, under each plausible reward.

    shortfall(w) = E[w · φ | a run succeeds] − E[w · φ | the candidate's rollout]

Neither expectation is known exactly, so each draw of w comes with a draw of both.

Over the basis that would count noise twice. The part of w that is unsure acts on the measured gap,
whose noise, spread over hundreds of directions, already swells the variance of w · gap. So there
only the mean reward gets sampling error, and noise as large as the demonstrations' own, which is
harmless if they are equally good, is taken off that variance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from safelfd.assessment.agreement import SPREAD
from safelfd.assessment.features import EXTRAS
from safelfd.assessment.outlook import Outlook
from safelfd.assessment.task import RolloutTask, pieces
from safelfd.errors import InputError
from safelfd.model.arrays import Floats, Ints
from safelfd.model.runs import Runs
from safelfd.numerics.means import LEAST_SAMPLE, Sample, excess_p_value
from safelfd.numerics.risk import Risk
from safelfd.sampler.stream import Draws

#: Failing more than the runs is evident at this p-value.
_EVIDENT = 0.05
#: Rollouts that vary this many times as much as held-out demonstrations do so for their own reason.
_ERRATIC = 2
#: The median of a standard normal's square.
_MEDIAN_SQUARE = 0.455


def checked_rollouts(rollouts: Runs, runs: Runs) -> Runs:
    """The rollouts with the runs' columns, if there are enough of them."""
    rollouts = rollouts.matched(runs)
    if len(rollouts) < LEAST_SAMPLE:
        raise InputError(
            f"{rollouts.source}: too few rollouts to tell how much they vary: there must be at "
            f"least {LEAST_SAMPLE} episodes, not {len(rollouts)}; roll the policy out more often"
        )
    return rollouts


@dataclass(frozen=True, eq=False)
class Shortfall:
    """A function of a posterior's draws, for one of `candidates` that are judged at this `level`.

    `vectors` are the rollouts' coordinates in the rewards' space.
    """

    rollouts: Runs
    vectors: Floats
    task: RolloutTask
    level: float
    candidates: int = 1

    @classmethod
    def of(
        cls, rollouts: Runs, task: RolloutTask, level: float, candidates: int = 1
    ) -> "Shortfall":
        vectors = _paired(task.vectors_of(rollouts), rollouts, task)
        return cls(rollouts, vectors, task, level, candidates)

    @cached_property
    def gap(self) -> Floats:
        """The successful runs' mean vector less the candidate's."""
        return self.task.centre - self.vectors.mean(axis=0)

    @cached_property
    def fails_more(self) -> bool:
        """Whether the rollouts evidently fail more often than the runs, or never succeed."""
        own, runs = self.rollouts, self.task.runs
        failures, trials = int(own.failed.sum()), int(own.labelled.sum())
        chance = excess_p_value(failures, trials, int(runs.failed.sum()), len(runs))
        return failures == trials > 0 or chance < _EVIDENT

    def __call__(self, draws: Draws) -> Floats:
        """(chains, draws) shortfalls, with the sampling error of both sets of runs."""
        values, costs = self._without_error(draws)
        error = costs.error(draws.flat("spread"), draws.flat("normal"), draws.flat("uniform"))
        values += self.outlook.widening(len(self.vectors)) * error
        if not self.task.features.basis:
            values += draws.flat("reference_error")
        unseen = self.outlook.mishaps(len(self.vectors), special.ndtr(-draws.flat("residual")))
        return np.maximum(values / self.unit(draws), unseen).reshape(draws.weights.shape[:2])

    def risk(self, measure: Risk, rows: Ints | slice = slice(None)) -> float:
        """The measure of the shortfall of these rollouts, were their mean known exactly."""
        draws, vectors = self.task.draws, self.vectors[rows]
        costs = self._costs(draws.flat(), draws.flat("reference"), draws.flat("worst"), rows).mean
        gap = self.task.centre - vectors.mean(axis=0)
        values = draws.flat("reference") + costs + self._overshoot(gap)
        values += np.sqrt(self.task.law.variance(gap)) * draws.flat("residual")
        return float(measure.estimate(values / self.unit(draws)))

    def unit(self, draws: Draws) -> Floats:
        """In absolute units, features that are 0 in all these episodes only shrink the bound."""
        if self.task.normalised:
            return np.ones(draws.count)
        return np.maximum(np.abs(draws.flat()) @ (self.task.units(self.rollouts) > 0), 1e-300)

    @cached_property
    def outlook(self) -> Outlook:
        """What the shortfall's mean and variance are made of."""
        task, draws, size = self.task, self.task.draws, len(self.vectors)
        values, costs = self._without_error(draws)
        unit, count = self.unit(draws), int(task.trusted.sum())
        values /= unit
        # Part of the gap is the sampling error of both sets. In absolute units, the rest of what
        # is unsure is for want of labels too.
        unsure = float(values.var())
        own = min(_ERRATIC * (self._noise - self._harmless) / size, unsure)
        theirs = (SPREAD**2 + task.scatter + _ERRATIC * task.novelty) / count
        lasting = max(unsure - own - theirs, 0) * task.normalised
        if not task.features.basis:
            unsure += np.median(np.square(draws.flat("reference_error") / unit)) / _MEDIAN_SQUARE
        return Outlook(
            float(values.mean()),
            lasting,
            float(unsure - own - lasting) * count,
            own * size,
            float(np.mean((costs.squares + draws.flat("spread") ** 2) / unit**2)) / (size - 1),
            count,
            size,
            self.level,
            self.candidates,
            task.normalised,
            float(self.rollouts.failed.mean()),
        )

    def worst_reward(self) -> Floats:
        """The mean of the rewards beyond the level, leaving sampling error aside."""
        draws, law = self.task.draws, self.task.law
        unit, pull = self.unit(draws), law.covariance(self.gap)
        residual = draws.flat("residual") * np.sqrt(law.variance(self.gap))
        whole = (law.returns(draws.flat(), self.gap[None])[:, 0] + residual) / unit
        tail = whole >= np.quantile(whole, self.level)
        reward = law.mean + law.factor @ (draws.flat()[tail] / unit[tail, None]).mean(axis=0)
        return reward + pull * residual[tail].mean() / max(pull @ self.gap, 1e-300)

    def _without_error(self, draws: Draws) -> tuple[Floats, Sample]:
        """The shortfalls but for the rollouts' sampling error, and the costs that it comes from."""
        task, reference, worst = self.task, draws.flat("reference"), draws.flat("worst")
        costs = self._costs(draws.flat(), reference, worst)
        values, variance = reference + costs.mean, float(task.law.variance(self.gap))
        # The error of the demonstrations' mean, which fitting to them hides.
        hidden = task.normalised * SPREAD**2
        if task.features.basis:
            whole = max(float(task.variance(self.gap)), 1e-300)
            kept = max(1 - self._harmless / len(self.vectors) / whole, 0)
            values += self._overshoot(self.gap)
            values = values.mean() + np.sqrt(kept) * (values - values.mean())
            costs = self._costs(task.mean_draw, reference.mean()[None], worst.mean()[None])
            variance, hidden = kept * variance, hidden + task.scatter
        erratic = max(self._noise - _ERRATIC * task.novelty, 0) / len(self.vectors)
        sd = np.sqrt(variance + erratic + hidden / task.trusted.sum())
        return values + sd * draws.flat("residual"), costs

    def _overshoot(self, gap: Floats) -> float:
        """What the basis would credit for going further from the baseline than the runs do.

        Nothing says that this is better. Shaking, for one, is even less like standing still.
        """
        own = slice(len(self.task.feature_names) + len(EXTRAS), None)
        return max(-float(self.task.law.mean[own] @ gap[own]), 0)

    def _costs(
        self,
        coordinates: Floats,
        reference: Floats,
        worst: Floats,
        chosen: Ints | slice = slice(None),
    ) -> Sample:
        """The rollouts' negated returns. A failure is never worth more than the worst success."""
        failed, parts = self.rollouts.failed[chosen], []
        if self.task.normalised:
            # Where failing is the policy's own doing, a failure is no better than doing nothing.
            worst = np.minimum(worst, reference - (1 if self.fails_more else 2 * SPREAD))
        for rows in pieces(len(coordinates), len(failed)):
            returns = self.task.law.returns(coordinates[rows], self.vectors[chosen])
            returns[:, failed] = np.minimum(returns[:, failed], worst[rows, None])
            parts.append(Sample.of(-returns, np.ones(len(failed))))
        return Sample.joined(parts)

    @cached_property
    def _noise(self) -> float:
        """How unsure one rollout's return is, beside the others', where sampling error omits it."""
        away = self.vectors - self.vectors.mean(axis=0)
        unsure = self.task if self.task.features.basis else self.task.law
        return float(unsure.variance(away).sum()) / (len(away) - 1)

    @property
    def _harmless(self) -> float:
        return min(self._noise, self.task.novelty)


def _paired(vectors: Floats, rollouts: Runs, task: RolloutTask) -> Floats:
    """Where a rollout has the start of one demonstration, that one is a control variate for it."""
    own, raw = rollouts.raw, task.runs.raw
    if not (own and raw):
        return vectors
    theirs, mine = (
        [row.tobytes() for row in episodes.states[episodes.offsets[:-1]].astype(np.float32)]
        for episodes in (raw, own)
    )
    position = {start: i for i, start in enumerate(theirs) if task.trusted[i]}
    shared = [i for i, start in enumerate(mine) if start in position]
    if len(position) < task.trusted.sum() or len({mine[i] for i in shared}) < LEAST_SAMPLE:
        return vectors
    luck = task.vectors[[position[mine[i]] for i in shared]] - task.centre
    centred = luck - luck.mean(axis=0)
    slope = np.vdot(centred, vectors[shared]) / max(np.vdot(centred, centred), 1e-300)
    vectors[shared] -= np.clip(slope, 0, 1) * luck
    return vectors
