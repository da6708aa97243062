"""How well the model explains the evidence, and what they leave open."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from safelfd.evidence.choices import Choices, best_regret
from safelfd.model.arrays import Floats, Label, find
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.numerics.lanes import LANES
from safelfd.planning.reward_space import RewardSpace
from safelfd.posterior.estimates import Interval
from safelfd.posterior.priors import Prior
from safelfd.posterior.target import undetermined_features
from safelfd.runtime import spread
from safelfd.sampler.stream import Draws

_BLOCKS = 4
#: An action is as good as the best within this share of the reward's typical gap.
_TIE = 0.02
#: The share of the plausible rewards that must make every step best for them to be consistent.
_FLAWLESS = 0.1
#: Fewer steps than this cannot show that someone is close to optimal.
_FEW_STEPS = 5
_CLOSE, _CONSISTENT = "close to optimal", "consistent"
_NOISY, _FAR = "noisy", "far from optimal"
#: From each of these regrets, some reward may fit by chance alone. The features then explain the
#: steps only if the odds against random habits reach the number beside it.
_AS_RANDOM = 0.85
_LEAST_ODDS = (0.25, 1 / 20), (0.5, 1.0), (_AS_RANDOM, np.inf)
_TRAITS = (
    *("slip", "concentration", "drift"),
    *("slope", "threshold", "wrong_labels", "preference_slope", "wrong_preferences"),
)
#: The Bayes factor that judgements alone need against chance. Random ones reach it at most a third
#: of the time (Markov's inequality), and in practice far less often.
_LEAST_JUDGED_ODDS = 3
_MOST_LISTED = 8
_VERDICTS = (
    (0.02, _CLOSE),
    (0.15, "mostly optimal, with some mistakes"),
    (0.4, _NOISY),
    (_AS_RANDOM, _FAR),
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
        where = f"episode {self.episode}, step {self.step}{often}"
        return f"action {self.action} in state {self.state} ({where})"


@dataclass(frozen=True)
class Skill:
    """One demonstrator's `skill`, from 1 (optimal) to 0 (as random actions), over their `steps`."""

    demonstrator: Label
    skill: Interval
    steps: int


