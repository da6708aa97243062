"""Hill climbing on the bound (Brown and Niekum's Algorithm 2).

Each round looks at some neighbours of the policy and moves to the one with the lowest bound, until
none is lower. The bound here is on the draws that the policy is chosen on, so it flatters it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from safelfd.bounds.bound import DEFAULT_RISK
from safelfd.errors import InputError, check_count
from safelfd.improvement.search import NEGLIGIBLE, Objective, Search
from safelfd.model.arrays import Floats
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk
from safelfd.planning.rank_one import StationaryChanges, TimedChanges
from safelfd.posterior.posterior import Posterior
from safelfd.runtime import Seed, progress, resolve_seed, serial_blas

#: From the current policy to one neighbour, or several.
Proposal = Callable[[Policy, np.random.Generator], Policy | Iterable[Policy]]
#: Rounds of a user's proposals that may fail in a row.
PATIENCE = 50
#: A move must lower the objective by this share of it.
_LEAST_GAIN = 1e-5
_BATCH = 16


@dataclass(frozen=True, eq=False)
class Climb:
    """Where a climb ended. `path` is the objective at the start and after each move."""

    policy: Policy
    path: tuple[float, ...] = field(repr=False)
    risk: Risk
    confidence: float
    seed: int

    def __str__(self) -> str:
        moves = len(self.path) - 1
        return (
            f"{moves} move{'s' * (moves != 1)} took the bound on {self.risk} from "
            f"{self.path[0]:.3g} to {self.path[-1]:.3g}, on the draws that chose the policy"
        )


def hill_climb(
    policy: Policy,
    posterior: Posterior,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    propose: Proposal | None = None,
    patience: int = PATIENCE,
    normalised: bool = False,
    rng: Seed = None,
) -> Climb:
    """Climb to a local optimum on fresh draws. `bound` or `confirm` then judges the result.

    Args:
        policy: where the climb starts.
        posterior: from `sample_rewards`.
        risk: `VaR(level)` or `CVaR(level)`.
        confidence: that of the bound which is lowered.
        propose: from a policy and a generator to one neighbour or several. By default they are all
            the changes of one state's action (at one step, under a horizon).
        patience: stop when this many calls of `propose` in a row bring nothing better.
        normalised: measure the loss as a share of the uniformly random policy's.
        rng: seeds `propose`; by default the posterior's seed does.

    Returns:
        The last `policy`, and the `path` of the bound on the draws that chose it.

    Raises:
        InputError: if a policy is for another problem, or `propose` returns something else.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> best = sl.plan(mdp, [0.6, -0.3, 0.1]).policy
        >>> posterior = sl.sample_rewards(mdp, sl.simulate(best, 3, 20, rng=0), rng=0)
        >>> climb = sl.hill_climb(sl.Policy.uniform(mdp), posterior)
        >>> climb.path[-1] < climb.path[0]
        True
    """
    check_count("patience", patience, 1)
    objective = Objective.of_bound(risk, confidence, posterior.effective_draws)
    seed = posterior.seed if rng is None else resolve_seed(rng)
    search = Search.on(posterior, given=policy, normalised=normalised)
    with serial_blas():
        if propose:
            top, path = climb_proposals(search, objective, propose, patience, seed)
        else:
            top, path = climb_changes(search, objective, search.start)
    return Climb(top, tuple(path), risk, confidence, seed)


def climb_proposals(
    search: Search, objective: Objective, propose: Proposal, patience: int, seed: int
) -> tuple[Policy, list[float]]:
    """Where a user's proposals lead from the search's start, and the objective's path."""
    policy, rng, failures = search.start, np.random.default_rng(seed), 0
    path = [search.value(policy, objective)]
    while failures < patience:
        progress("Climbing")
        offered, best, lowest = propose(policy, rng), None, _to_beat(path[-1])
        for neighbour in offered if isinstance(offered, Iterable) else [offered]:
            if not isinstance(neighbour, Policy):
                raise InputError(
                    f"the proposal function gave a {type(neighbour).__name__}: return a Policy, "
                    "or several"
                )
            if (value := search.value(neighbour, objective)) < lowest and search.permits(neighbour):
                best, lowest = neighbour, value
        failures += 1
        if best:
            policy, failures = best, 0
            path.append(lowest)
    return policy, path


def climb_changes(
    search: Search, objective: Objective, policy: Policy, most_moves: float = np.inf
) -> tuple[Policy, list[float]]:
    """The policy that best single changes lead to from a complete one, and the objective's path."""
    losses = search.losses(search.counts(policy))
    path = [float(objective(losses))]
    kind = TimedChanges if search.mdp.horizon else StationaryChanges
    while True:
        direction = search.weights[_worst(losses, objective.risk)].mean(axis=0)
        changes, before = (
            kind(policy, search.features, search.constraints.allowed, direction),
            len(path),
        )
        while len(path) <= most_moves:
            progress("Climbing")
            shifts = changes.shifts()
            if (best := _best_shift(search.weights, losses, shifts, objective)) is None:
                break
            changes.take(best)
            losses = losses - search.weights @ shifts[best]
            path.append(float(objective(losses)))
        policy = changes.policy
        if changes.exhaustive or len(path) == before or len(path) > most_moves:
            return policy, path


def _to_beat(value: float) -> float:
    return value - max(_LEAST_GAIN * value, NEGLIGIBLE)


def _worst(losses: Floats, risk: Risk) -> np.ndarray:
    """The draws in the tail, and as many again."""
    count = min(len(losses), int(2 * (1 - risk.level) * len(losses)) + 2)
    return np.argpartition(losses, -count)[-count:]


def _best_shift(
    weights: Floats, losses: Floats, shifts: Floats, objective: Objective
) -> int | None:
    """The shift of the counts that lowers the objective most, if any does.

    Leaving draws out of a tail of fixed size can only lower it. So the worst draws give each
    shift a floor, and only the shifts whose floor is low enough are tried on all the draws.
    """
    worst, best, lowest = _worst(losses, objective.risk), None, _to_beat(float(objective(losses)))
    tail = replace(objective.risk, level=1 - (1 - objective.risk.level) * len(losses) / len(worst))
    moving = np.flatnonzero(np.abs(shifts).max(axis=1, initial=0) > NEGLIGIBLE)
    floor = objective.blend(
        tail.estimate(losses[worst] - shifts[moving] @ weights[worst].T),
        losses.mean() - shifts[moving] @ weights.mean(axis=0),
    )
    order = np.argsort(floor, kind="stable")
    for begin in range(0, len(order), _BATCH):
        if floor[order[begin]] >= lowest:
            break
        batch = moving[order[begin : begin + _BATCH]]
        values = objective(losses - shifts[batch] @ weights.T)
        if values.min() < lowest:
            best, lowest = int(batch[values.argmin()]), float(values.min())
    return best
