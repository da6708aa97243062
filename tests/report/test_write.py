import re

import matplotlib as mpl
import numpy as np
import pytest

from safelfd.bounds.bound import bound, compare
from safelfd.bounds.certificate import certify
from safelfd.bounds.coverage import Calibration, Coverage, Procedure
from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Softmax
from safelfd.improvement.improve import improve
from safelfd.io.assessing import assess
from safelfd.io.demos import read_demos
from safelfd.io.problems import read_problem
from safelfd.model.policy import Policy
from safelfd.model.runs import Runs
from safelfd.model.simulation import simulate
from safelfd.numerics.risk import CVaR
from safelfd.planning.optimal import plan
from safelfd.posterior.sampling import sample_rewards
from safelfd.report.write import write_report
from safelfd.teaching.sufficiency import sufficiency
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import grid_world


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def test_the_page_is_offline_in_order_and_keeps_names_as_text(grid, path, read_page):
    found = certify(grid.policy, grid.posterior, 0.01, normalised=False)
    write_report(found, path, grid.posterior, grid.policy)
    page = read_page(path)
    assert page.text.index(found.verdict) < page.text.index("How large the loss may be")
    assert re.findall("<h2>(.*)</h2>", path.read_text(encoding="utf-8")) == [
        "How large the loss may be",
        "Where the risk lies",
        "The worst plausible reward",
        "What is wanted",
        "Model check",
        "Assumptions",
        "The evidence",
        "Settings and convergence",
        "To reproduce this",
    ]
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert not page.tags & {"b", "script", "link"}
    loss, places, weights = page.plots
    assert {f"Bound {found.bound.value:.3g}", "Tolerance 0.01"} <= set(loss)
    assert f"Baseline {found.feature_count_bound:.3g}" in loss
    assert all(name in page.text and name in weights for name in grid.names)
    assert "$" in places
    assert "1 failed run, left out" in page.text and str(grid.posterior.failures) in page.text
    assert grid.posterior.mdp.fingerprint in page.text


def test_the_users_matplotlib_settings_neither_matter_nor_change(toy, path):
    found = certify(toy.posterior.policy, toy.posterior)
    write_report(found, path, toy.posterior)
    first = path.read_bytes()
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        write_report(found, path, toy.posterior)
        assert mpl.rcParams["font.size"] == 30
    assert path.read_bytes() == first


def test_a_result_is_never_explained_by_another_policy(toy, path):
    risky = toy.policies["shortcut"]
    for found in (certify(risky, toy.posterior), improve(risky, toy.posterior)):
        with pytest.raises(InputError, match="not that of this posterior and policy"):
            write_report(found, path, toy.posterior, toy.policies["detour"])
    assert not path.exists()


def test_missing_or_wrong_arguments_are_named(toy, path):
    posterior = toy.posterior
    found = certify(posterior.policy, posterior, 0.1)
    for message, result, arguments in (
        ("posterior too", found, {}),
        ("its own tolerance", found, {"posterior": posterior, "tolerance": 0.2}),
        ("one policy", found, {"posterior": posterior, "policy": toy.policies}),
        ("policies too", compare(toy.policies, posterior), {"posterior": posterior}),
        ("no report on a Bound", found.bound, {}),
    ):
        with pytest.raises(InputError, match=message):
            write_report(result, path, **arguments)


def test_a_comparison_judges_every_policy_and_details_four(toy, path, read_page):
    policies = {f"<u>{i}": toy.policies["shortcut"] for i in range(4)}
    policies["safe"] = toy.policies["detour"]
    ranked = compare(policies, toy.posterior)
    tolerance = round((ranked["safe"].value + ranked["<u>0"].value) / 2, 2)
    write_report(ranked, path, toy.posterior, policies, tolerance=tolerance)
    page = read_page(path)
    assert "1 of 5 is certified" in page.text and "The lowest bound is that of safe" in page.text
    assert page.text.count("not certified") == 4
    assert "hold together with 95% confidence" in page.text
    assert len(page.plots) == 1 + 4 + 1 and "u" not in page.tags


