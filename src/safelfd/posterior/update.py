"""A posterior with further demonstrations, from the chains that it already has.

The chains are tempered along  old posterior · (L_new / L_old)^β,  from β = 0 to 1 (Chopin, 2002).
The ratio is not the likelihood of the new episodes alone, because a demonstrator who repeats
mistakes ties the episodes together.
"""

from dataclasses import replace

import numpy as np

from safelfd.evidence.choices import ChoiceLikelihood
from safelfd.model.demos import Demos
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.sampling import posterior_from_chains, sample_rewards
from safelfd.runtime import Seed, resolve_seed, serial_blas
from safelfd.sampler.warmup import anneal


def update_posterior(posterior: Posterior, more: Demos, *, rng: Seed = None) -> Posterior:
    """The posterior given its own demonstrations and `more`, with the same settings.

    By default the seed follows from the posterior's.
    """
    return revised_posterior(posterior, posterior.demos + more, rng=rng)


def revised_posterior(posterior: Posterior, demos: Demos, *, rng: Seed = None) -> Posterior:
    """The posterior given `demos` in place of its own, with the same settings.

    It is sampled afresh if successful steps were taken away, if failures had shaped it, or if it
    came from a file.
    """
    mdp, old, chains = posterior.mdp, posterior.demos, posterior.stream.chains
    mdp.check_same(demos.mdp, "the set of demonstrations")
    if _same(old.failures, demos.failures) and _same(old.successes, demos.successes):
        return replace(posterior, demos=demos)
    seed = resolve_seed(np.random.default_rng(posterior.seed) if rng is None else rng)
    demonstrator, size = posterior.demonstrator, posterior.effective_draws
    if chains and not posterior.failures.opposite and _within(old.successes, demos.successes):
        with serial_blas():
            likelihood = ChoiceLikelihood.of(demos.successes, demonstrator)
            target = replace(chains.target, likelihood=likelihood, held=chains.target.likelihood)
            chains = replace(chains, target=target, score=target.score(chains.position), power=0)
            chains, _ = anneal(chains, np.random.default_rng([seed, 0]))
        return posterior_from_chains(
            chains, demos, demonstrator, size, seed, posterior.failures.used
        )
    return sample_rewards(
        mdp,
        demos,
        demonstrator,
        posterior.prior,
        use_failures=posterior.failures.used,
        effective_draws=size,
        rng=seed,
    )


def _same(some: Demos, others: Demos) -> bool:
    return some.n_steps == others.n_steps and _within(some, others)


def _within(some: Demos, others: Demos) -> bool:
    """Whether `others` has each decision of `some` at least as often."""
    counts = np.bincount(some.decision)
    return bool(
        (counts <= np.bincount(others.decision, minlength=len(counts))[: len(counts)]).all()
    )
