"""The likelihood of outcome labels and pairwise preferences, which needs no model of the world.

A run's return w · φ is standardised over the labelled runs to u. With σ the logistic function,

    P(labelled a success) = ε + (1 − 2ε) σ(b u − θ √(b² + 3))
    P(i preferred to j)   = ε′ + (1 − 2ε′) σ(b′ (uᵢ − uⱼ))

The second is the Bradley–Terry model with a rate of wrong answers. In this form about Φ(−θ) of
the runs succeed whatever w and b are, so the slope b, the threshold θ and the weights are nearly
independent in the posterior.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaln, expit

from safelfd.evidence.base import Evidence
from safelfd.model.arrays import Bools, Floats, Ints
from safelfd.numerics.lanes import (
    LANES,
    at,
    exp,
    filled,
    from_blocks,
    kernel,
    load,
    log,
    minimum,
    rows,
    store,
    to_blocks,
)

#: A steeper slope would only roughen the posterior: at this one, the chance of success goes from
#: 5% to 95% within a fifth of the returns' standard deviation.
_STEEPEST = 30.0
#: The means and standard deviations of logit(b / steepest) and of logit(2ε), and θ's deviation.
_SLOPE, _WRONG, _THRESHOLD = (-1.8, 1.5), (-2.0, 1.5), 1.2
#: With this floor under ε, a product of `_PRODUCT` probabilities cannot underflow.
_LEAST_WRONG, _PRODUCT = 1e-9, 32


class Link(NamedTuple):
    """b, ε and θ for each row of parameters, and √(b² + 3)."""

    slope: Floats
    wrong: Floats
    threshold: Floats
    reach: Floats

    @classmethod
    def of(cls, parameters: Floats) -> "Link":
        """From standard normal parameters. Without a third, the threshold is 0."""
        slope = _STEEPEST * expit(_SLOPE[0] + _SLOPE[1] * parameters[:, 0])
        wrong = _LEAST_WRONG + 0.5 * expit(_WRONG[0] + _WRONG[1] * parameters[:, 1])
        threshold = _THRESHOLD * parameters[:, 2:].sum(axis=1)
        return cls(slope, wrong, threshold, np.sqrt(slope**2 + 3))


@dataclass(frozen=True, eq=False)
class Judgements:
    """Labels or preferences: judgement i is likelier as b · contrast[i] · w − sign[i] · θ′ rises.

    `columns` are its own among the likelihood's parameters.
    """

    contrast: Floats
    sign: Floats
    columns: slice

    def score(self, weights: Floats, link: Link, derive: bool) -> tuple[Floats, list[Floats]]:
        """The log-likelihood for standardised weights and, if asked, its derivatives.

        They are with respect to the weights, each times b, and then to θ′ = θ √(b² + 3) and ε.
        """
        steep = to_blocks(weights * link.slope[:, None])
        settings = to_blocks(np.column_stack([link.threshold * link.reach, link.wrong]))
        sums, margin = np.empty((len(steep), 3, LANES)), rows(len(self.sign))
        for block in range(len(steep)):
            np.matmul(self.contrast, steep[block], out=margin)
            _judge(margin, self.sign, settings[block], derive, sums[block])
            if derive:
                np.matmul(self.contrast.T, margin, out=steep[block])
        score, *others = from_blocks(sums, len(weights)).T
        return score, [from_blocks(steep, len(weights)), *others] if derive else []


@dataclass(frozen=True, eq=False)
class OutcomeLikelihood(Evidence):
    """log P(labels, preferences | weights, parameters).

    Attributes:
        covariance: of the runs' feature totals.
        labels: None if every run succeeded, when labels say nothing about the weights.
    """

    covariance: Floats
    labels: Judgements | None
    preferences: Judgements | None

    @classmethod
    def of(cls, totals: Floats, succeeded: Bools, preferences: Ints) -> Self:
        """From each run's feature totals and label, and pairs of a better and a worse run."""
        # Standardising would blow the rounding error of a constant total up into evidence.
        varies = np.ptp(totals, axis=0) > 1e-9 * np.abs(totals).max(axis=0)
        centred, sign = (totals - totals.mean(axis=0)) * varies, np.where(succeeded, 1.0, -1.0)
        labels = pairs = None
        if succeeded.any() and not succeeded.all():
            labels = Judgements(sign[:, None] * centred, sign, slice(0, 3))
        if len(preferences):
            better, worse = preferences.T
            columns = slice(3, 5) if labels else slice(0, 2)
            pairs = Judgements(centred[better] - centred[worse], np.zeros(len(better)), columns)
        return cls(centred.T @ centred / len(centred), labels, pairs)

    @property
    def parameters(self) -> tuple[str, ...]:
        labels = ("slope", "wrong_labels", "threshold") if self.labels else ()
        return labels + (("preference_slope", "wrong_preferences") if self.preferences else ())

    @property
    def cost(self) -> float:
        return 3e-7 + sum(1e-9 * len(p.sign) + 4e-11 * p.contrast.size for p in self._parts)

    def log_likelihood(self, weights: Floats, parameters: Floats) -> Floats:
        standard, total = weights / self.spread(weights)[:, None], np.zeros(len(weights))
        for part in self._parts:
            total += part.score(standard, Link.of(parameters[:, part.columns]), False)[0]
        return total

    def gradient(self, weights: Floats, parameters: Floats) -> Floats:
        """The derivatives, with the weights taken as free."""
        spread = self.spread(weights)[:, None]
        standard, by_standard, columns = weights / spread, np.zeros(weights.shape), []
        for part in self._parts:
            link = Link.of(parameters[:, part.columns])
            by_steep, by_offset, by_wrong = part.score(standard, link, True)[1]
            by_standard += link.slope[:, None] * by_steep
            by_slope = np.vecdot(by_steep, standard)
            by_slope += by_offset * link.threshold * link.slope / link.reach
            wrong = link.wrong - _LEAST_WRONG
            columns += [
                by_slope * _SLOPE[1] * link.slope * (1 - link.slope / _STEEPEST),
                by_wrong * _WRONG[1] * wrong * (1 - 2 * wrong),
            ]
            if part is self.labels:
                columns.append(by_offset * link.reach * _THRESHOLD)
        radial = np.vecdot(by_standard, standard)[:, None] * (standard @ self.covariance)
        return np.column_stack([(by_standard - radial) / spread, *columns])

    def transformed(self, matrix: Floats) -> "OutcomeLikelihood":
        """The likelihood of v, where w = matrix @ v."""
        labels, preferences = (
            part and replace(part, contrast=part.contrast @ matrix)
            for part in (self.labels, self.preferences)
        )
        covariance = matrix.T @ self.covariance @ matrix
        return OutcomeLikelihood(covariance, labels, preferences)

    def least_squares(self) -> Floats:
        """Weights, of any length, under which every judgement's margin is as near 1 as can be."""
        contrast = np.vstack([part.contrast for part in self._parts])
        return np.linalg.lstsq(contrast, np.ones(len(contrast)))[0].astype(np.float64)

    def spread(self, weights: Floats) -> Floats:
        """The standard deviation of the runs' returns under each row of weights."""
        return np.sqrt(np.maximum(np.vecdot(weights @ self.covariance, weights), 1e-60))

    def traits(self, weights: Floats, parameters: Floats) -> dict[str, Floats]:
        """Slopes and the threshold in standard deviations of the returns, and error rates."""
        found: dict[str, Floats] = {}
        if self.labels:
            link = Link.of(parameters[:, self.labels.columns])
            threshold = link.threshold * link.reach / link.slope
            found |= {"slope": link.slope, "threshold": threshold, "wrong_labels": link.wrong}
        if self.preferences:
            link = Link.of(parameters[:, self.preferences.columns])
            found |= {"preference_slope": link.slope, "wrong_preferences": link.wrong}
        return found

    def assumptions(self) -> list[str]:
        kinds = {"success": self.labels, "being preferred": self.preferences}
        return [
            f"The chance of {kind} rises with an episode's return, and some of these judgements "
            "are wrong at random."
            for kind, part in kinds.items()
            if part
        ]

    def at_random(self) -> float:
        """The log-probability of the same judgements, were they unrelated to the episodes.

        Preferences are then tosses of a fair coin, and labels of a coin with an unknown bias.
        """
        signs = self.labels.sign if self.labels else np.zeros(0)
        pairs = len(self.preferences.sign) if self.preferences else 0
        return float(betaln(1 + np.sum(signs > 0), 1 + np.sum(signs < 0)) - pairs * np.log(2))

    @property
    def _parts(self) -> list[Judgements]:
        return [part for part in (self.labels, self.preferences) if part]


