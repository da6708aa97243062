import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from safelfd.numerics.diagnostics import autocorrelation_size, r_hat


def chains(correlation, shape):
    noise = np.random.default_rng(0).standard_normal((shape[0], 200 + shape[1]))
    return signal.lfilter([1], [1, -correlation], noise)[:, 200:]


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_the_autocorrelation_size_is_arvizs_and_the_closed_form(correlation):
    values = chains(correlation, (64, 10_000))
    size = autocorrelation_size(values)
    assert size == pytest.approx(array_stats.ess(values, method="mean"), rel=0.02)
    assert size == pytest.approx(values.size * (1 - correlation) / (1 + correlation), rel=0.15)


@pytest.mark.parametrize("length", [9, 20])
def test_short_chains_never_count_for_more_than_under_arviz(length):
    values = chains(0.5, (256, length))
    assert autocorrelation_size(values) <= 1.02 * array_stats.ess(values, method="mean")


@pytest.mark.parametrize(("shift", "stretch"), [(0.5, 1), (0, 3)])
def test_r_hat_is_arvizs(shift, stretch):
    values = chains(0.5, (4, 301)).round(1)
    values[0] = shift + stretch * values[0]
    assert r_hat(values) == pytest.approx(array_stats.rhat(values), abs=2e-3)
    assert r_hat(values) > 1.01
    assert r_hat(0 * values) == 1
