"""An MDP from its transitions, features and start tables, and back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.settings import Settings
from safelfd.io.spelling import column_key, lookalikes, vocabulary
from safelfd.io.tables import Table, label_column, read_table
from safelfd.model.arrays import Ints, Label, first
from safelfd.model.faults import Fault
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.model.rows import FeatureRows, TransitionRows

TABLES = "transitions", "features", "start"


def mdp_from_tables(
    settings: Settings, paths: Mapping[str, Path], discount: float, horizon: int | None
) -> MDP:
    """Read and check the three tables."""
    required, optional = ("state", "action", "next_state"), ("probability", "count", "terminated")
    moves = read_table(paths["transitions"], required, optional)
    moves.refuse_stand_ins("terminated", ("done", "is_done", "is_terminal"), "true or false")
    states = _listed(settings, "states") or moves.labels("state", "next_state")
    actions = _listed(settings, "actions") or moves.labels("action")
    if "actions" not in settings:
        moves.refuse_lookalikes("action")
    rows = _transition_rows(moves, states, actions)
    table = read_table(paths["features"], ("state",))
    features, names = _feature_rows(table, states, actions)
    _check_described(moves, rows, table, features, states, actions)
    begin = read_table(paths["start"], ("state", "probability"))
    chance = begin.numbers("probability")
    begin.refuse(chance < 0, "probability", "give 0 or more")
    start = np.bincount(begin.indices("state", states), chance, len(states))
    try:
        return MDP(
            rows,
            features,
            start,
            discount,
            horizon,
            states=states,
            actions=actions,
            feature_names=names,
        )
    except Fault as fault:
        if (row := first((rows.state == fault.state) & (rows.action == fault.action))) is not None:
            raise moves.error(row, str(fault)) from None
        raise InputError(f"{paths[fault.part]}: {fault}") from None
    except InputError as error:
        raise settings.error(error) from None


def mdp_tables(mdp: MDP) -> dict[str, dict[str, Any]]:
    """The columns of each table, with features in the user's own units."""
    starts = np.flatnonzero(mdp.start)
    start = {"state": label_column(mdp.states, starts), "probability": mdp.start[starts]}
    return {"transitions": _transitions(mdp), "features": _features(mdp), "start": start}


def label_lists(mdp: MDP) -> dict[str, list[Label]]:
    """`states` and `actions` for the problem file, where the tables alone would give others."""
    outcomes = mdp.outcomes
    reached = (
        outcomes.next_state if outcomes.count is None else outcomes.next_state[outcomes.count > 0]
    )
    used = {"states": np.concatenate([mdp.pair_state, reached]), "actions": mdp.pair_action}
    lists: dict[str, list[Label]] = {}
    for name, index in used.items():
        labels = [label if type(label) is int else str(label) for label in getattr(mdp, name)]
        implied = vocabulary(str(labels[i]) for i in np.unique(index))
        if list(map(str, implied)) != list(map(str, labels)) or lookalikes(map(str, labels)):
            lists[name] = [*labels]
    return lists


def _listed(settings: Settings, key: str) -> Labels:
    labels = settings.items(key, str, int)
    try:
        return Labels.checked(labels, len(labels), key.removesuffix("s"))
    except InputError as error:
        raise settings.error(error) from None


def _transition_rows(table: Table, states: Labels, actions: Labels) -> TransitionRows:
    counted = "count" in table
    if counted == ("probability" in table):
        raise InputError(
            f"{table.name} needs exactly one of two columns: 'probability' if the dynamics are "
            "known, or 'count' if they are estimated"
        )
    column = "count" if counted else "probability"
    state, action = table.indices("state", states), table.indices("action", actions)
    next_state, weight = table.indices("next_state", states), table.numbers(column)
    table.refuse(weight < 0, column, "give 0 or more")
    ended = table.flags("terminated") if "terminated" in table else np.zeros(len(table), bool)
    sizes = len(states), len(actions)
    return TransitionRows(state, action, next_state, weight, ended, *sizes, counted)


