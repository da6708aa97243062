import itertools

import numpy as np
import pytest
from improvement_oracles import WORLDS, occupancy_optimum, single_changes, vague_posterior

from safelfd.errors import ConvergenceError, InputError
from safelfd.improvement import column_generation as mixing
from safelfd.improvement.cvar import cvar_frontier, minimise_cvar, trim
from safelfd.improvement.search import Objective, Search
from safelfd.numerics.risk import CVaR, VaR


def few(posterior):
    return posterior.draws.select(np.s_[:, :1])


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize(("level", "mean_weight"), [(0.95, 0), (0.7, 0.4), (0.999, 0), (0.9, 1)])
def test_the_optimum_is_the_linear_programs(world, level, mean_weight):
    posterior = vague_posterior(world)
    draws = few(posterior)
    best = minimise_cvar(posterior, level, mean_weight, draws=draws)
    losses = posterior.loss_function(best.policy)(draws).ravel()
    assert (best.cvar, best.mean) == pytest.approx(
        (CVaR(level).estimate(losses), losses.mean()), abs=1e-7
    )
    assert (1 - mean_weight) * best.cvar + mean_weight * best.mean == pytest.approx(
        occupancy_optimum(posterior.mdp, draws, level, mean_weight), abs=1e-6
    )


def test_the_normalised_optimum_is_best_on_its_own_scale():
    posterior = vague_posterior("discounted")
    plain, scaled = (
        minimise_cvar(posterior, normalised=scale, draws=posterior.draws) for scale in (False, True)
    )
    assert scaled.cvar == pytest.approx(CVaR().estimate(posterior.losses(scaled.policy, True)))
    assert scaled.cvar < CVaR().estimate(posterior.losses(plain.policy, True))


def test_by_default_the_posteriors_own_draws_are_left_for_the_bound():
    posterior = vague_posterior("discounted")
    chosen_on = minimise_cvar(posterior).draws.flat()[:, 0]
    assert np.isin(chosen_on, posterior.weights[:, 0]).mean() < 0.01


@pytest.mark.parametrize("world", ["discounted", "horizon"])
def test_no_single_change_betters_the_deterministic_policy(world):
    posterior = vague_posterior(world)
    best = minimise_cvar(posterior, deterministic=True, draws=posterior.draws)
    assert best.policy.deterministic
    assert best.cvar >= minimise_cvar(posterior, draws=posterior.draws).cvar - 1e-7
    nearby = min(CVaR().estimate(posterior.losses(p)) for p in single_changes(best.policy))
    assert nearby >= best.cvar * (1 - 2e-5)


def test_the_frontier_holds_the_best_point_for_every_weight():
    posterior = vague_posterior("discounted")
    draws = few(posterior)
    points = cvar_frontier(posterior, draws=draws)
    assert len(points) > 3
    assert all(a.cvar < b.cvar and a.mean > b.mean for a, b in itertools.pairwise(points))
    for weight in np.linspace(0, 1, 7):
        listed = min((1 - weight) * p.cvar + weight * p.mean for p in points)
        exact = occupancy_optimum(posterior.mdp, draws, 0.95, weight)
        assert -1e-6 <= listed - exact <= 1e-3 * (points[-1].cvar - points[0].cvar)


def test_trimming_gives_up_cvar_for_var():
    search, goal = Search.on(vague_posterior("discounted")), Objective(VaR(0.8))
    game = mixing.Game(search)
    mix = game.minimise(Objective(CVaR(0.8)))
    before, after = (search.losses(m.counts) for m in (mix, trim(game, mix, goal, 1e-4)))
    assert goal(after) < goal(before)
    assert CVaR(0.8).estimate(after) > CVaR(0.8).estimate(before)


def test_running_out_of_rounds_raises(monkeypatch):
    monkeypatch.setattr(mixing, "_MOST_ROUNDS", 1)
    with pytest.raises(ConvergenceError, match="best mixture"):
        minimise_cvar(vague_posterior("discounted"))


@pytest.mark.parametrize("setting", [{"level": 1}, {"mean_weight": 1.5}, {"mean_weight": np.nan}])
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        minimise_cvar(vague_posterior("discounted"), **setting)
