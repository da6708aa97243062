"""How well `rank` finds spoilt episodes, beside a plain outlier rule, and how many clean it flags.

A fifth of each set of up to 50 episodes is spoilt, all in one way or in all eight. Cells give the
area under the ROC curve for `rank` / for the plain rule on length, jerk, idle share and final pose.

    python benchmarks/ranking/detection.py [--tasks FOLDER] SET ...

A set is `arm` (simulated teleoperation), a task of benchmarks/robots/tasks.py, or the path of a
data set, which may end in `@0-49` to select episodes.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np

import safelfd as sl

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "tests"), str(ROOT / "benchmarks" / "robots")]
import spoilt  # noqa: E402
import tasks  # noqa: E402

SEEDS, EPISODES = range(100, 106), 50


def clean_episodes(name, folder):
    if name == "arm":
        return spoilt.teleoperated(300, np.random.default_rng(100), joints=26, frames=300)
    if name in tasks.TASKS:
        episodes = tasks.load(name, folder)["demos"][0]
    else:
        path, _, chosen = name.partition("@")
        episodes = sl.read_episodes(path, episodes=chosen or None)
    return [(episode.states, episode.actions) for episode in episodes]


def trial(clean, kinds, share, seed):
    """The ranked episodes in the set's order, each one's kind, and the plain rule's scores."""
    rng = np.random.default_rng(seed)
    subset = [clean[i] for i in rng.permutation(len(clean))[:EPISODES]]
    episodes, labels = spoilt.spoil(subset, kinds, rng, share)
    ranked = sorted(sl.rank(episodes).episodes, key=lambda e: e.episode)
    return ranked, labels != "", spoilt.plain_rule(episodes), episodes


def row(clean):
    cells, caught = [], []
    for kinds in [*([kind] for kind in spoilt.KINDS), list(spoilt.KINDS)]:
        areas = []
        for seed in SEEDS:
            ranked, bad, plain, _ = trial(clean, kinds, 0.2, seed)
            scores = np.array([e.score for e in ranked])
            areas.append([spoilt.auc(s[bad], s[~bad]) for s in (scores, plain)])
            caught.append(np.array([e.outlier for e in ranked])[bad].mean())
        cells.append("{:.3f} / {:.3f}".format(*np.mean(areas, axis=0)))
    sets = [trial(clean, ["frozen"], 0, seed)[-1] for seed in SEEDS]
    flagged = [
        np.mean([len(sl.rank(e, rate).outliers) / len(e) for e in sets]) for rate in (0.01, 0.05)
    ]
    return [*cells, f"{np.mean(caught):.0%}", "{:.1%} / {:.1%}".format(*flagged)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--tasks", help="The folder in which simulated episodes are kept.")
    parser.add_argument("sets", nargs="+")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*images and videos")
    header = ["Set", *spoilt.KINDS, "mixed", "Spoilt flagged", "Clean flagged at 1% / 5%"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for name in arguments.sets:
        cells = row(clean_episodes(name, arguments.tasks))
        print("|", " | ".join([Path(name).name, *cells]), "|", flush=True)
