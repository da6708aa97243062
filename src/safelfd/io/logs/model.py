"""A problem and its demonstrations from one table of logged steps."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from safelfd.errors import InputError
from safelfd.io.coding import LogMapping
from safelfd.io.columns import COUNTS
from safelfd.io.forks import fork_safe
from safelfd.io.logs.cells import Bins, Resolution
from safelfd.io.logs.coverage import LogCoverage, measure_coverage
from safelfd.io.logs.errors import with_errors
from safelfd.io.logs.features import LogFeatures
from safelfd.io.logs.moves import Moves, count_moves, find_moves
from safelfd.io.logs.raw_steps import sample_cells
from safelfd.io.logs.sharing import SharedDynamics, reachable_values, share_moves
from safelfd.io.logs.steps import LogColumns, Steps, read_steps
from safelfd.io.spelling import column_key, lookalikes
from safelfd.io.tables import Source
from safelfd.model.arrays import Bools, Label, offsets_of, ranges
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP, checked_time
from safelfd.model.steps import StepRows
from safelfd.runtime import Seed, resolve_seed

#: The demonstrations of a longer log would be past the limit on a table's cells.
MAX_ROWS = 12_000_000
_ACTION_CELLS = 7
#: A discount that leaves less than this of an average episode's last step gets a remark.
_UNSEEN_END = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class LogModel:
    """A problem whose transitions are counts, from `model_from_log`.

    Attributes:
        mdp: the problem.
        demos: the log's steps, as demonstrations in it.
        mapping: from raw observations to its states, and between raw actions and its actions.
        coverage: what the log shows and what it does not.
        columns: the columns that it was built from, spelt as in the log.

    Examples:
        >>> import safelfd as sl
        >>> log = {"episode": [0, 0, 0], "state": ["dry", "wet", "dry"], "action": [0, 1, None]}
        >>> sl.model_from_log(log).coverage.unseen_pairs
        2
    """

    mdp: MDP
    demos: Demos
    mapping: LogMapping
    coverage: LogCoverage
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
            self._look_ahead(),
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

    def _look_ahead(self) -> str:
        discount, horizon = self.mdp.discount, self.mdp.horizon
        length = self.coverage.steps / self.coverage.episodes
        line = f"Discount {discount:g}" + (f", horizon {horizon}." if horizon else ".")
        if discount ** min(length, horizon or length) < _UNSEEN_END and length > 1:
            line += (
                f" It looks about {1 / (1 - discount):,.0f} steps ahead, and an episode has "
                f"{length:,.0f} on average, so a bound hardly sees what happens late. If that "
                "matters, raise --discount."
            )
        return line


@fork_safe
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
        log: one row a step. A `count` column repeats episodes or loose steps, and a
            `demonstrator` column goes on to the demonstrations.
        columns: which columns hold what; by default those with the roles' own names.
        discount: in (0, 1].
        horizon: the number of decisions, or None for no limit.
        bins: for a state or action column, a number of quantile bins, the edges between bins, or
            "all" to keep each value; one number cuts every state column that holds numbers.
            Measurements that have no bins are cut at a resolution that suits the log's length.
        clusters: cluster the state's numeric columns that have no bins, by k-means.
        action_clusters: likewise for the action's.
        terminal: labels of states that end an episode, or True if every episode ended by itself.
        only_seen: an action that the log never shows in a state is unavailable there. Otherwise
            it is available with count 0, and its outcome is unknown.
        shared: the actions that add an increment to the state or reset it, in every state alike.
        rng: the seed of the clusters, and of the raw steps that are kept to test the cells on.

    Returns:
        The problem, its demonstrations, the mapping and the coverage.

    Raises:
        InputError: naming the row or the option, and the remedy; or past 12,000,000 rows.

    Examples:
        >>> import safelfd as sl
        >>> log = {"episode": [0] * 4, "wear": [0.1, 0.4, 0.9, 0.2], "action": [0, 0, 1, 0]}
        >>> sl.model_from_log(log, sl.LogColumns(state="wear"), bins=2).mdp
        MDP(2 states, 2 actions, 2 features, discount 0.95)
    """
    discount, horizon = checked_time(discount, horizon)
    steps, seed = _weighted_steps(log, columns or LogColumns()), resolve_seed(rng)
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
    of_log = LogFeatures(steps, moves, keys, discount)
    values, features = of_log.collect()
    pooled = np.zeros(0, dtype=int) if rows.shared is None else rows.shared.source >= 0
    sharing = np.isin(keys, rows.state[pooled] * rows.n_actions + rows.action[pooled])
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
    outcome = steps.columns.outcome
    failed = steps.table.failed(outcome, steps.episode) if outcome else None
    mdp.cells, mapping = sample_cells(steps, moves, of_log, failed, seed), moves.mapping
    logged, locate = _logged(steps, moves, failed)
    columns = steps.columns
    del steps, moves, features, of_log  # They take as much memory as checking the steps will.
    return LogModel(mdp, Demos.from_rows(mdp, logged, locate), mapping, coverage, columns, seed)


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


def _weighted_steps(log: Source, columns: LogColumns) -> Steps:
    """The log, with each episode or loose step as often as a column of counts says."""
    steps = read_steps(log, columns, keep=(*COUNTS, "demonstrator"))
    table, offsets = steps.table, offsets_of(steps.episode, steps.episode[-1] + 1)
    roles = {name for names in steps.columns.by_role().values() for name in names}
    free = replace(table, frame=table.frame.drop(roles))
    times = free.counts(steps.episode if steps.names else None)
    size = len(table) if times is None else np.diff(offsets) @ times.astype(float)
    if not 0 < size <= MAX_ROWS:
        raise InputError(
            f"{table.name} comes to {size:,.0f} rows: give from 1 to the limit of {MAX_ROWS:,}, "
            "such as a random sample of its episodes"
        )
    if times is None:
        return steps
    source = np.repeat(np.arange(len(times)), times)
    rows = ranges(offsets[source], offsets[source + 1])
    episode = np.repeat(np.arange(len(source)), np.diff(offsets)[source])
    names = steps.names and Labels(range(len(source)))
    return Steps(
        table.take(rows), steps.columns, episode, names, steps.step[rows], steps.follows[rows]
    )


def _logged(
    steps: Steps, moves: Moves, failed: Bools | None
) -> tuple[StepRows, Callable[[int], str]]:
    """The rows that act, and where each one is in the log."""
    table, rows = steps.table, np.flatnonzero(moves.acts)
    people = None
    if "demonstrator" in table and table["demonstrator"].name != steps.columns.episode:
        people = table.episode_labels("demonstrator", steps.episode)
    logged = StepRows(
        moves.state[rows],
        moves.action[rows],
        episode=steps.episode[rows] if steps.names else None,
        step=steps.step[rows] if steps.names else None,
        next_state=moves.next_state[rows],
        failed=None if failed is None else failed[rows],
        names=steps.names,
        demonstrator=people if steps.names or not people else [people[row] for row in rows],
    )
    lines = replace(table, frame=table.frame.clear(), lines=table.lines[rows])
    return logged, lines.locate
