"""An MDP as the columns and settings that `problem_tables` reads back."""

from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.problem_tables import ERRORS, KEYS, SKEWNESS
from safelfd.io.spelling import column_key, lookalikes, vocabulary
from safelfd.io.tables import label_column
from safelfd.model.arrays import Floats, Ints, Label
from safelfd.model.mdp import MDP
from safelfd.model.sampling_error import Sharing


def mdp_tables(mdp: MDP) -> dict[str, dict[str, Any]]:
    """The columns of each table, with features in the user's own units."""
    starts = np.flatnonzero(mdp.start)
    start = {"state": label_column(mdp.states, starts), "probability": mdp.start[starts]}
    tables = {"transitions": _transitions(mdp), "features": _features(mdp), "start": start}
    if mdp.standard_errors is not None and mdp.error_skewness is not None:
        columns = np.hstack([mdp.standard_errors * mdp.feature_scale, mdp.error_skewness]).T
        names = [*mdp.feature_names, *map(SKEWNESS.format, mdp.feature_names)]
        tables[ERRORS] = _pair_columns(mdp, mdp.pair_state, mdp.pair_action) | {
            name: column for name, column in zip(names, columns, strict=True) if column.any()
        }
    return tables


def error_settings(mdp: MDP) -> dict[str, Any]:
    """The problem file's keys for the sampling errors that no table holds."""
    settings: dict[str, Any] = {"start_count": mdp.start_count} if mdp.start_count else {}
    if mdp.standard_errors is not None and mdp.error_correlation is not None:
        noisy, names = np.flatnonzero(mdp.standard_errors.any(axis=0)), mdp.feature_names
        if len(noisy) > 1:
            settings["error_correlation"] = {
                names[i]: {names[j]: float(mdp.error_correlation[i, j]) for j in noisy if j > i}
                for i in noisy[:-1]
            }
    return settings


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


def _transitions(mdp: MDP) -> dict[str, Any]:
    outcomes, rows = mdp.outcomes, np.arange(len(mdp.outcomes.pair))
    next_state, ended = outcomes.next_state, outcomes.terminated
    weights: dict[str, Any] = {"probability": outcomes.probability}
    if (count := outcomes.count) is not None:  # An unseen pair is one row, without its guesses.
        rows = np.flatnonzero((count > 0) | (np.diff(outcomes.pair, prepend=-1) > 0))
        next_state = np.where(count > 0, next_state, mdp.pair_state[outcomes.pair])
        ended, count, weights = ended & (count > 0), count[rows], {}
        if mdp.sharing is not None:
            rows, count, weights = _split_by_source(mdp.sharing, rows, count)
        weights = {"count": _whole_if_exact(count)} | weights
    pair = outcomes.pair[rows]
    return {
        **_pair_columns(mdp, mdp.pair_state[pair], mdp.pair_action[pair]),
        "next_state": label_column(mdp.states, next_state[rows]),
        **weights,
        **({"terminated": ended[rows]} if ended.any() else {}),
    }


def _split_by_source(
    sharing: Sharing, rows: Ints, count: Floats
) -> tuple[Ints, Floats, dict[str, Any]]:
    """A row for each outcome's own count, and one for each source that it shares."""
    shared, part = sharing.counts.tocoo(), sharing.counts.sum(axis=1)[rows]
    own = (part == 0) | ~np.isclose(count, part)
    rows = np.concatenate([rows[own], shared.row])
    order = np.argsort(rows, kind="stable")
    source = np.concatenate([np.full(own.sum(), -1), shared.col])[order]
    seen = pl.Series(_whole_if_exact(sharing.seen)).extend_constant(None, 1).gather(source)
    columns = {"shared": label_column(sharing.labels, source), "shared_count": seen}
    return rows[order], np.concatenate([(count - part)[own], shared.data])[order], columns


def _whole_if_exact(values: Floats) -> Floats | Ints:
    whole = np.abs(values).max() < 1e15 and np.allclose(values, values.round(), 1e-14, 0)
    return values.round().astype(np.int64) if whole else values


def _features(mdp: MDP) -> dict[str, Any]:
    if taken := [name for name in mdp.feature_names if column_key(name) in map(column_key, KEYS)]:
        raise InputError(f"a table cannot hold a feature named {taken[0]!r}: rename it")
    of_state = mdp.arrival_features.copy()
    of_state[mdp.pair_state] = mdp.step_features
    if (of_state[mdp.pair_state] == mdp.step_features).all() and mdp.deviations is None:
        values, keys = of_state, {"state": label_column(mdp.states, np.arange(mdp.n_states))}
    else:
        ends = np.flatnonzero(mdp.arrival_features.any(axis=1))
        deviations = mdp.features[:0] if mdp.deviations is None else mdp.deviations
        moved = np.flatnonzero(deviations.any(axis=1))
        pair = np.concatenate([np.arange(mdp.n_pairs), mdp.outcomes.pair[moved]])
        values = np.concatenate([mdp.step_features, deviations[moved], mdp.arrival_features[ends]])
        action = np.concatenate([mdp.pair_action[pair], np.full(len(ends), -1)])
        keys = _pair_columns(mdp, np.concatenate([mdp.pair_state[pair], ends]), action)
        if len(moved):
            after = np.pad(mdp.outcomes.next_state[moved] + 1, (mdp.n_pairs, len(ends))) - 1
            keys["next_state"] = label_column(mdp.states, after)
    columns = map(_whole_if_exact, (values * mdp.feature_scale).T)
    return keys | dict(zip(mdp.feature_names, columns, strict=True))


def _pair_columns(mdp: MDP, state: Ints, action: Ints) -> dict[str, Any]:
    return {"state": label_column(mdp.states, state), "action": label_column(mdp.actions, action)}
