"""Small problems under every kind of horizon, and slow answers about the best policy for them."""

from functools import cache

import numpy as np
from scipy import optimize

from safelfd.evidence.demonstrators import Softmax
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.planning.optimal import plan
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import random_grid

WORLDS = {
    "discounted": lambda: random_grid(4, 4, terminal=[5], rng=1),
    "patient": lambda: random_graph(10, 3, 4, 0.999, rng=2),
    "horizon": lambda: random_graph(10, 3, 4, 1, 4, rng=3),
    "discounted horizon": lambda: random_grid(3, 4, 0.8, 5, rng=4),
    "ending": lambda: random_graph(10, 3, 4, 1, ending=0.2, rng=5),
}


@cache
def vague_posterior(world):
    """A posterior that leaves the best policy in doubt."""
    mdp = WORLDS[world]()
    demos = simulate(plan(mdp, np.linspace(-0.4, 0.3, mdp.n_features)).policy, 1, 3, rng=0)
    return sample_rewards(mdp, demos, Softmax(20), rng=0)


def random_policy(mdp, rng):
    """Stochastic, and time-dependent if there is a horizon."""
    shape = (mdp.horizon, mdp.n_states) if mdp.horizon else (mdp.n_states,)
    return Policy.from_table(mdp, rng.dirichlet(np.ones(mdp.n_actions), shape))


def single_changes(policy):
    """Every policy that takes one fixed action in one state, at one step under a horizon."""
    mdp = policy.mdp
    whole = np.broadcast_to(policy.probabilities, (mdp.horizon or 1, mdp.n_pairs))
    for step, pair in np.ndindex(whole.shape):
        table = whole.copy()
        table[step, mdp.pair_state == mdp.pair_state[pair]] = 0
        table[step, pair] = 1
        yield Policy(mdp, table)


def occupancy_optimum(mdp, draws, level, mean_weight):
    """Rockafellar and Uryasev's linear program, dense, over all occupancies at all steps."""
    own, onward = mdp.by_state.toarray(), mdp.discount * mdp.transitions.toarray().T
    steps, size = mdp.horizon or 1, draws.count
    later = np.eye(steps, k=-1) if mdp.horizon else np.eye(1)
    flow = np.kron(np.eye(steps), own) - np.kron(later, onward)
    arriving = np.concatenate([mdp.start, np.zeros((steps - 1) * mdp.n_states)])
    live = np.tile(~mdp.terminal, steps)
    rewards = np.tile(draws.flat() @ mdp.features.T, steps)
    best = draws.flat("optimal_value") - draws.flat() @ (mdp.start @ mdp.arrival_features)
    tail_cost = (1 - mean_weight) * np.append(1, np.full(size, 1 / ((1 - level) * size)))
    solved = optimize.linprog(
        np.concatenate([-mean_weight * rewards.mean(axis=0), tail_cost]),
        -np.hstack([rewards, np.ones((size, 1)), np.eye(size)]),
        -best,
        np.hstack([flow, np.zeros((len(flow), size + 1))])[live],
        arriving[live],
        [(0, None)] * flow.shape[1] + [(None, None)] + [(0, None)] * size,
    )
    return solved.fun + mean_weight * best.mean()
