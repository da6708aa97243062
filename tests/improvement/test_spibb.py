import numpy as np
import pytest

from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Softmax
from safelfd.improvement.cvar import minimise_cvar
from safelfd.improvement.improve import improve
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.rows import FeatureRows, TransitionRows
from safelfd.planning.optimal import plan
from safelfd.posterior.priors import Signs
from safelfd.posterior.sampling import sample_rewards

POOR, FAIR, LUCKY = range(3)


def gamble(luck, horizon=None):
    """One choice: POOR wins 30% of 1,000 tries, FAIR 60% of 1,000, and LUCKY all of its `luck`.

    LUCKY also pays half a win at once, so that it tempts even when it was never tried. The one
    demonstration takes it, since any other would be unexplained and nothing could be claimed.
    """
    action, outcome, count = np.transpose(
        [(POOR, 1, 300), (POOR, 2, 700), (FAIR, 1, 600), (FAIR, 2, 400), (LUCKY, 1, luck)]
    )
    rows = TransitionRows(0 * action, action, outcome, count, action < 0, 3, 3, counted=True)
    features = FeatureRows(np.arange(3), np.array([LUCKY, -1, -1]), [[0.5, 0], [1, 0], [0, 1]])
    mdp = MDP(rows, features, [1, 0, 0], 0.9, horizon, feature_names=["win", "lose"])
    demos = Demos.from_episodes(mdp, [([0], [LUCKY])])
    return sample_rewards(
        mdp, demos, Softmax(0.5), Signs(positive=["win"], negative=["lose"]), rng=0
    )


@pytest.mark.parametrize("horizon", [None, 2])
@pytest.mark.parametrize("luck", [0, 1, 4])
def test_a_lucky_or_unseen_pair_is_not_taken_up(luck, horizon):
    posterior = gamble(luck, horizon)
    mdp = posterior.mdp
    lucky = Policy.from_actions(mdp, {0: LUCKY})
    assert plan(mdp, posterior.mean_weights).policy.at(0)[LUCKY] == 1
    result = improve(Policy.from_actions(mdp, {0: POOR}), posterior, propose=lambda *_: lucky)
    assert result.improved
    assert result.policy.at(0) == pytest.approx([0, 1, 0])
    for deterministic in False, True:
        result = improve(Policy.uniform(mdp), posterior, deterministic=deterministic)
        assert result.policy.at(0)[LUCKY] <= 1 / 3
    assert minimise_cvar(posterior).policy.at(0)[LUCKY] == 0


def test_the_same_pair_is_taken_up_once_the_log_backs_it():
    posterior = gamble(200)
    result = improve(Policy.from_actions(posterior.mdp, {0: POOR}), posterior)
    assert result.policy.at(0)[LUCKY] == pytest.approx(1)


def test_where_every_pair_is_thin_the_given_policy_stays():
    posterior = gamble(200)
    given = Policy(posterior.mdp, [0.5, 0.1, 0.4])
    assert improve(given, posterior, min_count=5000).policy is given
    with pytest.raises(InputError, match="min_count"):
        improve(given, posterior, min_count=0)
