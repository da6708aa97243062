"""An MDP from its transitions, features and start tables, and back."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError, LocatedError, naming, warn
from safelfd.io.settings import NUMBER, Settings
from safelfd.io.spelling import column_key, lookalikes, vocabulary
from safelfd.io.tables import InputTable, label_column, read_table
from safelfd.model.arrays import Floats, Ints, Label, first
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.model.rows import FeatureRows, SharedRows, TransitionRows
from safelfd.model.sampling_error import SamplingError, Sharing

TABLES = "transitions", "features", "start"
#: The table that only a problem with estimated features has.
ERRORS = "standard_errors"
_SKEWNESS = "skewness of {}"
#: The columns of the features table that are no features.
KEYS = "state", "action", "next_state"


def mdp_from_tables(
    settings: Settings, paths: Mapping[str, Path], discount: float, horizon: int | None
) -> MDP:
    """Read and check the tables."""
    moves = read_table(paths["transitions"], KEYS, ("probability", "count", "terminated"))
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
    sampling_error = _sampling_error(settings, paths.get(ERRORS), states, actions, names)
    for read in moves, begin:
        read.note_unused(evidence=False)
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
            sampling_error=sampling_error,
        )
    except LocatedError as fault:
        if (row := first((rows.state == fault.state) & (rows.action == fault.action))) is not None:
            raise moves.error(row, str(fault)) from None
        raise InputError(f"{paths[fault.part]}: {fault}") from None
    except InputError as error:
        raise settings.error(error) from None


def mdp_tables(mdp: MDP) -> dict[str, dict[str, Any]]:
    """The columns of each table, with features in the user's own units."""
    starts = np.flatnonzero(mdp.start)
    start = {"state": label_column(mdp.states, starts), "probability": mdp.start[starts]}
    tables = {"transitions": _transitions(mdp), "features": _features(mdp), "start": start}
    if mdp.standard_errors is not None and mdp.error_skewness is not None:
        columns = np.hstack([mdp.standard_errors * mdp.feature_scale, mdp.error_skewness]).T
        names = [*mdp.feature_names, *map(_SKEWNESS.format, mdp.feature_names)]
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


def _listed(settings: Settings, key: str) -> Labels:
    labels = settings.items(key, str, int)
    with naming(settings.path):
        return Labels.checked(labels, len(labels), key.removesuffix("s"))


def _transition_rows(table: InputTable, states: Labels, actions: Labels) -> TransitionRows:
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
    shared = _shared_rows(table) if counted and "shared" in table else None
    return TransitionRows(state, action, next_state, weight, ended, *sizes, counted, shared)


def _shared_rows(table: InputTable) -> SharedRows:
    source, labels = table.distinct("shared")
    count, seen = table.numbers("shared_count", source >= 0), np.ones(len(labels) + 1)
    table.refuse((source >= 0) & ~(count > 0), "shared_count", "give a number above 0")
    seen[source] = count
    remedy = "another row with this `shared` label differs; give them one count"
    table.refuse((source >= 0) & (count != seen[source]), "shared_count", remedy)
    return SharedRows(source, seen[:-1], tuple(labels))


def _sampling_error(
    settings: Settings, path: Path | None, states: Labels, actions: Labels, names: list[str]
) -> SamplingError:
    starts = settings.get("start_count", *NUMBER, default=None)
    if starts is not None and not 1 <= starts < np.inf:
        raise settings.error(f"start_count is {starts}: give the number of episodes, at least 1")
    if path is None:
        return SamplingError(starts=starts)
    table = read_table(path, ("state", "action"))
    state, action = table.indices("state", states), table.indices("action", actions)
    table.refuse_repeats(state * len(actions) + action, "state and action")
    errors, skewness = np.zeros((2, len(table), len(names)))
    for column, name in enumerate(names):
        if name in table:
            errors[:, column] = table.numbers(name)
            table.refuse(errors[:, column] < 0, name, "give a standard error, 0 or more")
        if _SKEWNESS.format(name) in table:
            skewness[:, column] = table.numbers(_SKEWNESS.format(name))
    table.note_unused(evidence=False)
    rows = FeatureRows(state, action, errors)
    return SamplingError(rows, skewness, _correlation(settings, names), starts)


def _correlation(settings: Settings, names: list[str]) -> Floats:
    """A feature that the user took out of the features table is passed over."""
    matrix, given = np.eye(len(names)), settings.table("error_correlation")
    for i, name in enumerate(names):
        for j, other in enumerate(names):
            if other in (row := given.table(name)):
                matrix[i, j] = matrix[j, i] = row.get(other, *NUMBER)
    if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] < -1e-6:
        raise settings.error("error_correlation is no correlation matrix: correct or remove it")
    return matrix


def _feature_rows(
    table: InputTable, states: Labels, actions: Labels
) -> tuple[FeatureRows, list[str]]:
    def is_text(name: str) -> bool:
        return table[name].dtype == pl.String and bool(np.isnan(table.parsed(name)).all())

    if texts := [name for name in table.others(*KEYS) if is_text(name)]:
        warn(
            f"{table.name}: left out {Labels(map(repr, texts)).preview()}, for having no numbers. "
            "A feature with named values needs a column of 0 and 1 for each"
        )
    if not (names := table.others(*KEYS, *texts)):
        raise InputError(f"{table.name} has no features: add a column of numbers for each")
    state = table.indices("state", states)
    action, after = (
        table.indices(key, labels, optional=True) if key in table else np.full(len(table), -1)
        for key, labels in (("action", actions), ("next_state", states))
    )
    what = " and ".join(key.replace("_", " ") for key in KEYS if key in table)
    table.refuse_repeats((state * (len(actions) + 1) + action) * (len(states) + 1) + after, what)
    values = np.stack([table.numbers(name) for name in names], axis=1)
    return FeatureRows(state, action, values, after), names


def _check_described(
    moves: InputTable,
    rows: TransitionRows,
    table: InputTable,
    features: FeatureRows,
    states: Sequence[Label],
    actions: Sequence[Label],
) -> None:
    """Whatever collects features needs a row of them. This also catches a misspelt next state."""
    assert features.next_state is not None

    def key(state: Ints, action: Any, after: Any) -> Any:
        return (state * (len(actions) + 1) + action) * (len(states) + 1) + after

    given = key(features.state, features.action, features.next_state)
    has_row = rows.weight == 0 if (features.next_state >= 0).all() else np.zeros(len(moves), bool)
    for action, after in product((-1, rows.action), (-1, rows.next_state)):
        has_row |= np.isin(key(rows.state, action, after), given)
    own = (features.action < 0) & (features.next_state < 0)
    described = np.isin(np.arange(len(states)), features.state[own])
    if (row := first(~has_row)) is not None:
        step = "" if own.all() else f", action {actions[rows.action[row]]!r}"
        if (features.next_state >= 0).any():
            step += f", next state {states[rows.next_state[row]]!r}"
        raise InputError(
            f"{table.name} has no row for state {states[rows.state[row]]!r}{step} "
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
