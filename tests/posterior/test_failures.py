import json

import numpy as np
import pytest
from scipy import special, stats

from safelfd.bounds.bound import bound
from safelfd.cli.inference import Sampling
from safelfd.errors import InputError
from safelfd.evidence.choices import Choices
from safelfd.evidence.demonstrators import Imperfect, Softmax
from safelfd.evidence.failures import LEVELS, OPPOSITE, Failures, Opposite
from safelfd.io.demos import write_demos
from safelfd.io.posteriors import write_posterior
from safelfd.io.problems import write_problem
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.model.simulation import simulate
from safelfd.numerics.diagnostics import effective_size
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.optimal import plan
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.survey import Survey
from safelfd.planning.task import Task
from safelfd.posterior.failures import _otherwise
from safelfd.posterior.priors import UNIFORM, Gaussian, Signs
from safelfd.posterior.sampling import sample_rewards
from safelfd.posterior.target import RewardTarget
from safelfd.sampler.target import Bridge
from safelfd.worlds.grid import random_grid

STATES, ACTIONS = 30, 3
FEATURES = np.random.default_rng(0).uniform(-1, 1, (STATES, ACTIONS, 3))
#: Every action stays put, so that Q* is the reward plus a constant of the state.
CHOICES = MDP(
    np.repeat(np.eye(STATES)[:, None], ACTIONS, axis=1),
    FEATURES,
    np.full(STATES, 1 / STATES),
    0.5,
    feature_names="abc",
)
TASK = Task.of(Survey.of(CHOICES), RewardSpace.scaled([CHOICES]))
WANTED = np.array([0.5, -0.3, 0.2])


def rewards(weights):
    return np.moveaxis(CHOICES.features.reshape(STATES, ACTIONS, 3) @ weights.T, -1, 0)


def choosing(weights, states, failed):
    best = rewards(weights[None])[0].argmax(axis=1)
    return Demos.from_episodes(CHOICES, [([s], [best[s]]) for s in states], failed)


def opposite_by_hand(weights, failures):
    """No state is repeated, so the concentration plays no part."""
    values, levels = rewards(-weights), []
    gaps = (values.max(axis=2) - values.mean(axis=2))[:, failures.state].T
    values = values / stats.gmean(gaps + 0.02 * gaps.mean(axis=0))[:, None, None]
    for sharpness, slip in LEVELS:
        chance = (1 - slip) * special.softmax(sharpness * values, axis=-1) + slip / ACTIONS
        levels.append(chance[:, failures.state, failures.action].prod(axis=1))
    return np.mean(levels, axis=0)


def grid_runs(sign, seed=1, horizon=None):
    mdp = random_grid(horizon=horizon, rng=seed)
    weights = uniform_weights(1, mdp.n_features, np.random.default_rng(seed))[0]
    success = simulate(plan(mdp, weights).policy, 1, 10, rng=0)
    return mdp, success + simulate(plan(mdp, sign * weights).policy, 5, 10, failed=True, rng=1)


def test_the_opposite_likelihood_has_its_closed_form():
    failures = choosing(-WANTED, range(12), True)
    weights = uniform_weights(50, 3, np.random.default_rng(1))
    likelihood = Opposite.of([TASK], [failures])
    expected = np.log(opposite_by_hand(weights, failures))
    np.testing.assert_allclose(
        likelihood.log_likelihood(weights, weights[:, :0]), expected, atol=0.02
    )
    assert likelihood.at_random == pytest.approx(-12 * np.log(ACTIONS))


@pytest.mark.parametrize("prior", [UNIFORM, Signs("a", "b"), Gaussian({"a": 0.5}, 0.2)], ids=str)
def test_the_posterior_is_the_mixture_that_importance_sampling_gives(prior):
    successes, failures = choosing(WANTED, [28, 29], False), choosing(-WANTED, range(25), True)
    weights = uniform_weights(40_000, 3, np.random.default_rng(2))
    before = np.exp(prior.log_density(weights, Labels("abc")))
    chance = special.softmax(4 * rewards(weights), axis=-1)[:, successes.state, successes.action]
    plain, opposite = before * chance.prod(axis=1), opposite_by_hand(weights, failures)
    otherwise = max(opposite.mean(), np.average(opposite, weights=before))
    narrow = OPPOSITE * plain * opposite
    whole = narrow + (1 - OPPOSITE) * plain * otherwise
    posterior = sample_rewards(
        CHOICES, successes + failures, Softmax(4), prior, use_failures=True, rng=0
    )
    # Two evidences, each from 256 particles and a few stages, give the odds to about 0.2.
    exact = narrow.sum() / whole.sum()
    assert special.logit(posterior.failures.opposite) == pytest.approx(
        special.logit(exact), abs=0.6
    )
    used = _otherwise(Opposite.of([TASK], [failures]), RewardTarget(Labels("abc"), prior, ()))
    assert used == pytest.approx(np.log(otherwise), abs=0.45)
    whole = narrow + (1 - OPPOSITE) * plain * np.exp(used)
    for feature in range(3):
        drawn, share = posterior.draws.weights[..., feature], whole / whole.sum()
        mean = share @ weights[:, feature]
        variance = (
            drawn.var() / effective_size(drawn) + share**2 @ (weights[:, feature] - mean) ** 2
        )
        assert drawn.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance))


