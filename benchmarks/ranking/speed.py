"""CPU seconds to rank episodes of 26 joints, beside `assess` of the same demonstrations.

python benchmarks/ranking/speed.py
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import safelfd as sl

sys.path.append(str(Path(__file__).parents[2] / "tests"))
import dataset_writers
import spoilt

SIZES = (50, 400), (250, 1000), (1000, 1000), (4000, 250)


def seconds(work, *arguments):
    """The least of two runs."""
    times = []
    for _ in range(2):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def command(*arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = subprocess.run([sys.executable, "-m", "safelfd", *arguments], capture_output=True)
    assert run.returncode in (0, 3), run.stderr
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*images and videos")
    print("| Episodes × frames | Polars | Reading | `sl.rank` | `sl.assess` | `rank` | `assess` |")
    print("|---|---|---|---|---|---|---|")
    for count, frames in SIZES:
        recorded = spoilt.teleoperated(count + 20, np.random.default_rng(0), 26, frames)
        with tempfile.TemporaryDirectory() as folder:
            demos = dataset_writers.lerobot(Path(folder, "demos"), recorded[:count])
            rollouts = dataset_writers.lerobot(Path(folder, "rollouts"), recorded[count:])
            episodes, candidate = sl.read_episodes(demos), sl.read_episodes(rollouts)
            times = [
                seconds(pl.read_parquet, demos / "data/*/*.parquet"),
                seconds(sl.read_episodes, demos),
                seconds(sl.rank, episodes),
                seconds(sl.assess, episodes, {"policy": candidate}),
                command("rank", demos, "--json"),
                command("assess", demos, rollouts, "--json"),
            ]
        print(f"| {count:,} × {frames:,} |", " | ".join(f"{t:.2f}" for t in times), "|", flush=True)
