"""A set's episodes from worst to best, its outliers, and its operators' skill."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from safelfd.curate.faults import find_faults
from safelfd.curate.motion import measure
from safelfd.curate.operators import Operator, operator_skills
from safelfd.curate.reasons import Reasons
from safelfd.errors import InputError, check_fraction
from safelfd.model.arrays import Label
from safelfd.model.episodes import Episodes

#: It takes two episodes to outvote a third.
MIN_EPISODES = 3
#: With fewer, only a gross fault stands out from the spread.
_FEW = 10
#: Outliers are found against a majority. Past this share, one may not be left.
_MANY = 0.25


@dataclass(frozen=True)
class RankedEpisode:
    """One episode's place.

    Attributes:
        episode: its id in the data set.
        score: how far it is from the rest in its worst respect, like a z-score. More is worse.
        reason: what is worst about it.
        outlier: whether the score passes its task's threshold, as that of a failure always does.
        fault: the kind of the reason, such as "freeze", or None if nothing is unusual.
        column, frame: where the fault shows best, if it does.
        task, operator: as the data set names them.
    """

    episode: Label
    score: float
    reason: str
    outlier: bool = False
    fault: str | None = None
    column: str | None = None
    frame: int | None = None
    task: Label | None = None
    operator: Label | None = None


@dataclass(frozen=True, eq=False)
class Ranking:
    """What `rank` returns.

    Attributes:
        episodes: a `RankedEpisode` for each, the worst first.
        operators: an `Operator` for each, the least skilled first, if there are several.
        false_alarm_rate: the intended chance that a clean episode is an outlier.
        thresholds: the score above which an episode is an outlier, for each task that was ranked.
        warnings: why the ranking may miss something.
        data: the episodes that were ranked. `data.select(kept)` leaves out the outliers.
    """

    episodes: tuple[RankedEpisode, ...]
    operators: tuple[Operator, ...]
    false_alarm_rate: float
    thresholds: dict[Label | None, float]
    warnings: tuple[str, ...]
    data: Episodes

    @property
    def outliers(self) -> list[Label]:
        """The outliers' ids, in the data set's order."""
        return self._ids(True)

    @property
    def kept(self) -> list[Label]:
        """The other ids, in the data set's order."""
        return self._ids(False)

    def best(self, share: float) -> list[Label]:
        """The ids of at most this share of each task, the best and no outliers, in their order.

        Use it where skill varies so widely that the worst episodes are no outliers.
        """
        if not 0 < share <= 1:
            raise InputError(f"the share to keep is {share}: give a number above 0 and at most 1")
        room = Counter(ranked.task for ranked in self.episodes)
        room = Counter({task: max(round(share * count), 1) for task, count in room.items()})
        chosen = set()
        for ranked in reversed(self.episodes):
            room[ranked.task] -= 1
            if room[ranked.task] >= 0 and not ranked.outlier:
                chosen.add(ranked.episode)
        return [label for label in self.data.ids if label in chosen]

    def __repr__(self) -> str:
        lines = [f"  {e.episode}: {e.reason}" for e in self.episodes[:10] if e.outlier]
        head = f"Ranking({len(self.episodes):,} episodes, {len(self.outliers):,} outliers)"
        return "\n".join([head, *lines, *["  ..."] * (len(self.outliers) > len(lines))])

    def _ids(self, outlier: bool) -> list[Label]:
        chosen = {ranked.episode for ranked in self.episodes if ranked.outlier == outlier}
        return [label for label in self.data.ids if label in chosen]


