import numpy as np
import pytest
from scipy.special import expit, softmax

import safelfd as sl
from safelfd.assessment.assess import rank_candidates
from safelfd.assessment.outcomes import sample_outcomes
from safelfd.errors import InputError
from safelfd.evidence.judgements import OutcomeLikelihood
from safelfd.model.runs import Runs
from safelfd.numerics.diagnostics import effective_size
from safelfd.numerics.sphere import uniform_weights
from safelfd.posterior.priors import Signs

NO_PAIRS = np.zeros((0, 2), dtype=int)


def dense(totals, succeeded, pairs, weights, traits):
    """The model's equations as they are printed."""
    returns = weights @ totals.T
    u = (returns - returns.mean(1, keepdims=True)) / returns.std(1, keepdims=True)
    t, total = {name: values[:, None] for name, values in traits.items()}, 0
    if not succeeded.all():
        wrong = t["wrong_labels"]
        chance = wrong + (1 - 2 * wrong) * expit(t["slope"] * (u - t["threshold"]))
        total += np.log(np.where(succeeded, chance, 1 - chance)).sum(axis=1)
    if len(pairs):
        wrong, lead = t["wrong_preferences"], u[:, pairs[:, 0]] - u[:, pairs[:, 1]]
        total += np.log(wrong + (1 - 2 * wrong) * expit(t["preference_slope"] * lead)).sum(axis=1)
    return total


@pytest.fixture(params=["labels", "both", "preferences"])
def data(request):
    rng = np.random.default_rng(0)
    totals = rng.normal(3, 2, (75, 5))
    succeeded = rng.random(75) < (2 if request.param == "preferences" else 0.4)
    pairs = NO_PAIRS if request.param == "labels" else rng.permutation(74).reshape(-1, 2)
    likelihood = OutcomeLikelihood.of(totals, succeeded, pairs)
    point = rng.standard_normal((37, 5 + len(likelihood.parameters)))
    return totals, succeeded, pairs, likelihood, point


def test_the_likelihood_matches_its_equations(data):
    *given, likelihood, point = data
    weights, parameters = point[:, :5], point[:, 5:]
    expected = dense(*given, weights, likelihood.traits(weights, parameters))
    np.testing.assert_allclose(likelihood.log_likelihood(weights, parameters), expected, rtol=1e-9)


def test_the_gradient_matches_finite_differences(data):
    *_, likelihood, point = data
    differences = [
        likelihood.log_likelihood(*np.hsplit(point + step, [5]))
        - likelihood.log_likelihood(*np.hsplit(point - step, [5]))
        for step in 1e-5 * np.eye(point.shape[1])
    ]
    found = likelihood.gradient(*np.hsplit(point, [5]))
    np.testing.assert_allclose(found, np.transpose(differences) / 2e-5, rtol=1e-4, atol=1e-3)


def test_extreme_parameters_stay_finite(data):
    *_, likelihood, point = data
    assert np.isfinite(likelihood.log_likelihood(point[:, :5], 100 * point[:, 5:])).all()
    assert np.isfinite(likelihood.gradient(point[:, :5], 100 * point[:, 5:])).all()


def one_step_runs(count, rng, wrong=0):
    totals = rng.uniform(-1, 1, (count, 3))
    truth = totals @ [0.6, -0.4, 0] > 0.1
    return Runs.of(totals[:, None], "abc", truth ^ (np.arange(count) < wrong)), truth


def test_the_posterior_matches_importance_sampling():
    rng = np.random.default_rng(1)
    runs, _ = one_step_runs(12, rng)
    posterior = sample_outcomes(runs, effective_draws=4000, rng=0)
    weights, parameters = uniform_weights(200_000, 3, rng), rng.standard_normal((200_000, 3))
    traits = posterior.rewards.data.evidence[0].traits(weights, parameters)
    share = softmax(dense(posterior.task.vectors, runs.succeeded, NO_PAIRS, weights, traits))
    drawn = np.dstack([posterior.draws.weights, *(posterior.draws.extras[name] for name in traits)])
    for column, exact in enumerate(share @ np.column_stack([weights, *traits.values()])):
        values = drawn[..., column]
        error = values.std() * np.sqrt(1 / effective_size(values) + share @ share)
        assert abs(values.mean() - exact) < 4 * error


