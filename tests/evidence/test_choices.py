from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from oracles import TIMES, Dense
from posterior_oracle import solve_all
from scipy.special import softmax

import safelfd as sl
from safelfd.evidence.choices import ChoiceLikelihood
from safelfd.model.labels import Labels
from safelfd.planning.solver import solver_for
from safelfd.posterior.drift import drifted
from safelfd.posterior.priors import UNIFORM
from safelfd.sampler.target import Target, on_sphere, uniform_weights


def target_for(mdp, demonstrator, prior=UNIFORM):
    demos = sl.simulate(sl.Policy.uniform(mdp), 40, rng=0)
    likelihood = replace(ChoiceLikelihood.of(demos, demonstrator), solver=solver_for(mdp))
    return demos, Target(Labels(mdp.feature_names), prior, likelihood)


@pytest.mark.parametrize(("discount", "horizon"), TIMES)
def test_the_default_likelihood_is_the_urn_drawn_one_step_at_a_time(discount, horizon):
    dense = Dense.random(discount, horizon)
    demos, target = target_for(dense.mdp(), sl.Imperfect())
    weights, parameters = target.split(target.initial(8, np.random.default_rng(0)))
    parameters[:, 3] = 3  # No myopia, which moves terminal rewards that the oracle keeps in place.
    traits = sl.Imperfect().traits(parameters, target.likelihood.scale)
    q, expected, seen = solve_all(dense, weights)[1], 0, Counter()
    for step, state, action in sorted(zip(demos.step, demos.state, demos.action, strict=True)):
        chance = softmax(traits["rationality"] * q[step if horizon else 0, state], axis=0)[action]
        chance = (1 - traits["slip"]) * chance + traits["slip"] / dense.available[state].sum()
        kappa = traits["concentration"]
        expected += np.log((kappa * chance + seen[state, action]) / (kappa + seen[state]))
        seen.update([state, (state, action)])
    np.testing.assert_allclose(target.likelihood(weights, parameters), expected, rtol=1e-6)


@pytest.mark.parametrize(("discount", "horizon"), TIMES)
@pytest.mark.parametrize(
    "demonstrator", [sl.Softmax(10), sl.Imperfect()], ids=["softmax", "default"]
)
def test_the_gradient_matches_finite_differences(discount, horizon, demonstrator):
    mdp = Dense.random(discount, horizon).mdp()
    target = target_for(mdp, demonstrator, sl.Gaussian({"1": 0.2}, 0.3))[1]
    position = target.initial(32, np.random.default_rng(0))

    def density(x):
        return target.base(x) + 0.7 * target.score(x)

    shifts = 1e-5 * np.eye(target.dimension)
    expected = np.array([density(position + d) - density(position - d) for d in shifts]).T / 2e-5
    error = np.abs(target.gradient(0.7, 32)(position) - expected)
    # The digamma function and the flow of mass are both approximated, to about 1%.
    assert (error.mean(axis=0) < 0.03 * np.abs(expected).mean(axis=0)).all()


@pytest.mark.parametrize("prior", [UNIFORM, sl.Signs(positive="0")], ids=["uniform", "signs"])
def test_drift_moves_the_weights_and_keeps_the_prior(prior):
    names, rng, count = Labels("0123"), np.random.default_rng(0), 20_000
    before = prior.arrange(uniform_weights(count, 4, rng), names)
    after = drifted(before, np.full(count, 0.5), prior, names, rng)
    assert 0.6 < np.corrcoef(before[:, 1], after[:, 1])[0, 1] < 0.95
    # Magnitudes are Beta(1, 3), whose square has mean 1/10 and standard deviation 0.14.
    np.testing.assert_allclose((after**2).mean(axis=0), 0.1, atol=4 * 0.14 / np.sqrt(count))
    assert (prior.log_density(after, names) == 0).all()


def test_a_loosened_solver_keeps_its_accuracy_on_other_rewards():
    mdp, rng = sl.random_grid(40, discount=0.95, rng=0), np.random.default_rng(0)
    centre = uniform_weights(1, mdp.n_features, rng)
    seen, fresh = on_sphere(centre + 0.02 * rng.standard_normal((2, 32, mdp.n_features)))
    demos = sl.simulate(sl.plan(mdp, centre[0]).policy, 5, 50, rng=rng)
    strict = ChoiceLikelihood.of(demos, sl.Softmax(100))
    loose = strict.near(seen)
    assert loose.solver.method.tolerance > strict.solver.method.tolerance
    found = loose.solver.action_values(fresh, loose.queries)[0, :-1, :4].T
    exact = [sl.plan(mdp, weights).action_values[0, strict.counted.pair] for weights in fresh[:4]]
    errors = (found - exact).reshape(4, -1, mdp.n_actions)
    assert np.ptp(errors, axis=-1).max() < 0.1 / 100
