"""Small problems of each kind, sampled once, and a reader for the pages."""

import base64
from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from safelfd.evidence.demonstrators import Softmax
from safelfd.io.demos import read_demos
from safelfd.io.policies import read_policy
from safelfd.io.problems import read_problem
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.planning.optimal import plan
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.grid import grid_world

MARKUP, MATHS = "<b>wet</b> & co", r"$\frac$ or $x"


class Page(HTMLParser):
    """A report's tags, its text, and the texts in each of its plots."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.plots, self.addresses, self.text = set(), [], [], ""
        self.feed(path.read_text(encoding="utf-8").partition("</style>")[2])

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]
        if tag == "img":
            image = ElementTree.fromstring(base64.b64decode(self.addresses[-1].split(",")[1]))
            self.plots.append([text.text for text in image.iterfind(".//{*}text")])

    def handle_data(self, data):
        self.text += data

    def handle_endtag(self, tag):
        self.text += " " * (tag in ("td", "dt", "dd"))


@pytest.fixture
def read_page():
    return Page


@pytest.fixture(scope="session")
def toy(cases):
    """A problem in tables, with a policy that takes a risky shortcut."""
    folder = cases / "improvement"
    mdp = read_problem(folder / "problem.toml")
    demos = read_demos(folder / "demos.csv", mdp)
    return SimpleNamespace(
        posterior=sample_rewards(mdp, demos, Softmax(50), rng=0),
        policies={n: read_policy(folder / f"{n}.csv", mdp) for n in ("shortcut", "detour")},
    )


@pytest.fixture(scope="session")
def grid():
    """The demonstrator goes round the wet cell 1, and the policy goes through it."""
    mdp = grid_world(
        ["S$G", "...", "#.."],
        {"S": "floor", ".": "floor", "$": MARKUP, "G": MATHS},
        0.9,
        starts="S",
        terminal="G",
    )
    detour = [0, 3, 4, 5, 2], ["down", "right", "right", "up"]
    through = [0, 1, 2], ["right", "right"]
    demos = Demos.from_episodes(mdp, [detour, through], failed=[False, True])
    return SimpleNamespace(
        posterior=sample_rewards(mdp, demos, Softmax(50), rng=0),
        policy=Policy.from_actions(mdp, {0: "right", 1: "right"}),
        names=(MARKUP, MATHS),
    )


@pytest.fixture(scope="session")
def wide():
    """A posterior over 47 features, in which every name is long."""
    rng = np.random.default_rng(0)
    mdp = MDP(
        rng.dirichlet(np.full(12, 0.2), (12, 3)),
        rng.random((12, 47)),
        np.full(12, 1 / 12),
        0.8,
        states=[f"patient_cluster_with_a_long_name_{i}" for i in range(12)],
        actions=["no_fluids_and_no_vasopressor", "<i>fluids</i>", "$$"],
        feature_names=["心拍数", *(f"mean_arterial_pressure_in_hour_{i}" for i in range(46))],
    )
    demos = simulate(plan(mdp, rng.laplace(size=47)).policy, 1, 5, rng=0)
    return sample_rewards(mdp, demos, Softmax(2), rng=0)


@pytest.fixture(scope="session")
def large():
    """A posterior on 10,000 cells. Two features and a short look-ahead keep it cheap."""
    rng = np.random.default_rng(0)
    rows = list(map("".join, rng.choice(list("ab"), (100, 100))))
    mdp = grid_world(rows, {"a": "a", "b": "b"}, 0.2, starts=[1616, 5050, 8383])
    demos = simulate(plan(mdp, [1, 0]).policy, 1, 3, rng=0)
    return sample_rewards(mdp, demos, Softmax(1), effective_draws=100, rng=0)
