import numpy as np
import pytest
from scipy import signal, stats

import safelfd as sl
from safelfd.numerics.diagnostics import effective_size, r_hat

RUNS = 400


def autoregressive(correlation, shape, rng):
    """Stationary standard normal chains."""
    noise = rng.standard_normal(shape)
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise)


def test_the_order_statistic_is_the_exact_binomial_one():
    ranks = np.arange(1.0, 496)
    assert sl.VaR(0.95).upper(ranks, 495, 0.95) == 479
    assert stats.binom.cdf(478, 495, 0.95) >= 0.95 > stats.binom.cdf(477, 495, 0.95)


def test_too_few_draws_never_give_the_largest_as_a_bound():
    assert sl.VaR(0.99).upper(np.arange(100.0), 100, 0.95) == np.inf
    assert sl.CVaR(0.99).upper(np.arange(100.0).reshape(4, 25), 100, 0.95) == np.inf


def test_estimates_on_a_known_sample():
    losses = np.arange(1.0, 101)
    assert sl.VaR(0.9).estimate(losses) == 90
    assert sl.CVaR(0.9).estimate(losses) == pytest.approx(95.5)


@pytest.mark.parametrize(
    ("risk", "exact"),
    [
        (sl.VaR(0.95), np.exp(stats.norm.ppf(0.95))),
        (sl.CVaR(0.95), np.exp(0.5) * stats.norm.cdf(1 - stats.norm.ppf(0.95)) / 0.05),
    ],
)
def test_bounds_hold_for_correlated_log_normal_draws(risk, exact):
    rng, held = np.random.default_rng(0), 0
    for _ in range(RUNS):
        normal = autoregressive(0.7, (256, 16), rng)
        losses = np.exp(normal)
        held += risk.upper(losses, risk.tail_size(losses, normal), 0.95) >= exact
    assert stats.binom.ppf(0.001, RUNS, 0.95) <= held < RUNS


def test_effective_size_matches_the_closed_form():
    chains = autoregressive(0.6, (256, 200), np.random.default_rng(0))
    # The estimate has 255 degrees of freedom, so its relative error is 9%.
    assert effective_size(chains) == pytest.approx(chains.size * 0.4 / 1.6, rel=0.27)


def test_stuck_chains_are_worth_one_draw_each():
    stuck = np.repeat(np.random.default_rng(0).standard_normal((256, 1)), 16, axis=1)
    assert effective_size(stuck) <= 256


def test_populations_that_disagree_are_worth_little():
    chains = np.random.default_rng(0).standard_normal((256, 16))
    assert r_hat(chains) < 1.01
    chains[:64] += 1
    assert effective_size(chains) < 30
    assert r_hat(chains) > 1.05


def test_constant_losses_take_their_size_from_the_tie_break():
    slow = autoregressive(0.99, (256, 16), np.random.default_rng(0))
    assert sl.VaR().tail_size(np.zeros_like(slow), slow) < slow.size / 5


@pytest.mark.parametrize("level", [0, 1, 95, float("nan")])
def test_a_level_outside_the_unit_interval_is_refused(level):
    with pytest.raises(sl.InputError, match="level"):
        sl.VaR(level)
