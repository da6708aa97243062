import numpy as np
import pytest

from benchmarks.families import FAMILIES, detouring, from_distinct_starts, goal_world, tie_breaking
from safelfd.experiments.trial import true_loss
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate


def test_on_goal_grids_random_ties_lose_nothing_and_a_detour_arrives_at_a_cost():
    rng, tied = np.random.default_rng(0), 0
    for _ in range(6):
        mdp, weights = goal_world(rng)
        best, longer = tie_breaking(mdp, weights, rng), detouring(mdp, weights, rng)
        assert true_loss(best, weights) < 1e-8 < true_loss(longer, weights)
        assert simulate(longer, 1, 100, rng=rng).terminated[-1]
        tied += not best.deterministic
    assert tied


@pytest.mark.parametrize("family", ["grid", "graph"])
def test_nine_demonstrations_use_every_start_once(family):
    rng = np.random.default_rng(0)
    mdp, _ = FAMILIES[family].draw(rng)
    demos = from_distinct_starts(Policy.uniform(mdp), 9, 100, rng)
    assert sorted(demos.state[demos.step == 0]) == np.flatnonzero(mdp.start).tolist()
    assert demos.n_steps == 900
