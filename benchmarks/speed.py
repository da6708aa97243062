"""Time and peak memory of every feature, through Python and through the command.

    python benchmarks/speed.py features    # or with no part, everything
    python benchmarks/speed.py bounds --only grid taxi

- features: each case of features.py, small and large, through Python and as a whole process,
  beside a baseline. Figures are CPU seconds on one thread.
- bounds: a default posterior and bound on each problem, in a warm process of its own. The baseline
  is what the paper's walk would need: 10,000 solves by SciPy value iteration to 1e-4.
- cores: the same on one thread and on two, for runs of over a second.
- peers: the scripts that set one feature beside another library.
"""

import argparse
import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from commands import process

HERE = Path(__file__).resolve().parent
ONE_THREAD = {f"{x}_THREADS": "1" for x in ("NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "POLARS_MAX")}
LONG_RUNS = [("grid", 20_000)] + [
    (name, 1000)
    for name in (
        "graph-1000",
        "corridor-1000",
        "900-states",
        "30-features",
        "144-features",
        "10000-states",
    )
]
PEERS = (
    "paper_speed.py",
    "entropy.py",
    "improvement.py program",
    "improvement.py speed",
    "assess_study.py speed",
    "reading.py",
    "formats.py",
    "estimates.py --replicates 0",
)


def timed(work, *arguments, **options):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments, **options)
    return result, time.perf_counter() - wall, time.process_time() - cpu


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def heading(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def apart(work, *arguments):
    """Run in a new process, so that the peak memory is this work's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def value_iteration(mdp, weights):
    from safelfd.planning.optimal import state_maxima

    rewards, values = mdp.features @ weights, 0 * mdp.start
    for _ in range(mdp.horizon or 10**6):
        before, values = (
            values,
            state_maxima(mdp, rewards + mdp.discount * (mdp.transitions @ values)),
        )
        if abs(values - before).max() < 1e-4:
            break


def certify(demos, seed, threads, draws=1000):
    import safelfd as sl

    with sl.threads(threads):
        posterior = sl.sample_rewards(demos.mdp, demos, effective_draws=draws, rng=seed)
        return sl.bound(posterior.policy, posterior)


def one_bound(name, seed, threads, seeds):
    import numpy as np
    from problems import build

    certify(build("1-demo", seed + 100)[0], seed, threads)
    runs = []
    for world in range(seed, seed + seeds):
        demos, weights = build(name, world)
        found, wall, cpu = timed(certify, demos, seed, threads)
        runs.append(
            (wall, cpu, found.effective_draws, 1e4 * timed(value_iteration, demos.mdp, weights)[1])
        )
        if wall > 3:
            break
    wall, cpu, size, baseline = np.mean(runs, axis=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    row(name, len(runs), wall, cpu, f"{size:,.0f}", peak, f"{baseline / wall:,.0f}")


def bounds(options):
    names = options.only or apart(problem_names)
    heading(
        "Problem", "Worlds", "Seconds", "CPU s", "Tail effective draws", "MB", "Times the baseline"
    )
    for name in names:
        apart(one_bound, name, options.seed, options.threads, options.worlds)


def cores(options):
    heading("Problem", "Effective draws", "One thread, seconds", "Two", "Ratio")
    for name, draws in LONG_RUNS:
        if name in (options.only or [name]):
            apart(one_and_two, name, draws, options.seed)


def one_and_two(name, draws, seed):
    from problems import build

    for warm in ("grid-0.999", "30-features"):  # Between them they load every kernel.
        certify(build(warm, seed + 100)[0], seed, 2)
    one, two = (timed(certify, build(name, seed)[0], seed, n, draws)[1] for n in (1, 2))
    row(name, f"{draws:,}", one, two, one / two)


def problem_names():
    from problems import PROBLEMS

    return list(PROBLEMS)


def features(options):
    apart(feature_rows, options)


def feature_rows(options):
    os.environ.update(ONE_THREAD)
    from features import CASES

    heading("Feature", "Size", "Python", "Command", "Baseline", "Command, MB", "The baseline is")
    for name in options.only or CASES:
        case, sizes = CASES[name]
        for size in sizes[: 1 if options.small else 2]:
            with tempfile.TemporaryDirectory() as folder:
                cells = one_feature(case, size, size == sizes[0], options.seed, folder)
            row(name, f"{size:,}", *cells)


def one_feature(case, size, small, seed, folder):
    """Warm CPU seconds on one thread."""

    def warm(job):
        first = timed(job)[2]  # It may import a library, or load or compile a kernel.
        return timed(job)[2] if small or first < 1 else first

    with contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
        work, line, baseline, *typed = case(size, seed)
        ours, theirs = warm(work), warm(baseline)
    seconds, peak = process(line, folder, *typed)
    return ours, seconds, theirs, peak, case.__doc__.split("Baseline: ")[1]


def peers(options):
    for line in PEERS + (f"icu_sepsis.py {options.icu}",) * bool(options.icu):
        print(f"\n{line}", flush=True)
        subprocess.run([sys.executable, *line.split()], cwd=HERE, check=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (features, bounds, cores, peers)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="see problems.py or features.py")
    parser.add_argument("--small", action="store_true", help="only each feature's small size")
    parser.add_argument("--icu", type=os.path.abspath, metavar="ASSETS", help="see icu_sepsis.py")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--worlds", type=int, default=8, help="of each quick problem")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments)
