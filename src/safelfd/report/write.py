"""One offline HTML file that a person can hand to a safety reviewer."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from safelfd.assessment.assess import Assessment
from safelfd.bounds.bound import Bound, check_tolerance
from safelfd.bounds.certificate import Certificate, assumptions
from safelfd.errors import InputError, require
from safelfd.improvement.confirm import Improvement
from safelfd.io.files import PathLike, atomic, check_writable
from safelfd.model.policy import Policy
from safelfd.posterior.posterior import Posterior
from safelfd.report import dangers, findings, sections
from safelfd.report.findings import Findings
from safelfd.report.page import Block, Points, render
from safelfd.report.record import record
from safelfd.runtime import progress
from safelfd.teaching.query import Query
from safelfd.teaching.sufficiency import Sufficiency

Result = Certificate | Mapping[str, Bound] | Improvement | Sufficiency | Assessment
Policies = Policy | Mapping[str, Policy]

#: The most policies that get their own plots and tables.
_MOST_SUBJECTS = 4


def write_report(
    result: Result,
    path: PathLike,
    posterior: Posterior | None = None,
    policy: Policies | None = None,
    *,
    tolerance: float | None = None,
    query: Query | None = None,
    inputs: Iterable[PathLike] = (),
    command: str | None = None,
) -> None:
    """Write the report on what `certify`, `compare`, `improve`, `sufficiency` or `assess` returned.

    Args:
        posterior, policy: what `certify`, `compare` or `improve` was given. The policy is the
            posterior's own by default, and for `compare` it is the policies by name.
        tolerance: to judge the result of `compare`, `improve` or `assess`; others carry their own.
        query: from `next_query`, to say where to demonstrate when `sufficiency` asks for more.
        inputs: files whose hashes the report lists.
        command: how to run it again, shown as it is.
    """
    inputs = list(dict.fromkeys(inputs))
    check_report(path, inputs)
    check_tolerance(tolerance)
    progress("Writing the report")
    found = _findings(result, posterior, policy, tolerance, query)
    if tolerance not in (None, found.tolerance):
        raise InputError("this result has its own tolerance: set it where the result is made")
    parts = _sections(found, result) | {"To reproduce this": record(found, inputs, command)}
    summary = [*found.summary, sections.basis(found, inputs)]
    page = render(found.title, found.verdict, found.passed, summary, parts)
    with atomic(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def check_report(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before long work, a report that could not be written."""
    require("matplotlib", "report")
    require("jinja2", "report")
    check_writable(path, inputs)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is a web page, so give it a name that ends in .html")


def _findings(
    result: Result,
    posterior: Posterior | None,
    policy: Policies | None,
    tolerance: float | None,
    query: Query | None,
) -> Findings:
    if isinstance(result, Assessment):
        return findings.of_assessment(result, tolerance)
    if isinstance(result, Sufficiency):
        return findings.of_sufficiency(result, [str(query)] if query else [])
    if not isinstance(result, Certificate | Improvement | Mapping):
        raise InputError(
            f"there is no report on a {type(result).__name__}: give the result of certify, "
            "compare, improve, sufficiency or assess"
        )
    if not isinstance(posterior, Posterior):
        raise InputError("give the result's posterior too: write_report(result, path, posterior)")
    if isinstance(result, Mapping):
        if not (result and isinstance(policy, Mapping) and set(result) <= set(policy)):
            raise InputError("give the policies too, by name, as they were given to compare")
        return findings.of_comparison(result, posterior, policy, tolerance)
    if isinstance(policy, Mapping):
        raise InputError("this result is about one policy: give that, not several by name")
    if isinstance(result, Certificate):
        return findings.of_certificate(result, posterior, policy or posterior.policy)
    return findings.of_improvement(result, posterior, policy or posterior.policy, tolerance)


def _sections(found: Findings, result: Result) -> dict[str, list[Block]]:
    posterior, subjects = found.posterior, found.subjects[:_MOST_SUBJECTS]
    if isinstance(result, Assessment):
        quantity, taken = "shortfall", result.assumptions
        candidates = [result.candidates[subject.name] for subject in subjects]
        key: list[Block] = [
            "With no states to point to, this is what each feature adds to the shortfall, on "
            f"average under the worst {100 - 100 * subjects[0].bound.risk.level:.6g}% of the "
            "plausible rewards. Below 0, the policy does better in it than the successful runs."
        ]
        places = [dangers.causes(candidate) for candidate in candidates]
        worst = [dangers.worst_shortfall(candidate, result.posterior) for candidate in candidates]
    else:
        assert isinstance(posterior, Posterior)
        quantity, taken = "loss", assumptions(posterior)
        judged = [(s.policy, posterior, s.bound) for s in subjects if s.policy]
        key = dangers.places_key(posterior, subjects[0].bound)
        places = [dangers.places(*each) for each in judged]
        worst = [dangers.worst(*each) for each in judged]
    return {
        f"How large the {quantity} may be": sections.losses(found, subjects, quantity),
        "What is wanted": sections.weights(posterior),
        "Where the risk lies": [*key, *dangers.titled(subjects, places)],
        "The worst plausible reward": dangers.titled(subjects, worst),
        "Model check": sections.model_check(posterior),
        "Assumptions": ["The bound can be wrong if any of these is.", Points(taken)],
    }
