"""The discount that the demonstrator plans with, by profile likelihood.

The profile is the least loss over the weights at each discount. It can have several minima and is
often far from a parabola, so it is searched on a grid first, and the interval is read off it.

Few choices can have a maximum at one discount and none at another: if no episode ended, a patient
planner fits ever better as the reward for a step grows. There the weak prior picks the weights.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from safelfd.errors import ConvergenceError
from safelfd.infer.likelihood import Point
from safelfd.infer.newton import Maximum, Newton
from safelfd.model.arrays import Floats
from safelfd.planning.soft import CheapLoops

_GRID = 0.0, 0.3, 0.6, 0.8, 0.9, 0.96, 0.99
#: The highest discount that is tried, unless episodes end or the problem's own is higher.
_HIGHEST = 0.9999
#: Below this discount the profile is interpolated. Weights that only later steps show grow without
#: limit as the discount nears 0, and Newton's method stalls.
_LOWEST = 0.05
_PRECISION = 1e-5


class Profile:
    """Fits at other discounts, each of which starts from the nearest one so far.

    `first` gives small weights, from which a fit that failed starts again.
    """

    def __init__(self, newton: Newton, found: Maximum, first: Callable[[], Point]) -> None:
        self._newton, self._penalty, self._first = newton, found.penalty, first
        problems = [task.demos.mdp for task in newton.likelihood.tasks]
        self.top = min(1.0 if mdp.horizon else max(mdp.discount, _HIGHEST) for mdp in problems)
        self._start: Floats = found.point.parameters
        self._count, self._points = found.point.count, dict[float, Point]()

    def best(self) -> Point:
        """The fit at the most likely discount."""
        grid = [*_GRID, self.top]
        losses = [self._loss(discount) for discount in reversed(grid)][::-1]
        least = int(np.argmin(losses))
        bracket = grid[max(least - 1, 0)], grid[min(least + 1, len(grid) - 1)]
        optimize.minimize_scalar(self._loss, bounds=bracket, options={"xatol": _PRECISION})
        return self._points[min(self._points, key=self._loss)]

    def interval(self, drop: float) -> tuple[float, float]:
        """The least and the greatest discount whose log-likelihood is within `drop` of the best."""
        tried = sorted(self._points)
        limit = min(map(self._loss, tried)) + drop
        inside = np.flatnonzero([self._loss(discount) <= limit for discount in tried])

        def edge(inner: int, outer: int) -> float:
            if not 0 <= outer < len(tried):
                return tried[inner]
            ends = tried[inner], tried[outer]
            return optimize.brentq(lambda d: self._loss(d) - limit, *ends, xtol=10 * _PRECISION)

        return edge(inside[0], inside[0] - 1), edge(inside[-1], inside[-1] + 1)

    def _loss(self, discount: float) -> float:
        if 0 < discount < _LOWEST:
            return float(np.interp(discount, [0, _LOWEST], [self._loss(0), self._loss(_LOWEST)]))
        if (discount := float(discount)) not in self._points:
            # At 0 the features of a state drop out, so that fit is a poor start for others.
            near = min(filter(None, self._points), key=lambda d: abs(d - discount), default=None)
            start = self._start if near is None or discount == 1 else self._points[near].parameters
            try:
                point = self._fit(discount, start, self._penalty)
            except (ConvergenceError, CheapLoops):
                point = self._fit(discount, self._first().parameters, self._newton.ridge)
            self._points[discount] = point
        return self._points[discount].penalised(self._penalty)

    def _fit(self, discount: float, start: Floats, penalty: Floats) -> Point:
        point = self._newton.likelihood.at(start, self._count, discount)
        return self._newton.minimum(point, penalty)
