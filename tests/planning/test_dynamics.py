import numpy as np
import pytest
from scipy import stats

from safelfd.bounds.assumptions import log_assumptions
from safelfd.bounds.bound import bound
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.rows import TransitionRows
from safelfd.numerics.lanes import LANES
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning import drawn_values
from safelfd.planning.dirichlet import SURPRISES, UNSEEN, extreme_places
from safelfd.planning.drawn_problems import DrawnProblems
from safelfd.planning.drawn_values import ACCURACY, DrawnSolver
from safelfd.planning.evaluation import evaluate
from safelfd.planning.optimal import plan
from safelfd.planning.scale import typical_gap
from safelfd.planning.uncertain import PolicyValues, cautious_policy, draw_problems
from safelfd.posterior.priors import Signs
from safelfd.posterior.sampling import sample_rewards
from safelfd.runtime import threads

TIMES = [(0.9, None), (0.999, None), (1.0, None), (0.9, 4), (1.0, 1)]


def counted(table, states, actions):
    """From rows of (state, action, next state, count, terminated)."""
    state, action, after, count, ended = np.array(table, float).T
    indices = (column.astype(int) for column in (state, action, after))
    return TransitionRows(*indices, count, ended > 0, states, actions, counted=True)


def tangle(discount, horizon, times=1.0, unseen=True):
    """Six states, of which 2 is terminal, with terminated steps and perhaps an unseen pair."""
    rng = np.random.default_rng(0)
    table = [
        (state, action, after, times * rng.integers(1, 4), after == 5 and action == 0)
        for state in (0, 1, 3, 4, 5)
        for action in range(2)
        for after in (2, *rng.choice(6, 2))
    ]
    table += [(0, 2, 0, 0, False)] * unseen
    features, start = rng.normal(size=(6, 3)), [0.5, 0.2, 0.1, 0.2, 0, 0]
    return MDP(counted(table, 6, 3), features, start, discount, horizon)


def drawn_worlds(mdp, weights, seeds, worst):
    """Each seed's dynamics as an ordinary MDP, with the surprises multiplied out."""
    problems, pairs, size = DrawnProblems(mdp), np.arange(mdp.n_pairs), mdp.n_states
    widths, places = problems.dynamics.places(pairs)
    features = mdp.arrival_features.copy()
    features[mdp.pair_state] = mdp.step_features
    for lane in problems.draw(pairs, weights, seeds, worst).probability.T:
        lane[len(places) :] *= mdp.discount
        table = np.zeros((len(pairs), size + 1 + SURPRISES))
        np.add.at(table, (np.repeat(pairs, widths), places), lane[: len(places)])
        np.testing.assert_allclose(table.sum(axis=1), 1)
        onward = table[:, :size] + table[:, size + 1 :] @ lane[len(places) :].reshape(-1, size)
        chance = np.column_stack([onward, np.maximum(1 - onward.sum(axis=1), 0)])
        pair, place = np.indices(chance.shape).reshape(2, -1)
        where = mdp.pair_state[pair], mdp.pair_action[pair], place % size
        rows = TransitionRows(*where, chance.ravel(), place == size, size, mdp.n_actions)
        yield MDP(rows, features, mdp.start, mdp.discount, mdp.horizon)


def fork(seen, rooms=40, discount=0.9):
    """From state 0, action 1 reaches the goal through room 3, and action 0 was seen to jump there.

    The pit, state 2, is one state among many, and no logged step fell into it.
    """
    table = [(0, 0, 1, seen, False), (0, 1, 3, 1000, False)]
    table += [(room, 1, 1, 1000, False) for room in range(3, rooms)]
    features = np.eye(rooms)[:, 1:3]
    start, prior = np.eye(rooms)[0], Signs(["goal"], ["pit"])
    rows = counted(table, rooms, 2)
    return MDP(rows, features, start, discount, feature_names=["goal", "pit"], prior=prior)


def fork_posterior(mdp):
    return sample_rewards(mdp, Demos.from_pairs(mdp, [(3, 1)]), rng=0)


def shortcut(mdp):
    return Policy.from_actions(mdp, {0: 0, 3: 1})


def detour(mdp):
    return Policy.from_actions(mdp, {0: 1, 3: 1})


@pytest.mark.parametrize("eliminate", [True, False])
@pytest.mark.parametrize(("discount", "horizon"), TIMES)
def test_values_are_those_of_each_drawn_world(discount, horizon, eliminate, monkeypatch):
    plan_elimination = drawn_values.plan_elimination
    drawn_values._elimination.cache_clear()
    budget = np.inf if eliminate else -1
    monkeypatch.setattr(
        drawn_values, "plan_elimination", lambda *graph: plan_elimination(*graph[:3], budget)
    )
    mdp, rng = tangle(discount, horizon), np.random.default_rng(1)
    weights, seeds = uniform_weights(LANES, 3, rng), rng.integers(2**53, size=LANES)
    worst = extreme_places(mdp, weights)[:1]
    odds = rng.random((horizon or 1, mdp.n_pairs))
    table = odds / (mdp.by_state @ odds.T).T[:, mdp.pair_state]
    policies = [Policy(mdp, table), Policy(mdp, table[0]), plan(mdp, weights[0]).policy]
    expected = [
        [plan(world, w).value, *(evaluate(Policy(world, p.probabilities), w) for p in policies)]
        for world, w in zip(drawn_worlds(mdp, weights, seeds, worst), weights, strict=True)
    ]
    together = DrawnSolver(DrawnProblems(mdp), [None, *policies]).solve(weights, seeds, worst)
    alone = DrawnSolver(DrawnProblems(mdp), policies[-1:]).solve(weights, seeds, worst)
    drawn_values._elimination.cache_clear()
    np.testing.assert_allclose(together.T, expected, atol=ACCURACY * typical_gap(mdp))
    np.testing.assert_allclose(alone[0], together[-1], atol=ACCURACY * typical_gap(mdp))


