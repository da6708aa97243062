"""Any library's policy as a function from one observation to an action in the action space."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from safelfd.errors import InputError
from safelfd.io.agents import Agent
from safelfd.io.trajectories import flattened


def is_policy(given: object) -> bool:
    return callable(given) or hasattr(given, "predict")


def actor(policy: Any, space: Any) -> Callable[[Any], Any]:
    """The policy for one episode. One that has a `reset` method is reset first."""
    if not is_policy(policy):
        raise InputError(
            f"a {type(policy).__name__} is no policy: give a function of the observation, or an "
            "object with a predict method"
        )
    if callable(reset := getattr(policy, "reset", None)):
        reset()
    predict, memory, steps = getattr(policy, "predict", policy), None, 0
    takes = inspect.signature(predict).parameters if hasattr(policy, "predict") else {}

    def act(observation: Any) -> Any:
        nonlocal memory, steps
        if isinstance(policy, Agent):
            action = policy(observation, steps, space)
        elif {"state", "episode_start", "deterministic"} <= set(takes):  # Stable-Baselines3.
            first = np.array([not steps])
            action, memory = predict(
                observation, state=memory, episode_start=first, deterministic=True
            )
        elif "deterministic" in takes:
            action = predict(observation, deterministic=True)
        elif takes and (hasattr(policy, "fit") or next(iter(takes)) == "X"):  # A row for each case.
            action = predict(np.array([list(flattened("", observation).values())]))
        else:
            action = predict(observation)
        steps += 1
        with_state = takes and isinstance(action, tuple) and not hasattr(space, "spaces")
        return cast(action[0] if with_state else action, space)

    return act


def cast(action: Any, space: Any) -> Any:
    """The nearest action in the space. A score for each discrete action picks the highest."""
    if hasattr(space, "spaces"):
        if isinstance(space.spaces, Mapping):
            return {key: cast(action[key], part) for key, part in space.spaces.items()}
        return tuple(cast(*pair) for pair in zip(action, space.spaces, strict=True))
    if space.shape is None:
        return action
    try:
        values = np.asarray(action.detach().cpu() if hasattr(action, "detach") else action, float)
        if not space.shape and values.size == getattr(space, "n", 0) > 1:
            values = np.asarray(space.start + values.argmax() + 0 * values.sum())
        values = values.reshape(space.shape)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if not np.isfinite(values).all():
        raise InputError(
            f"the policy's action is {action!r:.200}: return finite numbers for {space}"
        )
    if hasattr(space, "low"):
        low, high = space.low, space.high
    elif hasattr(space, "start"):
        low, high = space.start, space.start + getattr(space, "nvec", getattr(space, "n", 0)) - 1
    else:
        low, high = 0, 1
    values = np.minimum(
        np.maximum(values if space.dtype.kind == "f" else np.rint(values), low), high
    )
    return values.astype(space.dtype) if space.shape or hasattr(space, "low") else int(values)
