"""The findings of `calibrate`."""

from dataclasses import asdict

from safelfd.bounds.coverage import Calibration
from safelfd.report.document import Findings, Table
from safelfd.report.results import Given, findings_of


@findings_of.register
def calibration_findings(found: Calibration, given: Given) -> Findings:
    method, (header, *rows) = found.method, found.table()
    key = (
        f"Coverage is the share of true rewards whose {'normalised ' * method.normalised}loss was "
        f"within the {method.risk} bound. ± is one standard error."
    )
    fields = {
        "cells": [
            {"demonstrator": kind, "demonstrations": count, **asdict(cell)}
            | {"short": (kind, count) in found.shortfalls}
            for (kind, count), cell in found.cells.items()
        ],
        "risk": type(method.risk).__name__.lower(),
        "level": method.risk.level,
        "confidence": method.confidence,
        "normalised": method.normalised,
        "steps": found.steps,
        "rationality": getattr(method.demonstrator, "rationality", None),
        "distinct": method.distinct,
        "seed": found.seed,
    }
    return Findings("Calibration", found.verdict, summary=[Table(header, rows), key], fields=fields)
