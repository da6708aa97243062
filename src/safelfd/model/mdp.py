"""A Markov decision process without a reward.

There is one sparse row for each available state-action *pair*, and mass missing from a row is
termination. Rewards are linear, r(pair) = w · φ(pair), so for a policy π

    V^π(w) = w · μ(π),    μ(π) = Σ_t γ^t E[φ(pair_t)]  over at most `horizon` decisions.

A state with no pair is terminal. Its features count once, on arrival, so they are folded into the
pairs that lead to it, and its own value is 0.
"""

import copy
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints, Label, find, floats, offsets_of
from safelfd.model.features import feature_tables
from safelfd.model.labels import Labels
from safelfd.model.loops import can_loop, check_loops
from safelfd.model.outcomes import Outcomes, merge_outcomes, sharing_of
from safelfd.model.rows import FeatureRows, Layout, feature_rows, start_vector, transition_rows
from safelfd.model.sampling_error import SamplingError, variance_of_mean

#: The most numbers in one table over steps, pairs or features (1.6 GB of doubles).
MAX_CELLS = 200_000_000


@dataclass(frozen=True)
class GridMap:
    """How to draw a grid world: its rows of letters, and each state's (row, column)."""

    rows: tuple[str, ...]
    cells: tuple[tuple[int, int], ...]


