"""ICU-Sepsis from arrays: its three exact survival rates, then a bound with all 47 features.

python benchmarks/icu_sepsis.py ASSETS, where ASSETS is `envs/assets` in the icu-sepsis package.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import safelfd as sl

DEATH, SURVIVAL, SINK = 713, 714, 715


def load(assets: Path) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """The arrays, the admissible transitions, and the clinicians' policy over those."""
    arrays = dict(np.load(assets / "dynamics.npz"))
    admissible = np.zeros(arrays["expert_policy"].shape, dtype=bool)
    for state, line in enumerate((assets / "admissible_actions.txt").read_text().splitlines()[1:]):
        admissible[state, list(map(int, line.split()))] = True
    # The data set defines an inadmissible action as an admissible one picked at random.
    stray = (arrays["expert_policy"] * ~admissible).sum(axis=1) / admissible.sum(axis=1)
    clinicians = (arrays["expert_policy"] + stray[:, None]) * admissible
    return arrays, arrays["tx_mat"] * admissible[:, :, None], clinicians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    arrays, transitions, clinicians = load(options.assets)

    def problem(features: np.ndarray) -> sl.MDP:
        ends = DEATH, SURVIVAL, SINK
        return sl.MDP(transitions, features, arrays["d_0"], 1, layout="SAS", terminal=ends)

    mdp = problem((np.arange(len(transitions)) == SURVIVAL)[:, None])
    print(f"clinician survival {sl.evaluate(sl.Policy.from_table(mdp, clinicians), [1]):.4f}")
    print(f"uniform survival   {sl.evaluate(sl.Policy.uniform(mdp), [1]):.4f}")
    print(f"optimal survival   {sl.plan(mdp, [1]).value:.4f}", flush=True)

    wall, cpu = time.perf_counter(), time.process_time()
    mdp = problem(arrays["state_cluster_centers"])
    policy = sl.Policy.from_table(mdp, clinicians)
    demos = sl.simulate(policy, options.episodes, rng=options.seed)
    bound = sl.bound(policy, sl.sample_rewards(mdp, demos, rng=options.seed))
    print(mdp, demos, bound, sep="\n")
    print(f"{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU")


if __name__ == "__main__":
    main()
