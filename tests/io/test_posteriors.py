from itertools import islice
from pathlib import Path

import arviz
import numpy as np
import pytest

from safelfd.bounds.bound import bound
from safelfd.errors import InputError, InputWarning
from safelfd.evidence.demonstrators import Softmax
from safelfd.improvement.improve import improve
from safelfd.io.demos import read_demos
from safelfd.io.posteriors import read_posterior, write_posterior
from safelfd.io.problems import read_problem, write_problem
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.rows import TransitionRows
from safelfd.numerics.risk import CVaR, VaR
from safelfd.posterior.priors import Gaussian, LogDensity, Order, Signs, Sparse
from safelfd.posterior.sampling import sample_rewards

VERSION_1 = Path(__file__).parent / "posterior-version-1.nc"


def ring(counted=True, discount=0.8, prior=None):
    """Four states. Action 0 mostly stays and action 1 mostly moves on; one pair was never seen."""
    state, action, slipped = np.indices((4, 2, 2)).reshape(3, -1)
    seen = (state < 3) | (action == 1)
    weight = np.where(slipped, 2, 18) * (seen if counted else 1 / 20)
    after = (state + (action ^ slipped)) % 4
    rows = TransitionRows(state, action, after, weight, state < 0, 4, 2, counted)
    names = ["dry", "café", "=wet"]
    features = np.eye(3)[[0, 1, 2, 0]]
    return MDP(rows, features, [1, 0, 0, 0], discount, feature_names=names, prior=prior)


def runs(mdp):
    success, failure = ([0, 1, 1, 1], [1, 0, 0]), ([0, 1, 2, 2, 2], [1, 1, 0, 0])
    return Demos.from_episodes(mdp, [success, failure, failure], failed=[False, True, True])


def saved(folder, posterior):
    write_posterior(posterior, folder / "posterior.nc")
    return folder / "posterior.nc"


@pytest.fixture(scope="module")
def posterior():
    return sample_rewards(ring(), runs(ring()), rng=0)


@pytest.mark.parametrize("counted", [False, True])
def test_a_round_trip_gives_the_same_bounds_and_words(tmp_path, counted):
    mdp = ring(counted)
    before, policy = sample_rewards(mdp, runs(mdp), rng=1), Policy.uniform(mdp)
    list(islice(before.stream, 2))  # Make the stream grow.
    risks = VaR(0.95), CVaR(0.9), VaR(0.99)
    bounds = [bound(policy, before, risk, normalised=True).value for risk in risks]
    assert before.stream.largest.count > before.draws.count
    after = read_posterior(saved(tmp_path, before), ring(counted))
    again = Policy.uniform(after.mdp)
    assert [bound(again, after, risk, normalised=True).value for risk in risks] == bounds
    assert after.failures == before.failures
    assert after.failures.opposite > 0
    assert repr(after) == repr(before)


def test_settings_survive(tmp_path):
    mdp = ring(counted=False)
    prior = Signs(["café"]) & Order("café", "dry") & Gaussian({"dry": 0}, 0.5) & Sparse(0.5)
    before = sample_rewards(mdp, runs(mdp).distinct(), Softmax(3), prior, rng=5)
    after = read_posterior(saved(tmp_path, before), mdp)
    assert (after.demonstrator, after.prior, after.seed) == (Softmax(3), prior, 5)
    assert after.demos.loose
    assert not after.failures.used


def test_a_prior_in_code_is_not_stored(tmp_path):
    mdp = ring(counted=False)
    before = sample_rewards(mdp, runs(mdp), Softmax(3), LogDensity(lambda w: w[:, 0]), rng=0)
    after = read_posterior(saved(tmp_path, before), mdp)
    assert bound(after.policy, after).value == bound(before.policy, before).value
    with pytest.raises(InputError, match="Python code, which is not saved"):
        sample_rewards(mdp, after.demos, prior=after.prior)


def test_arviz_opens_it(tmp_path, posterior):
    data = arviz.from_netcdf(saved(tmp_path, posterior))
    weights = data.posterior["weights"]
    assert weights.dims == ("chain", "draw", "feature")
    np.testing.assert_array_equal(
        weights.sel(feature="café"), posterior.stream.largest.weights[..., 1]
    )
    np.testing.assert_array_equal(data.observed_data["pair"], posterior.demos.pair)


