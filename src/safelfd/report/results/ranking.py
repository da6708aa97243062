"""The findings of `rank`."""

import json
import shlex
from collections.abc import Iterator, Sequence
from functools import partial

from safelfd.curate.ranking import RankedEpisode, Ranking
from safelfd.model.arrays import Label
from safelfd.report.document import Block, Command, Figure, Findings, Section, Table, counted
from safelfd.report.episode_plots import draw_episode, draw_scores
from safelfd.report.results import Given, findings_of

#: How many of the worst episodes are listed at least, and plotted at least and at most.
_LISTED, _PLOTTED, _MOST_PLOTTED = 10, 4, 12
_MOST_LISTED = 200


@findings_of.register
def ranking_findings(found: Ranking, given: Given, keep: float = 1) -> Findings:
    """`keep` is the share of each task that the commands to copy keep, at most."""
    data, outliers, kept = found.data, found.outliers, found.best(keep)
    dropped = sorted(set(data.ids) - set(kept), key=lambda label: data.ids.positions[str(label)])
    count = f"{len(outliers):,} of" if outliers else "None of"
    verdict = (
        f"{count} {counted(len(data), 'episode')} "
        f"{'are outliers' if len(outliers) > 1 else 'is an outlier'}, at a nominal false-alarm "
        f"rate of {100 * found.false_alarm_rate:g}%."
    )
    tasks = set(data.tasks or ())
    listed = found.episodes[: min(max(len(outliers) + 3, _LISTED), _MOST_LISTED)]
    summary: list[Block] = [_table(found, listed)]
    if len(tasks) > 1:
        summary.insert(0, f"There are {len(tasks):,} tasks. Each episode is compared with its own.")
    if rest := len(data) - len(listed):
        summary.append(f"The other {rest:,} score lower; --json lists every episode.")
    sections = [
        Section("The worst episodes against the rest", partial(_plots, found)),
        Section("Every episode", lambda: [_table(found, found.episodes, "From worst to best")]),
        Section("How to read this", lambda: [_METHOD]),
    ]
    if found.operators:
        sections.insert(0, Section("Operators", partial(_operators, found), brief=True))
    return Findings(
        "Ranking of demonstrations",
        verdict,
        summary=summary,
        warnings=found.warnings,
        next_step=list(_next_step(found, kept, dropped)),
        sections=sections,
        fields={
            "episodes": found.episodes,
            "outliers": outliers,
            "kept": kept,
            "false_alarm_rate": found.false_alarm_rate,
            "thresholds": [{"task": task, "score": t} for task, t in found.thresholds.items()],
            "operators": found.operators,
            "format": data.format,
        },
    )


_METHOD = (
    "A score is like a z-score: how far the episode is from most episodes of its task, in the "
    "respect in which it is worst. It sees only the recorded numbers, so it misses what only a "
    "camera shows, and a fault that most episodes share. An outlier may be a rare but good way to "
    "do the task: look at it before you drop it."
)


def _table(found: Ranking, episodes: Sequence[RankedEpisode], folded: str = "") -> Table:
    columns: dict[str, list[object]] = {
        "Episode": [str(e.episode) for e in episodes],
        "Score": [f"{e.score:.1f}" for e in episodes],
        "Outlier": ["yes" if e.outlier else "" for e in episodes],
    }
    if found.data.operators:
        columns["Operator"] = [None if e.operator is None else str(e.operator) for e in episodes]
    if len(set(found.data.tasks or ())) > 1:
        columns["Task"] = [None if e.task is None else str(e.task) for e in episodes]
    columns["Reason"] = [e.reason for e in episodes]
    return Table.of(columns, folded)


def _operators(found: Ranking) -> Iterator[Block]:
    rows = [
        (str(o.operator), o.episodes, o.outliers, f"{o.skill:.2f}", f"{o.low:.2f} to {o.high:.2f}")
        for o in found.operators
    ]
    yield Table(("Operator", "Episodes", "Outliers", "Skill", "95% interval"), rows)
    yield "Skill is how often their episode is better than another operator's; 0.5 is average."


def _plots(found: Ranking) -> Iterator[Block]:
    threshold, *others = found.thresholds.values()
    scores = partial(draw_scores, found.episodes, None if others else threshold)
    yield Figure("Every episode's score.", scores)
    for ranked in found.episodes[: min(max(len(found.outliers), _PLOTTED), _MOST_PLOTTED)]:
        caption = f"Episode {ranked.episode}{'' if ranked.outlier else ' (not an outlier)'}"
        yield Figure(f"{caption}: {ranked.reason}.", partial(draw_episode, found, ranked))


def _next_step(found: Ranking, kept: list[Label], dropped: list[Label]) -> Iterator[Block]:
    """The ids as each project's own tools take them. Nothing here is run."""
    data = found.data
    if not dropped:
        if any(operator.high < 0.5 for operator in found.operators):
            yield "Skill differs between operators. For the ids of the best half, add --keep 0.5."
        return
    drop, keep = json.dumps(dropped, default=str), json.dumps(kept, default=str)
    without = f"without {'it' if len(dropped) == 1 else f'these {len(dropped):,}'}"
    if data.format == "lerobot":
        yield f"The data set was not changed. To train {without}, give lerobot-train:"
        yield Command(f'--dataset.episodes="{keep}"')
        yield "Or, for a smaller copy, give lerobot-edit-dataset a --new_repo_id and:"
        yield Command(f'--operation.type delete_episodes --operation.episode_indices "{drop}"')
    elif data.format == "robomimic":
        yield f"The file was not changed. To train {without}, add a mask (hdf5_filter_key):"
        yield Command("from robomimic.utils.file_utils import create_hdf5_filter_key")
        yield Command(f'create_hdf5_filter_key({json.dumps(data.source)}, {keep}, "kept")')
    elif data.format == "minari":
        yield f"The data set was not changed. To open it {without}:"
        yield Command(f"dataset.filter_episodes(lambda episode: episode.id not in {drop})")
    yield f"To run assess, model or rank {without}, add:"
    yield Command(shlex.join(["--exclude", ",".join(map(str, dropped))]))
