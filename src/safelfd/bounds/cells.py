"""Whether a problem's cells suffice for a claim.

A demonstrator acts on raw measurements, so a cell's counts describe the cell as they used it. A
table over the cells cannot steer within one, and may do far worse than the counts say. So where raw
numbers predict held-out episodes better than cells do, the policy is run in a simulator of those
numbers (`raw_dynamics`), and a claim stands only if the policy does there as the cells say that it
will.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from safelfd.model.arrays import Floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import forward_pass
from safelfd.planning.optimal import plan
from safelfd.runtime import serial_blas

if TYPE_CHECKING:
    from safelfd.bounds.raw_dynamics import RawDynamics

#: Cells that hide less than this share of what can be predicted need no simulation.
_HIDDEN = 0.1
#: A state whose past predicts more than this share of its change leaves something out.
_REMEMBERED = 0.25
#: In normalised loss, or as a share of runs: a difference that the simulator's own error explains.
_SLACK = 0.1
#: Cells that are this far off cannot be trusted for the reward either, whatever the tolerance.
_MOST = 0.2
_TINY = 1e-9
_REMEDY = (
    "Run the policy in the real system and judge those runs with `safelfd assess`, or log more and "
    "cut finer (--bins, --clusters)."
)


@dataclass(frozen=True)
class Followed:
    """A policy's feature counts over a logged episode's length: discounted, then not.

    `by_cells` is (2, k) on the problem's own dynamics, and `by_run` (2, runs, k) in the simulator.
    """

    by_cells: Floats
    by_run: Floats
    ended: float
    lost: float

    def values(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The values by the cells and in the simulator, and the latter's standard errors."""
        runs = self.by_run @ weights
        return self.by_cells @ weights, runs.mean(axis=1), runs.std(axis=1) / len(runs.T) ** 0.5


def objection(
    policy: Policy, weights: Floats | None = None, *, margin: float = 0.0, old: Policy | None = None
) -> str | None:
    """Why no verdict or improvement may be claimed for this policy on its problem's cells.

    Args:
        weights: the reward, on the scaled features. Without it, only how runs end is tested.
        margin: how much more normalised loss the claim can bear.
        old: the policy that this one is claimed to improve on.
    """

    def fault() -> str | None:
        if weights is None:
            return _strays(policy)
        shortfall = _strays(policy) or _falls_short(policy, weights, np.clip(margin, _SLACK, _MOST))
        return shortfall or (_gains_nothing(policy, old, weights) if old else None)

    return _tested(policy.mdp, fault)


def discrepancy(
    policy: Policy, weights: Floats, allowed: float, baseline: Policy | None = None
) -> str | None:
    """Why a value by the cells, less a baseline's, is not the real one to within `allowed`."""

    def fault() -> str | None:
        found = followed(policy)
        if baseline:
            other = followed(baseline)
            by_cells, by_run = found.by_cells - other.by_cells, found.by_run - other.by_run
            found = Followed(by_cells, by_run, found.ended, max(found.lost, other.lost))
        cells, raw, error = (values[0] for values in found.values(weights))
        if abs(raw - cells) > allowed + 2 * error + _TINY:
            return f"the value over a logged episode is {raw:.4g}, where the cells say {cells:.4g}"
        return _lost(found)

    return _tested(policy.mdp, fault)


def _tested(mdp: MDP, fault: Callable[[], str | None]) -> str | None:
    if not mdp.cells:
        return None
    dynamics = _fitted(mdp)
    if dynamics.remembered > _REMEMBERED:
        return (
            "The state leaves something out: on held-out episodes, the step before predicts "
            f"{dynamics.remembered:.0%} of the change that follows. Add what is missing, such as a "
            "speed, to --state, or judge real runs of the policy with `safelfd assess`."
        )
    if dynamics.hidden <= _HIDDEN or not (found := fault()):
        return None
    return (
        "The cells do not suffice: they hide what predicts held-out episodes, and in a simulation "
        f"of the log's raw measurements {found}. {_REMEDY}"
    )


@lru_cache(maxsize=2)
def _fitted(mdp: MDP) -> "RawDynamics":
    from safelfd.bounds.raw_dynamics import RawDynamics

    with serial_blas():
        return RawDynamics(mdp, mdp.cells.raw_steps(mdp))


