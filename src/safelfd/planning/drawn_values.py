"""V*(w, M) and V^π(w, M), where each draw has its own reward w and its own problem M.

The Bellman kernel gives every lane its own probabilities but the same successors. So each surprise
is one more state, which leads at once to the lane's destination. A terminal state gets one row that
collects its features, since the chance of arriving there now differs by draw. Each row is a feature
of its own, whose weight is its reward. A policy is a problem with one row for each state. With a
horizon, or where elimination would fill in, plain sweeps take the kernel's place.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Floats, Ints, offsets_of
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.numerics.lanes import LANES, rows
from safelfd.planning.anderson import fixed_point
from safelfd.planning.dirichlet import SURPRISES
from safelfd.planning.drawn_kernels import induct
from safelfd.planning.drawn_problems import Drawn, DrawnProblems
from safelfd.planning.elimination import NO_ELIMINATION, Elimination, plan_elimination
from safelfd.planning.scale import typical_gap
from safelfd.planning.solver import Solver, solver_for
from safelfd.runtime import progress, serial_blas, spread

#: The error allowed in a value, as a share of what one random action typically costs.
ACCURACY = 1e-3
#: Accelerated sweeps take no longer for episodes beyond this length.
_LONGEST = 100
_BLOCKS_AT_ONCE = 8


class DrawnSolver:
    """The values of several policies on the same drawn problems. None is the optimal policy.

    A surprise can lead anywhere, so a policy acts at random in the states that it leaves out.
    """

    def __init__(self, problems: DrawnProblems, policies: Sequence[Policy | None]) -> None:
        self._problems = problems
        tables = [p.completed().probabilities if p else None for p in policies]
        everything = np.ones(problems.mdp.n_pairs, dtype=bool)
        taken = [everything if table is None else table.any(axis=0) for table in tables]
        self._pairs = np.flatnonzero(np.any(taken, axis=0))
        self._systems = [_System(problems, self._pairs, table) for table in tables]

    def solve(self, weights: Floats, seeds: Ints, extremes: Ints) -> Floats:
        """(policies, rows) values, for rows of weights with their seeds and (·, rows) extremes."""

        def block(own: Ints) -> Floats:
            drawn = self._problems.draw(self._pairs, weights[own], seeds[own], extremes[:, own])
            return np.array([system.values(drawn, weights[own]) for system in self._systems])

        count = len(weights)
        blocks = np.minimum(np.arange(count + -count % LANES), count - 1).reshape(-1, LANES)
        values = [np.zeros((len(self._systems), 0))]
        with serial_blas():
            for done in range(0, len(blocks), _BLOCKS_AT_ONCE):
                progress("Solving on drawn dynamics", done / len(blocks))
                values += spread(block, list(blocks[done : done + _BLOCKS_AT_ONCE]))
        return np.hstack(values)[:, :count]


class _System:
    """The Bellman equations of one policy, or of the best, on these pairs' drawn rows."""

    def __init__(self, problems: DrawnProblems, pairs: Ints, table: Floats | None) -> None:
        self._mdp = mdp = problems.mdp
        widths, places = problems.dynamics.places(pairs)
        state, self._shares = mdp.pair_state[pairs], None
        merged = sparse.eye_array(len(pairs), format="csr")
        if table is not None and not mdp.horizon:
            self._shares = np.repeat(table[0, pairs], widths)[:, None]
            state, first, row = np.unique(state, return_index=True, return_inverse=True)
            merged = sparse.csr_array((table[0, pairs], (row, np.arange(len(pairs)))))
            widths = np.add.reduceat(widths, first)
        ends = np.flatnonzero(mdp.terminal)
        state = np.concatenate([state, ends, mdp.n_states + 1 + np.arange(SURPRISES)])
        order = np.argsort(state, kind="stable")
        widths = np.concatenate([widths, 0 * ends, np.full(SURPRISES, mdp.n_states)])
        places = np.concatenate([places, np.tile(np.arange(mdp.n_states), SURPRISES)])
        self._of_pairs = sparse.vstack(
            [merged, sparse.csr_array((len(ends) + SURPRISES, len(pairs)))], format="csr"
        )[order]
        self._ends = ends, np.argsort(order)[merged.shape[0] + np.arange(len(ends))]
        self._solver = _solver(mdp, state[order], widths[order], places)
        self._by_step = np.zeros((0, len(state)))
        if table is not None and mdp.horizon:
            always = np.ones((len(table), len(ends) + SURPRISES))
            self._by_step = np.hstack([table[:, pairs], always]).take(order, axis=1)

    def values(self, drawn: Drawn, weights: Floats) -> Floats:
        mdp, solver, probability = self._mdp, self._solver, drawn.probability
        if self._shares is not None:
            probability, entries = rows(len(probability)), len(self._shares)
            np.multiply(drawn.probability[:entries], self._shares, out=probability[:entries])
            probability[entries:] = drawn.probability[entries:]
        model, (ends, end_rows) = solver.model._replace(probability=probability), self._ends
        last, rewards = np.zeros((len(model.start), LANES)), self._of_pairs @ drawn.rewards
        rewards[end_rows] = last[ends] = mdp.arrival_features[ends] @ weights.T

        def sweep(values: Floats, steps: int) -> Floats:
            return induct(model, rewards, self._by_step, mdp.discount, mdp.n_states, values, steps)

        if solver.plan.cells:
            tracked = replace(solver, model=model).tracking(LANES)
            tracked.action_values(rewards.T, solver.queries())
            assert tracked.history is not None
            values = tracked.history
        elif mdp.horizon:
            values = sweep(last, mdp.horizon)
        else:
            values = fixed_point(sweep, last, solver.method.tolerance)
        return (drawn.start * values[: mdp.n_states]).sum(axis=0)


def _solver(mdp: MDP, state: Ints, widths: Ints, places: Ints) -> Solver:
    """A solver for rows that belong to these states, with that many entries to these places."""
    known, size, each = solver_for(mdp), mdp.n_states + 1 + SURPRISES, np.arange(len(state) + 1)
    indices = {
        "offsets": offsets_of(state, size),
        "row_begin": np.concatenate([[0], np.cumsum(widths)]),
        "successor": places,
        "kind": each[:-1],
        "feature_begin": each,
        "feature": each[:-1],
    }
    compact: dict[str, Any] = {name: array.astype(np.int32) for name, array in indices.items()}
    model = known.model._replace(
        **compact,
        feature_value=np.ones(len(state)),
        start=np.pad(mdp.start, (0, 1 + SURPRISES)),
    )
    plan = NO_ELIMINATION
    if not mdp.horizon:
        moves = np.stack([np.repeat(state, widths), places]).astype(np.int64)
        plan = _elimination(moves.tobytes(), size, min(known.length, _LONGEST))
    method = known.method._replace(
        guess=np.zeros((size, 0)),
        tolerance=ACCURACY * typical_gap(mdp) / known.length,
        by_span=False,
        patience=plan.patience(len(places)),
    )
    return replace(known, model=model, plan=plan, method=method)


@lru_cache(maxsize=1)
def _elimination(moves: bytes, size: int, length: float) -> Elimination:
    """The best policy and the random one have the same moves."""
    source, successor = np.frombuffer(moves, np.int64).reshape(2, -1)
    return plan_elimination(source, successor, size, length)
