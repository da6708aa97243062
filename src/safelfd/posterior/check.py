"""How well the model explains the demonstrations, and what they leave open."""

from dataclasses import dataclass

import numpy as np

from safelfd.evidence.choice_kernels import Tally, tally
from safelfd.model.arrays import Bools, Floats, Label, find
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.numerics.lanes import LANES
from safelfd.planning.scale import scale_of
from safelfd.planning.solver import solver_for
from safelfd.posterior.priors import Prior
from safelfd.runtime import spread
from safelfd.sampler.stream import Draws
from safelfd.sampler.target import undetermined_features

_BLOCKS = 4
#: An action is as good as the best within this share of the problem's typical gap.
_TIE = 0.01
#: The share of the plausible rewards that must make every step best for them to be consistent.
_FLAWLESS = 0.1
_CLOSE, _CONSISTENT = "close to optimal", "consistent"
_NOISY, _FAR = "noisy", "far from optimal"
_VERDICTS = (
    (0.02, _CLOSE),
    (0.15, "mostly optimal, with some mistakes"),
    (0.4, _NOISY),
    (0.85, _FAR),
    (np.inf, "far from optimal, and hardly better than random"),
)


@dataclass(frozen=True)
class Surprise:
    """A decision that almost no plausible reward makes best: where it first came, and how often."""

    episode: Label
    step: int
    state: Label
    action: Label
    times: int

    def __str__(self) -> str:
        often = f", {self.times} times in all" if self.times > 1 else ""
        return (
            f"{self.action} in state {self.state} (episode {self.episode}, step {self.step}{often})"
        )


@dataclass(frozen=True, repr=False)
class ModelCheck:
    """What the posterior says about the demonstrator and the features.

    Attributes:
        mistake_rate: the expected share of the successful steps that were not the best action.
        chance_rate: the same share for random actions in the same states.
        regret: what the steps gave away, from 0 (optimal) to 1 (as much as random actions).
        traits: the posterior median of each of the demonstrator's parameters.
        unexplained: decisions that under 1% of the plausible rewards make best, commonest first.
        undetermined: features whose weights are about as uncertain as before the demonstrations.
        flawless: the share of the plausible rewards under which every step is the best action.
    """

    mistake_rate: float
    chance_rate: float
    regret: float
    traits: dict[str, float]
    unexplained: tuple[Surprise, ...]
    undetermined: tuple[str, ...]
    flawless: float = 0.0

    @property
    def verdict(self) -> str:
        """The regret in words, except where it misleads.

        A vague posterior raises the regret and the mistake rate of anyone, so steps that many
        plausible rewards make all best are only called consistent. Avoiding a few ruinous actions
        makes the regret small however the rest are chosen, so it is called worse if some mistakes
        are certain and they are over half as common as by chance.
        """
        found = next(words for limit, words in _VERDICTS if self.regret < limit)
        if found != _CLOSE and self.flawless >= _FLAWLESS:
            return _CONSISTENT
        erratic = self.unexplained and self.mistake_rate > self.chance_rate / 2
        return _FAR if found == _NOISY and erratic else found

    def sentences(self) -> list[str]:
        """The check in plain words."""
        reason = (
            f"{self.flawless:.0%} of the plausible rewards make every step the best one, though "
            "the steps do not rule out the others"
            if self.verdict == _CONSISTENT
            else f"about {self.mistake_rate:.0%} of the steps are mistakes ({self.chance_rate:.0%} "
            f"would be by chance), and they cost {self.regret:.0%} of what acting at random would"
        )
        lines = [f"The demonstrator looks {self.verdict}: {reason}."]
        if self.unexplained:
            more = len(self.unexplained) - 3
            listed = "; ".join(map(str, self.unexplained[:3])) + (
                f"; and {more} more" if more > 0 else ""
            )
            lines.append(f"No plausible reward explains: {listed}.")
        elif self.verdict != _CONSISTENT:
            lines.append("Every demonstrated step is the best one under some plausible reward.")
        if self.undetermined:
            listed = Labels(self.undetermined).preview(12)
            lines.append(f"The demonstrations leave these features undetermined: {listed}.")
        else:
            lines.append("The demonstrations say something about every feature.")
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.sentences())


def check_model(demos: Demos, prior: Prior, draws: Draws) -> ModelCheck:
    """Check successful demonstrations against the rewards drawn from them."""
    mdp, counted = demos.mdp, tally(demos)
    mistakes, by_chance, regret, flawless, best_share = _regrets(mdp, counted, draws.acted_weights)
    odd = np.flatnonzero((counted.chosen > 0) & (best_share < 0.01))
    odd = odd[np.argsort(-counted.chosen[odd], kind="stable")]
    decisions, first_row = np.unique(demos.decision, return_index=True)
    row = first_row[find(decisions, counted.step[odd] * mdp.n_pairs + counted.pair[odd])]
    columns = (
        demos.episode[row],
        demos.step[row],
        demos.state[row],
        demos.action[row],
        counted.chosen[odd],
    )
    unexplained = tuple(
        Surprise(
            demos.names[episode], int(step), mdp.states[state], mdp.actions[action], int(times)
        )
        for episode, step, state, action, times in zip(*columns, strict=True)
    )
    names = "rationality", "slip", "concentration", "discount", "drift"
    traits = {name: float(np.median(draws.extras[name])) for name in names if name in draws.extras}
    undetermined = undetermined_features(draws.flat(), prior, Labels(mdp.feature_names))
    return ModelCheck(mistakes, by_chance, regret, traits, unexplained, undetermined, flawless)


def _regrets(
    mdp: MDP, counted: Tally, weights: Floats
) -> tuple[float, float, float, float, Floats]:
    """The four shares of `ModelCheck`, and how often each action is the best."""
    if not len(counted.pair):
        return 0.0, 0.0, 0.0, 0.0, np.zeros(0)
    tie, begin, width = _TIE * scale_of(mdp).gap, counted.begin[:-1], np.diff(counted.begin)
    solver = solver_for(mdp).within(tie / 10)
    queries = solver.queries(counted.pair, counted.step)
    at_random = np.repeat(np.add.reduceat(counted.chosen, begin) / width, width)

    def judge(block: Floats) -> tuple[Floats, Bools, Floats]:
        values = solver.action_values(block, queries)[0, :-1]
        gap = np.repeat(np.maximum.reduceat(values, begin), width, axis=0) - values
        regret, best = counted.chosen @ gap / np.maximum(at_random @ gap, tie), gap <= tie
        return regret, best[counted.chosen > 0].all(axis=0), best.mean(axis=1)

    chosen = np.linspace(0, len(weights) - 1, _BLOCKS * LANES).astype(int).reshape(_BLOCKS, LANES)
    regrets, flawless, shares = zip(*spread(judge, list(weights[chosen])), strict=True)
    best_share = np.mean(shares, axis=0)
    wrong = (1 - best_share) / counted.chosen.sum()
    mistakes, by_chance = np.stack([counted.chosen, at_random]) @ wrong
    regret, consistent = np.mean(regrets), np.mean(flawless)
    return float(mistakes), float(by_chance), float(regret), float(consistent), best_share
