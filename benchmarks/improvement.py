"""Policy improvement: against plain linear programs, its speed, and how often its claims are false.

python benchmarks/improvement.py program | speed | large | claims [--worlds 400] [--first 1000]
"""

import argparse
import time
from collections import Counter, defaultdict
from contextlib import contextmanager

import numpy as np
from scipy import optimize, sparse

from safelfd.evidence.demonstrators import Softmax
from safelfd.improvement.column_generation import Game
from safelfd.improvement.cvar import minimise_cvar, trim
from safelfd.improvement.hill_climbing import climb_changes
from safelfd.improvement.improve import improve
from safelfd.improvement.search import Objective, Search
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.numerics.risk import CVaR, VaR
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.optimal import plan
from safelfd.posterior.sampling import sample_rewards
from safelfd.runtime import watching
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import random_grid


def demonstrated(mdp, episodes, steps, seed):
    weights = uniform_weights(1, mdp.n_features, np.random.default_rng(seed))[0]
    return simulate(plan(mdp, weights).policy, episodes, steps, rng=seed)


@contextmanager
def clock():
    """CPU seconds in all and while drawing rewards, and wall seconds."""
    spent, last, wall = Counter(), ["", time.process_time()], time.perf_counter()

    def watch(stage, fraction=None):
        now = time.process_time()
        spent["cpu"] += now - last[1]
        spent["drawing"] += (now - last[1]) * last[0].startswith("Drawing")
        last[:] = stage, now

    with watching(watch):
        yield spent
    watch("")
    spent["wall"] = time.perf_counter() - wall


def occupancy_program(mdp, draws, compact):
    """The least CVaR 95% by HiGHS, with variables for the occupancies and the draws' excesses.

    The plain program is BROIL's: each draw's row holds its reward for every pair. The compact one
    adds variables for the feature counts, which makes those rows short.
    """
    weights, size, flow = draws.flat(), draws.count, mdp.by_state - mdp.discount * mdp.transitions.T
    if compact:
        flow = sparse.block_array([[flow, None], [mdp.features.T, -np.eye(mdp.n_features)]])
        returns = sparse.hstack([sparse.csr_array((size, mdp.n_pairs)), weights])
    else:
        returns = sparse.csr_array(weights @ mdp.features.T)
    extra = flow.shape[1] - mdp.n_pairs
    return optimize.linprog(
        np.concatenate([np.zeros(flow.shape[1]), [1], np.full(size, 20 / size)]),
        -sparse.hstack([returns, np.ones((size, 1)), sparse.eye_array(size)]),
        -draws.flat("optimal_value"),
        sparse.hstack([flow, sparse.csr_array((flow.shape[0], size + 1))]),
        np.append(mdp.start, np.zeros(extra)),
        [(0, None)] * mdp.n_pairs + [(None, None)] * (extra + 1) + [(0, None)] * size,
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
    ).fun


def program(_):
    for name, mdp in ("grid", random_grid(32, rng=1)), ("graph", random_graph(1000, 4, 8, rng=1)):
        posterior = sample_rewards(mdp, demonstrated(mdp, 1, 30, 1), Softmax(100), rng=1)
        draws = posterior.draws.select(np.s_[:250, :8])
        with clock() as ours:
            best = minimise_cvar(posterior, draws=draws)
        print(f"{name}, {mdp.n_states} states, {draws.count} draws: {ours['cpu']:.3f} CPU s")
        for compact in True, False:
            with clock() as theirs:
                value = occupancy_program(mdp, draws, compact)
            print(
                f"  {'compact' if compact else 'plain'} program: {theirs['cpu']:.2f} CPU s, "
                f"{theirs['cpu'] / ours['cpu']:.0f} times as long; "
                f"the optima differ by {abs(value - best.cvar):.1e}",
                flush=True,
            )


def speed(_):
    runs = []
    for seed in range(100, 112):
        mdp = random_grid(rng=seed)
        posterior = sample_rewards(mdp, demonstrated(mdp, 3 ** (seed % 3), 100, seed), rng=seed)
        for given in posterior.policy, Policy.uniform(mdp):
            with clock() as spent:
                improve(given, posterior, (VaR, CVaR)[seed % 2]())
            runs.append([spent["cpu"] - spent["drawing"], spent["cpu"], spent["wall"]])
    names = "CPU s beyond drawing", "CPU s in all", "wall s in all"
    for name, column in zip(names, np.transpose(runs), strict=True):
        print(f"{len(runs)} runs, {name}: median {np.median(column):.2f}, most {column.max():.2f}")


def large(_):
    mdp = random_grid(100, rng=1)
    with clock() as spent:
        posterior = sample_rewards(mdp, demonstrated(mdp, 3, 50, 1), rng=1)
    print(f"{mdp}: sampling took {spent['cpu']:.0f} CPU s", flush=True)
    for given in posterior.policy, Policy.uniform(mdp):
        with clock() as spent:
            result = improve(given, posterior)
        print(result)
        print("{cpu:.1f} CPU s, of which {drawing:.1f} drawing; {wall:.1f} wall s".format(**spent))


def best_on(reference, risk):
    """The policy of least risk on the reference draws: exactly for CVaR, locally for VaR."""
    search, goal = Search.on(reference, reference.draws), Objective(risk)
    game = Game(search)
    mix = game.minimise(Objective(CVaR(risk.level)))
    if isinstance(risk, CVaR):
        return game.policy(mix)
    return climb_changes(search, goal, game.policy(trim(game, mix, goal, 1e-4)))[0]


def claims(options):
    """Half the worlds use each risk measure, and a quarter the default demonstrator."""
    tallies = defaultdict(Counter)
    for seed in range(options.first, options.first + options.worlds):
        mdp, risk = random_grid(5, 4, rng=seed), (VaR, CVaR)[seed % 2]()
        demos = demonstrated(mdp, 1 + seed % 3, 5, seed)
        model = None if seed % 8 < 2 else Softmax(100)
        posterior = sample_rewards(mdp, demos, model, rng=seed)
        reference = sample_rewards(mdp, demos, model, effective_draws=30_000, rng=seed + 10**6)
        best = best_on(reference, risk)
        least = risk.estimate(reference.losses(best))
        for name, given in ("learned", posterior.policy), ("optimal", best):
            result = improve(given, posterior, risk)
            old, new = (risk.estimate(reference.losses(p)) for p in (given, result.policy))
            tallies[name, str(risk)].update(
                worlds=1,
                claims=int(result.improved),
                false=int(result.improved and new >= old),
                gain_overstated=int(result.improved and result.gain.lower > old - new),
                bound_too_low=int(result.after.value < new - 1e-7),
                could_gain_tenth=int(least < 0.9 * old),
                of_those_claimed=int(least < 0.9 * old and result.improved),
            )
    for key, tally in sorted(tallies.items()):
        print(*key, dict(tally))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (program, speed, large, claims)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--worlds", type=int, default=400)
    parser.add_argument("--first", type=int, default=1000, help="the first world's seed")
    arguments = parser.parse_args()
    studies[arguments.study](arguments)
