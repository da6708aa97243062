import numpy as np
import pytest
from scipy import signal

from safelfd.bounds.gain import paired_gain
from safelfd.numerics.risk import CVaR, VaR


def chains(rng, memory):
    """Two independent sets of 64 autoregressive chains with standard normal draws."""
    noise = rng.standard_normal((2, 64, 16))
    noise[..., 1:] *= np.sqrt(1 - memory**2)
    return signal.lfilter([1], [1, -memory], noise)


@pytest.mark.parametrize("risk", [VaR(0.9), CVaR(0.9)])
def test_equal_risks_are_seldom_told_apart_on_sticky_chains(risk):
    rng, runs, claims = np.random.default_rng(0), 120, 0
    for seed in range(runs):
        x, y = chains(rng, 0.95)
        claims += paired_gain(x, 0.8 * x + 0.6 * y, risk, 0.95, seed).lower > 0
    assert claims <= 0.05 * runs + 2 * np.sqrt(runs * 0.05 * 0.95)


@pytest.mark.parametrize("risk", [VaR(), CVaR()])
def test_pairing_shows_a_gain_far_below_either_risks_own_error(risk):
    x, y = chains(np.random.default_rng(1), 0.5)
    assert 0 < paired_gain(x, x + 0.001 * y - 0.01, risk, 0.95, 0).lower < 0.01
    assert paired_gain(x, y - 0.01, risk, 0.95, 0).error > 0.05


def test_populations_that_disagree_widen_the_error():
    x, _ = chains(np.random.default_rng(2), 0)
    shift = np.repeat([0.2, -0.2, 0.3, -0.3], 16)[:, None]
    related, unrelated = (
        paired_gain(x, x + s, CVaR(0.5), 0.95, 0).error
        for s in (shift, np.random.default_rng(3).permutation(shift))
    )
    assert related > 2 * unrelated
