"""Discount 1 with loops: a stochastic shortest path problem (Bertsekas and Tsitsiklis, 1991).

Optimal values are finite if an episode can end from every state, and every loop is costly. A loop
is an end component: pairs that a policy can keep to for ever. The signs that a prior gives the
features show whether the loops are costly under every reward that it allows.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints, first
from safelfd.model.labels import Labels

if TYPE_CHECKING:
    from safelfd.model.mdp import MDP

_REMEDY = "set a horizon or a discount below 1"


def check_loops(mdp: "MDP", prior: Any) -> None:
    """Refuse a problem whose optimal value is not finite under some reward that `prior` allows."""
    if not mdp.loops:
        return
    signs = _signs(prior, Labels(mdp.feature_names))
    looping, costs = _end_components(mdp, np.ones(mdp.n_pairs, dtype=bool)), -signs * mdp.features
    may_pay = looping[:, None] & (mdp.features != 0) & (costs <= 0)
    pair, remedy = first(may_pay.any(axis=1)), ""
    if pair is not None:
        names = Labels(np.array(mdp.feature_names)[may_pay.any(axis=0)].tolist()).preview()
        remedy = f"give the prior signs that make a cost of {names}"
    elif (pair := first(_end_components(mdp, looping & ~costs.any(axis=1)))) is not None:
        remedy = "give that loop a feature that the prior calls negative, such as time"
    opening = "with discount 1 and no horizon, a policy can loop for ever through state"
    if (state := first(np.isinf(steps_to(mdp, mdp.terminal, can_stop(mdp))))) is not None:
        raise InputError(f"{opening} {mdp.states[state]!r}, where no episode can end: {_REMEDY}")
    if pair is not None:
        raise InputError(f"{opening} {mdp.states[mdp.pair_state[pair]]!r}: {_REMEDY}, or {remedy}")


def can_loop(mdp: "MDP") -> bool:
    """Whether some policy can go on for ever.

    A pair must end if it can terminate or can reach a state all of whose pairs must end. Each
    transition is looked at once.
    """
    incoming, closed = mdp.transitions.tocsc(), ~can_stop(mdp)
    left = np.bincount(mdp.pair_state[closed], minlength=mdp.n_states).tolist()
    owner, is_closed = mdp.pair_state.tolist(), closed.tolist()
    begin, source = incoming.indptr.tolist(), incoming.indices.tolist()
    ending = [state for state, pairs in enumerate(left) if not pairs]
    for state in ending:
        for pair in source[begin[state] : begin[state + 1]]:
            if is_closed[pair]:
                is_closed[pair] = False
                left[owner[pair]] -= 1
                if not left[owner[pair]]:
                    ending.append(owner[pair])
    return any(is_closed)


def can_end(mdp: "MDP") -> bool:
    """Whether some step ends an episode, apart from the horizon."""
    return bool(mdp.outcome_ends.any())


def can_stop(mdp: "MDP") -> Bools:
    """The pairs that may end an episode by a `terminated` transition."""
    return mdp.transitions @ np.ones(mdp.n_states) < 1 - 1e-12


def steps_to(mdp: "MDP", states: Bools, pairs: Bools) -> Floats:
    """From each state, the fewest steps in which it is possible to be in one of `states`.

    Being able to take one of `pairs` counts as being there.
    """
    ends = np.union1d(np.flatnonzero(states), mdp.pair_state[pairs])
    if not len(ends):
        return np.full(mdp.n_states, np.inf)
    backwards = (mdp.by_state @ mdp.transitions).T
    return csgraph.dijkstra(backwards, indices=ends, unweighted=True, min_only=True)


def ending_pairs(mdp: "MDP") -> Ints:
    """A proper policy: for each state with actions, a pair that makes for the nearest end."""
    stops, moves = can_stop(mdp), mdp.transitions
    steps = steps_to(mdp, mdp.terminal, stops)
    pair = np.repeat(np.arange(mdp.n_pairs), np.diff(moves.indptr))
    nearer = steps[moves.indices] < steps[mdp.pair_state[pair]]
    advances = stops | (np.bincount(pair[nearer], minlength=mdp.n_pairs) > 0)
    order = np.lexsort((moves @ steps, ~advances, mdp.pair_state))
    return order[mdp.offsets[:-1][~mdp.terminal]]


def _signs(prior: Any, names: Labels) -> Floats:
    """+1 or −1 for each feature whose weight has a known sign, and 0 for the rest."""
    walls = np.zeros((0, len(names))) if prior is None else prior.walls(names)
    return np.sign(walls[np.count_nonzero(walls, axis=1) == 1].sum(axis=0))


def _end_components(mdp: "MDP", allowed: Bools) -> Bools:
    """The allowed pairs that a policy of allowed pairs can take again and again for ever."""
    moves, inside = mdp.transitions, allowed & ~can_stop(mdp)
    pair = np.repeat(np.arange(mdp.n_pairs), np.diff(moves.indptr))
    source, target = mdp.pair_state[pair], moves.indices
    while True:
        on = inside[pair]
        graph = sparse.csr_array((on[on], (source[on], target[on])), (mdp.n_states,) * 2)
        component = csgraph.connected_components(graph, connection="strong")[1]
        leaving = pair[on & (component[source] != component[target])]
        if not len(leaving):
            return inside
        inside[leaving] = False
