"""A policy that games one feature looks best under the mean reward, and the bound exposes it.

The logged drivers of Gymnasium's continuous mountain car succeed if they reach the flag in time.
Those who do also use more throttle, so that feature looks good, though the labels cannot settle
whether it is wanted for itself. One candidate collects it by revving against its own motion.

    python examples/assess/mountain_car.py [FOLDER]

With a folder, the tables are written there for `safelfd assess --absolute`.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np

import safelfd as sl

env = gymnasium.make("MountainCarContinuous-v0", max_episode_steps=300)
rng = np.random.default_rng(0)


def features(step):
    moved = step.next_observation[0] - step.observation[0]
    return {"progress": moved, "speed": abs(moved), "throttle": step.action[0] ** 2}


def pump(observation, force):
    """Push the way that the car is moving, or against it with a negative force."""
    return np.array([np.clip(force if observation[1] >= 0 else -force, -1, 1)], dtype=np.float32)


class Driver:
    """Pumps unevenly, with a strength that differs from run to run."""

    strength = 0.0

    def __call__(self, observation):
        if observation[1] == 0 and observation[0] > -1:  # At rest in the valley: a new run.
            self.strength = rng.uniform(0.02, 0.35)
        return pump(observation, self.strength + rng.normal(0, 0.2))


policies = {
    "steady": lambda observation: pump(observation, 0.4),
    "revver": lambda observation: pump(observation, -1),
    "timid": lambda observation: pump(observation, 0.05),
}
runs = sl.collect_rollouts(
    env, Driver(), features, 30, succeeded=lambda steps: steps[-1].terminated, rng=0
)
rollouts = {
    name: sl.collect_rollouts(env, act, features, 10, rng=1) for name, act in policies.items()
}
found = sl.assess(runs, rollouts, normalised=False, rng=0)

print(found.posterior, found, sep="\n\n")
by_mean = min(found.candidates.values(), key=lambda candidate: candidate.mean_shortfall)
print(f"\nThe mean reward picks {by_mean.name}; the bound picks {found.best.name}.")
if len(sys.argv) > 1:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in {"runs": runs, **rollouts}.items():
        sl.write_runs(table, folder / f"{name}.csv")
