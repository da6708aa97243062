"""Brown and Niekum's experiments on random 9 × 9 grids.

As in their code, the first starts are demonstrated in order, a repeated pair counts once, and a
bound within 1e-4 of the true loss covers it. Published values are read from the plots and the table
in their repository, dsbrown1331/aaai-2018-code.
"""

from collections.abc import Mapping

import numpy as np

from safelfd.bounds.baselines import feature_count_bound, hoeffding_bound
from safelfd.bounds.bound import bound
from safelfd.evidence.demonstrators import Softmax
from safelfd.experiments.papers.study import Mean, Place, Study, along, observed
from safelfd.experiments.runner import Record
from safelfd.experiments.trial import true_loss
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.numerics.risk import VaR
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.optimal import plan
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.demonstrators import Behaviour, optimal, slipping
from safelfd.worlds.grid import random_grid

ACCURACY, ERROR, BOUND, LOSS = "Accuracy", "Bound error", "Bound", "True loss"
FEATURE_COUNTS, DEFAULT = "Feature counts", "Our default"
_NEEDED = "Demonstrations that Hoeffding needs"
_SLACK, _STEPS, _CENTRE = 1e-4, 100, 40
_PROJECTIONS = 50


def paper_world(
    rng: np.random.Generator, terminal: tuple[int, ...] = (), discount: float = 0.9
) -> tuple[MDP, Floats]:
    """Brown and Niekum's 9 × 9 grid, with weights from the uniform prior."""
    mdp = random_grid(discount=discount, terminal=terminal, rng=rng)
    return mdp, uniform_weights(1, mdp.n_features, rng)[0]


def paper_posterior(demos: Demos, rng: np.random.Generator, rationality: float = 100) -> Posterior:
    """The paper's model."""
    return sample_rewards(demos.mdp, demos.distinct(), Softmax(rationality), rng=rng)


def paper_bounds(
    policy: Policy, posterior: Posterior, demos: Demos, levels: tuple[int, ...] = (90, 95, 99)
) -> dict[str, float]:
    """The value-at-risk bounds and the feature-count bound, by name."""
    baseline = feature_count_bound(policy, demos)
    assert baseline is not None
    bounds = {f"VaR {n}": bound(policy, posterior, VaR(n / 100)).value for n in levels}
    return bounds | {FEATURE_COUNTS: baseline}


def projection_apprentice(demos: Demos) -> Policy:
    """The last policy of Abbeel and Ng's projection algorithm, which matches feature counts."""
    mdp, target = demos.mdp, demos.feature_counts().mean(axis=0)
    nearest = feature_counts(Policy.uniform(mdp))
    for _ in range(_PROJECTIONS):
        policy = plan(mdp, target - nearest).policy
        step = feature_counts(policy) - nearest
        nearest = nearest + step * (step @ (target - nearest)) / max(step @ step, 1e-12)
        if min(np.linalg.norm(step), np.linalg.norm(target - nearest)) < 1e-3:
            break
    return policy


def _demonstrated(
    behaviour: Behaviour, count: int, rng: np.random.Generator, terminal: tuple[int, ...] = ()
) -> tuple[Demos, Floats]:
    """A world's first demonstrations, the same ones whatever the count, and its true weights."""
    mdp, weights = paper_world(rng, terminal)
    starts = [mdp.states[start] for start in np.resize(np.flatnonzero(mdp.start), 9)]
    return simulate(behaviour(mdp, weights, rng), starts, _STEPS, rng=rng)[:count], weights


def _scores(bounds: Mapping[str, float], loss: float, count: int) -> dict[Place, float]:
    scores: dict[Place, float] = {}
    for name, value in bounds.items():
        scores[Place(ACCURACY, name, count)] = value >= loss - _SLACK
        scores[Place(ERROR, name, count)] = value - loss
    return scores


def _optimal_trial(seed: list[int], count: int, terminal: bool) -> Record:
    rng = np.random.default_rng(seed)
    demos, weights = _demonstrated(optimal, count, rng, (_CENTRE,) * terminal)
    posterior = paper_posterior(demos, rng)
    loss = true_loss(posterior.map_policy, weights)
    scores = _scores(paper_bounds(posterior.map_policy, posterior, demos), loss, count)
    return observed(scores | {Place(LOSS, "MAP policy", count): loss})


def _noisy_trial(seed: list[int], count: int, rationality: int | None) -> Record:
    rng = np.random.default_rng(seed)
    demos, weights = _demonstrated(slipping, count, rng)
    if rationality is None:
        name, posterior = DEFAULT, sample_rewards(demos.mdp, demos, rng=rng)
        policy = posterior.policy
    else:
        name, posterior = f"c = {rationality}", paper_posterior(demos, rng, rationality)
        policy = posterior.map_policy
    found, loss = paper_bounds(policy, posterior, demos, (95,)), true_loss(policy, weights)
    bounds = {name: found["VaR 95"]}
    if rationality == _BASELINE_RATIONALITY:
        bounds[FEATURE_COUNTS] = found[FEATURE_COUNTS]
    # The default judges the mean reward's policy, so a fair comparison needs that one for each c.
    of_mean = {name: bound(posterior.policy, posterior).value}
    fair = _scores(of_mean, true_loss(posterior.policy, weights), count)
    fair = {at._replace(measure=f"{at.measure}, mean reward"): value for at, value in fair.items()}
    return observed(_scores(bounds, loss, count) | {Place(LOSS, name, count): loss} | fair)


