"""The report's sections on where the risk lies and on the worst plausible reward."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from safelfd.assessment.assess import Candidate
from safelfd.assessment.outcomes import OutcomePosterior
from safelfd.bounds.bound import Bound
from safelfd.model.arrays import Floats
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP, GridMap
from safelfd.model.policy import Policy, in_words
from safelfd.posterior.posterior import Posterior
from safelfd.report.findings import Subject
from safelfd.report.hazards import Hazards, hazards, worst_reward
from safelfd.report.maps import LEGIBLE, draw_map, map_size
from safelfd.report.page import Block, Heading, Pictures, Table, counted, picture

_MOST_ROWS = 10
#: A state with less than this share of the loss is not worth a row.
_LEAST_SHARE = 0.001


def titled(subjects: Sequence[Subject], parts: Sequence[list[Block]]) -> list[Block]:
    """The subjects' parts in a row, each under its name if there are several."""
    blocks: list[Block] = []
    for subject, part in zip(subjects, parts, strict=True):
        blocks += [Heading(subject.name), *part] if len(subjects) > 1 else part
    return blocks


def places_key(posterior: Posterior, bound: Bound) -> list[Block]:
    """How to read `places`."""
    mdp = posterior.mdp
    blocks: list[Block] = [
        f"Under the worst {100 - 100 * bound.risk.level:.6g}% of the plausible rewards, the loss "
        "splits among the states where the policy decides badly. A state counts for more if the "
        "policy comes there often and early."
    ]
    if mdp.estimated:
        blocks.append(
            "The split uses the counted transitions, so it leaves out the part of the risk that "
            "comes from their uncertainty. The bound includes that part."
        )
    if mdp.grid:
        blocks.append(
            "On the map, arrows are the policy's actions, faint where it seldom comes, and dark "
            f"cells are walls. A state's number is its row × {len(mdp.grid.rows[0])} + its column."
            f"{_letters(mdp, mdp.grid)}"
        )
    return blocks


def places(policy: Policy, posterior: Posterior, bound: Bound) -> list[Block]:
    """The map, for a grid, and the states in order of their share of the loss."""
    mdp, found = posterior.mdp, hazards(policy, posterior, bound.risk.level, bound.normalised)
    blocks: list[Block] = []
    if mdp.grid:
        views: dict[str, int | None] = {
            f"Where the worst rewards' loss of {found.loss.sum():.2g} arises": None
        }
        if max(len(mdp.grid.rows), len(mdp.grid.rows[0])) > LEGIBLE:
            centre = int((found.loss if found.loss.any() else mdp.start).argmax())
            views[f"Close-up around state {mdp.states[centre]}"] = centre
        draw = partial(draw_map, found=found, demos=posterior.demos)
        plots = [(picture(partial(draw, centre=c), map_size(mdp, c)), t) for t, c in views.items()]
        blocks.append(Pictures(plots))
    if not found.loss.any():
        return [*blocks, "No state stands out: under these rewards the policy's actions are best."]
    states = np.argsort(-found.loss, kind="stable")[:_MOST_ROWS]
    states = states[found.shares[states] >= min(_LEAST_SHARE, found.shares.max())]
    shown = np.bincount(posterior.demos.successes.state, minlength=mdp.n_states)
    rows = [
        (str(mdp.states[s]), f"{found.shares[s]:.1%}", *_decision(found, s), f"{shown[s]:,}")
        for s in states
    ]
    return [
        *blocks,
        Table(
            ("State", "Share of loss", "Policy does", "Best action", "Times shown"), rows, (1, 4)
        ),
        f"The table covers {found.shares[states].sum():.0%} of that loss, which arises in "
        f"{counted(int((found.loss > 0).sum()), 'state')}. The shares are estimates from "
        f"{counted(found.rewards, 'reward')}. The best action loses least on average under "
        "those, if the later actions are the best too. The last column counts demonstrated steps.",
    ]


