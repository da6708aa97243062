import numpy as np
import pytest
from oracles import TIMES, Dense
from posterior_oracle import default_log_likelihood, default_traits

import safelfd as sl
from safelfd.evidence.choices import Choices
from safelfd.evidence.demonstrators import AMONG_OTHERS
from safelfd.model.labels import Labels
from safelfd.numerics.sphere import on_sphere, uniform_weights
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.solver import Solver
from safelfd.planning.survey import Survey
from safelfd.planning.task import Task
from safelfd.posterior.drift import drifted
from safelfd.posterior.priors import UNIFORM
from safelfd.posterior.target import RewardTarget, prior_draws


def choices_of(demos, demonstrator):
    task = Task.of(Survey.of(demos.mdp, demos.state), RewardSpace.scaled([demos.mdp]))
    return Choices.of([task], [demos], demonstrator)


def wandering(mdp, people=1):
    demos = sl.simulate(sl.Policy.uniform(mdp), 40, rng=0)
    return sl.Demos(**vars(demos) | {"demonstrator": tuple(np.arange(40) % people)})


@pytest.mark.parametrize(("discount", "horizon"), TIMES)
@pytest.mark.parametrize("people", [1, 3])
def test_the_default_likelihood_is_the_urn_drawn_one_step_at_a_time(discount, horizon, people):
    """Half of the demonstrators are myopic, and discount a terminal state's reward as they plan."""
    dense, rng = Dense.random(discount, horizon), np.random.default_rng(0)
    demos = wandering(dense.mdp(), people)
    weights, normal = uniform_weights(40, 4, rng), rng.standard_normal((40, 4)) - [0, 0, 0, 0.7]
    choices = choices_of(demos, sl.Imperfect())
    traits = default_traits(normal, discount, choices.length)
    levels = AMONG_OTHERS if people > 1 else [(1, 0, 0, 1)]
    expected = default_log_likelihood(dense, demos, weights, traits, levels)
    assert 10 < (traits["discount"] < discount).sum() < 30
    np.testing.assert_allclose(choices.log_likelihood(weights, normal), expected, rtol=1e-5)


def test_fixed_traits_with_the_rest_off_are_a_softmax_that_must_be_competent():
    dense, weights = Dense.random(0.9, None), uniform_weights(40, 4, np.random.default_rng(0))
    mdp, none = dense.mdp(), np.zeros((40, 0))
    demos = sl.simulate(sl.plan(mdp, weights[0]).policy, 5, rng=0)
    fixed, paper = (
        choices_of(demos, model).log_likelihood(weights, none)
        for model in (sl.Imperfect(3, False, False, False), sl.Softmax(3))
    )
    assert fixed[0] == pytest.approx(paper[0], abs=1e-3)
    assert (fixed < paper + 1e-3).all()
    assert (fixed < paper - 3).any()


@pytest.mark.parametrize(
    "wrong", [{"slip": 1}, {"rationality": 0}, {"discount": 1.5}, {"drift": "x"}]
)
def test_a_trait_outside_its_range_is_refused(wrong):
    with pytest.raises(sl.InputError, match=next(iter(wrong))):
        sl.Imperfect(**wrong)


@pytest.mark.parametrize(("discount", "horizon"), TIMES)
@pytest.mark.parametrize(
    ("demonstrator", "people"),
    [(sl.Softmax(10), 1), (sl.Imperfect(), 1), (sl.Imperfect(5, discount=False), 3)],
    ids=["softmax", "default", "several"],
)
def test_the_gradient_matches_finite_differences(discount, horizon, demonstrator, people):
    mdp = Dense.random(discount, horizon).mdp()
    terms = (choices_of(wandering(mdp, people), demonstrator),)
    idle = np.full((4, 1), 0.5) if people > 1 else None
    target = RewardTarget(Labels(mdp.feature_names), sl.Gaussian({"1": 0.2}, 0.3), terms, idle)
    position = target.initial(64, np.random.default_rng(0))
    moving = target.dimension - len(target.cuts)
    position[:, moving:] = 1

    def density(x):
        base, log_likelihood = target.evaluate(x)
        return base + 0.7 * log_likelihood

    shifts = 1e-5 * np.eye(target.dimension)[:moving]
    expected = np.array([density(position + d) - density(position - d) for d in shifts]).T / 2e-5
    found = target.gradient(0.7, 64)(position) + target.cheap_gradient(position)
    error = np.abs(found[:, :moving] - expected)
    # The digamma function and the flow of mass are both approximated, to about 1%.
    assert (error.mean(axis=0) < 0.03 * np.abs(expected).mean(axis=0)).all()


@pytest.mark.parametrize("prior", [UNIFORM, sl.Signs(positive="0")], ids=["uniform", "signs"])
def test_drift_moves_the_weights_and_keeps_the_prior(prior):
    names, rng, count = Labels("0123"), np.random.default_rng(0), 20_000
    before = prior_draws(prior, names, count, rng)
    after = drifted(before, np.full(count, 0.5), prior, names, rng)
    assert 0.6 < np.corrcoef(before[:, 1], after[:, 1])[0, 1] < 0.95
    # Magnitudes are Beta(1, 3), whose square has mean 1/10 and standard deviation 0.14.
    np.testing.assert_allclose((after**2).mean(axis=0), 0.1, atol=4 * 0.14 / np.sqrt(count))
    assert (prior.log_density(after, names) == 0).all()


def test_a_quicker_likelihood_keeps_its_accuracy_on_other_rewards():
    mdp, rng = sl.random_grid(40, discount=0.95, rng=0), np.random.default_rng(0)
    centre = uniform_weights(1, mdp.n_features, rng)
    seen, fresh = on_sphere(centre + 0.005 * rng.standard_normal((2, 256, mdp.n_features)))
    demos = sl.simulate(sl.plan(mdp, centre[0]).policy, 5, 50, rng=rng)
    strict = choices_of(demos, sl.Softmax(100))
    loose = strict.near(seen, seen[:, :0])
    assert loose.cost < strict.cost / 4
    errors = [own.log_likelihood(fresh, fresh[:, :0]) for own in (loose, strict)]
    assert np.std(np.subtract(*errors)) < 0.1


def smooth(features, **settings):
    """Demonstrations on a graph with dense features, and two samples of rewards that fit them."""
    mdp, rng = sl.random_graph(300, features=features, rng=0, **settings), np.random.default_rng(0)
    centre = uniform_weights(1, features, rng)
    demos = sl.simulate(sl.plan(mdp, centre[0]).policy, 20, 20, rng=rng)
    return demos, *on_sphere(centre + 0.2 / features * rng.standard_normal((2, 256, features)))


@pytest.mark.parametrize(
    "settings", [{"features": 60, "discount": 0.99}, {"features": 6, "discount": 1, "horizon": 500}]
)
def test_a_look_ahead_serves_many_features_or_a_long_horizon(settings):
    demos, seen, fresh = smooth(**settings)
    strict, none = choices_of(demos, sl.Softmax(100)), fresh[:, :0]
    loose = strict.near(seen, none)
    assert isinstance(loose.values[0].surrogate, Solver)
    exact = strict.log_likelihood(fresh, none)
    assert np.std(loose.log_likelihood(fresh, none) - exact) < 0.3 < exact.std()
    assert np.std(loose.exact().log_likelihood(fresh, none) - exact) < 0.02
    some, none = fresh[:32], none[:32]
    differences = sl.Evidence.gradient(strict, some, none)
    for own in (loose, loose.exact()):
        error = own.tracking(32).gradient(some, none) - differences
        assert np.linalg.norm(error) < 0.2 * np.linalg.norm(differences)
