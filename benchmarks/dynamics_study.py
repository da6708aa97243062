"""How often the default bound covers the loss in the true world, when the dynamics are counted.

    python benchmarks/dynamics_study.py --worlds 400

Each world has a random reward and three demonstrations by an agent who is optimal on the true
dynamics. Every pair is then logged a fixed number of times. The learned policy is judged by the
default bound. `ignoring` takes the counted frequencies as the truth, in the policy and its bound.
"""

import argparse
import time

import numpy as np

from safelfd.bounds.bound import DEFAULT_RISK, bound, bound_loss
from safelfd.model.arrays import offsets_of
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.rows import TransitionRows
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import evaluate, feature_counts
from safelfd.planning.optimal import plan
from safelfd.posterior.sampling import sample_rewards
from safelfd.sampler.target import uniform_weights
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import random_grid

FAMILIES = {"grid": random_grid, "graph": random_graph}
#: Steps for each pair, the share of the pairs that go unseen, and whether those keep a row.
LOGS = {
    "3": (3, 0.0, True),
    "10": (10, 0.0, True),
    "100": (100, 0.0, True),
    "unseen": (10, 0.2, True),
    "no-rows": (10, 0.2, False),
}
ROUNDING = 1e-9


def logged(world, demos, log, rng):
    """The world as a log of it shows it."""
    steps, unseen_share, keep_rows = LOGS[log]
    outcomes = world.outcomes
    chances = np.split(outcomes.probability, offsets_of(outcomes.pair, world.n_pairs)[1:-1])
    unseen = rng.random(world.n_pairs) < unseen_share
    if (
        not keep_rows
    ):  # A pair with no row cannot be demonstrated, and a state with none is terminal.
        unseen[demos.pair] = False
        unseen &= (world.by_state @ ~unseen)[world.pair_state] > 0
    count = np.concatenate([rng.multinomial(steps, row) for row in chances])
    count[unseen[outcomes.pair]] = 0
    kept = keep_rows | (count > 0)
    pair = outcomes.pair[kept]
    rows = TransitionRows(
        world.pair_state[pair],
        world.pair_action[pair],
        outcomes.next_state[kept],
        count[kept],
        outcomes.terminated[kept],
        world.n_states,
        world.n_actions,
        counted=True,
    )
    return MDP(rows, world.step_features[world.offsets[:-1]], world.start, world.discount)


def trial(family, log, seed):
    """The bound and the true loss by default, and when ignoring the uncertainty."""
    rng = np.random.default_rng(seed)
    world = FAMILIES[family](rng=rng)
    weights = uniform_weights(1, world.n_features, rng)[0]
    best = plan(world, weights)
    shown = simulate(best.policy, 3, 30, rng=rng)
    mdp = logged(world, shown, log, rng)
    runs = zip(shown.state.reshape(3, -1), shown.action.reshape(3, -1), strict=True)
    posterior = sample_rewards(mdp, Demos.from_episodes(mdp, runs), rng=seed)
    greedy = plan(mdp, posterior.mean_weights).policy
    counts = feature_counts(greedy)

    def loss_on_frequencies(draws):
        return np.maximum(draws.extras["optimal_value"] - draws.weights @ counts, 0)

    def true_loss(policy):
        return best.value - evaluate(Policy.from_table(world, policy.table()), weights)

    ignoring = bound_loss(
        loss_on_frequencies, posterior.stream, DEFAULT_RISK, 0.95, posterior.effective_draws
    )
    return [
        (bound(posterior.policy, posterior).value, true_loss(posterior.policy)),
        (ignoring.value, true_loss(greedy)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worlds", type=int, default=400)
    parser.add_argument("--seed", type=int, default=100_000, help="the first world's")
    parser.add_argument("--family", choices=FAMILIES, default="grid")
    parser.add_argument("--logs", choices=LOGS, nargs="+", default=list(LOGS))
    options = parser.parse_args()
    print("log       judged    covered  mean bound  mean loss  95% of losses")
    for log in options.logs:
        began, seeds = time.process_time(), range(options.seed, options.seed + options.worlds)
        results = np.array([trial(options.family, log, seed) for seed in seeds])
        for name, (bounds, losses) in zip(
            ("default", "ignoring"), results.transpose(1, 2, 0), strict=True
        ):
            print(
                f"{log:<9} {name:<9} {np.mean(losses <= bounds + ROUNDING):7.3f} "
                f"{bounds.mean():11.3f} {losses.mean():10.3f} {np.quantile(losses, 0.95):14.3f}"
            )
        print(f"{(time.process_time() - began) / options.worlds:.2f} CPU s a world", flush=True)


if __name__ == "__main__":
    main()
