"""The default model, myopia and competence included, against importance sampling from its prior."""

import numpy as np
import pytest
from oracles import Dense
from posterior_oracle import default_log_likelihood, default_traits
from scipy.special import softmax

import safelfd as sl
from safelfd.numerics.diagnostics import effective_size
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.solver import episode_length


def wandering():
    dense = Dense.random(0.9, None, features=3)
    return dense, sl.simulate(sl.plan(dense.mdp(), [0.5, -0.3, 0.2]).policy, 4, 4, rng=0)


def tempted():
    """They take a sweet at once, or walk on to a cake. Either cake is bad or they are impatient."""
    moves = np.zeros((7, 2, 7))
    for state in range(5):
        moves[state, 0, state + 1] = moves[state, 1, 6] = 1
    features = np.zeros((7, 2))
    features[5, 0] = features[6, 1] = 1
    dense = Dense(moves, features, np.eye(7)[0], 0.95, None)
    return dense, sl.Demos.from_pairs(dense.mdp(), [(0, 1), (1, 1), (2, 1), (3, 0), (4, 0)] * 3)


@pytest.mark.parametrize("case", [wandering, tempted])
def test_the_default_posterior_matches_brute_force(case):
    (dense, demos), rng, count = case(), np.random.default_rng(0), 60_000
    weights = uniform_weights(count, dense.features.shape[1], rng)
    normal = rng.standard_normal((count, 4))
    traits = default_traits(normal, dense.discount, episode_length(demos.mdp))
    mass = softmax(default_log_likelihood(dense, demos, weights, traits))
    drawn = sl.sample_rewards(demos.mdp, demos, rng=0).draws.extras

    def summaries(w, own):
        myopic, slip, habit = own["discount"] < dense.discount, own["slip"], own["concentration"]
        return [*np.moveaxis(w, -1, 0), w[..., 0] ** 2, myopic, own["discount"], slip, habit < 1]

    assert 0.1 < mass @ (traits["discount"] < dense.discount) < 0.95
    pairs = zip(summaries(drawn["acted_weights"], drawn), summaries(weights, traits), strict=True)
    for ours, theirs in pairs:
        ours, mean = ours.astype(float), mass @ theirs
        variance = ours.var() / effective_size(ours) + mass**2 @ (theirs - mean) ** 2
        assert ours.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance))
