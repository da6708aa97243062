"""A problem and its demonstrations from one table of logged steps."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from safelfd.errors import InputError
from safelfd.io.coding import LogMapping
from safelfd.io.demos import write_demos
from safelfd.io.files import PathLike, atomic, output_folder
from safelfd.io.logs.cells import Bins, Resolution
from safelfd.io.logs.coverage import Coverage, measure_coverage
from safelfd.io.logs.errors import with_errors
from safelfd.io.logs.features import LogFeatures
from safelfd.io.logs.moves import Moves, count_moves, find_moves
from safelfd.io.logs.sharing import SharedDynamics, reachable_values, share_moves
from safelfd.io.logs.steps import LogColumns, Steps, read_steps
from safelfd.io.mappings import write_mapping
from safelfd.io.problems import write_problem
from safelfd.io.spelling import column_key, lookalikes
from safelfd.io.tables import Source
from safelfd.model.arrays import Label
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP, checked_time
from safelfd.model.steps import StepRows
from safelfd.runtime import Seed, resolve_seed

FILES = "problem.toml", "transitions.csv", "features.csv", "start.csv", "demos.csv", "mapping.json"
_ACTION_CELLS = 7


@dataclass(frozen=True, eq=False, repr=False)
class LogModel:
    """A problem whose transitions are counts, with the `columns` that it was built from."""

    mdp: MDP
    demos: Demos
    mapping: LogMapping
    coverage: Coverage
    columns: LogColumns
    seed: int

    def __repr__(self) -> str:
        mdp, columns = self.mdp, self.columns
        chosen = "" if columns.features or columns.indicators else ", by default"
        order = f"by {columns.step}" if columns.step else "as in the log"
        lines = [
            f"States: {mdp.n_states:,}, from {self.mapping.states.cuts}.",
            f"Actions: {mdp.n_actions:,}, from {self.mapping.actions.cuts}.",
            f"Features: {mdp.n_features:,}{chosen} ({Labels(mdp.feature_names).preview()}).",
            f"Discount {mdp.discount:g}" + (f", horizon {mdp.horizon}." if mdp.horizon else "."),
            "The rows are loose steps, so any logged state may start."
            if self.demos.loose
            else f"Each episode's rows are ordered {order}.",
        ]
        lines.append(
            f"Failed, by {columns.outcome}: {len(self.demos.failures):,} of {len(self.demos):,}."
            if columns.outcome
            else "Everything counts as a success. If a column says what failed, use --outcome."
        )
        if twins := lookalikes(map(str, mdp.states)) or lookalikes(mdp.feature_names):
            lines.append(
                f"{twins[0]!r} and {twins[1]!r} count as different. If they are not, spell them "
                "one way in the log."
            )
        if mdp.dropped_features:
            lines.append(f"Left out, being 0 everywhere: {Labels(mdp.dropped_features).preview()}.")
        return "\n".join([*lines, str(self.coverage)])


def model_from_log(
    log: Source,
    columns: LogColumns | None = None,
    *,
    discount: float = 0.95,
    horizon: int | None = None,
    bins: int | Mapping[str, Bins] | None = None,
    clusters: int | None = None,
    action_clusters: int | None = None,
    terminal: Iterable[Label] | bool = (),
    only_seen: bool = False,
    shared: SharedDynamics | None = None,
    rng: Seed = 0,
) -> LogModel:
    """Estimate a problem from a table, a frame, a Minari dataset or imitation's trajectories.

    Args:
        bins: for a state or action column, a number of quantile bins or the edges between bins;
            one number cuts every state column that holds numbers. Measurements that have no bins
            are cut at a resolution that suits the length of the log.
        clusters, action_clusters: cluster the numeric columns that have no bins, by k-means.
        terminal: labels of states that end an episode, or True if every episode ended by itself.
        only_seen: an action that the log never shows in a state is unavailable there. Otherwise
            it is available with count 0, and its outcome is unknown.
        shared: the actions that add an increment to the state or reset it, in every state alike.
    """
    discount, horizon = checked_time(discount, horizon)
    steps, seed = read_steps(log, columns or LogColumns()), resolve_seed(rng)
    cut = _bins_by_column(steps, bins)
    of_states = Resolution(cut, clusters, int(2 * len(steps.table) ** 0.5), seed)
    of_actions = Resolution(cut, action_clusters, _ACTION_CELLS, seed)
    if isinstance(terminal, str) or not isinstance(terminal, Iterable | bool):
        terminal = [terminal]
    terminal = terminal if isinstance(terminal, bool) else list(terminal)
    moves = find_moves(steps, of_states, of_actions, terminal)
    shared = shared or SharedDynamics()
    if reachable := reachable_values(moves, shared):
        moves = find_moves(steps, replace(of_states, values=reachable), of_actions, terminal)
    rows = share_moves(count_moves(moves, only_seen), moves, shared)
    keys = np.unique(rows.state * rows.n_actions + rows.action)
    values, features = LogFeatures(steps, moves, keys, discount).collect()
    pooled = (
        np.zeros(len(rows.state), dtype=bool) if rows.shared is None else rows.shared.source >= 0
    )
    sharing = np.isin(keys, (rows.state * rows.n_actions + rows.action)[pooled])
    values, errors = with_errors(values, features, moves, keys, sharing)
    mdp = MDP(
        rows,
        values,
        moves.starts / moves.starts.sum(),
        discount,
        horizon,
        states=moves.states,
        actions=moves.actions,
        feature_names=[feature.name for feature in features],
        sampling_error=errors,
    )
    averaged = tuple(feature.name for feature in features if feature.logged is not None)
    coverage = measure_coverage(steps, moves, mdp, averaged)
    return LogModel(mdp, _demos(steps, moves, mdp), moves.mapping, coverage, steps.columns, seed)


def write_model(model: LogModel, folder: PathLike, *, overwrite: bool = False) -> Path:
    """Write the problem, `demos.csv` and `mapping.json`, and return the path of `problem.toml`."""
    if not overwrite:
        check_unused(folder)
    with output_folder(folder) as out, ExitStack() as files:
        write_demos(model.demos, files.enter_context(atomic(out / "demos.csv")))
        write_mapping(model.mapping, files.enter_context(atomic(out / "mapping.json")))
        return write_problem(model.mdp, out)


def check_unused(folder: PathLike) -> None:
    """Refuse a folder that has any of a model's files, which the user may have edited."""
    if there := [name for name in FILES if Path(folder, name).exists()]:
        raise InputError(
            f"{folder} already has {there[0]}: choose another folder, or replace it (--overwrite)"
        )


