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
from safelfd.infer.entropy import REGULARISATION, TOLERANCE, Curve, EntropyFit, Learner
from safelfd.infer.soft_loss import Target
from safelfd.model.arrays import Floats, first
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.planning.evaluation import Weights, weight_vector

_ROUNDS = 20


@dataclass(frozen=True)
class Repel:
    """Centre the penalty away from the failures, by `strength` on the most telling feature.

    This settles what the successes leave open, and gives way where they say otherwise.
    """

    strength: float = 6.0

    def __post_init__(self) -> None:
        if not 0 <= self.strength < np.inf:
            raise InputError(f"strength is {self.strength}: give a number that is 0 or more")


@dataclass(frozen=True, eq=False)
class Slack:
    """The paper's method. C prices missing the successes, and D rewards leaving the failures.

    Each is one number, one for each feature, or `{feature: number}` with 0 for the rest. The
    failures act only through the limits D s ± C, so with C far above D they change nothing.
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
    """An `EntropyFit`, and how the failures entered it.

    Attributes:
        push: how far they moved the centre of each weight's penalty (`Repel`) or box (`Slack`).
        contrast: what `Repel` found; None with `Slack` or without failures.
    """

    objective: Repel | Slack
    push: Floats
    contrast: Contrast | None


def learn_from_failure(
    mdp: MDP,
    demos: Demos,
    objective: Repel | Slack = Repel(),
    *,
    regularisation: float = REGULARISATION,
    tolerance: float = TOLERANCE,
) -> FailureFit:
    """Learn to act like the successes and unlike the failures.

    Without failures this is `max_entropy`, whose other arguments it shares.
    """
    learner = Learner.of_successes(mdp, demos, regularisation, tolerance)
    push, found = np.zeros(mdp.n_features), None
    prices = objective.prices(mdp) if isinstance(objective, Slack) else None
    if prices and demos.failed.any():
        curve, push = _alternate(learner, Target.from_demos(demos.failures), *prices)
    else:
        curve = learner.minimise()
    if isinstance(objective, Repel) and demos.failed.any():
        found = contrast(learner, curve, demos)
        push = objective.strength * found.direction
        if push.any():
            curve = learner.minimise(centre=np.append(push, 0))
    policy = learner.policy(curve)
    return FailureFit(policy, curve, regularisation, tolerance, objective, push, found)


def _alternate(
    learner: Learner, failures: Target, match: Floats, avoid: Floats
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
