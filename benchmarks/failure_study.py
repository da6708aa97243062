"""What failures add to maximum causal entropy: python benchmarks/failure_study.py

Each cell is a paired difference from `max_entropy` on the same successes, with its standard error.
Both learners have the same prior, so that only the failures differ.
Values are exact, from the whole start distribution. The defaults were chosen on seeds below 1,000.
"""

import argparse
import time
from functools import cache, partial

import numpy as np

from safelfd.infer.entropy import max_entropy
from safelfd.infer.estimator import REGULARISATION
from safelfd.infer.failure import Repel, Slack, learn_from_failure
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.optimal import plan
from safelfd.planning.soft import soft_policy
from safelfd.worlds.grid import random_grid
from safelfd.worlds.obstacle import obstacle_scenario


@cache
def obstacle(kind):
    """The two rewards, the two agents, and an episode's length."""
    scenario = obstacle_scenario("contrasting" if kind == "mislabelled" else kind)
    rewards = np.array([scenario.expert, scenario.taboo])
    expert, taboo = (soft_policy(scenario.mdp, weights) for weights in rewards)
    return rewards, expert, expert if kind == "mislabelled" else taboo, None


def grid(kind, rng):
    """The same on a random 9 × 9 grid, with weights whose magnitudes sum to 100."""
    mdp = random_grid(rng=rng)
    weights, other = (100 * w / np.abs(w).sum() for w in rng.laplace(size=(2, mdp.n_features)))
    expert = soft_policy(mdp, weights / 10) if kind == "noisy" else plan(mdp, weights).policy
    taboo = other if kind == "unrelated" else -weights
    failing = {"mislabelled": expert, "noisy": expert, "random": Policy.uniform(mdp)}
    return np.array([weights, taboo]), expert, failing.get(kind) or plan(mdp, taboo).policy, 10


def replicate(world, kind, successes, failures, learners, seed):
    """Each learner's value on the expert's and the taboo reward; the expert's own come last."""
    rng = np.random.default_rng(seed)
    rewards, expert, failing, steps = obstacle(kind) if world == "obstacle" else grid(kind, rng)
    demos = simulate(expert, successes, steps, rng=rng)
    demos += simulate(failing, failures, steps, failed=True, rng=rng)
    policies = [learn(expert.mdp, demos).policy for learn in learners]
    return [rewards @ feature_counts(policy) for policy in (*policies, expert)]


def differences(values):
    gains = values[:, 1:-1] - values[:, :1]
    mean, error = gains.mean(axis=0), gains.std(axis=0, ddof=1) / np.sqrt(len(gains))
    return [f"{m:+.1f} ± {e:.1f}" for m, e in zip(mean.ravel(), error.ravel(), strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--paper", action="store_true", help="the paper's method, on one success")
    parser.add_argument("--world", choices=["obstacle", "grid"], help="only this world")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)

    baseline = partial(max_entropy, regularisation=REGULARISATION)

    def study(world, kind, successes, failures, *learners):
        run = partial(replicate, world, kind, successes, failures, (baseline, *learners))
        return np.array([run(seed) for seed in seeds])

    print("World | Kind | Successes | Failures | Expert | max_entropy | Gain | On taboo")
    cases = [
        *(
            ("obstacle", kind, n, 5)
            for kind in ("contrasting", "overlapping", "mislabelled")
            for n in (1, 2, 5, 20)
        ),
        ("obstacle", "complementary", 1, 5),
        ("obstacle", "overlapping", 2, 20),
        ("obstacle", "mislabelled", 1, 1),
        *(("grid", "taboo", n, 5) for n in (1, 5)),
        *(("grid", kind, 1, 5) for kind in ("random", "unrelated", "mislabelled", "noisy")),
    ]
    learn = partial(learn_from_failure, objective=Slack() if options.paper else Repel())
    for case in cases[:12:4] if options.paper else cases:
        if options.world not in (None, case[0]):
            continue
        values = study(*case, learn)
        expert, plain = (f"{values[:, i, 0].mean():.1f}" for i in (-1, 0))
        print(*case, expert, plain, *differences(values), sep=" | ", flush=True)
    if options.paper:
        return

    penalties = None, 1e-4, 1e-3, 1e-2, 1e-1
    print("\nmax_entropy with one success, at a tolerance of 1e-7 and other regularisations")
    print("World", *penalties, sep=" | ")
    for world, kind in ("obstacle", "contrasting"), ("grid", "taboo"):
        if options.world not in (None, world):
            continue
        rivals = (partial(max_entropy, regularisation=p, tolerance=1e-7) for p in penalties)
        print(world, *differences(study(world, kind, 1, 5, *rivals))[::2], sep=" | ", flush=True)
    print(f"\n{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
