"""One map with many goals, as in route choice, where every trip has its own destination.

The map is an `MDP` whose `goals` name sets of states. The problem for one goal differs from it in
three ways. The goal's states are terminal. An action after which the goal cannot be reached is
unavailable, so that a dead end is not a cheap way to finish. Starts are those of the map from which
the goal can be reached.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints, Label, first, offsets_of
from safelfd.model.labels import Labels
from safelfd.model.loops import can_stop, steps_to
from safelfd.model.mdp import MDP

#: The attributes in which a goal's problem differs from its map.
_DERIVED = {
    *("_keys", "pair_state", "pair_action", "offsets", "terminal", "outcomes", "transitions"),
    *("start", "step_features", "arrival_features", "features"),
    *("standard_errors", "error_skewness", "deviations", "sharing"),
}


class GoalMDP(MDP):
    """The problem of reaching one goal, from `map.goal(name)`. It is used like any other `MDP`.

    It stores only what it removes from the map. Its arrays are worked out when they are asked for,
    and kept for the last few goals, so many goals take little more memory than one.

    Attributes:
        map: the problem with all the goals.
        name: the goal's name.
        ends: the indices of its states.
    """

    def __init__(self, whole: MDP, name: str) -> None:
        self.map, self.name, self.goals = whole, name, {}
        self.ends = whole.goals[name]
        there = np.isin(np.arange(whole.n_states), self.ends)
        stops, source = can_stop(whole), whole.pair_state
        lost = np.isinf(steps_to(whole, there, np.zeros_like(stops)))
        hopeless = (whole.transitions @ ~lost == 0) & ~stops
        removed = there[source] | (hopeless & ~lost[source])
        if whole.loops:
            removed |= lost[source]
            trapped = lost & ~whole.terminal
            if (pair := first(~removed & (whole.transitions @ trapped > 0))) is not None:
                raise InputError(
                    f"{whole.describe_pair(pair)} may lead where goal {name!r} cannot be reached, "
                    "which with discount 1 has no finite cost: set a horizon or a discount below 1"
                )
        self._removed, self._no_starts = np.flatnonzero(removed), np.flatnonzero(lost | there)
        if not whole.start[~(lost | there)].any():
            raise InputError(f"no start state leads to goal {name!r}: add one, or remove the goal")

    def __getattr__(self, name: str) -> Any:
        if "map" not in vars(self):  # While it is being copied or unpickled.
            raise AttributeError(name)
        return _arrays(self)[name] if name in _DERIVED else getattr(self.map, name)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, goal {self.name!r})"

    by_state = property(MDP.by_state.func)  # type: ignore[attr-defined]

    @property
    def kept(self) -> Bools:
        """Which of the map's pairs this problem has."""
        return np.bincount(self._removed, minlength=self.map.n_pairs) == 0

    def replace(self, **changes: Any) -> MDP:
        """This goal's problem on the map with those changes."""
        return self.map.replace(**{"prior": self.prior} | changes).goal(self.name)

    def pairs_of(self, pairs: Ints) -> Ints:
        """This problem's number for each of the map's pairs, or −1 where it is unavailable."""
        shifted = pairs - np.searchsorted(self._removed, pairs)
        return np.where(np.isin(pairs, self._removed), -1, shifted)


@lru_cache(maxsize=4)
def _arrays(goal: GoalMDP) -> dict[str, Any]:
    whole, kept = goal.map, goal.kept
    rows, source = np.flatnonzero(kept[whole.outcomes.pair]), whole.pair_state[kept]
    columns = {k: v[rows] for k, v in vars(whole.outcomes).items() if isinstance(v, np.ndarray)}
    columns["pair"] = (np.cumsum(kept) - 1)[columns["pair"]]
    outcomes, offsets = replace(whole.outcomes, **columns), offsets_of(source, whole.n_states)
    transitions, step = outcomes.matrix(len(source), whole.n_states), whole.step_features[kept]
    start, arrival = whole.start.copy(), whole.arrival_features.copy()
    start[goal._no_starts] = 0
    entered = goal.ends[~whole.terminal[goal.ends]]
    arrival[entered] = whole.step_features[whole.offsets[entered]] * _of_state_alone(whole)
    return {
        "_keys": whole._keys[kept],
        "pair_state": source,
        "pair_action": whole.pair_action[kept],
        "offsets": offsets,
        "terminal": np.diff(offsets) == 0,
        "outcomes": outcomes,
        "transitions": transitions,
        "start": start / start.sum(),
        "step_features": step,
        "arrival_features": arrival,
        "features": step + whole.discount * (transitions @ arrival),
        "standard_errors": None if whole.standard_errors is None else whole.standard_errors[kept],
        "error_skewness": None if whole.error_skewness is None else whole.error_skewness[kept],
        "deviations": None if whole.deviations is None else whole.deviations[rows],
        "sharing": whole.sharing and replace(whole.sharing, counts=whole.sharing.counts[rows]),
    }


@lru_cache(maxsize=1)
def _of_state_alone(whole: MDP) -> Bools:
    """The features that no choice of action changes. A goal's count once, on arrival."""
    step: Floats = whole.step_features
    return (step == step[whole.offsets[whole.pair_state]]).all(axis=0)


def goal_states(
    goals: Mapping[Any, Label | Iterable[Label]] | Iterable[Label], states: Labels
) -> dict[str, Ints]:
    """Each goal's state indices, from `{name: state or states}` or from states that name goals."""
    if isinstance(goals, str):
        goals = [goals]
    named = goals if isinstance(goals, Mapping) else {state: [state] for state in goals}
    found = {}
    for name, given in named.items():
        one = str(given) in states.positions or isinstance(given, str)
        listed: list[Any] = [given] if one or not isinstance(given, Iterable) else list(given)
        if not listed:
            raise InputError(f"goal {name!r} has no states: give it at least one")
        found[str(name)] = np.unique([states.position(state, "goal state") for state in listed])
    return found


def goal_problem(whole: MDP, name: Label) -> GoalMDP:
    """`whole.goal(name)`, which is the same object every time."""
    if not whole.goals:
        raise InputError(f"there is no goal {name!r}: this problem lists no `goals`")
    made: dict[str, Any] = whole._goal_problems
    if (key := str(name)) not in made:
        Labels(whole.goals).position(name, "goal")
        made.setdefault(key, GoalMDP(whole, key))
    return made[key]


def one_task(mdp: MDP) -> MDP:
    """The problem itself, unless it is a map with many goals, which has no one policy."""
    if mdp.goals:
        raise InputError(
            f"this problem has goals ({Labels(mdp.goals).preview()}), and each has its own "
            "policy: choose one with --goal NAME, or in Python with problem.goal(name)"
        )
    return mdp