def _hoeffding_trial(seed: list[int], count: int) -> Record:
    rng = np.random.default_rng(seed)
    demos, weights = _demonstrated(optimal, count, rng)
    policy, hoeffding = projection_apprentice(demos), hoeffding_bound(demos)
    assert hoeffding is not None
    bounds = paper_bounds(policy, paper_posterior(demos, rng), demos, (95, 99))
    bounds["Hoeffding"], loss = hoeffding, true_loss(policy, weights)
    values = {Place(BOUND, name, count): value for name, value in bounds.items()}
    return observed(
        values | _scores(bounds, loss, count) | {Place(LOSS, "Apprentice", count): loss}
    )


def _demonstrations_needed(points: Mapping[Place, Mean]) -> dict[Place, Mean]:
    """Hoeffding's bound falls as 1 / √m. The standard error is by the delta method."""
    needed = {}
    for place, point in points.items():
        if place.measure == BOUND and place.series in ("VaR 95", FEATURE_COUNTS) and place.x:
            count = place.x * (points[place._replace(series="Hoeffding")].mean / point.mean) ** 2
            error = 2 * count * point.error / point.mean
            needed[place._replace(measure=_NEEDED)] = Mean(count, error, point.replicates)
    return needed


_COUNTS, _FEWER = (1, 3, 5, 7, 9), (1, 5, 9)
#: Figure 2's feature-count bound is that of the policy learned at this c.
_BASELINE_RATIONALITY = 5

FIGURE_1 = Study(
    "Figure 1: optimal demonstrations",
    _optimal_trial,
    200,
    {"count": _COUNTS, "terminal": [False]},
    (ACCURACY, ERROR),
    published=along(
        _COUNTS,
        {
            (ACCURACY, "VaR 90"): (0.925, 0.96, 0.985, 0.985, 1),
            (ACCURACY, "VaR 95"): (0.97, 0.995, 0.99, 1, 1),
            (ACCURACY, "VaR 99"): (0.995, 1, 0.995, 1, 1),
            (ACCURACY, FEATURE_COUNTS): (1, 1, 1, 1, 1),
            (ERROR, "VaR 90"): (0.10, 0.04, 0.02, 0.01, 0.01),
            (ERROR, "VaR 95"): (0.15, 0.06, 0.03, 0.02, 0.01),
            (ERROR, "VaR 99"): (0.27, 0.11, 0.05, 0.03, 0.02),
            (ERROR, FEATURE_COUNTS): (1.91, 1.16, 0.81, 0.60, 0.44),
        },
    ),
)
FIGURE_1_TERMINAL = Study(
    "Figure 1 with a terminal state in the centre",
    _optimal_trial,
    200,
    {"count": _COUNTS, "terminal": [True]},
    (ACCURACY, ERROR),
)
FIGURE_2 = Study(
    "Figure 2: 20% random actions",
    _noisy_trial,
    200,
    {"count": _FEWER, "rationality": (None, 0, 1, 5, 10, 50)},
    (ACCURACY, ERROR),
    published=along(
        _FEWER,
        {
            (ACCURACY, "c = 0"): (0.945, 0.98, 0.94),
            (ACCURACY, "c = 1"): (1, 1, 1),
            (ACCURACY, "c = 5"): (0.99, 1, 0.99),
            (ACCURACY, "c = 10"): (0.94, 0.91, 0.93),
            (ACCURACY, "c = 50"): (0.27, 0.195, 0.165),
            (ACCURACY, FEATURE_COUNTS): (1, 1, 1),
            (ERROR, "c = 0"): (1.37, 1.45, 1.34),
            (ERROR, "c = 1"): (2.21, 1.60, 1.38),
            (ERROR, "c = 5"): (0.78, 0.31, 0.22),
            (ERROR, "c = 10"): (0.36, 0.11, 0.09),
            (ERROR, "c = 50"): (-0.17, -0.11, -0.11),
            (ERROR, FEATURE_COUNTS): (2.36, 1.21, 1.02),
        },
    ),
)
HOEFFDING = Study(
    "Against the Hoeffding bound",
    _hoeffding_trial,
    200,
    {"count": _FEWER},
    (BOUND, _NEEDED),
    published={Place(_NEEDED, "VaR 95", 1): 23052}
    | along(
        _FEWER,
        {
            (BOUND, "VaR 95"): (0.9392, 0.2570, 0.1370),
            (BOUND, "VaR 99"): (1.1448, 0.2972, 0.1575),
            (BOUND, "Hoeffding"): (142.59, 63.77, 47.53),
        },
    ),
    derive=_demonstrations_needed,
    logarithmic="y",
)
