"""Grid worlds: drawn as letters, or random as in Brown and Niekum's experiments."""

from collections.abc import Mapping, Sequence

import numpy as np

from safelfd.errors import InputError
from safelfd.model.mdp import MDP, GridMap
from safelfd.model.rows import TransitionRows
from safelfd.runtime import Seed

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_SIDES = [[0, 2, 3], [1, 2, 3], [2, 0, 1], [3, 0, 1]]  # Each move, then its two slips.
_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"


def grid_world(
    rows: Sequence[str],
    legend: Mapping[str, str | Mapping[str, float]],
    discount: float,
    horizon: int | None = None,
    *,
    starts: str | Sequence[int] | None = None,
    terminal: str | Sequence[int] = "",
    walls: str = "#",
    slip: float = 0.0,
) -> MDP:
    """A grid drawn as rows of letters. A state's label is its cell number, row · width + column.

    Args:
        rows: the map, with one letter for each cell.
        legend: each letter's feature, or its `{feature: value}`.
        discount: from 0 to 1.
        horizon: the most steps in an episode, if there is a limit.
        starts: letters or cell numbers. By default any cell that is not terminal starts.
        terminal: letters or cell numbers that end an episode.
        walls: letters that cannot be entered. Walls and edges leave the agent where it is.
        slip: the chance of moving to each side of the intended direction.

    Returns:
        A problem with the actions up, down, left and right.

    Raises:
        InputError: if the rows differ in length, or a letter is in neither legend nor walls.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "time", "G": "goal"}, 0.5, starts=[0], terminal="G")
        >>> mdp.n_states, mdp.feature_names
        (3, ('time', 'goal'))
    """
    if not rows or not rows[0]:
        raise InputError("the map is empty: draw one letter for each cell")
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise InputError(f"map row {number} has {len(row)} cells but row 1 has {len(rows[0])}")
        if unknown := set(row) - set(legend) - set(walls):
            raise InputError(
                f"map row {number} has {min(unknown)!r}: add it to the legend or walls"
            )
    if not 0 <= slip <= 0.5:
        raise InputError(f"slip is {slip}: give the chance to each side, from 0 to 0.5")
    letters = np.array([list(row) for row in rows])
    is_open = ~np.isin(letters, list(walls))
    cells, letter = np.argwhere(is_open), letters[is_open]
    labels, size = np.flatnonzero(is_open), len(cells)

    def marked(choice: str | Sequence[int], name: str) -> np.ndarray:
        among = letter if isinstance(choice, str) else labels
        if absent := [mark for mark in choice if mark not in among]:
            raise InputError(f"{name} has {absent[0]!r}, which is no open cell of the map")
        return np.isin(among, np.array(list(choice)))

    ends = marked(terminal, "terminal")
    start = ~ends if starts is None else marked(starts, "starts")
    index = np.full(np.add(letters.shape, 2), -1)
    index[1:-1, 1:-1][is_open] = np.arange(size)
    target = np.stack([index[tuple((cells + 1 + move).T)] for move in MOVES.values()], axis=1)
    next_state = np.where(target < 0, np.arange(size)[:, None], target)[:, _SIDES].ravel()
    state, action = np.divmod(np.arange(size * 12) // 3, 4)
    chance = np.tile([1 - 2 * slip, slip, slip], size * 4)
    values = {key: {v: 1.0} if isinstance(v, str) else v for key, v in legend.items()}
    names = list(dict.fromkeys(name for entry in values.values() for name in entry))
    used, kind = np.unique(letter, return_inverse=True)
    features = np.array([[values[key].get(name, 0.0) for name in names] for key in used])
    return MDP(
        TransitionRows(state, action, next_state, chance, np.zeros(size * 12, bool), size, 4),
        features[kind],
        start / max(start.sum(), 1),
        discount,
        horizon,
        terminal=labels[ends].tolist(),
        states=labels,
        actions=MOVES,
        feature_names=names,
        grid=GridMap(tuple(rows), tuple((row, column) for row, column in cells.tolist())),
    )


def random_grid(
    size: int = 9,
    features: int = 8,
    discount: float = 0.9,
    horizon: int | None = None,
    *,
    slip: float = 0.15,
    terminal: Sequence[int] = (),
    rng: Seed = None,
) -> MDP:
    """A square of random one-hot terrains with nine spread starts. The defaults are the paper's.

    Args:
        size: the cells along a side.
        features: the number of terrains, named a, b, c and so on.
        discount: from 0 to 1.
        horizon: the most steps in an episode, if there is a limit.
        slip: the chance of moving to each side of the intended direction.
        terminal: cell numbers that end an episode.
        rng: a seed or generator.

    Returns:
        A problem like those of `grid_world`.

    Raises:
        InputError: for more than 62 terrains.

    Examples:
        >>> import safelfd as sl
        >>> sl.random_grid(rng=0).n_states
        81
    """
    if not 1 <= features <= len(_LETTERS):
        raise InputError(f"a random grid has from 1 to {len(_LETTERS)} terrains, not {features}")
    terrain = np.random.default_rng(rng).choice(list(_LETTERS[:features]), size=(size, size))
    lines = np.unique([size // 6, size // 2, size - 1 - size // 6])
    starts = [
        cell for cell in (lines[:, None] * size + lines).ravel().tolist() if cell not in terminal
    ]
    rows, legend = list(map("".join, terrain)), {letter: letter for letter in _LETTERS[:features]}
    return grid_world(rows, legend, discount, horizon, starts=starts, terminal=terminal, slip=slip)
