"""Draws in netCDF files, in ArviZ's layout.

A file ends with the SHA-256 of all that comes before, which netCDF readers pass over. It is checked
first, because HDF5 can loop for ever on a damaged file.
"""

import hashlib
import io
import json
from os import PathLike
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from safelfd import __version__
from safelfd.errors import InputError
from safelfd.io.files import atomic
from safelfd.io.saved_settings import plain
from safelfd.sampler.stream import Draws

Group = dict[str, np.ndarray]
_FORMAT = "safelfd posterior"
_CHECKSUM_BYTES = 32
_AXES = "chain", "draw", "feature"


def write_groups(
    path: str | PathLike[str],
    version: int,
    attributes: dict[str, str],
    settings: dict[str, Any],
    draws: dict[str, tuple[Draws, tuple[str, ...]]],
    others: dict[str, Group],
) -> None:
    """Write groups of draws, each with its features' names, and other groups of flat arrays."""
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        header = {"format": _FORMAT, "format_version": version, "safelfd_version": __version__}
        file.attrs.update(header | attributes, settings=json.dumps(settings, default=plain))
        for name, (own, features) in draws.items():
            _write_draws(file.create_group(name), own, features)
        for name, arrays in others.items():
            group, tabular = file.create_group(name), len({*map(len, arrays.values())}) == 1
            for key, values in arrays.items():
                if (axis := "row" if tabular else f"{key}_entry") not in group.dimensions:
                    group.dimensions[axis] = len(values)
                group.create_variable(key, (axis,), data=values)
    with atomic(path) as temporary:
        temporary.write_bytes(image.getvalue() + hashlib.sha256(image.getbuffer()).digest())


def read_groups(
    path: str | PathLike[str], version: int
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Group]]:
    """The attributes, the settings and the groups of a file that is whole and not too new."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    image, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if hashlib.sha256(image).digest() != checksum:
        raise InputError(f"{path}: this is not a whole, unchanged saved posterior: save it again")
    with h5netcdf.File(io.BytesIO(image), "r") as file:
        if file.attrs["format_version"] > version:
            raise InputError(f"{path}: this was saved in a newer format: upgrade safelfd")
        groups = {g: {name: v[...] for name, v in file[g].variables.items()} for g in file.groups}
        return dict(file.attrs), json.loads(file.attrs["settings"]), groups


def _write_draws(group: h5netcdf.Group, draws: Draws, features: tuple[str, ...]) -> None:
    """Draws, with coordinates for ArviZ."""
    group.dimensions = dict(zip(_AXES, draws.weights.shape, strict=True))
    for axis, size in zip(_AXES[:2], draws.weights.shape, strict=False):
        group.create_variable(axis, (axis,), data=np.arange(size))
    labels = np.array(features, dtype=object)
    group.create_variable("feature", ("feature",), h5py.string_dtype(), data=labels)
    for key, values in {"weights": draws.weights, **draws.extras}.items():
        group.create_variable(key, _AXES[: values.ndim], data=values)


def as_draws(arrays: Group) -> Draws:
    """The draws in a group's arrays."""
    extras = {name: values for name, values in arrays.items() if name not in _AXES}
    return Draws(extras.pop("weights"), extras)
