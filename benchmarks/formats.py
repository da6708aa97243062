"""CPU time to read the same demonstrations from each format, beside the bare library call.

python benchmarks/formats.py [--steps 1000000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
import polars as pl

import safelfd as sl

#: A workbook takes minutes to write at full size.
WORKBOOK_ROWS = 100_000
PEERS = {
    "csv": pd.read_csv,
    "csv.gz": pd.read_csv,
    "parquet": pd.read_parquet,
    "arrow": pd.read_feather,
    "jsonl": lambda path: pd.read_json(path, lines=True),
    "xlsx": pl.read_excel,
}


def seconds(function, *arguments) -> float:
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    mdp = sl.random_grid(size=30, features=4, rng=0)
    demos = sl.simulate(sl.Policy.uniform(mdp), parser.parse_args().steps // 100, 100, rng=0)
    print(f"{'Format':10}{'Rows':>10}{'read_demos':>12}{'Parsing alone':>15}")
    with tempfile.TemporaryDirectory() as folder:
        for suffix, peer in PEERS.items():
            path, rows = Path(folder, f"demos.{suffix}"), demos.n_steps
            if suffix == "xlsx":
                rows = min(rows, WORKBOOK_ROWS)
                pl.read_parquet(path.with_suffix(".parquet")).head(rows).write_excel(path)
            else:
                sl.write_demos(demos, path)
            own = min(seconds(sl.read_demos, path, mdp) for _ in range(2))
            print(f"{suffix:10}{rows:10,}{own:10.2f} s{seconds(peer, path):13.2f} s", flush=True)


if __name__ == "__main__":
    main()
