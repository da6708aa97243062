"""Gymnasium's spaces and vector environments, as flat columns and single environments."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from safelfd.errors import InputError


def structured(space: Any, name: str, values: Mapping[str, Any]) -> Any:
    """The element of a space whose `flattened(name, ...)` has these values.

    Columns of other names are taken in order.
    """
    names = list(_names(space, name))
    if len(names) != len(values):
        raise InputError(f"the log's {name} has the columns {', '.join(values)}, unlike {space}")
    ordered = map(values.get, names) if set(names) == set(values) else values.values()
    return _filled(space, iter(ordered))


def _parts(space: Any) -> list[tuple[Any, Any]]:
    parts = space.spaces
    return list(parts.items() if isinstance(parts, Mapping) else enumerate(parts))


def _names(space: Any, name: str) -> Iterator[str]:
    if hasattr(space, "spaces"):
        for key, part in _parts(space):
            yield from _names(part, f"{name}_{key}")
    elif space.shape:
        yield from (f"{name}_{i}" for i in range(np.prod(space.shape)))
    else:
        yield name


def _filled(space: Any, values: Iterator[Any]) -> Any:
    if hasattr(space, "spaces"):
        parts = {key: _filled(part, values) for key, part in _parts(space)}
        return parts if isinstance(space.spaces, Mapping) else tuple(parts.values())
    if space.shape is None:
        return str(next(values))
    array = np.array([next(values) for _ in np.ndindex(space.shape)], float).reshape(space.shape)
    array = np.asarray(array if space.dtype.kind == "f" else np.rint(array), space.dtype)
    return array if space.shape or hasattr(space, "low") else array.item()


class OneAtATime:
    """A vector environment as a single one. Each episode is that of the next of its copies.

    All are reset for each episode, so that its autoreset mode never adds or drops a step, and
    short episodes are not favoured.
    """

    def __init__(self, envs: Any) -> None:
        if not hasattr(envs, "single_action_space"):
            raise InputError(f"{type(envs).__name__} is not Gymnasium's: give one of its copies")
        self.envs, self.spec, self._copy = envs, envs.spec, -1
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space
        self.unwrapped = getattr(envs.unwrapped, "envs", [envs])[0].unwrapped

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        self._copy = (self._copy + 1) % self.envs.num_envs
        observations, infos = self.envs.reset(seed=seed)
        return self._observation(observations), self._info(infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        from gymnasium.vector import AutoresetMode, utils

        envs, i = self.envs, self._copy
        batch: Any = utils.create_empty_array(self.action_space, envs.num_envs)
        batch = utils.concatenate(self.action_space, [action] * envs.num_envs, batch)
        observations, rewards, terminated, truncated, infos = envs.step(batch)
        info = self._info(infos)
        observation = info.get("final_obs", self._observation(observations))
        ended = np.asarray(terminated | truncated)
        if ended.any() and envs.metadata.get("autoreset_mode") == AutoresetMode.DISABLED:
            envs.reset(options={"reset_mask": ended})
        flags = bool(terminated[i]), bool(truncated[i])
        return observation, float(rewards[i]), *flags, info.get("final_info", info)

    def _observation(self, batch: Any) -> Any:
        from gymnasium.vector.utils import iterate

        return list(iterate(self.envs.observation_space, batch))[self._copy]

    def _info(self, infos: Mapping[str, Any]) -> dict[str, Any]:
        given = (key for key in infos if f"_{key}" in infos and infos[f"_{key}"][self._copy])
        return {
            key: self._info(infos[key]) if isinstance(infos[key], dict) else infos[key][self._copy]
            for key in given
        }
