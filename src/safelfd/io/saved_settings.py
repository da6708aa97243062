"""The parts of a saved posterior as plain JSON, beside their arrays."""

import json
from dataclasses import asdict, fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from safelfd.assessment.basis import Basis
from safelfd.assessment.features import EpisodeFeatures
from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Imperfect, Softmax
from safelfd.model.arrays import Floats
from safelfd.model.episodes import Episodes
from safelfd.model.labels import Labels
from safelfd.model.runs import Runs
from safelfd.numerics.fourier import Fourier
from safelfd.numerics.gaussian import GaussianLaw
from safelfd.planning.reward_space import RewardSpace
from safelfd.posterior.check import ModelCheck, Skill, Surprise
from safelfd.posterior.estimates import Interval
from safelfd.posterior.priors import Gaussian, LogDensity, Order, Prior, Signs, Sparse

_KINDS = {kind.__name__: kind for kind in (Softmax, Imperfect, Signs, Gaussian, Sparse)}
#: The only other classes that a file can ask for.
_PARTS = {
    kind.__name__: kind
    for kind in (
        *(RewardSpace, GaussianLaw, ModelCheck, Surprise, Skill, Interval),
        *(Runs, Episodes, EpisodeFeatures, Basis, Fourier),
    )
}


def encode(setting: Any) -> dict[str, Any]:
    """A demonstrator, or one part of a prior. Code is not saved."""
    kind = type(setting).__name__
    return {"kind": kind, **asdict(setting)} if kind in (*_KINDS, "Order") else {"kind": "code"}


def decode(kind: str, **own: Any) -> Any:
    if kind == "code":
        return LogDensity(_not_saved)
    return Order(*own["names"]) if kind == "Order" else _KINDS[kind](**own)


def packed(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for a value, whose arrays are added flat to `arrays`."""
    match value:
        case np.ndarray():
            name = f"array_{len(arrays)}"
            arrays[name] = value.ravel().view(np.int8) if value.dtype == bool else value.ravel()
            return {"array": name, "shape": value.shape, "dtype": value.dtype.name}
        case sparse.csr_array():
            parts = packed((value.data, value.indices, value.indptr), arrays)
            return {"sparse": parts, "shape": value.shape}
        case Labels():
            return {"labels": value}
        case dict():
            return {"items": list(value.items())}
        case tuple():
            return [packed(item, arrays) for item in value]
    if is_dataclass(value):
        own = {field.name: packed(getattr(value, field.name), arrays) for field in fields(value)}
        return {"kind": type(value).__name__, "fields": own}
    return value


def unpacked(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    match value:
        case {"array": name, "shape": shape, "dtype": dtype}:
            return np.asarray(arrays[name], dtype).reshape(shape)
        case {"sparse": parts, "shape": shape}:
            return sparse.csr_array(unpacked(parts, arrays), shape=shape)
        case {"labels": labels}:
            return Labels(labels)
        case {"items": items}:
            return dict(items)
        case list():
            return tuple(unpacked(item, arrays) for item in value)
        case {"kind": kind, "fields": own}:
            return _PARTS[kind](**{name: unpacked(part, arrays) for name, part in own.items()})
    return value


def statement(prior: Prior) -> list[str]:
    """What a prior says, whatever the order in which it says it."""
    said: list[object] = []
    for part in prior.parts:
        if isinstance(part, Signs):
            said += [(side, name) for side, names in vars(part).items() for name in names]
        elif isinstance(part, Gaussian):
            said += [(n, float(m), float(vars(part)["sd"][n])) for n, m in part.mean.items()]
        else:
            said.append(encode(part))
    return sorted(json.dumps(one, default=plain) for one in said)


def plain(value: Any) -> Any:
    """What JSON keeps of a NumPy number or of a label."""
    return value.item() if isinstance(value, np.generic) else str(value)


def _not_saved(weights: Floats) -> Floats:
    raise InputError(
        "this posterior's prior was Python code, which is not saved: sample again with it"
    )
