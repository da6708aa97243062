"""MountainCar: from logged runs to a certified policy that drives the real environment.

python examples/logs/mountain_car.py [SEED]
"""

import sys

import numpy as np

import safelfd as sl
from safelfd.io.agents import Agent
from safelfd.io.gymnasium import record
from safelfd.io.logs.model import model_from_log

TOLERANCE = 0.5  # Half of what a random policy loses.
seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0
rng = np.random.default_rng(seed)


def driver(observation):
    """Push the way that the car is moving, but one time in five do anything."""
    return int(rng.integers(3)) if rng.random() < 0.2 else 2 * int(observation[1] > 0)


def arrivals(log):
    return f"{log['terminated'].sum()} of {log['episode'].n_unique()} runs reach the flag"


log = record("MountainCar-v0", driver, 2000, rng=rng)
model = model_from_log(log, discount=0.99, bins=20)
print(model, f"Demonstrator: {arrivals(log)}.", sep="\n")

posterior = sl.sample_rewards(model.mdp, model.demos, rng=seed)
bound = sl.bound(posterior.policy, posterior, normalised=True)
print(posterior, bound, "Certified." if bound.value <= TOLERANCE else "Not certified.", sep="\n")

agent = Agent(posterior.policy, model.mapping)
runs = record("MountainCar-v0", agent, 100, rng=rng)
steps = runs["action"].count()
print(f"Learned policy: {arrivals(runs)}, in {steps / 100:.0f} steps on average.")
print(f"{agent.outside} of its {steps:,} observations were outside the log's cells.")
