"""A saved posterior's demonstrator, prior and model check, as plain JSON."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Imperfect, Softmax
from safelfd.model.arrays import Floats
from safelfd.posterior.check import ModelCheck, Skill, Surprise
from safelfd.posterior.estimates import Interval
from safelfd.posterior.priors import Gaussian, LogDensity, Order, Prior, Signs, Sparse

_KINDS = {kind.__name__: kind for kind in (Softmax, Imperfect, Signs, Gaussian, Sparse)}


def encode(setting: Any) -> dict[str, Any]:
    """A demonstrator, or one part of a prior. Code is not saved."""
    kind = type(setting).__name__
    return {"kind": kind, **asdict(setting)} if kind in (*_KINDS, "Order") else {"kind": "code"}


def decode(kind: str, **fields: Any) -> Any:
    if kind == "code":
        return LogDensity(_not_saved)
    return Order(*fields["names"]) if kind == "Order" else _KINDS[kind](**fields)


def decode_check(fields: dict[str, Any]) -> ModelCheck:
    plain: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
    plain["unexplained"] = tuple(Surprise(**one) for one in fields["unexplained"])
    plain["copies"] = tuple(map(tuple, fields["copies"]))
    plain["skills"] = tuple(
        Skill(**one | {"skill": Interval(**one["skill"])}) for one in fields["skills"]
    )
    return ModelCheck(**plain)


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
