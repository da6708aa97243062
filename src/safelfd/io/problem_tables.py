"""An MDP from its transitions, features and start tables."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError, LocatedError, naming, warn
from safelfd.io.settings import NUMBER, Settings
from safelfd.io.tables import InputTable, read_table
from safelfd.model.arrays import Floats, Ints, Label, first
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.model.rows import FeatureRows, SharedRows, TransitionRows
from safelfd.model.sampling_error import SamplingError

TABLES = "transitions", "features", "start"
#: The table that only a problem with estimated features has.
ERRORS = "standard_errors"
SKEWNESS = "skewness of {}"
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
        if SKEWNESS.format(name) in table:
            skewness[:, column] = table.numbers(SKEWNESS.format(name))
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
