"""Demonstrations, counted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from safelfd.model.arrays import Floats, Ints, Label, offsets_of, ranges
from safelfd.model.demos import Demos
from safelfd.numerics.jit import kernel
from safelfd.planning.uncertain import informative


class Tally(NamedTuple):
    """The choices of several people, in several tasks, as the kernels read them.

    A *context* is a person in a state, and at a step if there is a horizon. Person p has the
    contexts `person[p]:person[p + 1]`, and context i offers the options `begin[i]:begin[i + 1]`.
    An option's Q* is in `row`; it was `chosen` so often, and `earlier` times at earlier steps.
    Its `exposure` counts a choice only as far as random actions would have lasted until then.
    For j in `by_visits[p]:by_visits[p + 1]`, that person was in `n_states[j]` states `visits[j]`
    times each.
    """

    person: Ints
    begin: Ints
    row: Ints
    chosen: Floats
    exposure: Floats
    earlier: Floats
    by_visits: Ints
    visits: Floats
    n_states: Floats


def people(shown: Sequence[Demos]) -> tuple[Label, ...]:
    """The demonstrators, in order of appearance. Unnamed episodes are all by None."""
    return tuple(
        dict.fromkeys(who for s in shown for who in s.demonstrator or [None] * bool(len(s)))
    )


def tally(shown: Sequence[Demos], who: Sequence[Label] = ()) -> tuple[Tally, list[Ints]]:
    """Count the decisions, of each of `who` or else of all as one person.

    Also returns the decisions, numbered as in `Demos.decision`, whose Q* each task must supply.
    Their rows follow each other. States with one action say nothing, and are left out.
    """
    parts, wanted, rows, sites = [], [], 0, 0
    for demos in shown:
        person, context, decision, chosen, exposure = _options(demos, who)
        own, row = np.unique(decision, return_inverse=True)
        pair = decision % demos.mdp.n_pairs
        state = sites + demos.mdp.pair_state[pair]
        parts.append(
            (person, context, rows + row, chosen, exposure, state, demos.mdp.pair_action[pair])
        )
        wanted.append(own)
        rows, sites = rows + len(own), sites + demos.mdp.n_states
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    person, opens, row, chosen, exposure, state, action = (
        c[np.argsort(columns[0], kind="stable")] for c in columns
    )
    size, begin = max(len(who), 1), np.flatnonzero(opens)
    site = person * sites + state
    option = np.unique(site, return_inverse=True)[1] * (action.max(initial=0) + 1) + action
    order, earlier = np.argsort(option, kind="stable"), np.empty(len(row))
    before = np.cumsum(chosen[order]) - chosen[order]
    earlier[order] = before - before[np.searchsorted(option[order], option[order])]
    site, where = np.unique(site, return_inverse=True)
    totals = np.stack([site // sites, np.bincount(where, chosen)])
    (owner, visits), n_states = np.unique(totals, axis=1, return_counts=True)
    counted = Tally(
        offsets_of(person[begin], size),
        np.append(begin, len(row)),
        row,
        chosen,
        exposure,
        earlier,
        offsets_of(owner.astype(int), size),
        np.array(visits, float),
        n_states.astype(float),
    )
    return counted, wanted


def _options(demos: Demos, who: Sequence[Label]) -> tuple[Ints, np.ndarray, Ints, Floats, Floats]:
    """For each option: its person, whether it opens a context, its decision, and its two counts."""
    mdp, number = demos.mdp, {name: index for index, name in enumerate(who)}
    decisions = mdp.n_pairs * (mdp.horizon or 1)
    key = demos.decision
    if len(who) > 1:
        labels = demos.demonstrator or [None] * len(demos)
        key = key + decisions * np.array([number[name] for name in labels], int)[demos.episode]
    key, which, counts = np.unique(key, return_inverse=True, return_counts=True)
    state = mdp.pair_state[key % mdp.n_pairs]
    first = key - key % mdp.n_pairs + mdp.offsets[state]
    first, one = np.unique(first, return_index=True)
    width = np.diff(mdp.offsets)[state[one]]
    options, first = ranges(first, first + width), np.repeat(first, width)
    kept = informative(mdp, np.bincount(demos.pair, minlength=mdp.n_pairs).astype(float))[
        options % mdp.n_pairs
    ]
    context = np.unique(first, return_inverse=True)[1]
    kept &= np.bincount(context, kept)[context] > 1
    kept &= np.bincount(context, kept & np.isin(options, key))[context] > 0
    options, opens = options[kept], np.diff(first[kept], prepend=-1) != 0
    place = np.minimum(np.searchsorted(key, options), len(key) - 1)
    exposed = np.bincount(which, _survival(demos))
    chosen, exposure = (np.where(key[place] == options, n[place], 0.0) for n in (counts, exposed))
    return options // decisions, opens, options % decisions, chosen, exposure


def _survival(demos: Demos) -> Floats:
    """At each step, the chance that random actions on the same path would not have ended it."""
    mdp = demos.mdp
    going_on = mdp.transitions @ ~mdp.terminal
    at_random = (mdp.by_state @ going_on)[demos.state] / np.diff(mdp.offsets)[demos.state]
    odds = np.minimum(at_random / np.maximum(going_on[demos.pair], 1e-300), 1)
    return _renewed(odds, np.diff(demos.episode, prepend=-1) != 0, mdp.discount)


@kernel
def _renewed(odds: Floats, opens: np.ndarray, discount: float) -> Floats:
    """A running product within each episode, which forgets at the rate of the discount."""
    survival = np.ones(len(odds))
    for step in range(1, len(odds)):
        if not opens[step]:
            survival[step] = discount * odds[step - 1] * survival[step - 1] + 1 - discount
    return survival
