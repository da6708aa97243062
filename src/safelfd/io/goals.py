"""The `goals` of a problem file: a list of states, a table of names, or the name of a file."""

from pathlib import Path
from typing import Any

from safelfd.io.settings import Settings
from safelfd.io.tables import read_table
from safelfd.model.arrays import Label
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP


def parse_goals(settings: Settings, states: Labels) -> dict[Label, list[Label]]:
    """Each goal's states, by its name; none if the file has no `goals`."""
    if "goals" not in settings:
        return {}
    goals: dict[Label, list[Label]] = {}
    if files := goal_files(settings):
        table = read_table(files[0], ("state",), ("task",))
        column = "task" if "task" in table else "state"
        if column == "task":
            table.refuse_lookalikes(column)
        names = table.labels(column)
        for name, state in zip(
            table.indices(column, names), table.indices("state", states), strict=True
        ):
            goals.setdefault(names[name], []).append(states[state])
        table.note_unused()
    elif isinstance(settings.get("goals", list, dict, str), dict):
        named = settings.table("goals")
        goals = {name: named.items(name, str, int) for name in named.values}
    else:
        goals = {state: [state] for state in settings.items("goals", str, int)}
    if not goals:
        raise settings.error("goals is empty: name at least one, or leave the key out")
    return goals


def goal_files(settings: Settings) -> list[Path]:
    """The table of goals, if the problem file names one."""
    name = settings.values.get("goals")
    return [settings.path.parent / name] if isinstance(name, str) else []


def goal_settings(mdp: MDP) -> dict[str, Any]:
    """The inverse of `parse_goals`: the `goals` key of a problem file, if it needs one."""
    labels = [label if type(label) is int else str(label) for label in mdp.states]
    goals = {name: [labels[state] for state in states] for name, states in mdp.goals.items()}
    if all([name] == list(map(str, states)) for name, states in goals.items()):
        return {"goals": [states[0] for states in goals.values()]} if goals else {}
    return {"goals": goals}
