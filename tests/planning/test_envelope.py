import numpy as np
import pytest

import safelfd as sl
from safelfd.numerics.lanes import LANES
from safelfd.numerics.sphere import on_sphere, uniform_weights
from safelfd.planning.envelope import Envelope, discount_nodes
from safelfd.planning.solver import solver_for


def near(centre, spread, count, seed):
    noise = np.random.default_rng(seed).standard_normal((count, len(centre)))
    return on_sphere(centre + spread * noise)


def envelope_of(mdp, pairs, weights, discounts=None):
    """From the optimal policies of one block of rewards."""
    solver = solver_for(mdp)
    queries, scale = solver.queries(pairs, 0 * pairs), (1 - 1 / solver.length) / mdp.discount
    nodes = np.array([mdp.discount])
    if discounts is not None:
        nodes = discount_nodes(discounts, mdp.discount, scale)
    policies = solver.planned(weights, queries, discounts).policies
    planes = solver.successor_features(policies, queries, nodes, mdp.n_features)
    empty = Envelope.empty(nodes, scale, len(pairs), mdp.n_features)
    return empty.grown(planes, weights, discounts, 1e-9, np.float64, forget=True)


def error(found, exact):
    """The largest, beyond a constant of each reward."""
    return np.ptp(found[0].T[: len(exact)] - exact, axis=1).max()


def optimal(mdp, pairs, weights):
    return np.array([sl.plan(mdp, own).action_values[0, pairs] for own in weights])


@pytest.mark.parametrize(
    "settings", [{}, {"terminal": (7, 20)}, {"discount": 1, "horizon": 12}], ids=str
)
def test_it_is_exact_for_the_rewards_that_it_was_built_from(settings):
    mdp, weights = sl.random_grid(6, 4, rng=0, **settings), near(np.zeros(4), 1, LANES, 0)
    pairs = np.arange(mdp.n_pairs)
    found = envelope_of(mdp, pairs, weights)(weights, None)
    assert error(found, optimal(mdp, pairs, weights)) < 1e-6


def test_it_never_exceeds_the_optimal_values_of_other_rewards():
    mdp, seen = sl.random_grid(6, 4, rng=0), near(np.eye(4)[0], 0.1, LANES, 0)
    pairs, fresh = np.arange(mdp.n_pairs), near(np.zeros(4), 1, LANES, 1)
    envelope = envelope_of(mdp, pairs, seen)
    found = envelope(fresh, None)[0].T + (fresh @ envelope.centre)[:, None]
    short = optimal(mdp, pairs, fresh) - found
    assert short.min() > -1e-6
    assert short.max() > 0.1


@pytest.mark.parametrize("terminal", [(), (1220, 1222)])
def test_a_few_policies_serve_other_rewards_near_them_in_a_large_problem(terminal):
    mdp = sl.random_grid(60, discount=0.95, terminal=terminal, rng=0)
    centre = uniform_weights(1, 8, np.random.default_rng(0))[0]
    pairs, fresh = np.arange(*mdp.offsets[[1230, 1231]]), near(centre, 0.005, 4, 1)
    envelope = envelope_of(mdp, pairs, near(centre, 0.01, LANES, 0))
    assert error(envelope(fresh, None), optimal(mdp, pairs, fresh)) < 1e-3


def test_a_far_prize_counts():
    rows = ["." * 60] * 59 + ["." * 59 + "G"]
    mdp = sl.grid_world(rows, {".": "floor", "G": "prize"}, 0.98, slip=0.1)
    pairs, weights = np.arange(mdp.offsets[1]), near(np.array([0.1, 1]), 0.05, LANES, 0)
    found = envelope_of(mdp, pairs, weights)(weights, None)
    assert error(found, optimal(mdp, pairs, weights[:4])) < 1e-5


def test_discounts_between_the_nodes_are_interpolated():
    mdp, weights = sl.random_grid(6, 4, discount=0.95, rng=0), near(np.zeros(4), 1, LANES, 0)
    pairs, discounts = np.arange(mdp.n_pairs), np.linspace(0.2, 0.9, LANES)
    exact = [
        optimal(sl.random_grid(6, 4, discount=discount, rng=0), pairs, [own])[0]
        for own, discount in zip(weights, discounts, strict=True)
    ]
    found = envelope_of(mdp, pairs, weights, discounts)(weights, discounts)
    assert error(found, np.array(exact)) < 0.02 * np.ptp(exact, axis=1).mean()


@pytest.mark.parametrize("discounts", [None, np.linspace(0.3, 0.8, LANES)], ids=["own", "myopic"])
def test_the_gradient_matches_differences(discounts):
    mdp, rng = sl.random_grid(5, 3, rng=0), np.random.default_rng(0)
    pairs, weights = np.arange(mdp.n_pairs), near(np.zeros(3), 1, LANES, 1)
    envelope = envelope_of(mdp, pairs, near(np.zeros(3), 1, LANES, 0), discounts)
    seeds = rng.standard_normal((1, len(pairs), LANES))

    def total(weights):
        return (seeds * envelope(weights, discounts)).sum(axis=(0, 1))

    rises = [(total(weights + step) - total(weights - step)) / 2e-8 for step in 1e-8 * np.eye(3)]
    assert envelope.pull_back(weights, discounts, seeds) == pytest.approx(
        np.transpose(rises), abs=1e-3
    )


@pytest.mark.parametrize("terminal", [(), (3,)])
def test_a_long_horizon_that_is_skipped_gives_the_values_of_every_backup(terminal):
    mdp = sl.random_grid(4, 3, discount=1, horizon=2000, terminal=terminal, rng=0)
    solver, weights = solver_for(mdp), near(np.zeros(3), 1, 4, 0)
    pairs = np.arange(mdp.n_pairs)
    found = solver.action_values(weights, solver.queries(pairs, 0 * pairs))[0, :-1, :4].T
    assert found == pytest.approx(optimal(mdp, pairs, weights), abs=1e-6)
