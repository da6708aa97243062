"""CPU seconds for one bound, beside another release on the same machine.

    python benchmarks/against_release.py RELEASE/src grid paper update 10000-states --worlds 5

The names are those of problems.py. `paper` is the grid under Softmax(100) on distinct pairs, and
`update` or `update:NAME` adds one demonstration to a posterior. Both sides aim at 1,000 tail
effective draws, on one thread, in a warm process. A run that reaches the limit counts as the limit.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def one(name, seed, limit):
    """CPU seconds, and the bound's tail effective draws."""
    from problems import build

    import safelfd as sl

    demos = build("grid" if name in ("paper", "update") else name.removeprefix("update:"), seed)[0]
    model = (demos.distinct(), sl.Softmax(100)) if name == "paper" else (demos,)
    earlier = name.startswith("update") and sl.sample_rewards(demos.mdp, demos[:-1], rng=seed)
    signal.setitimer(signal.ITIMER_PROF, limit)
    began = time.process_time()
    if earlier:
        posterior = sl.update_posterior(earlier, demos[-1])
    else:
        posterior = sl.sample_rewards(demos.mdp, *model, rng=seed)
    found = sl.bound(posterior.policy, posterior)
    return time.process_time() - began, found.effective_draws


def measured(name, seed, options, source):
    kept = options.keep and source and options.keep / f"{name}-{seed}.json"
    if kept and kept.exists():
        return json.loads(kept.read_text())
    settings = os.environ | {"NUMBA_NUM_THREADS": "1"} | ({"PYTHONPATH": source} if source else {})
    command = [sys.executable, __file__, "", name, f"--seed={seed}", f"--limit={options.limit}"]
    done = subprocess.run(command, env=settings, stdout=subprocess.PIPE, check=False)
    found = [options.limit, 0] if done.returncode == -signal.SIGPROF else json.loads(done.stdout)
    if kept:
        kept.write_text(json.dumps(found))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", help="the folder that holds its package")
    parser.add_argument("names", nargs="+")
    parser.add_argument("--worlds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=2031)
    parser.add_argument("--limit", type=float, default=120, help="CPU seconds for one run")
    parser.add_argument("--keep", type=Path, help="a folder for the release's times")
    options = parser.parse_args()
    if not options.release:
        for warming in ("1-demo", "paper"):
            one(warming, 0, 0)
        print(json.dumps(one(options.names[0], options.seed, options.limit)))
        return
    print("| Problem | CPU s | Draws | Release, CPU s | Draws | Stopped | Times faster | Worst |")
    print("|---" * 8 + "|")
    seeds = range(options.seed, options.seed + options.worlds)
    for name in options.names:
        (ours, draws), (theirs, their_draws) = (
            np.transpose([measured(name, seed, options, source) for seed in seeds])
            for source in (None, options.release)
        )
        stopped = f"{(draws == 0).sum()} and {(their_draws == 0).sum()}"
        times = (f"{x:.4g}" for x in np.median([ours, draws, theirs, their_draws], 1))
        ratios = (f"{x:.3g}" for x in (np.median(theirs / ours), min(theirs / ours)))
        print("|", " | ".join([name, *times, stopped, *ratios]), "|", flush=True)


if __name__ == "__main__":
    main()
