"""Demonstrations on a map with goals: from one set on the map to one for each goal, and back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from safelfd.errors import InputError, warn
from safelfd.model.arrays import first
from safelfd.model.demos import Demos
from safelfd.model.goals import GoalMDP, goal_problem
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP


def split_goals(problems: MDP | Sequence[MDP], demos: Demos | Sequence[Demos]) -> list[Demos]:
    """The demonstrations, in one set for each task. Each set's `mdp` is its task's problem.

    A problem without goals is one task. A map gives one for each goal that some episode names.
    """
    mdps = list(problems) if isinstance(problems, Sequence) else [problems]
    sets = list(demos) if isinstance(demos, Sequence) else [demos]
    if not mdps or len(mdps) != len(sets):
        raise InputError(
            f"there are {len(mdps)} problems and {len(sets)} sets of demonstrations: give one set "
            "for each problem, and at least one"
        )
    tasks = []
    for mdp, shown in zip(mdps, sets, strict=True):
        mdp.check_same(shown.mdp, "the set of demonstrations")
        if mdp.goals:
            tasks += _by_goal(mdp, shown)
            continue
        if shown.task and len(set(shown.task)) > 1:
            warn("the demonstrations name several tasks but the problem has no goals: pooled them")
        tasks.append(shown if shown.mdp is mdp else replace(shown, mdp=mdp))
    return tasks


def on_map(trips: Sequence[Demos]) -> Demos:
    """Episodes from goals' problems as one set on their map, with the goals as their tasks.

    Args:
        trips: sets of episodes, each in some `problem.goal(name)` of one map.

    Returns:
        The episodes in that order, as `read_demos` would give them from a `task` column.

    Raises:
        InputError: if a set does not belong to a goal of the same map.

    Examples:
        >>> import safelfd as sl
        >>> town = sl.road_network(3, 2, rng=0)
        >>> plans = [sl.soft_policy(town.goal(g), {"minutes": -6}) for g in town.goals]
        >>> sl.on_map([sl.simulate(policy, 1, rng=0) for policy in plans]).task == (*town.goals,)
        True
    """
    sets = []
    for demos in trips:
        if not isinstance(goal := demos.mdp, GoalMDP):
            raise InputError("these episodes belong to no goal: make them in problem.goal(name)")
        pair = np.flatnonzero(goal.kept)[demos.pair]
        sets.append(replace(demos, mdp=goal.map, pair=pair, task=(goal.name,) * len(demos)))
    if not sets:
        raise InputError("there are no episodes: give at least one set")
    return reduce(add, sets)


def _by_goal(whole: MDP, demos: Demos) -> list[Demos]:
    episodes: dict[str, list[int]] = {name: [] for name in whole.goals}
    for number, task in enumerate(demos.task or [None] * len(demos)):
        if task is None or str(task) not in episodes:
            said = "names no task" if task is None else f"has task {task!r}, which is no goal"
            raise InputError(
                f"episode {demos.names[number]!r} {said}: in a `task` column, give each episode "
                f"one of the problem's goals ({Labels(whole.goals).preview()})"
            )
        episodes[str(task)].append(number)
    return [_on(goal_problem(whole, name), demos[own]) for name, own in episodes.items() if own]


def _on(goal: GoalMDP, demos: Demos) -> Demos:
    pair = goal.pairs_of(demos.pair)
    if (i := first(pair < 0)) is not None:
        problem = (
            "is already at that goal: end the episode there"
            if demos.state[i] in goal.ends
            else "leads where that goal cannot be reached: correct the row or the transitions"
        )
        raise InputError(
            f"episode {demos.names[demos.episode[i]]!r} has task {goal.name!r}, but its step "
            f"{demos.step[i]} ({goal.map.describe_pair(demos.pair[i])}) {problem}"
        )
    surely = goal.transitions @ ~goal.terminal == 0
    arrived = np.isin(demos.next_state, goal.ends) | surely[pair]
    return replace(demos, mdp=goal, pair=pair, terminated=demos.terminated | arrived)
