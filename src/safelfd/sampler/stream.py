"""Draws that are made when someone needs them, and always come out the same."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from safelfd.errors import ConvergenceError, InputError
from safelfd.model.arrays import Floats
from safelfd.runtime import progress, serial_blas
from safelfd.sampler.chains import Chains, Trace
from safelfd.sampler.warmup import MOST_STEPS, retune, settle, worth

#: The most numbers in the weights of one stream's draws (400 MB).
MOST_NUMBERS = 50_000_000
#: Seconds of drawing that nobody waits for. Small problems spend them on a tighter bound.
_UNNOTICED = 0.05


@dataclass(frozen=True, eq=False)
class Draws:
    """Posterior draws: `weights` is (chains, draws, k), and every extra begins (chains, draws)."""

    weights: Floats = field(repr=False)
    extras: Mapping[str, Floats] = field(repr=False)

    @property
    def count(self) -> int:
        return self.weights.shape[0] * self.weights.shape[1]

    @property
    def acted_weights(self) -> Floats:
        """The weights that the demonstrator acted on, one row for each draw."""
        return self.flat("acted_weights" if "acted_weights" in self.extras else None)

    def flat(self, name: str | None = None) -> Floats:
        """The weights, or an extra, with one row for each draw."""
        values = self.weights if name is None else self.extras[name]
        return values.reshape(self.count, *values.shape[2:])

    def select(self, index: slice | tuple[slice, slice]) -> "Draws":
        """Some of the chains, or some of the chains and draws."""
        return Draws(self.weights[index], {k: v[index] for k, v in self.extras.items()})

    def __add__(self, later: "Draws") -> "Draws":
        extras = {k: np.hstack([v, later.extras[k]]) for k, v in self.extras.items()}
        return Draws(np.hstack([self.weights, later.weights]), extras)


Finish = Callable[[Trace, np.random.Generator], Draws]


def chain_count(effective_draws: int, features: int) -> int:
    """How many chains a request calls for: each must yield at least four effective draws."""
    most = MOST_NUMBERS // (8 * features)
    if not 100 <= effective_draws <= most:
        raise InputError(f"effective_draws is {effective_draws}: give from 100 to {most:,}")
    return 256 * 2 ** int(np.clip(np.log2(effective_draws / 2000), 0, 5))


class Stream:
    """A growing sample. Iterating gives all the draws so far, then half as many again, and so on.

    Each stage is kept, so a result never depends on what was asked before it. The iteration ends
    when the budget is spent.

    Args:
        chains: in equilibrium, or None for a stream that cannot grow.
        steps: how many a chain needs for one effective draw.
        finish: turns positions into draws.
    """

    def __init__(
        self,
        first: Draws,
        chains: Chains | None = None,
        steps: float = 1,
        finish: Finish | None = None,
        seed: tuple[int, ...] = (),
    ) -> None:
        self.first, self.chains = first, chains
        self._steps, self._finish, self._seed = steps, finish, seed
        self._stages, self._latest = [first], (chains, steps) if chains else None

    @classmethod
    def begin(cls, chains: Chains, finish: Finish, effective_draws: float, seed: int) -> "Stream":
        """Settle tempered chains, and draw until the weights have that many effective draws."""
        rng, wanted = np.random.default_rng([seed, 1]), max(effective_draws, 1000)
        with serial_blas():
            chains, steps, last = settle(chains, rng)
            each = steps * chains.solves * chains.target.likelihood.cost
            wanted = max(wanted, min(_UNNOTICED / each, 4000))
            draws, kept = int(np.ceil(2.2 * wanted / len(chains.position))), [last]
            while True:
                chains, trace = _draw(chains, draws - len(kept) * last.score.shape[1], steps, rng)
                trace, kept = _joined([*kept, trace]), []
                size = worth(chains, trace)
                if size < wanted / 2:  # Slower than it seemed, so this was still warm-up.
                    chains, steps = retune(chains, trace, size, steps, rng)
                    continue
                if size < wanted:
                    chains, more = _draw(chains, int(draws * (wanted / size - 1)) + 1, steps, rng)
                    trace = _joined([trace, more])
                return cls(finish(trace, rng), chains, steps, finish, (seed, 2))

    @classmethod
    def stored(cls, draws: Draws, first: int) -> "Stream":
        """A stream that cannot grow, with the stages that these draws were made in."""
        stream = cls(draws.select(np.s_[:, :first]))
        while (size := stream.largest.weights.shape[1]) < draws.weights.shape[1]:
            stream._stages.append(draws.select(np.s_[:, : size + size // 2]))
        return stream

    @property
    def largest(self) -> Draws:
        """All the draws made so far."""
        return self._stages[-1]

    def __iter__(self) -> Iterator[Draws]:
        yield from self._stages
        while self._latest and self._finish and self.largest.weights.size < MOST_NUMBERS:
            (chains, steps), stage = self._latest, len(self._stages)
            rng = np.random.default_rng([*self._seed, 1, stage])
            with serial_blas():
                chains, trace = _draw(chains, self.largest.weights.shape[1] // 2, steps, rng)
                grown, size = (
                    self.largest + self._finish(trace, rng),
                    worth(chains, trace, tails=True),
                )
                # A bound that keeps asking may be held up by chains stuck in an outlying mode.
                slow = size < trace.score.size / 6 and steps * chains.solves <= MOST_STEPS / 10
                chains, longer = (
                    retune(chains, trace, max(size, 1000), steps, rng) if slow else (chains, steps)
                )
            self._stages, self._latest = [*self._stages, grown], (chains, longer)
            yield grown

    def check_room(self, effective_draws: float, purpose: str) -> None:
        """Refuse at once what the budget cannot hold."""
        if 2 * effective_draws * self.first.weights.shape[-1] > MOST_NUMBERS:
            raise ConvergenceError(
                f"{purpose} needs {effective_draws:,.0f} effective draws, which is past the budget "
                f"of {MOST_NUMBERS:,} stored numbers: lower the level"
            )

    def split(self) -> tuple[Draws, "Stream"]:
        """Draws to choose a policy on, and a stream that is independent of them to certify it on.

        The stream is this one, and the draws are new. Only if it cannot grow are its chains halved.
        """
        if self.chains is None or self._finish is None:
            return self.largest.select(np.s_[::2]), Stream(self.largest.select(np.s_[1::2]))
        rng = np.random.default_rng([*self._seed, 2])
        with serial_blas():
            chains = _draw(self.chains, 4, self._steps, rng)[0]
            trace = _draw(chains, self.first.weights.shape[1], self._steps, rng)[1]
            return self._finish(trace, rng), self


def _draw(
    chains: Chains, draws: int, steps: float, rng: np.random.Generator
) -> tuple[Chains, Trace]:
    """Record about two draws for each effective one, in pieces so that progress shows."""
    thin, traces = max(1, round(steps / 2)), []
    seconds = len(chains.position) * thin * chains.solves * chains.target.likelihood.cost
    piece = max(1, int(0.5 / seconds))
    for done in range(0, draws, piece):
        progress("Drawing rewards", done / draws)
        chains, trace = chains.advance(min(piece, draws - done), thin, rng)
        traces.append(trace)
    return chains, _joined(traces)


def _joined(traces: list[Trace]) -> Trace:
    return Trace(*map(np.hstack, zip(*traces, strict=True)))
