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
    """Read the mapping that `safelfd model` or `write_model` saved.

    Args:
        path: its `mapping.json`.

    Returns:
        The mapping, for `Agent` and `policy_from_function`.

    Raises:
        InputError: if the file is damaged, or was edited so that its parts disagree.

    Examples:
        >>> import safelfd as sl, tempfile
        >>> log = {"episode": [0] * 4, "state": [0.1, 0.2, 0.8, 0.9], "action": [0, 1, 0, 1]}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = sl.write_model(sl.model_from_log(log, bins={"state": [0.5]}), folder)
        ...     sl.read_mapping(f"{folder}/mapping.json").state(0.3)
        'state#0'
    """
    text = read_text(path)
    try:
        document = json.loads(text)
        if document["format"] != _FORMAT:
            raise ValueError(f"its format is {document['format']!r}")
        _check(isinstance(document["version"], int | float), "its version is not a number")
        if document["version"] == _VERSION:
            return LogMapping(_coding(document["states"]), _coding(document["actions"]))
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise InputError(
            f"{path} is not a whole mapping ({error}): write it again with `safelfd model`"
        ) from None
    raise InputError(
        f"{path} has version {document['version']!r} and this safelfd reads {_VERSION}: upgrade it"
    )


def _coding(saved: dict[str, Any]) -> Coding:
    given, labels = saved["cuts"], _labels(saved["labels"], "labels")
    columns = tuple(map(str, _labels(given["columns"], "columns")))
    named = [*given["levels"], *given["edges"]]
    _check(len(set(named) & set(columns)) == len(named), "levels and edges name other columns")
    cuts = Cuts(  # In the order of `columns`, since an editor may sort an object's keys.
        columns,
        {c: _labels(given["levels"][c], f"levels of {c}") for c in columns if c in given["levels"]},
        {c: floats(given["edges"][c], "edges") for c in columns if c in given["edges"]},
        floats(given["centres"], "centres"),
        floats(given["scale"], "scale"),
    )
    size, width, clustered = len(labels), len(cuts.measured), len(columns) - len(named)
    counts = [*map(len, cuts.levels.values()), *(len(edges) + 1 for edges in cuts.edges.values())]
    counts += [len(cuts.centres)] * bool(clustered)
    cells, typical, examples = (floats(saved[key], key) for key in ("cells", "typical", "examples"))
    _check(cuts.scale.shape == (width,) and (cuts.scale > 0).all(), "a scale is not positive")
    _check(not clustered or cuts.centres.shape[1:] == (clustered,), "centres do not fit columns")
    _check(cells.shape == (size, len(counts)), "there is not one cell for each label")
    _check(((cells % 1 == 0) & (cells >= 0) & (cells < counts)).all(), "a cell is out of range")
    _check(len(np.unique(cells, axis=0)) == size, "two labels have the same cell")
    _check(typical.shape == (size, width), "typical values do not fit the cells")
    _check(examples.shape[::2] == (size, width) and examples.ndim == 3, "examples do not fit")
    for part, (column, edges) in enumerate(cuts.edges.items(), len(cuts.levels)):
        _check(edges.ndim == 1 and (np.diff(edges) >= 0).all(), f"edges of {column} do not rise")
        bins = np.searchsorted(edges, examples[:, :, cuts.measured.index(column)], "right")
        _check((cells[:, part] == bins.T).all(), f"edges of {column} are not those of its cells")
    return Coding(cuts, labels, cells.astype(np.int64), typical, examples)


def _labels(values: Any, name: str) -> Labels:
    plain = isinstance(values, list) and all(isinstance(v, str | int | float) for v in values)
    _check(plain and 0 < len(values) == len(set(map(str, values))), f"{name} are not distinct")
    return Labels(values)


def _check(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