class MDP:
    """A validated problem. Only `prior`, `grid` and `cells` can be replaced; leave arrays alone.

    Args:
        transitions: an (S, A, S) or (A, S, S) array, a sparse (S·A, S) matrix, or a list of one
            sparse (S, S) matrix for each action. An all-zero row is an unavailable action.
        features: (S, k) for states, (S, A, k) for pairs, or (S, A, S, k) for transitions, which
            are averaged over each pair's outcomes. Each feature is divided by its largest
            magnitude, and all-zero features are dropped.
        start: the probability of starting in each state.
        discount: in (0, 1].
        horizon: the number of decisions, or None for no limit.
        layout: "SAS" or "ASS"; needed when the shape does not tell them apart.
        terminal: labels of states that end an episode, whatever their rows say.
        states: their labels; the default is 0, 1, 2, ...
        actions: likewise.
        feature_names: likewise.
        grid: how to draw the problem, if it is a grid.
        prior: what is known of the reward beforehand; the sampler's default.
        sampling_error: that of the features and starts, where the transitions are counts.
        goals: for one map with many destinations, their states, or `{name: state or states}`.

    Attributes:
        pair_state, pair_action: the indices of each pair, sorted by state and then action.
        offsets: state s owns the pairs `offsets[s]:offsets[s + 1]`.
        transitions: sparse (pairs, S) probabilities of going on in each state.
        features: (pairs, k) expected scaled features of a step, terminal arrivals included.
        step_features, arrival_features: its two parts, (pairs, k) and (S, k).
        feature_scale: what each kept feature was divided by.
        deviations: (outcomes, k) how far each outcome's features lie from its pair's. It is None
            unless the transitions are counts and a feature depends on the next state.
        standard_errors: (pairs, k) of scaled features that are logged means, or None.
        error_skewness: of those errors, or None.
        error_correlation: (k, k) between them, or None.
        sharing: the counts that pairs share, or None.
        cells: where states or actions were cut from a log's measurements, its raw steps.
        loops: whether a policy can go on for ever with discount 1. That needs a prior whose signs
            make every loop costly; with `goals`, only a posterior does.

    Raises:
        InputError: if a part has the wrong shape, or probabilities do not sum to 1.

    Examples:
        >>> import safelfd as sl
        >>> stay_or_move = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
        >>> sl.MDP(stay_or_move, [[0], [1]], start=[1, 0], discount=0.9, layout="SAS")
        MDP(2 states, 2 actions, 1 features, discount 0.9)
    """

    def __init__(
        self,
        transitions: Any,
        features: ArrayLike | FeatureRows,
        start: ArrayLike,
        discount: float,
        horizon: int | None = None,
        *,
        layout: Layout | None = None,
        terminal: Iterable[Label] = (),
        states: Iterable[Label] | None = None,
        actions: Iterable[Label] | None = None,
        feature_names: Sequence[str] | None = None,
        grid: GridMap | None = None,
        prior: Any = None,
        sampling_error: SamplingError | None = None,
        goals: Any = (),
    ) -> None:
        rows = transition_rows(transitions, layout)
        self.states = Labels.checked(states, rows.n_states, "state")
        self.actions = Labels.checked(actions, rows.n_actions, "action")
        self.discount, self.horizon = checked_time(discount, horizon)
        self.grid, self.prior = grid, prior
        self.cells: Any = None
        ends = np.array([self.states.position(label, "terminal state") for label in terminal])
        self._keys, self.outcomes = merge_outcomes(rows, ends, self.states, self.actions)
        self.sharing = sharing_of(rows, self._keys, self.outcomes)
        self.pair_state, self.pair_action = np.divmod(self._keys, rows.n_actions)
        self.offsets = offsets_of(self.pair_state, rows.n_states)
        self.terminal: Bools = np.diff(self.offsets) == 0
        self.transitions = self.outcomes.matrix(self.n_pairs, self.n_states)
        self.start = start_vector(start, self.states, self.terminal)
        given = feature_rows(features, rows.n_states, rows.n_actions)
        width = np.shape(given.values)[1]
        names = self._given_names = Labels.checked(feature_names, width, "feature")
        self._check_size(width, f"{width:,} features", "use fewer features or states")
        vars(self).update(feature_tables(self, given, names, sampling_error or SamplingError()))
        self._set_time(goals)

    outcomes: Outcomes
    feature_names: tuple[str, ...]
    dropped_features: tuple[str, ...]
    feature_scale: Floats
    step_features: Floats
    arrival_features: Floats
    deviations: Floats | None
    standard_errors: Floats | None
    error_skewness: Floats | None
    error_correlation: Floats | None
    start_count: float | None

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def n_pairs(self) -> int:
        return len(self._keys)

    @property
    def n_features(self) -> int:
        return len(self.feature_names)

    @property
    def estimated(self) -> bool:
        """Whether the dynamics come from counts. Only then can features and starts be uncertain."""
        return self.outcomes.count is not None

    @property
    def outcome_ends(self) -> Bools:
        """Whether each of the `outcomes` ends the episode."""
        return self.outcomes.terminated | self.terminal[self.outcomes.next_state]

    @cached_property
    def seen(self) -> Floats:
        """How often each pair of an estimated problem was seen."""
        return np.bincount(self.outcomes.pair, self.outcomes.count).astype(float)

    @cached_property
    def outcome_covariance(self) -> Floats:
        """(k, k) covariance of a step's features over its pair's outcomes, pooled over pairs."""
        if self.deviations is None or self.outcomes.count is None:
            return np.zeros((self.n_features, self.n_features))
        squares = (self.deviations.T * self.outcomes.count) @ self.deviations
        return squares / max(np.maximum(self.seen - 1, 0).sum(), 1)

    @cached_property
    def feature_error(self) -> Floats | None:
        """(pairs, k) standard errors of features given the counted outcomes, or None if exact.

        A feature of the next state has one too, since an unseen outcome has unknown features.
        """
        if self.deviations is None:
            return self.standard_errors
        unseen = variance_of_mean(0, self.seen[:, None], np.diag(self.outcome_covariance))
        return np.hypot(0 if self.standard_errors is None else self.standard_errors, unseen**0.5)

    def reward_variance(self, weights: Floats) -> Floats:
        """The variance that the `standard_errors` give each pair's reward."""
        if self.standard_errors is None or self.error_correlation is None:
            return np.zeros(self.n_pairs)
        errors = self.standard_errors * weights
        return ((errors @ self.error_correlation) * errors).sum(axis=1).clip(0)

    def pair_index(self, state: Ints, action: Ints) -> Ints:
        """The pair for each state index and action index, or −1 where it is unavailable."""
        return np.where(action < 0, -1, find(self._keys, state * self.n_actions + action))

    def scaled_weights(self, weights: Mapping[str, float] | ArrayLike) -> Floats:
        """Convert a reward from your own units to those that `plan` and `evaluate` take.

        Args:
            weights: by name, where the rest are 0, or one for each feature that was given.

        Returns:
            The weights on the scaled features that give the same reward.

        Raises:
            InputError: for an unknown name, or the wrong number of weights.
        """
        names = self._given_names
        if isinstance(weights, Mapping):
            given = {names.position(name, "feature"): weight for name, weight in weights.items()}
            weights = [given.get(index, 0.0) for index in range(len(names))]
        vector = floats(weights, "weights")
        if vector.shape != (len(names),):
            raise InputError(f"give one weight for each feature: {names.preview(20)}")
        return vector[[names.positions[name] for name in self.feature_names]] * self.feature_scale

    def goal(self, name: Label) -> "MDP":
        """The problem of reaching one of this map's `goals`, which shares the map's arrays."""
        from safelfd.model.goals import goal_problem

        return goal_problem(self, name)

    def replace(self, **changes: Any) -> "MDP":
        """The same states and features with another `discount`, `horizon`, `prior` or `goals`."""
        if unknown := set(changes) - {"discount", "horizon", "prior", "goals"}:
            raise InputError(f"{min(unknown)} cannot be replaced: build or read a new problem")
        new = copy.copy(self)
        for name in ("fingerprint", "features", "goals", "loops", "_goal_problems"):
            vars(new).pop(name, None)
        goals = changes.pop(
            "goals", {k: [self.states[s] for s in v] for k, v in self.goals.items()}
        )
        vars(new).update(changes)
        discount, horizon = checked_time(new.discount, new.horizon)
        vars(new).update(discount=discount, horizon=horizon)
        new._set_time(goals)
        return new

    def describe_pair(self, pair: int) -> str:
        """A pair in the user's labels, for a message."""
        state, action = self.states[self.pair_state[pair]], self.actions[self.pair_action[pair]]
        return f"state {state!r}, action {action!r}"

    @cached_property
    def by_state(self) -> sparse.csr_array:
        """The (S, pairs) matrix that sums over each state's pairs."""
        parts = np.ones(self.n_pairs), np.arange(self.n_pairs), self.offsets
        return sparse.csr_array(parts, shape=(self.n_states, self.n_pairs))

    def sum_by_state(self, table: Floats) -> Floats:
        """(rows, S): each row of a table of pairs, summed over each state's pairs."""
        return (self.by_state @ table.T).T

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that results depend on, but for the prior and sampling errors."""
        names = self.states.positions, self.actions.positions, self.feature_names
        digest = hashlib.sha256(repr((names, self.discount, self.horizon)).encode())
        if self.goals:
            digest.update(repr({name: s.tolist() for name, s in self.goals.items()}).encode())
        numbers = self._keys, self.step_features, self.arrival_features, self.start
        for array in (*numbers, *vars(self.outcomes).values()):
            if array is not None:
                digest.update((np.round(array.astype("<f8"), 10) + 0.0).tobytes())
        return digest.hexdigest()

    def same_as(self, other: "MDP") -> bool:
        """Whether it is the same problem in the same units, which the fingerprint leaves out."""
        return other is self or (
            other.fingerprint == self.fingerprint
            and np.allclose(other.feature_scale, self.feature_scale, rtol=1e-9, atol=0)
        )

    def check_same(self, other: "MDP", what: str) -> None:
        """Refuse an object that was made for another problem."""
        if other is not self and other.fingerprint != self.fingerprint:
            raise InputError(f"{what} was made for a different problem: read it with this one")

    def __setattr__(self, name: str, value: Any) -> None:
        # The features, the fingerprint and the solver would all keep the old value.
        if name in vars(self) and name not in ("prior", "grid", "cells"):
            raise AttributeError(f"an MDP's {name} cannot be changed: build or read a new problem")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        horizon = f", horizon {self.horizon}" if self.horizon else ""
        return (
            f"MDP({self.n_states} states, {self.n_actions} actions, {self.n_features} features, "
            f"discount {self.discount:g}{horizon})"
        )

    def _check_size(self, width: int, what: str, remedy: str) -> None:
        if width * self.n_pairs > MAX_CELLS:
            raise InputError(
                f"{self.n_pairs:,} pairs with {what} are past the limit of {MAX_CELLS:,} numbers: "
                f"{remedy}"
            )

    def _set_time(self, goals: Any) -> None:
        """Set what depends on the discount, the horizon and the goals."""
        from safelfd.model.goals import goal_states

        remedy = "shorten the horizon, or use a discount in its place"
        self._check_size(self.horizon or 0, f"horizon {self.horizon or 0:,}", remedy)
        step, arrival = self.step_features, self.arrival_features
        self.features: Floats = (
            step + self.discount * (self.transitions @ arrival) if arrival.any() else step
        )
        self.goals = goal_states(goals, self.states)
        self._goal_problems: dict[str, MDP] = {}
        self.loops = self.discount == 1 and self.horizon is None and can_loop(self)
        if not self.goals:
            check_loops(self, self.prior)


def checked_time(discount: Any, horizon: Any) -> tuple[float, int | None]:
    """A valid discount and horizon."""

    def is_number(value: Any) -> bool:
        return isinstance(value, int | float | np.number) and not isinstance(value, bool)

    if not (is_number(discount) and 0 < discount <= 1):
        raise InputError(f"discount is {discount!r}: give a number above 0 and at most 1")
    if horizon is not None and not (is_number(horizon) and horizon >= 1 and horizon % 1 == 0):
        raise InputError(f"horizon is {horizon!r}: give a whole number of decisions, at least 1")
    return float(discount), None if horizon is None else int(horizon)
