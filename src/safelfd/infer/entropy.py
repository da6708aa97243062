"""Maximum causal entropy inverse reinforcement learning (Ziebart, 2010).

    maximise  Σ_i log π_w(a_i | s_i)

π_w is the soft-optimal policy of the reward w · φ. This is also the nested fixed point estimator of
a dynamic logit model (Rust, 1987), and with goals and discount 1 the recursive logit model of route
choice (Fosgerau, Frejinger and Karlström, 2013).
"""

from collections.abc import Mapping, Sequence

from safelfd.errors import InputError
from safelfd.infer.estimator import TOLERANCE, Estimator, FitOptions
from safelfd.infer.features import Features
from safelfd.infer.fit import EntropyFit
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.trips import split_goals


def max_entropy(
    mdp: MDP | Sequence[MDP],
    demos: Demos | Sequence[Demos],
    *,
    regularisation: float | None = None,
    tolerance: float = TOLERANCE,
    fixed: Mapping[str, float] | None = None,
    step_reward: float | None = None,
    estimate_discount: bool = False,
    cluster_demonstrators: bool = False,
    discounted: bool = False,
) -> EntropyFit:
    """Estimate a reward and its stochastic policy from the successes; failures are ignored.

    Args:
        mdp: a problem, a map with goals, or several. Their features are matched by name.
        demos: for each problem, whole, truncated or partial episodes, or loose pairs.
        regularisation: the precision of a normal prior on each scaled weight. By default the fit
            is the maximum-likelihood estimate, and a prior acts only on what that leaves open.
        tolerance: the largest feature error at which the first, penalised stage stops.
        fixed: weights to hold at these values, in your own units.
        step_reward: a reward for every step. By default it is estimated where episodes can end
            and no combination of the features has the same effect, and is 0 elsewhere.
        estimate_discount: whether to estimate one discount, in place of the problems' own.
        cluster_demonstrators: whether to cluster errors by demonstrator, and not by episode.
        discounted: whether step t counts about γ^t, as in the papers, and not 1.

    Returns:
        The policy, and the weights with their standard errors, log-likelihood and held-out score.

    Raises:
        InputError: if there is no success, or the demonstrations belong to another problem.
        ConvergenceError: if the tolerance cannot be met.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.MDP([[[1], [1]]], [[[0], [1]]], [1], 0.9, layout="SAS", feature_names=["car"])
        >>> trips = sl.Demos.from_pairs(mdp, [(0, 1)] * 900 + [(0, 0)] * 100)
        >>> print(sl.max_entropy(mdp, trips).interval("car"))
        2.197 ± 0.105 (1.99 to 2.404)
    """
    settings = FitOptions(
        regularisation,
        tolerance,
        dict(fixed or {}),
        step_reward,
        estimate_discount,
        discounted,
        cluster_demonstrators,
    )
    tasks = successes_by_task(mdp, demos)
    if cluster_demonstrators and not any(task.demonstrator for task in tasks):
        raise InputError("no episode names its demonstrator: add a `demonstrator` column")
    problems = list(mdp) if isinstance(mdp, Sequence) else [mdp]
    features = Features.of(problems, typical=regularisation is None)
    return EntropyFit.of(problems[0], Estimator(features, tasks, settings))


def successes_by_task(mdp: MDP | Sequence[MDP], demos: Demos | Sequence[Demos]) -> list[Demos]:
    """The successes of each task that has any."""
    tasks = [task.successes for task in split_goals(mdp, demos) if not task.failed.all()]
    if not tasks:
        raise InputError(
            "every demonstration is a failure, which shows only what to avoid: "
            "add at least one success"
        )
    return tasks
