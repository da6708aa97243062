import json

import pytest

PAPER = "--absolute", "--rationality", 100, "--distinct", "--tolerance", 0.01


@pytest.fixture
def case(cases):
    return [cases / "sufficiency" / name for name in ("problem.toml", "demos.csv", "policy.csv")]


def test_the_bound_after_each_demonstration(cli, case):
    problem, demos, policy = case
    run = cli("enough", problem, demos, "--policy", policy, *PAPER, "--json")
    result = json.loads(run.out)
    assert (run.status, result["enough"], result["enough_from"]) == (0, True, 2)
    assert [look["bound"] <= 0.01 for look in result["history"]] == [False, True, True]
    assert [look["feature_count_bound"] <= 0.01 for look in result["history"]] == [
        False,
        False,
        True,
    ]
    assert "since demonstration 2" in cli("enough", problem, demos, "--policy", policy, *PAPER).out


def test_too_few_exit_3_and_say_where_to_go_on(cli, case, tmp_path):
    problem, demos, policy = case
    (one := tmp_path / "one.csv").write_text("\n".join(demos.read_text().splitlines()[:3]))
    run = cli("enough", problem, one, "--policy", policy, *PAPER)
    assert run.status == 3
    assert "Not enough: after 1 demonstration " in run.out
    assert "Demonstrate from state" in run.out


def test_the_verdict_is_that_of_certify_also_from_a_saved_posterior(cli, case, tmp_path):
    options, saved = ("--normalised", "--tolerance", 0, "--json"), tmp_path / "posterior.nc"
    certified = json.loads(cli("certify", *case[:2], *options, "--save", saved).out)
    for source in case[1], saved:
        result = json.loads(cli("enough", case[0], source, *options, "--looks", 2).out)
        assert (result["bound"], result["enough"]) == (certified["bound"], certified["certified"])
        assert [look["demonstrations"] for look in result["history"]] == [1, 3]


@pytest.mark.parametrize("options", [(), ("--tolerance", "nan"), ("--tolerance", 1, "--looks", 0)])
def test_bad_options_exit_2(cli, case, options):
    run = cli("enough", *case[:2], *options)
    assert (run.status, run.out) == (2, "")


def test_options_for_the_other_kind_of_input_are_refused(cli, case):
    for given, words in (
        ((case[0],), "give its demonstrations"),
        ((*case[:2], "--state", "x"), "--state is for raw episodes"),
        ((case[1], "--ignore-failures"), "--ignore-failures needs a problem"),
        ((case[1], "--rationality", 0), "--rationality needs a problem"),
    ):
        run = cli("enough", *given, "--tolerance", 0.1)
        assert run.status == 2 and words in run.err
