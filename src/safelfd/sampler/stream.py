"""Draws that are made when someone needs them, and always come out the same."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from threading import RLock

import numpy as np

from safelfd.errors import ConvergenceError, InputError
from safelfd.numerics.diagnostics import Draws as Floats
from safelfd.runtime import progress, serial_blas
from safelfd.sampler.chains import Chains, State
from safelfd.sampler.correction import draw
from safelfd.sampler.tuning import MOST_STEPS, burn_in, ess, retune, tail_ess

#: The most numbers in the weights of one stream's draws (400 MB).
MOST_NUMBERS = 50_000_000
#: Seconds of drawing that nobody waits for. Small problems spend them on a tighter bound.
_UNNOTICED = 0.05
_PROPOSAL = 1.5e-6  # Seconds for one row.


@dataclass(frozen=True, eq=False)
class Draws:
    """Named draws: `weights` is (chains, draws, k), and every extra begins (chains, draws)."""

    weights: Floats = field(repr=False)
    extras: Mapping[str, Floats] = field(repr=False)

    @classmethod
    def by_chain(cls, chains: int, weights: Floats, extras: Mapping[str, Floats]) -> "Draws":
        """From arrays with one row for each draw, chain by chain."""
        shaped = {name: rows.reshape(chains, -1, *rows.shape[1:]) for name, rows in extras.items()}
        return cls(weights.reshape(chains, -1, weights.shape[1]), shaped)

    @property
    def count(self) -> int:
        return self.weights.shape[0] * self.weights.shape[1]

    def flat(self, name: str | None = None) -> Floats:
        """The weights, or an extra, with one row for each draw."""
        values = self.weights if name is None else self.extras[name]
        return values.reshape(self.count, *values.shape[2:])

    def flat_extras(self) -> dict[str, Floats]:
        return {name: self.flat(name) for name in self.extras}

    def select(self, index: slice | tuple[slice, slice]) -> "Draws":
        """Some of the chains, or some of the chains and draws."""
        return Draws(self.weights[index], {k: v[index] for k, v in self.extras.items()})

    def __add__(self, later: "Draws") -> "Draws":
        extras = {k: np.hstack([v, later.extras[k]]) for k, v in self.extras.items()}
        return Draws(np.hstack([self.weights, later.weights]), extras)


Finish = Callable[[State, np.random.Generator], Draws]


def chain_count(effective_draws: int, features: int) -> int:
    """How many chains a request calls for: each must yield at least four effective draws."""
    most = MOST_NUMBERS // (8 * features)
    if not 100 <= effective_draws <= most:
        raise InputError(f"effective_draws is {effective_draws}: give from 100 to {most:,}")
    return 256 * 2 ** int(np.clip(np.log2(effective_draws / 2000), 0, 5))


@dataclass(eq=False)
class Stream:
    """A growing sample. Iterating gives all the draws so far, then half as many again, and so on.

    Each stage is kept, so a result depends neither on what was asked before it nor on other
    threads. The iteration ends when the budget is spent.

    Attributes:
        grow: makes the draws to add as stage i, or None if there are no more.
        fresh: makes draws that are independent of the stream's.
        missed: the share of a tail that the sampler of these draws is known to miss.
    """

    stages: list[Draws]
    grow: Callable[[int], Draws | None] | None = None
    fresh: Callable[[], Draws] | None = None
    missed: float = 0.0

    def __post_init__(self) -> None:
        self._lock = RLock()

    @classmethod
    def begin(cls, chains: Chains, finish: Finish, effective_draws: float, seed: int) -> "Stream":
        """Burn tempered chains in, and draw until they have that many effective draws."""
        rng, wanted = np.random.default_rng([seed, 1]), max(effective_draws, 1000)
        with serial_blas():
            chains, steps = burn_in(chains, rng)
            each = steps * chains.evaluations * (chains.target.cost + _PROPOSAL)
            wanted = max(wanted, min(_UNNOTICED / each, 4000))
            spare = max(0.55 + 0.7 / _spacing(chains, steps), 1.2)
            draws = int(np.ceil(spare * wanted / len(chains)))
            while True:
                chains, trace = _draw(chains, draws, steps, rng)
                size = ess(chains, trace)
                if size >= wanted / 2:
                    break
                # It was still burn-in.
                chains, steps = retune(chains.near(), trace, size, steps, rng)
            if size < wanted:
                chains, more = _draw(chains, int(draws * (wanted / size - 1)) + 1, steps, rng)
                trace = State.joined([trace, more])
            run = _Run([(chains, steps, trace.base.shape[1])], finish, seed)
            return cls([finish(trace, rng)], run.grow, run.fresh)

    @classmethod
    def stored(cls, draws: Draws, first: int, missed: float = 0.0) -> "Stream":
        """A stream that cannot grow, with the stages that these draws were made in."""
        stages = [draws.select(np.s_[:, :first])]
        while (size := stages[-1].weights.shape[1]) < draws.weights.shape[1]:
            stages.append(draws.select(np.s_[:, : size + size // 2]))
        return cls(stages, missed=missed)

    @property
    def first(self) -> Draws:
        return self.stages[0]

    @property
    def largest(self) -> Draws:
        """All the draws made so far."""
        return self.stages[-1]

    def stage(self, index: int) -> Draws | None:
        """The draws up to this stage, or None past the end."""
        with self._lock:
            while len(self.stages) <= index:
                room = self.largest.weights.size < MOST_NUMBERS
                if not (room and self.grow and (more := self.grow(len(self.stages)))):
                    return None
                self.stages.append(self.largest + more)
            return self.stages[index]

    def __iter__(self) -> Iterator[Draws]:
        for index in count():
            if (draws := self.stage(index)) is None:
                return
            yield draws

    def mapped(self, change: Callable[[Draws, np.random.Generator], Draws], seed: int) -> "Stream":
        """The stream whose draws are a function of these."""

        def apply(draws: Draws, *key: int) -> Draws:
            with serial_blas():
                return change(draws, np.random.default_rng([seed, 4, *key]))

        def grow(index: int) -> Draws | None:
            draws, known = self.stage(index), self.stages[index - 1].weights.shape[1]
            return draws and apply(draws.select(np.s_[:, known:]), 1, index)

        fresh = self.fresh
        stream = Stream([apply(self.first, 1, 0)], grow, fresh and (lambda: apply(fresh(), 2)))
        stream.missed = self.missed
        if not self.grow:
            stream.stage(len(self.stages) - 1)
            stream.grow = None
        return stream

    def check_room(self, effective_draws: float, purpose: str) -> None:
        """Refuse at once what the budget cannot hold."""
        if 2 * effective_draws * self.first.weights.shape[-1] > MOST_NUMBERS:
            raise ConvergenceError(
                f"{purpose} needs {effective_draws:,.0f} effective draws, which is past the budget "
                f"of {MOST_NUMBERS:,} stored numbers: lower the level"
            )

    def split(self) -> tuple[Draws, "Stream"]:
        """Draws to choose a policy on, and a stream that is independent of them to certify it on.

        The stream is this one, unless no fresh draws can be made: then its chains are halved.
        """
        if self.fresh:
            return self.fresh(), self
        other = Stream([self.largest.select(np.s_[1::2])], missed=2 * self.missed)
        return self.largest.select(np.s_[::2]), other


@dataclass(frozen=True, eq=False)
class _Run:
    """After each stage: the chains, their steps for one effective draw, and their draws so far."""

    ends: list[tuple[Chains, float, int]]
    finish: Finish
    seed: int

    def grow(self, stage: int) -> Draws:
        (chains, steps, made), rng = self.ends[stage - 1], self._rng(1, stage)
        with serial_blas():
            chains, trace = _draw(chains, made // 2, steps, rng)
            more, size = self.finish(trace, rng), tail_ess(chains, trace)
            # A bound that keeps asking may be held up by chains stuck in an outlying mode.
            if size < trace.base.size / 6 and steps * chains.evaluations <= MOST_STEPS / 10:
                chains, steps = retune(chains.near(), trace, max(size, 1000), steps, rng)
        self.ends[stage:] = [(chains, steps, made + made // 2)]
        return more

    def fresh(self) -> Draws:
        (chains, steps, made), rng = self.ends[0], self._rng(2)
        with serial_blas():
            chains = _draw(chains, 4, steps, rng)[0]
            return self.finish(_draw(chains, made, steps, rng)[1], rng)

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, 2, *key])


def _draw(
    chains: Chains, draws: int, steps: float, rng: np.random.Generator
) -> tuple[Chains, State]:
    """Record draws in pieces, so that progress shows."""
    thin, traces = max(1, round(steps * _spacing(chains, steps))), []
    piece = max(1, int(0.5 / (len(chains) * thin * chains.evaluations * chains.target.cost)))
    for done in range(0, draws, piece):
        progress("Drawing rewards", done / draws)
        chains, trace = draw(chains, min(piece, draws - done), thin, rng)
        traces.append(trace)
    return chains, State.joined(traces)


def _spacing(chains: Chains, steps: float) -> float:
    """Draws are half an autocorrelation time apart, and further if checking them costs more."""
    ratio = chains.target.exact().cost / (steps * chains.evaluations * chains.target.cost)
    return float(np.clip(0.7 * ratio**0.5, 0.5, 2))
