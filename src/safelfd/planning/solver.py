"""Optimal values for many rewards at once: choosing `bellman.solve`'s precision and method."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from safelfd.errors import ConvergenceError
from safelfd.model.arrays import Floats, Ints, offsets_of, ranges
from safelfd.model.goals import one_task
from safelfd.model.loops import can_stop, steps_to
from safelfd.model.mdp import MDP
from safelfd.numerics.lanes import LANES, block_of, from_blocks, rows, to_blocks
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning import adjoint, bellman
from safelfd.planning.bellman import Iteration, Model, Queries, Work
from safelfd.planning.elimination import NO_ELIMINATION, Elimination, plan_elimination
from safelfd.planning.evaluation import planning_discount
from safelfd.planning.optimal import plan_rewards
from safelfd.planning.window import window
from safelfd.runtime import spread

#: The error allowed in V* where it enters a loss.
EXACT = 1e-8
#: Past this many states for each step of an episode, planning an elimination takes too long.
_PLANNED = 100
_SECONDS_PER_BYTE = 6e-12  # Only for sizing jobs: results never depend on a clock.
#: Seconds for a solve, from which policies are evaluated only where they lead.
_LARGE = 1e-5
#: The most numbers in a linear guess, for each transition.
_GUESS = 16
#: The time of a sweep with the rough evaluation that follows it, in plain sweeps.
_ACCELERATED = 4
_JOB = 0.003  # Seconds.
_OPTIMAL: np.ndarray = np.zeros((1, 0, 0), np.int32)
_solvers: WeakKeyDictionary[MDP, "Solver"] = WeakKeyDictionary()


class Planned(NamedTuple):
    """One block's Q*, its optimal actions (steps, states, LANES), and a solver fitted to it."""

    action_values: Floats
    policies: np.ndarray
    solver: "Solver"


