"""A log's rows as moves between the problem's states, and the counts of those moves."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from safelfd.errors import InputError
from safelfd.io.coding import LogMapping
from safelfd.io.logs.cells import Resolution, encode
from safelfd.io.logs.steps import Steps
from safelfd.io.spelling import label_key, vocabulary
from safelfd.model.arrays import Bools, Floats, Ints, Label, first
from safelfd.model.labels import Labels
from safelfd.model.rows import TransitionRows

MAX_PAIRS = 5_000_000


@dataclass(frozen=True, eq=False)
class Measurements:
    """Each row's raw numbers in the columns that were cut, where it has a cell for them."""

    state: Floats
    action: Floats
    next_state: Floats


@dataclass(frozen=True, eq=False)
class Moves:
    """Each row's state, action and next state, by index; −1 where it has none.

    An episode that ends in a state where others go on moves to an added terminal state, `end`.
    `state_of[c]` is the state of the mapping's cell c, and `action_of` likewise. `starts` counts
    the episodes that began in each state.
    """

    mapping: LogMapping
    states: Labels
    actions: Labels
    state_of: Ints
    action_of: Ints
    state: Ints
    action: Ints
    next_state: Ints
    terminal: Bools
    measurements: Measurements
    starts: Ints

    @property
    def acts(self) -> Bools:
        return self.action >= 0

    @property
    def key(self) -> Ints:
        """state · actions + action, for the rows that act."""
        return (self.state * len(self.actions) + self.action)[self.acts]


def find_moves(
    steps: Steps, of_states: Resolution, of_actions: Resolution, terminal: Iterable[Label] | bool
) -> Moves:
    """Code the rows, and tell episodes that ended from those that were cut short."""
    table, columns, last = steps.table, steps.columns, steps.last
    groups = [columns.state, columns.next_state] if columns.next_state else [columns.state]
    never = np.zeros(len(table), dtype=bool)
    optional = [never, ~never][: len(groups)]
    coding, (cell, *stated), (numbers, *following) = encode(table, groups, optional, of_states)
    choices, (choice,), (amounts,) = encode(table, [columns.action], [last], of_actions)
    for column in choices.cuts.levels:
        table.refuse_lookalikes(column)
    arrived = np.where(steps.follows, np.roll(cell, -1), -1)
    after = np.roll(numbers, -1, axis=0)
    if stated:
        after = np.where(stated[0][:, None] >= 0, following[0], after)
        wrong = (arrived >= 0) & (stated[0] >= 0) & (stated[0] != arrived)
        remedy = "the episode's next row is elsewhere: correct it, or name the step column (--step)"
        table.refuse(wrong, columns.next_state[0], remedy)
        arrived = np.maximum(arrived, stated[0])
    ending = np.zeros(len(coding.labels) + 1, dtype=bool)  # The extra entry is for cell −1.
    for label in () if isinstance(terminal, bool) else terminal:
        text = str(label) if str(label) in coding.labels.positions else label_key(str(label))
        ending[coding.labels.position(text, "terminal state")] = True
    choice[ending[cell]] = -1
    acts = choice >= 0
    final = acts & (last | ~np.roll(acts, -1))
    ended = ending[arrived] | (final & (terminal is True))
    if columns.terminated:
        said = table.flags(columns.terminated)
        ended |= said | (np.roll(said & ~acts, -1) & steps.follows)
    if (row := first(~last & np.roll(acts, -1) & (ended | ~acts))) is not None:
        raise table.error(row, "the episode ends here but has more actions: split it in two")
    ended &= acts
    ending[arrived[ended]] = True
    ending[np.concatenate([cell[acts], arrived[acts & ~ended], [-1]])] = False
    lost = ended & ~ending[arrived]
    end = next(n for n in ("end" + "_" * i for i in range(99)) if n not in coding.labels.positions)
    states, state_of = _ordered(coding.labels, end if lost.any() else None)
    actions, action_of = _ordered(choices.labels, None)
    next_state = np.where(acts & (arrived >= 0), state_of[arrived], -1)
    is_terminal = np.ones(len(states), dtype=bool)
    is_terminal[state_of] = ending[:-1]
    if lost.any():
        next_state[lost] = states.positions[end]
    action, mapping = np.where(acts, action_of[choice], -1), LogMapping(coding, choices)
    return Moves(
        mapping,
        states,
        actions,
        state_of,
        action_of,
        state_of[cell],
        action,
        next_state,
        is_terminal,
        Measurements(numbers, amounts, after),
        np.bincount(state_of[cell[(steps.step == 0) & acts]], minlength=len(states)),
    )


def count_moves(moves: Moves, only_seen: bool) -> TransitionRows:
    """One row for each distinct move, and one of count 0 for each pair with no known outcome."""
    n_states, n_actions, key = len(moves.states), len(moves.actions), moves.key
    is_open = ~moves.terminal
    if only_seen:  # A state where episodes were only cut short must not become terminal.
        is_open[moves.state[moves.acts]] = False
    if is_open.sum() * n_actions > MAX_PAIRS:
        raise InputError(
            f"{n_states:,} states and {n_actions:,} actions are past the limit of {MAX_PAIRS:,} "
            "pairs: use fewer (--bins, --clusters), or only the pairs that were seen (--only-seen)"
        )
    arrived = moves.next_state[moves.acts]
    seen, count = np.unique((key * n_states + arrived)[arrived >= 0], return_counts=True)
    if not len(seen):
        raise InputError(
            "the log shows no step's outcome: give episodes of several rows, or the next state"
        )
    seen, next_state = np.divmod(seen, n_states)
    available = (np.flatnonzero(is_open)[:, None] * n_actions + np.arange(n_actions)).ravel()
    unseen = np.setdiff1d(np.concatenate([available, key[arrived < 0]]), seen)
    state, action = np.divmod(np.concatenate([seen, unseen]), n_actions)
    next_state = np.concatenate([next_state, unseen // n_actions])
    weight, ended = np.pad(count.astype(np.float64), (0, len(unseen))), np.zeros(len(state), bool)
    return TransitionRows(state, action, next_state, weight, ended, n_states, n_actions, True)


def _ordered(labels: Labels, extra: str | None) -> tuple[Labels, Ints]:
    """The labels in the order in which a written problem is read, and where each one went."""
    ordered = Labels(vocabulary([*labels.positions, *([extra] if extra else [])]))
    place = {label_key(text): index for text, index in ordered.positions.items()}
    return ordered, np.array([place[label_key(text)] for text in labels.positions])
