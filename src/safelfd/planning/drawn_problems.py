"""Whole problems drawn around an estimated one, a block of lanes at a time.

    outcomes of a pair    Dirichlet, as in `dirichlet`; pairs that share steps share their error
    reward of a pair      its outcomes' features under those chances, plus a skewed Student t error
    starts                Dirichlet(the logged starts)

A draw in which a pair that was passed over beats its state's usual pair by g is kept with the
chance slip + ε · exp(−g / τ), and otherwise made again. That is Bayes' rule for a demonstrator who
overlooks a better action by chance, or by a mistake of about the size τ. Each lane takes ε and τ
from the mistakes that the counts do show, so a careless demonstrator's avoidance says little.
"""

from typing import NamedTuple

import numpy as np

from safelfd.model.arrays import Floats, Ints
from safelfd.model.mdp import MDP
from safelfd.model.sampling_error import degrees_of_freedom, variance_of_mean
from safelfd.numerics.lanes import LANES, rows
from safelfd.planning.avoidance import FEWEST, Avoidance
from safelfd.planning.dirichlet import SURPRISES, Dynamics
from safelfd.planning.drawn_kernels import Block, Counts, draw_rows, gammas, uniforms

#: The prior counts of avoided pairs that were better, and worse: ε is about 0.05, and below 0.2.
_BETTER, _WORSE = 0.5, 10.0
_ROUNDING = 1e-9
#: Pairs have the streams from 0 up, and the surprises' destinations have −1.
_SOURCES, _STARTS, _LENIENCY = -2, -3, -4
_NONE = np.zeros((0, LANES))


class Drawn(NamedTuple):
    """One block of problems. Each array has a column for each lane.

    `probability` has the pairs' entries, as in `Dynamics.places`. Then each surprise has an entry
    for every state, divided by the discount because passing through it takes no time.
    """

    probability: Floats
    rewards: Floats
    start: Floats


