"""CPU seconds for one bound, beside another release in the same run.

    python benchmarks/against_release.py RELEASE/src grid paper update 10000-states --worlds 5

The names are those of problems.py. `paper` is the grid under Softmax(100) on distinct pairs, and
`update` adds one demonstration to the grid's posterior. Both sides aim at 1,000 tail effective
draws, on one thread, in a warm process.
"""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np


def one(name, seed):
    """CPU seconds, and the bound's tail effective draws."""
    from problems import build

    import safelfd as sl

    demos = build("grid" if name in ("paper", "update") else name, seed)[0]
    model = (demos.distinct(), sl.Softmax(100)) if name == "paper" else (demos,)
    earlier = name == "update" and sl.sample_rewards(demos.mdp, demos[:-1], rng=seed)
    began = time.process_time()
    if earlier:
        posterior = sl.update_posterior(earlier, demos[-1])
    else:
        posterior = sl.sample_rewards(demos.mdp, *model, rng=seed)
    found = sl.bound(posterior.policy, posterior)
    return time.process_time() - began, found.effective_draws


def measured(name, options, source):
    settings = os.environ | {"NUMBA_NUM_THREADS": "1"} | ({"PYTHONPATH": source} if source else {})
    command = [sys.executable, __file__, "", name, f"--worlds={options.worlds}"]
    command += [f"--seed={options.seed}"]
    return np.array(json.loads(subprocess.check_output(command, env=settings))).T


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", help="the folder that holds its package")
    parser.add_argument("names", nargs="+")
    parser.add_argument("--worlds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=2031)
    options = parser.parse_args()
    if not options.release:
        one("1-demo", 0)
        seeds = range(options.seed, options.seed + options.worlds)
        print(json.dumps([one(options.names[0], seed) for seed in seeds]))
        return
    print("| Problem | CPU s | ms a draw | Release, CPU s | Times faster | Worst world |")
    print("|---" * 6 + "|")
    for name in options.names:
        (ours, draws), (theirs, _) = (measured(name, options, s) for s in (None, options.release))
        cells = (
            *np.median([ours, 1000 * ours / draws, theirs, theirs / ours], 1),
            min(theirs / ours),
        )
        print(f"| {name} |", " | ".join(f"{cell:.3g}" for cell in cells), "|", flush=True)


if __name__ == "__main__":
    main()