@dataclass(frozen=True, eq=False)
class Solver:
    """Solves one MDP for weights of L1 norm at most 1.

    `length` is the longest expected discounted episode, and `cost` the rough seconds for a reward.
    A relative rounding error in a sweep moves the values by at most `extent` times as much.
    """

    model: Model
    plan: Elimination
    method: Iteration
    discount: float
    length: float
    cost: float
    extent: float
    history: np.ndarray | None = None

    def within(self, accuracy: float) -> "Solver":
        """The cheapest solver whose values are within `accuracy`, give or take their rounding."""
        single = np.finfo(np.float32).eps * self.extent <= 2 * accuracy
        dtype: Any = np.float32 if single else np.float64
        # Long rows gather more rounding error.
        terms = max(1, len(self.model.successor) / max(len(self.model.kind), 1) / 16)
        method = self.method._replace(
            tolerance=accuracy / self.length,
            rounding=(4 if single else 16) * terms**0.5 * float(np.finfo(dtype).eps),
        )
        model = self.model._replace(probability=self.model.probability.astype(dtype, copy=False))
        cost = self.cost * model.probability.itemsize / self.model.probability.itemsize
        return replace(self, model=model, method=method, cost=cost)

    def near(self, weights: Floats, discount: Floats | None = None) -> "Solver":
        """A solver that is quicker on rewards like these, starting from a linear fit to V*."""
        if self.model.horizon or not self._guesses(weights.shape[1]):
            return self
        blocks = -(-min(4 * weights.shape[1], len(weights)) // LANES)
        some = block_of(np.arange(len(weights)), blocks)
        inputs = self._inputs(weights[some], None if discount is None else discount[some])
        found = spread(lambda block: self._run(block[None], self.queries())[1].values, list(inputs))
        return self._fitted(np.hstack(found), weights[some])

    def shallow(self, depth: int, queries: Queries) -> "Solver":
        """A look-ahead: so many sweeps from the guess, or so many steps past the last query."""
        if self.model.horizon:
            steps = min(
                int(queries.begin.searchsorted(len(queries.pair))) + depth, self.model.horizon
            )
            return _priced(replace(self, model=self.model._replace(horizon=steps)), steps)
        method = self.method._replace(
            depth=depth, tolerance=0.0, rounding=0.0, patience=0, accelerated=0
        )
        model = self.model._replace(probability=self.model.probability.astype(np.float32))
        return _priced(replace(self, model=model, method=method, plan=NO_ELIMINATION), depth + 2)

    def queries(self, pair: Ints | None = None, step: Ints | None = None) -> Queries:
        """Ask for these pairs' Q*, at these ascending steps (all 0 without a horizon)."""
        if pair is None or step is None:
            pair = step = np.zeros(0, np.int64)
        return Queries(offsets_of(step, self.model.horizon or 1), pair.astype(np.int32))

    def action_values(
        self, weights: Floats, queries: Queries, discount: Floats | None = None
    ) -> Floats:
        """Blocks (blocks, queries + 1, LANES): Q*, and then V* from the start distribution."""
        inputs = self._inputs(weights, discount)
        if self.history is not None or len(inputs) <= self._blocks_in_job:
            return self._run(inputs, queries)[0]
        jobs = np.split(inputs, range(0, len(inputs), self._blocks_in_job)[1:])
        return np.concatenate(spread(lambda job: self._run(job, queries)[0], jobs))

    def planned(self, weights: Floats, queries: Queries, discount: Floats | None) -> "Planned":
        """The solution for one block of rewards."""
        solver, size = self.tracking(LANES) if self.model.horizon else self, len(self.model.start)
        values, work, _ = solver._run(self._inputs(weights, discount), queries)
        if self.model.horizon:
            choices = work.history.reshape(-1, 2, size, LANES)[:, 1]
            return Planned(values[:, :-1], choices, self)
        guesses = discount is None and self._guesses(weights.shape[1])
        quicker = self._fitted(work.values, weights) if guesses else self
        return Planned(values[:, :-1], work.choice[None], quicker)

    def successor_features(
        self, policies: np.ndarray, queries: Queries, discounts: Floats, features: int
    ) -> Floats:
        """(queries, policies, discounts × features): what follows a pair under each policy.

        `policies` are some columns of `Planned.policies`.
        """
        solver, method, size = self, self.method, len(discounts) * features
        count, policies = (
            policies.shape[-1],
            policies.reshape(-1, policies.shape[-1]).astype(np.int32),
        )
        local = not (self.model.horizon or method.by_span or method.patience) and self.cost > _LARGE
        if local and (
            part := window(self.model, queries, policies, self.discount, method.tolerance)
        ):
            states, model, queries = part
            method, policies = method._replace(guess=method.guess[states]), policies[states]
            solver = replace(self, model=model, method=method)
        # A lane is one feature at one discount. Policies share a block as far as they fit.
        together = int(np.clip(LANES // size, 1, count))
        weights = np.tile(np.eye(features), (together * len(discounts), 1))
        inputs = self._inputs(weights, np.tile(discounts.repeat(features), together))
        follows = np.minimum(np.arange(LANES) // size, together - 1)

        def evaluated(begin: int) -> Floats:
            own = policies.take(np.arange(begin, begin + together), axis=1, mode="clip")
            found = solver._run(inputs, queries, own[None], follows)[0][:, :-1]
            return from_blocks(found, len(weights)).T.reshape(len(queries.pair), together, size)

        begins = range(0, count, together)
        found = spread(evaluated, begins) if self.cost > _LARGE else map(evaluated, begins)
        return np.hstack(list(found))[:, :count]

    def tracking(self, count: int) -> "Solver":
        """A solver for one thread and `count` slowly changing rewards, which can `pull_back`."""
        steps, size = self.model.horizon or 1, len(self.model.start)
        history = rows(2 * size * steps * -(-count // LANES), self.model.probability.dtype)
        if not self.model.horizon:  # It is the first guess.
            history[:] = 0
        return replace(self, history=history)

    def pull_back(
        self, weights: Floats, queries: Queries, discount: Floats | None, seeds: Floats
    ) -> Floats:
        """The gradient of Σ seeds · Q* in the weights, at the last solve."""
        model, blocks = self.model, self._inputs(weights, discount)
        work = rows(2 * len(model.start) + len(model.feature_begin) - 1, model.probability.dtype)
        adjoint.pull_back(model, self.method, self._cut(queries), self.history, blocks, seeds, work)
        return from_blocks(blocks, len(weights))[:, :-1]

    def start_values(self, weights: Floats) -> Floats:
        """V* from the start distribution for each row of weights, computed on all threads."""
        return self.action_values(weights, self.queries()).ravel()[: len(weights)]

    @property
    def _blocks_in_job(self) -> int:
        return int(_JOB / (self.cost * LANES + 1e-9)) + 1

    def _cut(self, queries: Queries) -> Queries:
        """For this solver's horizon, which is shorter than the problem's if it looks ahead."""
        return Queries(queries.begin[: (self.model.horizon or 1) + 1], queries.pair)

    def _guesses(self, features: int) -> bool:
        """Whether a linear guess costs less than the sweeps that it is likely to save."""
        return features * len(self.model.start) <= _GUESS * len(self.model.successor)

    def _fitted(self, values: Floats, weights: Floats) -> "Solver":
        ridge = (1e-2 * weights.var(axis=0).sum() + 1e-9) * np.eye(len(weights))
        slopes = np.linalg.solve(weights @ weights.T + ridge, weights)
        return replace(self, method=self.method._replace(guess=values @ slopes))

    def _work(self, inputs: Floats) -> float:
        """The time that one block takes, in plain sweeps."""
        sweeps, method = self._run(inputs, self.queries())[2], self.method
        eliminations = (sweeps - 1) // method.patience if method.patience else 0
        each = self.plan.sweeps(len(self.model.successor) + len(self.model.kind))
        return (_ACCELERATED if method.accelerated else 1) * sweeps + each * eliminations

    def _inputs(self, weights: Floats, discount: Floats | None = None) -> Floats:
        joined = np.empty((len(weights), weights.shape[1] + 1))
        joined[:, :-1], joined[:, -1] = weights, self.discount if discount is None else discount
        return to_blocks(joined)

    def _run(
        self, inputs: Floats, queries: Queries, policies: Ints = _OPTIMAL, follows: Ints | int = 0
    ) -> tuple[Floats, Work, int]:
        model, size = self.model, len(self.model.start)
        end = 4 * size + len(model.feature_begin) - 1
        space = rows(end + self.plan.cells, model.probability.dtype)
        work = Work(
            space[:size],
            space[size : 3 * size],
            space[3 * size : 4 * size],
            space[4 * size : end],
            space[end:],
            space[:0] if self.history is None else self.history,
            policies,
            np.full((1, LANES), follows, space.dtype),
            np.empty((len(model.kind) if self.method.accelerated else 0, 2), np.int32),
        )
        outputs = np.empty((len(inputs), len(queries.pair) + 1, LANES))
        sweeps = bellman.solve(
            model, self.plan, self.method, self._cut(queries), work, inputs, outputs
        )
        if sweeps < 0 or not np.isfinite(outputs[:, -1]).all():
            raise ConvergenceError(
                f"planning did not converge in {self.method.most_sweeps} sweeps: lower the discount"
            )
        return outputs, work, sweeps


def solver_for(mdp: MDP) -> Solver:
    """The MDP's solver, accurate to `EXACT`. It is prepared once."""
    if mdp not in _solvers:
        _solvers[mdp] = prepare(one_task(mdp), mdp.step_features, mdp.arrival_features)
    return _solvers[mdp]


def episode_length(mdp: MDP) -> float:
    """An upper limit on the expected discounted number of decisions, under any policy.

    Where loops are possible there is none, and this is a few times the longest direct way out.
    """
    if mdp.discount < 1 or mdp.horizon:
        return 1 / max(1 - mdp.discount, 1 / (mdp.horizon or np.inf))
    if mdp.loops:
        return 3 * (1 + float(steps_to(mdp, mdp.terminal, can_stop(mdp)).max()))
    return float(plan_rewards(mdp, np.ones(mdp.n_pairs)).state_values.max())


def prepare(mdp: MDP, step: Floats, arrival: Floats, states: Ints | None = None) -> Solver:
    """A solver for these features of pairs and of arrivals, on states that no move leaves."""
    model, length = _flatten(mdp, step, arrival, states), episode_length(mdp)
    size, plan = len(model.start), NO_ELIMINATION
    if not mdp.horizon:
        # A cheap loop takes sweeps very long to give up.
        plan = _elimination(model, np.inf if mdp.loops else length)
    patience = plan.patience(len(model.successor) + len(model.kind))
    plain = Iteration(
        np.zeros((size, 0)), EXACT, 0.0, False, patience, int(100 * length) + 1000 + size
    )
    extent = np.inf if mdp.loops else length**2 * np.abs(model.feature_value).max(initial=1)
    solver = Solver(model, plan, plain, planning_discount(mdp), length, 0, extent).within(EXACT)
    endless = not mdp.terminal.any() and not can_stop(mdp).any()
    if mdp.horizon or mdp.loops:
        solver = replace(solver, method=solver.method._replace(by_span=endless and not mdp.loops))
        return _priced(solver, mdp.horizon or length)
    accelerated = plain._replace(accelerated=int(2 * length) + 5, patience=0)
    methods = [accelerated, plain]
    if patience:
        patient = accelerated._replace(patience=patience + 1, accelerated=patience + 1)
        methods = [plain._replace(patience=2 * patience), plain, patient, accelerated]
    if endless:
        methods.insert(bool(patience), plain._replace(by_span=True, patience=4 * patience))
    return _quickest(solver, methods, step.shape[1])


def _elimination(model: Model, sweeps: float) -> Elimination:
    size = len(model.start)
    if size > _PLANNED * sweeps:
        return NO_ELIMINATION
    source = np.repeat(np.arange(size), np.diff(model.row_begin[model.offsets]))
    return plan_elimination(source, model.successor.astype(np.int64), size, sweeps)


def _flatten(mdp: MDP, step: Floats, arrival: Floats, states: Ints | None) -> Model:
    """The MDP as the kernel reads it."""
    moves, widths, start = mdp.transitions, np.diff(mdp.offsets), mdp.start.copy()
    features = np.hstack([step, moves @ arrival]) if arrival.any() else step
    if states is not None and not np.array_equal(states, np.arange(mdp.n_states)):
        pairs = ranges(mdp.offsets[states], mdp.offsets[states + 1])
        moves, features = moves[pairs][:, states], features[pairs]
        widths, start = widths[states], start[states]
    # Two random projections tell rows apart, and sort far faster than the rows do.
    probes = np.random.default_rng(0).random((features.shape[1], 2))
    keys = np.ascontiguousarray(features @ probes).view(complex).ravel()
    _, example, kinds = np.unique(keys, return_index=True, return_inverse=True)
    row, column = np.nonzero(features[example])
    indices = np.append(0, widths.cumsum()), moves.indptr, moves.indices, kinds
    offsets, row_begin, successor, kind, feature_begin, feature = (
        np.array(array, np.int32) for array in (*indices, offsets_of(row, len(example)), column)
    )
    table = feature_begin, feature, features[example[row], column]
    return Model(
        offsets, row_begin, successor, moves.data.copy(), kind, *table, start, mdp.horizon or 0
    )


def _quickest(solver: Solver, methods: list[Iteration], features: int) -> Solver:
    """Which method wins depends on how the chain mixes, so try each on a block of rewards."""
    inputs = solver._inputs(uniform_weights(LANES, features, np.random.default_rng(0)))
    best, least = solver.method, float(solver.method.most_sweeps)
    for method in methods:
        trial = replace(solver, method=method._replace(most_sweeps=int(least))).within(1e-3)
        with suppress(ConvergenceError):
            if (work := trial._work(inputs)) < least:
                least = work
                best = method._replace(accelerated=min(method.accelerated, int(work)))
    if best.by_span:  # A rounding error is forgotten as quickly as the chain mixes.
        solver = replace(solver, extent=solver.extent * min(1, least / solver.length))
    plan = solver.plan if best.patience else NO_ELIMINATION
    # Rewards near each other start from a good guess, and need less than these did.
    return _priced(replace(solver, method=best, plan=plan).within(EXACT), 0.7 * least)


def _priced(solver: Solver, sweeps: float) -> Solver:
    model = solver.model
    entries = (len(model.successor) + len(model.kind)) * sweeps + len(model.feature)
    return replace(solver, cost=entries * model.probability.itemsize * _SECONDS_PER_BYTE)
