"""How often the real environment belies a claim that was made on a binned model of it.

    python benchmarks/cells_study.py --models 72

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

import gymnasium
import numpy as np
import polars as pl

import safelfd as sl

TOLERANCES = 0.1, 0.3, 0.5
RUNS = 20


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
        "torque": pl.col("action_0") ** 2,
    },
    "CartPole-v1": {
        "alive": pl.lit(1.0),
        "tilt": pl.col("state_2") ** 2,
        "offset": pl.col("state_0").abs(),
    },
    "MountainCar-v0": {"time": pl.lit(1.0), "fuel": (pl.col("action") != 1).cast(pl.Float64)},
}
EPISODES = {"Pendulum-v1": (40, 150), "CartPole-v1": (20, 60), "MountainCar-v0": (100, 600)}
BINS = {"Pendulum-v1": (4, 6, 9), "CartPole-v1": (3, 4, 5), "MountainCar-v0": (6, 12, 20)}


def noisy(name, noise, rng):
    space = gymnasium.make(name).action_space
    space.seed(int(rng.integers(2**31)))
    return lambda o: space.sample() if rng.random() < noise else CONTROLLERS[name](o)


def returns(name, act):
    """The same starts for every policy."""
    log = sl.record(name, act, RUNS, rng=0)
    return log.group_by("episode").agg(pl.sum("reward")).sort("episode")["reward"].to_numpy()


@cache
def extremes(name):
    random = noisy(name, 1, np.random.default_rng(0))
    return returns(name, CONTROLLERS[name]), returns(name, random)


def build(seed):
    """An environment's name, a model of it, and the settings in words."""
    name, rng = list(CONTROLLERS)[seed % 3], np.random.default_rng(seed)
    noise, episodes = rng.choice([0.05, 0.15, 0.3]), int(rng.choice(EPISODES[name]))
    cuts = [{}, {"clusters": 60}, {"clusters": 300}, *({"bins": n} for n in BINS[name])]
    settings = cuts[rng.integers(len(cuts))] | {"discount": float(rng.choice([0.95, 0.99]))}
    features = FEATURES[name] if rng.random() < 0.5 else {}
    log = sl.record(name, noisy(name, noise, rng), episodes, rng=rng)
    log = log.drop("reward").with_columns(**features)
    model = sl.model_from_log(log, sl.LogColumns(features=[*features]), rng=seed, **settings)
    return name, model, f"noise {noise}, {episodes} episodes, {settings}, features {[*features]}"


def claims(seed):
    """Each claim that the bounds alone allow: its kind, whether it is made, and whether belied."""
    name, model, settings = build(seed)
    posterior = sl.sample_rewards(model.mdp, model.demos, rng=seed)
    table = sl.policy_from_function(model.mdp, CONTROLLERS[name], model.mapping)
    best, random = extremes(name)
    found = []

    def real(policy):
        return returns(name, sl.Agent(policy, model.mapping, rng=0))

    for policy in posterior.policy, table:
        bound = sl.bound(policy, posterior, normalised=True).value
        if bound <= max(TOLERANCES):
            loss = (best - real(policy)).mean() / (best - random).mean()
            for tolerance in (t for t in TOLERANCES if bound <= t):
                made = sl.certify(policy, posterior, tolerance).certified
                found.append((f"certified at {tolerance}", made, loss > tolerance))
    better = sl.improve(posterior, table)
    if better.gain.lower > 0:
        gain = real(better.policy) - best
        belied = gain.mean() < -2 * gain.std(ddof=1) / RUNS**0.5
        found.append(("improved", better.improved, belied))
    print(seed, name, settings, found, flush=True)
    return [(name, *claim) for claim in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=int, default=72)
    parser.add_argument("--seed", type=int, default=3000, help="the first model's")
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
