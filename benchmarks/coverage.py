"""How often the 95% bound covers the learned policy's true normalised loss, and how wide it is.

    python benchmarks/coverage.py --worlds 100 --keep replicates

Prints a Markdown table with a row for each kind of world, demonstrator and number of
demonstrations. The paper's model is Softmax(100) on distinct pairs.
"""

import argparse

import numpy as np
from families import FAMILIES, MODELS, TOLERANCE, family_trial

from safelfd.bounds.coverage import Coverage
from safelfd.experiments.runner import UNCONVERGED, Runner

TITLES = (
    "Coverage",
    "Mean bound",
    "Certified",
    "Good ones certified",
    "False certificates",
    "Withheld",
)


def parse():
    kinds = list(dict.fromkeys(kind for f in FAMILIES.values() for kind in f.behaviours))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worlds", type=int, default=100, help="for each cell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--families", nargs="+", choices=list(FAMILIES), default=list(FAMILIES))
    parser.add_argument("--demonstrators", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--model", choices=MODELS, default="default")
    parser.add_argument("--keep", metavar="DIR", help="keep replicates here, and resume from them")
    parser.add_argument("--workers", type=int, help="local processes; 1 runs without Dask")
    parser.add_argument("--scheduler", metavar="ADDRESS")
    return parser.parse_args()


def figures(records):
    """Coverage and the mean bound are over the runs whose verdict was not withheld."""
    done = [record for record in records if UNCONVERGED not in record]
    loss, certified, withheld = (
        np.array([record[name] for record in done]) for name in ("loss", "certified", "withheld")
    )
    cell = Coverage.of([record for record in done if not record["withheld"]])
    good = certified[loss <= TOLERANCE / 10]
    shares = certified, good, certified & (loss > TOLERANCE), withheld
    return [f"{cell.coverage:.2f}", f"{cell.mean_bound:.2g}"] + [
        f"{share.mean():.2f}" if len(share) else "" for share in shares
    ]


def main():
    options = parse()
    cells = [
        {"family": family, "kind": kind, "count": count}
        for family in options.families
        for kind in FAMILIES[family].behaviours
        if kind in options.demonstrators
        for count in FAMILIES[family].counts
    ]
    jobs = [
        cell | {"model": options.model, "seed": options.seed, "world": world}
        for world in range(options.worlds)
        for cell in cells
    ]
    records = Runner(options.scheduler, options.workers, options.keep).run(family_trial, jobs)
    print("| Worlds | Demonstrator | Demos |", " | ".join(TITLES), "|")
    print("|---" * (3 + len(TITLES)) + "|")
    for i, cell in enumerate(cells):
        print("|", " | ".join([*map(str, cell.values()), *figures(records[i :: len(cells)])]), "|")
    print(
        f"\n{options.worlds} worlds a cell, seed {options.seed}. A coverage of 0.95 has a standard "
        f"error of {(0.95 * 0.05 / options.worlds) ** 0.5:.3f}. A good policy truly loses at most "
        f"{TOLERANCE / 10:g}, and a certificate is false if it loses over {TOLERANCE:g}. "
        f"{sum(UNCONVERGED in record for record in records)} of {len(jobs)} did not converge."
    )


if __name__ == "__main__":
    main()
