import numpy as np
import pytest

import safelfd as sl
from safelfd.numerics.sphere import on_sphere, uniform_weights
from safelfd.planning.reduction import Reduction
from safelfd.planning.solver import solver_for


def reduced(mdp, state, seen, fresh, threshold):
    """How many states the small MDP has, and its largest error in the state's advantages."""
    whole, pairs = solver_for(mdp), np.arange(mdp.offsets[state], mdp.offsets[state + 1])
    reduction = Reduction.of(whole, whole.queries(pairs, 0 * pairs), seen, None)
    solver, queries = reduction.above(threshold)
    found = solver.action_values(fresh, queries)[0, :-1, : len(fresh)].T
    exact = [sl.plan(mdp, weights).action_values[0, pairs] for weights in fresh]
    return len(solver.model.start), np.ptp(found - exact, axis=1).max()


@pytest.mark.parametrize("terminal", [(), (620, 622)])
def test_a_small_problem_is_right_for_other_rewards_near_the_sample(terminal):
    mdp, rng = sl.random_grid(40, discount=0.95, terminal=terminal, rng=0), np.random.default_rng(0)
    centre = uniform_weights(1, 8, rng)
    seen, fresh = on_sphere(centre + 0.01 * rng.standard_normal((2, 32, 8)))
    size, error = reduced(mdp, 20 * 41, seen, fresh[:4], 1e-5)
    assert size < mdp.n_states / 4
    assert error < 1e-3


def test_a_far_prize_counts():
    rows = ["." * 40] * 39 + ["." * 39 + "G"]
    mdp = sl.grid_world(rows, {".": "floor", "G": "prize"}, 0.98, slip=0.1)
    seen, fresh = on_sphere([0.1, 1] + 0.05 * np.random.default_rng(0).standard_normal((2, 32, 2)))
    assert reduced(mdp, 0, seen, fresh[:4], 1e-5)[1] < 1e-4
