"""The findings of `learn --method entropy` and `--method failure`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from safelfd.infer.counterfactual import Counterfactual
from safelfd.infer.failure import FailureFit
from safelfd.infer.fit import STEP, EntropyFit
from safelfd.infer.intervals import FEW_CLUSTERS, Estimate
from safelfd.model.labels import Labels
from safelfd.report.document import Block, Bullets, Findings, Section, Table, Terms, counted
from safelfd.report.results import Given, findings_of

#: Up to this many labels in the `demonstrator` column are compared without being asked for.
MOST_GROUPS = 6
_MOST_UNFOLDED = 60
_COLUMNS = "Standard error", "95% interval"


@findings_of.register
def fit_findings(fit: EntropyFit, given: Given, failures_ignored: bool = False) -> Findings:
    found = _point_findings(fit) if fit.maximum is None else _table_findings(fit)
    ending = fit.ending and fit.ending.warning
    fields = {
        "estimates": fit.estimates,
        "log_likelihood": fit.log_likelihood,
        "choices": fit.choices,
        "discount": fit.discount,
        "ending": fit.ending,
        "weights": dict(zip(fit.problem.feature_names, fit.weights, strict=True)),
        "dropped_features": fit.problem.dropped_features,
        "step_reward": fit.step_reward,
        "iterations": fit.iterations,
        "feature_error": fit.feature_error,
    }
    summary = list(found.summary)
    if dropped := [name for name in fit.problem.dropped_features if name not in fit.estimates]:
        summary.append(f"Left out, being 0 everywhere: {Labels(dropped).preview()}.")
    if isinstance(fit, FailureFit):
        push = dict(zip(fit.problem.feature_names, fit.push, strict=True))
        fields |= {"push": push, "trust": fit.contrast and fit.contrast.trust}
        summary.append(_reading(fit))
    if failures_ignored:
        summary.append("The failures were ignored; --method failure learns from them too.")
    steps = (
        f"Converged in {fit.iterations} iterations, to a feature error of {fit.feature_error:.1e}."
    )
    return replace(
        found,
        summary=summary,
        warnings=[*found.warnings, *([ending] if ending else [])],
        sections=[*found.sections, Section("Convergence", lambda: [steps])],
        fields={**fields, **found.fields},
    )


def with_ratios(found: Findings, ratios: Mapping[str, Estimate]) -> Findings:
    """Add ratios of weights."""
    return _adding(found, "Ratios", [_table("Ratio", "Estimate", ratios)], {"ratios": ratios})


def with_groups(found: Findings, fit: EntropyFit) -> Findings:
    """Add each demonstrator's own estimates, and how they differ from the first one's."""
    tables = {name: group.table() for name, group in fit.groups.items()}
    first, *others = tables
    differences = {name: fit.differences(name, first) for name in others}
    blocks: list[Block] = []
    for name, group in fit.groups.items():
        blocks += [f"{name}: {_extent(group)}", _table("Feature", "Estimate", tables[name])]
    for name, table in differences.items():
        blocks += [f"{name} less {first}:", _table("Feature", "Difference", table)]
    blocks.append("A group that chooses more consistently has larger weights throughout.")
    groups = {
        name: {**_columns(tables[name], group), "log_likelihood": group.log_likelihood}
        for name, group in fit.groups.items()
    }
    fields = {"groups": groups, "reference_group": first, "differences": differences}
    return _adding(found, "By demonstrator", blocks, fields)


def with_counterfactual(found: Findings, changed: Counterfactual) -> Findings:
    """Add what would happen after a change."""
    counts = {**changed.counts, "(steps)": changed.steps}
    blocks: list[Block] = [
        "Each feature's expected sum over an episode, discounted as the policy discounts:",
        _table("Feature", "Sum", counts),
        "Its change from the fitted policy in the fitted problem:",
        _table("Feature", "Change", changed.changes),
        "Its mean for a step:",
        _table("Feature", "Mean", changed.rates),
    ]
    parts = "counts", "changes", "rates", "steps", "ending"
    fields = {"counterfactual": {name: getattr(changed, name) for name in parts}}
    if changed.ending and changed.ending.warning:
        found = replace(
            found, warnings=[*found.warnings, f"After the change: {changed.ending.warning}"]
        )
    return _adding(found, "After the change", blocks, fields)


def _adding(found: Findings, title: str, blocks: list[Block], fields: dict[str, Any]) -> Findings:
    sections = sorted(
        [*found.sections, Section(title, lambda: blocks, True)], key=lambda s: not s.brief
    )
    return replace(found, sections=sections, fields={**found.fields, **fields})


def _table_findings(fit: EntropyFit) -> Findings:
    table, held, settings = fit.table(), fit.held_out, fit.estimator.settings
    terms, warnings = {"Log-likelihood": f"{fit.log_likelihood:,.2f}"}, fit.unidentified.sentences()
    if held:
        error = "" if np.isnan(held.standard_error) else f" ± {held.standard_error:.2g}"
        terms["Held-out score"] = f"{held.score:.4f} a choice (log-probability, five folds)"
        terms["Ignoring the state"] = (
            f"{held.baseline:.4f}; the fit gains {held.score - held.baseline:.4f}{error}"
        )
        if held.score < held.baseline - 1e-4:
            warnings.append(
                "The fit predicts held-out choices worse than each action's popularity does: add "
                "features, such as a constant for each action, or check the discount."
            )
    summary: list[Block] = [_table("Feature", "Estimate", table), Terms(terms)]
    if STEP in table:
        summary.append(f"{STEP} is a reward for each step, which sets how soon episodes end.")
    kind = "Penalised" if settings.regularisation else "Maximum-likelihood"
    fields = {
        **_columns(table, fit),
        "table": table,
        "clusters": fit.clusters,
        "held_out": held and {**asdict(held), "beats_baseline": held.beats_baseline},
        "unidentified": fit.unidentified,
    }
    return Findings(
        "Estimates of the reward",
        f"{'Discounted-count' if settings.discounted else kind} estimates in your own units, "
        f"from {_extent(fit)}",
        summary=summary,
        warnings=warnings,
        sections=[Section("Assumptions", partial(_assumptions, fit))],
        fields=fields,
    )


def _point_findings(fit: EntropyFit) -> Findings:
    """A fit with no standard errors: failures moved it, or it has too many features."""
    columns = {
        "Feature": list(fit.estimates),
        "Weight": [f"{x:+.4g}" for x in fit.estimates.values()],
    }
    if isinstance(fit, FailureFit) and fit.push.any():
        columns["Push from failures"] = [f"{x:+.4g}" for x in fit.push / fit.problem.feature_scale]
    rows = Table.of(columns).rows
    summary: list[Block] = [_folded(list(columns), rows, list(fit.estimates.values()))]
    if fit.step_reward:
        summary.append(
            f"Every step also earns {fit.step_reward:+.2f}, which sets how soon episodes end."
        )
    if not fit.estimator.affordable:
        summary.append("With this many features and states, standard errors are past the limit.")
    return Findings(
        "The learned reward",
        f"Penalised weights in your own units, from {counted(fit.choices, 'choice')}.",
        summary=summary,
        fields={"standard_errors": dict.fromkeys(fit.estimates)},
    )


def _assumptions(fit: EntropyFit) -> Iterator[Block]:
    unit = "demonstrator" if fit.estimator.settings.cluster_demonstrators else "episode"
    lines = [
        "Choices are logit in the soft values, with noise of scale 1, so a weight is in log-odds.",
        f"Standard errors are clustered by {unit}. Where fewer than {FEW_CLUSTERS} {unit}s inform "
        "an estimate, its error is at least the model's own, which has independent choices.",
    ]
    if any(task.mdp.estimated for task in fit.estimator.tasks):
        lines.append("They include the sampling error of the counted dynamics and features.")
    yield Bullets(lines)


def _extent(fit: EntropyFit) -> str:
    tasks = fit.estimator.tasks
    episodes = "" if tasks[0].loose else f" in {counted(sum(map(len, tasks)), 'episode')}"
    where = f" and {len(tasks):,} tasks" * (len(tasks) > 1)
    return f"{counted(fit.choices, 'choice')}{episodes}{where}."


def _columns(table: Mapping[str, Estimate], fit: EntropyFit) -> dict[str, Any]:
    return {
        "estimates": fit.estimates,
        "standard_errors": {name: table[name].standard_error for name in fit.estimates},
        "intervals": {name: (table[name].low, table[name].high) for name in fit.estimates},
    }


def _table(names: str, values: str, estimates: Mapping[str, Estimate]) -> Table:
    def cells(found: Estimate) -> tuple[str, str]:
        if not found.standard_error > 0:
            return "", "fixed" if found.standard_error == 0 else "not determined"
        return _digits(found.standard_error, 3), f"{_digits(found.low)} to {_digits(found.high)}"

    rows = [(name, _digits(found.value), *cells(found)) for name, found in estimates.items()]
    return _folded((names, values, *_COLUMNS), rows, [found.value for found in estimates.values()])


def _folded(header: Sequence[str], rows: Sequence[Sequence[object]], values: list[float]) -> Table:
    """A terminal shows only the top of a long table, so that has the largest values."""
    if len(rows) <= _MOST_UNFOLDED:
        return Table(header, rows)
    order = np.argsort(-np.abs(values), kind="stable")
    return Table(header, [rows[i] for i in order], "Every row, the largest first")


def _digits(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.{digits}g}".rstrip(".")


def _reading(fit: FailureFit) -> str:
    if fit.maximum is not None:
        return "There are no failures, so this is the same as --method entropy."
    if fit.contrast is None:
        return f"The failures acted through {fit.objective}."
    trust = fit.contrast.trust
    reading = (
        f"The failures' choices differ from the successes', and count at {trust:.0%} strength."
        if trust
        else "The failures' choices do not clearly differ from the successes', and were not used."
    )
    return reading + " Ends that only failures reach are avoided." * bool(
        fit.contrast.endings.any()
    )
