"""How often the 95% interval for a known reward's value holds the true value.

    python benchmarks/value_study.py --logs 400

Each log comes from its own random world, under a policy that acts at random a part of the time. The
policy that is valued is drawn apart from the log, and its true value is solved exactly.
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np

import safelfd as sl


@dataclass(frozen=True)
class Kind:
    """`noise` is the reward's; 0 leaves what the next state gives, and None makes it a click."""

    states: int
    actions: int
    discount: float
    episodes: int
    steps: int
    noise: float | None
    rate: float = 1.0


KINDS = {
    "clicks": Kind(1, 2, 0.9, 40, 1, None),
    "rare-clicks": Kind(1, 2, 0.9, 200, 1, None, 0.1),
    "small": Kind(5, 2, 0.9, 20, 15, 1.0),
    "next-state": Kind(8, 2, 0.9, 40, 20, 0.0),
    "thin": Kind(20, 3, 0.9, 30, 20, 1.0),
    "long": Kind(10, 3, 0.99, 10, 300, 0.5),
}


def trial(kind, seed):
    """The interval, and the true value."""
    rng, size = np.random.default_rng(seed), (kind.states, kind.actions)
    moves = rng.dirichlet(np.full(kind.states, 3 / kind.states), size)
    start = rng.dirichlet(np.ones(kind.states))
    pay = kind.rate * rng.uniform(0.1, 0.9, size)
    bonus = rng.normal(size=kind.states) * (kind.noise is not None)
    logging = (rng.dirichlet(np.ones(kind.actions), kind.states) + 1 / kind.actions) / 2
    target = rng.dirichlet(np.full(kind.actions, 0.3), kind.states)

    def draw(chances):
        return (rng.random((kind.episodes, 1)) > chances.cumsum(axis=-1)[..., :-1]).sum(axis=1)

    state, rows = draw(start), []
    for step in range(kind.steps):
        action = draw(logging[state])
        after = draw(moves[state, action])
        mean = pay[state, action] + bonus[after]
        reward = rng.binomial(1, mean) if kind.noise is None else rng.normal(mean, kind.noise)
        rows.append([np.arange(kind.episodes), 0 * state + step, state, action, after, reward])
        state = after
    names = "episode", "step", "state", "action", "next_state", "reward"
    log = dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True))
    if not log["reward"].any():
        return trial(kind, seed + 10**9)
    ends = kind.steps == 1
    columns = sl.LogColumns(features="reward")
    model = sl.model_from_log(log, columns, discount=kind.discount, terminal=ends)
    found = sl.policy_value(
        sl.policy_from_function(model.mdp, lambda state: target[int(state)]), "reward", rng=seed
    )
    chain = np.einsum("sa,sat->st", target, moves) * (not ends)
    rewards = (target * (pay + moves @ bonus)).sum(axis=1)
    truth = start @ np.linalg.solve(np.eye(kind.states) - kind.discount * chain, rewards)
    return found.low, found.high, found.estimate, truth


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--logs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=100_000, help="the first log's")
    parser.add_argument("--kinds", choices=KINDS, nargs="+", default=list(KINDS))
    options = parser.parse_args()
    print("kind         covered  too low  too high  width / (3.92 × rms error)  CPU s a log")
    for name in options.kinds:
        began, seeds = time.process_time(), range(options.seed, options.seed + options.logs)
        low, high, estimate, truth = np.transpose([trial(KINDS[name], seed) for seed in seeds])
        under, over = np.mean(high < truth), np.mean(low > truth)
        ratio = np.sqrt(np.mean((high - low) ** 2) / np.mean((estimate - truth) ** 2)) / 3.92
        seconds = (time.process_time() - began) / options.logs
        print(
            f"{name:<12} {1 - under - over:7.3f} {under:8.3f} {over:9.3f} {ratio:27.2f} "
            f"{seconds:12.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
