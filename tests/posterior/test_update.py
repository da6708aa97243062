from dataclasses import replace

import numpy as np
import pytest

from safelfd.errors import InputError
from safelfd.evidence.choices import Choices
from safelfd.evidence.demonstrators import Imperfect, Softmax, errors_at
from safelfd.io.posteriors import read_posterior, write_posterior
from safelfd.model.demos import Demos
from safelfd.model.simulation import simulate
from safelfd.numerics.diagnostics import effective_size
from safelfd.planning.optimal import plan
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.survey import Survey
from safelfd.planning.task import Task
from safelfd.posterior.posterior import acted_weights
from safelfd.posterior.predictive import next_choices
from safelfd.posterior.priors import Order
from safelfd.posterior.sampling import sample_rewards
from safelfd.posterior.update import revised_posterior, update_posterior
from safelfd.worlds.grid import random_grid

WEIGHTS = np.array([0.5, -0.3, -0.2])


@pytest.fixture(scope="module")
def mdp():
    return random_grid(5, 3, rng=1)


@pytest.fixture(scope="module")
def demos(mdp):
    return simulate(plan(mdp, WEIGHTS).policy, 3, 4, rng=0)


def without_restart(posterior, more):
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("safelfd.posterior.rewards.temper")
        return update_posterior(posterior, more)


def assert_same_means(one, other):
    for name in (None, "log_density"):
        a, b = (
            np.atleast_3d(p.draws.extras[name] if name else p.draws.weights) for p in (one, other)
        )
        for x, y in zip(a.transpose(2, 0, 1), b.transpose(2, 0, 1), strict=True):
            error = np.sqrt(x.var() / effective_size(x) + y.var() / effective_size(y))
            assert abs(x.mean() - y.mean()) < 4.5 * error


@pytest.mark.parametrize(
    "settings", [(Softmax(10), None), (Imperfect(), None), (Imperfect(), Order("a", "c"))]
)
def test_an_update_matches_a_restart(mdp, demos, settings):
    first = sample_rewards(mdp, demos[0], *settings, rng=0)
    updated = without_restart(without_restart(first, demos[1]), demos[2])
    assert updated.demos.n_steps == demos.n_steps
    assert_same_means(updated, sample_rewards(mdp, demos, *settings, rng=1))


def test_an_update_follows_demonstrations_that_contradict_the_first(mdp, demos):
    contrary = simulate(plan(mdp, -WEIGHTS).policy, 12, 6, rng=1)
    first = sample_rewards(mdp, demos, rng=0)
    updated = without_restart(first, contrary)
    assert first.mean_weights[0] > 0 > updated.mean_weights[0]
    assert_same_means(updated, sample_rewards(mdp, demos + contrary, rng=1))


def test_failures_are_read_and_then_kept(mdp, demos):
    failures = simulate(plan(mdp, -WEIGHTS).policy, 6, 8, failed=True, rng=2)
    warned = update_posterior(sample_rewards(mdp, demos[0], rng=0), failures)
    assert warned.failures.opposite > 0
    updated = update_posterior(warned, demos[1:])
    assert_same_means(updated, sample_rewards(mdp, demos + failures, rng=1))


def test_failures_that_were_left_out_stay_out(mdp, demos):
    failures = simulate(plan(mdp, -WEIGHTS).policy, 2, 8, failed=True, rng=2)
    first = sample_rewards(mdp, demos[0] + failures, use_failures=False, rng=0)
    assert not update_posterior(first, demos[1]).failures.used


def test_a_saved_posterior_and_fewer_steps_are_sampled_afresh(mdp, demos, tmp_path):
    whole = sample_rewards(mdp, demos, Softmax(10), rng=0)
    part = revised_posterior(whole, demos[0], rng=5)
    assert np.array_equal(part.weights, sample_rewards(mdp, demos[0], Softmax(10), rng=5).weights)
    write_posterior(part, tmp_path / "part.nc")
    assert_same_means(update_posterior(read_posterior(tmp_path / "part.nc", mdp), demos[1:]), whole)


def test_an_update_is_reproducible_and_leaves_the_old_posterior(mdp, demos):
    first = sample_rewards(mdp, demos[0], Softmax(10), rng=0)
    position = first.rewards.strata[0].chains.state.position.copy()
    one, other = (update_posterior(first, demos[1]) for _ in range(2))
    assert np.array_equal(one.weights, other.weights)
    assert np.array_equal(first.rewards.strata[0].chains.state.position, position)
    with pytest.raises(InputError, match="different problem"):
        update_posterior(first, Demos.from_pairs(random_grid(5, 3, rng=2), [(0, "up")]))


@pytest.mark.parametrize("demonstrator", [Softmax(3), Imperfect()])
@pytest.mark.parametrize("horizon", [None, 4])
def test_predicted_choices_are_ratios_of_likelihoods(demonstrator, horizon):
    mdp = random_grid(5, 3, horizon=horizon, rng=1)
    shown = simulate(plan(mdp, WEIGHTS).policy, [12], 2, rng=0)
    posterior = sample_rewards(mdp, shown, demonstrator, rng=0)
    draws = posterior.draws.select(np.s_[:40, :1])
    traits, acted = draws.flat_extras(), acted_weights(draws)
    noise = np.tile([3.0, 0, 1e8, 1], (draws.count, 1))
    if "slip" in traits:
        noise = np.column_stack(
            [traits[n] for n in ("rationality", "slip", "concentration", "foresight")]
        )

    def log_likelihood(demos):
        """At each draw's own rationality, and whether or not the demonstrator looks competent."""
        task = Task.of(Survey.of(mdp, demos.state), RewardSpace.scaled([mdp]))
        model = Choices.of([task], [demos], demonstrator)
        if "slip" in traits:
            model = replace(model, errors=errors_at(((1, 0, 0, 0),), relative=False))
        return model.scored(acted, noise)[:, 0]

    chances = next_choices(posterior, draws, 3 if horizon else 1)
    for state, action in (12, 0), (12, 3), (3, 1):
        more = Demos.from_episodes(mdp, [([state], [mdp.actions[action]])])
        more.step[:] = 2
        exact = np.exp(log_likelihood(shown + more) - log_likelihood(shown))
        # The quick solver's error shows only for the sharpest demonstrators.
        assert np.abs(chances[-1, more.pair[0]] - exact).mean() < 2e-3
