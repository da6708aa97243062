"""Raw episodes of a simulated arm that carries a cup, for `safelfd assess`. No features, no reward.

    python examples/assess/arm.py FOLDER

The operator starts anywhere and takes their own time, and one of the 30 recordings froze. Of the
three policies, `clone` acts as the operator does, `shaky` has a tremor in its elbow, and `dropper`
often opens its gripper on the way.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

JOINTS = "shoulder", "elbow", "gripper"


def episode(rng, tremor=0.0, drops=False, freezes=False):
    """Reach the cup, close, carry it and let go. Actions are the targets that the joints follow."""
    home, cup, shelf = rng.normal([[0, 0], [1, -0.6], [0.2, 0.9]], [[0.15], [0.1], [0.03]])
    poses = np.array([[*home, 1], [*cup, 1], [*cup, 0], [*shelf, 0], [*shelf, 1], [*shelf, 1]])
    times = np.cumsum([0, *rng.uniform(0.75, 1.25, 5) * [35, 10, 45, 10, 10]])
    steps = np.arange(times[-1])
    actions = np.column_stack([np.interp(steps, times, joint) for joint in poses.T])
    actions += rng.normal(0, [0.01, 0.01 + tremor, 0.01], actions.shape)
    if drops:
        actions[int(times[2:4].mean()) :, 2] = 1
    states = [poses[0]]
    for action in actions[:-1]:
        states.append(states[-1] + 0.4 * (action - states[-1]))
    frames = np.hstack([states, actions])
    if freezes:
        frames[len(frames) // 3 :] = frames[len(frames) // 3]
    names = [f"{role}_{joint}" for role in ("state", "action") for joint in JOINTS]
    outcome = "failure" if drops else "success"
    return pl.DataFrame(frames, names).with_row_index("step").with_columns(outcome=pl.lit(outcome))


def table(episodes):
    return pl.concat(e.with_columns(episode=number) for number, e in enumerate(episodes))


def tables(seed=0):
    rng = np.random.default_rng(seed)
    return {
        "demos": table(episode(rng, freezes=i == 17) for i in range(30)).drop("outcome"),
        "clone": table(episode(rng) for _ in range(20)),
        "shaky": table(episode(rng, tremor=0.25) for _ in range(20)),
        "dropper": table(episode(rng, drops=i % 3 == 0) for i in range(20)),
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in tables().items():
        frame.write_csv(folder / f"{name}.csv", float_precision=4)
