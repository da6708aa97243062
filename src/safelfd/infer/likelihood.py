"""The log-likelihood of choices in any number of tasks, with its exact derivatives.

A *situation* is a state in which somebody chose (and its step, with a horizon), and an *option* is
an action that was available there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from safelfd import runtime
from safelfd.infer.features import Features
from safelfd.infer.soft_loss import net_mass, step_weights
from safelfd.model.arrays import Floats, Ints, ranges
from safelfd.model.demos import Demos
from safelfd.model.loops import can_end, ending_pairs
from safelfd.model.policy import Policy
from safelfd.planning.soft import SoftPlan, SoftPlanner
from safelfd.planning.soft_derivatives import Reward, differentiate


@dataclass(frozen=True, eq=False)
class Point:
    """The likelihood at some parameters. Derivatives in an estimated discount come last.

    Attributes:
        count: how often each option was chosen.
        expected: how often the policy would have chosen it.
        scores: the gradient of each option's `log_chance`.
        hessian: that of the `loss`.
    """

    parameters: Floats
    discount: float | None
    count: Floats
    log_chance: Floats
    expected: Floats
    scores: Floats
    hessian: Floats

    @property
    def loss(self) -> float:
        """The negative log-likelihood."""
        return float(-self.count @ self.log_chance)

    def penalised(self, penalty: Floats) -> float:
        """The loss under a normal prior with this precision matrix."""
        return self.loss + float(self.parameters @ penalty @ self.parameters) / 2

    @property
    def gradient(self) -> Floats:
        return -self.count @ self.scores

    @cached_property
    def information(self) -> Floats:
        """Fisher's information: the Hessian's expectation, which is never indefinite."""
        return self.scores.T @ (self.scores * self.expected[:, None])


@dataclass(eq=False)
class TaskOptions:
    """One problem's part of the options, numbered as in `Demos.decision`, and its last values."""

    demos: Demos
    options: Ints
    rows: slice
    ends: bool
    values: Floats | None = field(default=None, repr=False)


