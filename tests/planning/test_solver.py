import numpy as np
import pytest
from oracles import TIMES, Dense
from posterior_oracle import solve_all
from scipy import sparse

import safelfd as sl
from safelfd.numerics import lanes
from safelfd.numerics.lanes import from_blocks
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.solver import solver_for


def optimal_values(mdp, weights):
    solved = solver_for(mdp).near(weights).start_values(weights)
    return solved + weights @ (mdp.start @ mdp.arrival_features)


def weights_for(mdp, count=40):
    return uniform_weights(count, mdp.n_features, np.random.default_rng(1))


def corridor(size, discount):
    left, right = (
        sparse.csr_array(
            (np.ones(size), (np.arange(size), np.clip(np.arange(size) + d, 0, size - 1)))
        )
        for d in (-1, 1)
    )
    for matrix in (left, right):
        matrix.resize((size, size))
    features = np.random.default_rng(0).random((size, 3))
    return sl.MDP([left, right], features, np.full(size, 1 / size), discount)


@pytest.mark.parametrize(("discount", "horizon"), TIMES)
@pytest.mark.parametrize("accuracy", [1e-8, 1e-3])
def test_action_values_match_dense_planning(discount, horizon, accuracy):
    dense = Dense.random(discount, horizon)
    mdp = dense.mdp()
    weights = weights_for(mdp)
    optimal, q = solve_all(dense, weights)
    step, pair = np.divmod(np.arange(len(q) * mdp.n_pairs), mdp.n_pairs)
    solver = solver_for(mdp).within(accuracy).near(weights)
    found = from_blocks(solver.action_values(weights, solver.queries(pair, step)), len(weights))
    expected = q[step, mdp.pair_state[pair], mdp.pair_action[pair]].T
    np.testing.assert_allclose(found[:, :-1], expected, atol=2 * accuracy)
    np.testing.assert_allclose(optimal_values(mdp, weights), optimal, atol=2e-8)


@pytest.mark.parametrize(
    "mdp",
    [
        sl.random_grid(discount=0.999, rng=0),
        sl.random_grid(30, discount=0.8, rng=0),
        sl.random_graph(400, discount=0.999, rng=0),
        sl.random_graph(300, discount=1, ending=0.05, rng=0),
        corridor(500, 0.999),
    ],
    ids=["elimination", "sweeps", "span", "undiscounted", "corridor"],
)
def test_every_method_agrees_with_policy_iteration(mdp):
    weights = weights_for(mdp, 3)
    expected = [sl.plan(mdp, w).value for w in weights]
    np.testing.assert_allclose(optimal_values(mdp, weights), expected, atol=1e-6, rtol=0)


def test_each_lane_has_its_own_discount():
    solver = solver_for(sl.random_grid(rng=0))
    weights, discounts = uniform_weights(3, 8, np.random.default_rng(0)), np.array([0.1, 0.5, 0.9])
    found = solver.action_values(weights, solver.queries(), discounts).ravel()[:3]
    expected = [
        sl.plan(sl.random_grid(discount=d, rng=0), w).value
        for w, d in zip(weights, discounts, strict=True)
    ]
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_vector_exp_and_log_match_numpy():
    @lanes.part
    def apply(x, out):
        for row in range(len(x)):
            lanes.store(out, row, lanes.exp(lanes.load(x, row)))
            lanes.store(x, row, lanes.log(lanes.load(out, row)))

    from numba import njit

    x = np.random.default_rng(0).uniform(-700, 700, (50, lanes.LANES))
    logs, powers = x.copy(), np.empty_like(x)
    njit(lambda a, b: apply(a, b))(logs, powers)
    np.testing.assert_allclose(powers, np.exp(x), rtol=2e-11)
    np.testing.assert_allclose(logs, np.log(powers), atol=2e-13, rtol=0)
