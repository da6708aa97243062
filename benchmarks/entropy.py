"""Time maximum causal entropy: python benchmarks/entropy.py

Where `imitation` is installed, its tabular functions check the feature counts, and its `MCEIRL` is
timed with the best of several Adam steps. Both learners start from zero weights, match a
soft-optimal expert's exact feature counts, and stop when each is within 1e-3 over an episode. The
worlds are slippery grids with 4 actions, 8 features and horizon 40. Times are CPU seconds.
"""

import argparse
import importlib.util
import resource
import time

import numpy as np

from safelfd.infer.entropy import max_entropy
from safelfd.infer.learner import Learner
from safelfd.infer.soft_loss import ChoiceShares, SoftModel
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import feature_counts, step_occupancies
from safelfd.planning.soft import soft_policy
from safelfd.worlds.grid import random_grid

HORIZON, ERROR = 40, 1e-3
STEPS = 0.1, 0.2, 0.05, 0.3, 1.0


def timed(work, *arguments):
    began = time.process_time()
    return work(*arguments), time.process_time() - began


def world(side):
    mdp = random_grid(side, discount=1, horizon=HORIZON, rng=side)
    weights = np.random.default_rng(side).normal(size=mdp.n_features)
    return mdp, weights, soft_policy(mdp, weights)


def match(mdp, taken):
    """`max_entropy`'s learner, given exact occupancies in place of episodes."""
    decision = np.flatnonzero(taken)
    target = ChoiceShares.from_counts(mdp, decision, taken[decision])
    learner = Learner(SoftModel(mdp), target, regularisation=1e-9, tolerance=ERROR / HORIZON)
    return soft_policy(mdp, learner.minimise().weights[-1])


def imitate(mdp, weights, expert):
    """The disagreement in feature counts, and the best (time, step, iterations) of `MCEIRL`."""
    import torch
    from imitation.algorithms import mce_irl
    from imitation.rewards.reward_nets import BasicRewardNet
    from seals.base_envs import TabularModelPOMDP

    torch.set_num_threads(1)
    features = mdp.features[mdp.offsets[:-1]]
    env = TabularModelPOMDP(
        transition_matrix=mdp.transitions.toarray().reshape(mdp.n_states, mdp.n_actions, -1),
        observation_matrix=features.astype(np.float32),
        reward_matrix=features @ weights,
        horizon=HORIZON,
        initial_state_dist=mdp.start,
    )
    by_step, visits = mce_irl.mce_occupancy_measures(env)  # It counts horizon + 1 states.
    disagreement = np.abs(by_step[:-1].sum(axis=0) @ features - feature_counts(expert)).max()

    def train(step, most):
        net = BasicRewardNet(
            env.observation_space, env.action_space, use_action=False, hid_sizes=[]
        )
        for parameter in net.parameters():
            torch.nn.init.zeros_(parameter)
        learner = mce_irl.MCEIRL(
            visits,
            env,
            net,
            np.random.default_rng(0),
            optimizer_kwargs={"lr": step},
            log_interval=None,
        )
        observations = torch.as_tensor(env.observation_matrix)
        began = time.process_time()
        # Its own loop stops on other measures, so its steps are taken one at a time.
        for iteration in range(1, most + 1):
            if np.abs((learner._train_step(observations)[1] - visits) @ features).max() <= ERROR:
                return time.process_time() - began, step, iteration
        return np.inf, step, most

    best = np.inf, None, 1000
    for step in STEPS:
        best = min(best, train(step, best[2]), key=lambda run: run[0])
    return disagreement, best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", type=int, nargs="*", default=[10, 32, 317], help="grid widths")
    mdp, _, expert = world(3)
    max_entropy(mdp, simulate(expert, 1, rng=0))  # Load the compiled kernels.
    for side in parser.parse_args().sides:
        mdp, weights, expert = world(side)
        taken = np.concatenate(list(step_occupancies(expert)))
        runs = [timed(match, mdp, taken) for _ in range(5 if side <= 100 else 1)]
        seconds = np.median([seconds for _, seconds in runs])
        error = np.abs(feature_counts(runs[0][0]) - feature_counts(expert)).max()
        print(f"{mdp.n_states:,} states: {seconds:.3g} s to a feature error of {error:.1e}")
        del runs, taken
        demos, began = simulate(expert, 100, rng=0), time.perf_counter()
        fit, sampled = timed(max_entropy, mdp, demos)
        print(
            f"  max_entropy on 100 episodes: {sampled:.3g} s ({time.perf_counter() - began:.3g} s "
            f"wall), {fit.iterations} iterations; peak memory so far "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
        )
        if side <= 60 and importlib.util.find_spec("imitation"):
            disagreement, (theirs, step, iterations) = imitate(mdp, weights, expert)
            print(
                f"  imitation: {theirs:.3g} s with step {step} ({iterations} iterations), "
                f"{theirs / seconds:.0f} times as long; feature counts differ by {disagreement:.1e}"
            )


if __name__ == "__main__":
    main()
