import numpy as np

import safelfd as sl
from safelfd.assessment.tuning import tune_controller


def runs(effort, moves, seeds):
    """`distance` grows at an even rate in the demonstrations, so it is left out as a clock."""
    noise = (np.random.default_rng(seed).normal(0, 0.02, 10) for seed in seeds)
    episodes = [np.column_stack([effort + own, moves * np.arange(10.0)]) for own in noise]
    return sl.Runs.of(episodes, ["effort", "distance"])


def tuned(least_effort_that_moves):
    posterior = sl.sample_outcomes(runs(0.2, True, range(20)), sl.Signs(negative="effort"), rng=0)
    family = sl.Family(lambda parameters: parameters[0], [1.0], 0.4, (0.2, 1.5), evaluations=30)

    def roll(effort, seeds):
        return runs(effort, effort > least_effort_that_moves, seeds)

    return tune_controller(family, posterior, roll, 20, sl.VaR(), 0.95, seed=0)


def test_saving_effort_by_standing_still_is_no_gain():
    assert tuned(0).improved
    stalled = tuned(0.9)
    assert not stalled.improved and stalled.parameters.tolist() == [1]
    assert "distance runs like a clock" in repr(stalled)
