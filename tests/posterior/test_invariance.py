"""The normalised bound does not depend on how the problem is written down."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import Dense

import safelfd as sl
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.survey import Survey


def world(ending):
    """Twelve states on three terrains. With `ending`, the last is terminal."""
    rng = np.random.default_rng(1)
    moves = rng.dirichlet(np.full(12, 0.1), (12, 3))
    moves[-1] *= not ending
    return Dense(moves, np.eye(3)[np.arange(12) % 3], np.eye(12)[0], 0.9, None)


def affine(dense):
    return replace(dense, features=dense.features * [1e3, 0.01, 7] + [273, 5, -40])


def unreachable(dense):
    moves = np.pad(dense.moves, ((0, 3), (0, 0), (0, 3)))
    moves[12:, :, 12:] = 1 / 3
    features = np.vstack([dense.features, [[500, 0, 0], [0, -80, 0], [0, 0, 3]]])
    only_there = np.append(np.zeros(12), [1, 2, 3])
    return Dense(moves, np.column_stack([features, only_there]), np.eye(15)[0], 0.9, None)


def copied(dense):
    return replace(dense, features=np.hstack([dense.features, -3 * dense.features[:, [0, 0, 2]]]))


def constants(dense):
    return replace(dense, features=np.hstack([dense.features, np.tile(np.arange(1, 13), (12, 1))]))


def losses(dense, steps):
    mdp = dense.mdp()
    posterior = sl.sample_rewards(mdp, sl.Demos.from_pairs(mdp, steps), rng=0)
    policy = sl.Policy.from_actions(mdp, np.zeros(mdp.n_states, int))
    return posterior, sl.bound(policy, posterior, normalised=True)


@pytest.mark.parametrize(
    ("change", "ending"),
    [(c, e) for c in (affine, unreachable, copied) for e in (False, True)] + [(constants, False)],
)
def test_the_normalised_bound_stays_within_monte_carlo_error(change, ending):
    demos = sl.simulate(sl.plan(world(ending).mdp(), [0.5, -0.4, -0.1]).policy, 2, 4, rng=0)
    steps = list(zip(demos.state, demos.action, strict=True))
    (_, plain), (posterior, changed) = (
        losses(d, steps) for d in (world(ending), change(world(ending)))
    )
    assert len(posterior.rewards.space.names) == 3  # So the sampler has no more to do.
    error = np.sqrt(0.05 * 0.95 * (1 / plain.effective_draws + 1 / changed.effective_draws))
    assert np.mean(changed.losses > plain.estimate * (1 + 1e-6)) < 0.05 + 4 * error
    assert np.mean(changed.losses > plain.estimate * (1 - 1e-6)) > 0.05 - 4 * error


def test_what_is_set_aside_copied_or_known_up_to_a_shift_is_named():
    check = losses(copied(constants(world(False))), [(0, 1)])[0].check
    assert check.set_aside == tuple(map(str, range(3, 15)))
    assert check.copies == (("15", "0"), ("16", "0"), ("17", "2"))
    assert check.shifting == ("0", "1", "2")
    assert "known only up to a shift" in str(check)
    assert losses(world(True), [(0, 1)])[0].check.shifting == ()


def test_a_feature_that_every_policy_collects_alike_is_set_aside():
    """Nothing leads back to the first state."""
    dense = world(False)
    dense.moves[..., 1] += dense.moves[..., 0]
    dense.moves[..., 0] = 0
    mdp = replace(dense, features=np.column_stack([dense.features, dense.start])).mdp()
    assert RewardSpace.standard([Survey.of(mdp)]).set_aside == ("3",)


@pytest.mark.parametrize(("outlier", "scale"), [(30, 1), (9999, 1), (-50, 1), (2, 2)])
def test_one_outlying_state_does_not_set_the_scale(outlier, scale):
    dense = world(False)
    dense.features[3, 0] = outlier
    basis = RewardSpace.standard([Survey.of(dense.mdp())]).basis
    np.testing.assert_allclose(basis.toarray(), np.diag([1 / scale, 1, 1]))


def test_an_offset_that_changes_choices_is_kept():
    """The only feature is the time that a step takes, and the quick way is to end at once."""
    dense = replace(world(True), features=np.linspace(3, 10, 12)[:, None])
    assert RewardSpace.standard([Survey.of(dense.mdp())]).basis.toarray() == pytest.approx(0.1)


def muddy(offset, horizon=None):
    """The demonstrator walks round the mud, which is all that a thermometer shows."""
    legend = {".": {"heat": offset}, "m": {"heat": offset + 1}, "G": {"heat": offset, "goal": 1}}
    mdp = sl.grid_world(["....", ".mmG"], legend, 0.9, horizon, starts=[4], terminal="G")
    walk = [4, 0, 1, 2, 3], ["up", "right", "right", "right", "down"]
    posterior = sl.sample_rewards(mdp, sl.Demos.from_episodes(mdp, [walk] * 3), rng=0)
    return sl.certify(sl.Policy.from_actions(mdp, [3, 3, 3, 1, 3, 3, 3, -1]), posterior, 0.1)


def test_a_weight_on_ending_can_carry_an_offset():
    plain, kelvins = muddy(0), muddy(273)
    assert (plain.certified, kelvins.certified, kelvins.reason) == (False, False, None)
    assert kelvins.bound.value == pytest.approx(plain.bound.value, rel=0.25)


def test_an_offset_that_nothing_can_carry_gives_no_verdict():
    assert "Subtract its usual value" in muddy(273, horizon=8).reason


def test_an_offset_on_the_commonest_indicator_keeps_the_cost_of_a_step():
    dense = replace(world(True), features=np.eye(3)[[0] * 9 + [1, 1, 2]])
    for written in (dense, replace(dense, features=dense.features + 273)):
        mdp = written.mdp()
        steps = RewardSpace.standard([Survey.of(mdp)]).standardise(mdp, mdp.step_features)
        np.testing.assert_allclose(steps, dense.features[mdp.pair_state], atol=1e-8)
