from scipy import stats

import safelfd as sl
from benchmarks.ranks import posterior_ranks


def test_true_values_have_uniform_ranks():
    ranks = [posterior_ranks(sl.random_graph(8, 3, 3, rng=seed), 30, seed) for seed in range(50)]
    assert set(ranks[0]) >= {"weight", "rationality", "slip", "concentration", "foresight"}
    for name in ranks[0]:
        assert stats.kstest([rank[name] for rank in ranks], "uniform").pvalue > 0.001, name
