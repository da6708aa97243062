import numpy as np
import pytest
from scipy import stats

from safelfd.numerics.means import Sample, excess_p_value, sequential_widening, widening

COUNT = 40_000


def errors(values, spread=0.0):
    rng = np.random.default_rng(0)
    sample = Sample.of(np.tile(values, (COUNT, 1)), np.ones(len(values)))
    return sample.error(spread, rng.standard_normal(COUNT), rng.random(COUNT))


def test_a_symmetric_sample_gives_students_t():
    values = np.array([-2.0, -1, 0, 1, 2])
    assert stats.kstest(errors(values), stats.t(4, scale=stats.sem(values)).cdf).pvalue > 0.001


def test_members_that_agree_borrow_the_related_spread():
    assert stats.kstest(errors(np.ones(5), 3.0), stats.t(4, scale=3 / 20**0.5).cdf).pvalue > 0.001


def test_skew_corrects_the_coverage_of_the_upper_limit():
    rng, problems = np.random.default_rng(1), 4000
    values = rng.exponential(size=(problems, 30))
    sample = Sample.of(values, np.ones(30))
    drawn = [
        sample.error(0.0, rng.standard_normal(problems), rng.random(problems)) for _ in range(99)
    ]
    covered = np.mean(sample.mean + np.sort(drawn, axis=0)[94] >= 1)
    plain = np.mean(sample.mean + stats.t(29).ppf(0.95) * stats.sem(values, axis=1) >= 1)
    assert plain < 0.92 < covered


def test_membership_weighs_the_values():
    sample = Sample.of(np.array([[1.0, 3, 100]]), np.array([[1.0, 1, 0]]))
    assert np.concatenate(sample).tolist() == [2, 2, 2, 0]


def test_widening_is_bonferroni():
    assert widening(5, 0.95, 1) == 1
    assert widening(5, 0.95, 5) == pytest.approx(stats.t(4).ppf(0.99) / stats.t(4).ppf(0.95))


def test_the_sequential_limit_holds_at_every_look_and_the_plain_one_does_not():
    trials, sizes = 4000, np.arange(3, 301)
    values = np.random.default_rng(0).normal(size=(trials, 300))
    sums, squares = (np.cumsum(values**power, axis=1)[:, 2:] for power in (1, 2))
    statistic = sums / np.sqrt(sizes * (squares - sums**2 / sizes) / (sizes - 1))
    plain = stats.t.ppf(0.95, sizes - 1)
    wider = plain * [sequential_widening(size, 0.95, 1) for size in sizes]
    assert 0.01 < (statistic > wider).any(axis=1).mean() < 0.05
    assert (statistic > plain).any(axis=1).mean() > 0.2


@pytest.mark.parametrize("cells", [(4, 20, 0, 30), (20, 20, 12, 40), (0, 5, 3, 9), (0, 0, 0, 9)])
def test_fishers_test_matches_scipy(cells):
    a, n, b, m = cells
    exact = stats.fisher_exact([[a, n - a], [b, m - b]], alternative="greater").pvalue
    assert excess_p_value(*cells) == pytest.approx(exact)
