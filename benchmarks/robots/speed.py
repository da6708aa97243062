"""The CPU seconds and memory of `assess` on a million frames of 50 columns, and on a small set.

python benchmarks/robots/speed.py FOLDER
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl


def write(path, episodes, seed, steps=1000):
    """Smooth motions of 25 joints and their targets, each with its own start and pace."""
    rng, shape = np.random.default_rng(seed), np.random.default_rng(0).uniform(1, 6, (2, 25))
    phase = np.linspace(0, 1, steps)[:, None] ** rng.uniform(0.8, 1.25, (episodes, 1, 1))
    states = np.float32(np.sin(phase * shape[0] + shape[1]) + rng.normal(0, 0.1, (episodes, 1, 25)))
    states = states.reshape(-1, 25)
    actions = states + 0.02 * rng.standard_normal(states.shape, np.float32)
    names = [f"{role}_{i}" for role in ("state", "action") for i in range(25)]
    frame = pl.DataFrame(np.hstack([states, actions]), names)
    rows = pl.int_range(len(frame))
    frame.with_columns(episode=rows // steps, step=rows % steps).write_parquet(path)


def timed(work):
    begin = time.process_time()
    result = work()
    return result, time.process_time() - begin


def peak():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def measure(folder):
    import safelfd as sl

    small, rollouts, large = (folder / f"{name}.parquet" for name in ("small", "rollouts", "large"))
    sl.assess(small, rollouts, rng=0)
    print(f"30 episodes: {timed(lambda: sl.assess(small, rollouts, rng=0))[1]:.2f} s")
    before = peak()
    found, whole = timed(lambda: sl.assess(large, rollouts, rng=0))
    raw, grown = found.task.runs.raw, peak() - before
    read = timed(lambda: pl.read_parquet(large))[1]
    basis = timed(lambda: found.task.features.basis(raw))[1]
    print(f"1,000 episodes: {whole:.2f} s, against {read:.2f} s to read and {basis:.2f} s a pass")
    size = (raw.states.nbytes + raw.actions.nbytes) / 2**20
    print(f"{whole / (read + basis):.2f} times their sum; {grown:.0f} MB more for {size:.0f} MB")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if sys.argv[2:]:  # A fresh process, whose memory the writing has not used.
        measure(folder)
        sys.exit()
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (name, count) in enumerate({"small": 30, "rollouts": 20, "large": 1000}.items()):
        write(folder / f"{name}.parquet", count, seed)
    subprocess.run([sys.executable, __file__, folder, "measure"], check=True)
    for name in "small", "large":
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        files = folder / f"{name}.parquet", folder / "rollouts.parquet"
        subprocess.run(
            [sys.executable, "-m", "safelfd", "assess", *files], capture_output=True, check=True
        )
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"The command, {name}: {used:.2f} s")
