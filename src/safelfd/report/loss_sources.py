"""The sections that explain bounds on policies: how large the loss is, where, and under what."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from safelfd.bounds.baselines import feature_count_bound
from safelfd.bounds.bound import Bound
from safelfd.errors import InputError
from safelfd.improvement.loss_attribution import Attribution, attribute_loss, worst_reward
from safelfd.model.arrays import Floats
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP, GridMap
from safelfd.model.policy import Policy, in_words
from safelfd.posterior.posterior import Posterior
from safelfd.report.bounds import each_detailed, losses
from safelfd.report.document import Block, Figure, Section, Table, counted
from safelfd.report.maps import LEGIBLE, draw_map, map_size
from safelfd.report.posteriors import array_hash, posterior_sections, settings

_MOST_ROWS = 10
#: A state with less than this share of the loss is not worth a row.
_LEAST_SHARE = 0.001
MISMATCH = "this result is not that of this posterior and policy: give those that it came from"


def policy_sections(
    bounds: Mapping[str, Bound],
    policies: Mapping[str, Policy],
    posterior: Posterior,
    tolerance: float | None,
    measures: Sequence[Block] = (),
) -> list[Section]:
    """Every section on bounds of policies, the main one first. `measures` go with the losses."""
    first = next(iter(bounds.values()))

    def sizes() -> Iterator[Block]:
        baseline = None
        if not first.normalised and len(bounds) == 1:
            baseline = feature_count_bound(policies[next(iter(bounds))], posterior.demos)
        yield from losses(bounds, tolerance, baseline=baseline)
        rows = [(n, b.value, b.estimate, round(b.effective_draws)) for n, b in bounds.items()]
        yield from measures or [Table(("Policy", "Bound", "Estimate", "Effective draws"), rows)]

    def each(part: Callable[[Policy, Posterior, Bound], Iterator[Block]]) -> Iterator[Block]:
        return each_detailed(list(bounds), lambda n: part(policies[n], posterior, bounds[n]))

    def record() -> Iterator[Block]:
        sets = posterior.rewards.data.demos
        steps = [a for d in sets for a in (d.episode, d.step, d.pair, d.next_state, d.failed)]
        hashes = {
            "The problem": posterior.mdp.fingerprint,
            "The demonstrations": array_hash(*steps),
        }
        hashes |= {name: array_hash(policies[name].probabilities) for name in bounds}
        return settings(posterior, first, tolerance, hashes)

    return [
        Section("How large the loss may be", sizes),
        Section("Where the risk lies", lambda: [_key(posterior.mdp, first), *each(_places)]),
        Section("The worst plausible reward", partial(each, _worst)),
        *posterior_sections(posterior),
        Section("Settings and convergence", record),
    ]


def signed(values: Floats) -> list[str]:
    """With as many decimals as the largest needs."""
    decimals = int(np.clip(1 - np.floor(np.log10(np.abs(values).max() or 1)), 3, 9))
    return [f"{round(value, decimals) + 0.0:+,.{decimals}f}" for value in values]


def by_feature(
    names: Sequence[str], columns: Mapping[str, Sequence[str]], rank: Floats
) -> Iterator[Block]:
    """The features that matter most, by falling `rank`, and the rest folded away."""
    top, rest = np.split(np.argsort(-np.abs(rank), kind="stable"), [_MOST_ROWS])
    for part, title in (top, ""), (rest, counted(len(rest), "more feature")):
        order = sorted(part, key=lambda i: -rank[i])
        if rows := [(names[i], *(column[i] for column in columns.values())) for i in order]:
            yield Table(("Feature", *columns), rows, title)


def check_source(bound: Bound, posterior: Posterior, policy: Policy) -> None:
    """A report must not explain one policy's bound with another's map."""
    own = posterior.loss_function(policy, bound.normalised)(posterior.draws)
    first = bound.losses[:, : own.shape[1]]
    if first.shape != own.shape or not np.allclose(first, own):
        raise InputError(MISMATCH)


def _key(mdp: MDP, bound: Bound) -> str:
    return (
        f"Under the worst {100 - 100 * bound.risk.level:.6g}% of the plausible rewards, the loss "
        "splits among the states where the policy decides badly. A state counts for more if the "
        "policy comes there often and early."
    ) + mdp.estimated * (
        " The split uses the counted transitions, so it leaves out the part of the risk that "
        "comes from their uncertainty. The bound includes that part."
    )


def _places(policy: Policy, posterior: Posterior, bound: Bound) -> Iterator[Block]:
    """The map, for a grid, and the states in order of their share of the loss."""
    mdp = posterior.mdp
    found = attribute_loss(policy, posterior, bound.risk.level, bound.normalised)
    if grid := mdp.grid:
        draw = partial(draw_map, found=found, demos=posterior.demos)
        caption = f"Where the worst rewards' loss of {found.loss.sum():.2g} arises"
        yield Figure(caption, draw, map_size(mdp), _map_key(mdp, grid))
        if max(len(grid.rows), len(grid.rows[0])) > LEGIBLE:
            centre = int((found.loss if found.loss.any() else mdp.start).argmax())
            caption = f"Close-up around state {mdp.states[centre]}"
            yield Figure(caption, partial(draw, centre=centre), map_size(mdp, centre))
    if not found.loss.any():
        yield "No state stands out: under these rewards the policy's actions are best."
        return
    states = np.argsort(-found.loss, kind="stable")[:_MOST_ROWS]
    states = states[found.shares[states] >= min(_LEAST_SHARE, found.shares.max())]
    shown = np.bincount(posterior.demos.successes.state, minlength=mdp.n_states)
    rows = [
        (str(mdp.states[s]), f"{found.shares[s]:.1%}", *_decision(found, s), shown[s])
        for s in states
    ]
    yield Table(("State", "Share of loss", "Policy does", "Best action", "Times shown"), rows)
    yield (
        f"The table covers {found.shares[states].sum():.0%} of that loss, which arises in "
        f"{counted(int((found.loss > 0).sum()), 'state')}. The shares are estimates from "
        f"{counted(found.rewards, 'reward')}. The best action loses least on average under "
        "those, if the later actions are the best too. The last column counts demonstrated steps."
    )


def _worst(policy: Policy, posterior: Posterior, bound: Bound) -> Iterator[Block]:
    """The draw with the largest loss, feature by feature."""
    found, names = worst_reward(policy, posterior, bound.normalised), posterior.mdp.feature_names
    among, mean = f"the {posterior.draws.count:,} rewards drawn", posterior.mean_weights
    if not found.loss:
        yield f"The policy is optimal under every one of {among}."
        return
    parts = found.weights * (found.best_counts - found.counts)
    odd, main = np.abs(found.weights - mean).argmax(), parts.argmax()
    side = "more" if found.counts[main] > found.best_counts[main] else "less"
    estimated = posterior.mdp.estimated
    sentences = {
        f"The largest {'normalised ' * bound.normalised}loss among {among} is {found.loss:.3g}.": 1,
        "Such a reward is rare, which is why the bound is lower.": found.loss > bound.value,
        f"It differs most from the mean reward in the weight of {names[odd]}: "
        f"{found.weights[odd]:+.3f} in place of {mean[odd]:+.3f}.": 1,
        f"The policy loses most by collecting {side} of {names[main]} than the best policy for "
        "this reward does.": parts[main] > 0,
        f"The last column adds up to {parts.sum():.3g}, the absolute loss"
        f"{' on the counted transitions' * estimated}.": estimated or bound.normalised,
    }
    yield " ".join(sentence for sentence, applies in sentences.items() if applies)
    columns = {
        "Weight here": signed(found.weights),
        "Mean weight": signed(mean),
        "Policy collects": [f"{count:,.2f}" for count in found.counts],
        "Best collects": [f"{count:,.2f}" for count in found.best_counts],
        "Adds to loss": signed(parts),
    }
    yield from by_feature(names, columns, parts)


def _decision(found: Attribution, state: int) -> tuple[str, str]:
    """What the policy does in a state, and the action that loses least there."""
    mdp = found.policy.mdp
    pairs = slice(*mdp.offsets[state : state + 2])
    names, chances = [mdp.actions[a] for a in mdp.pair_action[pairs]], found.choices[pairs]
    likeliest = [i for i in np.argsort(-chances, kind="stable") if chances[i] > 0.0005]
    does = in_words({names[i]: chances[i] for i in likeliest[:3]}) + ", ..." * (len(likeliest) > 3)
    best = found.regret[pairs].argmin()
    return does, "rewards disagree" if chances[best] > 0.9995 else str(names[best])


def _map_key(mdp: MDP, grid: GridMap) -> str:
    """How to read the map, with the features that each of its letters stands for."""
    kinds = {grid.rows[row][column]: state for state, (row, column) in enumerate(grid.cells)}
    entries = []
    for letter, state in sorted(kinds.items()):
        ended = mdp.terminal[state]
        values = mdp.arrival_features[state] if ended else mdp.step_features[mdp.offsets[state]]
        names = Labels(mdp.feature_names[i] for i in np.flatnonzero(values)).preview(4)
        if names != letter:
            entries.append(f"“{letter}” is {names or 'no feature'}")
    return (
        "On the map, arrows are the policy's actions, faint where it seldom comes, and dark cells "
        f"are walls. A state's number is its row × {len(grid.rows[0])} + its column."
    ) + f" Letters: {'; '.join(entries)}." * bool(entries)
