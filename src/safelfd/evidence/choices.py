"""Demonstrated choices as evidence: plan for each reward, then score the choices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from safelfd.evidence import choice_kernels as kernels
from safelfd.evidence.base import Evidence
from safelfd.evidence.demonstrators import Demonstrator, Softmax, planned_discount
from safelfd.evidence.tally import Tally, people, tally
from safelfd.model.arrays import Floats, Ints, Label
from safelfd.model.demos import Demos
from safelfd.numerics.lanes import LANES, block_of, from_blocks, rows, to_blocks
from safelfd.planning.action_values import ActionValues
from safelfd.planning.task import Task

_NUDGE = 1e-6
#: Q* is solved to this share of the typical gap, which the sharpest demonstrator can just tell.
_ACCURACY = 4e-3
#: The whole tasks are solved again whenever β has grown by this factor.
_REFRESH = 10
#: The first look at a large task's gaps needs only this accuracy.
_ROUGH = 1e-2
#: Small problems are tried that aim at these multiples of that error. One stands in for the whole
#: if its log-likelihood's error has a standard deviation within `_SLACK`.
_COARSENESS, _SLACK = 4.0 ** np.arange(3, -4, -1), 0.05


@dataclass(frozen=True, eq=False)
class Choices(Evidence):
    """log P(the steps in every task | weights, the demonstrator's traits).

    Attributes:
        who: the people whose choices are counted apart.
        decisions: those of each task, in the order of its action `values`.
        short: the same values, for a demonstrator who plans with another discount.
        checked: the β at which they were last tested against the whole tasks.
    """

    demonstrator: Demonstrator
    who: tuple[Label, ...]
    errors: kernels.Errors
    counted: Tally
    decisions: list[Ints]
    values: tuple[ActionValues, ...]
    short: tuple[ActionValues, ...]
    checked: float = 0.0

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
        return _cost(self.values) + scoring + 3e-7

    def log_likelihood(self, weights: Floats, parameters: Floats) -> Floats:
        noise = self.demonstrator.noise(parameters)
        return self.scored(weights, noise)[:, 0]

    def scored(self, weights: Floats, noise: Floats) -> Floats:
        """For each row, the log-likelihood and the typical gap."""
        acted = judged = self.action_values(weights)
        if len(short := self._myopic(noise)):
            (block, lane), acted = np.divmod(short, LANES), judged.copy()
            myopic = self.action_values(weights[short], noise[short, 3])
            acted[block, :, lane] = from_blocks(myopic, len(short))
        return self._score(acted, judged, noise)

    def action_values(self, weights: Floats, foresight: Floats | None = None) -> Floats:
        """Blocks of every task's Q*, as the demonstrator plans if their `foresight` is given."""
        own = self.values if foresight is None else self.short
        parts = [values(weights, self._discount(values, foresight)) for values in own]
        return np.concatenate(parts, axis=1)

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
        noise = self.demonstrator.noise(parameters)
        by_weight, by_noise = self.noise_gradient(weights, noise)
        # Each trait depends on one parameter alone, so one nudge of all finds every derivative.
        rates = (self.demonstrator.noise(parameters + _NUDGE) - noise) / _NUDGE
        order = [
            ("rationality", "slip", "concentration", "discount").index(n) for n in self.parameters
        ]
        return np.hstack([by_weight, (np.pad(by_noise, ((0, 0), (0, 1))) * rates)[:, order]])

    def noise_gradient(self, weights: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """The derivatives in the weights, and in the kernels' three numbers."""
        foresight = noise[:, 3] if len(self._myopic(noise)) else None
        acted, blocks = self.action_values(weights, foresight), to_blocks(noise[:, :3])
        by_value, by_noise = np.zeros_like(acted), np.zeros_like(blocks)
        kernels.gradient(self.counted, self.errors, acted, blocks, self._work(), by_value, by_noise)
        seeds = np.split(by_value, np.cumsum(list(map(len, self.decisions)))[:-1], axis=1)
        by_weight = sum(
            values.pull_back(weights, self._discount(values, foresight), own)
            for values, own in zip(
                self.values if foresight is None else self.short, seeds, strict=True
            )
        )
        return np.asarray(by_weight), from_blocks(by_noise, len(weights))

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

    def near_noise(self, weights: Floats, noise: Floats, beta: float) -> Self:
        """Solve no more exactly than β · log-likelihood needs, on rewards and noise like these."""
        sample, myopic = block_of(weights), self._myopic(noise)
        rough = tuple(
            v.within(_ROUGH) if v.reducible and not self.checked else v for v in self.values
        )
        gaps = self.regrets(replace(self, values=rough).action_values(sample), LANES)[0]
        gap = np.sort(gaps)[LANES // 8]
        accuracy = _ACCURACY * gap
        if rationality := self.demonstrator.rationality:
            accuracy = min(accuracy, 0.1 / rationality)
        # Many steps resolve Q* more finely than the noise in any one of them.
        accuracy /= max(1, beta * self.counted.chosen.sum() / 1000) ** 0.5
        accuracy /= max(beta, 0.01) ** 0.5
        # While β is small an error only bends the path to the posterior.
        afresh = beta == 1 or beta > _REFRESH * self.checked
        whole = tuple(values.within(accuracy, afresh) for values in self.values)
        if not any(values.reducible for values in whole):
            whole = tuple(values.near(sample, None) for values in whole)
            return replace(self, values=whole, short=whole)
        reference = replace(
            self, values=whole, short=whole, checked=beta if afresh else self.checked
        )
        # Where every row is myopic, the task's own discount serves only to judge competence.
        far = np.setdiff1d(np.arange(len(noise)), myopic)
        far = far if len(far) else myopic
        near = replace(
            reference, values=reference._stand_in(weights[far], noise[far], False, accuracy, beta)
        )
        if not len(myopic):
            return near
        return replace(
            near, short=reference._stand_in(weights[myopic], noise[myopic], True, accuracy, beta)
        )

    def _stand_in(
        self, weights: Floats, noise: Floats, myopic: bool, accuracy: float, beta: float
    ) -> tuple[ActionValues, ...]:
        """The first small problems, built on half of the rows, that pass on the other half."""
        half = len(weights) // 2
        (fit, own), (test, other) = (
            (block_of(weights[rows]), block_of(noise[rows]))
            for rows in (np.s_[: half + 1], np.s_[half:])
        )
        judging = not myopic and len(self._myopic(other))

        def scores(values: tuple[ActionValues, ...]) -> Floats:
            choices = replace(self, values=values, short=values)
            found = choices.action_values(test, other[:, 3] if myopic else None)
            if judging:
                return incompetence(*choices.regrets(found, LANES)[1:])
            return self._score(found, found, other)[:, 0]

        exact, errors = scores(self.values), accuracy * _COARSENESS
        discounts = (self._discount(v, own[:, 3] if myopic else None) for v in self.values)
        ladders = (v.stand_ins(fit, d, errors) for v, d in zip(self.values, discounts, strict=True))
        for values in zip(*ladders, strict=True):
            if _cost(values) > 0.8 * _cost(self.values):
                break
            if beta * np.std(scores(values) - exact) <= _SLACK * (1 if beta == 1 else 8):
                return values
        return tuple(values.near(fit, None) for values in self.values)

    def _myopic(self, noise: Floats) -> Ints:
        """The rows in which the demonstrator plans with another discount than the task's."""
        return np.flatnonzero((noise[:, 3] < 1) | (self._known_discount is not None))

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
    def _widest(self) -> int:
        return int(np.diff(self.counted.begin).max(initial=1))


def incompetence(lost: Floats, at_random: Floats) -> Floats:
    """Minus the log of the weight that competence gives each reward, from `Choices.regrets`."""
    return np.maximum(best_regret(lost, at_random) - kernels.CEILING, 0) / kernels.FALL


def _cost(values: Sequence[ActionValues]) -> float:
    return sum(own.solver.cost for own in values)


def best_regret(lost: Floats, at_random: Floats) -> Floats:
    """The regret of the best third of the people, from `Choices.regrets`."""
    ratio = np.where(at_random > 2 * kernels.LEAST_GAP, lost / at_random, np.inf)
    best = np.argsort(ratio, axis=1)[:, : -(-lost.shape[1] // 3)]
    return np.divide(*(np.take_along_axis(x, best, 1).sum(axis=1) for x in (lost, at_random)))
