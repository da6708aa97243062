"""Whether `tune` mends poor controllers, and how often its claims are false.

    python benchmarks/robots/tuning.py FOLDER [SEEDS]

Each task is tuned from a poor start, and from the demonstrator's own parameters, where there is
nothing to gain. A claim is false if the true mean return, over 60 further starts, did not rise.
"""

import sys
import time

import numpy as np
from tasks import DEMOS, cast, environment, land, load, play, reach

import safelfd as sl


def swing_up(p, o):
    if o[0] > 0.85:
        return [-5 * p[0] * np.arctan2(o[1], o[0]) - p[1] * o[2]]
    return [p[2] * np.sign(o[2] + 1e-9) * np.clip(-(o[2] ** 2 / 2 + 15 * (o[0] - 1)) / 2, -1, 1)]


#: A controller, and its poor parameters. The demonstrator's are all 1.
CONTROLLERS = {
    "pendulum": (swing_up, [0.3, 0.3, 0.5]),
    "car": (lambda p, o: [0.6 * p[0] * np.sign(o[1] + 1e-9) + 0.3 * (p[1] - 1)], [0.1, 0.7]),
    "cartpole": (lambda p, o: [p * [0.3, 0.8, 10, 2] @ o], [0.2, 0.2, 1, 0]),
    "reacher": (lambda p, o: reach(o, 0.12 * p[0], 0.03 * p[1]), [0.1, 1.5]),
    "lander": (lambda p, o: p[0] * np.array(land(o, lift=0.5 * (1 - p[1]))), [0.6, 0.3]),
    "acrobot": (
        lambda p, o: [0.9 * p[0] * o[5] - 3 * p[1] * o[4] + 0.6 * np.sign(o[5])],
        [0, -0.2],
    ),
}


def trial(name, kinds, start, seed):
    """Whether a gain is claimed, and the true shortfall before and after."""
    control, env = CONTROLLERS[name][0], environment(name)
    family = sl.Family(
        lambda p: lambda o: cast(env.action_space, control(p, o)), start, 0.4, evaluations=70
    )
    demos = kinds["demos"][0][seed * DEMOS : (seed + 1) * DEMOS]
    found = sl.tune(family, demos, env=env, rng=seed)
    best, idle = (kinds[kind][1].mean() for kind in ("demos", "idle"))

    def shortfall(p):
        value = np.mean([play(name, lambda o, t: control(p, o), i)[3] for i in range(60)])
        return (best - value) / (best - idle)

    before = shortfall(np.array(start, float))
    return found.improved, before, shortfall(found.parameters) if found.improved else before


if __name__ == "__main__":
    seeds = int(sys.argv[2]) if sys.argv[2:] else 5
    for name, (_, poor) in CONTROLLERS.items():
        kinds = load(name, sys.argv[1])
        for label, start, count in ("poor", poor, seeds), ("good", [1] * len(poor), 2):
            begin = time.process_time()
            claims, before, after = np.array([trial(name, kinds, start, s) for s in range(count)]).T
            print(
                f"{name}, {label} start: {claims.sum():.0f} claims in {count}, "
                f"{claims @ (after >= before):.0f} false; true shortfall {before.mean():.2f} to "
                f"{after.mean():.2f}; {(time.process_time() - begin) / count:.1f} s each",
                flush=True,
            )
