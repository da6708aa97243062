"""Draws in netCDF files, in ArviZ's layout.

A file ends with the SHA-256 of all that comes before, which netCDF readers pass over. It is checked
first, because HDF5 can loop for ever on a damaged file.
"""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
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

_CHECKSUM_BYTES = 32
_AXES = "chain", "draw", "feature"


@contextmanager
def saving(
    path: str | PathLike[str], kind: str, version: int, settings: dict[str, Any]
) -> Iterator[h5netcdf.File]:
    """A netCDF file to fill, which is then written whole with its checksum."""
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        header = {"format": kind, "format_version": version, "safelfd_version": __version__}
        file.attrs.update(header, settings=json.dumps(settings, default=plain))
        yield file
    with atomic(path) as temporary:
        temporary.write_bytes(image.getvalue() + hashlib.sha256(image.getbuffer()).digest())


@contextmanager
def opened(
    path: str | PathLike[str], kind: str, version: int
) -> Iterator[tuple[h5netcdf.File, dict[str, Any]]]:
    """A file from `saving`, and its settings, if it is whole and of this format."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    image, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if hashlib.sha256(image).digest() != checksum:
        raise InputError(f"{path}: this is not a whole, unchanged saved posterior: save it again")
    with h5netcdf.File(io.BytesIO(image), "r") as file:
        if file.attrs["format"] != kind:
            raise InputError(f"{path}: this is a {file.attrs['format']}, and not a {kind}")
        if file.attrs["format_version"] > version:
            raise InputError(f"{path}: this was saved in a newer format: upgrade safelfd")
        yield file, json.loads(file.attrs["settings"])


def write_draws(file: h5netcdf.File, name: str, draws: Draws, features: tuple[str, ...]) -> None:
    """One group of draws, with coordinates for ArviZ."""
    group = file.create_group(name)
    group.dimensions = dict(zip(_AXES, draws.weights.shape, strict=True))
    for axis, size in zip(_AXES[:2], draws.weights.shape, strict=False):
        group.create_variable(axis, (axis,), data=np.arange(size))
    labels = np.array(features, dtype=object)
    group.create_variable("feature", ("feature",), h5py.string_dtype(), data=labels)
    for key, values in {"weights": draws.weights, **draws.extras}.items():
        group.create_variable(key, _AXES[: values.ndim], data=values)


def as_draws(arrays: dict[str, np.ndarray]) -> Draws:
    """The draws in a group's arrays."""
    extras = {name: values for name, values in arrays.items() if name not in _AXES}
    return Draws(extras.pop("weights"), extras)
