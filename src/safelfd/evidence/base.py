"""Evidence about a reward: one term of the log-likelihood. Terms add."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Self

import numpy as np

from safelfd.model.arrays import Floats
from safelfd.planning.reward_space import RewardSpace

_NUDGE = 1e-6


class Evidence(ABC):
    """log P(some data | a reward, and the term's own parameters).

    A new kind of evidence defines `log_likelihood`, and is given to `sample_rewards(evidence=...)`.
    Weights are the coordinates of the reward space that `bound_to` is given. Parameters are
    standard normal before the data, and `traits` says what they stand for. The methods take one
    reward in each row, and are called from several threads.

    Examples:
        >>> import numpy as np, safelfd as sl
        >>> class FirstIsGood(sl.Evidence):
        ...     def log_likelihood(self, weights, parameters):
        ...         return -np.logaddexp(0, -50 * weights[:, 0])
        >>> mdp = sl.random_grid(3, 3, rng=0)
        >>> bool(sl.sample_rewards(mdp, evidence=[FirstIsGood()], rng=0).mean_weights[0] > 0.2)
        True
    """

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the term's own parameters."""
        return ()

    @property
    def cuts(self) -> Mapping[str, tuple[float, ...]]:
        """For a parameter that switches between readings of the data: where the readings meet.

        The sampler finds each reading's rewards apart, and weighs them by their evidence.
        """
        return {}

    @property
    def cost(self) -> float:
        """Roughly the seconds that one row takes. It sizes the jobs."""
        return 3e-7

    @abstractmethod
    def log_likelihood(self, weights: Floats, parameters: Floats) -> Floats:
        """One finite number for each row."""

    def gradient(self, weights: Floats, parameters: Floats) -> Floats:
        """The derivatives in the weights and then the parameters; by default, by differences.

        It only guides moves among many features, so it need not be exact.
        """
        both, size = np.hstack([weights, parameters]), weights.shape[1]
        moved = (np.hsplit(both + nudge, [size]) for nudge in _NUDGE * np.eye(both.shape[1]))
        rises = [self.log_likelihood(*parts) for parts in moved]
        return (rises - self.log_likelihood(weights, parameters)).T / _NUDGE

    def traits(self, weights: Floats, parameters: Floats) -> dict[str, Floats]:
        """What to keep with each draw, by name."""
        return dict(zip(self.parameters, parameters.T, strict=True))

    def assumptions(self) -> list[str]:
        """What the term takes for granted, in plain words."""
        return []

    def bound_to(self, space: RewardSpace) -> "Evidence":
        """The term for this space's coordinates. It is called once, before sampling."""
        return self

    def near(self, weights: Floats, parameters: Floats, beta: float = 1.0) -> Self:
        """Nearly the same function, quicker for rows like these when raised to the power β.

        The first rows matter most. β is 0 where tempering is about to begin.
        """
        return self

    def exact(self) -> Self:
        """The function that `near` stands in for. Every draw that is kept is checked by it."""
        return self

    def tracking(self, count: int) -> Self:
        """A copy whose `gradient` is quicker along one trajectory of `count` rows."""
        return self
