"""The table form in which every source hands over an MDP, and the way there from arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from safelfd.errors import InputError, LocatedError
from safelfd.model.arrays import ROUNDING, Bools, Floats, Ints, first, floats
from safelfd.model.labels import Labels

Layout = Literal["SAS", "ASS"]


@dataclass(frozen=True, eq=False)
class SharedRows:
    """Each row's `source` among the `labels`, or −1 for a pair's own steps, and how often seen."""

    source: Ints
    seen: Floats
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class TransitionRows:
    """One row an outcome, by index. Repeated rows add up.

    With `counted`, weights are counts and the dynamics are an estimate. A pair whose counts are
    all 0 is then available but never seen. Rows with one `shared` source are the same logged
    steps, and so have the same sampling error.
    """

    state: Ints
    action: Ints
    next_state: Ints
    weight: Floats
    terminated: Bools
    n_states: int
    n_actions: int
    counted: bool = False
    shared: SharedRows | None = None


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """One row of `values` for a state and an action; action −1 means the state itself.

    A step's features are its pair's row plus its state's, plus any row with its `next_state`, of
    its own action or of action −1. Whatever has no row is 0.
    """

    state: Ints
    action: Ints
    values: Floats
    next_state: Ints | None = None


def transition_rows(transitions: Any, layout: Layout | None) -> TransitionRows:
    """Read a 3-D array, a sparse (S·A, S) matrix, or one sparse (S, S) matrix for each action."""
    if isinstance(transitions, TransitionRows):
        return transitions
    if layout not in (None, "SAS", "ASS"):
        raise InputError(f"layout is {layout!r}: give 'SAS' for (S, A, S) or 'ASS' for (A, S, S)")
    if isinstance(transitions, Sequence) and any(map(sparse.issparse, transitions)):
        if len({matrix.shape for matrix in transitions}) > 1:
            raise InputError("the transition matrices differ in shape: each must be (S, S)")
        transitions, layout = sparse.vstack(transitions), "ASS"
    if not sparse.issparse(transitions):
        transitions = floats(transitions, "transitions")
    shape = transitions.shape
    if len(shape) == 3:
        fits = {"SAS": shape[0] == shape[2], "ASS": shape[1] == shape[2]}
        if layout is None and all(fits.values()) and shape[0] > 1:
            raise InputError(
                f"transitions of shape {shape} could be (S, A, S) or (A, S, S): "
                "state layout='SAS' or layout='ASS'"
            )
        layout = layout or ("SAS" if fits["SAS"] else "ASS")
        valid = fits[layout]
    else:
        valid = len(shape) == 2 and sparse.issparse(transitions) and shape[0] % shape[1] == 0
    if not valid:
        raise InputError(
            f"transitions have shape {shape}: give (S, A, S) with layout='SAS', (A, S, S) with "
            "layout='ASS', or a sparse (S·A, S) matrix"
        )
    n_states = shape[-1]
    matrix = sparse.coo_array(transitions.reshape(-1, n_states))
    matrix.eliminate_zeros()
    n_actions = matrix.shape[0] // n_states
    row, next_state = (index.astype(np.int64) for index in matrix.coords)
    state, action = np.divmod(row, n_states)[::-1] if layout == "ASS" else np.divmod(row, n_actions)
    ended = np.zeros(len(row), dtype=bool)
    return TransitionRows(state, action, next_state, matrix.data, ended, n_states, n_actions)


def feature_rows(features: ArrayLike | FeatureRows, n_states: int, n_actions: int) -> FeatureRows:
    """Read features of states (S, k), of pairs (S, A, k) or of transitions (S, A, S, k)."""
    if isinstance(features, FeatureRows):
        return features
    values = floats(features.toarray() if sparse.issparse(features) else features, "features")  # type: ignore[union-attr]
    if values.shape[:-1] == (n_states,):
        return FeatureRows(np.arange(n_states), np.full(n_states, -1), values)
    if values.shape[:-1] == (n_states, n_actions):
        state, action = np.divmod(np.arange(n_states * n_actions), n_actions)
        return FeatureRows(state, action, values.reshape(len(state), -1))
    if values.shape[:-1] == (n_states, n_actions, n_states):
        state, action, next_state = np.nonzero(values.any(axis=-1))
        return FeatureRows(state, action, values[state, action, next_state], next_state)
    raise InputError(
        f"features have shape {values.shape}: give ({n_states}, k) for state features, "
        f"({n_states}, {n_actions}, k) for state-action features, or ({n_states}, {n_actions}, "
        f"{n_states}, k) for features of a transition"
    )


def start_vector(start: ArrayLike, states: Labels, terminal: Bools) -> Floats:
    """Checked start probabilities, which cannot be written to."""
    array = floats(start, "start")
    if array.shape != (len(states),):
        raise InputError(f"start has shape {array.shape}: give one probability for each state")
    if (state := first(array < 0)) is not None:
        raise InputError(f"the start probability of state {states[state]!r} is negative")
    if abs(array.sum() - 1) > ROUNDING:
        raise LocatedError(
            f"start probabilities sum to {array.sum():.6g}: make them sum to 1", "start"
        )
    if not array[~terminal].any():
        raise LocatedError(
            "every start state is terminal: start where there is an action to take", "start"
        )
    array /= array.sum()
    array.flags.writeable = False
    return array
