import numpy as np
import pytest

from safelfd.errors import ConvergenceError
from safelfd.experiments.papers import grids, toys
from safelfd.experiments.papers.reproduction import reproduce
from safelfd.experiments.papers.study import Mean, Place, Study, observed
from safelfd.experiments.runner import Runner
from safelfd.io.demos import read_demos
from safelfd.io.problems import read_problem
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.optimal import plan
from safelfd.worlds.grid import grid_world

SERIAL = Runner(workers=1)


@pytest.mark.parametrize(
    ("name", "build"),
    [("improvement", toys.improvement_demos), ("sufficiency", toys.sufficiency_demos)],
)
def test_the_small_grids_are_those_with_known_answers(cases, name, build):
    mdp, demos = read_problem(cases / name / "problem.toml"), build()
    known = read_demos(cases / name / "demos.csv", mdp)
    assert demos.mdp.feature_names == mdp.feature_names
    assert demos.mdp.start == pytest.approx(mdp.start)
    assert demos.feature_counts() == pytest.approx(known.feature_counts())


def test_hill_climbing_reaches_the_known_detour():
    """The exact VaR 95 of the route that avoids red is 0.152, and VaR 99 is 0.179."""
    points = reproduce("figure3", replicates=2, runner=SERIAL, rng=0).points
    assert points[Place("Discounted steps on red", "Hill climbing")].mean == pytest.approx(0)
    assert 0.145 < points[Place("VaR 95 bound", "Hill climbing")].mean < 0.179


def test_the_projection_apprentice_matches_counts_that_can_be_matched():
    mdp = grid_world(["abc", "bca", "cab"], {k: k for k in "abc"}, 0.8, starts=[0])
    expert = plan(mdp, [-0.2, -0.3, 0.5]).policy
    apprentice = grids.projection_apprentice(simulate(expert, 1, 100, rng=0))
    assert feature_counts(apprentice) == pytest.approx(feature_counts(expert), abs=1e-3)


def test_the_demonstrations_needed_invert_hoeffdings_formula():
    def hoeffding(count):
        return 30 * np.sqrt(2 / count * np.log(16 / 0.05))

    points = {
        Place("Bound", "Hoeffding", 5): Mean(hoeffding(5), 0, 2),
        Place("Bound", "VaR 95", 5): Mean(0.25, 0.01, 2),
    }
    (needed,) = grids.HOEFFDING.derive(points).values()
    assert hoeffding(needed.mean) == pytest.approx(0.25)


def trial(seed, count):
    if seed[1] == 3:
        raise ConvergenceError("stuck")
    return observed({Place("Size", "a", count): count * seed[1]})


def test_a_study_averages_what_converged_and_lists_what_did_not():
    study = Study("", trial, 4, {"count": (2, 1)}, (), published={Place("Size", "a", 2): 7})
    found = study.run(SERIAL, 0)
    assert list(found.points) == [Place("Size", "a", 1), Place("Size", "a", 2)]
    assert found.points[Place("Size", "a", 2)] == pytest.approx((2, 2 / 3**0.5, 3, 7))
    assert len(found.unconverged) == 2
    assert found.unconverged[0].endswith("stuck")
