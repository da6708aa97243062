import numpy as np
import pytest
from scipy import stats

import safelfd as sl
from safelfd.model.rows import TransitionRows
from safelfd.planning import uncertain
from safelfd.planning.avoidance import Avoidance
from safelfd.planning.uncertain import PolicyValues, cautious_policy, draw_problems

LIVES = np.array([0.5, -0.5])


def treatments(lived, died=0):
    """The usual treatment saved 700 of 1,000. Also how often each was chosen."""
    columns = [0] * 4, [0, 0, 1, 1], [1, 2, 1, 2], [700, 300, lived, died], [False] * 4
    mdp = sl.MDP(
        TransitionRows(*map(np.array, columns), 3, 2, counted=True),
        np.eye(3)[:, 1:],
        [1, 0, 0],
        1,
        states=["ill", "lived", "died"],
        actions=["usual", "odd"],
        feature_names=["lived", "died"],
        prior=sl.Signs(["lived"], ["died"]),
    )
    return mdp, np.array([1000.0, lived + died])


def clicks(a, b, rows=10, **more):
    log = {"episode": range(2 * rows), "state": ["x"] * 2 * rows, "action": ["A", "B"] * rows}
    log["click"] = [int(i < hits) for i in range(rows) for hits in (a, b)]
    log |= {name: function(np.array(log["click"])) for name, function in more.items()}
    return sl.model_from_log(log, sl.LogColumns(features=["click", *more]), terminal=True)


def values(mdp, weights, actions, chosen=None, draws=4000):
    weights = np.tile(weights, (draws, 1))
    extras = draw_problems(mdp, weights, np.random.default_rng(0), chosen)
    policies = (sl.Policy.from_actions(mdp, np.full(mdp.n_states, a)) for a in actions)
    return [PolicyValues(policy, chosen)(weights, extras) for policy in policies]


def test_four_survivors_do_not_unseat_the_usual_treatment():
    mdp, _ = treatments(4)
    demos = sl.Demos.from_pairs(mdp, [("ill", "usual")] * 1000 + [("ill", "odd")] * 4)
    posterior = sl.sample_rewards(mdp, demos, effective_draws=200, rng=0)
    odd = sl.Policy.from_actions(mdp, {"ill": "odd"})
    assert posterior.policy.action_probabilities("ill") == {"usual": 1.0}
    assert not sl.certify(odd, posterior, 0.1).certified
    assert posterior.check.objection is None
    assert np.mean(posterior.losses(posterior.policy) > 0) < np.mean(posterior.losses(odd) > 0)


@pytest.mark.parametrize(
    ("lived", "died", "taken"),
    [(4, 0, "usual"), (9, 1, "usual"), (38, 10, "usual"), (30, 0, "odd")],
)
def test_an_avoided_action_is_taken_once_it_is_significantly_better(lived, died, taken):
    mdp, chosen = treatments(lived, died)
    assert (stats.binom.sf(lived - 1, lived + died, 0.7) < 0.01) == (taken == "odd")
    assert cautious_policy(mdp, LIVES, chosen).action_probabilities("ill") == {taken: 1.0}
    judged = uncertain.as_demonstrated(mdp, chosen).features @ LIVES
    assert (judged[0] == judged[1]) == (taken == "usual")
    assert uncertain.informative(mdp, chosen).tolist() == [True, taken == "odd"]


def test_avoidance_weighs_draws_by_bayes_rule():
    mdp, chosen = treatments(6, 2)
    (before,), (after,) = (values(mdp, LIVES, [1], given) for given in (None, chosen))
    prior, found = np.mean(before > 0.2), np.mean(after > 0.2)  # The usual treatment's value.
    kept = np.minimum(stats.betaprime(0.5, 10).rvs(100_000, 0), 1) * prior
    assert found == pytest.approx(np.mean(kept / (kept + 1 - prior)), abs=4 * (0.06 / 4000) ** 0.5)
    assert prior > 0.5


def test_only_a_demonstrator_who_repeats_choices_speaks_by_a_few_visits():
    world, rng = sl.random_grid(6, 2, rng=0), np.random.default_rng(0)
    steady = 3.0 * (world.pair_action == 0)
    random = rng.multinomial(3, [0.25] * 4, world.n_states).ravel()
    assert (Avoidance.of(world, steady).slip[steady == 0] < 1e-3).all()
    assert (Avoidance.of(world, random).slip == 1).all()


def test_a_logged_features_sampling_error_is_in_the_bound():
    """The true rates are 0.3 and 0.4, the other way round."""
    model = clicks(4, 3)
    prior = sl.Signs(positive=["click"])
    posterior = sl.sample_rewards(model.mdp, model.demos, prior=prior, effective_draws=200, rng=0)
    found = sl.bound(sl.Policy.from_actions(model.mdp, {"x": "A"}), posterior)
    beta = stats.beta(3.5, 7.5).rvs(100_000, 0) - stats.beta(4.5, 6.5).rvs(100_000, 1)
    assert found.value * model.mdp.feature_scale[0] == pytest.approx(
        np.quantile(beta, 0.95), abs=0.1
    )


def test_errors_of_features_that_move_together_add_up_or_cancel(tmp_path):
    model = clicks(200, 100, 500, twin=lambda click: click, rest=lambda click: 1 - click)
    mdp = sl.read_problem(sl.write_model(model, tmp_path))
    for weights, times in ([1, 0, 0], 1), ([1, 1, 0], 2), ([1, 0, 1], 0):
        scaled = mdp.scaled_weights(weights)
        (drawn,) = values(mdp, scaled / scaled.sum(), [0])
        spread = stats.iqr(drawn * scaled.sum(), scale="normal")
        assert spread == pytest.approx(times * (0.24 / 500) ** 0.5, abs=0.0015 * (1 + times))


def test_a_posterior_is_refused_once_the_errors_are_edited(tmp_path):
    model = clicks(4, 3)
    path, weights = sl.write_model(model, tmp_path), np.ones((2, 1))
    extras = draw_problems(model.mdp, weights, np.random.default_rng(0))

    def value():
        return PolicyValues(sl.Policy.from_actions(sl.read_problem(path), {"x": "A"}))(
            weights, extras
        )

    assert (value() <= extras["drawn_optimal_value"] + 1e-3).all()
    (tmp_path / "standard_errors.csv").write_text("state,action,click\nx,A,0.5\n")
    with pytest.raises(sl.InputError, match="other standard errors"):
        value()
    (tmp_path / "standard_errors.csv").write_text("state,action,click\nx,A,-1\n")
    with pytest.raises(sl.InputError, match=r"line 2.*0 or more"):
        value()
