"""Time and peak memory of whole processes that read large files.

python benchmarks/reading.py [--steps 1000000]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from commands import process

ROW = "{:44}{:6.2f} s CPU {:6} MB"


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
            used = process(f"model {arguments} --out out --overwrite", folder)
            print(ROW.format(f"safelfd model: {title}", *used))
        statement = "sl.read_demos('out/demos.csv', sl.read_problem('out/problem.toml'))"
        used = process("", folder, statement=statement)
        print(ROW.format("Reading that problem and its demonstrations", *used))


if __name__ == "__main__":
    main()
