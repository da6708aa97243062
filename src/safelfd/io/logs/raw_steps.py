"""Keeping a sample of a log's raw steps beside the problem that was cut from it."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from safelfd.io.coding import Coding, LogMapping, positions
from safelfd.io.forks import fork_safe
from safelfd.io.logs.features import LogFeatures, feature_name
from safelfd.io.logs.moves import Moves
from safelfd.io.logs.steps import Steps
from safelfd.io.mappings import read_mapping
from safelfd.io.tables import InputTable, label_column, read_table
from safelfd.model.arrays import Bools, Floats, Ints, offsets_of, ranges
from safelfd.model.discretise import nearest
from safelfd.model.mdp import MDP
from safelfd.model.raw_steps import RawSteps

_MOST_STEPS, _MOST_NUMBERS = 30_000, 1_000_000
#: Long episodes are cut short, so that the sample holds this many.
_FEWEST_EPISODES = 10
#: In standard deviations, how far apart different contexts lie.
_APART = 1e3


@dataclass(frozen=True, eq=False)
class Cells:
    """An MDP's `cells`: its mapping and raw steps, or their files, which are read when needed."""

    given_mapping: LogMapping | Path
    given_steps: dict[str, object] | Path

    @cached_property
    def mapping(self) -> LogMapping:
        given = self.given_mapping
        return read_mapping(given) if isinstance(given, Path) else given

    @property
    def table(self) -> InputTable:
        return read_table(self.given_steps, ("episode", "step", "state", "action", "next_state"))

    @fork_safe
    def raw_steps(self, mdp: MDP) -> RawSteps:
        """The steps, in this problem's indices."""
        states, actions, table = self.mapping.states, self.mapping.actions, self.table
        state_of = positions(states.labels, mdp.states, "state")
        action_cell = positions(mdp.actions, actions.labels, "action")
        state, action = table.indices("state", mdp.states), table.indices("action", mdp.actions)
        arrived = table.indices("next_state", mdp.states, optional=True)
        context = np.full(mdp.n_states + 1, -1)
        context[state_of], choices = (
            c.contexts(slice(len(c.cuts.levels))) for c in (states, actions)
        )
        choices = choices[action_cell]

        def numbers(stem: str, coding: Coding, needed: bool = True) -> Floats:
            columns = [table.numbers(f"{stem}_{i}", needed) for i in range(coding.typical.shape[1])]
            return np.reshape(columns, (-1, len(table))).T

        # A feature that the user has edited since is taken as the problem gives it.
        features = np.full((len(table), mdp.n_features), np.nan)
        pair = mdp.pair_index(state, action)
        for column, name in enumerate(mdp.feature_names):
            if f"raw {name}" in table.frame.columns:
                scale = mdp.feature_scale[column]
                raw, mean = (table.numbers(f"{kind} {name}") / scale for kind in ("raw", "mean"))
                if np.allclose(mean, mdp.step_features[pair, column]):
                    features[:, column] = raw
        return RawSteps(
            table.integers("episode"),
            table.integers("step"),
            table.flags("failed"),
            numbers("before", states),
            numbers("after", states, False),
            context[state],
            context[arrived],
            numbers("amount", actions),
            choices[action],
            state,
            action,
            np.where((arrived >= 0) & mdp.terminal[arrived], arrived, -1),
            features,
            actions.typical[action_cell],
            choices,
            partial(_locate, states, state_of, context[state_of], ~mdp.terminal[state_of]),
        )


def sample_cells(
    steps: Steps, moves: Moves, logged: LogFeatures, failed: Bools | None, seed: int
) -> Cells | None:
    """Random whole episodes, unless each cell holds one value and so hides nothing."""
    raw, mapping, acting = moves.measurements, moves.mapping, np.flatnonzero(moves.acts)
    width = 2 * raw.state.shape[1] + raw.action.shape[1]
    if not width:
        return None
    most = min(_MOST_STEPS, _MOST_NUMBERS // (width + 2 * len(logged.found)))
    offsets = offsets_of(steps.episode[acting], steps.episode[-1] + 1)
    order = np.random.default_rng(seed).permutation(len(offsets) - 1)
    lengths = np.minimum(np.diff(offsets)[order], most // min(len(order), _FEWEST_EPISODES))
    kept = np.cumsum(lengths) <= most
    taken = np.sort(ranges(offsets[order[kept]], offsets[order[kept]] + lengths[kept]))
    rows = acting[taken]
    before, amount = raw.state[rows], raw.action[rows]
    pairs = len(np.unique(moves.state[rows] * len(moves.actions) + moves.action[rows]))
    exact = np.column_stack([moves.state[rows], moves.action[rows], before, amount])
    if len(np.unique(exact, axis=0)) == pairs < len(rows):
        return None
    placed = np.isin(moves.next_state[rows], moves.state_of)
    after = np.where(placed[:, None], raw.next_state[rows], np.nan)
    columns: dict[str, object] = {
        "episode": steps.episode[rows],
        "step": steps.step[rows],
        "failed": np.zeros(len(rows), dtype=bool) if failed is None else failed[rows],
        "state": label_column(moves.states, moves.state[rows]).to_list(),
        "action": label_column(moves.actions, moves.action[rows]).to_list(),
        "next_state": label_column(moves.states, moves.next_state[rows]).to_list(),
    }
    for stem, numbers in ("before", before), ("amount", amount), ("after", after):
        columns |= {f"{stem}_{i}": column for i, column in enumerate(numbers.T)}
    cut = [*mapping.states.cuts.measured, *mapping.actions.cuts.measured]
    measured = dict(zip(map(feature_name, cut), (*before.T, *amount.T), strict=True))
    for name, feature in logged.found.items():
        values = measured.get(name) if feature.logged is None else feature.logged[taken]
        if values is not None:
            columns |= {f"raw {name}": values, f"mean {name}": feature.values[logged.pair[taken]]}
    return Cells(mapping, columns)


def _locate(
    coding: Coding, state_of: Ints, context: Ints, acts: Bools, points: Floats, contexts: Ints
) -> Ints:
    """`Coding.locate` for many points, as states. Only a point inside a terminal cell finds it."""
    cuts, like = coding.cuts, np.empty(context.max() + 1, dtype=np.int64)
    like[context] = np.arange(len(context))
    cell = coding.find(cuts.cells([*coding.cells[like[contexts], : len(cuts.levels)].T], points))
    if (outside := cell < 0).any():
        among, scale = np.flatnonzero(acts), np.append(cuts.scale, 1 / _APART)
        centres = np.column_stack([coding.typical, context])[among]
        cell[outside] = among[nearest(np.column_stack([points, contexts])[outside], centres, scale)]
    return state_of[cell]
