"""Operators' skill: Mann and Whitney's statistic within tasks, with DeLong's interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from safelfd.model.arrays import Floats, Label


@dataclass(frozen=True)
class Operator:
    """`skill` is how often their episode is better than another operator's of the same task.

    It is 0.5 for an average operator, and from `low` to `high` with 95% confidence.
    """

    operator: Label
    episodes: int
    outliers: int
    skill: float
    low: float
    high: float


def operator_skills(episodes: Sequence[tuple[Label, Label, float, bool]]) -> tuple[Operator, ...]:
    """From each episode's operator, task, score and whether it is an outlier; the worst first."""
    if not episodes:
        return ()
    names, tasks, scores, outliers = zip(*episodes, strict=True)
    _, first, operator = np.unique(list(map(str, names)), return_index=True, return_inverse=True)
    task = np.unique(list(map(str, tasks)), return_inverse=True)[1]
    score, outlier, skills = np.array(scores), np.array(outliers), []
    for number, position in enumerate(first):
        own = operator == number
        shared = [task == t for t in np.intersect1d(task[own], task[~own])]
        if not shared:
            continue
        wins = np.concatenate([_beats(score[t & own], score[t & ~own]) for t in shared])
        losses = np.concatenate([_beats(score[t & ~own], score[t & own]) for t in shared])
        # 1/12 is the variance of one more uniform rank on each side. It keeps the margin above 0.
        variance = sum((x.var() * len(x) + 1 / 12) / len(x) ** 2 for x in (wins, losses))
        margin = stdtrit(min(len(wins), len(losses)), 0.975) * np.sqrt(variance)
        interval = np.clip(wins.mean() + margin * np.array([0, -1, 1]), 0, 1).tolist()
        skills.append(Operator(names[position], int(own.sum()), int(outlier[own].sum()), *interval))
    return tuple(sorted(skills, key=lambda found: found.skill))


def _beats(scores: Floats, others: Floats) -> Floats:
    """For each score, the share of the others that are worse. A tie counts a half."""
    others = np.sort(others)
    better = np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")
    return 1 - better / (2 * len(others))
