"""Gymnasium: an MDP from a toy-text environment, and logged runs of a policy in any environment."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError, require
from safelfd.io.actors import actor
from safelfd.io.agents import Agent
from safelfd.io.forks import check_polars
from safelfd.io.spaces import OneAtATime
from safelfd.io.trajectories import Trajectory, flattened, success_in, trajectory_log
from safelfd.model.arrays import Floats, floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.rows import FeatureRows, TransitionRows
from safelfd.runtime import Seed

FeatureFunction = Callable[[int, int, int, float, bool], Any]


def from_gymnasium(
    env: Any,
    features: FeatureFunction,
    discount: float,
    horizon: int | None = None,
    *,
    feature_names: Sequence[str] | None = None,
) -> MDP:
    """The MDP of a toy-text environment, or of its id, such as "FrozenLake8x8-v1".

    Args:
        env: its states and actions are those of the unwrapped environment.
        features: `features(state, action, next_state, reward, terminated)` gives a sequence of
            numbers or a mapping from names to numbers. A pair's features are their expectation.
        discount: above 0, at most 1.
        horizon: the number of decisions. The environment's time limit is not used.
        feature_names: for a function that gives sequences.

    Returns:
        The MDP, with the environment's own numbers as labels.

    Raises:
        InputError: if the environment has no transition table, or does not follow it.

    Examples:
        >>> import safelfd as sl
        >>> lake = sl.from_gymnasium("FrozenLake-v1", lambda s, a, t, r, done: {"goal": r}, 0.9)
        >>> lake.n_states, lake.feature_names
        (16, ('goal',))
    """
    with opened(env) as made:
        core = made.unwrapped
    if not (hasattr(core, "P") and hasattr(core, "initial_state_distrib")):
        raise InputError(
            f"{type(core).__name__} has no transition table (P and initial_state_distrib): build "
            "the model from logs of its runs, with `record` and `model_from_log` or `safelfd model`"
        )
    if getattr(core, "fickle_passenger", False):
        raise InputError(
            "a fickle passenger makes moves that Taxi's transition table calls impossible: pass "
            "fickle_passenger=False, or build the model from logs with `model_from_log`"
        )
    states, actions = (
        range(space.start, space.start + space.n)
        for space in (core.observation_space, core.action_space)
    )
    n_states, n_actions = len(states), len(actions)
    outcomes = [
        (chance, (int(state), int(action), int(arrived), float(reward), bool(ended)))
        for state, rows in core.P.items()
        for action, row in rows.items()
        for chance, arrived, reward, ended in row
        if chance > 0
    ]
    chance, steps = np.array([c for c, _ in outcomes]), [step for _, step in outcomes]
    state, action, arrived, _, ended = map(np.array, zip(*steps, strict=True))
    if not (np.isin([state, arrived], states).all() and np.isin(action, actions).all()):
        raise InputError(f"{type(core).__name__}'s P has states or actions outside its spaces")
    state, action, arrived = state - states.start, action - actions.start, arrived - states.start
    values, names = _feature_table([features(*step) for step in steps], steps)
    keys, pair = np.unique(state * n_actions + action, return_inverse=True)
    expected = np.stack([np.bincount(pair, chance * column) for column in values.T], axis=1)
    acted_in = np.union1d(arrived[~ended], np.flatnonzero(core.initial_state_distrib))
    return MDP(
        TransitionRows(state, action, arrived, chance, ended, n_states, n_actions),
        FeatureRows(keys // n_actions, keys % n_actions, expected.astype(np.float64)),
        core.initial_state_distrib,
        discount,
        horizon,
        states=states,
        actions=actions,
        terminal=(np.setdiff1d(arrived[ended], acted_in) + states.start).tolist(),
        feature_names=names or feature_names,
    )


def record(
    env: Any,
    policy: Any,
    episodes: int,
    *,
    steps: int = 10_000,
    rng: Seed = None,
) -> pl.DataFrame:
    """Run a policy in an environment, and log it.

    Args:
        env: a Gymnasium environment, a vector environment, or an id.
        policy: a `Policy`, an `Agent`, a function of one observation, or an object with `predict`.
        episodes: how many to run.
        steps: an episode is cut after this many, or at a policy's horizon.
        rng: seeds the environment, its action space and a `Policy`.

    Returns:
        A frame of `episode, step, state, action, terminated, reward`, which `read_demos` and
        `model_from_log` take as it is. It has `outcome` too if the environment reports `success`
        or `is_success`.

    Raises:
        InputError: if the environment cannot be made, or an `Agent` does not fit it.

    Examples:
        >>> import safelfd as sl
        >>> sl.record("CliffWalking-v1", lambda state: 0, 1, steps=2)["state"].to_list()
        [36, 24, 12]
    """
    if episodes < 1 or steps < 1:
        raise InputError("record at least one episode and one step")
    check_polars()
    generator = np.random.default_rng(rng)
    act = Agent(policy, rng=generator) if isinstance(policy, Policy) else policy
    if isinstance(act, Agent):
        steps = min(steps, act.policy.mdp.horizon or steps)
    with opened(env) as made:
        seeds = generator.integers(2**31, size=episodes).tolist()
        made.action_space.seed(2**31 + seeds[0])  # No episode has this seed.
        return trajectory_log(_episode(made, act, steps, seed) for seed in seeds)


@contextmanager
def opened(env: Any) -> Iterator[Any]:
    """A single environment: as given, from a vector one, or made from an id and then closed."""
    if not isinstance(env, str):
        yield OneAtATime(env) if hasattr(env, "num_envs") else env
        return
    require("gymnasium", "gymnasium")
    import gymnasium

    try:
        made = gymnasium.make(env)
    except gymnasium.error.Error as error:
        raise InputError(f"Gymnasium cannot make {env!r}: {error}") from None
    with made:
        yield made


def _episode(env: Any, act: Any, limit: int, seed: int) -> Trajectory:
    observation, space = env.reset(seed=seed)[0], env.action_space
    act = act if callable(act) else actor(act, space)
    states, actions, rewards, succeeded = [flattened("", observation)], [], [], None
    for step in range(limit):
        action = act(observation, step, space) if isinstance(act, Agent) else act(observation)
        if space.shape:
            action = np.asarray(action, dtype=space.dtype).reshape(space.shape)
        actions.append(flattened("", action))
        observation, reward, terminated, truncated, info = env.step(action)
        if not succeeded and (said := success_in(info)) is not None:
            succeeded = said
        states.append(flattened("", observation))
        rewards.append(float(reward))
        if terminated or truncated:
            break
    return Trajectory(_stacked(states), _stacked(actions), terminated, rewards, None, succeeded)


def _stacked(rows: list[dict[str, Any]]) -> Any:
    columns = {name[1:]: np.array([row[name] for row in rows]) for name in rows[0]}
    return columns.get("", columns)


def _feature_table(results: list[Any], steps: Sequence[object]) -> tuple[Floats, list[str] | None]:
    names = None
    if all(isinstance(result, Mapping) for result in results):
        names = list(dict.fromkeys(name for result in results for name in result))
        results = [[result.get(name, 0.0) for name in names] for result in results]
    rows = [
        floats(result, f"the feature function's result for {step}").ravel()
        for result, step in zip(results, steps, strict=True)
    ]
    if len(sizes := set(map(len, rows))) > 1 or 0 in sizes:
        raise InputError(
            f"the feature function gives {sorted(sizes)} values: give the same number every time"
        )
    return np.stack(rows), names
