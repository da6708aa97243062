"""The steps of a fit: a penalised start, the maximum likelihood, and perhaps the discount."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from safelfd.errors import InputError
from safelfd.infer.directions import STRAY, null_directions
from safelfd.infer.discount import Profile
from safelfd.infer.features import Features
from safelfd.infer.learner import Curve, Learner
from safelfd.infer.likelihood import Likelihood, Point
from safelfd.infer.newton import Maximum, Newton
from safelfd.infer.soft_loss import ChoiceShares, SoftModel
from safelfd.model.arrays import Bools, Floats, Label, floats
from safelfd.model.demos import Demos
from safelfd.model.loops import can_end
from safelfd.planning.soft import CheapLoops

REGULARISATION = 0.003
TOLERANCE = 1e-5
#: Second derivatives cost pairs × steps × parameters². Past this they would take minutes.
_MOST_WORK, _MOST_PARAMETERS = 2e10, 1000


@dataclass(frozen=True)
class FitOptions:
    """The options of `max_entropy`."""

    regularisation: float | None = None
    tolerance: float = TOLERANCE
    fixed: Mapping[str, float] = field(default_factory=dict)
    step_reward: float | None = None
    estimate_discount: bool = False
    discounted: bool = False
    cluster_demonstrators: bool = False

    def __post_init__(self) -> None:
        for name in ("regularisation", "tolerance"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise InputError(f"{name} is {value}: give a number above 0")

    @property
    def precision(self) -> float:
        return self.regularisation or REGULARISATION


class Estimator:
    """Fits one reward to some tasks' demonstrations, which are all successes."""

    def __init__(self, features: Features, tasks: Sequence[Demos], settings: FitOptions) -> None:
        self.features, self.tasks, self.settings = features, tasks, settings
        size = len(features.names) + 1
        self.start, self.free = np.zeros(size), np.ones(size, dtype=bool)
        values = floats([*settings.fixed.values(), settings.step_reward or 0], "a fixed weight")
        held = [features.names.position(name, "feature") for name in settings.fixed]
        self.start[[*held, -1]] = values * np.append(features.scale[held], 1)
        self.free[held] = False
        self.free[-1] = settings.step_reward is None and any(can_end(d.mdp) for d in tasks)
        work = sum(demos.mdp.n_pairs * (demos.mdp.horizon or 1) for demos in tasks) * size**2
        self.affordable = work <= _MOST_WORK and size <= _MOST_PARAMETERS

    @cached_property
    def likelihood(self) -> Likelihood:
        if not self.affordable:
            raise InputError(
                f"with {len(self.features.names):,} features on a problem of this size, only a "
                "penalised fit to one task is within the limit: use fewer features or states"
            )
        return Likelihood(self.features, self.tasks, self.settings.discounted)

    @property
    def newton(self) -> Newton:
        return Newton(self.likelihood, self.free, self.settings.precision)

    def fit(self) -> tuple[Curve, Maximum | None, Profile | None]:
        """The path of the fit, its end unless that is past the limit of work, and its profile."""
        settings, demos = self.settings, self.tasks[0]
        # A free reward for a step could stand in for a fixed weight, which would then fix nothing.
        if settings.fixed and self.free[-1] and self.affordable:
            self.free[-1] = self._step_by_features(np.ones_like(self.free), None) is None
        alone = len(self.tasks) == 1 and self.features.names == demos.mdp.feature_names
        if alone and not demos.mdp.loops:
            target = ChoiceShares.from_demos(demos, settings.discounted)
            learner = Learner(self._model, target, settings.precision, settings.tolerance)
            low, high = (np.where(self.free, limit, self.start) for limit in (-np.inf, np.inf))
            curve = learner.minimise(self.start, box=(low, high))
            if not (self.affordable or settings.estimate_discount):
                return curve, None, None
            point = self.likelihood.at(curve.parameters[-1], self.likelihood.count, None)
        else:
            curve, point = self._penalised_by_newton()
        found, profile = self.finish(point)
        if found.point is not point:
            last = curve.parameters[-1], curve.objective[-1], curve.feature_error[-1]
            curve += Curve.of([last, self._row(found.point, found.penalty)])
        found = self._without_step_reward(found)
        curve.parameters[-1] = found.point.parameters
        return curve, found, profile

    def finish(self, point: Point, rough: bool = False) -> tuple[Maximum, Profile | None]:
        """Go on from a penalised fit, or from a fit to nearly the same counts."""
        newton = replace(self.newton, rough=rough)
        found = self._maximum(newton, point)
        if not self.settings.estimate_discount:
            return found, None
        profile = Profile(newton, found, self._first_point)
        return self._maximum(newton, profile.best()), profile

    def by_demonstrator(self) -> dict[Label, "Estimator"]:
        """An estimator for each demonstrator's episodes, in the order of their labels' text."""
        groups: dict[str, tuple[Label, list[Demos]]] = {}
        for demos in self.tasks:
            episodes = defaultdict(list)
            for number, name in enumerate(demos.demonstrator or ()):
                episodes[name].append(number)
            episodes.pop(None, None)
            for name, own in episodes.items():
                groups.setdefault(str(name), (name, []))[1].append(demos[own])
        settings = replace(self.settings, cluster_demonstrators=False)
        ordered = (groups[key] for key in sorted(groups))
        return {name: Estimator(self.features, tasks, settings) for name, tasks in ordered}

    def plain_loss(self, parameters: Floats) -> float:
        """The negative log-likelihood in the one task, with no derivatives beyond the first."""
        target = ChoiceShares.from_demos(self.tasks[0])
        return self._model.loss(parameters, target)[0] * target.decisions

    @property
    def _model(self) -> SoftModel:
        mdp = self.tasks[0].mdp
        return SoftModel(mdp, self.features.place(mdp)[1])

    def _penalised_by_newton(self) -> tuple[Curve, Point]:
        ridge, point = self.newton.ridge, self._first_point()
        rows, steps = [self._row(point, ridge)], self.newton.steps(point, ridge)
        for point in steps:
            rows.append(self._row(point, ridge))
        return Curve.of(rows), point

    def _maximum(self, newton: Newton, point: Point) -> Maximum:
        if self.settings.regularisation is None:
            return newton.maximise(point)
        return Maximum(
            newton.minimum(point, newton.ridge), newton.ridge, newton.ridge[:, :0], self.free
        )

    def _without_step_reward(self, found: Maximum) -> Maximum:
        """The same policy with no reward for a step, if the features can stand in for one.

        Otherwise they would share its effect, and none of them would be identified.
        """
        point, newton = found.point, self.newton
        if not (self.free[-1] and np.linalg.norm(newton.flat(point)[-1]) > STRAY):
            return found
        if (way := self._step_by_features(self.free, point.discount)) is None:
            return found
        parameters = point.parameters
        moved = self.likelihood.at(parameters - way * parameters[-1], point.count, point.discount)
        free = np.append(self.free[:-1], False)
        unbounded = found.unbounded - np.outer(way, found.unbounded[-1])
        return Maximum(moved, found.penalty, unbounded, free)

    def _step_by_features(self, among: Bools, discount: float | None) -> Floats | None:
        """A change that adds 1 to the reward for a step and alters no choice, if there is one."""
        curvature = self.likelihood.everywhere(discount)[np.ix_(among, among)]
        flat = np.eye(len(among))[:, among] @ null_directions(curvature)
        if np.linalg.norm(flat[-1]) < STRAY:
            return None
        return np.append((flat @ flat[-1] / (flat[-1] @ flat[-1]))[:-1], 1)

    def _first_point(self) -> Point:
        """At weights of 0, or where loops need a cost, at the least tried that is enough."""
        costs, count = np.zeros(len(self.free)), self.likelihood.count
        if any(demos.mdp.loops for demos in self.tasks):
            low, high = np.zeros((2, len(costs)))
            for demos in self.tasks:
                step = self.features.reward(demos.mdp, self.start).step
                columns = self.features.place(demos.mdp)[0]
                low[columns] = np.minimum(low[columns], step.min(axis=0))
                high[columns] = np.maximum(high[columns], step.max(axis=0))
            one_sign = self.free & ((low == 0) != (high == 0))
            costs[one_sign] = -1 / (low + high)[one_sign]
        for size in 2.0 ** np.arange(16 if costs.any() else 1):
            with suppress(CheapLoops):
                return self.likelihood.at(self.start + size * costs, count, None)
        raise CheapLoops

    def _row(self, point: Point, penalty: Floats) -> tuple[Floats, float, float]:
        error = np.abs(point.gradient + penalty @ point.parameters)[self.free].max(initial=0)
        decisions = point.count.sum()
        return point.parameters, point.penalised(penalty) / decisions, error / decisions
