"""Rolling a policy out in any Gymnasium environment, and logging its steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from safelfd.errors import InputError
from safelfd.io.actors import actor
from safelfd.io.gymnasium import opened
from safelfd.io.trajectories import flattened, success_in
from safelfd.model.episodes import Episodes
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


Features = Callable[[Transition], Mapping[str, float]]
Succeeded = Callable[[Sequence[Transition]], bool]


def collect_rollouts(
    env: Any,
    policy: Any,
    features: Features,
    episodes: int,
    *,
    succeeded: Succeeded | None = None,
    rng: Seed = None,
) -> Runs:
    """Run a policy, and keep the named features of each step. `record` keeps states and actions.

    Args:
        env: a Gymnasium environment, a vector environment, or an id.
        policy: a function from an observation to an action, or an object with `predict`.
        features: from a step to its features by name.
        episodes: how many to run.
        succeeded: from an episode's steps to its label. By default the label is the environment's
            own `success` or `is_success`, if it reports one.
        rng: seeds the environment and its action space.

    Returns:
        The runs, for `assess` or `write_runs`.

    Raises:
        InputError: if an episode never ends, or an action or a feature is not a number.

    Examples:
        >>> import safelfd as sl
        >>> tilt = lambda step: {"tilt": abs(step.next_observation[2])}
        >>> sl.collect_rollouts("CartPole-v1", lambda observation: 0, tilt, 3, rng=0)
        3 episodes of 1 features
    """
    if episodes < 1:
        raise InputError(f"episodes is {episodes}: give 1 or more")
    *seeds, spare = np.random.default_rng(resolve_seed(rng)).integers(2**31, size=episodes + 1)
    with opened(env) as made:
        return Roller(made, features, succeeded, raw=False)(policy, seeds, int(spare))


@dataclass(frozen=True)
class Roller:
    """Rolls policies out in an open environment. With `raw`, states and actions are kept."""

    env: Any
    features: Features | None = None
    succeeded: Succeeded | None = None
    raw: bool = True

    def __call__(self, policy: Any, seeds: Sequence[int], spare: int | None = None) -> Runs:
        """One episode from each seed. `spare` seeds the action space."""
        self.env.action_space.seed(2**31 + int(seeds[0]) if spare is None else spare)
        names: list[str] = []
        logged, states, actions, ended, labels = [], [], [], [], []
        for episode, seed in enumerate(seeds):
            progress("Rolling the policy out", episode / len(seeds))
            rows: list[list[float]] = []
            steps, reported = [], []
            for step in _play(self.env, actor(policy, self.env.action_space), int(seed)):
                if self.features:
                    rows.append(_row(self.features(step), names, episode, len(rows)))
                reported.append(success_in(step.info) if step.info else None)
                steps.append(step._replace(info=deepcopy(step.info) if self.succeeded else {}))
            said = any(reported) if set(reported) != {None} else None
            labels.append(bool(self.succeeded(steps)) if self.succeeded else said)
            logged.append(np.array(rows))
            ended.append(steps[-1].terminated)
            if self.raw:
                states.append([steps[0].observation, *(step.next_observation for step in steps)])
                actions.append([step.action for step in steps])
        known = np.array([label is not None for label in labels])
        if not self.raw:
            runs = Runs.of(logged, names, list(map(bool, labels)) if known.any() else None)
            return replace(runs, unknown=None if known.all() else ~known)
        raw = Episodes.from_arrays(
            list(map(_matrix, states)),
            list(map(_matrix, actions)),
            state_names=list(flattened("state", states[0][0])),
            action_names=list(flattened("action", actions[0][0])),
            terminated=ended,
            succeeded=labels,
        )
        if self.features:
            raw = replace(raw, features=np.concatenate(logged), feature_names=tuple(names))
        return Runs.from_episodes(raw)


def _row(values: Any, names: list[str], episode: int, step: int) -> list[float]:
    """A step's features. The first step's names fill `names`."""
    if isinstance(values, Mapping) and not names:
        names.extend(values)
    if not (isinstance(values, Mapping) and names and set(values) == set(names)) or not all(
        np.size(value) == 1 and np.asarray(value).dtype.kind in "biuf" for value in values.values()
    ):
        raise InputError(
            f"episode {episode}, step {step}: the features are {values!r:.200}: return a dict of "
            "numbers, with the same names at every step"
        )
    return [np.asarray(values[name]).item() for name in names]


def _matrix(values: list[Any]) -> Any:
    if isinstance(values[0], Mapping | tuple):
        return np.array([list(flattened("", value).values()) for value in values])
    return np.array(values)


def _play(env: Any, policy: Callable[[Any], Any], seed: int) -> Iterator[Transition]:
    # An environment may overwrite the array that it gave, and a policy the one that it is given.
    observation = deepcopy(env.reset(seed=seed)[0])
    limit = max(getattr(env.spec, "max_episode_steps", None) or 0, MOST_STEPS)
    for _ in range(limit):
        action = policy(deepcopy(observation))
        following, *rest = env.step(action)
        step = Transition(observation, action, deepcopy(following), *rest)
        yield step
        if step.terminated or step.truncated:
            return
        observation = step.next_observation
    raise InputError(
        f"an episode has not ended after {limit:,} steps: give the environment a time limit, "
        "as in gymnasium.make(id, max_episode_steps=1000)"
    )
