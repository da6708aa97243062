"""Bayesian inverse reinforcement learning (Ramachandran and Amir, 2007) on the unit L1 sphere.

P(w | demonstrations) ∝ prior(w) · ∫ P(demonstrations | w, traits) dP(traits)
"""

from functools import partial

import numpy as np

from safelfd.errors import InputError
from safelfd.evidence.choices import ChoiceLikelihood
from safelfd.evidence.demonstrators import Demonstrator, Imperfect
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.planning.drawn_values import dynamics_extras
from safelfd.planning.scale import scale_of
from safelfd.planning.solver import optimal_values
from safelfd.posterior.drift import drifted
from safelfd.posterior.failures import FailureReading, read_failures
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.priors import UNIFORM, Prior
from safelfd.runtime import Seed, resolve_seed, serial_blas
from safelfd.sampler.chains import Chains, Trace
from safelfd.sampler.sampled import by_chain
from safelfd.sampler.stream import Draws, Stream, chain_count
from safelfd.sampler.target import Target
from safelfd.sampler.warmup import temper


def sample_rewards(
    mdp: MDP,
    demos: Demos,
    demonstrator: Demonstrator | None = None,
    prior: Prior | None = None,
    *,
    use_failures: bool | None = None,
    effective_draws: int = 1000,
    rng: Seed = None,
) -> Posterior:
    """Draw rewards that explain the demonstrations. The sampler tunes itself.

    Args:
        demonstrator: `Imperfect()` by default, or the paper's `Softmax(c)`.
        prior: by default the problem file's, or else uniform.
        use_failures: whether failed runs count as evidence. By default they do, except under
            `Softmax`, which is the paper's exact model.
        effective_draws: the tail effective size that bounds from this posterior aim for.
    """
    mdp.check_same(demos.mdp, "the set of demonstrations")
    if not len(demos.successes):
        raise InputError(
            "there is no successful demonstration, and failures alone do not say what is wanted: "
            "add at least one success"
        )
    demonstrator, prior = demonstrator or Imperfect(), prior or mdp.prior or UNIFORM
    seed = resolve_seed(rng)
    chains = success_chains(demos, demonstrator, prior, effective_draws, seed)
    return posterior_from_chains(chains, demos, demonstrator, effective_draws, seed, use_failures)


def success_chains(
    demos: Demos, demonstrator: Demonstrator, prior: Prior, effective_draws: int, seed: int
) -> Chains:
    """Chains tempered from the prior to the posterior of `demos.successes`."""
    count = chain_count(effective_draws, demos.mdp.n_features)
    with serial_blas():
        likelihood = ChoiceLikelihood.of(demos.successes, demonstrator)
        target = Target(Labels(demos.mdp.feature_names), prior, likelihood)
        return temper(target, count, np.random.default_rng([seed, 0]))[0]


def posterior_from_chains(
    chains: Chains,
    demos: Demos,
    demonstrator: Demonstrator,
    effective_draws: int,
    seed: int,
    use_failures: bool | None = None,
) -> Posterior:
    """Draw from chains that were tempered to the posterior of `demos.successes`.

    The failures are read here, so the chains' likelihood must be that of the successes alone.
    """
    failures = demos.failures
    used = isinstance(demonstrator, Imperfect) if use_failures is None else bool(use_failures)
    reading = FailureReading(len(failures), used)
    if used and len(failures):
        with serial_blas():
            chains, reading = read_failures(chains, failures, seed)
    finish = partial(_finish, demos.mdp, demonstrator, chains.target)
    stream = Stream.begin(chains, finish, effective_draws, seed)
    prior = chains.target.prior
    return Posterior(demos.mdp, demos, demonstrator, prior, stream, effective_draws, seed, reading)


def _finish(
    mdp: MDP, demonstrator: Demonstrator, target: Target, trace: Trace, rng: np.random.Generator
) -> Draws:
    """Turn positions into rewards, and solve each one exactly."""
    weights, parameters = target.split(trace.position.reshape(trace.score.size, -1))
    extras = demonstrator.traits(parameters, scale_of(mdp))
    extras["log_density"] = trace.score.ravel() - 0.5 * (parameters**2).sum(axis=1)
    if "drift" in extras:
        extras["acted_weights"], weights = (
            weights,
            drifted(weights, extras["drift"], target.prior, target.names, rng),
        )
    moved = np.append(True, (weights[1:] != weights[:-1]).any(axis=1))  # A chain often stays put.
    extras["optimal_value"] = optimal_values(mdp, weights[moved])[moved.cumsum() - 1]
    if mdp.estimated:
        extras |= dynamics_extras(mdp, weights, rng)
    return by_chain(trace.score.shape, weights, extras)