@dataclass(frozen=True, repr=False)
class ModelCheck:
    """What the posterior says about the evidence and the features.

    Attributes:
        mistake_rate: the expected share of the successful steps that were not the best action.
        chance_rate: the same share for random actions in the same states.
        regret: what the steps gave away, from 0 (optimal) to 1 (as much as random actions).
        traits: the posterior median of each of the evidence's parameters.
        unexplained: decisions that under 1% of the plausible rewards make best, commonest first.
        undetermined: features whose weights keep three quarters of their prior spread, and about
            their prior mean.
        flawless: the share of the plausible rewards under which every step is the best action.
        best_regret: the regret of the best third of the demonstrators.
        log_odds: of the default model against people who act at random but keep their habits.
            With only labels or preferences, it is against their being given at random.
        skills: each demonstrator's, the best first, if there are several.
        set_aside: features that cannot change any choice; `blind` if that is all of them.
        copies: each feature that only repeats another, and that other.
        shifting: features whose weights can all move together without changing any choice.
        swamped: features whose offset, where episodes can end, hides how they vary.
        steps: how many successful steps offered a choice.
        new: features that matter in this problem, and did not where the evidence comes from.
        agreement: the share of the runs' labels that a threshold on the mean reward's returns
            gives; None if no run failed.
        suspect: the runs whose label is more likely wrong than right, the likeliest first.
        doubted: the runs that were set aside as outliers, each with the reason.
        clocks: the runs' columns that were left out as counters or clocks.
    """

    traits: dict[str, float]
    undetermined: tuple[str, ...]
    mistake_rate: float = 0.0
    chance_rate: float = 0.0
    regret: float = 0.0
    unexplained: tuple[Surprise, ...] = ()
    flawless: float = 0.0
    best_regret: float = 0.0
    log_odds: float | None = None
    skills: tuple[Skill, ...] = ()
    set_aside: tuple[str, ...] = ()
    copies: tuple[tuple[str, str], ...] = ()
    shifting: tuple[str, ...] = ()
    new: tuple[str, ...] = ()
    blind: bool = False
    swamped: tuple[str, ...] = ()
    steps: int = 0
    agreement: float | None = None
    suspect: tuple[Label, ...] = ()
    doubted: dict[Label, str] = field(default_factory=dict)
    clocks: tuple[str, ...] = ()

    @property
    def objection(self) -> str | None:
        """Why no verdict can rest on this posterior, with the remedy."""
        if self.blind:
            return (
                "No feature can change any choice, so every policy looks the same. Add features "
                "that tell good behaviour from bad."
            )
        if self.swamped:
            return (
                f"The offset of {Labels(self.swamped).preview()} is so large that it only counts "
                "steps, which hides every other fault. Subtract its usual value, and give steps a "
                "constant feature of their own."
            )
        odds = np.inf if self.log_odds is None else self.log_odds
        judged = not self.steps and self.traits.keys() & {"wrong_labels", "wrong_preferences"}
        if judged and odds < np.log(_LEAST_JUDGED_ODDS):
            return (
                "No reward on these features explains the labels or preferences clearly better "
                "than chance does. Give more of them, or add features for what they judge."
            )
        # Among many people with few steps each, some third fits any reward by chance.
        regret = self.best_regret if odds > 0 else self.regret
        if all(regret < limit or odds > np.log(least) for limit, least in _LEAST_ODDS):
            return None
        return (
            "No reward on these features explains the demonstrations better than random actions "
            "do. Add features for what the demonstrator cares about, check the prior's signs, or "
            "leave out careless runs."
        )

    @property
    def verdict(self) -> str:
        """The regret in words, except where it misleads.

        It is close to optimal below 2%, mostly optimal below 15%, noisy below 40%, and then far
        from optimal. A vague posterior raises anyone's regret, so steps that a tenth of the
        plausible rewards make all best are called consistent, unless at least five of them are
        close to optimal. Avoiding a few ruinous actions makes the regret small however the rest
        are chosen, so noisy becomes far from optimal if some mistakes are certain and they are
        over half as common as by chance.
        """
        found = next(words for limit, words in _VERDICTS if self.regret < limit)
        if (found != _CLOSE or self.steps < _FEW_STEPS) and self.flawless >= _FLAWLESS:
            return _CONSISTENT
        erratic = self.unexplained and self.mistake_rate > self.chance_rate / 2
        return _FAR if found == _NOISY and erratic else found

    def sentences(self) -> list[str]:
        """The check in plain words, but for its `warnings`."""
        steps = self._on_steps() if self.chance_rate else []
        return [*steps, *self._on_judgements(), *self._on_features()]

    def warnings(self) -> list[str]:
        """What was left out of the user's data."""
        lines = []
        if self.doubted:
            listed = _first([f"{name} ({why})" for name, why in self.doubted.items()], _MOST_LISTED)
            lines.append(f"These demonstrations are unlike the rest, and were set aside: {listed}.")
        if self.clocks:
            lines.append(f"Left out as counters or clocks: {Labels(self.clocks).preview(12)}.")
        return lines

    def _on_steps(self) -> list[str]:
        reason = (
            f"{self.flawless:.0%} of the plausible rewards make every step the best one, though "
            "the steps do not rule out the others"
            if self.verdict == _CONSISTENT
            else f"about {self.mistake_rate:.0%} of the steps are mistakes ({self.chance_rate:.0%} "
            f"would be by chance), and they cost {self.regret:.0%} of what acting at random would"
        )
        lines = [f"The demonstrator looks {self.verdict}: {reason}."]
        if self.unexplained:
            lines.append(f"No plausible reward explains: {_first(self.unexplained, 3)}.")
        elif self.verdict != _CONSISTENT:
            lines.append("Every demonstrated step is the best one under some plausible reward.")
        if self.skills:
            listed = Labels(f"{s.demonstrator} {s.skill.median:.2f}" for s in self.skills).preview()
            lines.append(f"Skill, from 1 for optimal to 0 for random: {listed}.")
        return lines

    def _on_judgements(self) -> list[str]:
        lines = [
            f"About {self.traits[f'wrong_{kind}']:.0%} of the {kind} look wrong."
            for kind in ("labels", "preferences")
            if f"wrong_{kind}" in self.traits
        ]
        if self.agreement is not None:
            lines.insert(0, f"A threshold on the return gives {self.agreement:.0%} of the labels.")
        if self.suspect:
            lines.append(f"Check the labels of these episodes: {Labels(self.suspect).preview()}.")
        return lines

    def _on_features(self) -> list[str]:
        source = "demonstrations" if self.chance_rate else "runs"
        notes = {
            f"The {source} leave these features undetermined": self.undetermined,
            "These features are new here, so they keep their prior and widen the bound": self.new,
            "These features cannot change any choice, and are set aside": self.set_aside,
            "These features are copies, and share one weight": [
                f"{copy} of {first}" for copy, first in self.copies
            ],
            "The reward is known only up to a shift, as choices stay the same when these weights "
            "move together": self.shifting,
        }
        lines = [f"{note}: {Labels(names).preview(12)}." for note, names in notes.items() if names]
        if self.chance_rate and not (
            self.undetermined or self.new or self.set_aside or self.shifting
        ):
            lines.insert(0, "The demonstrations say something about every feature.")
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.warnings() + self.sentences())