def standardised(returns: Floats) -> Floats:
    """u, from each row of the runs' returns. Rounding error counts as no difference."""
    spread = np.maximum(returns.std(axis=-1), 1e-9 * np.abs(returns).max(axis=-1) + 1e-300)
    return (returns - returns.mean(axis=-1, keepdims=True)) / spread[..., None]


def truly_succeeded(returns: Floats, succeeded: Bools, traits: Mapping[str, Floats]) -> Floats:
    """Each run's chance of having succeeded, given its label and each row of returns and traits."""
    if "threshold" not in traits:
        return np.ones(returns.shape)
    slope, threshold, wrong = (traits[n][:, None] for n in ("slope", "threshold", "wrong_labels"))
    said = np.where(succeeded, 1, -1) * np.log(1 / wrong - 1)
    return expit(slope * (standardised(returns) - threshold) + said)


def odds_against_chance(terms: Sequence[Evidence], log_evidence: float) -> float | None:
    """The log Bayes factor of these terms against random judgements, if all are judgements."""
    chance = [term.at_random() for term in terms if isinstance(term, OutcomeLikelihood)]
    return log_evidence - sum(chance) if len(chance) == len(terms) else None


@kernel
def _judge(
    margin: np.ndarray, sign: np.ndarray, settings: np.ndarray, derive: bool, sums: np.ndarray
) -> None:
    """Put the log-likelihood in `sums`. With `derive`, its derivatives with respect to the offset
    and ε follow it there, and those with respect to the margins replace them."""
    offset, wrong = load(settings, 0), load(settings, 1)
    total, by_offset, by_wrong = filled(margin, 0), filled(margin, 0), filled(margin, 0)
    for begin in range(0, len(sign), _PRODUCT):
        product = filled(margin, 1)
        for i in range(begin, min(begin + _PRODUCT, len(sign))):
            right = 1 / (1 + exp(minimum(offset * at(sign, i) - load(margin, i), 700.0)))
            chance = wrong + (1 - 2 * wrong) * right
            product *= chance
            if derive:
                inverse = 1 / chance
                by_margin = (1 - 2 * wrong) * right * (1 - right) * inverse
                store(margin, i, by_margin)
                by_offset -= by_margin * at(sign, i)
                by_wrong += (1 - 2 * right) * inverse
        total += log(product)
    store(sums, 0, total)
    store(sums, 1, by_offset)
    store(sums, 2, by_wrong)
