import json

import numpy as np
import pytest
from scipy import stats

import safelfd as sl


def bandit(rewards, actions=("A",)):
    size = len(rewards)
    log = {"episode": range(size), "state": ["x"] * size, "pay": rewards}
    log["action"] = np.resize(actions, size)
    return sl.model_from_log(log, sl.LogColumns(features="pay"), terminal=True)


def always(model, action="A"):
    return sl.Policy.from_actions(model.mdp, {"x": action})


def test_one_mean_gets_students_interval():
    pay = stats.norm(300, 20).ppf((np.arange(200) + 0.5) / 200)
    found, error = sl.policy_value(always(bandit(pay)), "pay"), stats.sem(pay)
    assert found.estimate == pytest.approx(300)
    # A surprise may repeat the step, which only adds; its count of 1 in 200 is worth one error.
    low, high = stats.t(199, 300, error).interval(0.95)
    assert found.low == pytest.approx(low, abs=0.3 * error)
    assert high - 0.3 * error < found.high < high + 2.5 * error


def test_a_rare_click_gets_a_lopsided_interval():
    found = sl.policy_value(always(bandit([1] * 2 + [0] * 98)), "pay")
    low, high = stats.beta(2.5, 98.5).interval(0.95)  # Jeffreys' interval.
    assert (found.low, found.high) == (pytest.approx(low, abs=0.005), pytest.approx(high, rel=0.15))


def test_a_reward_that_follows_the_next_state_has_the_error_of_the_counts():
    """Half of the steps pay 1 and then −1, and the others nothing: the return is always 0."""
    rows = [(e, "x", "go", e % 2) for e in range(400)] + [
        (e, "y", "go", -1) for e in range(1, 400, 2)
    ]
    log = dict(zip(("episode", "state", "action", "pay"), zip(*rows, strict=True), strict=True))
    mdp = sl.model_from_log(log, sl.LogColumns(features="pay"), discount=1, terminal=True).mdp
    found = sl.policy_value(sl.Policy.uniform(mdp), "pay")
    apart = 2 * 1.96 * (2 * 0.25 / 400) ** 0.5  # If the two errors were independent.
    assert found.low < 0 < found.high and found.high - found.low < apart / 5


def test_an_unseen_action_is_reported_and_wide():
    log = {"episode": [0] * 41, "state": [0, 1] * 20 + [0], "action": [0, 1] * 20 + [None]}
    mdp = sl.model_from_log(log, sl.LogColumns(features="state"), discount=0.9).mdp
    seen, unseen = (
        sl.policy_value(sl.Policy.from_actions(mdp, actions), "state_value")
        for actions in ([0, 1], [0, 0])
    )
    assert seen.estimate == pytest.approx(0.9 / (1 - 0.81)) and seen.unseen == 0
    assert unseen.unseen > 0.4 and unseen.high - unseen.low > 3 * (seen.high - seen.low)


def test_the_command_values_a_policy_and_a_gain(cli, tmp_path):
    model = bandit([1, 0, 1, 1, 0, 0, 1, 0] * 25, ["A", "B"])
    problem, files = sl.write_model(model, tmp_path), {}
    for action in "AB":
        sl.write_policy(always(model, action), files.setdefault(action, tmp_path / f"{action}.csv"))
    given = "value", problem, "--policy", files["A"], "--reward"
    assert "The value is 0.75 (95% interval" in cli(*given, "pay").out
    gain = json.loads(cli(*given, "pay=10", "--baseline", files["B"], "--json").out)
    reach = 1.96 * 10 * (2 * 0.75 * 0.25 / 100) ** 0.5
    assert gain["estimate"] == pytest.approx(5)
    assert (gain["low"], gain["high"]) == pytest.approx((5 - reach, 5 + reach), abs=0.2 * reach)
    for reward, message in ("wage", "unknown feature"), ("pay=much", "FEATURE=WEIGHT"):
        run = cli(*given, reward)
        assert run.status == 2 and message in run.err
