"""The subcommands and their help. Nothing heavy is imported until one of them runs."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperCommand, TyperGroup

from safelfd import __version__
from safelfd.cli import commands

_WAYS_IN = {
    "I have robot episodes": "rank assess tune",
    "I have a log of decisions": "model value",
    "I have a model": "certify compare learn improve enough teach calibrate",
}
#: The heading in a command's help of each dataclass of options.
_SECTIONS = {
    "Tasks": "Other problems and evidence",
    "Knowledge": "What else is known, and the sampler",
    "Estimation": "With --method entropy",
    "Caution": "The bound",
    "Judging": "The bound",
    "Sampling": "The demonstrator and the sampler",
    "EpisodeOptions": "Columns and episodes of raw data",
    "Output": "Output",
}


class _Sectioned(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the command's own options first, and then each shared group under its heading."""
        titles = vars(self.callback)["titles"]
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            name, text = parameter.get_help_record(ctx) or ("", "")
            title = titles.get(parameter.name, "Options")
            if parameter.param_type_name == "argument":  # Typer would add its Python type.
                title, name = "Arguments", parameter.metavar or name
            sections.setdefault(title, []).append((name, text))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=24)


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands by what the user starts from, each with its whole first paragraph."""
        left = {name: (c.help or "").split("\n\n")[0] for name, c in self.commands.items()}
        groups = {
            title: [(name, left.pop(name)) for name in names.split() if name in left]
            for title, names in _WAYS_IN.items()
        }
        for title, rows in {**groups, "Examples and studies": list(left.items())}.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), text) for name, text in rows])


app = Typer(
    cls=_Grouped,
    help="Bound a policy's loss from demonstrations, when the reward is unknown.\n\n"
    "To try it: safelfd example ward my-ward",
    epilog="Exit status: 0 done, 1 no convergence, 2 bad input, 3 not certified, 4 out of memory "
    "or cannot print, 70 a fault in safelfd, 130 interrupted, 141 output closed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _flattened(command: Callable[..., None]) -> Callable[..., None]:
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
        for name, group in groups.items():
            values[name] = group(*(values.pop(field.name) for field in fields(group)))
        command(**values)

    vars(run)["__signature__"] = Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    vars(run)["titles"] = {
        field.name: _SECTIONS.get(group.__name__, "Options")
        for group in groups.values()
        for field in fields(group)
    }
    return run


for found in pkgutil.iter_modules(commands.__path__):
    module = importlib.import_module(f"{commands.__name__}.{found.name}")
    app.command(found.name, cls=_Sectioned)(_flattened(module.command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"safelfd {__version__}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass
