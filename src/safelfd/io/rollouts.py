"""Rolling a policy out in any Gymnasium environment, and logging features of its steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from safelfd.errors import InputError
from safelfd.io.gymnasium import opened
from safelfd.model.runs import Runs
from safelfd.runtime import Seed, progress, resolve_seed

#: An episode this long, in an environment with no time limit, is taken never to end.
MOST_STEPS = 100_000


class Transition(NamedTuple):
    """An observation, the action taken, and what the environment's `step` returned."""

    observation: Any
    action: Any
    next_observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


def collect_rollouts(
    env: Any,
    policy: Callable[[Any], Any],
    features: Callable[[Transition], Mapping[str, float]],
    episodes: int,
    *,
    succeeded: Callable[[Sequence[Transition]], bool] | None = None,
    rng: Seed = None,
) -> Runs:
    """Run a policy, and keep the features of each step.

    Args:
        env: a Gymnasium environment, or its id.
        policy: from an observation to an action.
        features: from a step to its features by name.
        succeeded: from an episode's steps to its label, to collect labelled runs.
        rng: seeds the environment and its action space.
    """
    if episodes < 1:
        raise InputError(f"episodes is {episodes}: give 1 or more")
    *seeds, spare = np.random.default_rng(resolve_seed(rng)).integers(2**31, size=episodes + 1)
    names: list[str] = []
    logged, labels = [], []
    with opened(env) as made:
        made.action_space.seed(int(spare))
        for episode, seed in enumerate(seeds):
            progress("Rolling the policy out", episode / episodes)
            rows: list[list[float]] = []
            kept = []
            for step in _play(made, policy, int(seed)):
                values = features(step)
                names = (names or [*values]) if isinstance(values, Mapping) else []
                if not (names and _fits(values, names)):
                    raise InputError(
                        f"episode {episode}, step {len(rows)}: the features are {values!r:.200}: "
                        "return a dict of numbers, with the same names at every step"
                    )
                rows.append([np.asarray(values[name]).item() for name in names])
                if succeeded:
                    kept.append(deepcopy(step))
            logged.append(np.array(rows))
            if succeeded:
                labels.append(succeeded(kept))
    return Runs.of(logged, names, labels if succeeded else None)


def _fits(values: Mapping[str, Any], names: list[str]) -> bool:
    return set(values) == set(names) and all(
        np.size(value) == 1 and np.asarray(value).dtype.kind in "biuf" for value in values.values()
    )


def _play(env: Any, policy: Callable[[Any], Any], seed: int) -> Iterator[Transition]:
    observation, _ = env.reset(seed=seed)
    limit = max(getattr(env.spec, "max_episode_steps", None) or 0, MOST_STEPS)
    for _ in range(limit):
        before = deepcopy(observation)  # An environment may overwrite the array that it gave.
        action = policy(observation)
        step = Transition(before, action, *env.step(action))
        yield step
        if step.terminated or step.truncated:
            return
        observation = step.next_observation
    raise InputError(
        f"an episode has not ended after {limit:,} steps: give the environment a time limit, "
        "as in gymnasium.make(id, max_episode_steps=1000)"
    )