def _feature_rows(table: Table, states: Labels, actions: Labels) -> tuple[FeatureRows, list[str]]:
    names = table.others("state", "action")
    if not names:
        raise InputError(f"{table.name} has no features: add one column for each")
    for name in names:
        if table[name].dtype == pl.String and np.isnan(table.parsed(name)).all():
            raise InputError(
                f"{table.name}: column {name!r} has no numbers: remove it, or if it is a feature "
                "give one column of 0 and 1 for each of its values"
            )
    state, action = table.indices("state", states), np.full(len(table), -1)
    if "action" in table:
        action = table.indices("action", actions, optional=True)
    what = "state and action" if "action" in table else "state"
    table.refuse_repeats(state * (len(actions) + 1) + action + 1, what)
    return FeatureRows(state, action, np.stack([table.numbers(n) for n in names], axis=1)), names


def _check_described(
    moves: Table,
    rows: TransitionRows,
    table: Table,
    features: FeatureRows,
    states: Sequence[Label],
    actions: Sequence[Label],
) -> None:
    """Whatever collects features needs a row of them. This also catches a misspelt next state."""
    own = features.action < 0
    described = np.isin(np.arange(len(states)), features.state[own])
    pairs = (features.state * len(actions) + features.action)[~own]
    has_row = described[rows.state] | np.isin(rows.state * len(actions) + rows.action, pairs)
    if (row := first(~has_row)) is not None:
        action = "" if own.all() else f", action {actions[rows.action[row]]!r}"
        raise InputError(
            f"{table.name} has no row for state {states[rows.state[row]]!r}{action} "
            f"({moves.locate(row)}): add one, with zeros if it has no features"
        )
    if own.all():
        moves.refuse(
            ~described[rows.next_state] & ~rows.terminated,
            "next_state",
            f"that state is unknown: correct it, or if it is terminal add it to {table.name}",
        )


def _transitions(mdp: MDP) -> dict[str, Any]:
    outcomes, rows = mdp.outcomes, np.arange(len(mdp.outcomes.pair))
    next_state, ended = outcomes.next_state, outcomes.terminated
    weights = {"probability": outcomes.probability}
    if (count := outcomes.count) is not None:  # An unseen pair is one row, without its guesses.
        rows = np.flatnonzero((count > 0) | (np.diff(outcomes.pair, prepend=-1) > 0))
        next_state = np.where(count > 0, next_state, mdp.pair_state[outcomes.pair])
        ended = ended & (count > 0)
        weights = {"count": count[rows] if (count % 1).any() else count[rows].astype(np.int64)}
    return {
        **_pair_columns(
            mdp, mdp.pair_state[outcomes.pair[rows]], mdp.pair_action[outcomes.pair[rows]]
        ),
        "next_state": label_column(mdp.states, next_state[rows]),
        **weights,
        **({"terminated": ended[rows]} if ended.any() else {}),
    }


def _features(mdp: MDP) -> dict[str, Any]:
    if taken := [name for name in mdp.feature_names if column_key(name) in ("state", "action")]:
        raise InputError(f"a table cannot hold a feature named {taken[0]!r}: rename it")
    of_state = mdp.arrival_features.copy()
    of_state[mdp.pair_state] = mdp.step_features
    if (of_state[mdp.pair_state] == mdp.step_features).all():
        values, keys = of_state, {"state": label_column(mdp.states, np.arange(mdp.n_states))}
    else:
        ends = np.flatnonzero(mdp.arrival_features.any(axis=1))
        values = np.concatenate([mdp.step_features, mdp.arrival_features[ends]])
        action = np.concatenate([mdp.pair_action, np.full(len(ends), -1)])
        keys = _pair_columns(mdp, np.concatenate([mdp.pair_state, ends]), action)
    columns = dict(zip(mdp.feature_names, (values * mdp.feature_scale).T, strict=True))
    for name, column in columns.items():
        if np.abs(column).max() < 1e15 and np.allclose(column, column.round(), 1e-14, 0):
            columns[name] = column.round().astype(np.int64)
    return keys | columns


def _pair_columns(mdp: MDP, state: Ints, action: Ints) -> dict[str, Any]:
    return {"state": label_column(mdp.states, state), "action": label_column(mdp.actions, action)}
