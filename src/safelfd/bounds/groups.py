"""Whether groups of demonstrators want the same things, and what a policy costs each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from safelfd.bounds.bound import DEFAULT_RISK, Bound, bound, shared_confidence
from safelfd.errors import InputError
from safelfd.evidence.tally import people
from safelfd.model.arrays import Floats, Label
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk
from safelfd.planning.reward_space import idle_directions
from safelfd.posterior.estimates import Interval
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.rewards import infer
from safelfd.runtime import resolve_seed

_MOST_GROUPS = 20


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison:
    """A posterior for each group, from its own demonstrations alone.

    Attributes:
        differences: for each two groups, the first's weight less the second's, by feature. Weights
            are those of the standardised features, less any common shift, with magnitudes that
            sum to 1.
        bounds: the policy's normalised bound for each group. They hold together.
    """

    posteriors: dict[Label, Posterior]
    differences: dict[tuple[Label, Label], dict[str, Interval]]
    bounds: dict[Label, Bound]

    def __repr__(self) -> str:
        lines = [f"For {group}, {found}" for group, found in self.bounds.items()]
        for (first, second), found in self.differences.items():
            lines += [f"Weights of {first} less those of {second}:"]
            lines += [f"  {name}: {interval}" for name, interval in found.items()]
        return "\n".join(lines)


def compare_groups(
    posterior: Posterior,
    groups: Mapping[Label, Iterable[Label]] | None = None,
    policy: Policy | None = None,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
) -> GroupComparison:
    """Give each group of demonstrators a reward of its own, and compare them.

    Args:
        posterior: of all the demonstrations, whose settings and problem are used.
        groups: each group's demonstrators; by default each demonstrator is a group.
        policy: the one to bound; by default the one that is learned from everyone.
        risk: what is bounded.
        confidence: that all of the bounds hold.

    Returns:
        The posteriors, the differences in each weight with 90% intervals, and the bounds.

    Raises:
        InputError: for under 2 or over 20 groups, an unknown demonstrator, or a saved posterior
            that lacks some of its evidence.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["a.b"], {"a": "a", ".": "floor", "b": "b"}, 0.9, starts=".")
        >>> runs = [([1, 0, 0], ["left"] * 3), ([1, 2, 2], ["right"] * 3)] * 3
        >>> demos = sl.Demos.from_episodes(mdp, runs, demonstrator=["day", "night"] * 3)
        >>> found = sl.compare_groups(sl.sample_rewards(mdp, demos, rng=0))
        >>> found.differences["day", "night"]["a"].low > 0
        True
    """
    rewards = posterior.rewards
    known = Labels(people(rewards.data.demos))
    groups = groups or {name: [name] for name in known}
    if not rewards.whole:
        raise InputError(
            "this posterior does not hold all of its evidence, so it cannot be split into groups: "
            "sample again from the demonstrations"
        )
    if not 2 <= len(groups) <= _MOST_GROUPS:
        raise InputError(
            f"there are {len(groups)} groups: give demonstrations with a `demonstrator` column, in "
            f"2 to {_MOST_GROUPS} groups"
        )
    rng, posteriors = np.random.default_rng(rewards.seed), {}
    for name, listed in groups.items():
        members = {known[known.position(who, "demonstrator")] for who in _several(listed)}
        data = replace(
            rewards.data, demos=tuple(_by(d, members) for d in rewards.data.demos), evidence=()
        )
        posteriors[name] = Posterior.of(
            infer(data, resolve_seed(rng), space=rewards.space), posterior.mdp
        )
    idle, size = idle_directions(rewards.space, rewards.data.surveys), 4000
    shapes = {
        name: _shape(rng.choice(p.rewards.stream.first.flat(), size), idle)
        for name, p in posteriors.items()
    }
    names = rewards.space.names
    differences = {
        (a, b): {
            str(n): Interval.of(gap)
            for n, gap in zip(names, (shapes[a] - shapes[b]).T, strict=True)
        }
        for a, b in combinations(groups, 2)
    }
    bounds, each = {}, shared_confidence(confidence, len(groups))
    if policy or not posterior.mdp.goals:
        policy = policy or posterior.policy
        bounds = {n: bound(policy, p, risk, each, normalised=True) for n, p in posteriors.items()}
    return GroupComparison(posteriors, differences, bounds)


def _several(listed: Iterable[Label] | Label) -> Iterable[Label]:
    return listed if isinstance(listed, Iterable) and not isinstance(listed, str) else [listed]


def _by(demos: Demos, members: set[Label]) -> Demos:
    return demos[
        np.array([who in members for who in demos.demonstrator or [None] * len(demos)], bool)
    ]


def _shape(weights: Floats, idle: Floats) -> Floats:
    """What choices can show of each row: neither a common shift nor its size."""
    weights = weights - weights @ idle @ idle.T
    return weights / np.maximum(np.abs(weights).sum(axis=1, keepdims=True), 1e-12)