class DrawnProblems:
    """With `counts_only`, nothing but each pair's own outcomes is drawn, as in format version 1."""

    def __init__(
        self,
        mdp: MDP,
        chosen: Floats | None = None,
        dynamics: Dynamics | None = None,
        *,
        counts_only: bool = False,
    ) -> None:
        assert mdp.outcomes.count is not None
        self.mdp, self.counts_only = mdp, counts_only
        self.dynamics = dynamics = dynamics or Dynamics.of(mdp)
        self._avoidance = avoidance = Avoidance.of(mdp, None if counts_only else chosen)
        seen = np.flatnonzero(mdp.outcomes.count > 0)
        self._pair, own, pooled = mdp.outcomes.pair[seen], dynamics.count, np.zeros(mdp.n_pairs)
        self._shared = None if counts_only or not mdp.sharing else mdp.sharing.counts[seen]
        if self._shared is not None:
            share = self._shared.sum(axis=1) / mdp.outcomes.count[seen]
            pooled = np.bincount(self._pair, own * share, mdp.n_pairs).astype(float)
            own = own * np.where(np.isclose(share, 1), 0, 1 - share)
        self._deviations = None if counts_only or mdp.deviations is None else mdp.deviations[seen]
        laws = dynamics.unseen, degrees_of_freedom(mdp.seen), dynamics.wariness, avoidance.slip
        self._counts = Counts(dynamics.begin, own, dynamics.place, pooled, *laws)
        self._passed_over = pairs = np.flatnonzero(avoidance.slip < 1)
        if len(pairs):
            self._limits = avoidance.action_features(avoidance.most_chosen[pairs])
            self._limits -= mdp.step_features[pairs]
            self._clear = clear = avoidance.avoided[avoidance.distinct]
            usual = avoidance.action_features(avoidance.most_chosen[clear])
            self._gains = avoidance.action_features(clear) - usual

    def draw(self, pairs: Ints, weights: Floats, seeds: Ints, extremes: Ints) -> Drawn:
        """These pairs' rows. `extremes` (·, LANES) are the first surprises' destinations."""
        mdp, dynamics, size = self.mdp, self.dynamics, self.mdp.n_states
        chosen = np.searchsorted(dynamics.popularity, uniforms(seeds, SURPRISES - len(extremes)))
        destination = np.vstack([extremes, chosen])
        block = Block(
            seeds,
            self._proportions(seeds),
            _NONE if self._deviations is None else self._deviations @ weights.T,
            *self._errors(weights),
            *self._conditions(weights, seeds, destination),
        )
        entries = int(np.diff(dynamics.begin)[pairs].sum()) + SURPRISES * len(pairs)
        probability, rewards = (
            rows(entries + SURPRISES * size),
            mdp.step_features[pairs] @ weights.T,
        )
        draw_rows(self._counts, block, pairs, SURPRISES, probability, rewards)
        surprise, lane = np.nonzero(destination < size)
        state = destination[surprise, lane]
        probability[entries:] = 0
        probability[entries + surprise * size + state, lane] = dynamics.onward[state] / mdp.discount
        start = mdp.start[:, None]
        if dynamics.starts and not self.counts_only:
            start = gammas(mdp.start * dynamics.starts, seeds, _STARTS)
        return Drawn(probability, rewards, start / start.sum(axis=0))

    def _proportions(self, seeds: Ints) -> Floats:
        """Each seen outcome's part of its pair's shared count, up to a factor of the pair."""
        if self._shared is None or not (sharing := self.mdp.sharing):
            return _NONE
        return self._shared @ (gammas(sharing.seen, seeds, _SOURCES) / sharing.seen[:, None])

    def _errors(self, weights: Floats) -> tuple[Floats, Floats]:
        """The scale and the skewness of the error in each pair's reward."""
        mdp = self.mdp
        if self.counts_only or mdp.feature_error is None:
            return _NONE, _NONE
        between = ((weights @ mdp.outcome_covariance) * weights).sum(axis=1)
        variance = variance_of_mean(0, mdp.seen[:, None], between) * self.dynamics.wariness[:, None]
        third = np.zeros_like(variance)
        if mdp.standard_errors is not None and mdp.error_correlation is not None:
            noisy = np.flatnonzero(mdp.standard_errors.any(axis=0))
            errors, correlation = (
                mdp.standard_errors[:, noisy],
                mdp.error_correlation[noisy][:, noisy],
            )
            for column, own in enumerate(weights.T[noisy]):
                others = (errors * correlation[column]) @ weights.T[noisy]
                variance += errors[:, column, None] * own * others
            assert mdp.error_skewness is not None
            third = (mdp.error_skewness * mdp.standard_errors**3) @ weights.T**3
        scale = np.sqrt(variance.clip(0))
        return scale, third / np.maximum(scale * scale * scale, 1e-300)

    def _conditions(self, weights: Floats, seeds: Ints, destination: Ints) -> tuple[Floats, ...]:
        """`Block`'s `ahead`, `limit`, `leniency` and `reach`."""
        mdp, avoidance = self.mdp, self._avoidance
        if not len(self._passed_over):
            return _NONE, _NONE, np.ones(LANES), np.ones(LANES)
        values = mdp.discount * np.pad(avoidance.successor_features @ weights.T, ((0, 1), (0, 0)))
        ahead = np.vstack([values, np.take_along_axis(values, destination, axis=0)])
        limit, gains = np.zeros((mdp.n_pairs, LANES)), self._gains @ weights.T
        limit[self._passed_over] = self._limits @ weights.T + _ROUNDING
        mistaken, right = gains > _ROUNDING, gains < -_ROUNDING
        # Where the counts already show that the avoided pair is better, no draw is rejected.
        limit[self._clear] = np.where(mistaken, np.inf, limit[self._clear])
        mistakes, told = mistaken.sum(axis=0), (mistaken | right).sum(axis=0)
        counts = np.column_stack([_BETTER + mistakes, _WORSE + told - mistakes])
        better, worse = np.hstack(
            [gammas(own, seed, _LENIENCY) for own, seed in zip(counts, seeds[:, None], strict=True)]
        )
        # One further mistake, as large as the largest difference, stands for those not yet seen.
        sizes = (gains * mistaken).sum(axis=0) + np.abs(gains).max(axis=0, initial=0)
        reach = np.where(told >= FEWEST, sizes / (mistakes + 1), np.inf)
        return ahead, limit, better / worse, reach
