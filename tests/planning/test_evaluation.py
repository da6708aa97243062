import numpy as np
import pytest
from oracles import TIMES, Dense
from scipy import sparse

from safelfd.errors import InputError
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import (
    discounted_sum,
    evaluate,
    feature_counts,
    occupancy,
    state_sums,
    weight_vector,
)
from safelfd.planning.krylov import _bicgstab, solve_directly
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import grid_world


@pytest.mark.parametrize("time", TIMES)
def test_counts_and_values_match_the_dense_oracle(time):
    dense = Dense.random(*time)
    mdp, tables, weights = dense.mdp(), dense.random_tables(), np.array([1, -2, 0.5, 3])
    policy, expected = Policy.from_table(mdp, tables), dense.counts(tables)
    assert feature_counts(policy) == pytest.approx(expected, abs=1e-10)
    assert mdp.start @ state_sums(policy, mdp.features) == pytest.approx(expected, abs=1e-10)
    assert evaluate(policy, weights) == pytest.approx(expected @ weights, abs=1e-10)


@pytest.mark.parametrize("time", TIMES)
def test_sampled_counts_approach_the_exact_ones(time):
    dense = Dense.random(*time)
    policy = Policy.from_table(dense.mdp(), dense.random_tables())
    counts = simulate(policy, 20_000, rng=0).feature_counts()
    error = counts.std(axis=0) / np.sqrt(len(counts))
    assert (np.abs(counts.mean(axis=0) - feature_counts(policy)) < 4 * error).all()


def test_a_terminal_start_counts_its_features_once():
    dense = Dense.random(0.9, None)
    policy = Policy.uniform(dense.mdp())
    assert feature_counts(policy, np.eye(7)[6]) == pytest.approx(dense.features[6])


@pytest.mark.parametrize(("horizon", "total"), [(None, 10), (5, 10 * (1 - 0.9**5))])
def test_occupancy_without_endings_is_a_geometric_sum(horizon, total):
    policy = Policy.uniform(random_graph(500, horizon=horizon, rng=0))
    assert occupancy(policy).sum() == pytest.approx(total, rel=1e-10)


def test_a_long_cycle_where_krylov_stalls():
    size, discount = 5000, 0.9999
    order = np.random.default_rng(0).permutation(size)
    moves = sparse.csr_array((np.ones(size), (order, np.roll(order, -1))))
    right = 1.0 * (np.arange(size) == order[-1])
    begin, target = moves.indptr.astype(np.int64), moves.indices.astype(np.int64)
    assert not _bicgstab(begin, target, discount * moves.data, False, right[None].copy(), 1e-11)
    expected = discount ** np.arange(size)[::-1] / (1 - discount**size)
    assert discounted_sum(moves, discount, right)[order] == pytest.approx(expected)


@pytest.mark.parametrize("transposed", [False, True])
def test_krylov_adds_repeated_entries_and_matches_a_dense_solve(transposed):
    rng, size = np.random.default_rng(0), 30
    begin, target = np.arange(size + 1) * 12, rng.integers(size, size=size * 12)
    chance = 0.99 * rng.dirichlet(np.ones(12), size).ravel()
    system = np.eye(size) - sparse.csr_array((chance, target, begin), (size, size)).toarray()
    right = np.column_stack([np.zeros(size), np.eye(size)[3], rng.normal(size=size)])
    expected = np.linalg.solve(system.T if transposed else system, right)
    rows = right.T.copy()
    assert _bicgstab(begin, target, chance, transposed, rows, 1e-11)
    for found in rows.T, solve_directly((chance, target, begin), right, transposed):
        assert found == pytest.approx(expected, abs=1e-8)


def test_weights_by_name():
    mdp = grid_world(["ab"], {"a": "road", "b": "mud", "c": "unseen"}, 0.9)
    assert weight_vector(mdp, {"mud": -1, "unseen": 5}).tolist() == [0, -1]
    with pytest.raises(InputError, match="unknown feature 'sand'"):
        weight_vector(mdp, {"sand": 1})
    with pytest.raises(InputError, match="one weight for each feature"):
        weight_vector(mdp, [1, 2, 3])