def _first(items: Sequence[object], most: int) -> str:
    more = len(items) - most
    return "; ".join([*map(str, items[:most]), *[f"and {more:,} more"] * (more > 0)])


def medians(draws: Draws, names: Iterable[str] = _TRAITS) -> dict[str, float]:
    """The posterior median of each of these traits that the draws have."""
    return {name: float(np.median(draws.extras[name])) for name in names if name in draws.extras}


def acted_weights(draws: Draws) -> Floats:
    """The weights that the demonstrator acted on, one row for each draw."""
    return draws.flat("acted_weights" if "acted_weights" in draws.extras else None)


def check_model(
    choices: Choices | None,
    successes: Sequence[Demos],
    space: RewardSpace,
    prior: Prior,
    draws: Draws,
    idle: Floats,
) -> ModelCheck:
    """Check each task's successes against the draws. `idle` are the `idle_directions`."""
    share = np.vecdot(idle, idle)  # It is 1 for a feature that changes no choice by itself.
    shifting = (share > 1e-9) & (share < 1 - 1e-9)
    check = ModelCheck(
        medians(draws),
        undetermined_features(draws.flat(), prior, space.names),
        set_aside=space.set_aside,
        copies=tuple(space.copies.items()),
        shifting=tuple(str(space.names[j]) for j in np.flatnonzero(shifting)),
        blind=space.blind,
    )
    if choices is None or not len(choices.counted.row):
        return check
    acted = acted_weights(draws)
    sample = acted[np.linspace(0, len(acted) - 1, _BLOCKS * LANES).astype(int)]
    return _with_steps(check, choices, successes, sample)


def _with_steps(
    check: ModelCheck, choices: Choices, successes: Sequence[Demos], sample: Floats
) -> ModelCheck:
    """Add how the steps fare under a sample of the rewards."""
    counted = choices.counted._replace(exposure=choices.counted.chosen)
    choices = replace(choices, counted=counted)
    begin, width = counted.begin[:-1], np.diff(counted.begin)
    at_random = np.repeat(np.add.reduceat(counted.chosen, begin) / width, width)

    def judge(block: Floats) -> tuple[Floats, ...]:
        values = choices.action_values(block)
        gap, lost, random = choices.regrets(values, LANES)
        options = values[0, counted.row]
        best = np.repeat(np.maximum.reduceat(options, begin), width, axis=0) - options <= _TIE * gap
        return lost, random, best[counted.chosen > 0].all(axis=0), best.mean(axis=1)[None]

    parts = spread(judge, list(sample.reshape(_BLOCKS, LANES, -1)))
    lost, random, flawless, shares = map(np.concatenate, zip(*parts, strict=True))
    best_share = shares.mean(axis=0)
    mistakes, by_chance = np.stack([counted.chosen, at_random]) @ (1 - best_share)
    steps = np.diff(np.append(0, counted.chosen.cumsum())[counted.begin[counted.person]])
    skills = [
        Skill(name, Interval.of(1 - own), int(count))
        for name, own, count in zip(choices.who, (lost / random).T, steps, strict=True)
        if count
    ]
    odd = np.bincount(counted.row, counted.chosen * (best_share < 0.01)).astype(float)
    return replace(
        check,
        mistake_rate=float(mistakes / steps.sum()),
        chance_rate=float(by_chance / steps.sum()),
        regret=float(np.mean(lost.sum(axis=1) / random.sum(axis=1))),
        unexplained=_surprises(choices, successes, odd),
        steps=int(steps.sum()),
        flawless=float(flawless.mean()),
        best_regret=float(np.mean(best_regret(lost, random))),
        skills=tuple(sorted(skills, key=lambda s: -s.skill.median)) * (len(choices.who) > 1),
    )


def _surprises(choices: Choices, successes: Sequence[Demos], times: Floats) -> tuple[Surprise, ...]:
    """The decisions that were made so many `times` without being best, the commonest first."""
    found, ends = [], np.cumsum(list(map(len, choices.decisions)))[:-1]
    for demos, decisions, own in zip(
        successes, choices.decisions, np.split(times, ends), strict=True
    ):
        if own.any():
            made, first = np.unique(demos.decision, return_index=True)
            row, mdp = first[find(made, decisions[own > 0])], demos.mdp
            columns = demos.episode[row], demos.step[row], demos.state[row], demos.action[row]
            found += [
                Surprise(demos.names[e], int(t), mdp.states[s], mdp.actions[a], int(n))
                for e, t, s, a, n in zip(*columns, own[own > 0], strict=True)
            ]
    return tuple(sorted(found, key=lambda surprise: -surprise.times))
