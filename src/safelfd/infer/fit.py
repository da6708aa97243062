"""The result of `max_entropy`: a policy, and a table of estimates that is worked out on demand."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from safelfd import runtime
from safelfd.errors import InputError
from safelfd.infer.counterfactual import Counterfactual, Ending, Scenario, compare_scenarios
from safelfd.infer.discount import Profile
from safelfd.infer.estimator import Estimator
from safelfd.infer.held_out import HeldOut, cross_validate
from safelfd.infer.identification import Unidentified, open_weights
from safelfd.infer.intervals import Estimate, Sandwich, cluster_numbers
from safelfd.infer.learner import Curve
from safelfd.infer.likelihood import Point
from safelfd.infer.newton import Maximum
from safelfd.model.arrays import Floats, Ints, Label, floats
from safelfd.model.goals import GoalMDP
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy

#: A feature's name, or `{name: coefficient}` for a weighted sum of weights.
Combination = str | Mapping[str, float]
#: The names under which the two parameters that are not weights of features are listed.
STEP, DISCOUNT = "(every step)", "(discount)"


@dataclass(frozen=True, eq=False, repr=False)
class EntropyFit:
    """A fitted reward and its soft-optimal policy. `print(fit)` shows the estimates.

    Attributes:
        problem: the first of the problems that were fitted, to which `policy` belongs.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.MDP([[[1], [1]]], [[[0], [1]]], [1], 0.9, layout="SAS", feature_names=["car"])
        >>> fit = sl.max_entropy(mdp, sl.Demos.from_pairs(mdp, [(0, 1)] * 90 + [(0, 0)] * 10))
        >>> round(fit.estimates["car"], 3), round(fit.log_likelihood, 2)
        (2.197, -32.51)
        >>> round(fit.counterfactual({"car": 0}).rates["car"].value, 3)
        0.5
    """

    problem: MDP
    path: Curve = field(repr=False)
    estimator: Estimator = field(repr=False)
    maximum: Maximum | None = field(repr=False)
    profile: Profile | None = field(repr=False)

    @classmethod
    def of(cls, problem: MDP, estimator: Estimator) -> "EntropyFit":
        with runtime.serial_blas():
            curve, maximum, profile = estimator.fit()
        return EntropyFit(problem, curve, estimator, maximum, profile)

    @cached_property
    def policy(self) -> Policy:
        """The policy in `problem`. For a map with goals, see `policy_on`."""
        return self._scenario.policy

    def policy_on(self, problem: MDP) -> Policy:
        """The fitted reward's policy in another problem, or for one goal of a map."""
        return self._scenario.changed(problem, {}, {}).policy

    def policy_at(self, iteration: int) -> Policy:
        """The policy after this many iterations; the final one from `iterations` on."""
        if iteration >= self.iterations:
            return self.policy
        return self.estimator.features.plan(self.problem, self.path.parameters[iteration]).policy

    @cached_property
    def curve(self) -> Curve:
        """The evidence that learning converged, with the weights of `problem`'s scaled features."""
        columns, ratio = self.estimator.features.place(self.problem)
        return replace(self.path, parameters=self.path.parameters[:, columns] * ratio)

    @property
    def weights(self) -> Floats:
        """The weights of `problem`'s scaled features."""
        return self.curve.weights[-1]

    @property
    def estimates(self) -> dict[str, float]:
        """Each feature's weight in your own units: what one unit of it adds to the log-odds."""
        features = self.estimator.features
        return {
            str(n): float(x)
            for n, x in zip(features.names, self.path.weights[-1] / features.scale, strict=True)
        }

    @property
    def standard_errors(self) -> dict[str, float]:
        """Those of `estimates`: NaN if the data leave a weight open, and 0 if it was fixed."""
        return {name: self.interval(name).standard_error for name in self.estimates}

    @property
    def covariance(self) -> Floats:
        """That of `estimates`, in their order."""
        size = len(self.estimates)
        return (self._errors.covariance() / np.outer(self._scale, self._scale))[:size, :size]

    @property
    def step_reward(self) -> float:
        """A reward for every step, which offsets entropy's bonus for not ending."""
        return float(self.path.parameters[-1, -1])

    @property
    def discount(self) -> float:
        """The estimated discount, or else `problem`'s."""
        return self.problem.discount if self._discount is None else self._discount

    @property
    def log_likelihood(self) -> float:
        """The sum over the logged choices of their log-probabilities."""
        if self.maximum is None:
            return -self.estimator.plain_loss(self.path.parameters[-1])
        return float(self.maximum.point.log_chance[self.estimator.likelihood.chosen].sum())

    def interval(self, of: Combination, level: float = 0.95) -> Estimate:
        """A weight, or a weighted sum of weights, with its error.

        Args:
            of: a name, or coefficients such as `{"wet": 1, "floor": -1}`.
            level: that of the interval.

        Returns:
            The estimate, whose error is NaN if the data leave it open.

        Raises:
            InputError: for an unknown name, or a fit that has no standard errors.
        """
        gradient = self._gradient(of)
        variance = self._errors.variance(gradient)
        found = variance.around(gradient @ self._parameters, level)
        if of != DISCOUNT or self.profile is None:
            return found
        # The likelihood ratio is scaled by how far clustering widens the model's own variance.
        design = variance.size / self._errors.bread[-1, -1] if variance.size > 0 else 1
        low, high = self.profile.interval(design * variance.quantile(level) ** 2 / 2)
        return replace(found, low=low, high=high)

    def table(self, level: float = 0.95) -> dict[str, Estimate]:
        """Every weight; then `"(every step)"` and `"(discount)"`, where they were estimated."""
        return {name: self.interval(name, level) for name in self._rows}

    def ratio(self, top: Combination, bottom: Combination, level: float = 0.95) -> Estimate:
        """One weight over another, such as minutes over money: the value of time.

        Args:
            top: a name or a weighted sum, as for `interval`.
            bottom: likewise.
            level: that of the interval.

        Returns:
            The estimate with Fieller's interval, which is endless if the bottom may be 0.

        Raises:
            InputError: as `interval` does.
        """
        gradients = self._gradient(top), self._gradient(bottom)
        return self._errors.ratio(*gradients, self._parameters, level)

    @cached_property
    def unidentified(self) -> Unidentified:
        """The weights, and the combinations of them, that the data leave open."""
        return open_weights(self._errors.flat, self._errors.unbounded, self._names, self._scale)

    @cached_property
    def held_out(self) -> HeldOut | None:
        """The five-fold cross-validated score beside a baseline's; None below five choices."""
        likelihood, point = self.estimator.likelihood, self._maximum.point

        def refit(count: Floats) -> Point:
            return self.estimator.finish(likelihood.recounted(point, count), rough=True)[0].point

        with runtime.serial_blas():
            return cross_validate(likelihood, self._cluster, refit)

    @cached_property
    def ending(self) -> Ending | None:
        """How likely the policy is to end an episode, or None where that is not in question."""
        return self._scenario.ending(self.estimator.tasks)

    @cached_property
    def groups(self) -> dict[Label, "EntropyFit"]:
        """A fit of its own for each label in the demonstrations' `demonstrator` column."""
        return {
            name: EntropyFit.of(self.problem, estimator)
            for name, estimator in self.estimator.by_demonstrator().items()
        }

    def differences(self, group: Label, other: Label, level: float = 0.95) -> dict[str, Estimate]:
        """Each row of one group's `table`, less another group's."""
        names, fits = Labels(self.groups), list(self.groups.values())
        a, b = (fits[names.position(name, "demonstrator")] for name in (group, other))
        found = {}
        for name in [row for row in a._rows if row in b._rows]:
            gradient = self._gradient(name)
            variance = a._errors.variance(gradient).plus(b._errors.variance(gradient))
            found[name] = variance.around(gradient @ (a._parameters - b._parameters), level)
        return found

    def counterfactual(
        self,
        weights: Mapping[str, float] | None = None,
        *,
        times: Mapping[str, float] | None = None,
        on: MDP | None = None,
        level: float = 0.95,
    ) -> Counterfactual:
        """The policy and its expected feature counts, with intervals, after a change.

        Args:
            weights: new weights, in your own units, which are then taken as known.
            times: factors on fitted weights, which keep their uncertainty.
            on: another problem, whose features are matched by name.
            level: that of the intervals.

        Returns:
            The new policy, its counts, and how they differ from the fitted policy's.

        Raises:
            InputError: if a feature has no weight, or at discount 1 loops become too cheap.
        """
        before = self._scenario
        if isinstance(on, GoalMDP) and on.name in self.problem.goals:
            before = replace(before, problem=self.problem.goal(on.name))
        after = before.changed(on or self.problem, weights or {}, times or {})
        with runtime.serial_blas():
            return compare_scenarios(before, after, self.estimator.tasks, self._errors, level)

    @property
    def choices(self) -> int:
        """The number of logged choices that were fitted."""
        return sum(demos.n_steps for demos in self.estimator.tasks)

    @property
    def clusters(self) -> int:
        """The number of episodes, loose pairs or demonstrators by which errors are clustered."""
        return int(self._cluster.max()) + 1

    @property
    def regularisation(self) -> float:
        """The precision of the normal prior, where one acted."""
        return self.estimator.settings.precision

    @property
    def tolerance(self) -> float:
        """The feature error that the fit aimed for."""
        return self.estimator.settings.tolerance

    @property
    def feature_error(self) -> float:
        """The largest entry of the penalised loss's gradient at the end, for each decision."""
        return float(self.path.feature_error[-1])

    @property
    def iterations(self) -> int:
        """How many steps the optimiser took."""
        return len(self.path) - 1

    def __repr__(self) -> str:
        named = [f"{name} {value:.3g}" for name, value in self.estimates.items()]
        return (
            f"{type(self).__name__}({self.iterations} iterations, feature error "
            f"{self.feature_error:.1e}; estimates: {Labels(named).preview()})"
        )

    def __str__(self) -> str:
        if self.maximum is None:
            return repr(self)
        lines = [f"{name}: {estimate}" for name, estimate in self.table().items()]
        lines.append(f"Log-likelihood {self.log_likelihood:.2f}.")
        if found := self.held_out:
            lines[-1] += f" Held out, {found.score:.4f} a choice; baseline {found.baseline:.4f}."
        warning = self.ending and self.ending.warning
        return "\n".join(lines + self.unidentified.sentences() + ([warning] if warning else []))

    @property
    def _discount(self) -> float | None:
        return self.maximum.point.discount if self.maximum else None

    @property
    def _names(self) -> Labels:
        return Labels([*self.estimator.features.names, STEP, DISCOUNT])

    @property
    def _rows(self) -> list[str]:
        extra = [STEP] * bool(self._maximum.free[-1]) + [DISCOUNT] * bool(self.profile)
        return [*self.estimates, *extra]

    @property
    def _parameters(self) -> Floats:
        return np.append(self.path.parameters[-1], [self.discount] * bool(self.profile))

    @property
    def _scale(self) -> Floats:
        return np.append(self.estimator.features.scale, [1] * (1 + bool(self.profile)))

    @property
    def _scenario(self) -> Scenario:
        features, jacobian = self.estimator.features, np.eye(len(self._scale))
        return Scenario(self.problem, features, self.path.parameters[-1], jacobian, self._discount)

    @cached_property
    def _cluster(self) -> Ints:
        by_demonstrator = self.estimator.settings.cluster_demonstrators
        return cluster_numbers(self.estimator.likelihood, by_demonstrator)

    @cached_property
    def _errors(self) -> Sandwich:
        found, penalised = self._maximum, self.estimator.settings.regularisation is not None
        return Sandwich(self.estimator.newton, found, self._cluster, penalised)

    @property
    def _maximum(self) -> Maximum:
        if self.maximum is None:
            raise InputError(
                "this fit has no standard errors or held-out score, since failures moved it or it "
                "is past the limit of size: use max_entropy, with fewer features or states"
            )
        return self.maximum

    def _gradient(self, of: Combination) -> Floats:
        terms, names = of if isinstance(of, Mapping) else {of: 1}, self._names[: len(self._scale)]
        gradient = np.zeros(len(names))
        index = [Labels(names).position(name, "feature") for name in terms]
        gradient[index] = floats([*terms.values()], "the coefficients")
        return gradient / self._scale