def rank(
    episodes: Episodes, false_alarm_rate: float = 0.01, *, rng: np.random.Generator | int = 0
) -> Ranking:
    """Order demonstrations from worst to best, by how they depart from most of their task's.

    It needs no labels, and works while up to about a quarter of the episodes are bad. Episodes
    that are labelled failures come first, and nothing is compared with them.

    Args:
        episodes: from `read_episodes` or `Episodes.from_arrays`.
        false_alarm_rate: the intended chance that a clean episode is called an outlier.
        rng: a seed or generator for the random basis.

    Returns:
        Each episode's score and reason, the outliers, and each operator's skill.

    Raises:
        InputError: if no task has three episodes, or no column ever changes.

    Examples:
        >>> import numpy as np
        >>> import safelfd as sl
        >>> paths = [np.sin(np.linspace(0, 3, frames)) for frames in range(90, 110)]
        >>> paths[7][30:] = paths[7][30]
        >>> sl.rank(sl.Episodes.from_arrays(paths, paths))
        Ranking(20 episodes, 1 outliers)
          7: froze at frame 30, to its end
    """
    if not isinstance(episodes, Episodes):
        raise InputError(f"rank takes Episodes, not a {type(episodes).__name__}: use read_episodes")
    check_fraction("the false-alarm rate", false_alarm_rate)
    tasks = episodes.tasks or (None,) * len(episodes)
    groups: dict[Label | None, list[int]] = {}
    for position, task in enumerate(tasks):
        groups.setdefault(task, []).append(position)
    if max(map(len, groups.values())) < MIN_EPISODES:
        remedy = "record more" if len(groups) == 1 else "pool its tasks with --task all"
        raise InputError(
            f"{episodes.source} has no {MIN_EPISODES} episodes of one task to compare: {remedy}"
        )
    found: dict[int, RankedEpisode] = {}
    generator, thresholds, warnings = np.random.default_rng(rng), {}, []
    for task, positions in groups.items():
        own = episodes if len(groups) == 1 else episodes.take(positions)
        if len(own) < MIN_EPISODES:
            ranked = [RankedEpisode(i, 0.0, "not compared: too few of its task") for i in own.ids]
            ranked = _failures_first(ranked, own, 0.0)
        else:
            ranked, thresholds[task] = _rank_task(own, false_alarm_rate, generator)
            warnings += _warnings(own, ranked, "" if len(groups) == 1 else f"Task {task!r}. ")
        found |= dict(zip(positions, ranked, strict=True))
    if alone := sum(len(own) for task, own in groups.items() if task not in thresholds):
        warnings.append(
            f"{alone:,} of the episodes were not compared, as their tasks have fewer than "
            f"{MIN_EPISODES} each. If the tasks are alike, pool them with --task all."
        )
    operators = episodes.operators or (None,) * len(episodes)
    ranked = [replace(found[i], task=tasks[i], operator=operators[i]) for i in range(len(tasks))]
    ranked.sort(key=lambda episode: -episode.score)
    known = [e for e in ranked if e.task in thresholds and e.operator is not None]
    skills = operator_skills([(e.operator, e.task, e.score, e.outlier) for e in known])
    return Ranking(tuple(ranked), skills, false_alarm_rate, thresholds, tuple(warnings), episodes)


def _rank_task(
    episodes: Episodes, false_alarm_rate: float, rng: np.random.Generator
) -> tuple[list[RankedEpisode], float]:
    motion, eligible = measure(episodes), ~episodes.failed
    faults = find_faults(motion, eligible | (eligible.sum() < MIN_EPISODES), rng)
    reasons, threshold = Reasons(motion, faults), faults.threshold(false_alarm_rate)
    ranked = []
    for i, (label, score) in enumerate(zip(episodes.ids, faults.overall.tolist(), strict=True)):
        fault, text, column, frame = reasons.of(i)
        ranked.append(RankedEpisode(label, score, text, score > threshold, fault, column, frame))
    return _failures_first(ranked, episodes, threshold), threshold


def _failures_first(
    ranked: list[RankedEpisode], episodes: Episodes, threshold: float
) -> list[RankedEpisode]:
    """Failures as outliers, with scores above the others'. If all failed, none stands out."""
    if episodes.failed.all():
        return ranked
    lift = max(threshold, *(episode.score for episode in ranked)) + 1
    return [
        replace(
            e,
            score=lift + e.score,
            reason="labelled a failure" + (f"; {e.reason}" if e.fault else ""),
            outlier=True,
            fault="failure",
        )
        if failed
        else e
        for e, failed in zip(ranked, episodes.failed, strict=True)
    ]


def _warnings(episodes: Episodes, ranked: list[RankedEpisode], prefix: str) -> list[str]:
    found = []
    if episodes.failed.all():
        found.append("Every episode is labelled a failure, so the labels were not used.")
    if len(episodes) < _FEW:
        found.append(f"With only {len(episodes)} episodes, a fault must be gross to be an outlier.")
    elif sum(e.outlier and e.fault != "failure" for e in ranked) > _MANY * (~episodes.failed).sum():
        found.append(
            f"More than {_MANY:.0%} of the episodes are outliers. The set may mix tasks or "
            "set-ups, and some bad episodes may pass as usual: look at them before dropping any."
        )
    return [prefix + warning for warning in found]
