"""Dynamics that states share, because an action adds an increment to the state or resets it.

    increment:  x′ = x + d        reset:  x′ = d        reset to x₀:  x′ = x₀ + d

Here x is the state's numbers, and d has one law for all states, as mileage has in Rust (1987). The
other columns are a context: steps are pooled only among states that agree in them. Whether a step
ends the episode without a next state is never pooled.

Whole numbers get the states that increments could reach, inside the logged range and some way past
it. An edge that steps should have crossed and never did is a wall, such as an empty queue.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from safelfd.errors import InputError
from safelfd.io.logs.increments import Origins, Space
from safelfd.io.logs.moves import Moves
from safelfd.io.spelling import label_key
from safelfd.model.arrays import Label, floats
from safelfd.model.rows import SharedRows, TransitionRows

#: States go on for this share of the logged range. A nearer edge would cap what increments cost.
_MARGIN = 0.25
_MOST_STATES = 100_000


@dataclass(frozen=True)
class SharedDynamics:
    """The actions whose effect is the same in every state.

    Args:
        increments: actions that add a random amount to the state, as driving adds mileage.
        resets: actions after which the state does not depend on what it was. Or
            `{action: value}`: it sets the state to that value (one for each column), and the one
            action of `increments` follows within the step. With None, nothing is assumed to follow.
        along: the state's columns that this is true of. By default, all that hold numbers and
            change within an episode.

    Examples:
        >>> import safelfd as sl
        >>> log = {"episode": [0] * 5, "state": [0, 1, 2, 0, 1], "action": [0, 0, 1, 0, None]}
        >>> model = sl.model_from_log(log, shared=sl.SharedDynamics(increments=0, resets=1))
        >>> model.coverage.unseen_pairs
        0
    """

    increments: Label | Sequence[Label] = ()
    resets: Label | Sequence[Label] | Mapping[Label, float | Sequence[float] | None] = ()
    along: str | Sequence[str] = ()


def reachable_values(moves: Moves, shared: SharedDynamics) -> dict[str, range]:
    """For each shared column of whole numbers that lacks some, the values that need states."""
    if not (adding := _actions(moves, shared.increments)):
        return {}
    space, found = Space(moves, _listed(shared.along)), {}
    steps = np.flatnonzero(np.isin(moves.action, adding) & (space.arrived >= 0))
    walls, states = space.walls(steps), len(moves.states)
    for column, name in enumerate(space.along):
        if name in space.coding.cuts.levels and len(steps):
            logged = np.array(space.coding.cuts.levels[name])
            unit, amount = max(np.gcd.reduce(np.diff(logged)), 1), space.amounts(steps)[:, column]
            margin = unit * int(np.ceil(_MARGIN * np.ptp(logged) / unit))
            low = logged.min() - margin * (amount.min() < 0 and not walls[0, column])
            high = logged.max() + margin * (amount.max() > 0 and not walls[1, column])
            if logged.min() >= 0:
                low = max(low, logged.min() % unit)
            values = range(low, high + 1, unit)
            if len(values) > len(logged) and states * len(values) <= _MOST_STATES * len(logged):
                found[name], states = values, states * len(values) // len(logged)
    return found


def share_moves(rows: TransitionRows, moves: Moves, shared: SharedDynamics) -> TransitionRows:
    """Replace the counts of these actions' pairs with the pooled ones."""
    adding, resets = _actions(moves, shared.increments), _actions(moves, shared.resets)
    if both := set(adding) & set(resets):
        raise InputError(f"action {moves.actions[min(both)]!r} cannot both increment and reset")
    if not adding and not resets:
        if shared.along:
            raise InputError("--along needs an action that shares: name it (--increment, --reset)")
        return rows
    space = Space(moves, _listed(shared.along))
    placed = np.isin(rows.next_state, moves.state_of)
    kept, parts, labels = np.ones(len(placed), dtype=bool), [], []
    seen: list[int] = []
    for origins in _laws(adding, resets, shared, space.along):
        for cells, sources in space.pools(origins):
            total, begin = sum(source.seen for source in sources), len(seen)
            seen += [source.seen for source in sources]
            labels += [f"{moves.actions[min(origins)]}#{i}" for i in range(begin, len(seen))]
            for action, origin in origins.items():
                own = (rows.action == action) & np.isin(rows.state, moves.state_of[cells])
                kept[own & placed] = False
                # Where steps can end, a state's own say how often, and the pool only where to.
                times = np.bincount(rows.state[own], (rows.weight * placed)[own], rows.n_states)
                times = times if (own & ~placed).any() else np.full(rows.n_states, total)
                here = cells[np.isin(moves.state_of[cells], rows.state[own])]
                for number, source in enumerate(sources if len(here) else (), begin):
                    cell, arrived, share = space.arrivals(here, source, origin)
                    state, after = moves.state_of[cell], moves.state_of[arrived]
                    count = source.seen * share * (times[state] / total)
                    parts.append([state, 0 * state + action, after, count, 0 * state + number])
    if not parts:
        raise InputError("the log shows no outcome of the actions that share: log some")
    own_rows = rows.state, rows.action, rows.next_state, rows.weight, np.full(len(kept), -1)
    joined = zip((column[kept] for column in own_rows), *parts, strict=True)
    state, action_of, after, count, source_of = map(np.concatenate, joined)
    return replace(
        rows,
        state=state,
        action=action_of,
        next_state=after,
        weight=count,
        terminated=np.zeros(len(state), dtype=bool),
        shared=SharedRows(source_of, np.array(seen, dtype=float), tuple(labels)),
    )


def _laws(
    adding: list[int], resets: list[int], shared: SharedDynamics, along: list[str]
) -> list[Origins]:
    """For each law of increments, the actions that follow it."""
    values = shared.resets.values() if isinstance(shared.resets, Mapping) else [None] * len(resets)
    laws: list[Origins] = [{action: None} for action in adding]
    for action, value in zip(resets, values, strict=True):
        if value is None:
            laws.append({action: np.zeros(len(along))})
            continue
        origin = floats(value, "the value of a reset").ravel()
        if len(adding) != 1 or len(origin) != len(along):
            raise InputError(
                f"a reset to a value needs a number for each of {', '.join(along)}, and "
                "exactly one action whose increment follows (--increment)"
            )
        laws[0][action] = origin
    return laws


def _actions(moves: Moves, given: object) -> list[int]:
    known = moves.actions
    spelt = {label_key(text).lower(): text for text in known.positions}
    texts = (
        t if t in known.positions else spelt.get(label_key(t).lower(), t) for t in _listed(given)
    )
    found = [known.position(text, "action") for text in texts]
    if len(set(found)) < len(found):
        raise InputError("an action is named twice among the increments or resets: name it once")
    return found


def _listed(given: object) -> list[str]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(one) for one in given] if several else [str(given)]  # type: ignore[attr-defined]
