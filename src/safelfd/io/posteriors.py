"""Posteriors as netCDF files in ArviZ's layout: plain numbers and JSON, never a pickle.

| Group | Contents |
|---|---|
| root attributes | `format`, `format_version`, the problem's fingerprint, and `settings` as JSON |
| `posterior` | `weights` (chain, draw, feature) and the draws' extras |
| `observed_data` | the demonstrations, by index |

On estimated dynamics the extras hold a seed for each draw, from which its dynamics are made again.
The file ends with the SHA-256 of all that comes before, which netCDF readers pass over. It is
checked first, because HDF5 can loop for ever on a damaged file.
"""

import hashlib
import io
import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from safelfd import __version__
from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Imperfect, Softmax
from safelfd.io.files import atomic
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.posterior import priors
from safelfd.posterior.failures import FailureReading
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.reopened import reopened
from safelfd.sampler.stream import Draws, Stream

FORMAT, VERSION = "safelfd posterior", 1
_CHECKSUM_BYTES = 32
_AXES = "chain", "draw", "feature"
_STEPS = "episode", "step", "pair", "next_state"
_FLAGS = "terminated", "failed"
_KINDS = {
    kind.__name__: kind
    for kind in (Softmax, Imperfect, priors.Signs, priors.Gaussian, priors.Sparse)
}


def write_posterior(posterior: Posterior, path: str | PathLike[str]) -> None:
    """Save every draw made so far, with the demonstrations and settings."""
    draws, demos = posterior.stream.largest, posterior.demos
    settings = {
        "demonstrator": _encode(posterior.demonstrator),
        "prior": [_encode(part) for part in posterior.prior.parts],
        "effective_draws": int(posterior.effective_draws),
        "failures": asdict(posterior.failures),
        "seed": posterior.seed,
        "first_draws": posterior.draws.weights.shape[1],
        "episodes": demos.names,
        "loose": demos.loose,
    }
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        file.attrs.update(
            format=FORMAT,
            format_version=VERSION,
            safelfd_version=__version__,
            problem=posterior.mdp.fingerprint,
            settings=json.dumps(settings, default=_plain),
        )
        group = file.create_group("posterior")
        group.dimensions = dict(zip(_AXES, draws.weights.shape, strict=True))
        for axis, size in zip(_AXES[:2], draws.weights.shape, strict=False):
            group.create_variable(axis, (axis,), data=np.arange(size))
        names = np.array(posterior.mdp.feature_names, dtype=object)
        group.create_variable("feature", ("feature",), h5py.string_dtype(), data=names)
        for name, values in {"weights": draws.weights, **draws.extras}.items():
            group.create_variable(name, _AXES[: values.ndim], data=values)
        group = file.create_group("observed_data")
        group.dimensions = {"row": demos.n_steps}
        for name in _STEPS + _FLAGS:
            group.create_variable(name, ("row",), data=getattr(demos, name).astype(np.int64))
    with atomic(path) as temporary:
        temporary.write_bytes(image.getvalue() + hashlib.sha256(image.getbuffer()).digest())


def read_posterior(path: str | PathLike[str], mdp: MDP) -> Posterior:
    """Open a saved posterior. It bounds new policies from its own draws, and makes no more."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    image, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if hashlib.sha256(image).digest() != checksum:
        raise InputError(f"{path}: this is not a whole, unchanged saved posterior: save it again")
    with h5netcdf.File(io.BytesIO(image), "r") as file:
        _check_header(file.attrs, path, mdp)
        settings = json.loads(file.attrs["settings"])
        arrays, observed = (
            {name: v[...] for name, v in file[group].variables.items() if name not in _AXES}
            for group in ("posterior", "observed_data")
        )
    prior = priors.Product(tuple(_decode(**part) for part in settings["prior"]))
    if mdp.prior is not None and _statement(mdp.prior) != _statement(prior):
        raise InputError(
            f"{path}: this posterior was sampled with another prior ({prior}) than the problem "
            f"states ({mdp.prior}): sample again from the demonstrations"
        )
    observed |= {name: observed[name].astype(bool) for name in _FLAGS}
    stored = Posterior(
        mdp,
        Demos(mdp, **observed, names=tuple(settings["episodes"]), loose=settings["loose"]),
        _decode(**settings["demonstrator"]),
        prior,
        Stream.stored(Draws(arrays.pop("weights"), arrays), settings["first_draws"]),
        settings["effective_draws"],
        settings["seed"],
        FailureReading(**settings["failures"]),
    )
    return reopened(stored)


def _check_header(header: Any, path: str | PathLike[str], mdp: MDP) -> None:
    if header["format"] != FORMAT or header["format_version"] > VERSION:
        raise InputError(f"{path}: this was saved in a newer or another format: upgrade safelfd")
    if header["problem"] != mdp.fingerprint:
        raise InputError(
            f"{path}: this posterior belongs to a different problem (its transitions, features, "
            "starts, discount or horizon differ): use that problem, or sample again"
        )


def _statement(prior: priors.Prior) -> list[str]:
    """What a prior says, whatever the order in which it says it."""
    said: list[object] = []
    for part in prior.parts:
        if isinstance(part, priors.Signs):
            said += [(side, name) for side, names in vars(part).items() for name in names]
        elif isinstance(part, priors.Gaussian):
            said += [
                (name, float(m), float(vars(part)["sd"][name])) for name, m in part.mean.items()
            ]
        else:
            said.append(_encode(part))
    return sorted(map(json.dumps, said))


def _encode(setting: Any) -> dict[str, Any]:
    kind = type(setting).__name__
    return {"kind": kind, **asdict(setting)} if kind in (*_KINDS, "Order") else {"kind": "code"}


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def _decode(kind: str, **fields: Any) -> Any:
    if kind == "code":
        return priors.LogDensity(_not_saved)
    return priors.Order(*fields["names"]) if kind == "Order" else _KINDS[kind](**fields)


def _not_saved(weights: Floats) -> Floats:
    raise InputError(
        "this posterior's prior was Python code, which is not saved: sample again with it"
    )
