"""Recover known weights on a road network with many goals: python benchmarks/route_choice.py

The town has 528 links and discount 1, and each destination gets ten trips from random links. Times
are CPU seconds. Memory is the most that the fit allocates at once, measured in a second run.
"""

import argparse
import time
import tracemalloc

import numpy as np

import safelfd as sl
from safelfd.model.trips import on_map
from safelfd.worlds.roads import road_network

TRUTH = {"minutes": -1.5, "toll": -0.8, "left_turn": -0.7, "u_turn": -3.0}


def trips(size, destinations, seed):
    rng = np.random.default_rng(seed)
    town = road_network(size, destinations, rng=rng)
    goals = map(town.goal, town.goals)
    policies = (sl.soft_policy(goal, goal.scaled_weights(TRUTH)) for goal in goals)
    return on_map([sl.simulate(policy, 10, rng=rng) for policy in policies])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("destinations", type=int, nargs="*", default=[15, 150])
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    small = trips(3, 2, 0)
    sl.max_entropy(small.mdp, small)  # Load the compiled kernels.
    for destinations in options.destinations:
        demos, began = trips(12, destinations, options.seed), time.process_time()
        fit = sl.max_entropy(demos.mdp, demos)
        table, fitted = fit.table(), time.process_time() - began
        text, whole = str(fit), time.process_time() - began
        tracemalloc.start()
        sl.max_entropy(demos.mdp, demos).table()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        inside = sum(
            table[name].low <= weight <= table[name].high for name, weight in TRUTH.items()
        )
        print(
            f"{destinations} destinations: {fitted:.1f} s, or {whole:.1f} s with the held-out "
            f"score; {peak / 1e6:.1f} MB; {inside} of {len(TRUTH)} intervals hold the truth"
        )
        print(text, end="\n\n")


if __name__ == "__main__":
    main()
