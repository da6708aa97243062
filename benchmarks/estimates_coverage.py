"""How often the entropy fit's 95% intervals hold the truth: python benchmarks/estimates_coverage.py

Each row simulates data sets from a soft-optimal demonstrator. Where the world is random, every data
set has its own world and weights. Weights are in the user's units.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

import safelfd as sl
from safelfd.model.rows import TransitionRows
from safelfd.worlds.buses import bus_engines

BUS = {"mileage": -0.003, "replace": -9.0}


def run(mdp, weights, episodes, steps, rng):
    return sl.simulate(sl.soft_policy(mdp, mdp.scaled_weights(weights)), episodes, steps, rng=rng)


def graph(rng, states=30, discount=0.9, **options):
    mdp = sl.random_graph(states, 3, 3, discount, rng=rng, **options)
    return mdp, dict(zip(mdp.feature_names, rng.normal(0, 3, 3), strict=True))


def weights_of(fit, truth):
    return [("weights", fit.interval(name), value) for name, value in truth.items()]


def buses(rng):
    """100 buses for 120 months at discount 0.9999, and half the cost of replacement."""
    mdp = bus_engines()
    fit = sl.max_entropy(mdp, run(mdp, BUS, 100, 120, rng))
    cheaper = sl.soft_policy(mdp, mdp.scaled_weights(BUS | {"replace": BUS["replace"] / 2}))
    predicted = fit.counterfactual(times={"replace": 0.5}).counts["replace"]
    return [
        *weights_of(fit, BUS),
        ("ratio", fit.ratio("replace", "mileage"), BUS["replace"] / BUS["mileage"]),
        ("counterfactual", predicted, sl.feature_counts(cheaper)[1]),
    ]


def ending(rng):
    """40 episodes of ragged lengths, which end by chance, on a random graph."""
    mdp, truth = graph(rng, ending=0.1)
    return weights_of(sl.max_entropy(mdp, run(mdp, truth, 40, None, rng)), truth)


def few(rng):
    """One to twelve episodes, with 600 steps in all."""
    (mdp, truth), episodes = graph(rng), int(rng.integers(1, 13))
    return weights_of(sl.max_entropy(mdp, run(mdp, truth, episodes, 600 // episodes, rng)), truth)


def habits(rng):
    """30 demonstrators, who each repeat one episode three times, clustered by demonstrator."""
    mdp, truth = graph(rng, discount=1, horizon=15)
    demos = replace(run(mdp, truth, 30, None, rng), demonstrator=tuple(range(30)))
    fit = sl.max_entropy(mdp, demos.repeated([3] * 30), cluster_demonstrators=True)
    return weights_of(fit, truth)


def groups(rng):
    """Two groups of 30 episodes, with different weights."""
    mdp, truth = graph(rng)
    other = {name: weight + rng.normal() for name, weight in truth.items()}
    a, b = (
        replace(run(mdp, weights, 30, 20, rng), demonstrator=(name,) * 30)
        for name, weights in (("a", truth), ("b", other))
    )
    found = sl.max_entropy(mdp, a + b).differences("a", "b")
    return [("differences", found[name], truth[name] - other[name]) for name in truth]


def counted(rng):
    """2,000 choices, in a problem whose dynamics were counted from 60 tries of each pair."""
    mdp, truth = graph(rng, states=15)
    seen = mdp.outcomes
    table = np.zeros((mdp.n_pairs, mdp.n_states))
    np.add.at(table, (seen.pair, seen.next_state), seen.probability)
    count = rng.multinomial(60, table / table.sum(axis=1, keepdims=True))
    pair, next_state = np.nonzero(count)
    columns = mdp.pair_state[pair], mdp.pair_action[pair], next_state, count[pair, next_state]
    rows = TransitionRows(*columns, pair < 0, mdp.n_states, mdp.n_actions, counted=True)
    features = mdp.features[mdp.offsets[:-1]] * mdp.feature_scale
    model = sl.MDP(rows, features, mdp.start, mdp.discount)
    demos = replace(run(mdp, truth, 100, 20, rng), mdp=model)
    return weights_of(sl.max_entropy(model, demos), truth)


def discount(rng):
    """100 episodes of 20 steps on a random graph, with a discount from 0.5 to 0.95."""
    mdp, truth = graph(rng, discount=rng.uniform(0.5, 0.95))
    stated = mdp.replace(discount=0.9)
    demos = replace(run(mdp, truth, 100, 20, rng), mdp=stated)
    fit = sl.max_entropy(stated, demos, estimate_discount=True)
    return [*weights_of(fit, truth), ("discount", fit.interval("(discount)"), mdp.discount)]


def bus_discount(rng):
    """The buses at discount 0.95, which their choices identify only weakly."""
    mdp, truth = bus_engines(0.95), {"mileage": -0.006, "replace": -8.0}
    fit = sl.max_entropy(mdp, run(mdp, truth, 100, 120, rng), estimate_discount=True)
    return [*weights_of(fit, truth), ("discount", fit.interval("(discount)"), 0.95)]


STUDIES = buses, ending, few, habits, groups, counted, discount, bus_discount


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=[study.__name__ for study in STUDIES])
    parser.add_argument("--sets", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for study in (study for study in STUDIES if study.__name__ in options.studies):
        held, began = defaultdict(list), time.process_time()
        for number in range(options.sets):
            for kind, found, truth in study(np.random.default_rng([options.seed, number])):
                held[kind].append(found.low <= truth <= found.high)
        shares = ", ".join(f"{kind} {np.mean(covered):.3f}" for kind, covered in held.items())
        print(f"{study.__name__}: {shares} ({time.process_time() - began:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