def test_wrong_labels_are_found_and_kept_out_of_the_reference():
    runs, truth = one_step_runs(400, np.random.default_rng(2), wrong=40)
    posterior = sample_outcomes(runs, rng=0)
    assert posterior.check.traits["wrong_labels"] == pytest.approx(0.1, abs=0.03)
    assert len(set(posterior.check.suspect) ^ set(range(40))) < 10
    returns = posterior.task.vectors @ posterior.mean_weights
    reference, exact = posterior.draws.flat("reference").mean(), returns[truth].mean()
    assert abs(reference - exact) < (exact - returns[runs.succeeded].mean()) / 3


def test_preferences_alone_find_the_reward():
    rng, weights = np.random.default_rng(3), np.array([0.6, -0.4, 0])
    totals = rng.uniform(-1, 1, (200, 3))
    pairs = [sorted((i, i + 100), key=lambda j: -totals[j] @ weights) for i in range(100)]
    posterior = sample_outcomes(Runs.of(totals[:, None], "abc").preferring(pairs), rng=0)
    assert (np.abs(posterior.mean_weights - weights) < 3 * posterior.weights.std(axis=0)).all()
    assert posterior.check.undetermined == posterior.check.suspect == ()


@pytest.mark.parametrize("prior", [None, Signs(negative=["b", "c", "d", "e"])])
def test_a_feature_that_hardly_varies_is_found_when_it_decides(prior):
    totals = np.random.default_rng(6).uniform(-1, 1, (200, 6))
    succeeded = totals[:, 0] > 0
    totals[:, 0] = 1 + totals[:, 0] / 100
    posterior = sample_outcomes(Runs.of(totals[:, None], "abcdef", succeeded), prior, rng=0)
    assert posterior.weights[:, 0].min() > 0.95


def test_a_prior_holds_and_a_seed_repeats():
    runs, _ = one_step_runs(20, np.random.default_rng(4))
    first, second = (sample_outcomes(runs, Signs(negative="c"), rng=5) for _ in range(2))
    assert (first.weights[:, 2] <= 0).all()
    assert np.array_equal(first.weights, second.weights)


def test_runs_that_are_all_alike_say_nothing():
    orders = [[[0.1, 1], [0.2, 1], [0.3, 1]], [[0.3, 1], [0.2, 1], [0.1, 1]]] * 20
    posterior = sample_outcomes(Runs.of(orders, "ab", [1, 0] * 20), rng=0)
    assert posterior.check.undetermined == ("a", "b")


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (np.ones(2), [1, 1], "all 2 runs are successes"),
        (np.ones(2), [0, 0], "all 2 runs are failures"),
        (np.zeros(2), [0, 1], "every feature is 0"),
        (np.ones(257), [0, 1], "past the limit of 256"),
    ],
)
def test_unusable_runs_are_refused(features, labels, message):
    with pytest.raises(InputError, match=message):
        sample_outcomes(Runs.of([[features]] * 2, range(len(features)), labels), normalised=False)


def test_rewards_from_runs_go_on_a_problem_and_back_from_a_file(tmp_path):
    """Only `a` and `b` vary in the runs, so a policy that meets `c` gets a wide bound."""
    totals = np.random.default_rng(7).uniform(0, 10, (200, 3)) * [1, 1, 0]
    runs = Runs.of(totals[:, None], "abc", totals[:, 0] > totals[:, 1])
    posterior = sample_outcomes(runs, rng=0)
    legend = {"a": "a", "b": "b", "c": "c", ".": {}}
    known, unseen = (sl.grid_world([row], legend, 0.9, starts=".") for row in ("a.b", "a.c"))
    there = posterior.on(known)
    assert there.policy.action_probabilities(1) == {"left": 1}
    assert sl.certify(there.policy, there, 0.01).certified
    assert not sl.certify(posterior.on(unseen).policy, posterior.on(unseen), 0.5).certified
    sl.write_posterior(posterior, tmp_path / "runs.nc")
    sl.write_posterior(there, tmp_path / "there.nc")
    for name in "runs.nc", "there.nc":
        assert np.array_equal(sl.read_posterior(tmp_path / name, known).weights, there.weights)
    with pytest.raises(InputError, match="open it with that problem"):
        sl.read_posterior(tmp_path / "there.nc")
    with pytest.raises(InputError, match="on recorded runs"):
        sl.certify(there.policy, posterior)
    with pytest.raises(InputError, match="on a problem with a model"):
        rank_candidates(runs, there)
    with pytest.raises(InputError, match="sample again"):
        sl.update_posterior(there, sl.simulate(there.policy, 1, 3, rng=0))
    with pytest.raises(InputError, match="normalised units"):
        sample_outcomes(runs, normalised=True, rng=0).on(known)
