"""The report's section on what reproduces it: settings, seed, versions and hashes."""

import hashlib
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from safelfd import __version__
from safelfd.io.files import PathLike, reading
from safelfd.posterior.posterior import Posterior
from safelfd.report.findings import Findings
from safelfd.report.page import Block, Command, Heading, Terms

_LIBRARIES = "numpy", "scipy", "numba", "polars", "arviz-stats", "highspy", "matplotlib"


def record(findings: Findings, inputs: Iterable[PathLike], command: str | None) -> list[Block]:
    """Everything that someone needs to get the same result."""
    versions = [f"safelfd {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in _LIBRARIES]
    files = [(str(path), _file_hash(path)) for path in inputs]
    hashed: list[Block] = [Heading("SHA-256 of the input files"), Terms(files, True)]
    return [
        *([Command(command)] if command else []),
        Terms(
            [
                *_settings(findings),
                ("Versions", ", ".join(versions)),
                ("System", f"{platform.system()} {platform.machine()}"),
            ]
        ),
        *(hashed if files else []),
        Heading("SHA-256 of the data as they were read"),
        Terms(_data_hashes(findings), True),
    ]


def _settings(findings: Findings) -> list[tuple[str, str]]:
    posterior, bound = findings.posterior, findings.subjects[0].bound
    each, checks = " for each bound" * (len(findings.subjects) > 1), posterior.diagnostics
    entries = [
        ("Seed", str(posterior.seed)),
        ("Measure", f"{bound.risk}{', normalised' * bound.normalised}"),
        ("Confidence", f"{100 * bound.confidence:.6g}%{each}"),
        ("Tolerance", "none" if findings.tolerance is None else f"{findings.tolerance:g}"),
        ("Prior", str(posterior.prior)),
        (
            "Draws",
            f"{bound.losses.size:,}, worth {bound.effective_draws:,.0f} independent ones in the "
            f"tail ({posterior.effective_draws:,} asked for)",
        ),
        (
            "Convergence",
            f"largest R-hat of a weight {checks['r_hat']:.3f}, "
            f"least effective size {checks['effective_size']:,.0f}",
        ),
    ]
    if isinstance(posterior, Posterior):
        return [*entries, ("Demonstrator", repr(posterior.demonstrator))]
    return [*entries, ("Discount", f"{posterior.discount:g}")]


def _data_hashes(findings: Findings) -> list[tuple[str, str]]:
    """These also identify data that came from no file."""
    posterior = findings.posterior
    if not isinstance(posterior, Posterior):
        runs = posterior.runs
        columns = runs.episode, runs.step, runs.features, runs.succeeded, runs.preferences
        return [("The runs", _array_hash(*columns))]
    demos = posterior.demos
    steps = demos.episode, demos.step, demos.pair, demos.next_state, demos.failed
    return [
        ("The problem", posterior.mdp.fingerprint),
        ("The demonstrations", _array_hash(*steps)),
        *((s.name, _array_hash(s.policy.probabilities)) for s in findings.subjects if s.policy),
    ]


def _array_hash(*arrays: object) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.asarray(array, "<f8").tobytes())
    return digest.hexdigest()


def _file_hash(path: PathLike) -> str:
    if Path(path).exists() and not Path(path).is_file():
        return "none: this is no ordinary file"
    with reading(path) as file, file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
