from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pytest
from scipy import stats

from safelfd.numerics.diagnostics import effective_size
from safelfd.sampler.chains import Chains, State
from safelfd.sampler.stream import Draws, Stream
from safelfd.sampler.target import NormalTarget
from safelfd.sampler.tempering import bridge, log_evidence, temper, unite
from safelfd.sampler.tuning import burn_in, fitted

BEND, TIP = -0.75, -1.0


class Switched(NormalTarget):
    cuts = ((BEND,),)


class Kinked(NormalTarget):
    cheap_step = 0.1


def positions(trace, rng):
    return Draws.by_chain(len(trace.base), trace.flat().position, {})


def sampled(target, seed):
    rng = np.random.default_rng(seed)
    return Stream.begin(unite(temper(target, 256, rng), 256, rng), positions, 1000, seed)


def ball(x, centre, width):
    """The likelihood that turns standard normal coordinates into N(centre, width²), mass kept."""
    return (stats.norm.logpdf(x, centre, width) - stats.norm.logpdf(x)).sum(axis=1)


def assert_share(target, inside, exact, runs):
    shares = [inside(sampled(target, seed).first.flat()).mean() for seed in range(runs)]
    assert abs(np.mean(shares) - exact) < 4 * np.sqrt(exact * (1 - exact) / 1000 / runs)


def test_a_thin_horn_gets_its_share():
    """A ball slides ten of its widths away as the switch falls from BEND to TIP."""

    def horn(x):
        slide = np.maximum(BEND - x[:, -1:], 0) / (BEND - TIP)
        fit = ball(x[:, :5], 0.5 * slide * np.eye(5)[0], 0.05)
        return fit - (1000 * np.maximum(TIP - x[:, -1], 0)) ** 2

    middle = (BEND + TIP) / 2
    exact = (stats.norm.cdf(middle) - stats.norm.cdf(TIP)) / stats.norm.sf(TIP)
    assert_share(Switched(9, horn, cost=1e-5), lambda x: x[:, -1] < middle, exact, 6)


@pytest.mark.parametrize("weight", [0.1, 30])
def test_a_narrow_mode_behind_a_switch_is_weighed_against_a_broad_one(weight):
    def modes(x):
        narrow = ball(x[:, :4], 1.0, 0.003) + np.log(weight)
        return np.where(x[:, -1] < BEND, narrow, ball(x[:, :4], -0.5, 0.7))

    odds = weight * stats.norm.cdf(BEND) / stats.norm.sf(BEND)
    assert_share(Switched(5, modes, cost=1e-5), lambda x: x[:, -1] < BEND, odds / (1 + odds), 3)


@dataclass(frozen=True, eq=False)
class Approximate(NormalTarget):
    """A surrogate with an `error`, which may be put right once a far-off position comes first."""

    error: object = None
    mends: bool = False

    def evaluate(self, position):
        base, log_likelihood = super().evaluate(position)
        return base, log_likelihood + (self.error(position) if self.error else 0)

    def exact(self):
        return replace(self, error=None) if self.error else self

    def near(self, position, beta=1.0):
        far_off = self.mends and self.error and self.error(position[:1])[0] < -1
        return replace(self, error=lambda x: 0 * x[:, 0]) if far_off and beta == 1 else self


def test_draws_from_a_biased_surrogate_have_the_exact_law():
    """Uncorrected, the share would be 0.09."""
    target = Approximate(3, lambda x: ball(x, 1, 0.5), cost=1e-5, error=lambda x: 0.6 * x[:, 0])
    assert_share(target, lambda x: x[:, 0] > stats.norm.isf(0.05, 1, 0.5), 0.05, 6)


@pytest.mark.parametrize("mends", [True, False])
def test_a_tail_that_the_surrogate_underrates_gets_its_share(mends):
    edge = stats.norm.isf(0.1, 1, 0.5)

    def cliff(x):
        return -60 * np.maximum(x[:, 0] - edge, 0) ** 2

    target = Approximate(3, lambda x: ball(x, 1, 0.5), cost=1e-5, error=cliff, mends=mends)
    assert_share(target, lambda x: x[:, 0] > stats.norm.isf(0.03, 1, 0.5), 0.03, 6)


@pytest.mark.parametrize("size", [30, 260])
def test_trajectories_keep_a_normal_law_with_a_dense_or_a_diagonal_mass(size):
    precision, rng = np.linspace(0, 8, size), np.random.default_rng(0)
    target = Kinked(size, lambda x: -0.5 * x**2 @ precision, lambda x: -precision * x)
    state = State.at(target, rng.standard_normal((256, size)) / np.sqrt(1 + precision))
    chains = fitted(
        Chains(target, state, hamiltonian=True, step=0.3, jump_share=0), state, 256, 3, rng
    )
    moved = chains.advance(1, 12, rng)[0].state.position
    assert abs(np.corrcoef(moved.ravel(), state.position.ravel())[0, 1]) < 0.1
    assert np.mean(moved**2 * (1 + precision)) == pytest.approx(1, abs=4 * np.sqrt(2 / moved.size))


def test_a_sliver_mixes_as_quickly_as_a_ball():
    target, rng = NormalTarget(3, lambda x: ball(x[:, :1], 0, 1e-11)), np.random.default_rng(0)
    assert burn_in(temper(target, 256, rng)[0].chains, rng)[1] < 20


def test_a_bridge_reaches_the_new_posterior_and_its_evidence():
    old = NormalTarget(2, lambda x: ball(x, 0.5, 0.2))
    new = Switched(3, lambda x: ball(x[:, :2], 0.8, 0.05) + 3 * (x[:, 2] < BEND))
    rng, below = np.random.default_rng(0), stats.norm.cdf(BEND)
    strata = bridge(temper(old, 1024, rng), new, np.array([True, True, False]), rng)
    # Each of about eight stages adds a variance of 1.5 / 1024.
    assert log_evidence(strata) == pytest.approx(np.log(below * np.e**3 + 1 - below), abs=0.45)
    drawn = Stream.begin(unite(strata, 256, rng), positions, 1000, 0).first.weights[..., 0]
    assert drawn.mean() == pytest.approx(0.8, abs=4 * 0.05 / np.sqrt(effective_size(drawn)))


def test_threads_that_share_a_stream_get_the_serial_stages():
    target = NormalTarget(3, lambda x: ball(x, 0.5, 0.2), cost=1e-4)

    def noisy():
        return sampled(target, 0).mapped(lambda d, rng: Draws(d.weights + rng.random(), {}), 0)

    serial, shared = [draws.weights for draws in islice(noisy(), 4)], noisy()
    with ThreadPoolExecutor(4) as pool:
        for stages in pool.map(lambda _: list(islice(shared, 4)), range(4)):
            for draws, expected in zip(stages, serial, strict=True):
                np.testing.assert_array_equal(draws.weights, expected)
