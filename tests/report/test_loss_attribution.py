import numpy as np
import pytest

from safelfd.evidence.demonstrators import Softmax
from safelfd.improvement.loss_attribution import attribute_loss, worst_reward
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.planning.optimal import plan
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.graph import random_graph


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize(
    ("discount", "horizon", "ending"), [(0.9, None, 0), (1, 4, 0), (1, None, 0.3)]
)
def test_the_parts_add_up_to_the_mean_loss_in_the_tail(discount, horizon, ending, normalised):
    mdp = random_graph(12, 3, 3, discount, horizon, ending=ending, rng=0)
    demos = simulate(plan(mdp, [0.5, -0.3, 0.2]).policy, 1, 3, rng=0)
    posterior = sample_rewards(mdp, demos, Softmax(5), rng=0)
    policy = plan(mdp, [0.1, 0.6, 0.3]).policy
    losses = np.sort(posterior.losses(policy, normalised))
    found = attribute_loss(policy, posterior, 1 - 9.5 / len(losses), normalised)
    assert found.rewards == 10
    assert found.loss.sum() == pytest.approx(losses[-10:].mean(), rel=1e-4)
    assert found.shares.sum() == pytest.approx(1)


def test_the_risk_lies_in_the_step_onto_the_cell_that_the_demonstrator_avoided(grid):
    found, mdp = attribute_loss(grid.policy, grid.posterior), grid.posterior.mdp
    assert found.shares[0] > 0.9
    assert not found.loss[2:].any()
    assert mdp.actions[found.regret[:4].argmin()] == "down"


def test_a_policy_that_is_always_optimal_has_no_hazard():
    mdp = random_graph(5, 1, 2, rng=0)
    policy = Policy.uniform(mdp)
    found = attribute_loss(
        policy, sample_rewards(mdp, simulate(policy, 1, 3, rng=0), Softmax(1), rng=0)
    )
    assert found.rewards == 0
    assert not found.shares.any()


def test_the_worst_reward_loses_what_its_feature_counts_say(grid):
    found = worst_reward(grid.policy, grid.posterior)
    assert found.loss == grid.posterior.losses(grid.policy).max()
    assert found.counts == pytest.approx([1, 0.9, 0.81])
    assert found.weights @ (found.best_counts - found.counts) == pytest.approx(found.loss, rel=1e-4)
