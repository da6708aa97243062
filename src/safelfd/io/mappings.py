"""The saved mapping between a log's raw values and its problem's labels: versioned JSON."""

import json
from typing import Any

import numpy as np

from safelfd.errors import InputError
from safelfd.io.coding import Coding, Cuts, LogMapping
from safelfd.io.files import PathLike, atomic, read_text
from safelfd.model.arrays import floats
from safelfd.model.labels import Labels

_FORMAT, _VERSION = "safelfd mapping", 1


def write_mapping(mapping: LogMapping, path: PathLike) -> None:
    """Save a mapping. It holds a few logged measurements from each cell."""
    codings = {name: vars(coding) for name, coding in vars(mapping).items()}
    document: dict[str, Any] = {"format": _FORMAT, "version": _VERSION}
    for name, coding in codings.items():
        cuts = {key: getattr(coding["cuts"], key) for key in Cuts.__dataclass_fields__}
        document[name] = {key: coding[key] for key in Coding.__dataclass_fields__} | {"cuts": cuts}
    with atomic(path) as temporary:
        text = json.dumps(document, default=np.ndarray.tolist, ensure_ascii=False)
        temporary.write_text(text, encoding="utf-8")


def read_mapping(path: PathLike) -> LogMapping:
    """Read the `mapping.json` that `safelfd model` wrote."""
    text = read_text(path)
    try:
        document = json.loads(text)
        if document["format"] != _FORMAT:
            raise ValueError(f"its format is {document['format']!r}")
        if document["version"] == _VERSION:
            return LogMapping(_coding(document["states"]), _coding(document["actions"]))
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"{path} is not a whole mapping ({error}): write it again with `safelfd model`"
        ) from None
    raise InputError(
        f"{path} has version {document['version']} and this safelfd reads {_VERSION}: upgrade it"
    )


def _coding(saved: dict[str, Any]) -> Coding:
    given, labels = saved["cuts"], Labels(saved["labels"])
    cuts = Cuts(
        tuple(given["columns"]),
        {column: Labels(values) for column, values in given["levels"].items()},
        {column: floats(edges, "edges") for column, edges in given["edges"].items()},
        floats(given["centres"], "centres"),
        floats(given["scale"], "scale"),
    )
    size, width = len(labels), len(cuts.measured)
    typical = floats(saved["typical"], "typical").reshape(size, width)
    parts = cuts.cells([np.zeros(1, int)] * len(cuts.levels), typical[:1]).shape[1]
    cells = np.array(saved["cells"], dtype=np.int64).reshape(size, parts)
    return Coding(cuts, labels, cells, typical, floats(saved["examples"], "examples"))