@lru_cache(maxsize=8)
def followed(policy: Policy) -> Followed:
    """Follow a policy by the cells' counts and in the simulator, from the same starts."""
    mdp, dynamics = policy.mdp, _fitted(policy.mdp)
    with serial_blas():
        runs = dynamics.run(policy)
    discounts = _discounts(dynamics)
    arrival = mdp.arrival_features[runs.ending] * (runs.ending >= 0)[:, None]
    by_run = discounts[:, (runs.pair >= 0).sum(axis=0), None] * arrival
    for step, pairs in enumerate(runs.pair):
        collected = mdp.step_features[pairs] * (pairs >= 0)[:, None]
        collected[:, dynamics.raw] = runs.features[step]
        by_run += discounts[:, step, None, None] * collected
    ended, lost = float((runs.ending >= 0).mean()), float(runs.lost.mean())
    return Followed(_by_cells(policy), by_run, ended, lost)


def _by_cells(policy: Policy) -> Floats:
    mdp, dynamics, policy = policy.mdp, _fitted(policy.mdp), policy.completed()
    starts, discounts = dynamics.steps.state[dynamics.starts], _discounts(dynamics)
    start = np.bincount(starts, minlength=mdp.n_states) / len(starts)
    counts = np.zeros((2, mdp.n_features))
    for step, (taken, visits) in enumerate(forward_pass(policy, start, dynamics.length)):
        both = np.stack([taken @ mdp.step_features, visits @ mdp.arrival_features])
        counts += discounts[:, step : step + 2] @ both
    return counts


def _discounts(dynamics: "RawDynamics") -> Floats:
    return np.array([[dynamics.mdp.discount], [1]]) ** np.arange(dynamics.length + 1)


def _strays(policy: Policy) -> str | None:
    """What is wrong with the runs under any reward."""
    found, steps = followed(policy), _fitted(policy.mdp).steps
    last = np.append(np.diff(steps.episode) > 0, True) & ~steps.failed
    if last.any() and steps.step.any():  # Loose steps do not show how episodes end.
        ended = (steps.ending[last] >= 0).mean()
        sought = 1 if ended >= 0.8 else -1 if ended <= 0.2 else 0
        if sought * (ended - found.ended) > _SLACK:
            return (
                f"{found.ended:.0%} of the policy's runs end by themselves, against {ended:.0%} of "
                "the successful demonstrations"
            )
    return _lost(found)


def _lost(found: Followed) -> str | None:
    if found.lost > _SLACK / 2:
        return f"{found.lost:.0%} of the policy's runs leave the range that was logged"
    return None


def _falls_short(policy: Policy, weights: Floats, allowed: float) -> str | None:
    cells, raw, error = followed(policy).values(weights)
    best, (random_cells, random_raw) = _range(policy, weights)
    claimed = (best - cells) / np.maximum(best - random_cells, _TINY)
    found = (best - raw) / np.maximum(best - random_raw, _TINY)
    excess = found - error / np.maximum(best - random_raw, _TINY) - claimed
    if excess.max() <= allowed:
        return None
    worst = excess.argmax()
    return (
        f"the policy's normalised loss{' over whole episodes' * int(worst)} is "
        f"{min(found[worst], 99):.2g}, where the cells say {min(claimed[worst], 99):.2g}"
    )


def _gains_nothing(new: Policy, old: Policy, weights: Floats) -> str | None:
    """Why the new policy is no better than the old one, simulated or by the cells' counts.

    The counts are used too, since the old policy may be the logged one, which saw within cells.
    """
    best, (_, random_raw) = _range(new, weights)
    gains = (followed(new).by_run - followed(old).by_run) @ weights
    gain = gains.mean(axis=1) + gains.std(axis=1) / len(gains.T) ** 0.5
    _, raw, error = followed(new).values(weights)
    lead = raw + error - followed(old).by_cells @ weights
    if (gain < 0).any() or (lead < -_SLACK / 4 * (best - random_raw)).any():
        return "the new policy does worse than the old one"
    return None


def _range(policy: Policy, weights: Floats) -> tuple[Floats, tuple[Floats, Floats]]:
    """The best values that the cells promise, and a random policy's by them and simulated."""
    mdp = policy.mdp
    best = _by_cells(plan(mdp, weights).policy) @ weights
    by_cells, simulated, _ = followed(_random(mdp)).values(weights)
    return np.maximum(best, followed(policy).by_cells @ weights), (by_cells, simulated)


@lru_cache(maxsize=2)
def _random(mdp: MDP) -> Policy:
    return Policy.uniform(mdp)
