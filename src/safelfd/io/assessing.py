"""`assess`, `enough` and `tune`, from files, episodes in memory, or policies and an environment."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from safelfd.assessment.assess import Assessment, checked_candidates, rank_candidates
from safelfd.assessment.enough import Enough, judge_enough
from safelfd.assessment.outcomes import sample_outcomes
from safelfd.assessment.task import RolloutTask
from safelfd.assessment.tuning import TunedController, tune_controller
from safelfd.bounds.bound import DEFAULT_RISK, shared_confidence
from safelfd.errors import InputError
from safelfd.improvement import parametric
from safelfd.io.actors import is_policy
from safelfd.io.episodes.selection import Selection
from safelfd.io.files import PathLike
from safelfd.io.gymnasium import opened
from safelfd.io.logs.steps import LogColumns
from safelfd.io.rollouts import Features, Roller, Succeeded
from safelfd.io.runs import mentioned, open_runs
from safelfd.model.runs import Runs
from safelfd.numerics.means import LEAST_SAMPLE
from safelfd.numerics.risk import Risk
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.priors import Prior
from safelfd.runtime import Seed, resolve_seed

ROLLOUTS = 20


def assess(
    runs: Any,
    candidates: Any,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    env: Any = None,
    rollouts: int | Sequence[int] = ROLLOUTS,
    features: Features | None = None,
    succeeded: Succeeded | None = None,
    baseline: Any = None,
    normalised: bool | None = None,
    discount: float = 1,
    prior: Prior | None = None,
    effective_draws: int = 1000,
    rng: Seed = None,
) -> Assessment:
    """Bound how far policies fall short of the demonstrations, with no model of the world.

    Args:
        runs: the demonstrations, with any failed runs: `Episodes`, `Runs`, anything that
            `read_episodes` or `read_runs` takes, or a posterior that is already sampled.
        candidates: one, or several by name. Each is rollouts in any of those forms or, with `env`,
            a function of the observation or an object with `predict`.
        risk: the measure of the shortfall over the plausible rewards.
        confidence: the chance that the sampler's error breaks none of the bounds.
        env: a Gymnasium environment, a vector environment, or an id.
        rollouts: how many episodes each policy gets, or their seeds. All meet the same starts.
        features: with `env`, from a step to the named features that the runs have.
        succeeded: with `env`, from an episode's steps to its outcome. By default that is the
            environment's own `success` or `is_success`, if it reports one.
        baseline: rollouts or a policy that does nothing, whose shortfall is then 1. By default each
            demonstration is frozen at its first frame.
        normalised: if false, the unit is the most that one step of a labelled run can earn. That
            needs named features, and failed runs or preferences. A posterior keeps its own units.
        discount: of each step, from an episode's first.
        prior: what is known of the named features' weights.
        effective_draws: the tail effective size that each bound aims for.
        rng: the same seed gives the same starts and the same bounds.

    Returns:
        The candidates, the lowest bound first. 0 is as good as the demonstrations.

    Raises:
        InputError: if columns do not match, a number is missing, or episodes are fewer than 3.

    Examples:
        >>> import safelfd as sl
        >>> pump = lambda observation: [0.6 if observation[1] >= 0 else -0.6]
        >>> demos = sl.record("MountainCarContinuous-v0", pump, 10, rng=0)
        >>> policies = {"pump": pump, "stall": lambda observation: [0.0]}
        >>> found = sl.assess(demos, policies, env="MountainCarContinuous-v0", rollouts=6, rng=0)
        >>> found.best.name, found.candidates["stall"].certifies(0.5)
        ('pump', False)
    """
    given, seed = runs if isinstance(runs, Posterior) else None, resolve_seed(rng)
    if given and (baseline is not None or prior or discount != 1):
        raise InputError("the posterior is already sampled: leave out baseline, prior and discount")
    if given and normalised not in (None, RolloutTask.of(given).normalised):
        raise InputError("the posterior was sampled in the other units: leave out normalised")
    normalised = normalised is None or normalised
    wanted = mentioned([vars(part) for part in prior.parts]) if prior else []
    demos = RolloutTask.of(given).runs if given else _opened(runs, raw=normalised, wanted=wanted)
    named = _by_name(candidates)
    shared_confidence(confidence, len(named))  # Refuse bad settings before the long work.
    with _rolling(env, demos, features, succeeded) as roll:
        seeds = _seeds(rollouts, seed)

        def episodes(source: Any) -> Runs:
            if not is_policy(source):
                return _opened(source, like=demos)
            if roll is None:
                raise InputError("a policy must be rolled out: give env=, or give its rollouts")
            return roll(source, seeds)

        idle = None if baseline is None else episodes(baseline)
        rolled = checked_candidates({name: episodes(c) for name, c in named.items()}, demos)
    posterior = given or sample_outcomes(
        demos,
        prior,
        baseline=idle,
        normalised=normalised,
        discount=discount,
        effective_draws=effective_draws,
        rng=seed,
    )
    return rank_candidates(rolled, posterior, risk, confidence)


def enough(
    demos: Any,
    tolerance: float,
    candidates: Any = None,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    rollouts: int = ROLLOUTS,
    rng: Seed = None,
) -> Enough:
    """Say whether demonstrations with no model suffice, and about how many would.

    Args:
        demos: as for `assess`. For a prior or a baseline, give the result of `sample_outcomes`.
        tolerance: the largest acceptable shortfall.
        candidates: rollouts of one policy, or of several by name. Without any, the question is
            whether a policy that acts like the demonstrator would be certified.
        risk: as for `assess`.
        confidence: as for `assess`.
        rollouts: how many that policy would get.
        rng: the same seed gives the same result.

    Returns:
        The answer, with the floor and with advice on what is missing.

    Raises:
        InputError: as `assess` does.

    Examples:
        >>> import safelfd as sl
        >>> pump = lambda observation: [0.6 if observation[1] >= 0 else -0.6]
        >>> demos = sl.record("MountainCarContinuous-v0", pump, 10, rng=0)
        >>> sl.enough(demos, 0.3, rng=0).enough, sl.enough(demos, 0.05, rng=0).enough
        (True, False)
    """
    posterior, named = _posterior(demos, rng), None
    runs = RolloutTask.of(posterior).runs
    if candidates is not None:
        named = {n: _opened(c, like=runs) for n, c in _by_name(candidates).items()}
    return judge_enough(posterior, tolerance, named, len(_seeds(rollouts, 0)), risk, confidence)


def tune(
    family: parametric.Family,
    posterior: Any,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    normalised: bool = False,
    env: Any = None,
    rollouts: int = ROLLOUTS,
    features: Features | None = None,
    succeeded: Succeeded | None = None,
    rng: Seed = None,
) -> "parametric.Tuned | TunedController":
    """Find a parametric policy's safest parameters by CMA-ES.

    Args:
        family: the policies. With `env`, its `build` gives a function of the observation or an
            object with `predict`, and each of its `evaluations` takes four episodes.
        posterior: from `sample_rewards`. With `env`, demonstrations as for `assess`.
        risk: that of the bound. With `env`, the search lowers the CVaR at its level.
        confidence: that of the bound, and of the gain.
        normalised: for a problem with a model, whether to tune the normalised loss.
        env: a Gymnasium environment, a vector environment, or an id.
        rollouts: with `env`, how many fresh episodes confirm the gain.
        features: as for `assess`.
        succeeded: as for `assess`.
        rng: by default the posterior's seed.

    Returns:
        With a model, the best policy, for `bound` or `confirm` to judge. With `env`, the tuned
        controller if fresh rollouts confirm its gain, and otherwise the start.

    Raises:
        InputError: if demonstrations with no model come without `env`.

    Examples:
        >>> import safelfd as sl
        >>> pump = lambda force: lambda o: force if o[1] >= 0 else -force
        >>> demos = sl.record("MountainCarContinuous-v0", pump(0.6), 10, rng=0)
        >>> family = sl.Family(pump, [0.15], spread=0.3, limits=(0.1, 1), evaluations=18)
        >>> sl.tune(family, demos, env="MountainCarContinuous-v0", rollouts=6, rng=0).improved
        True
    """
    if env is None and not isinstance(posterior, Posterior):
        raise InputError("give either a posterior from sample_rewards, or demonstrations and env=")
    if env is None:
        return parametric.tune(family, posterior, risk, confidence, normalised=normalised, rng=rng)
    found = _posterior(posterior, rng)
    seed, count = found.seed if rng is None else resolve_seed(rng), len(_seeds(rollouts, 0))
    with _rolling(env, RolloutTask.of(found).runs, features, succeeded) as roll:
        assert roll
        return tune_controller(family, found, roll, count, risk, confidence, seed)


def reopen_runs(
    path: PathLike, normalised: bool, asked: Mapping[str, Any]
) -> tuple[Posterior, Runs]:
    """A saved posterior and its runs, unless it was sampled with other options than are `asked`."""
    from safelfd.io.posteriors import read_posterior

    saved = read_posterior(path)
    task = RolloutTask.of(saved)
    kept = {"discount": task.features.discount, "draws": saved.effective_draws, "seed": saved.seed}
    for name, value in asked.items():
        if value != kept.get(name):
            raise InputError(
                f"{path}: this posterior is already sampled, so --{name} cannot take effect: "
                "leave the option out, or give the demonstrations instead"
            )
    if task.normalised != normalised:
        option = "--normalised" if task.normalised else "--absolute"
        raise InputError(f"{path}: this posterior was sampled with {option}: give that too")
    return saved, task.runs


def _opened(source: Any, **how: Any) -> Runs:
    return open_runs(source, LogColumns(), Selection(), **how)


def _posterior(demos: Any, rng: Seed) -> Posterior:
    if isinstance(demos, Posterior):
        return demos
    return sample_outcomes(_opened(demos), normalised=True, rng=rng)


def _by_name(candidates: Any) -> Mapping[str, Any]:
    """A mapping names candidates, unless it is one table: columns, with `episode` among them."""
    if isinstance(candidates, Mapping) and "episode" not in candidates:
        return candidates
    return {"the candidate": candidates}


def _seeds(rollouts: int | Sequence[int], seed: int) -> list[int]:
    """These seeds, or this many. They are not `record`'s, whose starts a clone may have learned."""
    if isinstance(rollouts, int | np.integer):
        rollouts = np.random.default_rng([seed, 4]).integers(2**31, size=max(rollouts, 0)).tolist()
    if len(set(rollouts)) < max(len(rollouts), LEAST_SAMPLE):
        raise InputError(f"give at least {LEAST_SAMPLE} rollouts, each with its own seed")
    return list(rollouts)


@contextmanager
def _rolling(
    env: Any, demos: Runs, features: Features | None, succeeded: Succeeded | None
) -> Iterator[Roller | None]:
    if env is None:
        yield None
        return
    if bool(demos.feature_names) != bool(features):
        raise InputError(
            f"{demos.source}: give features= if, and only if, the demonstrations have named "
            "features: it computes the same ones from each step of a rollout"
        )
    with opened(env) as made:
        yield Roller(made, features, succeeded, raw=demos.raw is not None)