@pytest.mark.parametrize("bridged", [False, True])
def test_gradients_match_finite_differences(bridged):
    names, prior = Labels("abc"), Gaussian({"a": 0.5}, 0.4)
    successes = Choices.of([TASK], [choosing(WANTED, [28, 29], False)], Imperfect(discount=False))
    failures = Failures(Opposite.of([TASK], [choosing(-WANTED, range(6), True)]), -6.0)
    plain, whole = (
        RewardTarget(names, prior, terms) for terms in ((successes,), (successes, failures))
    )
    target, beta = (Bridge(plain, whole, whole.shared_with(plain)), 0.4) if bridged else (whole, 1)
    position = whole.initial(64, np.random.default_rng(3))

    def density(point):
        base, log_likelihood = target.evaluate(point)
        return base + beta * log_likelihood

    steps = 1e-5 * np.eye(position.shape[1])
    expected = np.transpose([(density(position + h) - density(position - h)) / 2e-5 for h in steps])
    found = target.gradient(beta, len(position))(position) + target.cheap_gradient(position)
    error = np.abs(found - expected).max(axis=1)
    # A few points straddle a kink, where the best action or a weight's sign changes.
    assert np.quantile(error / np.abs(expected).max(axis=1), 0.8) < 0.01


@pytest.mark.parametrize("horizon", [None, 10])
def test_taboo_failures_tighten_the_bound_and_say_so(horizon):
    mdp, demos = grid_runs(-1, horizon=horizon)
    alone, both = (sample_rewards(mdp, shown, rng=0) for shown in (demos.successes, demos))
    assert bound(both.policy, both).value < bound(alone.policy, alone).value
    reading = both.failures
    assert (reading.runs, reading.used) == (5, True)
    assert reading.opposite > 0.5
    moved = np.abs(both.mean_weights - alone.mean_weights).sum()
    assert reading.shift == pytest.approx(moved, rel=0.4)
    spread = np.sqrt(both.weights.var(axis=0).sum() / alone.weights.var(axis=0).sum())
    assert reading.spread == pytest.approx(spread, rel=0.4)
    assert str(reading) in repr(both)
    assert "Failed" not in repr(alone)


def test_mislabelled_successes_change_nothing():
    mdp, demos = grid_runs(+1)
    alone, both = (sample_rewards(mdp, shown, rng=0) for shown in (demos.successes, demos))
    np.testing.assert_array_equal(both.weights, alone.weights)
    assert "do not look like attempts at the opposite" in repr(both)


@pytest.mark.parametrize(("demonstrator", "use"), [(Softmax(30), None), (None, False)])
def test_failures_can_be_left_out_and_the_papers_model_does_so(demonstrator, use):
    mdp, demos = grid_runs(-1)
    both = sample_rewards(mdp, demos, demonstrator, use_failures=use, rng=0)
    alone = sample_rewards(mdp, demos.successes, demonstrator, rng=0)
    np.testing.assert_array_equal(both.weights, alone.weights)
    assert "left out" in repr(both)


def test_the_command_says_how_the_failures_were_read(tmp_path, cli):
    demos = choosing(WANTED, [28, 29], False) + choosing(-WANTED, range(25), True)
    problem, table = write_problem(CHOICES, tmp_path), tmp_path / "demos.csv"
    write_demos(demos, table)
    found = json.loads(cli("certify", problem, table, "--json").out)["failures"]
    assert (found["runs"], found["used"]) == (25, True)
    assert found["opposite"] > 0.5
    assert found["reading"] in " ".join(cli("certify", problem, table).out.split())
    ignored = Sampling(use_failures=False).sample(demos)
    assert not ignored.failures.used
    write_posterior(ignored, tmp_path / "ignored.nc")
    with pytest.raises(InputError, match="sampled without its failed runs"):
        Sampling(use_failures=True).reopen(CHOICES, tmp_path / "ignored.nc")
