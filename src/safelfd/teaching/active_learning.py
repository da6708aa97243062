"""Active learning from a person: a verdict after each change, and where to ask next."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.simulation import mover
from safelfd.model.steps import StepRows
from safelfd.numerics.risk import Risk
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.update import revised_posterior
from safelfd.teaching.query import next_query
from safelfd.teaching.sufficiency import Sufficiency, look_confidence, sufficiency


@dataclass
class ActiveLearner:
    """Judges `policy`, or else the learned one. `verdict` is None until there is a success.

    `sample` gives the first posterior, and `distinct` counts a repeated decision once.
    """

    mdp: MDP
    sample: Callable[[Demos], Posterior]
    distinct: bool
    policy: Policy | None
    tolerance: float
    risk: Risk
    confidence: float
    normalised: bool
    verdict: Sufficiency | None = None
    _looks: int = 0

    def update(self, demos: Demos | None) -> None:
        """Judge these demonstrations in place of the earlier ones."""
        if not demos or not demos.successes:
            self.verdict = None
            return
        counted = demos.distinct() if self.distinct else demos
        earlier = self.verdict
        self.verdict = sufficiency(
            self.policy,
            revised_posterior(earlier.posterior, counted) if earlier else self.sample(demos),
            self.tolerance,
            self.risk,
            look_confidence(self.confidence, self._looks),
            normalised=self.normalised,
            episodes=demos if self.distinct else None,
        )
        self._looks += 1

    def next_start(self, steps: int, starts_only: bool) -> int:
        """The state to start the next run in. The first run has the likeliest start."""
        mdp = self.mdp
        if not self.verdict:
            return int(np.argmax(mdp.start * ~mdp.terminal))
        query = next_query(
            self.verdict.policy,
            self.verdict.posterior,
            self.risk,
            steps=steps,
            among=[mdp.states[i] for i in np.flatnonzero(mdp.start)] if starts_only else None,
            relearn=not self.policy,
            normalised=self.normalised,
        )
        return mdp.states.position(query.state, "state")


@dataclass
class Run:
    """The states that a person has been in, and the pairs that they took between them."""

    mdp: MDP
    states: list[int]
    pairs: list[int] = field(default_factory=list)
    ended: bool = False

    def move(self, pair: int, seed: list[int]) -> None:
        """Take a pair. Chance depends on the step, so taking a move back does not undo bad luck."""
        rng = np.random.default_rng([*seed, len(self.pairs)])
        (state,), (ended,) = mover(self.mdp)(np.array([pair]), rng)
        self.pairs.append(pair)
        self.states.append(int(state))
        self.ended = bool(ended)

    def demos(self, failed: bool = False) -> Demos | None:
        if not self.pairs:
            return None
        action, size = np.append(self.mdp.pair_action[self.pairs], -1), len(self.states)
        rows = StepRows(
            np.array(self.states), action, np.zeros(size, int), failed=np.full(size, failed)
        )
        return Demos.from_rows(self.mdp, rows)
