"""Several problems, demonstrators and kinds of evidence, and verdicts that are withheld."""

import io
import json
import sys
from pathlib import Path

import pytest

import safelfd as sl

LEGEND = '{"." = "floor", m = "mud", i = "ice", G = "goal", S = "floor"}'
MAPS = {"yard": "...\\nSmG", "annex": "SmG\\n...", "shed": "Sm.\\n..G", "rink": "Sm.\\ni.G"}
HEADER = "episode,state,action"
AROUND = "3,up 0,right 1,right 2,down", "0,down 3,right 4,right 5,up"


def table(name, runs, header=HEADER):
    rows = [f"{i},{step}" for i, run in enumerate(runs) for step in run.split()]
    Path(name).write_text("\n".join([header, *rows]))


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in MAPS.items():
        Path(f"{name}.toml").write_text(
            f'discount = 0.9\n[grid]\nmap = "{rows}"\nstarts = ["S"]\nterminal = ["G"]\n'
            f"legend = {LEGEND}\n"
        )
    table("yard.csv", [AROUND[0]] * 3)
    table("annex.csv", [AROUND[1]] * 3)
    Path("dry.csv").write_text("state,action\n0,down\n3,right\n4,right\n")
    Path("wet.csv").write_text("state,action\n0,right\n1,down\n4,right\n")


@pytest.fixture
def run(cli):
    def run(line):
        done = cli(*line.split(), "--draws", 200, "--json")
        assert done.status in (0, 3), done.err
        return done.status, json.loads(done.out)

    return run


MOVED = "yard.toml yard.csv --also annex.toml annex.csv --on shed.toml"


def test_also_and_on_give_what_python_gives_and_survive_saving(run):
    yard, annex, shed = (sl.read_problem(f"{name}.toml") for name in ("yard", "annex", "shed"))
    demos = sl.read_demos("yard.csv", yard), sl.read_demos("annex.csv", annex)
    there = sl.sample_rewards([yard, annex], demos, effective_draws=200, rng=0).on(shed)
    expected = sl.certify(sl.read_policy("wet.csv", shed), there).bound.value
    assert run(f"certify {MOVED} --policy wet.csv --save p.nc")[1]["bound"] == expected
    again = run("certify yard.toml p.nc --on shed.toml --policy wet.csv")[1]
    assert again["bound"] == pytest.approx(expected, rel=1e-4)


def test_every_command_works_in_a_problem_that_nobody_demonstrated_in(run):
    ranked = run(f"compare {MOVED} wet.csv dry.csv")[1]["policies"]
    assert [entry["policy"] for entry in ranked] == ["dry.csv", "wet.csv"]
    assert run(f"improve {MOVED} --policy wet.csv --out new.csv")[1]["improved"]
    shed = sl.read_problem("shed.toml")
    assert sl.read_policy("new.csv", shed).action_probabilities(0).get("right", 0) < 0.5
    status, found = run(f"enough {MOVED} --policy wet.csv --tolerance 0.001 --looks 3")
    assert status == 3 and found["next_state"] in shed.states and found["demonstrations"] == 6


def test_a_new_feature_is_named_and_every_file_is_in_the_report(run):
    found = run(
        "certify yard.toml yard.csv --also annex.toml annex.csv --on rink.toml --report r.html"
    )[1]
    assert found["new_features"] == ["ice"]
    page = Path("r.html").read_text("utf-8")
    assert "new here, so they keep their prior and widen the bound: ice" in page
    assert all(f"<dt>{name}</dt>" in page for name in ("annex.toml", "annex.csv", "rink.toml"))
    assert "<span>--also</span> <span>annex.toml</span> <span>annex.csv</span>" in page


def test_skills_and_groups(run):
    sign = lambda steps, who: " ".join(f"{step},{who}" for step in steps.split())  # noqa: E731
    runs = [sign(AROUND[0], who) for who in ("ann", "bo")] + [sign("3,right 4,right", "cy")]
    Path("round.csv").write_text("state,action\n" + AROUND[0].replace(" ", "\n"))
    table("people.csv", runs * 4, f"{HEADER},demonstrator")
    found = run(
        "certify yard.toml people.csv --policy round.csv --tolerance 0.25 "
        "--group dry=ann,bo --group wet=cy"
    )[1]
    assert list(found["skills"])[-1] == "cy"
    assert found["skills"]["cy"]["skill"] < found["skills"]["ann"]["skill"]
    yard = sl.read_problem("yard.toml")
    posterior = sl.sample_rewards(
        yard, sl.read_demos("people.csv", yard), effective_draws=200, rng=0
    )
    groups = {"dry": ["ann", "bo"], "wet": ["cy"]}
    each = sl.compare_groups(posterior, groups, sl.read_policy("round.csv", yard))
    assert [g["bound"] for g in found["groups"]] == [b.value for b in each.bounds.values()]
    assert found["differences"][0]["weights"]["mud"] == vars(each.differences["dry", "wet"]["mud"])
    assert [(g["group"], g["certified"]) for g in found["groups"]] == [
        ("dry", True),
        ("wet", False),
    ]
    assert "reward of wet alone" in found["warnings"][0]


