"""Run the papers' experiments, and write each one's data and figure."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from safelfd.errors import InputError, require
from safelfd.experiments.papers import failures, grids, toys
from safelfd.experiments.papers.study import Mean, Place, Reproduction
from safelfd.experiments.runner import Runner
from safelfd.io.files import PathLike, atomic
from safelfd.io.tables import write_table
from safelfd.runtime import Seed, resolve_seed

_MOST_REPLICATES = 10_000
STUDIES = {
    "figure1": grids.FIGURE_1,
    "figure1-terminal": grids.FIGURE_1_TERMINAL,
    "figure3": toys.FIGURE_3,
    "figure4": toys.FIGURE_4,
    "hoeffding": grids.HOEFFDING,
    "failures": failures.FAILURES,
    "figure2": grids.FIGURE_2,  # Last, because it takes longer than the rest together.
}


def check_name(name: str) -> None:
    """Refuse a name that is not one of `STUDIES`."""
    if name not in STUDIES:
        raise InputError(f"there is no experiment {name!r}: use one of {', '.join(STUDIES)}")


def reproduce(
    name: str, *, replicates: int | None = None, runner: Runner | None = None, rng: Seed = None
) -> Reproduction:
    """Run one of `STUDIES`, by default with the paper's number of replicates."""
    check_name(name)
    if replicates is not None and not 2 <= replicates <= _MOST_REPLICATES:
        raise InputError(f"replicates is {replicates:,}: give from 2 to {_MOST_REPLICATES:,}")
    study = replace(STUDIES[name], replicates=replicates or STUDIES[name].replicates)
    return study.run(runner or Runner(), resolve_seed(rng))


def output_files(folder: PathLike, name: str) -> list[Path]:
    """Where a study's means, its replicates and its figure go."""
    return [Path(folder, name + ending) for ending in (".csv", "-replicates.csv", ".png")]


def write_reproduction(found: Reproduction, folder: PathLike, name: str) -> None:
    """Write the `output_files`."""
    means, replicates, picture = output_files(folder, name)
    rows = [(*place, *point) for place, point in found.points.items()]
    _write_rows((*Place._fields, *Mean._fields), rows, means)
    each = [(number, *place, float(value)) for number, place, value in found.observations]
    _write_rows(("replicate", *Place._fields, "value"), each, replicates)
    require("matplotlib", "report")
    from safelfd.experiments.papers.drawing import draw

    with atomic(picture) as temporary:
        draw(found, temporary)


def _write_rows(header: Sequence[str], rows: Sequence[Sequence[object]], path: Path) -> None:
    write_table({name: [row[i] for row in rows] for i, name in enumerate(header)}, path)
