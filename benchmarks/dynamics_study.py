"""How often the default bound covers the loss in the true world, when the dynamics are counted.

    python benchmarks/dynamics_study.py --worlds 400

Each world has a random reward. In the first kinds of log, every pair is tried a fixed number of
times, beside three optimal demonstrations. In the last two, the counts are the demonstrations' own:
those of an agent who slips, and of one who also has a wrong habit in a fifth of the states.

The learned policy is judged by the default bound on its normalised loss. `ignoring` takes the
counted frequencies as the truth, in the policy and its bound. `false` counts certificates at 0.3
that the true world belies.
"""

import argparse
import time

import numpy as np

import safelfd as sl
from safelfd.model.arrays import offsets_of
from safelfd.model.rows import TransitionRows
from safelfd.numerics.sphere import uniform_weights
from safelfd.worlds.graph import random_graph

FAMILIES = {"grid": sl.random_grid, "graph": random_graph}
#: Steps for each pair, and the share of the pairs that go unseen.
TRIED = {"3": (3, 0.0), "10": (10, 0.0), "100": (100, 0.0), "unseen": (10, 0.2)}
#: The share of the states with a wrong habit.
DEMONSTRATED = {"slips": 0.0, "habits": 0.2}
SLIP, TOLERANCE, ROUNDING = 0.15, 0.3, 1e-9


def tried(world, best, steps, unseen_share, rng):
    """Demonstrations, and a count for each of the world's outcomes."""
    outcomes = world.outcomes
    chances = np.split(outcomes.probability, offsets_of(outcomes.pair, world.n_pairs)[1:-1])
    count = np.concatenate([rng.multinomial(steps, row) for row in chances])
    unseen = rng.random(world.n_pairs) < unseen_share
    return sl.simulate(best, 3, 30, rng=rng), count * ~unseen[outcomes.pair]


def demonstrated(world, best, habits, rng):
    table, outcomes = best.table(), world.outcomes
    wrong = rng.random(world.n_states) < habits
    table[wrong] = np.eye(world.n_actions)[rng.integers(world.n_actions, size=wrong.sum())]
    agent = sl.Policy.from_table(world, (1 - SLIP) * table + SLIP / world.n_actions)
    shown = sl.simulate(agent, 150, 30, rng=rng)
    keys = outcomes.pair * world.n_states + outcomes.next_state
    seen = np.searchsorted(keys, shown.pair * world.n_states + shown.next_state)
    return shown, np.bincount(seen, minlength=len(keys))


def trial(family, log, seed):
    """The bound and the true loss by default, and when ignoring the uncertainty."""
    rng = np.random.default_rng(seed)
    world = FAMILIES[family](rng=rng)
    weights = uniform_weights(1, world.n_features, rng)[0]
    best, outcomes = sl.plan(world, weights), world.outcomes
    if log in TRIED:
        shown, count = tried(world, best.policy, *TRIED[log], rng)
    else:
        shown, count = demonstrated(world, best.policy, DEMONSTRATED[log], rng)
    moves = world.pair_state[outcomes.pair], world.pair_action[outcomes.pair], outcomes.next_state
    sizes = world.n_states, world.n_actions
    rows = TransitionRows(*moves, count, outcomes.terminated, *sizes, counted=True)
    mdp = sl.MDP(rows, world.step_features[world.offsets[:-1]], world.start, world.discount)
    runs = zip(*(part.reshape(len(shown), -1) for part in (shown.state, shown.action)), strict=True)
    posterior = sl.sample_rewards(mdp, sl.Demos.from_episodes(mdp, runs), rng=seed)
    greedy, optimal = (
        sl.plan(mdp, posterior.mean_reward).policy,
        posterior.draws.flat("optimal_value"),
    )
    loss, random_loss = (
        optimal - posterior.weights @ sl.feature_counts(policy)
        for policy in (greedy, sl.Policy.uniform(mdp))
    )

    def true_loss(policy):
        value, random = (
            sl.evaluate(own, weights)
            for own in (sl.Policy.from_table(world, policy.table()), sl.Policy.uniform(world))
        )
        return (best.value - value) / (best.value - random)

    return [
        (sl.bound(posterior.policy, posterior, normalised=True).value, true_loss(posterior.policy)),
        (np.quantile(loss / np.maximum(random_loss, ROUNDING), 0.96), true_loss(greedy)),
    ]


def main():
    parser, logs = (
        argparse.ArgumentParser(description=__doc__.splitlines()[0]),
        TRIED | DEMONSTRATED,
    )
    parser.add_argument("--worlds", type=int, default=400)
    parser.add_argument("--seed", type=int, default=100_000, help="the first world's")
    parser.add_argument("--family", choices=FAMILIES, default="grid")
    parser.add_argument("--logs", choices=logs, nargs="+", default=list(logs))
    options = parser.parse_args()
    print("log       judged    covered  mean bound  mean loss  certified  false")
    for log in options.logs:
        began, seeds = time.process_time(), range(options.seed, options.seed + options.worlds)
        results = np.array([trial(options.family, log, seed) for seed in seeds])
        for name, (bounds, losses) in zip(
            ("default", "ignoring"), results.transpose(1, 2, 0), strict=True
        ):
            certified = bounds <= TOLERANCE
            print(
                f"{log:<9} {name:<9} {np.mean(losses <= bounds + ROUNDING):7.3f} "
                f"{bounds.mean():11.3f} {losses.mean():10.3f} {certified.sum():10} "
                f"{np.sum(certified & (losses > TOLERANCE)):6}"
            )
        print(f"{(time.process_time() - began) / options.worlds:.2f} CPU s a world", flush=True)


if __name__ == "__main__":
    main()
