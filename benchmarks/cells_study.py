"""How often the real environment belies a claim that was made on a binned model of it.

    python benchmarks/cells_study.py --models 60

Each model is built from a log of a noisy controller in Pendulum, CartPole or MountainCar, with its
own noise, length of log, cells, features and discount. Three claims are tried on it: certificates
for the learned policy and for the controller as a table, and an improvement on that table.

A certificate is belied if the table's real normalised loss, on Gymnasium's return between the
controller without noise and random actions, is above the tolerance. An improvement is belied if the
new table's real return is below that of the controller itself by over two standard errors.
"""

import argparse
import time
import warnings
from functools import cache
from unittest import mock

import gymnasium
import numpy as np
import polars as pl

import safelfd as sl
from safelfd.bounds.grounds import objection

TOLERANCES = 0.1, 0.3, 0.5
RUNS, DRAWS = 40, 300


def swing_up(o):
    angle, speed = np.arctan2(o[1], o[0]), o[2]
    if o[0] > 0.8:
        return np.clip([-10 * angle - 2 * speed], -2, 2)
    return np.clip([-(speed**2 / 2 + 15 * (o[0] - 1)) * np.sign(speed + 1e-9)], -2, 2)


CONTROLLERS = {
    "Pendulum-v1": swing_up,
    "CartPole-v1": lambda o: int(o @ [0.1, 0.5, 10, 1.5] > 0),
    "MountainCar-v0": lambda o: 2 * int(o[1] > 0),
}
FEATURES = {
    "Pendulum-v1": {
        "angle": pl.arctan2("state_1", "state_0") ** 2,
        "speed": pl.col("state_2") ** 2,
        "torque": pl.col("action") ** 2,
    },
    "CartPole-v1": {
        "alive": pl.lit(1.0),
        "tilt": pl.col("state_2") ** 2,
        "offset": pl.col("state_0").abs(),
    },
    "MountainCar-v0": {"time": pl.lit(1.0), "fuel": (pl.col("action") != 1).cast(pl.Float64)},
}
EPISODES = {"Pendulum-v1": (40, 100), "CartPole-v1": (20, 60), "MountainCar-v0": (100, 300)}
BINS = {"Pendulum-v1": (4, 5, 6), "CartPole-v1": (2, 3, 4), "MountainCar-v0": (6, 9, 12)}


def play(name, act, episodes, seed):
    """A log of episodes side by side, which is much quicker than `sl.record` with an `Agent`."""
    envs = [gymnasium.make(name).unwrapped for _ in range(episodes)]
    states = np.array([env.reset(seed=seed + i)[0] for i, env in enumerate(envs)])
    live, parts = np.arange(episodes), []
    for step in range(gymnasium.spec(name).max_episode_steps):
        actions = np.array(act(states))
        results = [envs[i].step(action)[:3] for i, action in zip(live, actions, strict=True)]
        after, reward, ended = map(np.array, zip(*results, strict=True))
        columns = {"episode": live, "step": step + 0 * live, "action": actions.ravel()}
        for stem, numbers in ("state", states), ("next_state", after):
            columns |= {f"{stem}_{i}": column for i, column in enumerate(numbers.T)}
        parts.append(pl.DataFrame(columns | {"reward": reward, "terminated": ended}))
        states, live = after[~ended], live[~ended]
        if not len(live):
            break
    return pl.concat(parts).sort("episode", "step")


def noisy(name, noise, rng):
    space = gymnasium.make(name).action_space
    space.seed(int(rng.integers(2**31)))
    return lambda states: [
        space.sample() if rng.random() < noise else CONTROLLERS[name](o) for o in states
    ]


def agent(policy):
    """What `sl.Agent` does, for many observations at once."""
    raw, rng = policy.mdp.cells.raw_steps(policy.mdp), np.random.default_rng(0)
    shares = policy.completed().table().cumsum(axis=1)[:, :-1]

    def act(states):
        found = raw.locate(states.astype(float), np.zeros(len(states), dtype=int))
        action = (rng.random((len(states), 1)) >= shares[found]).sum(axis=1)
        amounts = raw.action_amount[action]
        return amounts if amounts.size else np.array(policy.mdp.actions)[action]

    return act


