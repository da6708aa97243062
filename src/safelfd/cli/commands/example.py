"""`safelfd example`."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument

from safelfd.cli.console import say
from safelfd.errors import InputError
from safelfd.io.files import output_folder
from safelfd.report.document import Command

#: For each example, a first command to run in its folder.
_EXAMPLES = {
    "ward": "safelfd certify problem.toml demos.csv --policy careful.csv --tolerance 0.1",
    "failures": "safelfd certify problem.toml demos.csv",
    "logs": "safelfd model pumps.csv --out pumps --episode pump --step week --state vibration "
    "--action overhaul --bins 8",
    "assess": "python arm.py . && safelfd assess demos.csv clone.csv shaky.csv --tolerance 0.3",
}


def command(
    name: Annotated[str, Argument(metavar="NAME", help=f"One of {', '.join(_EXAMPLES)}.")],
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where to put its files.")],
) -> None:
    """Copy a bundled example into a folder, to run and to edit."""
    if name not in _EXAMPLES:
        raise InputError(f"there is no example {name!r}: choose one of {', '.join(_EXAMPLES)}")
    # A wheel holds the examples inside the package, and a checkout holds them beside src/.
    package = Path(__file__).parents[2]
    source = next(filter(Path.is_dir, (p / "examples" for p in (package, package.parents[1]))))
    files = sorted(filter(Path.is_file, (source / name).iterdir()))
    with output_folder(folder):
        for taken in (folder / file.name for file in files):
            if taken.exists() or taken.is_symlink():
                raise InputError(f"{taken} exists, and would be lost: choose another folder")
        for file in files:
            shutil.copyfile(file, folder / file.name)
    say(f"Wrote {', '.join(file.name for file in files)} in {folder}. Next:")
    say(Command(shlex.join(["cd", str(folder)])), Command(_EXAMPLES[name]))
