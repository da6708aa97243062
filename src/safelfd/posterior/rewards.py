"""Bayesian inverse reinforcement learning (Ramachandran and Amir, 2007), apart from any one task.

P(v | data) ∝ prior(v) · Π over the terms of evidence ∫ P(its data | v, z) dP(z)
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from safelfd.errors import InputError
from safelfd.evidence.base import Evidence
from safelfd.evidence.choices import Choices
from safelfd.evidence.demonstrators import Demonstrator, Imperfect, Softmax
from safelfd.evidence.failures import Opposite
from safelfd.evidence.judgements import odds_against_chance
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.loops import check_loops
from safelfd.model.trips import split_goals
from safelfd.planning.reward_space import RewardSpace, idle_directions, swamped_features
from safelfd.planning.survey import Survey
from safelfd.planning.task import Task
from safelfd.planning.uncertain import as_demonstrated
from safelfd.posterior.check import ModelCheck, check_model
from safelfd.posterior.drift import meant_weights
from safelfd.posterior.failures import FailureReading, read_failures
from safelfd.posterior.priors import Prior
from safelfd.posterior.target import RewardTarget
from safelfd.posterior.whitening import retempered
from safelfd.runtime import serial_blas
from safelfd.sampler.chains import State
from safelfd.sampler.stream import Draws, Stream, chain_count
from safelfd.sampler.tempering import Stratum, bridge, log_evidence, temper, unite


@dataclass(frozen=True, eq=False)
class Data:
    """All that a posterior is sampled from. `demos` has one set, maybe empty, for each problem."""

    demos: tuple[Demos, ...]
    demonstrator: Demonstrator
    prior: Prior
    evidence: tuple[Evidence, ...]
    use_failures: bool
    effective_draws: int

    @cached_property
    def by_task(self) -> list[Demos]:
        """The demonstrations of each problem, or of each goal of a map."""
        return [own for demos in self.demos for own in split_goals([demos.mdp], [demos])]

    @cached_property
    def surveys(self) -> list[Survey]:
        return [Survey.of(demos.mdp, demos.state) for demos in self.by_task]

    def space(self) -> RewardSpace:
        """The reward space that these problems share."""
        if isinstance(self.demonstrator, Softmax):
            return RewardSpace.scaled([demos.mdp for demos in self.demos])
        names = Labels({name: 0 for d in self.demos for name in d.mdp.feature_names})
        return RewardSpace.standard(self.surveys, self.prior.mentions(names))

    def tasks(self, space: RewardSpace) -> list[Task]:
        """The tasks on which choices are judged."""
        tasks = []
        for survey, demos in zip(self.surveys, self.by_task, strict=True):
            task = Task.of(survey, space)
            judged = as_demonstrated(demos.mdp, pairs_chosen(demos))
            tasks.append(task if judged is task.mdp else replace(task, mdp=judged))
        return tasks

    def choices(self, tasks: list[Task]) -> Choices | None:
        """The successful steps as evidence, if there are any."""
        successes = [demos.successes for demos in self.by_task]
        return Choices.of(tasks, successes, self.demonstrator) if any(successes) else None


def pairs_chosen(demos: Demos) -> Floats:
    """How often the successful demonstrations take each pair."""
    return np.bincount(demos.successes.pair, minlength=demos.mdp.n_pairs).astype(float)


@dataclass(frozen=True, eq=False)
class Rewards:
    """Draws of the reward that was meant, in a space's coordinates.

    Their extras are the evidence's traits, `log_density`, and `acted_weights` where the
    demonstrator may act on other weights than they mean.

    Attributes:
        examine: makes the model check.
        assumptions: those of the evidence.
        whole: whether `data` is all that they were sampled from; a file may hold less.
        strata: the chains as they were when only the choices had been read.
    """

    data: Data
    space: RewardSpace
    stream: Stream
    seed: int
    failures: FailureReading
    examine: Callable[[], ModelCheck]
    assumptions: tuple[str, ...]
    whole: bool = True
    strata: tuple[Stratum, ...] = ()
    tasks: list[Task] = field(default_factory=list)

    @cached_property
    def check(self) -> ModelCheck:
        with serial_blas():
            return self.examine()


def infer(
    data: Data, seed: int, earlier: Rewards | None = None, space: RewardSpace | None = None
) -> Rewards:
    """Sample the rewards: from the prior, or on from `earlier` ones that had fewer steps."""
    for demos in data.by_task:
        check_loops(demos.mdp, data.prior)
    rng = np.random.default_rng([seed, 0])
    with serial_blas():
        space = space or data.space()
        count, tasks = chain_count(data.effective_draws, len(space.names)), data.tasks(space)
        choices, others = data.choices(tasks), [term.bound_to(space) for term in data.evidence]
        if not (choices or others):
            raise InputError(
                "there is no successful demonstration, and failures alone do not say what is "
                "wanted: add at least one success"
            )
        terms, idle = (choices,) if choices else tuple(others), idle_directions(space, data.surveys)
        target = RewardTarget(space.names, data.prior, terms, idle)
        if earlier and earlier.strata and choices and _same_space(earlier, space, target):
            strata = chosen = bridge(earlier.strata, target, np.ones(target.dimension, bool), rng)
        else:
            strata = chosen = retempered(temper(target, count, rng), target, rng)
        if choices and others:
            whole = replace(target, terms=(choices, *others))
            strata = bridge(chosen, whole, whole.shared_with(target), rng)
        failed = [demos.failures for demos in data.by_task]
        failures = FailureReading(sum(map(len, failed)), data.use_failures)
        if failures.runs and failures.used:
            strata, failures = read_failures(
                strata, Opposite.of(tasks, failed), failures.runs, np.random.default_rng([seed, 3])
            )
        chains = unite(strata, count, rng)
    final = chains.target
    assert isinstance(final, RewardTarget)
    stream = Stream.begin(chains, partial(_finish, final), data.effective_draws, seed)
    odds = odds_against_chance(terms, log_evidence(chosen))
    if choices and isinstance(data.demonstrator, Imperfect):
        odds = log_evidence(chosen) - choices.at_random()
    examine = partial(
        examined, data, space, idle, stream.first, final.terms[0] if choices else None, odds
    )
    said = tuple(line for term in final.terms for line in term.assumptions())
    kept = chosen if choices else ()
    return Rewards(data, space, stream, seed, failures, examine, said, True, kept, tasks)


def examined(
    data: Data,
    space: RewardSpace,
    idle: Floats,
    draws: Draws,
    choices: Evidence | None,
    odds: float | None,
) -> ModelCheck:
    """The model check of these draws, whose choices have these log-odds against random ones."""
    assert choices is None or isinstance(choices, Choices)
    successes = [demos.successes for demos in data.by_task]
    check = check_model(choices, successes, space, data.prior, draws, idle)
    return replace(check, log_odds=odds, swamped=swamped_features(space, data.surveys))


def _same_space(earlier: Rewards, space: RewardSpace, new: RewardTarget) -> bool:
    """Whether a position stands for the same reward and traits in both."""
    old, target = earlier.space, earlier.strata[0].chains.target
    assert isinstance(target, RewardTarget)
    same = (old.features, old.names, target.cuts) == (space.features, space.names, new.cuts)
    return (
        same
        and not (old.basis != space.basis).nnz
        and np.array_equal(np.asarray(target.idle), np.asarray(new.idle))
    )


def _finish(target: RewardTarget, trace: State, rng: np.random.Generator) -> Draws:
    """Turn positions into rewards."""
    position, _, log_likelihood = trace.flat()
    weights, extras = target.weights(position), target.traits(position)
    normal = position[:, len(target.names) :]
    extras["log_density"] = log_likelihood - 0.5 * np.vecdot(normal, normal)
    extras["log_density"] += target.prior.log_density(weights, target.names)
    if isinstance(choices := target.terms[0], Choices) and "drift" in extras:
        extras["acted_weights"] = weights
        weights = meant_weights(weights, extras["drift"], target, choices, rng)
    return Draws.by_chain(len(trace.base), weights, extras)
