"""Time the table of estimates, and check its errors: python benchmarks/estimates.py [--log FILE]

The log has the columns `bus, month, mileage_bin, replace`, as Rust's data do. Without one, a fleet
is simulated. The bootstrap draws whole buses and estimates the dynamics again each time. Where
`econirl` is installed, its NFXP estimator is timed on the same log. Times are warm CPU seconds.
"""

import argparse
import importlib.util
import time

import numpy as np
import polars as pl

import safelfd as sl
from safelfd.io.logs.sharing import SharedDynamics
from safelfd.worlds.buses import bus_engines

COLUMNS = sl.LogColumns(episode="bus", step="month", state=["mileage_bin"], action=["replace"])
DISCOUNT = 0.9999


def timed(work, *arguments):
    began = time.process_time()
    return work(*arguments), time.process_time() - began


def simulated_log():
    mdp = bus_engines()
    demos = sl.simulate(sl.soft_policy(mdp, mdp.scaled_weights([-0.003, -9])), 100, 80, rng=0)
    columns = demos.episode, demos.step, demos.state, demos.action
    return pl.DataFrame(columns, ["bus", "month", "mileage_bin", "replace"])


def fit_log(log):
    shared = SharedDynamics(increments=0, resets={1: 0})
    model = sl.model_from_log(log, COLUMNS, discount=DISCOUNT, shared=shared)
    return sl.max_entropy(model.mdp, model.demos)


def whole_table(log):
    """From the raw log to the estimates, their errors, the likelihood and the held-out score."""
    return str(fit_log(log))


def bootstrap(log, replicates):
    buses, rng = log.partition_by("bus"), np.random.default_rng(0)
    for _ in range(replicates):
        drawn = rng.integers(len(buses), size=len(buses))
        again = pl.concat(buses[bus].with_columns(bus=pl.lit(i)) for i, bus in enumerate(drawn))
        yield list(fit_log(again).estimates.values())


def econirl_table(log):
    import pandas as pd
    from econirl.datasets import rust_bus_reward_spec
    from econirl.estimators import NFXP

    model = NFXP(90, discount=DISCOUNT, utility=rust_bus_reward_spec(90), se_method="clustered")
    model.fit(
        pd.DataFrame(log.to_dict(as_series=False)), state="mileage_bin", action="replace", id="bus"
    )
    return f"{model.params_}, errors {model.se_}, log-likelihood {model.log_likelihood_:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", help="a CSV file")
    parser.add_argument("--replicates", type=int, default=400)
    options = parser.parse_args()
    log = pl.read_csv(options.log) if options.log else simulated_log()
    log = log.select("bus", "month", "mileage_bin", "replace")
    print(whole_table(log))
    seconds = np.median([timed(whole_table, log)[1] for _ in range(5)])
    print(f"The whole table: {seconds:.3f} s")
    if importlib.util.find_spec("econirl"):
        econirl_table(log)
        table, theirs = timed(econirl_table, log)
        print(f"econirl: {theirs:.1f} s, {theirs / seconds:.0f} times as long: {table}")
    if options.replicates:
        print("Bootstrap errors:", np.std([*bootstrap(log, options.replicates)], axis=0, ddof=1))


if __name__ == "__main__":
    main()
