"""Maximum likelihood by Newton's method, and the directions in which there is no one maximum.

A direction is *flat* if it changes no probability in any situation that was seen: the weights are
not identified. It is *unbounded* if it changes only options that nobody took and that the fit rules
out: the likelihood rises for ever along it (separation; Albert and Anderson, 1984). A weak
normal prior keeps finite the weights that have a part in those two kinds, and acts on no others.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from safelfd.errors import ConvergenceError
from safelfd.infer.directions import beyond, complement, null_directions
from safelfd.infer.likelihood import Likelihood, Point
from safelfd.model.arrays import Bools, Floats
from safelfd.planning.soft import CheapLoops

_ITERATIONS, _HALVINGS = 100, 30
#: Newton's decrement at which to stop: the squared distance to the maximum, in standard errors.
_DECREMENT = 1e-9
#: An option that the fit expects to be taken less often than this, in all the data, is ruled out.
_NEVER = 1e-7
#: A change of log-odds whose square is negligible in a mean score.
_SMALL_CHANGE = 0.05
#: Along an exponential tail a Newton step gains 1 − 1/e of the decrement, and on a parabola half.
_TAIL = 0.58


@dataclass(frozen=True, eq=False)
class Maximum:
    """A fit of the `free` parameters.

    `penalty` is the precision matrix of the prior that acted, and `unbounded` has
    columns for the directions in which the likelihood rises for ever.
    """

    point: Point
    penalty: Floats
    unbounded: Floats
    free: Bools


@dataclass(frozen=True, eq=False)
class Newton:
    """Fits the `free` parameters. `regularisation` is the precision of the weak prior.

    If `rough`, a last small step is extrapolated and not solved, which is enough for predictions.
    """

    likelihood: Likelihood
    free: Bools
    regularisation: float
    rough: bool = False

    @property
    def ridge(self) -> Floats:
        """The prior on every free parameter."""
        return self.regularisation * np.diag(self.free.astype(float))

    def maximise(self, penalised: Point) -> Maximum:
        """From a fit under `ridge`, or near one, to the maximum of the likelihood."""
        point, axes = penalised, np.eye(len(self.free))[:, self.free]
        flat = self.flat(penalised)
        try:
            for point in self.steps(penalised, 0 * self.ridge):
                if self._separated(point):
                    raise ConvergenceError
            left = self.flat(point, (point.expected > _NEVER) | (point.count > 0))
        except ConvergenceError:
            left = axes
        unbounded = beyond(flat, left)
        penalty = self.regularisation * flat @ flat.T + self.ridge * unbounded.any(axis=1)
        if left is axes:
            penalty = self.ridge
        if unbounded.size or left is axes:
            point = self.minimum(penalised, penalty)
        return Maximum(point, penalty, unbounded, self.free)

    def minimum(self, point: Point, penalty: Floats) -> Point:
        """The end of `steps`."""
        return deque(chain([point], self.steps(point, penalty)), maxlen=1)[0]

    def steps(self, point: Point, penalty: Floats) -> Iterator[Point]:
        """Each iterate after `point`, in minimising the loss plus θ · penalty · θ / 2."""
        for _ in range(_ITERATIONS):
            gradient = point.gradient + penalty @ point.parameters
            curvatures = point.hessian + penalty, point.information + penalty
            step = -inverse(*curvatures, self._movable(point, penalty)) @ gradient
            decrement = float(-gradient @ step)
            if decrement <= _DECREMENT:
                return
            if self.rough and np.abs(change := point.scores @ step).max() < _SMALL_CHANGE:
                log_chance = self.likelihood.log_softmax(point.log_chance + change)
                yield replace(point, parameters=point.parameters + step, log_chance=log_chance)
                return
            yield (point := self._search(point, penalty, step, decrement))
        raise ConvergenceError(
            f"the fit did not converge in {_ITERATIONS} iterations: raise the regularisation"
        )

    def flat(self, point: Point, among: Bools | None = None) -> Floats:
        """Directions that change no odds between the options of a situation, or those `among`."""
        likelihood, width = self.likelihood, point.scores.shape[1]
        seen = likelihood.totals(point.count) > 0
        kept = (seen if among is None else seen & among)[:, None].astype(float)
        free = np.append(self.free, [True] * (width - len(self.free))).astype(bool)
        scores = point.scores * kept
        sums, sizes = (np.add.reduceat(part, likelihood.begin) for part in (scores, kept))
        scores -= kept * (sums / np.maximum(sizes, 1)).take(likelihood.situation, axis=0)
        return np.eye(width)[:, free] @ null_directions((scores.T @ scores)[np.ix_(free, free)])

    def _movable(self, point: Point, penalty: Floats) -> Floats:
        """The free directions, less those that neither the data nor the penalty speak of."""
        flat = self.flat(point)
        sizes, directions = np.linalg.eigh(flat.T @ penalty @ flat)
        return complement(flat @ directions[:, sizes < 1e-6 * self.regularisation], self.free)

    def _search(self, point: Point, penalty: Floats, step: Floats, decrement: float) -> Point:
        cost = point.penalised(penalty)

        def attempt(length: float) -> tuple[float, Point]:
            try:
                moved = point.parameters + length * step
                trial = self.likelihood.at(moved, point.count, point.discount)
            except (CheapLoops, ConvergenceError):
                return -np.inf, point
            return cost - trial.penalised(penalty), trial

        # Where the likelihood is nearly linear, a whole step overshoots by orders of magnitude.
        reach = max(10, -2 * point.log_chance.min()) / max(np.abs(point.scores @ step).max(), 1)
        length, noise = min(1.0, reach), 1e-11 * (1 + cost)
        for _ in range(_HALVINGS):
            gain, best = attempt(length)
            if gain >= 1e-4 * length * decrement - noise:
                break
            length /= 2
        else:
            raise ConvergenceError("the fit stalled before it converged: raise the regularisation")
        if length == 1 and gain > _TAIL * decrement + noise:
            while length < 16 and (further := attempt(2 * length))[0] > gain + noise:
                (gain, best), length = further, 2 * length
        return best

    def _separated(self, point: Point) -> bool:
        """Whether every choice beats each other option, so that larger weights fit ever better."""
        likelihood = self.likelihood
        order = np.lexsort((-point.log_chance, likelihood.situation))
        best = order[likelihood.begin][likelihood.situation]
        alike = np.abs(point.scores - point.scores[best]).max(axis=1) < 1e-9
        worse = point.log_chance < point.log_chance[best] - 1e-6
        return bool((alike | (worse & (point.count == 0)) | (point.expected == 0)).all())


def inverse(hessian: Floats, information: Floats, basis: Floats) -> Floats:
    """The Hessian's inverse within a subspace, or where it is indefinite, the information's."""
    size = np.sqrt(np.maximum(np.einsum("ij,ij->j", basis, information @ basis), 1e-200))
    for matrix in (hessian, information):
        sizes, directions = np.linalg.eigh((basis / size).T @ matrix @ (basis / size))
        if sizes.min(initial=1) > 0:
            break
    directions = (basis / size) @ directions
    return directions / np.maximum(sizes, 1e-15) @ directions.T
