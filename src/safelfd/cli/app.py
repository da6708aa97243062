"""The `safelfd` command. Nothing heavy is imported until a subcommand runs."""

import importlib
import pkgutil
import sys
from typing import Annotated

import typer

from safelfd import __version__
from safelfd.cli import commands
from safelfd.errors import ConvergenceError, InputError

app = typer.Typer(
    help="Bound a policy's loss from demonstrations, when the reward is unknown.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"safelfd {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run the command and exit: 0 done, 1 no convergence, 2 bad input, 3 not certified."""
    try:
        app(arguments, prog_name="safelfd")
    except (InputError, ConvergenceError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
