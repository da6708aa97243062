import numpy as np
import pytest
from improvement_oracles import vague_posterior
from scipy import special

from safelfd.errors import InputError
from safelfd.improvement.cvar import minimise_cvar
from safelfd.improvement.parametric import Family, tune
from safelfd.model.policy import Policy
from safelfd.numerics.risk import CVaR


def test_one_bounded_parameter_finds_a_planted_optimum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    posterior = vague_posterior("discounted")
    safest, uniform = minimise_cvar(posterior), Policy.uniform(posterior.mdp)

    def blend(parameters):
        share = abs(parameters[0] - 0.3)
        return Policy(
            posterior.mdp, (1 - share) * safest.policy.probabilities + share * uniform.probabilities
        )

    found = tune(Family(blend, [0.9], 0.2, (0, 1), evaluations=300), posterior, CVaR())
    assert found.parameters == pytest.approx([0.3], abs=0.01)
    assert safest.cvar - 1e-7 <= found.value < 1.01 * safest.cvar
    assert not list(tmp_path.iterdir())


def test_tables_are_accepted_and_the_seed_decides_the_result():
    posterior = vague_posterior("horizon")

    def build(parameters):
        return special.softmax(parameters.reshape(10, 3), axis=1)

    family = Family(build, np.zeros(30), evaluations=200)
    first, second, other = (tune(family, posterior, rng=seed) for seed in (0, 0, 1))
    assert np.array_equal(first.parameters, second.parameters)
    assert not np.array_equal(first.parameters, other.parameters)
    assert first.policy.table() == pytest.approx(build(first.parameters))
    assert first.value < np.quantile(posterior.losses(Policy.uniform(posterior.mdp)), 0.95)


def test_restarts_cross_a_plateau():
    posterior = vague_posterior("discounted")
    good, bad = posterior.policy, Policy.uniform(posterior.mdp)
    family = Family(lambda x: good if x[0] > 5 else bad, [0, 0], evaluations=400)
    assert tune(family, posterior).policy is good


@pytest.mark.parametrize(
    ("setting", "word"),
    [
        ({"start": []}, "start"),
        ({"start": [np.nan]}, "start"),
        ({"start": [0], "spread": 0}, "spread"),
        ({"start": [0], "limits": (1, 2)}, "outside"),
        ({"start": [0, 0], "limits": ([0, 0, 0], 1)}, "one for each"),
    ],
)
def test_bad_families_are_refused(setting, word):
    with pytest.raises(InputError, match=word):
        Family(print, **setting)