def test_preferences_alone_and_known_traits(run):
    table("both.csv", [AROUND[0], "3,right 4,right"])
    for better, worse, sign in (0, 1, -1), (1, 0, 1):
        Path("pairs.csv").write_text("better,worse\n" + f"{better},{worse}\n" * 8)
        found = run("certify yard.toml both.csv --preferences pairs.csv --ignore-choices")[1]
        assert sign * (found["weights"]["mud"] - found["weights"]["floor"]) > 0
    found = run("certify yard.toml yard.csv --trait slip=0.1 --trait discount=off")[1]
    assert any("slip is 0.1" in line and "ahead" not in line for line in found["assumptions"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--trait slip", "NAME=VALUE"),
        ("--trait haste=1", "unknown trait"),
        ("--trait slip=low", "give a number"),
        ("--trait slip=0.1 --rationality 5", "no --trait"),
        ("--ignore-choices", "needs --preferences"),
        ("--group a=x --by-demonstrator", "leave out --group"),
        ("--by-demonstrator", "`demonstrator` column"),
        ("--also annex.toml p.nc", "saved posterior"),
        ("--on absent.toml", "absent.toml"),
        ("--also annex.toml annex.csv --report annex.csv", "also an input"),
    ],
)
def test_bad_options_are_named(cli, options, words):
    done = cli("certify", "yard.toml", "yard.csv", "--draws", 100, *options.split())
    assert (done.status, done.out) == (2, "") and words in done.err


def test_a_map_with_many_goals_needs_one_chosen(cli, run):
    town = sl.road_network(3, 2, rng=0)
    first, second = town.goals
    problem = sl.write_problem(town, "town")
    trips = [
        f"{goal}-{i},{town.states[s]},{town.actions[a]},{goal}"
        for goal in town.goals
        for demos in [
            sl.simulate(sl.plan(town.goal(goal), [-1, -0.3, -0.2, -0.5]).policy, 4, rng=0)
        ]
        for i, s, a in zip(demos.episode, demos.state, demos.action, strict=True)
    ]
    Path("trips.csv").write_text("\n".join([f"{HEADER},task", *trips]))
    assert "--goal" in cli("certify", problem, "trips.csv").err
    assert "many goals" in cli("teach", problem, "new.csv", "--tolerance", 0.1).err
    found = run(f"certify {problem} trips.csv --goal {first} --save p.nc --report r.html")[1]
    assert found["bound"] < 0.1
    assert run(f"certify {problem} p.nc --goal {second}")[1]["bound"] < 0.1


@pytest.fixture
def blind():
    """No feature tells one policy from another, so every bound is 0."""
    Path("flat.toml").write_text(
        'discount = 0.9\n[grid]\nmap = "...\\n..."\nlegend = {"." = "floor"}\nstarts = [0]\n'
    )
    table("flat.csv", ["0,down 3,right 4,right"])
    Path("any.csv").write_text("state,action\n" + "".join(f"{s},up\n" for s in range(6)))


@pytest.mark.parametrize(
    "command",
    [
        "certify",
        "certify --tolerance 1",
        "compare any.csv",
        "compare any.csv --tolerance 1",
        "improve --policy any.csv --out new.csv",
        "improve --policy any.csv --out new.csv --tolerance 1",
        "enough --tolerance 1",
        "learn --out new.csv",
    ],
)
def test_a_withheld_verdict_has_a_reason_and_status_3(run, blind, command):
    name, _, options = command.partition(" ")
    status, found = run(f"{name} flat.toml flat.csv {options}")
    assert (status, found["certified"]) == (3, False)
    assert "Add features" in found["reason"] and found["reason"] in found["verdict"]


def test_teach_does_not_stop_on_a_withheld_verdict(cli, blind, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))
    done = cli("teach", "flat.toml", "flat.csv", "--tolerance", 1, "--out", "new.csv")
    assert done.status == 3 and "Add features" in " ".join(done.out.split())
    assert not Path("new.csv").exists()
