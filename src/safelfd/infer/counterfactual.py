"""What the fitted demonstrator would do under other weights, or in another problem.

Expected feature counts are the gradient of the soft value in the weights, so their own gradient is
its Hessian, and the delta method gives their intervals with no further solve.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from safelfd.errors import InputError
from safelfd.infer.features import Features
from safelfd.infer.intervals import Estimate, Sandwich
from safelfd.model.arrays import Bools, Floats, floats
from safelfd.model.demos import Demos
from safelfd.model.goals import GoalMDP
from safelfd.model.labels import Labels
from safelfd.model.loops import can_end
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.soft import SoftPlanner
from safelfd.planning.soft_derivatives import differentiate

#: An episode is given ten times as long to end as the longest demonstration, or as this many steps.
_SHORTEST_WAIT = 100


@dataclass(frozen=True)
class Ending:
    """The `chance` that an episode ends within about `steps` steps."""

    chance: float
    steps: int

    @property
    def warning(self) -> str | None:
        """A sentence if most episodes do not end."""
        if self.chance >= 0.5:
            return None
        return (
            f"The policy practically never ends: {self.chance:.0%} of its episodes do within "
            f"about {self.steps:,} steps, because loops cost less than ending is worth."
        )


@dataclass(frozen=True, eq=False)
class Scenario:
    """A problem and a reward. `jacobian` is each parameter's derivative in the fitted one."""

    problem: MDP
    features: Features
    parameters: Floats
    jacobian: Floats
    discount: float | None

    def changed(
        self, problem: MDP, weights: Mapping[str, float], times: Mapping[str, float]
    ) -> "Scenario":
        """With some weights set, in the user's units, and some multiplied."""
        known = self.features
        new = [name for name in problem.feature_names if name not in known.names]
        if missing := [name for name in new if name not in weights]:
            raise InputError(
                f"the demonstrations say nothing of {Labels(missing).preview()}, which the new "
                "problem has: set a weight for each, with --set NAME=VALUE or weights={...}"
            )
        if both := set(weights) & set(times):
            raise InputError(f"{min(both)!r} is both set and multiplied: keep one")
        sizes = [problem.feature_scale[problem.feature_names.index(name)] for name in new]
        features = Features(Labels([*known.names, *new]), np.append(known.scale, sizes))
        parameters = np.insert(self.parameters, -1, np.zeros(len(new)))
        jacobian = np.insert(self.jacobian, [len(known.names)] * len(new), 0, axis=0)
        for name, value in zip(weights, floats([*weights.values()], "weights"), strict=True):
            k = features.names.position(name, "feature")
            parameters[k], jacobian[k] = value * features.scale[k], 0
        for name, factor in zip(times, floats([*times.values()], "times"), strict=True):
            k = features.names.position(name, "feature")
            parameters[k], jacobian[k] = factor * parameters[k], factor * jacobian[k]
        return Scenario(problem, features, parameters, jacobian, self.discount)

    @property
    def policy(self) -> Policy:
        return self.features.plan(self.problem, self.parameters, self.discount).policy

    def trips(self, tasks: Sequence[Demos]) -> list[tuple[MDP, Floats]]:
        """Problems with their starts, which sum to 1 in all. On a map, the demonstrated trips."""
        problem = self.problem
        if not problem.goals:
            return [(problem, problem.start)]
        named = [(d.mdp.name, d) for d in tasks if isinstance(d.mdp, GoalMDP)]
        shown = [(name, demos) for name, demos in named if name in problem.goals]
        if not shown:
            goals = map(problem.goal, problem.goals)
            return [(goal, goal.start / len(problem.goals)) for goal in goals]
        trips, total = [], sum(len(demos) for _, demos in shown)
        for name, demos in shown:
            goal, origins = problem.goal(name), demos.state[demos.offsets[:-1]]
            index = [problem.states.position(demos.mdp.states[s], "origin") for s in origins]
            if cut := [problem.states[state] for state in index if goal.terminal[state]]:
                raise InputError(
                    f"a trip from state {cut[0]!r} can no longer reach goal {name!r}: keep a "
                    "way open, or remove that goal"
                )
            trips.append((goal, np.bincount(index, minlength=problem.n_states) / total))
        return trips

    def ending(self, tasks: Sequence[Demos]) -> Ending | None:
        """None if no episode can end, or every one does at the horizon."""
        trips = self.trips(tasks)
        if self.problem.horizon or not any(can_end(mdp) for mdp, _ in trips):
            return None
        steps, left = 10 * max(_SHORTEST_WAIT, *(int(d.step.max()) + 1 for d in tasks)), 0.0
        for mdp, start in trips:
            plan = self.features.plan(mdp, self.parameters, self.discount)
            # Stopping the clock with chance 1 / steps at each step is a discount.
            left += SoftPlanner(mdp, 1 - 1 / steps).visits(plan, start[None])[1].sum() / steps
        return Ending(float(np.clip(1 - left, 0, 1)), steps)


