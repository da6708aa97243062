"""V*(w, P) and V^π(w, P), where each draw has its own reward w and its own dynamics P.

The Bellman kernel gives every lane its own probabilities but the same successors. So each surprise
is one more state, which leads at once to the lane's destination. A terminal state gets one row that
collects its features, since the chance of arriving there now differs by draw. A policy is a problem
with one row for each state. With a horizon, or where elimination would fill in, plain sweeps take
the kernel's place.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Floats, Ints, offsets_of
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.numerics.lanes import LANES
from safelfd.planning.anderson import fixed_point
from safelfd.planning.dirichlet import SURPRISES, Dynamics, worst_places
from safelfd.planning.drawn_kernels import induct
from safelfd.planning.elimination import NO_ELIMINATION, plan_elimination
from safelfd.planning.scale import scale_of
from safelfd.planning.solver import Solver, solver_for
from safelfd.runtime import progress, serial_blas, spread
from safelfd.sampler.stream import Draws

#: The error allowed in a value, as a share of what one random action typically costs.
ACCURACY = 1e-3
#: The extras that a draw carries when the dynamics are estimated.
_EXTRAS = "dynamics_seed", "worst_place", "drawn_optimal_value"
#: Accelerated sweeps take no longer for episodes beyond this length.
_LONGEST = 100
_BLOCKS_AT_ONCE = 8


def dynamics_extras(mdp: MDP, weights: Floats, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Give each row of weights its own dynamics, and solve it on them."""
    seeds, worst = rng.integers(2**53, size=len(weights)), worst_places(mdp, weights)
    best = DrawnValues(mdp).solve(weights, seeds, worst)
    return dict(zip(_EXTRAS, (seeds, worst, best), strict=True))


class DrawnValues:
    """The value of a policy, or without one the optimal value, on each draw's dynamics.

    A surprise can lead anywhere, so the policy acts at random in the states that it leaves out.
    """

    def __init__(self, mdp: MDP, policy: Policy | None = None) -> None:
        self._mdp, self._dynamics = mdp, Dynamics.of(mdp)
        self._known: dict[bytes, float] = {}
        table = np.ones((1, mdp.n_pairs)) if policy is None else policy.completed().probabilities
        self._pairs = pairs = np.flatnonzero(table.any(axis=0))
        widths, places = self._dynamics.places(pairs)
        state, features = mdp.pair_state[pairs], mdp.step_features[pairs]
        self._shares = np.ones(len(pairs))
        if policy is not None and not mdp.horizon:
            self._shares = table[0, pairs]
            state, first = np.unique(state, return_index=True)
            features = np.add.reduceat(features * self._shares[:, None], first)
            widths = np.add.reduceat(widths, first)
        ends = np.flatnonzero(mdp.terminal)
        state = np.concatenate([state, ends, mdp.n_states + 1 + np.arange(SURPRISES)])
        order = np.argsort(state, kind="stable")
        widths = np.concatenate([widths, 0 * ends, np.full(SURPRISES, mdp.n_states)])
        features = np.vstack(
            [features, mdp.arrival_features[ends], np.zeros((SURPRISES, mdp.n_features))]
        )
        places = np.concatenate([places, np.tile(np.arange(mdp.n_states), SURPRISES)])
        self._features = features[order]
        self._solver = _solver(mdp, state[order], widths[order], places, self._features)
        self._by_step = np.zeros((0, len(state)))
        if policy is not None and mdp.horizon:
            always = np.ones((len(table), len(ends) + SURPRISES))
            self._by_step = np.hstack([table[:, pairs], always]).take(order, axis=1)

    def __call__(self, draws: Draws) -> Floats:
        """The values, (chains, draws). A draw that was asked for before is not solved again."""
        weights = draws.flat()
        seeds, worst = (draws.flat(name).astype(np.int64) for name in _EXTRAS[:2])
        keys = [row.tobytes() for row in np.column_stack([seeds, weights])]
        if new := [i for i, key in enumerate(keys) if key not in self._known]:
            solved = self.solve(weights[new], seeds[new], worst[new])
            self._known.update(zip((keys[i] for i in new), solved.tolist(), strict=True))
        return np.reshape([self._known[key] for key in keys], draws.weights.shape[:2])

    def solve(self, weights: Floats, seeds: Ints, worst: Ints) -> Floats:
        """The value for each row of weights, with its dynamics' seed and worst place."""
        count = len(weights)
        blocks = np.minimum(np.arange(count + -count % LANES), count - 1).reshape(-1, LANES)
        values: list[Floats] = []
        with serial_blas():
            for done in range(0, len(blocks), _BLOCKS_AT_ONCE):
                progress("Solving on drawn dynamics", done / len(blocks))
                jobs = list(blocks[done : done + _BLOCKS_AT_ONCE])
                values += spread(
                    lambda own: self._block(weights[own], seeds[own], worst[own]), jobs
                )
        return np.concatenate(values)[:count]

    def _block(self, weights: Floats, seeds: Ints, worst: Ints) -> Floats:
        mdp, solver = self._mdp, self._solver
        drawn = self._dynamics.draw(self._pairs, self._shares, seeds, worst, mdp.discount)
        model = solver.model._replace(probability=drawn)
        if solver.plan.cells:
            return replace(solver, model=model).action_values(weights, solver.queries()).ravel()
        last = np.zeros((len(model.start), LANES))
        last[: mdp.n_states] = mdp.arrival_features @ weights.T
        rewards = self._features @ weights.T

        def sweep(values: Floats, steps: int) -> Floats:
            return induct(model, rewards, self._by_step, mdp.discount, mdp.n_states, values, steps)

        if mdp.horizon:
            return model.start @ sweep(last, mdp.horizon)
        return model.start @ fixed_point(sweep, last, solver.method.tolerance)


def _solver(mdp: MDP, state: Ints, widths: Ints, places: Ints, features: Floats) -> Solver:
    """A solver for rows that belong to these states, with that many entries to these places."""
    known, size = solver_for(mdp), mdp.n_states + 1 + SURPRISES
    table = sparse.csr_array(features)
    indices = {
        "offsets": offsets_of(state, size),
        "row_begin": np.concatenate([[0], np.cumsum(widths)]),
        "successor": places,
        "kind": np.arange(len(state)),
        "feature_begin": table.indptr,
        "feature": table.indices,
    }
    model = known.model._replace(
        **{name: array.astype(np.int32) for name, array in indices.items()},
        feature_value=table.data,
        start=np.pad(mdp.start, (0, 1 + SURPRISES)),
    )
    plan = NO_ELIMINATION
    if not mdp.horizon:
        plan = plan_elimination(np.repeat(state, widths), places, size, min(known.length, _LONGEST))
    method = known.method._replace(
        guess=np.zeros((size, 0)),
        tolerance=ACCURACY * scale_of(mdp).gap / known.length,
        by_span=False,
        patience=plan.patience(len(places)),
    )
    return replace(known, model=model, plan=plan, method=method)
