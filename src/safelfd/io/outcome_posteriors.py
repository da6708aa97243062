"""The posterior of `assess` as a netCDF file: plain numbers and JSON, never a pickle.

The group `posterior` holds the draws in ArviZ's layout. The group `arrays` holds the runs, the
reward space and the normal law, and the settings say how those arrays fit together.
"""

from dataclasses import fields, is_dataclass
from os import PathLike
from typing import Any

import numpy as np

from safelfd.assessment.basis import Basis
from safelfd.assessment.gaussian import GaussianLaw
from safelfd.assessment.label_check import LabelCheck
from safelfd.assessment.posterior import OutcomePosterior
from safelfd.assessment.space import Space
from safelfd.io.netcdf import as_draws, opened, saving, write_draws
from safelfd.io.saved_settings import decode, encode
from safelfd.model.episodes import Episodes
from safelfd.model.labels import Labels
from safelfd.model.runs import Runs
from safelfd.numerics.fourier import Fourier
from safelfd.posterior.priors import Product
from safelfd.sampler.stream import Draws, Stream

FORMAT, VERSION = "safelfd posterior from episodes", 1
#: The only classes that a file can ask for.
_KINDS = {k.__name__: k for k in (Basis, Episodes, Fourier, GaussianLaw, LabelCheck, Runs, Space)}
_PARTS = (
    "runs",
    "space",
    "vectors",
    "law",
    "doubts",
    "typical",
    "inflation",
    "effective_draws",
    "seed",
    "check",
)


def write_outcome_posterior(posterior: OutcomePosterior, path: str | PathLike[str]) -> None:
    """Save the draws made so far, with all that `rank_candidates` needs."""
    arrays: list[np.ndarray] = []
    draws = posterior.stream.largest
    settings = {
        "parts": {name: _packed(getattr(posterior, name), arrays) for name in _PARTS},
        "prior": [encode(part) for part in posterior.prior.parts],
        "first_draws": posterior.draws.weights.shape[1],
        "parameters": _packed(draws.extras["parameters"], arrays),
    }
    names = posterior.feature_names
    if posterior.normalised:
        names = tuple(f"coordinate {i}" for i in range(draws.weights.shape[-1]))
    extras = {name: values for name, values in draws.extras.items() if name != "parameters"}
    with saving(path, FORMAT, VERSION, settings) as file:
        write_draws(file, "posterior", Draws(draws.weights, extras), names)
        group = file.create_group("arrays")
        for number, array in enumerate(arrays):
            if array.size:
                group.dimensions[f"entry_{number}"] = array.size
                flat = array.ravel().astype(np.int8 if array.dtype == bool else array.dtype)
                group.create_variable(f"array_{number}", (f"entry_{number}",), data=flat)


def read_outcome_posterior(path: str | PathLike[str]) -> OutcomePosterior:
    """Open a saved posterior, which gives the bounds that it gave. It cannot draw more."""
    with opened(path, FORMAT, VERSION) as (file, settings):
        stored, arrays = (
            {name: variable[...] for name, variable in file[group].variables.items()}
            for group in ("posterior", "arrays")
        )
    parts = {name: _unpacked(part, arrays) for name, part in settings["parts"].items()}
    draws = as_draws(stored | {"parameters": _unpacked(settings["parameters"], arrays)})
    check, prior = parts.pop("check"), Product(tuple(decode(**p) for p in settings["prior"]))
    stream = Stream.stored(draws, settings["first_draws"])
    posterior = OutcomePosterior(**parts, prior=prior, stream=stream)
    vars(posterior)["check"] = check  # A prior that was a function is not saved, and the check is.
    return posterior


def _packed(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON for a value, whose arrays are added to the list."""
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1, "shape": value.shape, "dtype": value.dtype.name}
    if is_dataclass(value):
        own = {field.name: _packed(getattr(value, field.name), arrays) for field in fields(value)}
        return {"kind": type(value).__name__, "fields": own}
    if isinstance(value, dict):
        return {"items": list(value.items())}
    return {"labels": value} if isinstance(value, Labels) else value


def _unpacked(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    match value:
        case {"array": number, "shape": shape, "dtype": dtype}:
            return np.asarray(arrays.get(f"array_{number}", ()), dtype).reshape(shape)
        case {"kind": kind, "fields": own}:
            return _KINDS[kind](**{name: _unpacked(part, arrays) for name, part in own.items()})
        case {"items": items}:
            return dict(items)
        case {"labels": labels}:
            return Labels(labels)
    return tuple(value) if isinstance(value, list) else value
