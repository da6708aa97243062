"""What a demonstrator's avoidance of an action says about its outcome.

Four survivors of four do not show that a treatment beats one that saved 700 of 1,000, when those
who chose between them nearly always chose the second. A pair is *avoided* if the demonstrator took
it far less often than its state's *usual* pair. Then

- drawn problems in which it is the better of the two are less likely (`drawn_problems`),
- a planner takes it only if its counts show that it is significantly better, and
- unless its counts differ significantly from the usual pair's, the demonstrator is not blamed, and
  the reward is not bent, for passing it over.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from safelfd.model.arrays import Bools, Floats, Ints
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.stand_in import with_outcomes_of
from safelfd.planning.evaluation import state_sums

#: The level of every test here.
SIGNIFICANCE = 0.01
#: An avoided pair was taken at most this share of the usual one's times.
_RARE = 0.25
#: Fewer states, or clear comparisons, than this show no pattern.
FEWEST = 10


@dataclass(frozen=True, eq=False)
class Avoidance:
    """The `avoided` pairs and, for every pair, its state's `most_chosen`, given those `chosen`."""

    mdp: MDP
    chosen: Floats
    avoided: Ints
    most_chosen: Ints

    @classmethod
    def of(cls, mdp: MDP, chosen: Floats | None) -> "Avoidance":
        chosen = np.zeros(mdp.n_pairs) if chosen is None else np.asarray(chosen, dtype=float)
        by_use = np.lexsort((chosen, mdp.pair_state))
        usual = by_use[mdp.offsets[mdp.pair_state + 1] - 1]
        rare = np.flatnonzero((chosen <= _RARE * chosen[usual]) & (chosen[usual] > 0))
        by_chance = special.betainc(chosen[usual[rare]], chosen[rare] + 1, 0.5)  # A sign test.
        return cls(mdp, chosen, rare[by_chance < SIGNIFICANCE], usual)

    @property
    def usual(self) -> Ints:
        """Each avoided pair's usual one."""
        return self.most_chosen[self.avoided]

    @cached_property
    def slip(self) -> Floats:
        """Each pair's likelihood ratio, up to 1, for its being meant and passed over by chance.

        It is 0 for an avoided pair. A few visits also count, if choices repeat in other states: the
        share p of the meant action is solved from a lower bound on the chance that two visits
        agree.
        """
        mdp, chosen, ratio = self.mdp, self.chosen, 1.0
        visits, width = mdp.by_state @ chosen, np.diff(mdp.offsets)
        if len(states := np.flatnonzero((visits >= 2) & (width > 1))) >= FEWEST:
            agree = (mdp.by_state @ (chosen * (chosen - 1)))[states]
            agree /= visits[states] * (visits[states] - 1)
            error = np.sqrt((agree.var() + 0.25 / len(states)) / len(states))
            least, others = (
                agree.mean() + special.ndtri(SIGNIFICANCE) * error,
                width[states].mean() - 1,
            )
            p = (1 + np.sqrt(others * max(least * (others + 1) - 1, 0))) / (others + 1)
            ratio = (1 - p) / others / p
        lead = chosen[self.most_chosen] - chosen
        slip = np.where(chosen <= _RARE * chosen[self.most_chosen], ratio**lead, 1)
        slip[self.avoided] = 0
        return np.where(slip < 0.5, slip, 1)

    @cached_property
    def distinct(self) -> Bools:
        """For each avoided pair, whether its outcomes or features differ from the usual pair's.

        This is a G-test on the counts, with a squared z for each uncertain feature added.
        """
        mdp, outcomes = self.mdp, self.mdp.outcomes
        place = 2 * outcomes.next_state + outcomes.terminated
        counts = sparse.csr_array((outcomes.count, (outcomes.pair, place)))
        own, usual = counts[self.avoided], counts[self.usual]

        def log_likelihood(table: sparse.csr_array) -> Floats:
            terms, total = table.copy(), table.sum(axis=1)
            terms.data = special.xlogy(table.data, table.data)
            return terms.sum(axis=1) - special.xlogy(total, total)

        statistic = 2 * (log_likelihood(own) + log_likelihood(usual) - log_likelihood(own + usual))
        freedom = (own + usual > 0).sum(axis=1) - 1
        if mdp.standard_errors is not None:
            error = np.hypot(mdp.standard_errors[self.avoided], mdp.standard_errors[self.usual])
            gap = mdp.step_features[self.avoided] - mdp.step_features[self.usual]
            statistic += (np.divide(gap, error, where=error > 0, out=0 * gap) ** 2).sum(axis=1)
            freedom += (error > 0).sum(axis=1)
        differs = special.chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0)) < SIGNIFICANCE
        return differs | ((mdp.seen[self.usual] == 0) & (mdp.seen[self.avoided] > 0))

    def as_demonstrated(self) -> MDP:
        """The problem in which an avoided pair that is not `distinct` acts as the usual one."""
        if not len(self.avoided) or self.distinct.all():
            return self.mdp
        source = np.arange(self.mdp.n_pairs)
        source[self.avoided[~self.distinct]] = self.usual[~self.distinct]
        return with_outcomes_of(self.mdp, source)

    def uninformative(self) -> Bools:
        """The pairs whose being passed over says nothing of the reward, as their effect is a guess.

        Left among the options, each would tie with the usual pair, and make a demonstrator who
        keeps to that seem to repeat choices by habit. One that has features of its own is left
        there while the log has few better comparisons, since nothing else shows what those cost.
        """
        mdp, guessed = self.mdp, (self.mdp.seen == 0) & (self.chosen == 0)
        clear = self.distinct if len(self.avoided) else np.zeros(0, dtype=bool)
        guessed[self.avoided[~clear]] = True
        if clear.sum() < FEWEST:
            differs = mdp.step_features != mdp.step_features[self.most_chosen]
            exact = True if mdp.feature_error is None else mdp.feature_error == 0
            guessed &= ~(differs & exact).any(axis=1)
        return guessed

    @cached_property
    def successor_features(self) -> Floats:
        """(S, k) features to come on arriving in each state, acting as the demonstrator did."""
        mdp, odds = self.mdp, self.chosen + 0.01  # Every action is possible, so episodes end.
        return state_sums(Policy.proportional(mdp, odds), mdp.features) + mdp.arrival_features

    def action_features(self, pairs: Ints) -> Floats:
        """Features to come after these pairs, on the counted frequencies."""
        mdp = self.mdp
        ahead = mdp.transitions[pairs] @ self.successor_features
        return mdp.step_features[pairs] + mdp.discount * ahead

    def handicap(self, weights: Floats, values: Floats) -> Floats:
        """By how much each pair must look better to be significantly so, given the states' values.

        A rare pair's few steps may all agree, so its variance is at least the usual pair's.
        """
        mdp, outcomes, margin = self.mdp, self.mdp.outcomes, np.zeros(self.mdp.n_pairs)
        if not len(self.avoided):
            return margin
        after = mdp.discount * values[outcomes.next_state] * ~outcomes.terminated
        if mdp.deviations is not None:
            after = after + mdp.deviations @ weights
        spread = outcomes.expected((after - outcomes.expected(after)[outcomes.pair]) ** 2)
        steps = np.maximum(mdp.seen, 1)
        spread += mdp.reward_variance(weights) * steps
        own, usual = self.avoided, self.usual
        variance = np.maximum(spread[own], spread[usual]) / steps[own] + (spread / steps)[usual]
        margin[own] = -special.ndtri(SIGNIFICANCE) * np.sqrt(variance)
        return margin
