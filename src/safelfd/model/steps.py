"""Checking logged steps against an MDP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from safelfd.errors import InputError, warn
from safelfd.model.arrays import Bools, Ints, Label, find, first
from safelfd.model.mdp import MDP

Columns = tuple[Ints, Ints, Ints, Ints, Bools, Bools]
_NO_STEPS = "there are no demonstrated steps: give at least one state and action"


@dataclass(frozen=True, eq=False)
class StepRows:
    """Logged steps by index, in any order when they have `step`.

    Action −1 marks an episode's last state, and next state −1 one that was not recorded. Without
    `action` the dynamics tell it, and without `episode` the rows are loose pairs. `terminated` is
    what the log says of each row. `names`, `demonstrator` and `task` are by episode.
    """

    state: Ints
    action: Ints | None
    episode: Ints | None = None
    step: Ints | None = None
    next_state: Ints | None = None
    failed: Bools | None = None
    names: Sequence[Label] | None = None
    demonstrator: Sequence[Label] | None = None
    task: Sequence[Label] | None = None
    terminated: Bools | None = None


def checked_steps(mdp: MDP, rows: StepRows, locate: Callable[[int], str]) -> tuple[Columns, Ints]:
    """The columns of `Demos`, and the episodes that have an action."""
    size = len(rows.state)
    if not size:
        raise InputError(_NO_STEPS)
    if mdp.horizon and rows.episode is None and rows.step is None:
        raise InputError(
            "with a horizon the best action depends on the step, which loose pairs do not give: "
            "add a step or an episode column"
        )
    episode = np.arange(size) if rows.episode is None else rows.episode
    order = np.lexsort((episode,) if rows.step is None else (rows.step, episode))
    episode, state = episode[order], rows.state[order]
    action = np.full(size, -1) if rows.action is None else rows.action[order]
    same = np.append(episode[1:] == episode[:-1], False)  # The next row is in this episode.
    step = (
        np.arange(size) - np.searchsorted(episode, episode)
        if rows.step is None
        else rows.step[order]
    )
    failed = np.zeros(size, dtype=bool) if rows.failed is None else rows.failed[order]
    stated = np.full(size, -1) if rows.next_state is None else rows.next_state[order]

    def refuse(wrong: Bools, problem: str) -> None:
        if (i := first(wrong)) is not None:
            labels = {"state": mdp.states[state[i]], "action": mdp.actions[action[i]]}
            details = problem.format(step=step[i], next=mdp.states[next_state[i]], **labels)
            raise InputError(f"{locate(int(order[i]))}: {details}")

    adjacent = same & (np.roll(step, -1) == step + 1)
    next_state = np.where(stated >= 0, stated, np.where(adjacent, np.roll(state, -1), -1))
    if rows.action is None:
        action, unsure = _implied_actions(mdp, state, next_state)
        move = "from state {state!r} to {next!r}"
        refuse(unsure, f"several actions can lead {move}: add a column 'action' to say which")
        refuse((action < 0) & (next_state >= 0), f"no action leads {move}: correct the path")
    if not (acts := action >= 0).any():
        raise InputError(_NO_STEPS)
    pair = mdp.pair_index(state, action)
    refuse(step < 0, "step {step} is negative: count steps from 0")
    refuse(
        np.roll(same & (np.roll(step, -1) == step), 1),
        "step {step} appears twice in its episode: keep one",
    )
    refuse(
        np.roll(same & (np.roll(failed, -1) != failed), 1),
        "the outcome changes within an episode: give all of its rows the same one",
    )
    refuse(
        ~acts & ((same & (rows.action is not None)) | (rows.episode is None)),
        "the action is missing: only an episode's last row may hold a state alone",
    )
    refuse(
        acts & mdp.terminal[state],
        "state {state!r} is terminal, so there is no action {action!r}: leave the action empty",
    )
    refuse(
        acts & (pair < 0),
        "action {action!r} is unavailable in state {state!r}: correct the row or the transitions",
    )
    refuse(
        acts & (step >= (mdp.horizon or np.inf)),
        f"step {{step}} is past the horizon of {mdp.horizon} decisions: count steps from 0, or "
        "raise the horizon",
    )
    refuse(
        adjacent & (next_state != np.roll(state, -1)),
        "next state {next!r} is not the state of the following step: correct one of them",
    )
    goes_on, ends = _possible(mdp, pair, next_state)
    if not mdp.estimated:  # Counts do not make what they have not seen impossible.
        refuse(
            acts & ~goes_on & ~ends,
            "the model gives action {action!r} no chance of leading from state {state!r} to "
            "{next!r}: correct the row or the transitions",
        )
        refuse(
            acts & ~goes_on & same & np.roll(acts, -1),
            "the episode goes on after action {action!r} in state {state!r}, which ends it in the "
            "model: start a new episode there, or correct the transitions",
        )
    final = acts & ~(same & (np.roll(acts, -1) | ~adjacent))
    terminated = ends & ~goes_on & final
    if rows.terminated is not None:
        said = rows.terminated[order]
        throughout = (np.bincount(episode, acts & ~said) == 0)[episode]  # A flag for the episode.
        refuse(
            said & acts & ~final & ~throughout,
            "terminated is true but the episode goes on: start a new episode after it",
        )
        said = final & (said | (adjacent & np.roll(said, -1)))
        terminated |= said & ends
        if (i := first(said & ~ends)) is not None:
            warn(
                f"{locate(int(order[i]))}: terminated is true where the problem goes on, so such "
                f"episodes ({(said & ~ends).sum():,}) count as cut short: if they did end, make "
                "the last state or transition terminal in the problem"
            )
    kept, episode = np.unique(episode[acts], return_inverse=True)
    return (
        episode,
        step[acts],
        pair[acts],
        next_state[acts],
        terminated[acts],
        failed[acts],
    ), kept


def _implied_actions(mdp: MDP, state: Ints, next_state: Ints) -> tuple[Ints, Bools]:
    """The action behind each move or −1, and where actions that differ could have made it.

    Actions with the same outcomes and features, as against two walls, are one choice.
    """
    outcomes = mdp.outcomes
    rows = np.flatnonzero(outcomes.probability if outcomes.count is None else outcomes.count)
    pair = outcomes.pair[rows]
    moves = mdp.pair_state[pair] * mdp.n_states + outcomes.next_state[rows]
    keys, earliest, move = np.unique(moves, return_index=True, return_inverse=True)
    chosen = pair[earliest]
    found = np.where(next_state < 0, -1, find(keys, state * mdp.n_states + next_state))
    rival = np.flatnonzero(np.isin(move, found) & (pair != chosen[move]))
    one, other = pair[rival], chosen[move[rival]]
    differs = abs(mdp.transitions[one] - mdp.transitions[other]).sum(axis=1) > 1e-12
    differs |= ~np.isclose(mdp.features[one], mdp.features[other], rtol=0, atol=1e-12).all(axis=1)
    action = np.where(found < 0, -1, mdp.pair_action[chosen[found]])
    return action, np.isin(found, move[rival[differs]])


def _possible(mdp: MDP, pair: Ints, next_state: Ints) -> tuple[Bools, Bools]:
    """Whether the model lets each step go on, and whether it lets it end the episode."""
    outcomes, ending = mdp.outcomes, mdp.outcome_ends
    keys = outcomes.pair * mdp.n_states + outcomes.next_state
    wanted = pair * mdp.n_states + next_state

    def has(kind: Bools) -> Bools:
        if not kind.any():
            return np.zeros(len(pair), dtype=bool)
        at_all = np.bincount(outcomes.pair[kind], minlength=mdp.n_pairs) > 0
        return np.where(next_state < 0, at_all[pair], find(keys[kind], wanted) >= 0)

    return has(~ending), has(ending)
