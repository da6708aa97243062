"""Penalised maximum causal entropy in one problem, by L-BFGS-B.

    minimise  −Σ_i weight_i · log π_w(a_i | s_i)  +  regularisation / 2 · ‖w − centre‖²

An iteration costs the same for any number of features, and the weights may be held in a box.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from safelfd import runtime
from safelfd.errors import ConvergenceError
from safelfd.infer.soft_loss import ChoiceShares, SoftModel
from safelfd.model.arrays import Floats

_ITERATIONS = 1000
_RESTARTS = 8


@dataclass(frozen=True, eq=False)
class Curve:
    """Learning, one row an iteration; row 0 is the start, with all weights 0 if it can be.

    Attributes:
        parameters: the features' weights, then the reward for every step.
        objective: the penalised loss of a decision.
        feature_error: the largest entry of its projected gradient, which is how far a feature's
            mean over a decision is from its regularised target.
    """

    parameters: Floats
    objective: Floats
    feature_error: Floats

    @classmethod
    def of(cls, rows: list[tuple[Floats, float, float]]) -> "Curve":
        return cls(*map(np.array, zip(*rows, strict=True)))

    @property
    def weights(self) -> Floats:
        return self.parameters[:, :-1]

    def __len__(self) -> int:
        return len(self.objective)

    def __add__(self, later: "Curve") -> "Curve":
        """This curve, then one that begins where it ends."""
        joined = zip(vars(self).values(), vars(later).values(), strict=True)
        return Curve(*(np.concatenate([early[:-1], late]) for early, late in joined))


@dataclass(frozen=True, eq=False)
class Learner:
    """The penalised loss of some choices, and its minimisation by L-BFGS-B."""

    model: SoftModel
    target: ChoiceShares
    regularisation: float
    tolerance: float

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
        curve = Curve.of(rows)
        if not curve.feature_error[-1] <= self.tolerance:
            raise ConvergenceError(
                f"the feature error is still {curve.feature_error[-1]:.1e} after {len(curve) - 1} "
                f"iterations, above the tolerance of {self.tolerance:g}: raise the tolerance or "
                "the regularisation"
            )
        return curve
