"""What counted dynamics and estimated features add to the error of a fit (Murphy and Topel, 1985).

An error in a pair's outcomes or features acts, to first order, as an error in its reward. The
likelihood's gradient moves with that reward by the pair's expected scores, carried through the
policy. These errors are uncorrelated with the choices' scores, even if both come from one log.
"""

import numpy as np

from safelfd.infer.likelihood import Likelihood, Point, TaskOptions
from safelfd.model.arrays import Floats
from safelfd.model.goals import GoalMDP
from safelfd.model.mdp import MDP
from safelfd.planning.soft_derivatives import carried_forward


def gradient_covariance(likelihood: Likelihood, point: Point) -> Floats:
    """The covariance that the problems' own sampling errors give the gradient of the loss."""
    width = point.scores.shape[1]
    effects: dict[MDP, tuple[Floats, Floats]] = {}
    for task in likelihood.tasks:
        if not (mdp := task.demos.mdp).estimated:
            continue
        whole, kept = mdp, np.ones(mdp.n_pairs, dtype=bool)
        if isinstance(mdp, GoalMDP):  # Its counts are those of every other goal on the map.
            whole, kept = mdp.map, mdp.kept
        blank = np.zeros((whole.n_pairs, width)), np.zeros((len(whole.outcomes.pair), width))
        by_reward, by_count = effects.setdefault(whole, blank)
        of_reward, of_count = _effects(likelihood, task, point)
        by_reward[kept] += of_reward
        by_count[kept[whole.outcomes.pair]] += of_count
    total = np.zeros((width, width))
    for mdp, (by_reward, by_count) in effects.items():
        own = np.asarray(mdp.outcomes.count)
        if mdp.sharing is not None:
            own = np.maximum(own - mdp.sharing.counts.sum(axis=1), 0)
            by_source = mdp.sharing.counts.T @ by_count
            total += by_source.T @ (by_source / mdp.sharing.seen[:, None])
        total += by_count.T @ (by_count * own[:, None])
        variance = mdp.reward_variance(likelihood.features.weights(mdp, point.parameters))
        total += by_reward.T @ (by_reward * variance[:, None])
    return total


def _effects(likelihood: Likelihood, task: TaskOptions, point: Point) -> tuple[Floats, Floats]:
    """The gradient's derivatives in each pair's reward, and in each outcome's count."""
    mdp = task.demos.mdp
    planner, reward, plan = likelihood.solve(task, point.parameters, point.discount)
    outcomes = mdp.outcomes
    seeds = point.scores[task.rows] * point.expected[task.rows, None]
    width, own = seeds.shape[1], np.zeros(len(outcomes.pair))
    if mdp.deviations is not None:
        own = mdp.deviations @ likelihood.features.weights(mdp, point.parameters)
    by_reward, by_count = np.zeros((mdp.n_pairs, width)), np.zeros((len(own), width))
    for step, effect in enumerate(carried_forward(planner, plan, task.options, seeds)):
        later = plan.state_values[step + bool(mdp.horizon)] + reward.arrival @ reward.weights
        value = own + planner.discount * later[outcomes.next_state] * ~outcomes.terminated
        value -= outcomes.expected(value)[outcomes.pair]
        by_reward += effect
        by_count += effect[outcomes.pair] * value[:, None]
    return by_reward, by_count / np.maximum(mdp.seen, 1)[outcomes.pair, None]
