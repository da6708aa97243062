"""Findings as terminal text, and as JSON."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

from rich import box, table
from rich.console import Console
from rich.text import Text

from safelfd.report.document import (
    Block,
    Bullets,
    Command,
    Findings,
    Heading,
    Table,
    Terms,
    printable,
)

_MOST_ROWS = 20
_WIDEST = 100


def to_json(findings: Findings) -> str:
    """One strict JSON object, in which a number that is not finite is null."""
    shared = {name: getattr(findings, name) for name in ("verdict", "reason", "warnings", "notes")}
    withheld = {"certified": False} if findings.reason else {}
    return json.dumps(_plain({**shared, **findings.fields, **withheld}), indent=2) + "\n"


def to_text(findings: Findings, details: bool = False) -> str:
    """The verdict, the next step and the brief sections; with `details`, every section."""
    colour = "red" if findings.failed else "green" if findings.passed else ""
    parts = [
        styled_text([findings.verdict], f"bold {colour}") + styled_text(findings.summary),
        styled_text((f"Warning: {line}" for line in findings.warnings), "yellow")
        + styled_text(f"Note: {line}" for line in findings.notes),
    ]
    if findings.next_step:
        parts.append(styled_text([Heading("Next"), *findings.next_step]))
    shown = [section for section in findings.sections if details or section.brief]
    parts += [styled_text([Heading(section.title), *section.blocks()]) for section in shown]
    if len(shown) < len(findings.sections):
        rest = "; ".join(s.title.lower() for s in findings.sections if not s.brief)
        parts.append(styled_text([f"--details adds: {rest}."], "dim"))
    return "\n\n".join(part.rstrip("\n") for part in parts if part) + "\n"


def styled_text(blocks: Iterable[Block], style: str = "") -> str:
    """Blocks wrapped for standard output, and coloured if it is a terminal."""
    console = Console()
    console.width = min(console.width, _WIDEST)
    with console.capture() as captured:
        for block in blocks:
            for part in _parts(block):
                console.print(part, style=style or None, soft_wrap=isinstance(block, Command))
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())


def _parts(block: Block) -> Iterator[Text | table.Table]:
    match block:
        case str():
            yield _text(block)
        case Heading(text):
            yield _text(text, "bold")
        case Command(text):
            yield _text(f"  {text}")
        case Bullets(lines):
            yield _pairs(("-", line) for line in lines)
        case Terms(entries):
            yield _pairs((f"{name}:", value) for name, value in entries.items())
        case Table(header, rows):
            most = _MOST_ROWS if block.folded else len(rows)
            cells = block.cells()[:most]
            drawn, numeric = table.Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0)), block.numeric()
            for i, title in enumerate(header):
                side: Any = "right" if i in numeric else "left"
                drawn.add_column(_text(title), justify=side, overflow="fold")
            for row in cells:
                drawn.add_row(*map(_text, row))
            yield drawn
            if len(rows) > most:
                yield _text(f"These are the first {most} of {len(rows):,}; --json lists all.")


def _pairs(rows: Iterable[tuple[str, str]]) -> table.Table:
    grid = table.Table.grid(*(table.Column(overflow="fold") for _ in range(2)), padding=(0, 1))
    for row in rows:
        grid.add_row(*map(_text, row))
    return grid


def _text(text: str, style: str = "") -> Text:
    """Brackets and control characters in users' labels stay text."""
    return Text(printable(text), style)


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
