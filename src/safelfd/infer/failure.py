"""Inverse reinforcement learning from failure (Shiarlis, Messias, van Someren and Whiteson).

The paper matches the successes' feature counts and keeps away from the failures':

    maximise  entropy − Σ_k C_k |μ_k − success_k| + Σ_k D_k |μ_k − failure_k|

Given the signs s of μ − failure, its dual is maximum causal entropy within D s − C ≤ w ≤ D s + C.
That is `Slack`. It pushes as hard on a chance difference as on a real one, so the default, `Repel`,
moves the centre of the weights' penalty instead, and only along what `contrast` finds.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from safelfd.errors import InputError
from safelfd.infer.contrast import Contrast, contrast
from safelfd.infer.entropy import successes_by_task
from safelfd.infer.estimator import TOLERANCE, Estimator, FitOptions
from safelfd.infer.features import Features
from safelfd.infer.fit import EntropyFit
from safelfd.infer.learner import Curve, Learner
from safelfd.infer.soft_loss import ChoiceShares, SoftModel
from safelfd.model.arrays import Floats, first
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.planning.evaluation import Weights, weight_vector

_ROUNDS = 20


@dataclass(frozen=True)
class Repel:
    """Centre the penalty away from the failures.

    This settles what the successes leave open, and gives way where they say otherwise.

    Attributes:
        strength: how far the weight of the most telling feature moves.

    Raises:
        InputError: if `strength` is negative.

    Examples:
        >>> import safelfd as sl
        >>> sl.Repel(strength=3)
        Repel(strength=3)
    """

    strength: float = 6.0

    def __post_init__(self) -> None:
        if not 0 <= self.strength < np.inf:
            raise InputError(f"strength is {self.strength}: give a number that is 0 or more")


@dataclass(frozen=True, eq=False)
class Slack:
    """The paper's method. The failures act only through the limits D s ± C on each weight.

    Each price is one number, one for each feature, or `{feature: number}` with 0 for the rest.

    Attributes:
        C: the price of missing the successes. Far above D, it leaves the failures no effect.
        D: the reward for leaving the failures.

    Examples:
        >>> import safelfd as sl
        >>> sl.Slack(C=5, D={"spill": 4.5})
        Slack(C=5, D={'spill': 4.5})
    """

    C: float | Weights = 5.0
    D: float | Weights = 4.5

    def prices(self, mdp: MDP) -> tuple[Floats, Floats]:
        """C and D for each of the MDP's features."""
        match, avoid = (
            weight_vector(mdp, p if isinstance(p, Mapping) or np.ndim(p) else [p] * mdp.n_features)  # type: ignore[arg-type]
            for p in (self.C, self.D)
        )
        if (k := first((avoid < 0) | (avoid >= match))) is not None:
            raise InputError(
                f"feature {mdp.feature_names[k]!r} has C = {match[k]:g} and D = {avoid[k]:g}: "
                "give every feature a D that is at least 0 and below its C"
            )
        return match, avoid


@dataclass(frozen=True, eq=False, repr=False)
class FailureFit(EntropyFit):
    """An `EntropyFit`, and how the failures entered it. With failures it has no standard errors.

    Attributes:
        push: how far they moved the centre of each weight's penalty (`Repel`) or box (`Slack`).
        contrast: what `Repel` found; None with `Slack` or without failures.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.MDP([[[1], [1]]], [[[0], [1]]], [1], 0.9, layout="SAS")
        >>> demos = sl.Demos.from_episodes(mdp, [([0], [0]), ([0], [1])], failed=[False, True])
        >>> sl.learn_from_failure(mdp, demos, sl.Slack(5, 4)).push.tolist()
        [-4.0]
    """

    objective: Repel | Slack
    push: Floats
    contrast: Contrast | None


