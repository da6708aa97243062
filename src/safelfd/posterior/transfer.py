"""Rewards in a problem that nobody demonstrated in.

Uniform weights are independent Laplace draws, scaled to length 1. So a draw regains its length from
a gamma law, and a feature that is new gets a Laplace draw beside it.
"""

from functools import partial

import numpy as np

from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Softmax
from safelfd.model.arrays import Floats, Label
from safelfd.model.labels import Labels
from safelfd.model.loops import check_loops
from safelfd.model.mdp import MDP
from safelfd.numerics.sphere import on_sphere
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.survey import Survey
from safelfd.posterior.priors import Prior, Product, Signs
from safelfd.posterior.rewards import Rewards
from safelfd.sampler.stream import Draws, Stream

_REDRAWS = 50


def transferred(rewards: Rewards, mdp: MDP, survey: Survey | None) -> tuple[RewardSpace, Stream]:
    """The space and the draws, with the features that are new in this problem.

    What the problem's own prior says of those features applies to them.
    """
    known, names, stated = rewards.space, Labels(mdp.feature_names), mdp.prior or Product()
    if known.law:
        raise InputError(
            "rewards in normalised units are not sums of a problem's features: sample from the "
            "runs with normalised=False (--absolute)"
        )
    if not set(names) & set(known.features):
        raise InputError(
            f"this problem's features ({names.preview()}) are none of those that the reward was "
            f"learned on ({known.features.preview()}): give shared features the same names"
        )
    if isinstance(rewards.data.demonstrator, Softmax) or survey is None:
        there = RewardSpace.scaled([mdp])
    else:
        there = RewardSpace.standard([survey], stated.mentions(names))
    space = known.widened(there)
    new = set(space.names[len(known.names) :])
    prior = Product(
        tuple(p for part in stated.parts for p in _about(part, new, names, space.names))
    )
    if not mdp.goals:
        check_loops(mdp, Product(tuple(_signs(rewards.data.prior & prior, set(names)))))
    if not new:
        return known, rewards.stream
    return space, rewards.stream.mapped(partial(_widened, prior, space.names), rewards.seed + 1)


def _about(part: Prior, new: set[Label], names: Labels, known: Labels) -> list[Prior]:
    """What a prior says of the new features."""
    if isinstance(part, Signs):
        return _signs(part, new)
    mentioned = part.mentions(names)
    return [part] if mentioned & new and mentioned <= set(known) else []


def _signs(prior: Prior, kept: set[Label]) -> list[Prior]:
    """The prior's signs for these features."""
    return [
        Signs(*([name for name in side if name in kept] for side in (part.positive, part.negative)))
        for part in prior.parts
        if isinstance(part, Signs)
    ]


def _widened(prior: Prior, names: Labels, draws: Draws, rng: np.random.Generator) -> Draws:
    """Draw the new coordinates from the prior, given the others, by Metropolis' rule."""
    old, extras = draws.flat(), draws.flat_extras()
    (count, size), signs = old.shape, Product(tuple(_signs(prior, set(names))))
    length = rng.gamma(size, size=(count, 1))

    def proposal() -> tuple[Floats, Floats]:
        added = rng.laplace(size=(count, len(names) - size)) / length
        weights = signs.arrange(np.hstack([old, added]), names)
        return weights, prior.log_density(on_sphere(weights), names)

    weights, density = proposal()
    for _ in range(_REDRAWS * (prior != signs)):
        other, found = proposal()
        taken = found + rng.standard_exponential(count) >= density
        weights[taken], density[taken] = other[taken], found[taken]
    if "acted_weights" in extras:
        extras["acted_weights"] = np.hstack([extras["acted_weights"], weights[:, size:]])
    return Draws.by_chain(len(draws.weights), weights, extras)
