import numpy as np
import pytest

import safelfd as sl
from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Softmax
from safelfd.evidence.episodes import Preferences
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.simulation import simulate
from safelfd.numerics.risk import CVaR, VaR
from safelfd.planning.optimal import plan
from safelfd.posterior.sampling import sample_rewards
from safelfd.teaching.preposterior import weighted_risk
from safelfd.teaching.query import next_query
from safelfd.worlds.grid import random_grid

STATES = "shown", "idle", "rare", "common", "hall", "cut off", "end"


def choices(horizon=None):
    """Four states each choose between two features. The hall leads to `common`."""
    transitions, features = np.zeros((7, 2, 7)), np.zeros((7, 2, 6))
    transitions[[0, 1, 2, 3, 5], :, 6] = transitions[4, :, 3] = 1
    for state, left in (0, 0), (2, 2), (3, 4), (5, 4):
        features[state, [0, 1], [left, left + 1]] = 1
    start = [0.2, 0.2, 0.02, 0.38, 0.2, 0, 0]
    mdp = MDP(transitions, features, start, 0.9, horizon, states=STATES, actions=("l", "r"))
    return sample_rewards(mdp, Demos.from_episodes(mdp, [(["shown"], ["l"])]), Softmax(100), rng=0)


@pytest.fixture(scope="module")
def posterior():
    return choices()


@pytest.mark.parametrize("horizon", [None, 3])
def test_it_asks_about_the_open_choice_that_matters(horizon):
    posterior = choices(horizon)
    query = next_query(posterior.policy, posterior)
    assert (query.state, query.steps, query.relearn) == ("common", 1, True)
    assert query.expected < query.current / 5 and "little" not in repr(query)


def test_a_longer_demonstration_is_followed_to_the_open_choice(posterior):
    among = "idle", "rare", "hall"
    asked = [next_query(posterior.policy, posterior, among=among, steps=n).state for n in (1, 2)]
    assert asked == ["rare", "hall"]


def test_the_expected_risk_of_a_kept_policy_matches_its_closed_form(posterior):
    """The answer in `common` tells which of two weights is larger, and nothing else."""
    losses, weights = posterior.losses(posterior.policy), posterior.weights
    left = weights[:, 4] > weights[:, 5]
    parts = [VaR(0.9).estimate(losses[side]) for side in (left, ~left)]
    query = next_query(posterior.policy, posterior, VaR(0.9), among=["common"], relearn=False)
    # The share of 256 imagined answers on each side has a standard error of at most 1 / 32.
    assert query.expected == pytest.approx(np.mean(parts), abs=3 * np.ptp(parts) / 32)


@pytest.mark.parametrize("risk", [VaR(0.9), CVaR(0.9)])
def test_weights_count_as_repeats(risk):
    rng = np.random.default_rng(0)
    losses, repeats = rng.random((2, 30)), rng.multinomial(100, np.full(30, 1 / 30), size=4)
    policy = np.array([1, 0, 0, 1])
    expected = [
        float(risk.estimate(losses[p].repeat(n))) for p, n in zip(policy, repeats, strict=True)
    ]
    assert weighted_risk(losses, policy, np.float32(repeats / 100), risk) == pytest.approx(expected)


def test_more_states_than_can_race():
    mdp = random_grid(13, 4, terminal=[0], rng=0)
    demos = simulate(plan(mdp, [0.4, -0.3, 0.2, -0.1]).policy, 1, 2, rng=0)
    posterior = sample_rewards(mdp, demos, rng=0)
    query = next_query(posterior.policy, posterior, normalised=True)
    assert query == next_query(posterior.policy, posterior, normalised=True)
    assert query.expected < 0.8 * query.current


def test_bad_settings_are_refused(posterior):
    for options, message in (
        ({"steps": 0}, "steps is 0"),
        ({"among": ["end"]}, "no state with an action"),
        ({"among": []}, "no state with an action"),
        ({"among": ["attic"]}, "unknown state 'attic'"),
    ):
        with pytest.raises(InputError, match=message):
            next_query(posterior.policy, posterior, **options)


@pytest.mark.parametrize("demonstrator", [None, Softmax(20)])
def test_after_preferences_alone_it_asks_what_they_leave_open(posterior, demonstrator):
    mdp = posterior.mdp
    runs = Demos.from_episodes(mdp, [(["shown"], ["l"]), (["shown"], ["r"])])
    model = {"demonstrator": demonstrator} if demonstrator else {}
    posterior = sample_rewards(mdp, evidence=[Preferences(runs, [(0, 1)] * 30)], rng=0, **model)
    query = next_query(posterior.policy, posterior, steps=1, among=["shown", "idle", "common"])
    assert query.state == "common" and query.expected < query.current


def test_the_current_risk_is_the_posteriors_and_a_slight_fall_is_called_so():
    mdp = sl.random_grid(4, 3, rng=0)
    random = sl.Policy.uniform(mdp)
    posterior = sl.sample_rewards(
        mdp, sl.simulate(sl.plan(mdp, [1, 0, 0]).policy, 1, 3, rng=0), rng=0
    )
    query = next_query(random, posterior)
    assert query.current == query.risk.estimate(posterior.losses(random))
    assert "little" in repr(next_query(random, posterior, normalised=True))  # It is always 1.
