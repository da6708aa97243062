import numpy as np
import pytest

from safelfd.errors import InputError
from safelfd.planning.evaluation import evaluate
from safelfd.planning.optimal import plan
from safelfd.planning.soft import soft_policy
from safelfd.worlds.obstacle import SCENARIOS, obstacle_scenario


def test_the_robot_is_blocked_and_the_obstacle_wraps():
    mdp = obstacle_scenario().mdp
    state = mdp.states.index("robot03-obstacle24-right")
    pair = mdp.offsets[state] + mdp.actions.index("up")
    assert mdp.states[mdp.transitions[[pair]].indices[0]] == "robot03-obstacle20-right"
    present = [mdp.feature_names[k] for k in np.flatnonzero(mdp.features[pair])]
    assert present == ["target_dy_4", "target_dx_1", "obstacle_dy_2", "obstacle_dx_1"]


def test_the_value_of_the_target_alone_has_a_closed_form():
    scenario = obstacle_scenario("complementary")
    # The robot closes the nearer axis first, and earns 4 a step on each closed one.
    values = [4 * (30 - min(y, x) - (y + x)) for y in range(5) for x in range(5)]
    assert plan(scenario.mdp, scenario.expert).value == pytest.approx(np.mean(values))


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_agent_is_best_at_its_own_reward(name):
    scenario = obstacle_scenario(name)
    expert, taboo = (soft_policy(scenario.mdp, w) for w in (scenario.expert, scenario.taboo))
    assert evaluate(expert, scenario.expert) > evaluate(taboo, scenario.expert)
    assert evaluate(taboo, scenario.taboo) > evaluate(expert, scenario.taboo)


def test_an_unknown_scenario():
    with pytest.raises(InputError, match="contrasting, overlapping, complementary"):
        obstacle_scenario("other")
