"""A posterior with further demonstrations, from the chains that it already has.

The chains are tempered along  old posterior · (L_new / L_old)^β,  from β = 0 to 1. The ratio is not
the likelihood of the new episodes alone, because a demonstrator who repeats mistakes ties the
episodes together.
"""

from dataclasses import replace

import numpy as np

from safelfd.errors import InputError
from safelfd.model.demos import Demos
from safelfd.model.goals import GoalMDP
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.priors import Product
from safelfd.posterior.rewards import infer
from safelfd.runtime import Seed, resolve_seed


def update_posterior(posterior: Posterior, more: Demos, *, rng: Seed = None) -> Posterior:
    """The posterior given its own evidence and more demonstrations, with the same settings.

    Args:
        posterior: what is known so far.
        more: demonstrations in the posterior's problem. Use `on` first for another problem.
        rng: by default the seed follows from the posterior's.

    Returns:
        A new posterior in the same problem.

    Raises:
        InputError: if `more` is of another problem, or a saved posterior lacks its evidence.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(4, 3, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.6, -0.3, 0.1]).policy, 2, 10, rng=0)
        >>> len(sl.update_posterior(sl.sample_rewards(mdp, demos[0], rng=0), demos[1]).demos)
        2
    """
    return revised_posterior(posterior, posterior.demos + more, rng=rng)


def revised_posterior(posterior: Posterior, demos: Demos, *, rng: Seed = None) -> Posterior:
    """The posterior given `demos` in place of those in its own problem, with the same settings."""
    mdp, old, rewards = posterior.mdp, posterior.demos, posterior.rewards
    mdp.check_same(demos.mdp, "the set of demonstrations")
    demos = replace(demos, mdp=mdp)
    sets = [demos if mdp.same_as(d.mdp) else d for d in rewards.data.demos]
    if not any(own is demos for own in sets) and demos:
        sets = [_without(own, demos) for own in sets] + [demos]
    data = replace(rewards.data, demos=tuple(sets))
    if _same(old.failures, demos.failures) and _same(old.successes, demos.successes):
        task = replace(
            posterior.tabular,
            demos=demos,
            rewards=replace(rewards, data=data),
            solved=posterior.stream,
        )
        return Posterior(task)
    if not rewards.whole:
        raise InputError(
            "this posterior rests on other problems or evidence too, which it does not hold: "
            "sample again from all of them"
        )
    stated = mdp.prior.parts if mdp.prior and len(sets) > len(rewards.data.demos) else ()
    if new := tuple(part for part in stated if part not in data.prior.parts):
        data = replace(data, prior=data.prior & Product(new))
    seed = resolve_seed(np.random.default_rng(posterior.seed) if rng is None else rng)
    grown = _within(old.successes, demos.successes) and data.prior is rewards.data.prior
    return Posterior.of(infer(data, seed, rewards if grown else None), mdp)


def _without(whole: Demos, demos: Demos) -> Demos:
    """A map's demonstrations, less those of the goal that `demos` now stand for."""
    goal = demos.mdp
    if not (isinstance(goal, GoalMDP) and goal.map is whole.mdp and whole.task):
        return whole
    return whole[np.array([str(task) != goal.name for task in whole.task])]


def _same(some: Demos, others: Demos) -> bool:
    return some.n_steps == others.n_steps and _within(some, others)


def _within(some: Demos, others: Demos) -> bool:
    """Whether `others` has each decision of `some` at least as often."""
    counts = np.bincount(some.decision)
    return bool(
        (counts <= np.bincount(others.decision, minlength=len(counts))[: len(counts)]).all()
    )