class Likelihood:
    """The choices of some tasks, each given as its demonstrations.

    Attributes:
        begin: situation i has the options from `begin[i]` up to `begin[i + 1]`.
        situation, action: of each option. Actions are matched by label.
        chosen, weight, episode: of each logged step: its option, its weight and its episode.
        count: the weighted number of times that each option was chosen.
    """

    def __init__(self, features: Features, tasks: Sequence[Demos], discounted: bool) -> None:
        self.features, self.discounted = features, discounted
        self.tasks: list[TaskOptions] = []
        sizes, chosen, episode, action = [], [], [], []
        actions: dict[str, int] = {}
        rows = episodes = 0
        for demos in tasks:
            mdp = demos.mdp
            when = demos.step if mdp.horizon else 0
            step, state = np.divmod(np.unique(when * mdp.n_states + demos.state), mdp.n_states)
            low, high = (step * mdp.n_pairs + mdp.offsets[s] for s in (state, state + 1))
            options = ranges(low, high)
            self.tasks.append(
                TaskOptions(demos, options, slice(rows, rows + len(options)), can_end(mdp))
            )
            shared = np.array([actions.setdefault(a, len(actions)) for a in mdp.actions.positions])
            sizes.append(high - low)
            chosen.append(rows + np.searchsorted(options, demos.decision))
            episode.append(episodes + demos.episode)
            action.append(shared[mdp.pair_action[options % mdp.n_pairs]])
            rows, episodes = rows + len(options), episodes + len(demos)
        size, self.chosen, self.episode, self.action = map(
            np.concatenate, (sizes, chosen, episode, action)
        )
        self.begin, self.situation = np.cumsum(size) - size, np.repeat(np.arange(len(size)), size)
        self.weight = np.concatenate([step_weights(demos, discounted) for demos in tasks])
        self.count = self.counted(self.weight)

    def counted(self, weight: Floats) -> Floats:
        """The sum for each option of a weight for each logged step."""
        return np.bincount(self.chosen, weight, len(self.situation)).astype(float)

    def totals(self, per_option: Floats) -> Floats:
        """For each option, the sum over its situation."""
        return np.add.reduceat(per_option, self.begin)[self.situation]

    def log_softmax(self, values: Floats) -> Floats:
        """Log-probabilities of the options, from their values."""
        values = values - np.maximum.reduceat(values, self.begin)[self.situation]
        return values - np.log(self.totals(np.exp(values)))

    def at(
        self, parameters: Floats, count: Floats, discount: float | None, in_discount: bool = False
    ) -> Point:
        """Solve every task. A `discount` stands in for each problem's own."""
        width = len(parameters) + in_discount
        values, scores = np.empty(len(count)), np.zeros((len(count), width))
        hessian = np.zeros((width, width))
        for task in self.tasks:
            runtime.progress("Matching the demonstrations")
            mdp, own = task.demos.mdp, count[task.rows]
            planner, reward, plan = self.solve(task, parameters, discount)
            mass = net_mass(mdp, task.options, own, planner.discount)
            found = differentiate(planner, plan, reward, mass, (task.options, own), in_discount)
            columns = np.append(self.features.place(mdp)[0], [width - 1] * in_discount).astype(int)
            scores[task.rows, columns] = found.scores
            hessian[np.ix_(columns, columns)] += found.hessian
            values[task.rows] = _option_values(planner, plan, reward, task.options)
        log_chance = self.log_softmax(values)
        expected = self.totals(count) * np.exp(log_chance)
        return Point(parameters, discount, count, log_chance, expected, scores, hessian)

    def everywhere(self, discount: float | None) -> Floats:
        """A matrix whose null directions change no choice in any state, whether seen or not.

        Such a change of reward has no advantage under any policy, so a random one shows it.
        """
        size, nothing = len(self.features.names) + 1, (np.zeros(0, int), np.zeros(0))
        total = np.zeros((size, size))
        for mdp in (task.demos.mdp for task in self.tasks):
            mass = np.ones((mdp.horizon + 1 if mdp.horizon else 1, mdp.n_states))
            random = np.tile(Policy.uniform(mdp).at(0), (mdp.horizon or 1, 1))
            if mdp.loops:  # Wholly random actions may take too long to end.
                random = 0.2 * random + 0.8 * np.bincount(ending_pairs(mdp), minlength=mdp.n_pairs)
            plan, reward = SoftPlan(mdp, mass, random), self.features.reward(mdp, total[0])
            found = differentiate(SoftPlanner(mdp, discount), plan, reward, mass, nothing)
            total[np.ix_(*[self.features.place(mdp)[0]] * 2)] += found.hessian
        return total

    def recounted(self, point: Point, count: Floats) -> Point:
        """The same parameters on other counts, with the information standing in for the Hessian."""
        point = replace(point, count=count, expected=self.totals(count) * np.exp(point.log_chance))
        return replace(point, hessian=point.information)

    def solve(
        self, task: TaskOptions, parameters: Floats, discount: float | None
    ) -> tuple[SoftPlanner, Reward, SoftPlan]:
        """One task's plan, found from its last one."""
        mdp = task.demos.mdp
        planner, reward = SoftPlanner(mdp, discount), self.features.reward(mdp, parameters)
        if not task.ends:  # A constant changes no choice, and small values round less.
            reward = reward._replace(step=reward.step - reward.step[task.demos.pair[0]])
        plan = planner.solve(reward.features(planner) @ reward.weights, task.values)
        task.values = None if mdp.horizon else plan.state_values[0].copy()
        return planner, reward, plan


def _option_values(planner: SoftPlanner, plan: SoftPlan, reward: Reward, options: Ints) -> Floats:
    """Q of each option. The plan's own probabilities have a floor, so their logarithms do too."""
    mdp, moves = planner.mdp, planner.mdp.transitions
    step, pair = np.divmod(options, mdp.n_pairs)
    begin, end = moves.indptr[pair], moves.indptr[pair + 1]
    entry, option = ranges(begin, end), np.repeat(np.arange(len(pair)), end - begin)
    arrived = moves.indices[entry]
    later = plan.state_values.take(((step + bool(mdp.horizon)) * mdp.n_states)[option] + arrived)
    later += (reward.arrival @ reward.weights)[arrived]
    onward = np.bincount(option, moves.data[entry] * later, len(pair))
    return (reward.step @ reward.weights)[pair] + planner.discount * onward