def learn_from_failure(
    mdp: MDP,
    demos: Demos,
    objective: Repel | Slack = Repel(),
    *,
    regularisation: float | None = None,
    tolerance: float = TOLERANCE,
    discounted: bool = False,
) -> FailureFit:
    """Learn to act like the successes and unlike the failures.

    Args:
        mdp: one problem; of a map with goals, `mdp.goal(name)`.
        demos: episodes with their outcomes. Without failures this is `max_entropy`.
        objective: how the failures act: `Repel()`, or the paper's `Slack(C, D)`.
        regularisation: the precision of the normal prior that the failures move; by default 0.003.
        tolerance: as in `max_entropy`.
        discounted: as in `max_entropy`.

    Returns:
        The policy and its weights, and how far the failures pushed them.

    Raises:
        InputError: if there is no success, or the discount is 1 and a policy can loop for ever.
        ConvergenceError: if the tolerance cannot be met.

    Examples:
        >>> import safelfd as sl
        >>> legend = {".": "floor", "g": "goal", "h": "hole"}
        >>> mdp = sl.grid_world(["h..g"], legend, 0.9, terminal="gh")
        >>> runs = [([2, 3], ["right"]), ([1, 0], ["left"])]
        >>> demos = sl.Demos.from_episodes(mdp, runs, failed=[False, True])
        >>> sl.learn_from_failure(mdp, demos).estimates["hole"] < 0
        True
    """
    if not isinstance(mdp, MDP) or mdp.goals:
        raise InputError("learning from failure takes one problem with no goals: give only one")
    settings = FitOptions(regularisation, tolerance, discounted=discounted)
    features = Features.of([mdp], typical=regularisation is None and not demos.failed.any())
    estimator = Estimator(features, successes_by_task(mdp, demos), settings)
    push, found = np.zeros(mdp.n_features), None
    prices = objective.prices(mdp) if isinstance(objective, Slack) else None
    if not demos.failed.any():
        fit = EntropyFit.of(mdp, estimator)
        return FailureFit(mdp, fit.path, estimator, fit.maximum, None, objective, push, found)
    if mdp.loops:
        raise InputError("learning from failure needs a horizon or a discount below 1: set one")
    target = ChoiceShares.from_demos(demos.successes, discounted)
    learner = Learner(SoftModel(mdp), target, settings.precision, tolerance)
    if prices:
        curve, push = _alternate(
            learner, ChoiceShares.from_demos(demos.failures, discounted), *prices
        )
    else:
        curve = learner.minimise()
    if isinstance(objective, Repel):
        found = contrast(learner, curve, demos, discounted)
        push = objective.strength * found.direction
        if push.any():
            curve = learner.minimise(centre=np.append(push, 0))
    return FailureFit(mdp, curve, estimator, None, None, objective, push, found)


def _alternate(
    learner: Learner, failures: ChoiceShares, match: Floats, avoid: Floats
) -> tuple[Curve, Floats]:
    """Fit in the box, take the signs from that fit, and repeat until they hold.

    When the two sets start in different states the signs can cycle. A feature whose sign keeps
    changing does not tell the sets apart, so it loses its D, and every cycle ends.
    """
    radius, avoid = np.append(match, np.inf), np.append(avoid, 0)
    curve, tried = learner.minimise(box=(-radius, radius)), [np.zeros(len(avoid))]
    while True:
        excess = learner.model.loss(curve.parameters[-1], failures)[1]
        clear = np.abs(excess) > learner.tolerance
        push = np.where(clear, avoid * np.sign(excess), tried[-1] * (avoid > 0))
        if np.array_equal(push, tried[-1]):
            return curve, push[:-1]
        repeat = first((np.array(tried) == push).all(axis=1))
        if repeat is not None or len(tried) > _ROUNDS:
            steady = (np.array(tried[-1 if repeat is None else repeat :]) == push).all(axis=0)
            avoid, push, tried = avoid * steady, push * steady, []
        tried.append(push)
        curve += learner.minimise(curve.parameters[-1], box=(push - radius, push + radius))