def test_a_normalised_bound_with_a_horizon_has_no_baseline(path, read_page):
    mdp = grid_world(["ab", "ba"], {"a": "a", "b": "b"}, 1, 3, slip=0.1)
    demos = simulate(plan(mdp, [1, 0]).policy, 2, rng=0)
    posterior, policy = sample_rewards(mdp, demos, Softmax(5), rng=0), plan(mdp, [0, 1]).policy
    write_report(certify(policy, posterior, 1, CVaR(0.9), normalised=True), path, posterior, policy)
    page = read_page(path)
    assert "Normalised loss" in page.plots[0]
    assert not any(text.startswith("Baseline") for text in page.plots[0])
    assert "horizon 3" in page.text and "the worst 10%" in page.text


def test_a_policy_with_no_loss_is_said_to_have_none(path, read_page):
    mdp = random_graph(5, 1, 2, rng=0)
    policy = Policy.uniform(mdp)
    posterior = sample_rewards(mdp, simulate(policy, 1, 2, rng=0), Softmax(1), rng=0)
    write_report(certify(policy, posterior, 0), path, posterior, policy)
    text = read_page(path).text
    assert "No state stands out" in text and "optimal under every one" in text


def test_estimated_dynamics_are_shown(cases, tmp_path, path, read_page):
    for file in (cases / "sufficiency").iterdir():
        text = file.read_text()
        if file.name == "transitions.csv":
            text = text.replace("probability", "count")
            text = re.sub(r",([\d.]+)$", lambda m: f",{round(20 * float(m[1]))}", text, flags=re.M)
        (tmp_path / file.name).write_text(text)
    mdp = read_problem(tmp_path / "problem.toml")
    posterior = sample_rewards(mdp, read_demos(tmp_path / "demos.csv", mdp), Softmax(20), rng=0)
    write_report(sufficiency(None, posterior, 0.01), path)
    text = read_page(path).text
    assert "Transitions estimated from counts" in text and "on the counted transitions" in text
    assert "estimated from counts" in repr(posterior)


def test_an_assessment_names_the_feature_at_fault(path, read_page):
    rng, names = np.random.default_rng(0), ["progress", "<b>$pill$"]
    episodes = rng.random((40, 1, 2))
    runs = Runs.of(episodes, names, episodes[:, 0, 0] > episodes[:, 0, 1])
    found = assess(runs, Runs.of(rng.random((20, 1, 2)) + np.array([0.2, 2]), names), rng=0)
    write_report(found, path, tolerance=0.1)
    page = read_page(path)
    assert "Not certified at the tolerance of 0.1" in page.text
    assert re.search(r"Adds to shortfall\s+<b>\$pill\$ \+", page.text)
    assert "Normalised shortfall" in page.plots[0] and "b" not in page.tags


def test_a_posterior_and_a_calibration_have_reports(toy, path, read_page):
    write_report(toy.posterior, path)
    assert "Learned a posterior over rewards." in read_page(path).text
    cell = Coverage.of([{"bound": 1, "loss": 0}, {"bound": 1, "loss": 2}])
    method = Procedure(None, False, CVaR(0.9), 0.95, None, True)
    write_report(Calibration({("slips", 3): cell}, method, 10, 0), path)
    assert re.search(r"slips\s+3\s+0.50 ±", read_page(path).text)


def test_a_notebook_shows_results_in_words(toy):
    posterior, policy = toy.posterior, toy.policies["shortcut"]
    for start, result in (
        ("VaR 95% of the loss is at most", bound(policy, posterior)),
        ("Not certified: ", certify(policy, posterior, 0)),
        ("Improved: ", improve(policy, posterior)),
        ("Not enough: ", sufficiency(policy, posterior, 0)),
        ("The demonstrator looks", posterior.check),
    ):
        assert repr(result).startswith(start)
