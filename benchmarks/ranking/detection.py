"""How well `rank` finds spoilt episodes, beside a plain outlier rule, and how many clean it flags.

A fifth of each set of up to 50 episodes is spoilt, all in one way or in all eight. Cells give the
area under the ROC curve for `rank` / for the plain rule on length, jerk, idle share and final pose.

    python benchmarks/ranking/detection.py [--tasks FOLDER] SET ...

A set is `arm` (simulated teleoperation), a task of benchmarks/robots/tasks.py, or the path of a
data set, which may end in `@0-49` to select episodes. Where true returns are known, the last column
leaves out the episodes in the worst tenth by those, for which an alarm is not false.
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
    """Each episode's states and actions, and whether its return is fair, if that is known."""
    fair = None
    if name == "arm":
        return spoilt.teleoperated(300, np.random.default_rng(100), joints=26, frames=300), fair
    if name in tasks.TASKS:
        episodes, returns = tasks.load(name, folder)["demos"]
        fair = returns >= np.quantile(returns, 0.1)
    else:
        path, _, chosen = name.partition("@")
        episodes = sl.read_episodes(path, episodes=chosen or None)
    return [(episode.states, episode.actions) for episode in episodes], fair


def trial(clean, kinds, share, seed):
    """The ranked episodes in the set's order, which are spoilt, the set, and its members."""
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(clean))[:EPISODES]
    episodes, labels = spoilt.spoil([clean[i] for i in chosen], kinds, rng, share)
    ranked = sorted(sl.rank(episodes).episodes, key=lambda e: e.episode)
    return ranked, labels != "", episodes, chosen


def row(clean, fair):
    cells, caught = [], []
    for kinds in [*([kind] for kind in spoilt.KINDS), list(spoilt.KINDS)]:
        areas = []
        for seed in SEEDS:
            ranked, bad, episodes, _ = trial(clean, kinds, 0.2, seed)
            scores = np.array([e.score for e in ranked])
            plain = spoilt.plain_rule(episodes)
            areas.append([spoilt.auc(s[bad], s[~bad]) for s in (scores, plain)])
            caught.append(np.array([e.outlier for e in ranked])[bad].mean())
        cells.append("{:.3f} / {:.3f}".format(*np.mean(areas, axis=0)))
    ranked, _, sets, chosen = zip(*(trial(clean, ["frozen"], 0, s) for s in SEEDS), strict=True)
    flagged = np.array([[e.outlier for e in each] for each in ranked])
    loosely = np.mean([len(sl.rank(e, 0.05).outliers) / len(e) for e in sets])
    wronged = "" if fair is None else f"{flagged[fair[np.array(chosen)]].mean():.1%}"
    return [*cells, f"{np.mean(caught):.0%}", f"{flagged.mean():.1%} / {loosely:.1%}", wronged]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--tasks", help="The folder in which simulated episodes are kept.")
    parser.add_argument("sets", nargs="+")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*images and videos")
    header = ["Set", *spoilt.KINDS, "mixed", "Spoilt flagged", "Clean flagged at 1% / 5%"]
    header.append("Fair flagged at 1%")
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for name in arguments.sets:
        cells = row(*clean_episodes(name, arguments.tasks))
        print("|", " | ".join([Path(name).name, *cells]), "|", flush=True)
