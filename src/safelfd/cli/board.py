"""Drawing the state that a run is in."""

import shutil
from collections.abc import Sequence

import numpy as np
from rich.text import Text

from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP, GridMap
from safelfd.report.document import printable
from safelfd.report.maps import near

_COLOURS = "white", "red", "green", "blue", "yellow", "magenta", "cyan"
#: Lines of the terminal that a large grid leaves for the text around it.
_MARGIN = 13


def available(mdp: MDP, state: int) -> dict[str, int]:
    """A state's pairs, by their actions' labels."""
    pairs = range(mdp.offsets[state], mdp.offsets[state + 1])
    return {str(mdp.actions[mdp.pair_action[pair]]): pair for pair in pairs}


def picture(mdp: MDP, path: Sequence[int]) -> Text:
    """The grid with the path so far, or else the last state's label, features and actions."""
    state = path[-1]
    if mdp.grid:
        return _grid(mdp, mdp.grid, path)
    features = _features(mdp, state)
    lines = [f"State {mdp.states[state]}" + (f" ({features})" if features else "")]
    lines.append(f"Actions: {', '.join(available(mdp, state))}")
    return Text("\n".join(map(printable, lines)))


def _features(mdp: MDP, state: int) -> str:
    """Those that the state has whatever the action, in the user's units."""
    rows = mdp.step_features[mdp.offsets[state] : mdp.offsets[state + 1]]
    values = rows[0] * (rows == rows[0]).all(axis=0) if len(rows) else mdp.arrival_features[state]
    values = values * mdp.feature_scale
    return Labels(
        mdp.feature_names[i] + ("" if values[i] == 1 else f" {values[i]:.3g}")
        for i in np.flatnonzero(values)
    ).preview()


def _grid(mdp: MDP, grid: GridMap, path: Sequence[int]) -> Text:
    state_at = {cell: state for state, cell in enumerate(grid.cells)}
    kinds = {grid.rows[row][column]: state for (row, column), state in state_at.items()}
    names = {letter: _features(mdp, state) for letter, state in sorted(kinds.items())}
    spare = [colour for colour in _COLOURS if colour not in names.values()] or _COLOURS
    colours = {
        letter: name if name in _COLOURS else spare[number % len(spare)]
        for number, (letter, name) in enumerate(names.items())
    }
    size, here, visited, text = shutil.get_terminal_size(), grid.cells[path[-1]], set(path), Text()
    for row in near(here[0], len(grid.rows), max(size.lines - _MARGIN, 5)):
        for column in near(here[1], len(grid.rows[0]), max(size.columns // 3, 5)):
            letter, state = grid.rows[row][column], state_at.get((row, column))
            mark = printable(letter)
            if state is None:
                text.append(f" {mark} ", "dim")
            elif state == path[-1]:
                text.append(f"[{mark}]", f"bold reverse {colours[letter]}")
            elif mdp.terminal[state]:
                text.append(f"({mark})", f"bold {colours[letter]}")
            else:
                text.append(f" {mark}{'.' if state in visited else ' '}", colours[letter])
        text.append("\n")
    text.append(
        f"[ ] you, in state {mdp.states[path[-1]]}" + "   ( ) an end" * int(mdp.terminal.any())
    )
    for letter, name in names.items():
        if name != letter:
            text.append(printable(f"   {letter} {name or 'nothing'}"), colours[letter])
    return text
