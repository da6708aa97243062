"""The `safelfd` command. Nothing heavy is imported until a subcommand runs."""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from io import TextIOWrapper
from typing import Annotated, Any

import typer

from safelfd import __version__
from safelfd.cli import commands
from safelfd.errors import ConvergenceError, InputError, collecting_notes

app = typer.Typer(
    help="Bound a policy's loss from demonstrations, when the reward is unknown.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _ungrouped(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it: each field of a dataclass parameter is its own option."""
    groups, flat = {}, list[Parameter]()
    for name, parameter in signature(command).parameters.items():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[name] = group
            flat += signature(group).parameters.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def run(**values: Any) -> None:
        if context := values.get("context"):
            context.params.update(values)  # Older Typers keep paths there as text.
        for name, group in groups.items():
            values[name] = group(*(values.pop(field.name) for field in fields(group)))
        command(**values)

    vars(run)["__signature__"] = Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    return run


for found in pkgutil.iter_modules(commands.__path__):
    module = importlib.import_module(f"{commands.__name__}.{found.name}")
    app.command(found.name)(_ungrouped(module.command))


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
    if isinstance(sys.stdout, TextIOWrapper):  # Its encoding may not hold the user's labels.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with collecting_notes() as notes:
            app(arguments, prog_name="safelfd", obj=notes)
    except (InputError, ConvergenceError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
