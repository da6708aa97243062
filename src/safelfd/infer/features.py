"""The parameters of a fit: a weight for each feature of any problem, then a reward for a step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from safelfd.model.arrays import Floats, Ints
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.planning.soft import SoftPlan, SoftPlanner
from safelfd.planning.soft_derivatives import Reward

#: The least typical difference, as a share of a feature's largest magnitude.
_FINEST = 1e-6


@dataclass(frozen=True, eq=False)
class Features:
    """Features matched by name. A parameter is a weight in the user's units times its `scale`."""

    names: Labels
    scale: Floats

    @classmethod
    def of(cls, problems: Sequence[MDP], typical: bool = False) -> "Features":
        """Scaled by their largest magnitudes, or by `typical` differences between steps.

        An offset or an outlier does not change those, so a prior on that scale ignores them too.
        """
        scale: dict[str, float] = {}
        for mdp in problems:
            sizes = mdp.feature_scale * (_typical_differences(mdp) if typical else 1)
            for name, size in zip(mdp.feature_names, sizes, strict=True):
                scale[name] = max(scale.get(name, 0), size)
        return cls(Labels(scale), np.array(list(scale.values())))

    def place(self, mdp: MDP) -> tuple[Ints, Floats]:
        """The parameter of each of a problem's features and of a step, and the ratio of scales."""
        columns = [self.names.positions[name] for name in mdp.feature_names]
        ratio = np.append(mdp.feature_scale / self.scale[columns], 1)
        return np.array([*columns, len(self.names)]), ratio

    def weights(self, mdp: MDP, parameters: Floats) -> Floats:
        """The weights of a problem's own scaled features."""
        columns, ratio = self.place(mdp)
        return (parameters[columns] * ratio)[:-1]

    def reward(self, mdp: MDP, parameters: Floats) -> Reward:
        """The reward that the parameters give in one problem."""
        columns, ratio = self.place(mdp)
        step = np.column_stack([mdp.step_features, np.ones(mdp.n_pairs)]) * ratio
        arrival = np.column_stack([mdp.arrival_features, np.zeros(mdp.n_states)]) * ratio
        return Reward(parameters[columns], step, arrival)

    def plan(self, mdp: MDP, parameters: Floats, discount: float | None = None) -> SoftPlan:
        planner, reward = SoftPlanner(mdp, discount), self.reward(mdp, parameters)
        return planner.solve(reward.features(planner) @ reward.weights)


def _typical_differences(mdp: MDP) -> Floats:
    """How far each scaled feature lies from its median, in the median step in which it differs."""
    rows = np.vstack([mdp.step_features, mdp.arrival_features[mdp.terminal]])
    sizes = np.ones(mdp.n_features)
    for k, column in enumerate(rows.T):
        away = np.abs(column - np.quantile(column, 0.5, method="lower"))
        if (away := away[away > _FINEST]).size:
            sizes[k] = np.quantile(away, 0.5, method="lower")
    return sizes
