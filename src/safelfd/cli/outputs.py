"""The files that a command writes. Only `--report` loads the report's code."""

import shlex
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from safelfd.cli.console import note, progress_bar
from safelfd.errors import InputError
from safelfd.io.files import check_table_name, check_writable, is_posterior

if TYPE_CHECKING:
    from safelfd.posterior.posterior import Posterior
    from safelfd.teaching.query import Query

#: The parameters that name files to read, beside the problem.
_INPUTS = "demos", "policy", "policies", "runs", "rollouts", "preferences", "prior"


class Outputs:
    """Refuses files that could not be written as soon as it is made, and writes them later."""

    def __init__(
        self,
        context: typer.Context,
        report: Path | None,
        save: Path | None = None,
        out: Path | None = None,
    ) -> None:
        self._context, self._report, self._save = context, report, save
        self._inputs = _inputs(context)
        named = {"report": report, "out": out, "save": save}
        paths = {name: path for name, path in named.items() if path}
        for path in paths.values():
            check_writable(path, self._inputs)
        for one, other in combinations(paths, 2):
            if paths[one].resolve() == paths[other].resolve():
                raise InputError(
                    f"--{one} and --{other} are both {paths[one]}: give each its own file"
                )
        if out:
            check_table_name(out)
        if save and not is_posterior(save):
            raise InputError(f"{save}: a saved posterior is known by its name: end it in .nc")
        if report:
            from safelfd.report.page import check_report

            check_report(report)

    def save(self, posterior: "Posterior") -> None:
        """Save the posterior, if that was asked for."""
        if self._save:
            from safelfd.io.posteriors import write_posterior

            write_posterior(posterior, self._save)

    def report(
        self,
        result: Any,
        posterior: "Posterior | None" = None,
        policy: Any = None,
        query: "Query | None" = None,
    ) -> None:
        """Write the report, if one was asked for."""
        if self._report is None:
            return
        from safelfd.report.write import write_report

        with progress_bar():
            write_report(
                result,
                self._report,
                posterior,
                policy,
                tolerance=self._context.params["tolerance"],
                query=query,
                inputs=self._inputs,
                command=_command(self._context),
            )
        note(f"Wrote the report to {self._report}.")


def _inputs(context: typer.Context) -> list[Path]:
    from safelfd.io.problems import problem_files

    inputs: list[Path] = []
    for parameter, values in _given(context):
        if parameter.name == "problem":
            inputs += problem_files(values[0])
        elif parameter.name in _INPUTS:
            inputs += map(Path, values)
    return inputs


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
