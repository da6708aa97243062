"""The best mixture of policies against an adversary who reweights the draws.

CVaR, the mean and their blends are all max_q Σ qᵢ Lᵢ over probabilities q in a box, so

    min_π max_q Σ qᵢ (V*ᵢ − wᵢ · μ(π))  =  max_q [ Σ qᵢ V*ᵢ − max_π (Σ qᵢ wᵢ) · μ(π) ].

The inner maximum is ordinary planning. HiGHS solves the game among the deterministic policies found
so far, which gives a ceiling; the planner's reply to its q gives a floor and one more policy. The
duals of the policies' rows are the mixture. This is column generation, seen from the dual. Draws
join the program in the same way, when they first fall in a mixture's tail, so it stays small
however many states and draws there are.
"""

from dataclasses import dataclass

import highspy
import numpy as np

from safelfd.errors import ConvergenceError
from safelfd.improvement.search import Objective, Search, overlay, pair_visits
from safelfd.model.arrays import Floats, Ints
from safelfd.model.policy import Policy
from safelfd.runtime import progress

#: The gap between ceiling and floor at which a mixture counts as exactly optimal.
EXACT = 1e-7
_MOST_ROUNDS = 5000
_OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "simplex_scale_strategy": 0,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


@dataclass(frozen=True, eq=False)
class Mix:
    """The shares of the first policies in a `Game`, and their blended counts."""

    shares: Floats
    counts: Floats


class Game:
    """The deterministic policies found so far, and the program over them. Solves reuse both.

    With N q = mean_weight + u, the program's columns are m = N Σ qᵢ wᵢ, z, and u for each draw that
    has joined. It minimises z − u · losses, and each policy has a row z ≥ m · counts.
    """

    def __init__(self, search: Search) -> None:
        self.search = search
        self.counts: list[Floats] = []
        self._pairs: list[np.ndarray] = []
        self._joined: Ints = np.zeros(0, dtype=np.int64)
        first = search.respond(search.weights.mean(axis=0))
        # Counts are measured from the first policy's, which keeps the program's numbers small.
        self._origin = search.counts(first)
        self._origin_losses = self._latest_losses = search.losses(self._origin)
        self._highs = _program(len(self._origin))
        self._add(first, self._origin)

    def minimise(self, objective: Objective, slack: float = 0.0) -> Mix:
        """The mixture with the least blend of mean and CVaR at the objective's level."""
        room = np.full(
            len(self.search.targets), (1 - objective.mean_weight) / (1 - objective.risk.level)
        )
        return self.solve(room, objective.mean_weight, slack)

    def solve(self, room: Floats, mean_weight: float = 0.0, slack: float = 0.0) -> Mix:
        """The best mixture against 0 ≤ u ≤ room, to within the share `slack` of its value."""
        search, size, floor = self.search, len(room), -np.inf
        self._set_limits(room, mean_weight)
        tail = _adversary(self._latest_losses, room, mean_weight)
        for _ in range(_MOST_ROUNDS):
            progress("Mixing policies")
            self._join(np.setdiff1d(np.flatnonzero(tail), self._joined), room)
            mix, u = self._play()
            losses = self._latest_losses = search.losses(mix.counts)
            tail = _adversary(losses, room, mean_weight)
            ceiling, q = float((mean_weight + tail) @ losses) / size, (mean_weight + u) / size
            allowed = EXACT * max(ceiling, 1) + slack * ceiling
            if ceiling - floor <= allowed:
                return mix
            # Planning is the slow step, so it waits until the program has the draws that matter.
            if ceiling - q @ losses > (ceiling - max(floor, 0)) / 2 > allowed:
                continue
            reply = search.respond(q @ search.weights)
            counts = search.counts(reply)
            floor = max(floor, float(q @ search.losses(counts)))
            if ceiling - floor <= allowed:
                return mix
            self._add(reply, counts)
        raise ConvergenceError(
            f"the best mixture was not found among {len(self.counts):,} policies: use fewer "
            "features or a lower discount, or use hill_climb"
        )

    def vertex(self, index: int) -> Policy:
        """One of the deterministic policies."""
        return Policy.from_pairs(self.search.mdp, self._pairs[index])

    def policy(self, mix: Mix) -> Policy:
        """The Markov policy that visits every pair as often as the mixture does."""
        used = np.flatnonzero(mix.shares > 1e-12).tolist()
        visits = np.sum([mix.shares[i] * pair_visits(self.vertex(i)) for i in used], axis=0)
        return overlay(visits, self.vertex(int(mix.shares.argmax())))

    def _play(self) -> tuple[Mix, Floats]:
        """Both sides' best strategies among the policies and draws that have joined."""
        highs = self._highs
        highs.run()
        # HiGHS can stop just short of calling its answer optimal. The gap judges it either way.
        if highs.getInfo().primal_solution_status != highspy.kSolutionStatusFeasible:
            status = highs.modelStatusToString(highs.getModelStatus())
            raise ConvergenceError(f"HiGHS could not mix the policies ({status}): use hill_climb")
        solution, u = highs.getSolution(), np.zeros(len(self.search.targets))
        u[self._joined] = solution.col_value[len(self._origin) + 1 :]
        shares = np.maximum(solution.row_dual[-len(self.counts) :], 0)
        shares /= shares.sum()
        return Mix(shares, shares @ np.array(self.counts)), u

    def _set_limits(self, room: Floats, mean_weight: float) -> None:
        count, first = len(self._joined), len(self._origin) + 1
        columns = first + np.arange(count, dtype=np.int32)
        self._highs.changeColsBounds(count, columns, np.zeros(count), room[self._joined])
        totals = -mean_weight * self.search.weights.sum(axis=0)
        for row, total in enumerate([*totals, (1 - mean_weight) * len(room)]):
            self._highs.changeRowBounds(row, total, total)

    def _join(self, draws: Ints, room: Floats) -> None:
        count = len(draws)
        entries = np.column_stack([self.search.weights[draws], np.ones(count)])
        width, cost = entries.shape[1], -self._origin_losses[draws]
        matrix = np.arange(count) * width, np.tile(np.arange(width), count), entries.ravel()
        self._highs.addCols(count, cost, np.zeros(count), room[draws], entries.size, *matrix)
        self._joined = np.append(self._joined, draws)

    def _add(self, policy: Policy, counts: Floats) -> None:
        table, row = policy.probabilities, np.append(self._origin - counts, 1)
        self._pairs.append(np.nonzero(table)[1].astype(np.int32).reshape(len(table), -1))
        self.counts.append(counts)
        self._highs.addRow(0, np.inf, len(row), np.arange(len(row), dtype=np.int32), row)


def _adversary(losses: Floats, room: Floats, mean_weight: float) -> Floats:
    """The u with the largest u · losses: it fills the worst draws first."""
    order, u = np.argsort(-losses), np.empty(len(losses))
    filled = np.minimum(np.cumsum(room[order]), (1 - mean_weight) * len(losses))
    u[order] = np.diff(filled, prepend=0)
    return u


def _program(features: int) -> highspy.Highs:
    """The columns m and z, and the rows that will hold Σ uᵢ wᵢ − m and Σ uᵢ."""
    highs, free = highspy.Highs(), np.full(features + 1, np.inf)
    for name, value in _OPTIONS.items():
        highs.setOptionValue(name, value)
    highs.addVars(len(free), -free, free)
    highs.changeColCost(features, 1)
    for feature in range(features):
        highs.addRow(0, 0, 1, np.array([feature]), np.array([-1.0]))
    highs.addRow(0, 0, 0, np.zeros(0, dtype=np.int32), np.zeros(0))
    return highs
