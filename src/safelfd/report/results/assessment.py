"""The findings of `assess`."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from safelfd.assessment.assess import Assessment, Candidate
from safelfd.assessment.outcomes import OutcomePosterior
from safelfd.report.bounds import MOST_DETAILED, bound_fields, certified, judgement, losses, ranking
from safelfd.report.document import Block, Findings, Heading, Points, Section
from safelfd.report.loss_sources import by_feature, signed
from safelfd.report.posteriors import array_hash, settings, weights
from safelfd.report.results import Given, findings_of


@findings_of.register
def assessment_findings(found: Assessment, given: Given) -> Findings:
    posterior, tolerance, runs = found.posterior, given.tolerance, found.posterior.runs
    bounds = {name: candidate.bound for name, candidate in found.candidates.items()}
    passed = {name: certified(bound, tolerance) for name, bound in bounds.items()}
    entries = [
        {
            "candidate": name,
            **bound_fields(candidate.bound),
            "certified": passed[name],
            "mean_shortfall": candidate.mean_shortfall,
            "rollouts": candidate.rollouts,
            "undetermined": candidate.undetermined,
            "extrapolated": candidate.extrapolated,
            "main_risk": candidate.main_risk,
            "contributions": candidate.contributions,
            "feature_scale": candidate.feature_scale,
        }
        for name, candidate in found.candidates.items()
    ]

    def each(part: Callable[[Candidate], Iterator[Block]]) -> Iterator[Block]:
        for candidate in list(found.candidates.values())[:MOST_DETAILED]:
            yield from [Heading(candidate.name)] * (len(bounds) > 1)
            yield from part(candidate)

    def record() -> Iterator[Block]:
        columns = runs.episode, runs.step, runs.features, runs.succeeded, runs.preferences
        return settings(posterior, found.best.bound, tolerance, {"The runs": array_hash(*columns)})

    key = (
        "With no states to point to, this is what each feature adds to the shortfall, on average "
        f"under the worst {100 - 100 * found.best.bound.risk.level:.6g}% of the plausible "
        "rewards. Below 0, the policy does better in it than the successful runs."
    )
    return Findings(
        "Safety report: policies against the successful runs",
        judgement(passed, tolerance) + found.verdict,
        None if tolerance is None else any(passed.values()),
        summary=[found.meaning, f"Labelled: {runs}", *ranking(bounds, passed, tolerance)],
        warnings=[line for candidate in found.candidates.values() for line in candidate.warnings()],
        sections=[
            Section(
                "How large the shortfall may be", partial(losses, bounds, tolerance, "shortfall")
            ),
            Section("Where the risk lies", lambda: [key, *each(_causes)]),
            Section("The worst plausible reward", lambda: each(partial(_worst, posterior))),
            Section("What is wanted", partial(weights, posterior, posterior.feature_scale), True),
            Section("Model check", lambda: [Points(posterior.check.sentences())], True),
            Section("Assumptions", lambda: [Points(found.assumptions)], True),
            Section("Settings and convergence", record),
        ],
        fields={
            **entries[0],
            "confidence": found.confidence,
            "tolerance": tolerance,
            "meaning": found.meaning,
            "candidates": entries,
            "discount": posterior.discount,
            "weights": dict(zip(runs.feature_names, posterior.mean_weights, strict=True)),
            "model_check": posterior.check,
            "diagnostics": posterior.diagnostics,
            "seed": posterior.seed,
        },
    )


def _causes(candidate: Candidate) -> Iterator[Block]:
    """The features in order of what they add to a candidate's shortfall."""
    parts = np.array(list(candidate.contributions.values()))
    return by_feature(list(candidate.contributions), {"Adds to shortfall": signed(parts)}, parts)


def _worst(posterior: OutcomePosterior, candidate: Candidate) -> Iterator[Block]:
    """The draw with the largest shortfall, beside the mean reward."""
    shortfalls = candidate.bound.losses[:, : posterior.draws.weights.shape[1]].ravel()
    worst, mean = posterior.weights[shortfalls.argmax()], posterior.mean_weights
    yield (
        f"The largest shortfall among the {shortfalls.size:,} rewards drawn is "
        f"{shortfalls.max():.3g}, sampling error in the mean returns included. "
        "The weights that differ most from the mean come first."
    )
    columns = {"Weight here": signed(worst), "Mean weight": signed(mean)}
    yield from by_feature(posterior.runs.feature_names, columns, np.abs(worst - mean))
