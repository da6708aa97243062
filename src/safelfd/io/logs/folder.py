"""The folder that holds a log's problem, demonstrations and mapping."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from safelfd.errors import InputError
from safelfd.io.demos import write_demos
from safelfd.io.files import PathLike, atomic, output_folder
from safelfd.io.forks import fork_safe
from safelfd.io.logs.model import LogModel
from safelfd.io.mappings import write_mapping
from safelfd.io.problems import readable_name, write_problem
from safelfd.model.arrays import Label
from safelfd.model.demos import Demos

_TABLES = "transitions", "features", "start", "standard_errors", "demos"
#: Every file that `write_model` may write.
FILES = (
    "problem.toml",
    *(f"{stem}.{suffix}" for stem in _TABLES for suffix in ("csv", "parquet")),
    "mapping.json",
    "raw_steps.parquet",
)


@fork_safe
def write_model(model: LogModel, folder: PathLike, *, overwrite: bool = False) -> Path:
    """Write the problem, the demonstrations and `mapping.json`, all or none.

    Args:
        model: from `model_from_log`. A table too large to read as CSV is written as Parquet.
        folder: it is made if need be.
        overwrite: replace an earlier model's files, which may have been edited.

    Returns:
        The path of `problem.toml`.

    Raises:
        InputError: if the folder already has a model, or a file cannot be written.

    Examples:
        >>> import safelfd as sl, tempfile
        >>> model = sl.model_from_log({"episode": [0, 0], "state": [0, 1], "action": [0, 1]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sl.write_model(model, folder).name
        'problem.toml'
    """
    if not overwrite:
        check_unused(folder)
    name = demos_name(model.demos)
    with output_folder(folder) as out, ExitStack() as files:
        write_demos(model.demos, files.enter_context(atomic(out / name)))
        if not model.mdp.cells:  # Otherwise it is one of the problem's files.
            write_mapping(model.mapping, files.enter_context(atomic(out / "mapping.json")))
        problem = write_problem(model.mdp, out)
    for stale in {"demos.csv", "demos.parquet"} - {name}:
        (out / stale).unlink(missing_ok=True)
    return problem


def demos_name(demos: Demos) -> str:
    """The file in which `write_model` puts these demonstrations."""

    def longest(labels: Iterable[Label]) -> int:
        texts = [*map(str, labels)]
        return 4 + max((len(text.encode()) + text.count('"') for text in texts), default=0)

    mdp, names = demos.mdp, () if demos.loose else demos.names
    labels = names, mdp.states, mdp.actions, mdp.states, demos.demonstrator or ()
    return readable_name("demos", demos.n_steps, 7, sum(map(longest, labels)) + 18)


def check_unused(folder: PathLike) -> None:
    """Refuse a folder that has any of a model's files, which the user may have edited."""
    if there := [name for name in FILES if Path(folder, name).exists()]:
        raise InputError(
            f"{folder} already has {there[0]}: choose another folder, or replace it (--overwrite)"
        )
