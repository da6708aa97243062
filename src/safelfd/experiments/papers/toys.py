"""Brown and Niekum's two small deterministic grids: improvement, and sufficiency."""

from collections.abc import Sequence

import numpy as np

from safelfd.bounds.bound import bound
from safelfd.experiments.papers.grids import (
    BOUND,
    DEFAULT,
    FEATURE_COUNTS,
    paper_bounds,
    paper_posterior,
)
from safelfd.experiments.papers.study import Place, Study, along, observed
from safelfd.experiments.runner import Record
from safelfd.improvement.hill_climbing import hill_climb
from safelfd.improvement.improve import improve
from safelfd.model.demos import Demos
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import feature_counts
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.grid import grid_world

_COLOURS = {"w": "white", "r": "red", "b": "blue", "g": "green"}
_VAR, _RED = "VaR 95 bound", "Discounted steps on red"
_OURS = "VaR 95 bound if the demonstrator may err"


def improvement_demos() -> Demos:
    """Figure 3: one demonstration goes round the red cells, and there is a second start."""
    rows = ["wwwrw", "wrwrw", "wrwrw", "wrwrw", "wrwww"]
    return _walks(rows, 12, [4, 5], [[5, 0, 1, 2, 7, 12]])


def sufficiency_demos() -> Demos:
    """Figure 4: three demonstrations, of which the last adds nothing."""
    routes = [[11, 10, 9], [0, 3, 4, 7, 10, 9], [2, 5, 4, 7, 10, 9]]
    return _walks(["wrw", "wbw", "rwr", "gww"], 9, [0, 2, 11], routes)


def _walks(rows: Sequence[str], goal: int, starts: list[int], routes: list[list[int]]) -> Demos:
    mdp = grid_world(rows, _COLOURS, 0.95, starts=starts, terminal=[goal])
    move = {-len(rows[0]): "up", len(rows[0]): "down", -1: "left", 1: "right"}
    return Demos.from_episodes(
        mdp, [(cells, [move[d] for d in np.diff(cells).tolist()]) for cells in routes]
    )


def _improved(seed: list[int]) -> tuple[Posterior, dict[str, Policy]]:
    posterior = paper_posterior(improvement_demos(), np.random.default_rng(seed))
    return posterior, {
        "MAP reward": posterior.map_policy,
        "Mean reward": posterior.policy,
        "Hill climbing": hill_climb(posterior.map_policy, posterior).policy,
        "Our improve": improve(posterior.map_policy, posterior).policy,
    }


def _improvement_trial(seed: list[int]) -> Record:
    posterior, policies = _improved(seed)
    values, red = {}, posterior.mdp.feature_names.index("red")
    for name, policy in policies.items():
        values[Place(_VAR, name)] = bound(policy, posterior).value
        values[Place(_RED, name)] = feature_counts(policy)[red]
        values[Place("Mean loss", name)] = posterior.losses(policy).mean()
    return observed(values)


def _improvement_maps(seed: int) -> dict[str, Policy]:
    return _improved([seed, 0])[1]


def _sufficiency_trial(seed: list[int], count: int) -> Record:
    demos, rng = sufficiency_demos()[:count], np.random.default_rng(seed)
    posterior, default = paper_posterior(demos, rng), sample_rewards(demos.mdp, demos, rng=rng)
    bounds = paper_bounds(posterior.map_policy, posterior, demos)
    values = {Place(BOUND, name, count): value for name, value in bounds.items()}
    return observed(values | {Place(_OURS, DEFAULT, count): bound(default.policy, default).value})


FIGURE_3 = Study(
    "Figure 3: policy improvement",
    _improvement_trial,
    20,
    {},
    (_VAR, _RED),
    x_label="",
    published={Place(_RED, "Hill climbing"): 0},
    maps=_improvement_maps,
)
FIGURE_4 = Study(
    "Figure 4: demonstration sufficiency",
    _sufficiency_trial,
    20,
    {"count": (1, 2, 3)},
    (BOUND, _OURS),
    published=along(
        (1, 2, 3),
        {
            (BOUND, "VaR 90"): (0.32, 0, 0),
            (BOUND, "VaR 95"): (0.42, 0, 0),
            (BOUND, "VaR 99"): (0.61, 0.007, 0.007),
            (BOUND, FEATURE_COUNTS): (0.87, 0.28, 0),
        },
    ),
)
