"""Array types, and small operations on groups of consecutive entries."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from safelfd.errors import InputError

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Label = Hashable

#: How far probabilities may miss a sum of 1: enough for 3 × 0.33, too little for a typing slip.
ROUNDING = 0.0101


def floats(values: ArrayLike, name: str) -> Floats:
    """A private copy as finite doubles."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from error
    if not np.isfinite(array).all():
        where = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise InputError(f"{name} has {array[where]} at index {where}: give finite numbers")
    return array


def first(mask: NDArray[Any] | np.bool_) -> int | None:
    """The index of the first true entry."""
    return int(np.argmax(mask)) if mask.any() else None


def offsets_of(group: Ints, size: int) -> Ints:
    """Where each of `size` groups begins in a sorted array of group numbers, and where they end."""
    return np.concatenate([[0], np.cumsum(np.bincount(group, minlength=size))])


def ranges(begin: Ints, end: Ints) -> Ints:
    """`arange(begin[i], end[i])` for every i, joined."""
    length = end - begin
    return np.repeat(end - np.cumsum(length), length) + np.arange(length.sum())


def find(keys: Ints, wanted: Ints) -> Ints:
    """The position of each wanted key among sorted keys, or −1."""
    position = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[position] == wanted, position, -1)
