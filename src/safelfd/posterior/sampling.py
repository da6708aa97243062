"""From the user's problems and evidence to a posterior."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from safelfd.errors import InputError
from safelfd.evidence.base import Evidence
from safelfd.evidence.demonstrators import Demonstrator, Imperfect
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.posterior.posterior import Posterior, no_demos
from safelfd.posterior.priors import Prior, Product
from safelfd.posterior.rewards import Data, infer
from safelfd.runtime import Seed, resolve_seed


def sample_rewards(
    mdp: MDP | Sequence[MDP],
    demos: Demos | Sequence[Demos] | None = None,
    demonstrator: Demonstrator | None = None,
    prior: Prior | None = None,
    *,
    evidence: Iterable[Evidence] = (),
    use_failures: bool | None = None,
    effective_draws: int = 1000,
    rng: Seed = None,
) -> Posterior:
    """Draw rewards that explain the demonstrations. The sampler tunes itself.

    Args:
        mdp: a problem, or several that share one reward. Their features match by name.
        demos: the demonstrations in each problem. With other `evidence` there may be none.
        demonstrator: `Imperfect()` by default, or the paper's `Softmax(c)`.
        prior: by default all that the problems state, or else uniform.
        evidence: further terms, such as `Preferences` and `OutcomeLabels`.
        use_failures: whether failed runs count as evidence. By default they do, except under
            `Softmax`, which is the paper's exact model, and where a policy can loop at discount 1.
        effective_draws: the tail effective size that bounds from this posterior aim for.
        rng: a seed or generator.

    Returns:
        The posterior in the first problem. Its `on` gives it in any other.

    Raises:
        InputError: if there is no success and no other evidence, or the prior allows no reward.
        ConvergenceError: if the chains do not agree within the budget.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.6, -0.3, 0.1]).policy, 3, 20, rng=0)
        >>> int(sl.sample_rewards(mdp, demos, rng=0).mean_weights.argmax())
        0
    """
    problems = list(mdp) if isinstance(mdp, Sequence) else [mdp]
    sets = [demos] if isinstance(demos, Demos) else list(demos or map(no_demos, problems))
    if not problems or len(sets) != len(problems):
        raise InputError(
            f"there are {len(problems)} problems and {len(sets)} sets of demonstrations: give one "
            "set for each problem, and at least one"
        )
    for problem, shown in zip(problems, sets, strict=True):
        problem.check_same(shown.mdp, "the set of demonstrations")
    loops = any(problem.loops for problem in problems)
    demonstrator = demonstrator or Imperfect()
    # Where every step is a cost, someone who looks too little ahead would never arrive.
    if loops and isinstance(demonstrator, Imperfect) and demonstrator.discount is None:
        demonstrator = replace(demonstrator, discount=False)
    if use_failures and loops:
        raise InputError(
            "failures cannot be read where a policy can loop at discount 1, because the opposite "
            "reward has no finite value: leave them out, or set a discount below 1"
        )
    if use_failures is None:
        use_failures = isinstance(demonstrator, Imperfect) and not loops
    joined = _joined([replace(d, mdp=p) for p, d in zip(problems, sets, strict=True)])
    prior = prior or _stated(problems)
    data = Data(joined, demonstrator, prior, tuple(evidence), bool(use_failures), effective_draws)
    return Posterior.of(infer(data, resolve_seed(rng)), problems[0])


def _joined(sets: Sequence[Demos]) -> tuple[Demos, ...]:
    """One set for each distinct problem, since a habit carries over between its episodes."""
    found: dict[MDP, Demos] = {}
    for demos in sets:
        key = next(filter(demos.mdp.same_as, found), demos.mdp)
        found[key] = found[key] + demos if key in found else demos
    return tuple(found.values())


def _stated(problems: Sequence[MDP]) -> Prior:
    """Every part of the problems' priors, once."""
    priors = [problem.prior for problem in problems if problem.prior]
    if len(priors) == 1:
        return priors[0]
    parts = [part for prior in priors for part in prior.parts]
    return Product(tuple(part for i, part in enumerate(parts) if part not in parts[:i]))
