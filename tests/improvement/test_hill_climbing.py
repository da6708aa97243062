import numpy as np
import pytest
from improvement_oracles import WORLDS, random_policy, single_changes, vague_posterior

from safelfd.bounds.bound import bound
from safelfd.errors import InputError
from safelfd.improvement.hill_climbing import climb_changes, climb_proposals, hill_climb
from safelfd.improvement.search import Objective, Search
from safelfd.model.policy import Policy
from safelfd.numerics.risk import CVaR, VaR
from safelfd.planning import rank_one as changes


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("goal", [Objective(VaR(0.95)), Objective(CVaR(0.8), 0.3)])
def test_incremental_moves_are_those_that_solving_every_neighbour_picks(world, goal):
    posterior = vague_posterior(world)
    given = random_policy(posterior.mdp, np.random.default_rng(0))
    search = Search.on(posterior, posterior.draws.select(np.s_[:, :2]), given)
    top, path = climb_changes(search, goal, given)
    assert len(path) > 5
    assert search.value(top, goal) == pytest.approx(path[-1], abs=1e-8)

    left = iter(range(5))

    def few_rounds(policy, rng):
        return [] if next(left, None) is None else single_changes(policy)

    assert path[:6] == pytest.approx(climb_proposals(search, goal, few_rounds, 1, 0)[1], abs=1e-8)


def test_following_only_some_states_still_tracks_the_true_value(monkeypatch):
    posterior, goal = vague_posterior("discounted"), Objective(CVaR())
    given = Policy.uniform(posterior.mdp)
    search = Search.on(posterior, posterior.draws, given)
    whole = climb_changes(search, goal, given)[1]
    monkeypatch.setattr(changes, "_ALL_COLUMNS", 0)
    monkeypatch.setattr(changes, "_SOME_COLUMNS", 4)
    top, path = climb_changes(search, goal, given)
    assert search.value(top, goal) == pytest.approx(path[-1], abs=1e-9)
    assert path[0] - path[-1] > 0.9 * (whole[0] - whole[-1])


def test_the_goal_for_var_is_the_papers_order_statistic():
    # With 495 independent draws, the 479th smallest bounds the 0.95-quantile at 95% confidence.
    assert Objective.of_bound(VaR(0.95), 0.95, 495)(np.arange(1.0, 496)) == 479


def test_a_users_random_proposals_lower_the_bound_and_repeat_with_the_seed():
    posterior = vague_posterior("ending")
    given = Policy.uniform(posterior.mdp)

    def propose(policy, rng):
        table = policy.table()
        table[rng.integers(len(table))] = np.eye(3)[rng.integers(3)]
        return Policy.from_table(policy.mdp, table)

    first, second = (hill_climb(given, posterior, propose=propose, rng=3) for _ in range(2))
    assert first.path == second.path
    assert (np.diff(first.path) < 0).all()
    assert bound(first.policy, posterior).value < bound(given, posterior).estimate
    assert f"{len(first.path) - 1} moves" in str(first)


def test_a_proposal_that_is_no_policy_is_refused():
    posterior = vague_posterior("ending")
    with pytest.raises(InputError, match="return a Policy"):
        hill_climb(posterior.policy, posterior, propose=lambda policy, rng: policy.table())
