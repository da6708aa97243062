import numpy as np
from scipy import sparse

import safelfd as sl
from safelfd.planning.solver import solver_for
from safelfd.planning.window import Windows
from safelfd.numerics.sphere import uniform_weights


def windowed(mdp, state, weights):
    """How many states the window has, and its largest error in the state's Q*."""
    whole = solver_for(mdp).within(1e-4)
    pairs = np.arange(*mdp.offsets[state : state + 2])
    solver, queries = Windows.of(whole, whole.queries(pairs, 0 * pairs)).near(weights)
    exact = sl.plan(mdp, weights[0]).action_values[0, pairs]
    return len(solver.model.start), np.abs(
        solver.action_values(weights, queries)[0, :-1, 0] - exact
    ).max()


def test_a_window_is_small_and_right_where_rewards_are_near():
    mdp = sl.random_grid(70, discount=0.8, rng=0)
    size, error = windowed(mdp, 35 * 71, uniform_weights(32, 8, np.random.default_rng(0)))
    assert size < mdp.n_states / 3
    assert error < 1e-4


def test_a_window_grows_to_reach_a_far_prize():
    grid = sl.random_grid(70, rng=0)
    prize = sparse.csr_array(([1.0], ([35 * 70 + 25], [0])), shape=(grid.n_states, 1))
    mdp = sl.MDP(grid.transitions, prize, grid.start, 0.9)
    size, error = windowed(mdp, 35 * 70, np.ones((32, 1)))
    assert 25**2 < size < mdp.n_states
    assert error < 1e-4
