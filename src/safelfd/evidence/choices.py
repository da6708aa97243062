"""Demonstrated choices as evidence: plan for each reward, then score the choices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from scipy import special

from safelfd.evidence import choice_kernels as kernels
from safelfd.evidence.base import Evidence
from safelfd.evidence.demonstrators import TRAITS, Demonstrator, Softmax, planned_discount
from safelfd.evidence.tally import Tally, people, tally
from safelfd.model.arrays import Floats, Ints, Label
from safelfd.model.demos import Demos
from safelfd.numerics.lanes import LANES, block_of, from_blocks, rows, to_blocks
from safelfd.planning.action_values import ActionValues
from safelfd.planning.surrogates import Sample, fitted
from safelfd.planning.task import Task

_NUDGE = 1e-6
#: Q* is solved to this share of the typical gap, which the sharpest demonstrator can just tell.
_ACCURACY = 4e-3
#: The first look at the gaps needs only this accuracy.
_ROUGH = 1e-2
#: With no trait to infer a draw takes few steps, so a surrogate cannot repay solves this quick.
_QUICK = 1.5e-6


@dataclass(frozen=True, eq=False)
class Choices(Evidence):
    """log P(the steps in every task | weights, the demonstrator's traits).

    Attributes:
        who: the people whose choices are counted apart.
        decisions: those of each task, in the order of its action `values`.
        short: the same values, for a demonstrator who plans with another discount.
    """

    demonstrator: Demonstrator
    who: tuple[Label, ...]
    errors: kernels.Errors
    counted: Tally
    decisions: list[Ints]
    values: tuple[ActionValues, ...]
    short: tuple[ActionValues, ...]

    @classmethod
    def of(
        cls,
        tasks: Sequence[Task],
        shown: Sequence[Demos],
        demonstrator: Demonstrator,
        pooled: bool = False,
    ) -> Self:
        """The likelihood of all of these steps, whatever their outcome."""
        who = (None,) if pooled or isinstance(demonstrator, Softmax) else people(shown)
        counted, decisions = tally(shown, who)
        values = tuple(map(ActionValues.of, tasks, decisions))
        return cls(
            demonstrator, who, demonstrator.errors(len(who)), counted, decisions, values, values
        )

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.demonstrator.parameters

    @cached_property
    def length(self) -> float:
        """The longest expected discounted episode in any task."""
        return max(values.solver.length for values in self.values)

    @property
    def cuts(self) -> Mapping[str, tuple[float, ...]]:
        if isinstance(self.demonstrator, Softmax):
            return {}
        return self.demonstrator.cuts(self.length, self.counted.chosen.sum())

    @property
    def cost(self) -> float:
        scoring = 1e-9 * len(self.counted.row) * max(len(self.errors.levels), 1)
        return sum(own.cost for own in self.values) + scoring + 3e-7

    def log_likelihood(self, weights: Floats, parameters: Floats) -> Floats:
        noise = self.demonstrator.noise(parameters)
        return self.scored(weights, noise)[:, 0]

    def scored(self, weights: Floats, noise: Floats) -> Floats:
        """For each row, the log-likelihood and the typical gap."""
        found, (myopic, far) = np.empty((len(weights), 2)), self._by_foresight(noise)
        if len(far):
            values = self.action_values(weights[far])
            found[far] = self._score(values, values, noise[far])
        if len(myopic):
            acted, judged = (
                self.action_values(weights[myopic], f) for f in (noise[myopic, 3], None)
            )
            found[myopic] = self._score(acted, judged, noise[myopic])
        return found

    def action_values(self, weights: Floats, foresight: Floats | None = None) -> Floats:
        """Blocks of every task's Q*, as the demonstrator plans if their `foresight` is given."""
        own = self.values if foresight is None else self.short
        parts = [values(weights, self._discount(values, foresight)) for values in own]
        return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts, axis=1)

    def regrets(self, values: Floats, count: int) -> tuple[Floats, Floats, Floats]:
        """For each reward: its typical gap, and what each person and random actions gave away."""
        found = np.empty((len(values), 1 + 2 * len(self.who), LANES))
        kernels.regrets(self.counted, values, rows(len(self.counted.begin) - 1), found)
        found = from_blocks(found, count)
        return found[:, 0], found[:, 1::2], found[:, 2::2]

    def at_random(self) -> float:
        """The log-probability of the same steps, from people who act at random but keep habits."""
        grid = special.ndtri((np.arange(LANES) + 0.5) / LANES)
        noise = self.demonstrator.noise(np.tile(grid[:, None], len(self.parameters)))
        flat = np.zeros((1, sum(map(len, self.decisions)), LANES))
        return float(special.logsumexp(self._score(flat, flat, noise)[:, 0], b=1 / LANES))

    def gradient(self, weights: Floats, parameters: Floats) -> Floats:
        """Regret is taken at the demonstrator's own discount here, which saves a solve."""
        # Each trait depends on one parameter alone, so one nudge of all finds every derivative.
        both = self.demonstrator.noise(np.concatenate([parameters, parameters + _NUDGE]))
        noise, nudged = both[: len(weights)], both[len(weights) :]
        by_weight, by_noise = self.noise_gradient(weights, noise)
        rates = np.zeros_like(noise)
        rates[:, :3] = by_noise * (nudged - noise)[:, :3] / _NUDGE
        return np.concatenate([by_weight, rates[:, self._inferred]], axis=1)

    @cached_property
    def _inferred(self) -> Ints:
        return np.array([TRAITS.index(name) for name in self.parameters], int)

    def noise_gradient(self, weights: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """The derivatives in the weights, and in the kernels' three numbers."""
        myopic, far = self._by_foresight(noise)
        if len(myopic) and len(far) and self.exact() is not self:
            by_weight, by_noise = np.empty_like(weights), np.empty((len(noise), 3))
            for own in (myopic, far):
                by_weight[own], by_noise[own] = self.noise_gradient(weights[own], noise[own])
            return by_weight, by_noise
        foresight = noise[:, 3] if len(myopic) else None
        acted, blocks = self.action_values(weights, foresight), to_blocks(noise[:, :3])
        by_value, by_noise = np.zeros_like(acted), np.zeros_like(blocks)
        kernels.gradient(self.counted, self.errors, acted, blocks, self._work(), by_value, by_noise)
        seeds = (by_value[:, begin:end] for begin, end in pairwise(self._first_rows))
        by_task = (
            values.pull_back(weights, self._discount(values, foresight), own)
            for values, own in zip(
                self.values if foresight is None else self.short, seeds, strict=True
            )
        )
        return np.asarray(sum(by_task)), from_blocks(by_noise, len(weights))

    def traits(self, weights: Floats, parameters: Floats) -> dict[str, Floats]:
        model, noise = self.demonstrator, self.demonstrator.noise(parameters)
        if isinstance(model, Softmax):
            return {"rationality": noise[:, 0]}
        gap = self.regrets(self.action_values(weights, noise[:, 3]), len(weights))[0]
        sharpness = noise[:, 0] * (1 if self.errors.relative else gap)
        return {
            "rationality": sharpness / gap,
            "slip": noise[:, 1],
            "concentration": noise[:, 2],
            "foresight": noise[:, 3],
            "drift": model.drift_size(
                sharpness, noise[:, 2], self.length, len(self.counted.begin) - 1
            ),
        }

    def assumptions(self) -> list[str]:
        if len(self.who) > 1:
            return [
                f"The {len(self.who):,} demonstrators share one reward, and differ in how careful "
                f"they are. Each {self.demonstrator}."
            ]
        return [f"The demonstrator {self.demonstrator}."]

    def tracking(self, count: int) -> Self:
        values, short = (tuple(v.tracking(count) for v in own) for own in (self.values, self.short))
        return replace(self, values=values, short=short)

    def near(self, weights: Floats, parameters: Floats, beta: float = 1.0) -> Self:
        return self.near_noise(weights, self.demonstrator.noise(parameters), beta)

    def exact(self) -> Self:
        if not any(own.surrogate for own in (*self.values, *self.short)):
            return self
        values, short = (tuple(v.solved() for v in own) for own in (self.values, self.short))
        return replace(self, values=values, short=short)

    def near_noise(self, weights: Floats, noise: Floats, beta: float) -> Self:
        """Find Q* no more exactly than β · log-likelihood needs, for rows like these."""
        rough = replace(self, values=tuple(values.within(_ROUGH) for values in self.values))
        values = rough.action_values(block_of(weights))
        if not beta:  # Tempering begins about here.
            beta = 1 / (1 + float(self._score(values, values, block_of(noise))[:, 0].std()))
        gaps = self.regrets(values, LANES)[0]
        accuracy = _ACCURACY * np.sort(gaps)[LANES // 8]
        if rationality := self.demonstrator.rationality:
            accuracy = min(accuracy, 0.1 / rationality)
        # Many steps resolve Q* more finely than the noise in any one of them.
        accuracy /= max(1, beta * self.counted.chosen.sum() / 1000) ** 0.5
        accuracy /= max(beta, 0.03)
        myopic, far = self._by_foresight(noise)

        def fit(values: Sequence[ActionValues], own: Ints, short: bool) -> tuple[ActionValues, ...]:
            def score(found: Floats, rows: Ints) -> Floats:
                if short or len(far):
                    return self._score(found, found, noise[own[rows]])[:, 0]
                # Where every row is myopic, the task's own discount only judges competence.
                return incompetence(*self.regrets(found, LANES)[1:])

            values = tuple(v.within(accuracy) for v in values)
            discounts = [self._discount(v, noise[own, 3] if short else None) for v in values]
            if not len(own):
                return values
            if not (short or self.parameters) and sum(v.solver.cost for v in values) < _QUICK:
                return tuple(replace(v, solver=v.solver.near(weights[own])) for v in values)
            return fitted(values, Sample(weights[own], discounts, score, beta))

        own = fit(self.values, far if len(far) else myopic, short=False)
        return replace(self, values=own, short=fit(self.short, myopic, short=True))

    def _by_foresight(self, noise: Floats) -> tuple[Ints, Ints]:
        """The rows that plan with another discount than the task's, and the rest."""
        myopic = noise[:, 3] < (1 if self._known_discount is None else np.inf)
        return np.flatnonzero(myopic), np.flatnonzero(~myopic)

    @property
    def _known_discount(self) -> float | None:
        known = getattr(self.demonstrator, "discount", None)
        return None if known is False else known

    def _discount(self, values: ActionValues, foresight: Floats | None) -> Floats | None:
        if foresight is None:
            return None
        return planned_discount(foresight, self._known_discount, values.solver)

    def _score(self, acted: Floats, judged: Floats, noise: Floats) -> Floats:
        found, blocks = np.empty((len(acted), 2, LANES)), to_blocks(noise[:, :3])
        kernels.log_likelihood(
            self.counted, self.errors, acted, judged, blocks, self._work(), found
        )
        return from_blocks(found, len(noise))

    def _work(self) -> Floats:
        return rows(len(self.counted.begin) - 1 + len(self.errors.levels) + 2 * self._widest)

    @cached_property
    def _first_rows(self) -> list[int]:
        return [0, *accumulate(map(len, self.decisions))]

    @cached_property
    def _widest(self) -> int:
        return int(np.diff(self.counted.begin).max(initial=1))


def incompetence(lost: Floats, at_random: Floats) -> Floats:
    """Minus the log of the weight that competence gives each reward, from `Choices.regrets`."""
    return np.maximum(best_regret(lost, at_random) - kernels.CEILING, 0) / kernels.FALL


def best_regret(lost: Floats, at_random: Floats) -> Floats:
    """The regret of the best third of the people, from `Choices.regrets`."""
    ratio = np.where(at_random > 2 * kernels.LEAST_GAP, lost / at_random, np.inf)
    best = np.argsort(ratio, axis=1)[:, : -(-lost.shape[1] // 3)]
    return np.divide(*(np.take_along_axis(x, best, 1).sum(axis=1) for x in (lost, at_random)))
