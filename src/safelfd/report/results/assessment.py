"""The findings of `assess`, and of `enough` and `tune` on episodes with no model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from safelfd.assessment.assess import Assessment
from safelfd.assessment.basis import column_names
from safelfd.assessment.candidate import Candidate
from safelfd.assessment.enough import Enough
from safelfd.assessment.gain import share_starts
from safelfd.assessment.tuning import TunedController
from safelfd.model.runs import Runs
from safelfd.posterior.posterior import Posterior
from safelfd.report.bounds import (
    BEFORE_RELYING,
    NO_TOLERANCE,
    VERDICTS,
    bound_fields,
    certified,
    each_detailed,
    judgement,
    losses,
    on_one_scale,
)
from safelfd.report.document import Block, Bullets, Figure, Findings, Section, Table
from safelfd.report.loss_sources import by_feature, signed
from safelfd.report.posteriors import array_hash, draws_fields, settings, weights
from safelfd.report.results import Given, findings_of
from safelfd.report.trajectories import plot_trajectories

_CHECKED = "agreement", "traits", "suspect", "undetermined", "doubted", "clocks"
_MISHAPS = (
    "The bound allows for mishaps that no rollout showed, so no shortfall is drawn below the mean "
    "in the table."
)
_PLOTTED_COLUMNS = 2
#: A bound within this multiple of the floor is mostly noise, whose causes are not worth telling.
_NEAR_FLOOR = 2


@findings_of.register
def assessment_findings(found: Assessment, given: Given, lead: bool = True) -> Findings:
    """`lead` says how much safer the best candidate is than the next, where they share starts."""
    posterior, tolerance, every = found.posterior, given.tolerance, list(found.candidates.values())
    bounds = {candidate.name: candidate.bound for candidate in every}
    passed = {c.name: certified(c.bound, tolerance, c.reason) for c in every}
    entries = [_entry(candidate, passed[candidate.name], tolerance) for candidate in every]

    def each(part: Callable[[Candidate], Iterator[Block]]) -> Iterator[Block]:
        return each_detailed(list(bounds), lambda name: part(found.candidates[name]))

    key = (
        "This is what each column adds to the shortfall, on average under the worst "
        f"{100 - 100 * found.best.bound.risk.level:.6g}% of the plausible rewards. Below 0, the "
        "policy does better in it than the successful runs."
    )
    check, named = posterior.check.sentences(), bool(posterior.feature_names)
    sections = [
        Section(
            "How large the shortfall may be",
            partial(losses, bounds, tolerance, "shortfall", note=_MISHAPS * found.task.normalised),
        ),
        Section("Where the risk lies", lambda: [key, *each(partial(_causes, found))]),
        *[
            Section("The worst plausible reward", lambda: each(partial(_worst, posterior))),
            Section("What is wanted", partial(weights, posterior), True),
        ]
        * named,
        *[Section("Model check", lambda: [Bullets(check)], True)] * bool(check),
        Section("Assumptions", lambda: [Bullets([*found.assumptions, found.blind_spot])], True),
        Section(
            "Settings and convergence",
            lambda: settings(posterior, found.best.bound, tolerance, _hashes(found.task.runs)),
        ),
    ]
    return Findings(
        "Safety report: policies against the successful runs",
        judgement(passed, tolerance) + found.verdict,
        None if tolerance is None else any(passed.values()),
        found.best.reason,
        summary=[found.meaning, *_summary(found, tolerance, lead)],
        warnings=[line for line in found.warnings() if line != found.best.reason],
        next_step=_next_step(every, tolerance),
        sections=sections,
        fields={
            **entries[0],
            "confidence": found.confidence,
            "tolerance": tolerance,
            "meaning": found.meaning,
            "blind_spot": found.blind_spot,
            "candidates": entries,
            **_posterior_fields(found),
        },
    )


@findings_of.register
def enough_findings(found: Enough, given: Given) -> Findings:
    given.check_tolerance(found.tolerance)
    posterior, title = found.posterior, "Are the demonstrations enough?"
    own = {
        "enough": found.enough,
        "bound": found.bound,
        "floor": found.floor,
        "tolerance": found.tolerance,
        "demonstrations": int(found.task.trusted.sum()),
        "advice": found.advice,
    }
    if found.assessment:
        base = assessment_findings(found.assessment, Given(tolerance=found.tolerance))
        return replace(base, title=title, verdict=str(found), fields={**base.fields, **own})
    return Findings(
        title,
        str(found),
        found.enough,
        summary=[
            "The bound is about what held-out demonstrations would get. 0 is as good as the "
            "demonstrations, and 1 no better than doing nothing.",
            f"Demonstrations: {found.task.runs}.",
        ],
        warnings=[*posterior.check.warnings(), *filter(None, [posterior.check.objection])],
        fields={**own, "rollouts": found.rollouts, **_posterior_fields(found)},
    )


@findings_of.register
def tuned_findings(found: TunedController, given: Given) -> Findings:
    base = assessment_findings(found.assessment, given, lead=False)
    names = "improved", "parameters", "searched", "gain", "least_gain", "evaluations"
    listed = ",".join(f"{value:.6g}" for value in found.parameters)
    return replace(
        base,
        title="Safety report: a tuned controller",
        verdict=str(found),
        passed=found.improved if base.passed is None else base.passed,
        summary=[f"Parameters: {listed}", *base.summary],
        fields={**base.fields, **{name: getattr(found, name) for name in names}},
    )


def _entry(candidate: Candidate, passed: bool | None, tolerance: float | None) -> dict[str, Any]:
    names = (
        "reason", "failure_rate_bound", "floor", "mean_shortfall", "rollouts", "undetermined",
        "extrapolated", "main_risk", "causes", "contributions", "feature_scale",
    )  # fmt: skip
    return {
        "candidate": candidate.name,
        **bound_fields(candidate.bound),
        "certified": passed,
        "failures": candidate.failures[0] if candidate.failures[1] else None,
        **{name: getattr(candidate, name) for name in names},
        "advice": None if tolerance is None else candidate.advice(tolerance),
    }


def _posterior_fields(found: Assessment | Enough) -> dict[str, Any]:
    check = found.posterior.check
    return {
        **draws_fields(found.posterior),
        "discount": found.task.features.discount,
        "doubted": [
            {"episode": episode, "reason": reason} for episode, reason in check.doubted.items()
        ],
        "left_out": check.clocks,
        "model_check": {name: getattr(check, name) for name in _CHECKED},
    }


def _summary(found: Assessment, tolerance: float | None, lead: bool) -> Iterator[Block]:
    every = found.candidates.values()
    columns: dict[str, list[Any]] = {
        "Candidate": [c.name for c in every],
        "Bound": [c.bound.value for c in every],
        "Mean": [c.mean_shortfall for c in every],
        "Failures": list(map(_failures, every)),
        "Verdict": [VERDICTS[certified(c.bound, tolerance, c.reason)] for c in every],
    }
    yield Table.of({name: cells for name, cells in columns.items() if set(cells) != {""}})
    yield from on_one_scale(found, len(every), tolerance)
    yield (
        f"From {found.task.runs}. The floor is about {found.best.floor:.2g}: the bound that "
        f"{found.best.rollouts:,} held-out demonstrations would get."
    )
    first, second, *_ = *every, None
    if lead and first and second and share_starts(first.shortfall, second.shortfall):
        least = found.gain(first.name, second.name).least
        yield (
            f"On their shared starts, {first.name} is safer than {second.name} by at least "
            f"{least:.2g}."
            if least > 0
            else f"Their shared starts do not tell {first.name} from {second.name}."
        )
    if risky := [c for c in every if c.causes and c.bound.value > _NEAR_FLOOR * c.floor]:
        yield Bullets([f"The risk of {c.name}: {'; '.join(map(str, c.causes))}." for c in risky])


def _failures(candidate: Candidate) -> str:
    (failures, trials), limit = candidate.failures, candidate.failure_rate_bound
    return "" if limit is None else f"{failures}/{trials}, rate ≤ {np.ceil(100 * limit):.0f}%"


def _next_step(every: list[Candidate], tolerance: float | None) -> list[Block]:
    if tolerance is None:
        return [NO_TOLERANCE.format("shortfall")]
    advice = {c.name: str(c.advice(tolerance)) for c in every if not c.certifies(tolerance)}
    lines = [
        f"{', '.join(name for name in advice if advice[name] == text)}: {text}"
        for text in dict.fromkeys(advice.values())
    ]
    if len(advice) < len(every):
        lines.insert(0, BEFORE_RELYING.format("a"))
    return [Bullets(lines)]


def _hashes(runs: Runs) -> dict[str, str]:
    raw = (runs.raw.states, runs.raw.actions) if runs.raw else ()
    columns = runs.episode, runs.step, runs.features, ~runs.failed, runs.preferences
    return {"The runs": array_hash(*columns, *raw)}


def _causes(found: Assessment, candidate: Candidate) -> Iterator[Block]:
    """The columns in order of what they add to the shortfall, and the first few through time."""
    added, raw = candidate.contributions, found.task.runs.raw
    parts = np.array(list(added.values()))
    yield from by_feature(list(added), {"Adds to shortfall": signed(parts)}, parts)
    key = "The band holds 90% of the demonstrations, and the thick line is their median."
    for column in sorted(column_names(raw) if raw else (), key=lambda n: -added[n])[
        :_PLOTTED_COLUMNS
    ]:
        draw = partial(plot_trajectories, found, candidate=candidate.name, column=column)
        yield Figure(f"{candidate.name}: {column} through the episode", draw, key=key)
        key = ""


def _worst(posterior: Posterior, candidate: Candidate) -> Iterator[Block]:
    """The draw with the largest shortfall, beside the mean reward."""
    shortfalls = candidate.bound.losses[:, : posterior.draws.weights.shape[1]].ravel()
    worst, mean = posterior.weights[shortfalls.argmax()], posterior.mean_weights
    yield (
        f"The largest shortfall among the {shortfalls.size:,} rewards drawn is "
        f"{shortfalls.max():.3g}, sampling error in the mean returns included. "
        "The weights that differ most from the mean come first."
    )
    columns = {"Weight here": signed(worst), "Mean weight": signed(mean)}
    yield from by_feature(posterior.feature_names, columns, np.abs(worst - mean))