@pytest.mark.parametrize(("discount", "horizon"), TIMES)
def test_the_worst_place_has_the_least_value(discount, horizon):
    mdp, weights = tangle(discount, horizon), uniform_weights(40, 3, np.random.default_rng(2))
    for w, place in zip(weights, extreme_places(mdp, weights)[0], strict=True):
        values = np.append(plan(mdp, w).state_values + mdp.arrival_features @ w, 0)
        assert values[place] <= values.min() + 2e-3


def test_rows_are_dirichlet_and_independent():
    counts = np.array([0.3, 1, 4, 2.5, 30])
    table = [(state, 0, i, n, False) for state in (0, 1) for i, n in enumerate(counts)]
    problems = DrawnProblems(MDP(counted(table, 5, 1), np.eye(5), np.eye(5)[0], 0.9))
    drawn = np.hstack(
        [
            problems.draw(np.arange(2), np.zeros((LANES, 5)), seeds, 0 * seeds[None]).probability
            for seeds in np.arange(200 * LANES).reshape(-1, LANES)
        ]
    )
    surprises = drawn[5 : 5 + SURPRISES]
    for share, count in zip([*drawn[:5], surprises.sum(axis=0)], [*counts, UNSEEN], strict=True):
        law = stats.beta(count, counts.sum() + UNSEEN - count)
        assert stats.kstest(share, law.cdf).pvalue > 1e-3
    assert stats.chisquare((surprises > 0).sum(axis=1)).pvalue > 1e-3
    assert stats.pearsonr(drawn[4], drawn[9 + SURPRISES]).pvalue > 1e-3


def test_huge_counts_give_the_losses_of_known_dynamics():
    mdp = tangle(0.9, None, times=1e12, unseen=False)
    posterior = sample_rewards(mdp, Demos.from_pairs(mdp, [(0, 1), (3, 0)]), rng=0)
    policy, weights = Policy.uniform(mdp), posterior.weights[:20]
    exact = [plan(mdp, w).value - evaluate(policy, w) for w in weights]
    error = 2 * ACCURACY * typical_gap(mdp)
    np.testing.assert_allclose(posterior.losses(policy)[:20], exact, atol=error)


def test_a_shortcut_looks_safe_only_once_it_is_well_seen():
    bounds = [bound(shortcut(m), fork_posterior(m)).value for m in map(fork, (0, 1, 10, 10_000))]
    assert bounds == sorted(bounds, reverse=True)
    # In the pit the shortcut gives up γ² · goal − γ · pit, which is at least 0.81 on the sphere.
    assert bounds[0] > 0.81
    assert bounds[1] > 0.2
    assert bounds[-1] < 1e-3


@pytest.mark.parametrize("discount", [0.9, 1.0])
def test_the_learned_policy_avoids_an_unseen_pair(discount):
    mdp = fork(0, discount=discount)
    posterior = fork_posterior(mdp)
    assert posterior.policy.action_probabilities(0) == {1: 1.0}
    assert bound(detour(mdp), posterior).value < bound(shortcut(mdp), posterior).value / 2


def test_caution_gives_way_to_counts():
    weights = np.array([0.2, -0.8])
    assert cautious_policy(fork(1), weights).action_probabilities(0) == {1: 1.0}
    assert cautious_policy(fork(100), weights).action_probabilities(0) == {0: 1.0}


def test_a_draw_keeps_its_problem_in_any_company():
    mdp, rng = tangle(0.9, 4), np.random.default_rng(3)
    weights, chosen = uniform_weights(100, 3, rng), 50.0 * (mdp.pair_action == 1)
    extras, policy = draw_problems(mdp, weights, rng, chosen), plan(mdp, weights[0]).policy
    with threads(2):
        whole = PolicyValues(policy, chosen)(weights, extras)
    some, values = np.s_[1::3], PolicyValues(policy, chosen)
    found = values(weights[some], {name: part[some] for name, part in extras.items()})
    np.testing.assert_allclose(found, whole[some])
    np.testing.assert_allclose(values(weights, extras), whole)
    np.testing.assert_allclose(values(2 * weights, extras), 2 * whole)
    assert (whole <= extras["drawn_optimal_value"] + 1e-9).all()


def test_the_seeds_of_format_version_1_give_the_values_that_they_gave():
    mdp, weights = tangle(0.9, None), uniform_weights(3, 3, np.random.default_rng(4))
    extras = {"dynamics_seed": np.array([1, 2, 2**52]), "worst_place": np.array([0, 3, 6])}
    found = PolicyValues(Policy.uniform(mdp), 50.0 * (mdp.pair_action == 1))(weights, extras)
    np.testing.assert_allclose(found, [-0.398902, 0.2006815, -0.2481961], atol=1e-6)


def test_the_assumptions_name_what_the_counts_leave_out():
    text = " ".join(log_assumptions(fork(0)))
    assert "1 of the 39 available pairs" in text
    assert "37 pairs have no row" in text