class _Counts(NamedTuple):
    """Counts of the features and of steps in the user's units, with their gradients in the fit."""

    values: Floats
    gradients: Floats
    visits: Floats
    one_sign: Bools


@dataclass(frozen=True, eq=False)
class Counterfactual:
    """Expected behaviour in an episode, discounted as the policy discounts, in your own units.

    Attributes:
        counts: each feature's sum.
        changes: that sum less the fitted policy's in the fitted problem.
        rates: each feature's mean for a step.
        steps: the number of decisions.
        visits: to each of the problem's states, such as the flow on each link.
        ending: how likely an episode is to end, or None where that is not in question.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.MDP([[[1], [1]]], [[[0], [1]]], [1], 0.9, layout="SAS", feature_names=["car"])
        >>> fit = sl.max_entropy(mdp, sl.Demos.from_pairs(mdp, [(0, 1)] * 90 + [(0, 0)] * 10))
        >>> round(fit.counterfactual(times={"car": 0.5}).rates["car"].value, 3)
        0.75
    """

    counts: dict[str, Estimate]
    changes: dict[str, Estimate]
    rates: dict[str, Estimate]
    steps: Estimate
    visits: Floats = field(repr=False)
    ending: Ending | None
    _scenario: Scenario = field(repr=False)

    @cached_property
    def policy(self) -> Policy:
        """The new policy. On a map with goals, ask for `on=problem.goal(name)`."""
        return self._scenario.policy

    def __str__(self) -> str:
        lines = [
            f"{name}: {self.counts[name]}; change {self.changes[name]}" for name in self.counts
        ]
        warning = self.ending and self.ending.warning
        return "\n".join([*lines, f"steps: {self.steps}", *([warning] if warning else [])])


def compare_scenarios(
    before: Scenario, after: Scenario, tasks: Sequence[Demos], errors: Sandwich, level: float
) -> Counterfactual:
    """What happens `after`, and how that differs from `before`."""
    old, new = _counts(before, tasks), _counts(after, tasks)
    added = [len(before.features.names)] * (len(new.values) - len(old.values))
    old_values, old_gradients = (np.insert(part, added, 0, axis=0) for part in old[:2])

    def estimate(value: float, gradient: Floats, one_sign: bool = False) -> Estimate:
        plain = errors.variance(gradient).around(value, level)
        if not (one_sign and value):
            return plain
        # On the log scale the interval keeps the count's sign, and follows its skew.
        factor = np.exp(min((plain.high - value) / abs(value), 50))
        return Estimate(
            plain.value, plain.standard_error, *sorted([value / factor, value * factor])
        )

    counts, changes, rates = {}, {}, {}
    steps, by_steps = new.values[-1], new.gradients[-1]
    for k, name in enumerate(map(str, after.features.names)):
        value, gradient, one_sign = new.values[k], new.gradients[k], new.one_sign[k]
        counts[name] = estimate(value, gradient, one_sign)
        changes[name] = estimate(value - old_values[k], gradient - old_gradients[k])
        rates[name] = estimate(
            value / steps, (gradient - value / steps * by_steps) / steps, one_sign
        )
    length = estimate(steps, by_steps, True)
    return Counterfactual(counts, changes, rates, length, new.visits, after.ending(tasks), after)


def _counts(scenario: Scenario, tasks: Sequence[Demos]) -> _Counts:
    features, size, width = scenario.features, len(scenario.parameters), len(scenario.jacobian)
    values, hessian, signs = np.zeros(size), np.zeros((width, width)), np.zeros((2, size), bool)
    visits, nothing = np.zeros(scenario.problem.n_states), (np.zeros(0, int), np.zeros(0))
    for mdp, start in scenario.trips(tasks):
        planner, own = SoftPlanner(mdp, scenario.discount), features.place(mdp)[0]
        reward = features.reward(mdp, scenario.parameters)
        plan = planner.solve(reward.features(planner) @ reward.weights)
        mass = np.zeros_like(plan.state_values)
        mass[0] = start
        found = differentiate(planner, plan, reward, mass, nothing, width > size)
        columns = np.append(own, np.arange(size, width))
        values[own] += found.counts + start @ reward.arrival
        hessian[np.ix_(columns, columns)] += found.hessian
        signs[:, own] |= [(side * reward.features(planner) > 0).any(axis=0) for side in (1, -1)]
        visits += found.visits
    scale = np.append(features.scale, 1)
    # A count that no choice changes has a gradient of rounding errors, in no direction.
    hessian[np.abs(hessian) < 1e-12 * max(1, np.abs(hessian).max())] = 0
    gradients = scale[:, None] * hessian[:size] @ scenario.jacobian
    return _Counts(scale * values, gradients, visits, ~(signs[0] & signs[1]))
