"""One document gives the same findings as text, as JSON and as a page."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

from safelfd.report.document import (
    Bullets,
    Command,
    Figure,
    Findings,
    Heading,
    Section,
    Table,
    Terms,
    number,
)
from safelfd.report.results import findings_of
from safelfd.report.text import to_json, to_text
from safelfd.report.write import write_report

LABEL = "[red]<i>a\x1b[2J\x07\r\n\x9b\u202eb"
SHOWN = r"[red]<i>a\x1b[2J\x07\r\n\x9b\u202eb"


@dataclass
class Census:
    name: str


@findings_of.register
def _census_findings(found: Census, given) -> Findings:
    name = found.name
    blocks = [name, Heading(name), Command(name), Bullets([name]), Terms({name: name})]
    blocks += [Table([name], [[name]]), Table([name], [])]
    sections = [Section("Every block", lambda: blocks)]
    return Findings("A census", name, warnings=[name], sections=sections, fields={"name": name})


def test_a_new_result_needs_one_function_and_its_labels_stay_text(tmp_path, read_page):
    findings = findings_of(Census(LABEL), None)
    write_report(Census(LABEL), tmp_path / "r.html")
    page = read_page(tmp_path / "r.html")
    for text in to_text(findings, details=True), page.text:
        assert text.count(SHOWN) == 11
        assert not set(text) & set("\x1b\x07\r\x9b\u202e")
    assert "i" not in page.tags
    assert json.loads(to_json(findings))["name"] == LABEL and to_json(findings).isascii()


def test_text_leads_with_the_verdict_and_works_out_only_what_it_shows():
    findings = Findings(
        "Title",
        "The verdict.",
        summary=[Figure("Never drawn", lambda ax: 1 / 0)],
        next_step=["Do this."],
        sections=[Section("Short", lambda: ["Shown."], True), Section("Long", lambda: [1 / 0])],
    )
    lines = [line for line in to_text(findings).splitlines() if line]
    assert lines == ["The verdict.", "Next", "Do this.", "Short", "Shown.", "--details adds: long."]
    with pytest.raises(ZeroDivisionError):
        to_text(findings, details=True)


def test_json_is_strict_and_a_reason_withholds_the_certificate():
    fields = {"certified": True, "values": np.array([1, np.nan, np.inf]), "of": Census("a")}
    findings = Findings("Title", "No.", True, "why", fields=fields)
    found = json.loads(to_json(findings))
    assert (found["certified"], found["reason"], findings.failed) == (False, "why", True)
    assert (found["values"], found["of"]) == ([1, None, None], {"name": "a"})


@pytest.mark.parametrize(
    ("value", "text"),
    [(None, ""), (-1e-12, "0"), (0.12345, "0.123"), (np.int64(1234), "1,234"), (999.7, "1,000")],
)
def test_numbers(value, text):
    assert number(value) == text
