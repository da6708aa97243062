"""Bad policies are not certified, and good ones are."""

import json
import shutil

import gymnasium
import numpy as np
import pytest

import safelfd as sl
from benchmarks.families import careful, goal_world, machine_world


@pytest.fixture
def faults(cases):
    return cases / "faults"


def certify(cli, folder, *options, problem="problem.toml"):
    run = cli("certify", folder / problem, folder / "demos.csv", "--json", *options)
    return run.status, json.loads(run.out)


def test_a_feature_in_kelvins_does_not_certify_the_worst_policy(cli, faults):
    options = "--policy", faults / "offset" / "worst.csv", "--tolerance", 0.1
    (status, plain), (shifted_status, shifted) = (
        certify(cli, faults / "offset", *options, problem=name)
        for name in ("problem.toml", "plus_273.toml")
    )
    assert status == shifted_status == 3
    assert plain["bound"] > 1
    assert shifted["bound"] == pytest.approx(plain["bound"], rel=0.05)


@pytest.mark.parametrize("cell", [30, 9999])
def test_an_outlying_cell_does_not_certify_the_way_through_the_bay(cli, faults, tmp_path, cell):
    folder = shutil.copytree(faults / "outlier", tmp_path / "outlier")
    table = folder / "features.csv"
    table.write_text(table.read_text().replace("16,0,30,", f"16,0,{cell},"))
    assert certify(cli, folder, "--policy", folder / "shortest.csv", "--tolerance", 0.1)[0] == 3
    assert certify(cli, folder, "--tolerance", 0.1)[0] == 0


@pytest.mark.parametrize("fall", [None, 10, 100, 1000])
def test_never_arriving_is_not_certified_however_costly_a_fall_is(fall):
    def features(state, action, next_state, reward, terminated):
        return {"step": 1, "fall": reward == -100}

    mdp = sl.from_gymnasium("CliffWalking-v1", features, discount=0.99)
    best = sl.plan(mdp, {"step": -0.01, "fall": -0.99}).policy
    prior = fall and sl.Signs(negative="fall") & sl.Gaussian({"step": -1 / (1 + fall)}, 0.1 / fall)
    posterior = sl.sample_rewards(mdp, sl.simulate(best, 20, rng=0), prior=prior, rng=0)
    left = sl.Policy.from_actions(mdp, np.full(mdp.n_states, 3))
    assert sl.certify(left, posterior).bound.value > 0.3
    assert sl.certify(best, posterior, 0.1).certified


def test_a_homebody_is_learned_to_stay_at_home(faults):
    mdp = sl.read_problem(faults / "homebody" / "problem.toml")
    posterior = sl.sample_rewards(mdp, sl.read_demos(faults / "homebody" / "demos.csv", mdp), rng=0)
    assert posterior.policy.action_probabilities(mdp.states[0]) == {"stay": 1}
    assert posterior.check.mistake_rate < 0.2
    leaving = sl.Policy.from_actions(mdp, dict.fromkeys(mdp.states, "out"))
    assert not sl.certify(leaving, posterior, 0.5).certified


def test_perfect_demonstrations_of_ending_early_leave_no_loss(cli, faults):
    assert certify(cli, faults / "end_early")[1]["bound"] == 0


def test_rare_costly_repairs_get_one_answer_from_every_seed():
    rng = np.random.default_rng(0)
    mdp, weights = machine_world(rng)
    demos = sl.simulate(careful(mdp, weights, rng), 40, 100, rng=rng)
    late = sl.Policy.from_actions(mdp, (np.arange(mdp.n_states) > 0.9 * mdp.n_states).astype(int))
    posteriors = (sl.sample_rewards(mdp, demos, rng=seed) for seed in range(5))
    bounds = [sl.certify(late, posterior).bound.value for posterior in posteriors]
    assert max(bounds) < 1.5 * np.median(bounds)


def test_three_optimal_walks_to_a_goal_are_certified_with_no_prior():
    for seed in range(3):
        mdp, weights = goal_world(np.random.default_rng(seed))
        posterior = sl.sample_rewards(mdp, sl.simulate(sl.plan(mdp, weights).policy, 3), rng=0)
        assert sl.certify(posterior.policy, posterior, 0.2).certified


def aimless():
    mdp = sl.random_grid(5, 3, rng=0)
    return sl.simulate(sl.Policy.uniform(mdp), 10, 50, rng=0)


def against_the_prior():
    mdp = sl.grid_world(["a.b"], {"a": "a", ".": {}, "b": {}}, 0.9, starts=".")
    mdp.prior = sl.Signs(negative="a")
    return sl.simulate(sl.plan(mdp, [1]).policy, 2, 10, rng=0)


def featureless():
    mdp = sl.grid_world(["..."], {".": "floor"}, 0.9)
    return sl.simulate(sl.Policy.from_actions(mdp, [2, 2, 2]), 2, 10, rng=0)


@pytest.mark.parametrize("case", [aimless, against_the_prior, featureless])
def test_no_function_gives_a_verdict_without_grounds(case):
    demos = case()
    posterior = sl.sample_rewards(demos.mdp, demos, rng=0)
    certificate = sl.certify(posterior.policy, posterior, 100)
    enough = sl.sufficiency(None, posterior, 100)
    improved = sl.improve(sl.Policy.uniform(demos.mdp), posterior)
    assert (certificate.certified, enough.enough, improved.improved) == (False, False, False)
    assert not sl.bound(posterior.policy, posterior).certifies(100)
    for result in (certificate, enough, improved):
        assert "Add features" in result.reason
        assert result.reason in str(result)


@pytest.mark.parametrize("slippery", [False, True])
def test_someone_who_crosses_the_lake_does_not_want_to_stay_on_it(slippery):
    def features(state, action, next_state, reward, terminated):
        return {"goal": reward, "hole": terminated and not reward, "step": 1}

    mdp = sl.from_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=slippery), features, 0.99)
    best = sl.plan(mdp, {"goal": 1})
    posterior = sl.sample_rewards(mdp, sl.simulate(best.policy, 20, 100, rng=0), rng=0)
    assert sl.evaluate(posterior.policy, {"goal": 1}) > 0.95 * best.value


def test_a_certificate_warns_of_never_taking_an_action_that_was_shown_often():
    mdp = sl.bus_engines(0.999)
    manager = sl.soft_policy(mdp, mdp.scaled_weights({"mileage": -0.003, "replace": -10}))
    posterior = sl.sample_rewards(mdp, sl.simulate(manager, 40, 200, rng=0), rng=0)
    never, late = (
        sl.certify(sl.Policy.from_actions(mdp, np.arange(90) >= limit), posterior)
        for limit in (90, 60)
    )
    assert "never takes action 'replace'" in repr(never)
    assert not late.warnings
