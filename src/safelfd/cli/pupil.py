"""The learner's side of `safelfd teach`: a verdict after each change, and where to ask next."""

from dataclasses import dataclass

import numpy as np

from safelfd.cli.console import progress_bar
from safelfd.cli.inference import Sampling
from safelfd.evidence.demonstrators import Softmax
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk
from safelfd.posterior.update import revised_posterior
from safelfd.runtime import resolve_seed
from safelfd.sampler.stream import chain_count
from safelfd.teaching.query import next_query
from safelfd.teaching.sufficiency import Sufficiency, look_confidence, sufficiency


@dataclass
class Pupil:
    """Judges `policy`, or else the learned one. `verdict` is None until there is a success."""

    mdp: MDP
    sampling: Sampling
    policy: Policy | None
    tolerance: float
    risk: Risk
    confidence: float
    normalised: bool
    verdict: Sufficiency | None = None
    _looks: int = 0

    def __post_init__(self) -> None:
        """Refuse bad settings now, and not after a person's first run."""
        Softmax(self.sampling.rationality or 0)
        resolve_seed(self.sampling.seed)
        chain_count(self.sampling.draws, self.mdp.n_features)

    def study(self, demos: Demos | None) -> None:
        """Judge the demonstrations that the file now holds, in place of the earlier ones."""
        if not demos or not demos.successes:
            self.verdict = None
            return
        sampling = self.sampling
        with progress_bar():
            if self.verdict:
                posterior = revised_posterior(self.verdict.posterior, sampling.counted(demos))
            else:
                posterior = sampling.sample(demos)
            self.verdict = sufficiency(
                self.policy,
                posterior,
                self.tolerance,
                self.risk,
                look_confidence(self.confidence, self._looks),
                normalised=self.normalised,
                episodes=demos if sampling.distinct else None,
            )
        self._looks += 1

    def ask(self, steps: int, starts_only: bool) -> int:
        """The state to start the next run in. The first run has the likeliest start."""
        mdp = self.mdp
        if not self.verdict:
            return int(np.argmax(mdp.start * ~mdp.terminal))
        with progress_bar():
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
