import numpy as np
from scipy import stats

from safelfd.model.labels import Labels
from safelfd.posterior.priors import UNIFORM
from safelfd.sampler.sampled import by_chain
from safelfd.sampler.stream import Stream
from safelfd.sampler.target import Target
from safelfd.sampler.warmup import temper

BEND, TIP = -0.75, -1.0


class Horn:
    """A ball of weights that slides away as the last parameter falls from BEND to TIP.

    The ball stays inside one face of the sphere, so the parameter keeps its prior above TIP.
    """

    n_parameters, cost = 4, 1e-5

    def __call__(self, weights, parameters):
        last = parameters[:, -1:]
        centre = 1 / 6 + 0.15 * np.maximum(BEND - last, 0) * np.array([1, -1, 0, 0, 0, 0])
        away = ((weights - centre) ** 2).sum(axis=1) / 0.01**2
        return -0.5 * away - (1000 * np.maximum(TIP - last[:, 0], 0)) ** 2

    def near(self, weights):
        return self


def test_a_thin_horn_gets_its_share():
    target, middle = Target(Labels("abcdef"), UNIFORM, Horn()), (BEND + TIP) / 2
    exact = (stats.norm.cdf(middle) - stats.norm.cdf(TIP)) / stats.norm.sf(TIP)

    def finish(trace, rng):
        weights, parameters = target.split(trace.position.reshape(trace.score.size, -1))
        return by_chain(trace.score.shape, weights, {"last": parameters[:, -1]})

    shares = []
    for seed in range(10):
        chains = temper(target, 256, np.random.default_rng(seed))[0]
        shares.append((Stream.begin(chains, finish, 1000, seed).first.flat("last") < middle).mean())
    error = np.sqrt(exact * (1 - exact) / 1000 / len(shares))
    assert abs(np.mean(shares) - exact) < 4 * error