def _bins_by_column(steps: Steps, bins: int | Mapping[str, Bins] | None) -> dict[str, Bins]:
    columns, table = steps.columns, steps.table
    if bins is None:
        return {}
    if not isinstance(bins, Mapping):
        numeric = [c for c in columns.state if np.isfinite(table.parsed(c)).mean() > 0.5]
        return dict.fromkeys(numeric or columns.state, bins)
    known = {column_key(column): column for column in (*columns.state, *columns.action)}
    if unknown := [name for name in bins if column_key(name) not in known]:
        raise InputError(
            f"there are bins for {unknown[0]!r}, which is not part of the state or the action: "
            f"use one of {', '.join(known.values())}"
        )
    return {known[column_key(name)]: value for name, value in bins.items()}


def _demos(steps: Steps, moves: Moves, mdp: MDP) -> Demos:
    table, outcome, rows = steps.table, steps.columns.outcome, np.flatnonzero(moves.acts)
    logged = StepRows(
        moves.state[rows],
        moves.action[rows],
        episode=steps.episode[rows] if steps.names else None,
        step=steps.step[rows] if steps.names else None,
        next_state=moves.next_state[rows],
        failed=table.failed(outcome, steps.episode)[rows] if outcome else None,
        names=steps.names,
    )
    return Demos.from_rows(mdp, logged, lambda row: table.locate(rows[row]))
