"""How often the 95% bound covers the learned policy's true loss, by world and demonstrator.

    python benchmarks/coverage.py --worlds 400 --keep replicates

Prints a Markdown table. Each entry is the coverage, then the mean bound. The paper's model is
Softmax(100) on distinct pairs.
"""

import argparse
from itertools import product

from safelfd.cli.console import progress_bar
from safelfd.experiments.families import FAMILIES, MODELS, family_trial
from safelfd.experiments.runner import Runner
from safelfd.experiments.trial import Coverage


def parse():
    kinds = list(dict.fromkeys(kind for f in FAMILIES.values() for kind in f.behaviours))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worlds", type=int, default=400, help="for each cell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--families", nargs="+", choices=list(FAMILIES), default=list(FAMILIES))
    parser.add_argument("--demonstrators", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--demos", nargs="+", type=int, choices=(1, 9), default=(1, 9))
    parser.add_argument("--keep", metavar="DIR", help="keep replicates here, and resume from them")
    parser.add_argument("--workers", type=int, help="local processes; 1 runs without Dask")
    parser.add_argument("--scheduler", metavar="ADDRESS")
    return parser.parse_args()


def entry(cell):
    lost = f" ({cell.unconverged} gave no bound)" if cell.unconverged else ""
    return f"{cell.coverage:.3f}, {cell.mean_bound:.3g}{lost}"


def main():
    options = parse()
    rows = [
        (family, kind)
        for family in options.families
        for kind in FAMILIES[family].behaviours
        if kind in options.demonstrators
    ]
    columns = list(product(options.models, options.demos))
    cells = [
        (family, kind, model, count)
        for (family, kind), (model, count) in product(rows, columns)
        if count in FAMILIES[family].counts
    ]
    jobs = [
        {"family": f, "kind": k, "model": m, "count": n, "seed": options.seed, "world": world}
        for world in range(options.worlds)
        for f, k, m, n in cells
    ]
    with progress_bar():
        records = Runner(options.scheduler, options.workers, options.keep).run(family_trial, jobs)
    found = {cell: Coverage.of(records[i :: len(cells)]) for i, cell in enumerate(cells)}
    titles = [f"{model.title()}, {count} demo{'s' * (count > 1)}" for model, count in columns]
    print("| Worlds | Demonstrator |", " | ".join(titles), "|")
    print("|---" * (2 + len(columns)) + "|")
    for row in rows:
        entries = [entry(found[row + c]) if row + c in found else "" for c in columns]
        print("|", " | ".join([*row, *entries]), "|")
    print(
        f"\nCoverage, then the mean bound, on {options.worlds} worlds with seed {options.seed}. "
        f"A coverage of 0.95 has a standard error of {(0.95 * 0.05 / options.worlds) ** 0.5:.3f}. "
        f"{sum(cell.unconverged for cell in found.values())} of {len(jobs)} did not converge."
    )


if __name__ == "__main__":
    main()
