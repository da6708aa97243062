"""A log's columns as features of states and of pairs, including the pairs that it never shows.

A column that the state settles, or the action, has that value for every pair. Any other is the
mean over a pair's rows, and for an unseen pair its state's mean plus its action's mean excess. Such
a mean has a standard error. The part of its spread that goes with the next state is kept apart, as
a feature of the transition, because its error is that of the counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.coding import Coding
from safelfd.io.logs.cells import is_identifier
from safelfd.io.logs.moves import Moves
from safelfd.io.logs.steps import Steps
from safelfd.model.arrays import Floats, Ints, find
from safelfd.model.discretise import group_means
from safelfd.model.mdp import MAX_CELLS
from safelfd.model.rows import FeatureRows

MAX_INDICATORS = 200
#: By default, an action of more whole numbers than this is an amount, unless they are ids.
_MANY_AMOUNTS = 100
#: Words in at most this share of a column of numbers are taken for slips.
_STRAY = 0.01


@dataclass(frozen=True, eq=False)
class Feature:
    """A value for each pair, then for each terminal state.

    Where those are estimates, `logged` has the value of each row that acts.
    """

    name: str
    values: Floats
    logged: Floats | None = None


class LogFeatures:
    """The features of a log, for the pairs `keys` (state · actions + action)."""

    def __init__(self, steps: Steps, moves: Moves, keys: Ints, discount: float) -> None:
        self.steps, self.moves, self.keys, self.discount = steps, moves, keys, discount
        self.found: dict[str, Feature] = {}
        self.pair, ends = find(keys, moves.key), np.flatnonzero(moves.terminal)
        self.state = np.concatenate([keys // len(moves.actions), ends])
        self.action = np.concatenate([keys % len(moves.actions), np.full(len(ends), -1)])

    def collect(self) -> tuple[FeatureRows, list[Feature]]:
        """The named features or, if none is named, those of the state and the action."""
        columns, found = self.steps.columns, self.found
        asked = [(c, False) for c in columns.features] + [(c, True) for c in columns.indicators]
        for feature in (f for one in asked for f in self._of(*one)) if asked else self._defaults():
            found[feature.name] = feature
            if len(found) * len(self.state) > MAX_CELLS // 4:
                raise InputError(
                    f"{len(self.keys):,} pairs with {len(found):,} features or more are past the "
                    f"limit of {MAX_CELLS // 4:,} numbers: use fewer features or states"
                )
        if not found:
            raise InputError("the state and the action never change: name a feature (--features)")
        values = np.stack([feature.values for feature in found.values()], axis=1)
        return FeatureRows(self.state, self.action, values), list(found.values())

    def _defaults(self) -> Iterator[Feature]:
        moves, counts_steps = self.moves, False
        for column in moves.mapping.states.cuts.columns:
            labels = moves.mapping.states.cuts.levels.get(column)
            named = labels is not None and (is_identifier(column) or type(labels[0]) is not int)
            if not is_identifier(column):
                self._refuse_stray_words(column)
            counts_steps |= named
            yield from self._of(column, named)
        # Costs are relative to the commonest action: a constant would only dilute the prior.
        usual = np.bincount(moves.action[moves.acts]).argmax()
        columns = moves.mapping.actions.cuts.columns
        levels = moves.mapping.actions.cuts.levels
        amounts = len(moves.actions) > _MANY_AMOUNTS and all(
            type(labels[0]) is int and not is_identifier(c) for c, labels in levels.items()
        )
        if amounts or (len(moves.actions) > 12 and moves.mapping.actions.cuts.measured):
            yield from (feature for column in columns for feature in self._of(column, False))
        elif len(moves.actions) > MAX_INDICATORS:
            raise _too_many("the action", len(moves.actions))
        elif moves.actions == (0, 1) and columns[0].lower() != "action":
            yield from self._of(columns[0], False)
        else:
            for action, label in enumerate(moves.actions):
                name = str(label) if set("#|") & set(str(label)) else f"{columns[0]}={label}"
                if action != usual:
                    yield Feature(name, (self.action == action).astype(np.float64))
        if moves.terminal.any() and not counts_steps:  # Whether ending early is good or bad.
            yield Feature("each_step", (self.action >= 0).astype(np.float64))

    def _of(self, column: str, indicators: bool) -> Iterator[Feature]:
        moves, table = self.moves, self.steps.table
        for coding, place, index in (
            (moves.mapping.states, moves.state_of, self.state),
            (moves.mapping.actions, moves.action_of, self.action),
        ):
            if column in coding.cuts.columns:
                if not indicators:
                    self._refuse_stray_words(column)
                for name, of_cell in _cell_values(coding, column, indicators):
                    values = np.zeros(len(place) + 1)  # 0 for the added end, and for no action.
                    values[place] = of_cell
                    yield Feature(name, values[index])
                return
        if (
            not indicators
            and 2 * np.isfinite(table.parsed(column)).sum() >= (~table.blank(column)).sum()
        ):
            yield self._averaged(column, table.numbers(column, moves.acts))
            return
        labels = table.labels(column)
        if len(labels) > MAX_INDICATORS:
            raise _too_many(column, len(labels))
        level = table.indices(column, labels, optional=True)
        for number, label in enumerate(labels):
            yield self._averaged(f"{column}={label}", 1.0 * (level == number))

    def _refuse_stray_words(self, column: str) -> None:
        """One slip of the keyboard must not turn an amount into an indicator for each value."""
        table, acts = self.steps.table, self.moves.acts
        if table[column].dtype == pl.String:
            words = np.isnan(table.parsed(column)) & acts
            if words.sum() <= max(1, _STRAY * acts.sum()) < acts.sum() / 2:
                remedy = "give a number or, if these are names, ask for --indicators"
                table.refuse(words, column, remedy)

    def _averaged(self, name: str, logged: Floats) -> Feature:
        moves, acts = self.moves, self.moves.acts
        n_states, size = len(moves.states), len(self.keys)
        given = ~np.isnan(logged)
        at_end = ~acts & given & moves.terminal[moves.state]
        of_end = np.nan_to_num(group_means(moves.state[at_end], logged[at_end], n_states))
        # The added end has no features, so what was logged on reaching it goes to the last step.
        added = ~np.isin(np.arange(n_states), moves.state_of)
        arrives = (moves.next_state >= 0) & added[moves.next_state] & self.steps.follows
        extra = np.where(arrives, self.discount * np.nan_to_num(np.roll(logged, -1)), 0)
        state, action, values = moves.state[acts], moves.action[acts], (logged + extra)[acts]
        of_state = group_means(moves.state[given], logged[given], n_states)
        of_state[state] = group_means(state, values, n_states)[state]
        of_state[np.isnan(of_state)] = values.mean()
        of_action = np.nan_to_num(group_means(action, values, len(moves.actions)))
        if (of_action[action] == values).all():
            guess = of_action[self.action[:size]]
        else:
            excess = group_means(action, values - of_state[state], len(moves.actions))
            guess = of_state[self.state[:size]] + np.nan_to_num(excess)[self.action[:size]]
            guess = guess.clip(min(values.min(), of_state.min()), max(values.max(), of_state.max()))
        pair = self.pair
        mean = group_means(pair, values, size)
        of_pair = np.where(np.isnan(mean), guess, mean)
        # A column is exact if the state, the action or, with none unseen, the pair settles it.
        repeated = len(values) > np.isfinite(mean).sum()
        by_action = (of_action[action] == values).all() and len(values) > len(moves.actions)
        by_state = (of_state[state] == values).all() and len(values) > len(np.unique(state))
        by_pair = repeated and (mean[pair] == values).all() and np.isfinite(mean).all()
        exact = by_action or by_state or by_pair
        together = np.concatenate([of_pair, of_end[self.state[size:]]])
        return Feature(feature_name(name), together, None if exact else values)


def _cell_values(coding: Coding, column: str, indicators: bool) -> Iterator[tuple[str, Floats]]:
    cuts = coding.cuts
    if column in cuts.measured and not indicators:
        yield feature_name(column), coding.typical[:, cuts.measured.index(column)]
        return
    parts = [*cuts.levels, *cuts.edges]
    level = coding.cells[:, parts.index(column) if column in parts else -1]
    labels = cuts.levels.get(column)
    if labels and not indicators and type(labels[0]) is int:
        yield feature_name(column), np.array(labels, dtype=np.float64)[level]
        return
    if len(seen := np.unique(level)) > MAX_INDICATORS:
        raise _too_many(column, len(seen))
    stem = column if column in parts else "cluster"
    for number in seen:
        yield f"{stem}={labels[number]}" if labels else f"{stem}#{number}", 1.0 * (level == number)


def feature_name(column: str) -> str:
    """`state`, `action` and `next_state` are the keys of the features table."""
    return f"{column}_value" if column.lower() in ("state", "action", "next_state") else column


def _too_many(column: str, count: int) -> InputError:
    return InputError(
        f"{column} has {count:,} values, past the limit of {MAX_INDICATORS} indicator features: "
        "name columns of numbers that the reward depends on (--features)"
    )