def returns(name, act):
    """The same starts for every policy."""
    log = play(name, act, RUNS, 0)
    return log.group_by("episode").agg(pl.sum("reward")).sort("episode")["reward"].to_numpy()


@cache
def extremes(name):
    return [returns(name, noisy(name, noise, np.random.default_rng(0))) for noise in (0, 1)]


@cache
def logged(name, seed):
    rng = np.random.default_rng([seed, 1])
    noise, episodes = rng.choice([0.05, 0.15, 0.3]), int(rng.choice(EPISODES[name]))
    return noise, episodes, play(name, noisy(name, noise, rng), episodes, 1000 * (seed + 1))


def build(seed):
    """An environment's name, a model of it, and the settings in words. Two models share a log."""
    name, rng = list(CONTROLLERS)[seed % 3], np.random.default_rng(seed)
    noise, episodes, log = logged(name, seed // 6 * 3 + seed % 3)
    cuts = [*({"clusters": n} for n in (30, 60, 120)), *({"bins": n} for n in BINS[name])]
    settings = cuts[rng.integers(len(cuts))] | {"discount": float(rng.choice([0.95, 0.99]))}
    features = FEATURES[name] if rng.random() < 0.5 else {}
    log = log.drop("reward").with_columns(**features)
    if not features and name == "Pendulum-v1":  # By default each torque would be a feature.
        features = ["state_0", "state_1", "state_2"]
    model = sl.model_from_log(log, sl.LogColumns(features=[*features]), rng=seed, **settings)
    return name, model, f"noise {noise}, {episodes} episodes, {settings}, features {[*features]}"


def claims(seed):
    """Each claim that the bounds alone allow: its kind, whether it is made, and whether belied."""
    name, model, settings = build(seed)
    posterior = sl.sample_rewards(model.mdp, model.demos, effective_draws=DRAWS, rng=seed)
    table = sl.policy_from_function(model.mdp, CONTROLLERS[name], model.mapping)
    best, random = extremes(name)
    found = []
    for policy in posterior.policy, table:
        bound = sl.bound(policy, posterior, normalised=True).value
        if bound <= max(TOLERANCES):
            loss = (best - returns(name, agent(policy))).mean() / (best - random).mean()
            for tolerance in (t for t in TOLERANCES if bound <= t):
                made = sl.certify(policy, posterior, tolerance).certified
                found.append((f"certified at {tolerance}", made, bool(loss > tolerance)))
    with mock.patch("safelfd.bounds.cells.objection", return_value=None):
        better = sl.improve(table, posterior, normalised=True)
    if better.improved:
        gain = returns(name, agent(better.policy)) - best
        belied = gain.mean() < -2 * gain.std(ddof=1) / RUNS**0.5
        made = not objection(better.policy, posterior, old=table)
        found.append(("improved", made, bool(belied)))
    print(seed, name, settings, found, flush=True)
    return [(name, *claim) for claim in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=int, default=60)
    parser.add_argument("--seed", type=int, default=6000, help="the first model's")
    options, began = parser.parse_args(), time.process_time()
    warnings.simplefilter("ignore")
    rows = [row for i in range(options.models) for row in claims(options.seed + i)]
    frame = pl.DataFrame(rows, ["environment", "claim", "made", "belied"], orient="row")
    counts = {
        "allowed by the bound": pl.len(),
        "of which belied": pl.sum("belied"),
        "made": pl.sum("made"),
        "made and belied": (pl.col("made") & pl.col("belied")).sum(),
    }
    with pl.Config(tbl_rows=-1):
        print(frame.group_by("environment", "claim").agg(**counts).sort("environment", "claim"))
    print(frame.select(**counts), f"{time.process_time() - began:.0f} CPU s")


if __name__ == "__main__":
    main()