def worst(policy: Policy, posterior: Posterior, bound: Bound) -> list[Block]:
    """The draw with the largest loss, feature by feature."""
    found, names = worst_reward(policy, posterior, bound.normalised), posterior.mdp.feature_names
    among = f"the {posterior.draws.count:,} rewards drawn"
    if not found.loss:
        return [f"The policy is optimal under every one of {among}."]
    parts = found.weights * (found.best_counts - found.counts)
    columns = {
        "Weight here": _signed(found.weights),
        "Mean weight": _signed(posterior.mean_weights),
        "Policy collects": [f"{count:,.2f}" for count in found.counts],
        "Best collects": [f"{count:,.2f}" for count in found.best_counts],
        "Adds to loss": _signed(parts),
    }
    text = (
        f"The largest {'normalised ' * bound.normalised}loss among {among} is {found.loss:.3g}. "
        f"{_beyond(found.loss, bound)}"
    )
    odd = np.abs(found.weights - posterior.mean_weights).argmax()
    text += (
        f"It differs most from the mean reward in the weight of {names[odd]}: "
        f"{found.weights[odd]:+.3f} in place of {posterior.mean_weights[odd]:+.3f}."
    )
    if parts.max() > 0:
        main = int(parts.argmax())
        side = "more" if found.counts[main] > found.best_counts[main] else "less"
        text += (
            f" The policy loses most by collecting {side} of {names[main]} than the best policy "
            "for this reward does."
        )
    if posterior.mdp.estimated or bound.normalised:
        text += (
            f" The last column adds up to {parts.sum():.3g}, the plain loss"
            f"{' on the counted transitions' * posterior.mdp.estimated}."
        )
    return [text, *_by_feature(names, columns, parts)]


def causes(candidate: Candidate) -> list[Block]:
    """The features in order of what they add to a candidate's shortfall."""
    parts = np.array(list(candidate.contributions.values()))
    return _by_feature(list(candidate.contributions), {"Adds to shortfall": _signed(parts)}, parts)


def worst_shortfall(candidate: Candidate, posterior: OutcomePosterior) -> list[Block]:
    """The draw with the largest shortfall, beside the mean reward."""
    shortfalls = candidate.bound.losses[:, : posterior.draws.weights.shape[1]].ravel()
    weights, mean = posterior.weights[shortfalls.argmax()], posterior.mean_weights
    columns = {"Weight here": _signed(weights), "Mean weight": _signed(mean)}
    return [
        f"The largest shortfall among the {shortfalls.size:,} rewards drawn is "
        f"{shortfalls.max():.3g}, sampling error in the mean returns included. "
        f"{_beyond(shortfalls.max(), candidate.bound)}"
        "The weights that differ most from the mean come first.",
        *_by_feature(posterior.runs.feature_names, columns, np.abs(weights - mean)),
    ]


def _beyond(loss: float, bound: Bound) -> str:
    return "Such a reward is rare, which is why the bound is lower. " * bool(loss > bound.value)


def _signed(values: Floats) -> list[str]:
    """With as many decimals as the largest needs."""
    decimals = int(np.clip(1 - np.floor(np.log10(np.abs(values).max() or 1)), 3, 9))
    return [f"{round(value, decimals) + 0.0:+,.{decimals}f}" for value in values]


def _by_feature(names: Sequence[str], columns: dict[str, list[str]], rank: Floats) -> list[Block]:
    """The features that matter most, by falling `rank`, and the rest folded away."""
    header, numeric = ("Feature", *columns), range(1, len(columns) + 1)
    by_size = np.argsort(-np.abs(rank), kind="stable")
    top, rest = (
        [
            (names[i], *(c[i] for c in columns.values()))
            for i in sorted(part, key=lambda i: -rank[i])
        ]
        for part in (by_size[:_MOST_ROWS], by_size[_MOST_ROWS:])
    )
    more = Table(header, rest, numeric, counted(len(rest), "more feature"))
    return [Table(header, top, numeric), *[more] * bool(rest)]


def _decision(found: Hazards, state: int) -> tuple[str, str]:
    """What the policy does in a state, and the action that loses least there."""
    mdp = found.policy.mdp
    pairs = slice(*mdp.offsets[state : state + 2])
    names, chances = [mdp.actions[a] for a in mdp.pair_action[pairs]], found.choices[pairs]
    likeliest = [i for i in np.argsort(-chances, kind="stable") if chances[i] > 0.0005]
    does = in_words({names[i]: chances[i] for i in likeliest[:3]}) + ", ..." * (len(likeliest) > 3)
    best = found.regret[pairs].argmin()
    return does, "rewards disagree" if chances[best] > 0.9995 else str(names[best])


def _letters(mdp: MDP, grid: GridMap) -> str:
    """The features that each of the map's letters stands for."""
    kinds = {grid.rows[row][column]: state for state, (row, column) in enumerate(grid.cells)}
    entries = []
    for letter, state in sorted(kinds.items()):
        ended = mdp.terminal[state]
        values = mdp.arrival_features[state] if ended else mdp.step_features[mdp.offsets[state]]
        names = Labels(mdp.feature_names[i] for i in np.flatnonzero(values)).preview(4)
        if names != letter:
            entries.append(f"“{letter}” is {names or 'no feature'}")
    return f" Letters: {'; '.join(entries)}." if entries else ""
