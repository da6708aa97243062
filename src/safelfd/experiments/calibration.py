"""How often the bound holds on one problem, for simulated demonstrators of each kind.

Each replicate draws a true reward from the problem's prior, simulates a demonstrator, bounds a
policy from the demonstrations alone, and sets the bound beside that policy's true loss.
"""

import hashlib
from collections.abc import Sequence
from itertools import product

import numpy as np

from safelfd.bounds.bound import DEFAULT_RISK, bound
from safelfd.bounds.coverage import Calibration, Coverage, Procedure
from safelfd.errors import InputError, check_fraction
from safelfd.evidence.demonstrators import Demonstrator, Imperfect
from safelfd.experiments.runner import Record, Runner, Shared
from safelfd.experiments.trial import true_loss, true_normalised_loss
from safelfd.model.arrays import Floats
from safelfd.model.goals import one_task
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.numerics.risk import Risk
from safelfd.numerics.sphere import on_sphere, uniform_weights
from safelfd.posterior.posterior import no_demos
from safelfd.posterior.priors import UNIFORM
from safelfd.posterior.rewards import Data
from safelfd.posterior.sampling import sample_rewards
from safelfd.posterior.target import prior_draws
from safelfd.runtime import Seed, resolve_seed
from safelfd.worlds.demonstrators import BEHAVIOURS

_PRIOR_DRAWS = 1024
_MOST_TRIALS = 1_000_000
_MOST_STEPS = 10_000_000


def calibrate(
    mdp: MDP,
    demonstrations: Sequence[int] = (1, 3, 9),
    kinds: Sequence[str] = tuple(BEHAVIOURS),
    *,
    replicates: int = 100,
    steps: int = 100,
    policy: Policy | None = None,
    demonstrator: Demonstrator | None = None,
    distinct: bool = False,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    normalised: bool = False,
    runner: Runner | None = None,
    rng: Seed = None,
) -> Calibration:
    """Measure the bound's coverage and size on this problem. Every cell has the same true rewards.

    Args:
        mdp: the problem, whose prior gives the true rewards.
        demonstrations: the numbers of episodes to try.
        kinds: the simulated demonstrators: optimal, slips, softmax-5, softmax-30, habits, hidden or
            myopic.
        replicates: the number of true rewards.
        steps: where an episode is cut, if it has not ended.
        policy: the one to bound; by default each replicate's learned one.
        demonstrator: the model that inference assumes; by default that of `sample_rewards`.
        distinct: count a repeated decision once, as the paper does.
        risk: `VaR(level)` or `CVaR(level)`.
        confidence: the chance, over the sampler's randomness, that the risk is within a bound.
        normalised: measure bounds and losses as shares of the random policy's loss.
        runner: where the replicates run and are kept; by default a local cluster that keeps none.
        rng: a seed or generator.

    Returns:
        `cells[kind, count]`, each with its `coverage`, and the `shortfalls` among them.

    Raises:
        InputError: for a map with goals, an unknown kind, or too few or too many replicates or
            steps.

    Examples:
        >>> import safelfd as sl
        >>> mdp, here = sl.random_grid(5, 3, rng=0), sl.Runner(workers=1)
        >>> found = sl.calibrate(mdp, [3], ["slips"], replicates=2, runner=here, rng=0)
        >>> list(found.cells)
        [('slips', 3)]
    """
    cells = list(product(dict.fromkeys(kinds), sorted(set(demonstrations))))
    _check(cells, replicates, steps)
    cells, steps = [(kind, int(count)) for kind, count in cells], int(steps)
    check_fraction("confidence", confidence)
    if policy:
        mdp.check_same(policy.mdp, "the policy")
    seed = resolve_seed(rng)
    method = Procedure(demonstrator, distinct, risk, confidence, policy, normalised)
    rewards = _true_rewards(one_task(mdp), demonstrator, replicates, seed).tolist()
    jobs = [
        {"weights": weights, "kind": kind, "count": count, "steps": steps, "seed": [seed, number]}
        for number, weights in enumerate(rewards)
        for kind, count in cells
    ]
    shared = Shared((mdp, method), _identity(mdp, method))
    records = (runner or Runner()).run(_trial, jobs, shared, "Simulating demonstrators")
    found = {cell: Coverage.of(records[i :: len(cells)]) for i, cell in enumerate(cells)}
    return Calibration(found, method, steps, seed)


def _check(cells: Sequence[tuple[str, int]], replicates: int, steps: int) -> None:
    if not cells:
        raise InputError("give at least one kind of demonstrator and one number of demonstrations")
    for kind, count in cells:
        if kind not in BEHAVIOURS:
            raise InputError(f"unknown demonstrator {kind!r}: use {', '.join(BEHAVIOURS)}")
        if min(count, steps) < 1 or count % 1 or steps % 1 or count * steps > _MOST_STEPS:
            raise InputError(
                f"cannot simulate {count:,} demonstrations of {steps:,} steps: give a positive "
                f"whole number of each, and at most {_MOST_STEPS:,} steps in all"
            )
    most = _MOST_TRIALS // len(cells)
    if not 2 <= replicates <= most:
        raise InputError(f"replicates is {replicates:,}: give a number from 2 to {most:,}")


def _true_rewards(mdp: MDP, demonstrator: Demonstrator | None, count: int, seed: int) -> Floats:
    """Draws from the problem's prior, as weights on its scaled features.

    They lie on the unit L1 sphere of the space that the prior is stated over. Asking for more
    leaves the earlier ones as they were.
    """
    rng, prior = np.random.default_rng([seed, 0, 1]), mdp.prior or UNIFORM
    space = Data((no_demos(mdp),), demonstrator or Imperfect(), prior, (), False, 0).space()
    if prior.parts:
        draws = rng.permutation(prior_draws(prior, space.names, _PRIOR_DRAWS, rng))
        draws = np.resize(draws, (count, len(space.names)))
    else:
        draws = uniform_weights(count, len(space.names), rng)
    return draws @ space.onto(mdp).T


def _identity(mdp: MDP, method: Procedure) -> list[str]:
    """A prior can be any function, so it is known by its values on fixed weights too."""
    prior, probes = mdp.prior or UNIFORM, np.random.default_rng(0)
    weights = uniform_weights(1000, mdp.n_features, probes)
    digest = hashlib.sha256(prior.log_density(weights, Labels(mdp.feature_names)).tobytes())
    if method.policy:
        digest.update(method.policy.probabilities.tobytes())
    return [mdp.fingerprint, repr(prior), repr(method), digest.hexdigest()]


def _trial(
    setting: tuple[MDP, Procedure],
    weights: list[float],
    kind: str,
    count: int,
    steps: int,
    seed: list[int],
) -> Record:
    (mdp, method), truth, rng = setting, np.array(weights), np.random.default_rng(seed)
    demos = simulate(BEHAVIOURS[kind](mdp, truth, rng), count, steps, rng=rng)
    shown = demos.distinct() if method.distinct else demos
    posterior = sample_rewards(mdp, shown, method.demonstrator, rng=rng)
    policy = method.policy or posterior.policy
    found = bound(policy, posterior, method.risk, method.confidence, normalised=method.normalised)
    if method.normalised:
        return {"bound": found.value, "loss": true_normalised_loss(policy, posterior, truth)}
    return {"bound": found.value, "loss": true_loss(policy, on_sphere(truth))}
