"""Problems whose dynamics or features are estimates: each reward draw gets a problem of its own.

Weights are on `mdp.features`, with L1 norm at most 1. `chosen` is how often the demonstrator took
each pair, or None in a problem that nobody demonstrated in.

Problems are never stored. A draw keeps a seed and its worst place, which give its problem again.
Under the name `dynamics_seed`, which saved posteriors of version 1 have, a seed draws only each
pair's own outcomes. Under `problem_seed` it draws everything in `drawn_problems`.
"""

import zlib
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.avoidance import Avoidance
from safelfd.planning.dirichlet import caution, extreme_places
from safelfd.planning.drawn_problems import DrawnProblems
from safelfd.planning.drawn_values import DrawnSolver
from safelfd.planning.optimal import plan_rewards


def draw_problems(
    mdp: MDP, weights: Floats, rng: np.random.Generator, chosen: Floats | None = None
) -> dict[str, np.ndarray]:
    """One number a row under each name: what gives its problem again, and `drawn_optimal_value`."""
    seeds, worst = rng.integers(2**53, size=len(weights)), extreme_places(mdp, weights)[:1]
    best, random = _best_and_random(mdp, _packed(chosen)).solve(weights, seeds, worst)
    return {
        "problem_seed": seeds,
        "problem_checksum": np.full(len(weights), _checksum(mdp)),
        "worst_place": worst[0],
        "drawn_optimal_value": best,
        "drawn_random_value": random,
    }


class PolicyValues:
    """A policy's value on each draw's problem. A draw is solved once, however often it is asked."""

    def __init__(self, policy: Policy, chosen: Floats | None = None) -> None:
        self._policy, self._chosen = policy, _packed(chosen)
        self._random = np.allclose(policy.probabilities, Policy.uniform(policy.mdp).at(0), 1e-12, 0)
        self._solvers: dict[bool, DrawnSolver] = {}
        self._known: dict[bytes, float] = {}

    def __call__(self, weights: Floats, extras: Mapping[str, np.ndarray]) -> Floats:
        """The value for each row of weights, with the extras that `draw_problems` gave it."""
        mdp, counts_only = self._policy.mdp, "problem_seed" not in extras
        if not counts_only and (extras["problem_checksum"] != _checksum(mdp)).any():
            raise InputError(
                "this posterior belongs to a problem with other standard errors, shared counts or "
                "start_count: use that problem, or sample again"
            )
        if self._random and not counts_only:
            return extras["drawn_random_value"]
        seeds = extras["dynamics_seed" if counts_only else "problem_seed"].astype(np.int64)
        keys = [row.tobytes() for row in np.column_stack([seeds, weights])]
        if new := [i for i, key in enumerate(keys) if key not in self._known]:
            if counts_only not in self._solvers:
                problems = _problems(mdp, self._chosen, counts_only)
                self._solvers[counts_only] = DrawnSolver(problems, [self._policy])
            worst = extras["worst_place"].astype(np.int64)[None, new]
            (solved,) = self._solvers[counts_only].solve(weights[new], seeds[new], worst)
            self._known.update(zip((keys[i] for i in new), solved.tolist(), strict=True))
        return np.array([self._known[key] for key in keys])


def cautious_policy(mdp: MDP, weights: Floats, chosen: Floats | None = None) -> Policy:
    """The optimal policy for a reward, less the `caution` that an estimated problem calls for."""
    return plan_rewards(mdp, mdp.features @ weights - caution(mdp, weights, chosen)).policy


def as_demonstrated(mdp: MDP, chosen: Floats) -> MDP:
    """The problem on which to judge the demonstrator's choices: the same pairs and weights."""
    return _as_demonstrated(mdp, _packed(chosen)) if mdp.estimated else mdp


def informative(mdp: MDP, chosen: Floats) -> Bools:
    """The pairs to count among the demonstrator's options, as taken or as passed over."""
    everything = np.ones(mdp.n_pairs, dtype=bool)
    return ~Avoidance.of(mdp, chosen).uninformative() if mdp.estimated else everything


def _packed(chosen: Floats | None) -> bytes:
    return b"" if chosen is None else np.asarray(chosen, dtype=np.float64).tobytes()


@lru_cache(maxsize=4)
def _as_demonstrated(mdp: MDP, chosen: bytes) -> MDP:
    return Avoidance.of(mdp, np.frombuffer(chosen)).as_demonstrated()


@lru_cache(maxsize=2)
def _problems(mdp: MDP, chosen: bytes, counts_only: bool) -> DrawnProblems:
    return DrawnProblems(mdp, np.frombuffer(chosen) if chosen else None, counts_only=counts_only)


@lru_cache(maxsize=2)
def _best_and_random(mdp: MDP, chosen: bytes) -> DrawnSolver:
    return DrawnSolver(_problems(mdp, chosen, False), [None, Policy.uniform(mdp)])


def _checksum(mdp: MDP) -> int:
    """Of what drawn problems depend on and `fingerprint`, which version 1 files hold, does not."""
    sources = np.sort(mdp.sharing.seen) if mdp.sharing else None
    errors = mdp.standard_errors, mdp.error_skewness, mdp.error_correlation
    parts = *errors, mdp.deviations, sources, mdp.start_count
    rounded = (np.round(np.asarray(p, dtype="<f8"), 7) + 0.0 for p in parts if p is not None)
    return zlib.crc32(b"".join(part.tobytes() for part in rounded))
