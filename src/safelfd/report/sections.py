"""The report's sections on the losses, the weights and the model check."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from safelfd.assessment.outcomes import OutcomePosterior
from safelfd.model.labels import Labels
from safelfd.posterior.posterior import Posterior
from safelfd.report.findings import Findings, Subject
from safelfd.report.page import Block, Pictures, Points, Table, Terms, counted, number, picture
from safelfd.report.plots import MOST_ROWS, SIZE, feature_names, plot_loss, plot_weights, rows_size

_MOST_SURPRISES = 100
_TRAITS = {
    "rationality": "Rationality (higher is more careful)",
    "slip": "Chance of a random action",
    "concentration": "Concentration (near 0, a state's first choice is repeated)",
    "discount": "Discount that they plan with",
    "drift": "Drift of the reward that they act on",
}


def basis(findings: Findings, files: Sequence[object]) -> Terms:
    """What the verdict rests on, at a glance."""
    posterior = findings.posterior
    entries = [("Files", Labels(map(str, files)).preview())] if files else []
    if isinstance(posterior, OutcomePosterior):
        entries.append(("Evidence", str(posterior.runs)))
    else:
        mdp, demos = posterior.mdp, posterior.demos
        sizes = (mdp.n_states, "state"), (mdp.n_actions, "action"), (mdp.n_features, "feature")
        problem = [counted(*size) for size in sizes] + [f"discount {mdp.discount:g}"]
        shown = counted(demos.successes.n_steps, "successful step")
        if not demos.loose:
            shown += f" in {counted(len(demos.successes), 'demonstration')}"
        reading = posterior.failures
        if reading.runs:
            fate = "read as evidence" if reading.used else "left out"
            shown += f"; {counted(reading.runs, 'failed run')}, {fate}"
        estimated = "estimated from counts; the bound allows for their uncertainty"
        if findings.subjects[0].policy is posterior.policy:
            entries.append(("Policy", "the one learned from the demonstrations"))
        entries += [
            ("Problem", ", ".join(problem + [f"horizon {mdp.horizon}"] * bool(mdp.horizon))),
            ("Transitions", estimated if mdp.estimated else "taken as known"),
            ("Evidence", shown),
            ("Demonstrator", f"looks {posterior.check.verdict}"),
        ]
    if loose := Labels(posterior.check.undetermined):
        entries.append(("Undetermined", f"{counted(len(loose), 'feature')}: {loose.preview(3)}"))
    return Terms(entries)


def losses(findings: Findings, subjects: Sequence[Subject], quantity: str) -> list[Block]:
    """The distribution of each subject's loss or shortfall."""
    plots, marked = [], False
    for subject in subjects:
        baseline = None if subject.bound.normalised else subject.baseline
        marked |= baseline is not None
        draw = partial(
            plot_loss,
            subject.bound,
            tolerance=findings.tolerance,
            baseline=baseline,
            quantity=quantity,
        )
        plots.append((picture(draw, SIZE), f"{subject.name}: {quantity} under each reward"))
    blocks: list[Block] = [
        f"Many rewards fit the evidence, and each gives a different {quantity}. The bars show how "
        "they spread. Orange bars are beyond the bound: it does not rule them out."
    ]
    if marked:
        blocks.append(
            "The baseline is the worst-case bound from feature counts. It needs no plausible "
            "rewards, but it assumes a flawless demonstrator."
        )
    elif quantity == "loss":
        blocks.append(
            "No baseline is marked: the worst-case bound from feature counts "
            + (
                "is not on the normalised scale."
                if subjects[0].bound.normalised
                else "needs whole episodes from the start states, with every step counted."
            )
        )
    if len(subjects) < len(findings.subjects):
        blocks.append(
            f"From here on the report shows the {len(subjects)} policies with the lowest bounds, "
            f"of {len(findings.subjects)}."
        )
    return [*blocks, Pictures(plots), *findings.details]


def weights(posterior: Posterior | OutcomePosterior) -> list[Block]:
    """Each feature's weight with its uncertainty."""
    names, mean = feature_names(posterior), posterior.mean_weights
    scale = (posterior.mdp if isinstance(posterior, Posterior) else posterior).feature_scale
    low, high = np.quantile(posterior.weights, [0.05, 0.95], axis=0)
    rows = [
        (names[i], f"{mean[i]:+.3f}", f"{low[i]:+.3f} to {high[i]:+.3f}", number(scale[i]))
        for i in np.argsort(-mean, kind="stable")
    ]
    which = f"The {MOST_ROWS} largest weights" if len(names) > MOST_ROWS else "Weights"
    plot = picture(partial(plot_weights, posterior), rows_size(len(names)))
    return [
        "A reward is a weighted sum of the features, each divided by its scale. The sizes of one "
        "reward's weights add up to 1. A long bar means that the evidence says little.",
        Pictures([(plot, f"{which}, with 50% (thick) and 90% (thin) intervals")]),
        Table(("Feature", "Mean", "90% interval", "Scale"), rows, (1, 2, 3), "Every weight"),
    ]


def model_check(posterior: Posterior | OutcomePosterior) -> list[Block]:
    """Whether the model explains the evidence, and how the failed runs were read."""
    if isinstance(posterior, OutcomePosterior):
        return [Points(posterior.check.sentences())]
    check = posterior.check
    blocks: list[Block] = [Points([*check.sentences(), str(posterior.failures)])]
    if odd := check.unexplained[:_MOST_SURPRISES]:
        rows = [tuple(map(str, (s.state, s.action, s.episode, s.step, s.times))) for s in odd]
        title = f"Unexplained decisions ({len(odd)} of {len(check.unexplained):,})"
        blocks.append(Table(("State", "Action", "Episode", "Step", "Times"), rows, (3, 4), title))
    traits = [(_TRAITS.get(name, name), number(value)) for name, value in check.traits.items()]
    return [*blocks, Table(("Trait", "Median"), traits, [1], "The demonstrator's traits")]
