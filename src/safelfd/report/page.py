"""Findings as one offline HTML file, with what reproduces them."""

import base64
import hashlib
import io
import platform
import warnings
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from safelfd import __version__
from safelfd.errors import InputError, require
from safelfd.io.files import PathLike, atomic, check_writable
from safelfd.report.document import Block, Command, Figure, Findings, Heading, Terms, printable
from safelfd.report.style import figure, styled
from safelfd.runtime import progress

_LIBRARIES = "numpy", "scipy", "numba", "polars", "highspy", "matplotlib"


def check_report(path: PathLike, inputs: Sequence[PathLike] = ()) -> None:
    """Refuse, before long work, a report that could not be written."""
    require("matplotlib", "report")
    require("jinja2", "report")
    check_writable(path, inputs)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is a web page, so give it a name that ends in .html")


def write_page(
    findings: Findings, path: PathLike, inputs: Sequence[PathLike], command: str | None
) -> None:
    """Write every section, then the command, the versions and the hashes of the input files."""
    import jinja2

    progress("Writing the report")
    sections = {section.title: list(section.blocks()) for section in findings.sections}
    sections["To reproduce this"] = list(_record(inputs, command))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("safelfd.report", ""),
        autoescape=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html.jinja").render(
        findings=findings, sections=sections, files=inputs, svg=_svg
    )
    with atomic(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _svg(plot: Figure) -> str:
    """The plot as a data address."""
    image = io.BytesIO()
    with styled(), warnings.catch_warnings():
        # The browser sets the text, with fonts that Matplotlib does not have.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        sheet = figure(*plot.size)
        plot.draw(sheet.add_subplot())
        sheet.savefig(image, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _record(inputs: Sequence[PathLike], command: str | None) -> Iterator[Block]:
    if command:
        yield Command(command)
    versions = [f"safelfd {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in _LIBRARIES]
    system = f"{platform.system()} {platform.machine()}"
    yield Terms({"Versions": ", ".join(versions), "System": system})
    if inputs:
        yield Heading("SHA-256 of the input files")
        yield Terms({str(path): _file_hash(path) for path in inputs}, fixed_width=True)


def _file_hash(path: PathLike) -> str:
    if not Path(path).is_file():
        return "not computed for a folder or a pipe"
    with Path(path).open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
