"""Does a policy cloned from the episodes that `rank` keeps do better in the real task?

Sets of 40 unlabelled episodes come from four operators: a skilled one, and a shaky, a weak and a
biased one. The environment's return, which `rank` never sees, judges each clone on fresh starts.

    python benchmarks/ranking/cloning.py FOLDER [TASK ...]
"""

import sys
from pathlib import Path

import numpy as np

import safelfd as sl

sys.path.append(str(Path(__file__).parents[1] / "robots"))
import tasks

SEEDS, EPISODES, TRIALS = 8, 40, 6
POOR = "very noisy", "very weak", "very biased"


def mixed(recorded, poor, rng):
    """(states, actions) of a set with this many poor episodes, each from a start of its own."""
    operators = rng.permutation([*np.resize(POOR, poor), *["same"] * (EPISODES - poor)])
    starts = rng.permutation(len(recorded["same"][0]))
    chosen = [
        recorded[operator][0][start] for operator, start in zip(operators, starts, strict=False)
    ]
    return [(np.vstack([e.states, e.final_state]), e.actions) for e in chosen]


def returns(name, recorded, poor, keep, seed):
    """The mean return of clones of the kept, all, and as many random episodes; and how many."""
    rng = np.random.default_rng(seed)
    played = mixed(recorded, poor, rng)
    kept = sl.rank(sl.Episodes.from_arrays(*zip(*played, strict=True))).best(keep)
    found = []
    for chosen in kept, range(EPISODES), rng.permutation(EPISODES)[: len(kept)]:
        clone = tasks.cloned(name, [played[i] for i in chosen], np.random.default_rng(seed))
        starts = 10**7 + seed * TRIALS + np.arange(TRIALS)
        found.append(np.mean([tasks.play(name, clone, int(start))[3] for start in starts]))
    return *found, len(kept)


if __name__ == "__main__":
    print(
        "| Task | Poor | `--keep` | Kept | Return: kept | all | random | Gain on all | on random |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    for name in sys.argv[2:] or tasks.TASKS:
        recorded = tasks.load(name, sys.argv[1])
        for poor, keep in (9, 1), (21, 0.5):
            rows = np.array([returns(name, recorded, poor, keep, seed) for seed in range(SEEDS)])
            gains = rows[:, :1] - rows[:, 1:3]
            errors = gains.std(0, ddof=1) / SEEDS**0.5
            cells = [name, poor, keep, f"{rows[:, 3].mean():.0f}"]
            cells += [f"{mean:.4g}" for mean in rows[:, :3].mean(0)]
            cells += [f"{g:.3g} ± {e:.2g}" for g, e in zip(gains.mean(0), errors, strict=True)]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
