"""The options that decide where findings go. Files are written before anything is printed."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, NoReturn

from typer import Context, Exit, Option

from safelfd.cli import options as o
from safelfd.cli.console import note, progress_bar
from safelfd.errors import InputError
from safelfd.io.files import check_table_name, check_writable, is_posterior
from safelfd.report.document import Findings

Details = Annotated[bool, Option("--details", help="Also print baselines and diagnostics.")]
#: The paths that a command writes. Every other path is an input.
_WRITTEN = "out", "save", "report", "keep"


@dataclass(frozen=True)
class Output:
    """Call `check` before long work, and `deliver` last."""

    context: Context
    json: o.Json = False
    details: Details = False
    report: o.Report = None

    def check(self, out: Path | None = None, save: Path | None = None) -> None:
        """Refuse a report, a table (`out`) or a posterior (`save`) that could not be written."""
        named = {"report": self.report, "out": out, "save": save}
        paths = {name: path for name, path in named.items() if path}
        for path in paths.values():
            check_writable(path, self._inputs)
        for a, b in combinations(paths, 2):
            if paths[a].resolve() == paths[b].resolve():
                raise InputError(f"--{a} and --{b} are both {paths[a]}: give each its own file")
        if out:
            check_table_name(out)
        if save and not is_posterior(save):
            raise InputError(f"{save}: a saved posterior is known by its name: end it in .nc")
        if self.report:
            from safelfd.report.page import check_report

            check_report(self.report)

    def refuse(self, names: Iterable[str], why: str) -> None:
        """Refuse each of these parameters that was given another value than its default."""
        for parameter, values in self._given():
            if parameter.name in set(names) and values != [parameter.default]:
                raise InputError(f"{_option(parameter, values)[0]} {why}: leave it out")

    def deliver(self, findings: Findings) -> NoReturn:
        """Write the report, print the findings, and exit with 3 if they failed."""
        from safelfd.report.text import to_json, to_text

        findings = replace(findings, notes=tuple(self.context.obj))
        self.context.obj.clear()
        with progress_bar():
            text = to_json(findings) if self.json else to_text(findings, self.details)
            if self.report:
                from safelfd.report.page import write_page

                write_page(findings, self.report, self._inputs, self._command())
        if self.report:
            note(f"Wrote the report to {self.report}.")
        print(text, end="", flush=True)
        raise Exit(3 if findings.failed else 0)

    @cached_property
    def _inputs(self) -> list[Path]:
        inputs: list[Path] = []
        for parameter, words in self._given():
            if parameter.name in _WRITTEN or not (words and isinstance(words[0], Path)):
                continue
            toml = parameter.name == "source" and words[0].suffix.lower() == ".toml"
            if toml or parameter.name in ("problem", "on", "also"):
                from safelfd.io.problems import problem_files

                inputs += problem_files(words[0])
            inputs += words
        return list(dict.fromkeys(inputs))

    def _given(self) -> list[tuple[Any, list[Any]]]:
        """Each use of a parameter, default or not, with its values."""
        uses = []
        for parameter in self.context.command.params:
            value = self.context.params.get(parameter.name or "")
            for use in (value or ()) if parameter.multiple else [value]:
                if use not in (None, "") and (use is not False or parameter.secondary_opts):
                    uses.append((parameter, list(use) if isinstance(use, list | tuple) else [use]))
        return uses

    def _command(self) -> str:
        """The command line with its defaults spelt out, since a later version may change them."""
        words = self.context.command_path.split()
        for parameter, values in self._given():
            words += _option(parameter, values)
            words += [str(value) for value in values if not isinstance(value, bool)]
        return shlex.join(words)


def _option(parameter: Any, values: list[Any]) -> list[str]:
    """The option that gives these values; none for an argument."""
    names = parameter.secondary_opts if values[0] is False else parameter.opts
    return [name for name in names[:1] if name.startswith("--")]
