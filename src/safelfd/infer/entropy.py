"""Maximum causal entropy inverse reinforcement learning (Ziebart, 2010).

    minimise  −Σ_i weight_i · log π_w(a_i | s_i)  +  regularisation / 2 · ‖w‖²

π_w is the soft-optimal policy of the reward w · φ. The gradient is the policy's feature counts less
the demonstrated ones; `soft_loss` explains how episodes that are cut short enter. The penalty keeps
the weights finite when a feature is never seen, or the demonstrator never errs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from safelfd import runtime
from safelfd.errors import ConvergenceError, InputError
from safelfd.infer.soft_loss import SoftModel, Target
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy

REGULARISATION = 0.003
TOLERANCE = 1e-5
_ITERATIONS = 1000
_RESTARTS = 8


@dataclass(frozen=True, eq=False)
class Curve:
    """Learning, one row an iteration; row 0 is the start, with all weights 0.

    Attributes:
        parameters: the features' weights, then the reward for every step.
        objective: the penalised loss of a decision.
        feature_error: the largest entry of its projected gradient, which is how far a feature's
            mean over a decision is from its regularised target.
    """

    parameters: Floats
    objective: Floats
    feature_error: Floats

    @property
    def weights(self) -> Floats:
        return self.parameters[:, :-1]

    def __len__(self) -> int:
        return len(self.objective)

    def __add__(self, later: "Curve") -> "Curve":
        """This curve, then one that begins where it ends."""
        joined = zip(vars(self).values(), vars(later).values(), strict=True)
        return Curve(*(np.concatenate([early[:-1], late]) for early, late in joined))


@dataclass(frozen=True, eq=False, repr=False)
class EntropyFit:
    """A learned reward, its soft-optimal policy, and the evidence that learning converged."""

    policy: Policy
    curve: Curve
    regularisation: float
    tolerance: float

    @property
    def weights(self) -> Floats:
        """The weights of the MDP's scaled features."""
        return self.curve.weights[-1]

    @property
    def step_reward(self) -> float:
        """A reward for every step, which offsets entropy's bonus for not ending."""
        return float(self.curve.parameters[-1, -1])

    @property
    def feature_error(self) -> float:
        return float(self.curve.feature_error[-1])

    @property
    def iterations(self) -> int:
        return len(self.curve) - 1

    def policy_at(self, iteration: int) -> Policy:
        """The policy after this many iterations; the final one from `iterations` on."""
        parameters = self.curve.parameters[min(iteration, self.iterations)]
        return SoftModel(self.policy.mdp).plan(parameters).policy

    def __repr__(self) -> str:
        named = list(zip(self.policy.mdp.feature_names, self.weights, strict=True))
        weights = ", ".join(f"{name} {weight:.3g}" for name, weight in named[:8])
        return (
            f"{type(self).__name__}({self.iterations} iterations, feature error "
            f"{self.feature_error:.1e}; weights: {weights}{', ...' if len(named) > 8 else ''})"
        )


def max_entropy(
    mdp: MDP, demos: Demos, *, regularisation: float = REGULARISATION, tolerance: float = TOLERANCE
) -> EntropyFit:
    """Learn a reward and a stochastic policy from the successes; failures are ignored.

    Args:
        demos: whole, truncated or partial episodes, or loose pairs.
        regularisation: the precision of a normal prior on each weight, so data outweigh it.
        tolerance: the largest feature error to stop at; see `Curve`.
    """
    learner = Learner.of_successes(mdp, demos, regularisation, tolerance)
    curve = learner.minimise()
    return EntropyFit(learner.policy(curve), curve, regularisation, tolerance)


@dataclass(frozen=True, eq=False)
class Learner:
    """The penalised loss of some choices, and its minimisation by L-BFGS-B."""

    model: SoftModel
    target: Target
    regularisation: float
    tolerance: float

    def __post_init__(self) -> None:
        for name in ("regularisation", "tolerance"):
            if not 0 < getattr(self, name) < np.inf:
                raise InputError(f"{name} is {getattr(self, name)}: give a number above 0")

    @classmethod
    def of_successes(
        cls, mdp: MDP, demos: Demos, regularisation: float, tolerance: float
    ) -> "Learner":
        mdp.check_same(demos.mdp, "the set of demonstrations")
        if demos.failed.all():
            raise InputError(
                "every demonstration is a failure, which shows only what to avoid: "
                "add at least one success"
            )
        return cls(SoftModel(mdp), Target.from_demos(demos.successes), regularisation, tolerance)

    def policy(self, curve: Curve) -> Policy:
        """The policy at the end of a curve."""
        return self.model.plan(curve.parameters[-1]).policy

    def minimise(
        self,
        start: Floats | float = 0.0,
        centre: Floats | float = 0.0,
        box: tuple[Floats | float, Floats | float] = (-np.inf, np.inf),
    ) -> Curve:
        """Minimise with the penalty measured from `centre`, between the limits in `box`."""
        low, high = (np.broadcast_to(limit, self.model.mdp.n_features + 1) for limit in box)
        precision = self.regularisation / self.target.decisions
        rows: list[tuple[Floats, float, float]] = []
        latest: tuple[Floats, float, float]

        def objective(point: Floats) -> tuple[float, Floats]:
            nonlocal latest
            loss, gradient = self.model.loss(point, self.target)
            loss += precision / 2 * np.sum((point - centre) ** 2)
            gradient += precision * (point - centre)
            latest = point.copy(), loss, np.abs(np.clip(gradient, point - high, point - low)).max()
            if not rows:
                rows.append(latest)
            return loss, gradient

        def record(_: Floats) -> None:
            rows.append(latest)
            runtime.progress("Matching the demonstrations")

        bounds, start = optimize.Bounds(low, high), np.clip(start, low, high)
        options = {
            "gtol": self.tolerance,
            "ftol": 0,
            "maxcor": 40,
            "maxls": 50,
            "maxiter": _ITERATIONS,
        }
        with runtime.serial_blas():
            # Where the curvature changes sharply, a stale memory of it can stall the line search.
            for _ in range(_RESTARTS):
                optimize.minimize(
                    objective,
                    start,
                    jac=True,
                    method="L-BFGS-B",
                    bounds=bounds,
                    callback=record,
                    options=options,
                )
                start, _, error = rows[-1]
                if error <= self.tolerance:
                    break
        curve = Curve(*map(np.array, zip(*rows, strict=True)))
        if not curve.feature_error[-1] <= self.tolerance:
            raise ConvergenceError(
                f"the feature error is still {curve.feature_error[-1]:.1e} after {len(curve) - 1} "
                f"iterations, above the tolerance of {self.tolerance:g}: raise the tolerance or "
                "the regularisation"
            )
        return curve
