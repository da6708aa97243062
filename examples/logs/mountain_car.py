"""MountainCar: from logged runs to a verdict on a policy, which then drives the real environment.

python examples/logs/mountain_car.py [SEED]
"""

import sys

import numpy as np

import safelfd as sl

TOLERANCE = 0.5  # Half of what a random policy loses.
seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0
rng = np.random.default_rng(seed)


def driver(observation):
    """Push the way that the car is moving, but one time in five do anything."""
    return int(rng.integers(3)) if rng.random() < 0.2 else 2 * int(observation[1] > 0)


def arrivals(log):
    return f"{log['terminated'].sum()} of {log['episode'].n_unique()} runs reach the flag"


log = sl.record("MountainCar-v0", driver, 400, rng=rng)
model = sl.model_from_log(log.drop("reward"), discount=0.99, bins=12)
print(model, f"Demonstrator: {arrivals(log)}.", sep="\n")

posterior = sl.sample_rewards(model.mdp, model.demos, rng=seed)
print(posterior, sl.certify(posterior.policy, posterior, TOLERANCE), sep="\n")

agent = sl.Agent(posterior.policy, model.mapping)
runs = sl.record("MountainCar-v0", agent, 50, rng=rng)
steps = runs["action"].count()
print(f"Learned policy: {arrivals(runs)}, in {steps / 50:.0f} steps on average.")
print(f"{agent.outside} of its {steps:,} observations were outside the log's cells.")
