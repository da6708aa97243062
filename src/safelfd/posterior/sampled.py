"""What every posterior over rewards has, whatever its evidence."""

from functools import cached_property

import numpy as np

from safelfd.model.arrays import Floats
from safelfd.numerics.diagnostics import effective_size, r_hat
from safelfd.sampler.stream import Draws, Stream


class Sampled:
    """Summaries of the first stage of a `stream`."""

    stream: Stream

    @property
    def draws(self) -> Draws:
        return self.stream.first

    @property
    def weights(self) -> Floats:
        """One row for each draw."""
        return self.draws.flat()

    @cached_property
    def mean_weights(self) -> Floats:
        return self.weights.mean(axis=0)

    @cached_property
    def diagnostics(self) -> dict[str, float]:
        """The number of draws, and the least effective size and largest R-hat of any weight."""
        columns = np.moveaxis(self.draws.weights, -1, 0)
        return {
            "draws": self.draws.count,
            "effective_size": min(map(effective_size, columns)),
            "r_hat": max(map(r_hat, columns)),
        }
