"""The `--report` option. Without it nothing here loads the report's code."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from safelfd.cli.console import note, progress_bar
from safelfd.errors import InputError

if TYPE_CHECKING:
    from safelfd.infer.posterior import Posterior
    from safelfd.report.write import Policies, Result
    from safelfd.safety.query import Query

#: The parameters that name files, beside the problem and the report.
_INPUTS = "demos", "policy", "policies", "runs", "rollouts", "preferences", "prior"
_OUTPUTS = "out", "save"


class Reporter:
    """Refuses a report that could not be written as soon as it is made, and writes it later."""

    def __init__(self, context: typer.Context, path: Path | None) -> None:
        self._context, self._path = context, path
        if path is None:
            return
        from safelfd.io.problems import problem_files
        from safelfd.report.write import check_report

        self._inputs: list[Path] = []
        for parameter, values in _given(context):
            if parameter.name == "problem":
                self._inputs += problem_files(values[0])
            elif parameter.name in _OUTPUTS and Path(values[0]).resolve() == path.resolve():
                raise InputError(
                    f"--report and --{parameter.name} are both {path}: give each its own file"
                )
            elif parameter.name in _INPUTS:
                self._inputs += map(Path, values)
        check_report(path, self._inputs)

    def write(
        self,
        result: "Result",
        posterior: "Posterior | None" = None,
        policy: "Policies | None" = None,
        query: "Query | None" = None,
    ) -> None:
        """Write the report, if one was asked for."""
        if self._path is None:
            return
        from safelfd.report.write import write_report

        with progress_bar():
            write_report(
                result,
                self._path,
                posterior,
                policy,
                tolerance=self._context.params["tolerance"],
                query=query,
                inputs=self._inputs,
                command=_command(self._context),
            )
        note(f"Wrote the report to {self._path}.")


def _given(context: typer.Context) -> list[tuple[Any, list[Any]]]:
    """Each parameter that has a value, with a list of its values."""
    values = ((p, context.params.get(p.name or "")) for p in context.command.params)
    return [
        (parameter, list(value) if isinstance(value, list | tuple) else [value])
        for parameter, value in values
        if value is not None and (value is not False or parameter.secondary_opts)
    ]


def _command(context: typer.Context) -> str:
    """The command line with its defaults spelt out, since a later version may change them."""
    words = context.command_path.split()
    for parameter, values in _given(context):
        if parameter.opts[0].startswith("--"):
            words.append((parameter.secondary_opts if values[0] is False else parameter.opts)[0])
        words += [str(value) for value in values if not isinstance(value, bool)]
    return shlex.join(words)
