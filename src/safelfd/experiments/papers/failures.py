"""Shiarlis et al.'s figure 1: the apprentice's value on both rewards, by iteration.

The paper gives no sizes, weights or replicate count. Values here are exact, over all starts.
"""

import numpy as np

from safelfd.experiments.papers.study import Place, Study, observed
from safelfd.experiments.runner import Record
from safelfd.infer.entropy import max_entropy
from safelfd.infer.failure import Slack, learn_from_failure
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.soft import soft_policy
from safelfd.worlds.obstacle import obstacle_scenario

_ITERATIONS = (0, 1, 2, 4, 8, 16, 32, 64, 128)
_SUCCESSES, _FAILURES = (1, 20), 5
_REWARDS, _BASELINE = ("Expert's reward", "Taboo reward"), "Failures ignored"


def _measure(name: str, successes: int) -> str:
    return f"{name}, {successes} success{'es' * (successes > 1)}"


def _trial(seed: list[int], successes: int) -> Record:
    scenario, rng = obstacle_scenario("contrasting"), np.random.default_rng(seed)
    mdp, rewards = scenario.mdp, np.array([scenario.expert, scenario.taboo])
    expert, taboo = (soft_policy(mdp, weights) for weights in rewards)
    demos = simulate(expert, successes, rng=rng) + simulate(taboo, _FAILURES, failed=True, rng=rng)
    fits = {
        _BASELINE: max_entropy(mdp, demos, regularisation=0.003, discounted=True),
        "The paper's method": learn_from_failure(mdp, demos, Slack(), discounted=True),
        "Our default": learn_from_failure(mdp, demos, discounted=True),
    }

    def earned(policy: Policy) -> dict[str, float]:
        return dict(zip(_REWARDS, rewards @ feature_counts(policy), strict=True))

    values: dict[Place, float] = {}
    final, ideal = {name: earned(fit.policy) for name, fit in fits.items()}, earned(expert)
    for name, fit in fits.items():
        for step in _ITERATIONS:
            now = earned(fit.policy_at(step)) if step < fit.iterations else final[name]
            values |= {Place(_measure(r, successes), name, step): now[r] for r in _REWARDS}
        for reward, value in final[name].items():
            values[Place(_measure(f"{reward} at the end", successes), name)] = value
            if name != _BASELINE:
                gain = value - final[_BASELINE][reward]
                values[Place(_measure(f"{reward}, paired change", successes), name)] = gain
        values[Place(_measure("Iterations", successes), name)] = fit.iterations
    for reward, value in ideal.items():
        values |= {Place(_measure(reward, successes), "Expert", i): value for i in _ITERATIONS}
    return observed(values)


FAILURES = Study(
    "Learning from failure",
    _trial,
    60,
    {"successes": _SUCCESSES},
    tuple(_measure(reward, count) for count in _SUCCESSES for reward in _REWARDS),
    x_label="Iteration",
    logarithmic="x",
)