@pytest.mark.parametrize("other", [ring(discount=0.7), ring(counted=False)])
def test_another_problem_is_refused(other):
    with pytest.raises(InputError, match=r"version-1\.nc: .* different problem"):
        read_posterior(VERSION_1, other)


def test_another_prior_is_refused(tmp_path, cli):
    mdp = ring(prior=Signs(["café", "dry"]) & Sparse(0.5))
    path = saved(tmp_path, sample_rewards(mdp, runs(mdp), Softmax(3), rng=0))
    reworded = ring(prior=Sparse(0.5) & Signs("dry") & Signs("café"))
    assert read_posterior(path, reworded).prior == mdp.prior
    changed = write_problem(ring(prior=Signs(["café"], ["dry"]) & Sparse(0.5)), tmp_path / "other")
    run = cli("certify", changed, path)
    assert run.status == 2
    assert "another prior" in " ".join(run.err.split())


def test_a_posterior_with_a_prior_of_its_own_opens_with_its_problem(tmp_path):
    mdp = ring(prior=Signs(["café"]))
    before = sample_rewards(mdp, runs(mdp), Softmax(3), Signs(negative=["café"]), rng=0)
    assert read_posterior(saved(tmp_path, before), mdp).prior.parts == before.prior.parts
    with pytest.warns(InputWarning, match="another prior"):  # That version cannot tell.
        assert not read_posterior(VERSION_1, mdp).prior.parts


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


def test_a_damaged_file_is_refused(tmp_path):
    whole, path, mdp = VERSION_1.read_bytes(), tmp_path / "damaged.nc", ring()
    flips = [flipped(whole, place) for place in range(0, len(whole), 997)]
    for content in [b"", b"state,action\n0,1\n", whole[:-500], whole[:-32], *flips]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"damaged\.nc: this is not a whole"):
            read_posterior(path, mdp)


def test_a_missing_or_newer_file_is_refused(tmp_path, posterior, monkeypatch):
    with pytest.raises(InputError, match=r"cannot read .*posterior\.nc"):
        read_posterior(tmp_path / "posterior.nc", posterior.mdp)
    with monkeypatch.context() as patch:
        patch.setattr("safelfd.io.posteriors.VERSION", 3)
        path = saved(tmp_path, posterior)
    with pytest.raises(InputError, match="upgrade safelfd"):
        read_posterior(path, posterior.mdp)


def test_a_file_of_version_1_keeps_its_meaning(tmp_path):
    """It holds 32 chains of `ring()` and `runs`. The numbers are those that 0.1.0 gives."""
    old = read_posterior(VERSION_1, ring())
    policy = Policy.uniform(old.mdp)
    np.testing.assert_allclose(old.losses(policy)[:3], [1.5411, 0.9762, 0.8296], atol=1e-3)
    again = read_posterior(saved(tmp_path, old), old.mdp)
    for opened in (old, again):
        assert bound(policy, opened).value == pytest.approx(1.9972, abs=1e-3)
    assert (old.failures.runs, old.failures.used, len(old.demos)) == (2, True, 3)
    assert "opposite of the reward" in repr(old)


def test_a_search_on_a_file_chooses_on_new_draws_so_that_later_bounds_hold(tmp_path, cases):
    folder = cases / "improvement"
    mdp = read_problem(folder / "problem.toml")
    path = saved(tmp_path, sample_rewards(mdp, read_demos(folder / "demos.csv", mdp), rng=0))
    opened = read_posterior(path, mdp)
    choosing = opened.stream.split()[0]
    assert not np.isin(choosing.flat("optimal_value"), opened.draws.flat("optimal_value")).any()
    found = improve(Policy.uniform(mdp), opened)
    assert found.improved
    assert found.after.value == bound(found.policy, read_posterior(path, mdp)).value


def test_numpy_numbers_in_settings_survive(tmp_path):
    mdp, prior = ring(counted=False), Sparse(np.float32(0.5))
    before = sample_rewards(mdp, runs(mdp), Softmax(np.int64(3)), prior, rng=0)
    after = read_posterior(saved(tmp_path, before), mdp)
    assert (after.demonstrator, after.prior.parts) == (Softmax(3), (Sparse(0.5),))
