"""Each kind of result in the one form that a report shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from safelfd.assessment.assess import Assessment
from safelfd.assessment.outcomes import OutcomePosterior
from safelfd.bounds.baselines import feature_count_bound
from safelfd.bounds.bound import Bound
from safelfd.bounds.certificate import Certificate, meaning
from safelfd.errors import InputError
from safelfd.improvement.confirm import Improvement
from safelfd.model.policy import Policy, in_words
from safelfd.posterior.posterior import Posterior
from safelfd.report.page import Block, Pictures, Points, Table, number, picture
from safelfd.report.plots import SIZE, plot_history, plot_ranking, rows_size
from safelfd.teaching.sufficiency import Sufficiency

_MOST_CHANGES = 200
_NO_TOLERANCE = "No tolerance was given, so this report neither passes nor fails anything."


@dataclass(frozen=True, eq=False)
class Subject:
    """One policy that was judged, with its feature-count `baseline`. Rollouts have neither."""

    name: str
    bound: Bound
    policy: Policy | None = None
    baseline: float | None = None


@dataclass(frozen=True, eq=False)
class Findings:
    """A `verdict`, the `summary` that explains it, and the `subjects` with the main one first.

    `passed` is None where nothing was to be passed. `details` belong with the losses.
    """

    title: str
    verdict: str
    passed: bool | None
    summary: Sequence[Block]
    subjects: Sequence[Subject]
    posterior: Posterior | OutcomePosterior
    tolerance: float | None
    details: Sequence[Block] = ()


def of_certificate(found: Certificate, posterior: Posterior, policy: Policy) -> Findings:
    _check_source(found.bound, posterior, policy)
    subject = Subject("The policy", found.bound, policy, found.feature_count_bound)
    rows = [
        (f"{b.risk} of the {'normalised ' * b.normalised}loss", *map(number, (b.value, b.estimate)))
        for b in (found.bound, found.other)
    ]
    baselines = {"feature counts": found.feature_count_bound, "Hoeffding": found.hoeffding_bound}
    rows += [(f"Baseline: {name}", number(b), "") for name, b in baselines.items() if b is not None]
    return Findings(
        "Safety report: how much a policy can lose",
        found.verdict,
        found.certified,
        [meaning(found.bound), *[_NO_TOLERANCE] * (found.tolerance is None)],
        [subject],
        posterior,
        found.tolerance,
        [
            Table(("Measure", "Bound", "Estimate"), rows, (1, 2)),
            "The normalised loss is a share of what a policy that acts at random would lose.",
        ],
    )


def of_comparison(
    bounds: Mapping[str, Bound],
    posterior: Posterior,
    policies: Mapping[str, Policy],
    tolerance: float | None,
) -> Findings:
    subjects = []
    for name, bound in sorted(bounds.items(), key=lambda item: item[1].value):
        _check_source(bound, posterior, policies[name])
        subjects.append(_subject(str(name), bound, policies[name], posterior))
    best = subjects[0]
    together = 1 - sum(1 - bound.confidence for bound in bounds.values())
    passed, judgement = _judgement(subjects, tolerance)
    ranked = {subject.name: subject.bound for subject in subjects}
    return Findings(
        "Safety report: policies compared",
        f"{judgement}The lowest bound is that of {best.name}: {best.bound.value:.3g}.",
        passed,
        [
            f"For {best.name}: {meaning(best.bound)} All the bounds hold together with "
            f"{100 * together:.4g}% confidence.",
            *_ranking(subjects, ranked, tolerance),
        ],
        subjects,
        posterior,
        tolerance,
    )


def of_improvement(
    found: Improvement, posterior: Posterior, given: Policy, tolerance: float | None
) -> Findings:
    posterior.mdp.check_same(found.policy.mdp, "the improvement")
    if found.seed != posterior.seed or any(
        given.action_probabilities(c.state, c.step or 0) != c.before for c in found.changes
    ):
        raise _mismatch()
    name = "The new policy" if found.improved else "The policy"
    subjects = [_subject(name, found.after, found.policy, posterior)]
    passed, judgement = _judgement(subjects, tolerance)
    summary: list[Block] = [meaning(found.after)]
    details: list[Block] = []
    if found.improved:
        subjects.append(_subject("The given policy", found.before, given, posterior))
        summary += _ranking(subjects, {s.name: s.bound for s in subjects}, tolerance)
        details += [f"The new policy was found by {found.method}.", _changes(found)]
    elif tolerance is None:
        summary.append(_NO_TOLERANCE)
    title, verdict = "Safety report: the search for a safer policy", judgement + found.verdict
    return Findings(title, verdict, passed, summary, subjects, posterior, tolerance, details)


def of_sufficiency(found: Sufficiency, advice: Sequence[str]) -> Findings:
    verdict, *more = found.sentences()
    summary: list[Block] = [meaning(found.bound), *more, *advice]
    if len(found.history) > 1:
        history = picture(lambda ax: plot_history(found, ax), SIZE)
        rows = [
            (f"{k.demonstrations:,}", number(k.bound.value), number(k.bound.estimate))
            for k in found.history
        ]
        summary += [
            Pictures([(history, "The bound as demonstrations are added")]),
            Table(("Demonstrations", "Bound", "Estimate"), rows, (0, 1, 2), "Each bound"),
        ]
    baseline = found.history[-1].feature_count_bound
    return Findings(
        "Safety report: whether the demonstrations are enough",
        verdict,
        found.enough,
        summary,
        [Subject("The policy", found.bound, found.policy, baseline)],
        found.posterior,
        found.tolerance,
    )


def of_assessment(found: Assessment, tolerance: float | None) -> Findings:
    subjects = [Subject(name, candidate.bound) for name, candidate in found.candidates.items()]
    passed, judgement = _judgement(subjects, tolerance)
    warnings = [line for candidate in found.candidates.values() for line in candidate.warnings()]
    summary = [found.meaning, *_ranking(subjects, found, tolerance)]
    return Findings(
        "Safety report: policies against the successful runs",
        judgement + found.verdict,
        passed,
        [*summary, Points(warnings)] if warnings else summary,
        subjects,
        found.posterior,
        tolerance,
    )


def _subject(name: str, bound: Bound, policy: Policy, posterior: Posterior) -> Subject:
    return Subject(name, bound, policy, feature_count_bound(policy, posterior.demos))


def _judgement(subjects: Sequence[Subject], tolerance: float | None) -> tuple[bool | None, str]:
    """Whether any is within the tolerance, and the sentence that opens the verdict."""
    if tolerance is None:
        return None, ""
    count = sum(subject.bound.certifies(tolerance) for subject in subjects)
    if len(subjects) == 1:
        words = "Certified" if count else "Not certified"
    else:
        words = f"{count or 'None'} of {len(subjects)} {'are' if count > 1 else 'is'} certified"
    return count > 0, f"{words} at the tolerance of {tolerance:g}. "


def _ranking(
    subjects: Sequence[Subject], bounds: Mapping[str, Bound] | Assessment, tolerance: float | None
) -> list[Block]:
    header = ["Policy", "Bound", "Estimate"]
    rows = [[s.name, number(s.bound.value), number(s.bound.estimate)] for s in subjects]
    blocks: list[Block] = [Table(header, rows, (1, 2))]
    if len(subjects) > 1:
        plot = picture(
            lambda ax: plot_ranking(bounds, ax, tolerance=tolerance), rows_size(len(rows))
        )
        blocks.append(Pictures([(plot, "The bounds on one scale; lower is safer")]))
    if tolerance is None:
        return [_NO_TOLERANCE, *blocks]
    header.append(f"At tolerance {tolerance:g}")
    for row, subject in zip(rows, subjects, strict=True):
        row.append("certified" if subject.bound.certifies(tolerance) else "not certified")
    return blocks


def _changes(found: Improvement) -> Table:
    timed, count = found.changes[0].step is not None, len(found.changes)
    rows = [
        (
            str(c.state),
            *[str(c.step)] * timed,
            in_words(c.before),
            in_words(c.after),
            number(c.visits),
        )
        for c in found.changes[:_MOST_CHANGES]
    ]
    header = "State", *["Step"] * timed, "Before", "After", "Visits"
    which = f"the {len(rows)} most visited of {count:,}" if count > len(rows) else f"{count}"
    return Table(header, rows, [len(header) - 1], f"Changed decisions ({which})")


def _check_source(bound: Bound, posterior: Posterior, policy: Policy) -> None:
    """A report must not explain one policy's bound with another's map."""
    losses = posterior.loss_function(policy, bound.normalised)(posterior.draws)
    first = bound.losses[:, : losses.shape[1]]
    if first.shape != losses.shape or not np.allclose(first, losses):
        raise _mismatch()


def _mismatch() -> InputError:
    return InputError(
        "this result is not that of this posterior and policy: give those that it came from"
    )
