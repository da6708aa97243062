"""Time and peak memory of whole processes that read large files.

python benchmarks/reading.py [--steps 1000000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

# A child's own peak: the figure from wait4 would start at this process's size.
MEASURED = """
import re, sys, time
from safelfd.cli.app import main
import safelfd as sl
try:
    {}
finally:
    peak = re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]
    print(time.process_time(), int(peak) / 1024, file=sys.stderr)
"""


def write_logs(folder: Path, steps: int) -> None:
    rng, length = np.random.default_rng(0), 100
    shape = steps // length, length
    episode, step = np.divmod(np.arange(shape[0] * length), length)
    action = rng.integers(4, size=shape)
    walk = rng.integers(5000, size=(shape[0], 1)) + np.cumsum(
        action + rng.integers(-3, 1, shape), 1
    )
    common = {"episode": episode, "step": step, "action": action.ravel()}
    labelled = pl.DataFrame(common | {"state": walk.ravel() % 5000}).with_columns(
        action=pl.format("move {}", "action"),
        cost=pl.col("state") % 7 / 7,
        far=pl.col("state") > 99,
    )
    labelled.write_csv(folder / "labels.csv")
    labelled.write_parquet(folder / "labels.parquet")
    labelled.sample(fraction=1, shuffle=True, seed=0).write_csv(folder / "shuffled.csv")
    sensors = {f"x{i}": np.cumsum(rng.normal(size=shape), axis=1).ravel() for i in range(6)}
    pl.DataFrame(common | sensors).write_csv(folder / "sensors.csv", float_precision=4)


def measure(title: str, statement: str, folder: Path) -> None:
    began = time.perf_counter()
    command = [sys.executable, "-c", MEASURED.format(statement)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    cpu, peak = map(float, done.stderr.split()[-2:])
    print(f"{title:44}{time.perf_counter() - began:6.2f} s {cpu:6.2f} s CPU {peak:6.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as name:
        write_logs(folder := Path(name), parser.parse_args().steps)
        for title, arguments in {
            "6 measurements, clustered": "sensors.csv --state x*",
            "2 of 6 measurements, binned": "sensors.csv --state x0,x1",
            "5,000 states, Parquet": "labels.parquet --features cost,far",
            "5,000 states, shuffled CSV": "shuffled.csv --features cost,far",
            "5,000 states, CSV": "labels.csv --features cost,far",
        }.items():
            command = ["model", *arguments.split(), "--out", "out", "--overwrite"]
            measure(f"safelfd model: {title}", f"main({command})", folder)
        statement = "sl.read_demos('out/demos.csv', sl.read_problem('out/problem.toml'))"
        measure("Reading that problem and its demonstrations", statement, folder)


if __name__ == "__main__":
    main()
