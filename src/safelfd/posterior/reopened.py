"""A posterior from a file, whose searches choose on draws that the file does not hold.

A policy that was chosen on some of the stored draws would be flattered by every later bound from
that file. The file has no chains to continue, but it has all that it takes to sample again.
"""

from dataclasses import replace

import numpy as np

from safelfd.posterior.posterior import Posterior
from safelfd.posterior.priors import LogDensity
from safelfd.posterior.sampling import sample_rewards
from safelfd.sampler.stream import Draws, Stream


def reopened(stored: Posterior) -> Posterior:
    """The same posterior and draws. A prior in code is not stored, so then chains are halved."""
    if any(isinstance(part, LogDensity) for part in stored.prior.parts):
        return stored
    return replace(stored, stream=_Reopened(stored))


class _Reopened(Stream):
    def __init__(self, stored: Posterior) -> None:
        super().__init__(stored.draws)
        self._stored, self._stages = stored, list(stored.stream)

    def split(self) -> tuple[Draws, Stream]:
        stored = self._stored
        fresh = sample_rewards(
            stored.mdp,
            stored.demos,
            stored.demonstrator,
            stored.prior,
            use_failures=stored.failures.used,
            effective_draws=stored.effective_draws,
            rng=np.random.default_rng([stored.seed, 2, 2]),
        )
        return fresh.draws, self
