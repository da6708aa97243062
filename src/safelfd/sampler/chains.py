"""Many Markov chains, advanced together by Metropolis–Hastings steps.

The chains are cut into slices that depend only on the problem, and each slice has its own random
numbers, so the draws are the same on any number of threads.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from safelfd.numerics.diagnostics import Draws as Floats
from safelfd.numerics.jit import kernel
from safelfd.numerics.lanes import LANES
from safelfd.runtime import spread
from safelfd.sampler.fitting import MANY
from safelfd.sampler.hamiltonian import leap_count, trajectory
from safelfd.sampler.mixture import Mixture, jump, step
from safelfd.sampler.target import Target

_USELESS_STEP = 0.45
_LOCAL, _JUMP, _REDRAW = range(3)
#: Steps come in cycles of this many. A cycle's jumps are consecutive, and are evaluated together.
_CYCLE = 8
#: Seconds for a slice's step. Shorter ones would spend their time in Python, but two slices may be.
_GOOD_STEP, _SHORTEST_STEP = 1.5e-3, 2.5e-4
_LONGEST_JOB = 0.1  # Seconds: an interrupt waits for the running jobs.


class State(NamedTuple):
    """Positions, the log of the base there, and the log-likelihood.

    The leading axes are (chains,) for one moment, or (chains, draws) for a trace.
    """

    position: Floats
    base: Floats
    log_likelihood: Floats

    @classmethod
    def at(cls, target: Target, position: Floats) -> "State":
        return cls(*map(np.ascontiguousarray, (position, *target.evaluate(position))))

    def take(self, index: np.ndarray | slice | tuple[slice, slice]) -> "State":
        return State(*(part[index] for part in self))

    @classmethod
    def joined(cls, traces: Iterable["State"]) -> "State":
        return cls(*map(np.hstack, zip(*traces, strict=True)))

    def flat(self) -> "State":
        """A trace with one row for each draw, chain by chain."""
        return State(*(part.reshape(-1, *part.shape[2:]) for part in self))


@dataclass(frozen=True, eq=False)
class Chains:
    """Where the chains are, and how they move: `jump_share` of the steps are jumps.

    The others are local, and `hamiltonian` once blind ones have become too short to be of use.

    Attributes:
        mixtures: the proposal for each half of the chains.
        marginals: the same for the normal coordinates alone, to jump by between trajectories.
        reserve: components for each half that every new fit keeps, so that no mode is forgotten.
        box: (2, switches) lowest and highest values, for chains that are confined to a stratum.
        acceptance: the latest rates of local steps and of jumps.
        error: the exact log-likelihood less that of `state`, if it is known.
    """

    target: Target
    state: State
    mixtures: tuple[Mixture, ...] = ()
    marginals: tuple[Mixture, ...] = ()
    reserve: tuple[Mixture, ...] = ()
    box: Floats | None = None
    beta: float = 1.0
    step: float = 0.6
    jump_share: float = 0.5
    hamiltonian: bool = False
    acceptance: tuple[float, float] = (0.3, 0.3)
    error: Floats | None = None

    def __len__(self) -> int:
        return len(self.state.position)

    @property
    def evaluations(self) -> int:
        """How often a local step evaluates the likelihood."""
        return leap_count(self.step) if self.hamiltonian else 1

    def advance(self, draws: int, thin: int, rng: np.random.Generator) -> tuple["Chains", State]:
        """Take `draws · thin` steps with these settings, and record every `thin`-th."""
        count, steps = len(self), draws * thin
        cost = self.target.cost * (2 if self.hamiltonian else 1)  # A gradient costs about two.
        size = LANES * 2 ** int(max(0, np.ceil(np.log2(_GOOD_STEP / cost / LANES))))
        shared = self.hamiltonian or count // 2 * cost >= _SHORTEST_STEP
        size = min(size, count // 2 if shared else count)
        slices = [slice(begin, begin + size) for begin in range(0, count, size)]
        generators = rng.spawn(len(slices)) if len(slices) > 1 else [rng]
        kinds = self._kinds(steps, rng)
        state = State(*(part.copy() for part in self.state))
        trace = State(*(np.empty((count, draws, *part.shape[1:])) for part in state))
        accepted = np.zeros((len(slices), steps))

        def run(job: tuple[int, range]) -> None:
            index, turns = job
            own, generator = slices[index], generators[index]
            now = state.take(own)
            halves = slice(2 * own.start // count, 1 + (2 * own.stop > count))
            for kind, group in groupby(turns, lambda turn: kinds[turn]):
                same = list(group)
                moves = self._moves(halves, now, kind, len(same), generator)
                for turn, accepted[index, turn] in zip(same, moves, strict=True):
                    if (turn + 1) % thin == 0:
                        for record, part in zip(trace, now, strict=True):
                            record[own, turn // thin] = part

        batch = max(1, int(_LONGEST_JOB / (cost * size * self.evaluations)))
        for begin in range(0, steps, batch):
            spread(run, [(i, range(begin, min(begin + batch, steps))) for i in range(len(slices))])
        local, jump = (
            float(accepted[:, kind].sum() / kind.sum() / count) if kind.any() else old
            for kind, old in zip((kinds == _LOCAL, kinds == _JUMP), self.acceptance, strict=True)
        )
        return replace(self, state=state, acceptance=(local, jump), error=None), trace

    def near(self) -> "Chains":
        """The chains with a target that is fitted to where they are."""
        return self.on(self.target.near(shuffled(self.state.position), self.beta))

    def on(self, target: Target) -> "Chains":
        """The chains on another surrogate of the same density."""
        if target is self.target:
            return self
        state, error = State.at(target, self.state.position), self.error
        if error is not None:
            error = error + self.state.log_likelihood - state.log_likelihood
        return replace(self, target=target, state=state, error=error)

    def tuned(self) -> "Chains":
        """Aim the local step at a third accepted, and favour the kind of move that goes further."""
        local, jump = self.acceptance
        if self.hamiltonian:
            return replace(
                self, step=float(np.clip(self.step * np.exp(1.5 * (local - 0.65)), 1e-3, 0.7))
            )
        target = self.target
        if self.step < _USELESS_STEP and target.dimension >= MANY and target.differentiable:
            return replace(self, hamiltonian=True, step=0.15, jump_share=0.2)
        gain = jump / (jump + local * self.step**2 / 3 + 1e-12)
        step = min(self.step * np.exp(2 * (local - 0.33)), 1.0)
        return replace(self, step=step, jump_share=float(np.clip(gain, 0.1, 0.8)))

    def _kinds(self, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Which move each step makes. The order is as likely as its reverse."""
        cycle = min(_CYCLE, steps)
        jumps = int(cycle * self.jump_share + rng.random())
        local = (np.arange(steps) + rng.integers(cycle)) % cycle >= jumps
        redraws = self.target.n_normal > 0 and not self.hamiltonian
        redraw = rng.random(steps) * _CYCLE * (1 - self.jump_share) < redraws
        return np.where(local, np.where(redraw, _REDRAW, _LOCAL), _JUMP)

    def _moves(
        self,
        halves: slice,
        now: State,
        kind: int,
        repeats: int,
        rng: np.random.Generator,
    ) -> Iterator[int]:
        """So many steps of one kind, in place. Yields how many chains each one moved."""
        x, rows, mixtures = now.position, np.arange(len(now.position)), self.mixtures[halves]
        parts = list(zip(mixtures, x.reshape(len(mixtures), -1, x.shape[1]), strict=True))
        if kind == _JUMP:
            offers = self._offers(rng, *_joined([jump(*part, repeats, rng) for part in parts]))
            for own in np.arange(repeats * len(x)).reshape(len(parts), repeats, -1).swapaxes(0, 1):
                yield _accept(now, own.ravel(), self.beta, *offers)
            return

        def move(*proposed: Floats) -> int:
            return _accept(now, rows, self.beta, *self._offers(rng, *proposed))

        for _ in range(repeats):
            if kind == _REDRAW:
                yield move(*self._redraw(x, rng))
            elif not self.hamiltonian:
                yield move(*_joined([step(*part, self.step, rng) for part in parts]))
            else:
                # Trajectories leave the switches alone, and cost far more than these moves.
                redraw = partial(self._redraw, x, rng)
                others = [redraw] * min(2 * self.target.n_normal, max(2, self.evaluations // 8))
                others += [partial(_jump_last, own, x, rng) for own in self.marginals[halves]]
                for propose in others:
                    move(*propose())
                moved = move(*trajectory(self.target, mixtures[0], x, self.step, self.beta, rng))
                for propose in reversed(others):
                    move(*propose())
                yield moved

    def _offers(
        self, rng: np.random.Generator, position: Floats, before: Floats, after: Floats
    ) -> tuple[State, Floats, Floats, Floats]:
        """Proposals as `_accept` takes them. Those outside the box are not evaluated."""
        if self.box is None:
            offered = State.at(self.target, position)
        else:
            offered = State(position, np.full(len(position), -np.inf), np.zeros(len(position)))
            switches = position[:, -self.box.shape[1] :]
            inside = ((self.box[0] < switches) & (switches <= self.box[1])).all(axis=1)
            if inside.any():
                found = self.target.evaluate(position[inside])
                offered.base[inside], offered.log_likelihood[inside] = found
        return offered, before, after, rng.standard_exponential(len(position))

    def _redraw(self, x: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Move one normal coordinate as its prior would. That finds what no fit has seen yet."""
        count, switches = len(x), len(self.target.cuts)
        column, step = rng.integers(self.target.n_normal, size=count), np.ones(count)
        if self.hamiltonian and switches:
            column = np.where(rng.random(count) < 0.6, rng.integers(switches, size=count), column)
            step = np.minimum(np.exp(rng.uniform(-4, 2, count)), 1)
        proposal, one = x.copy(), (np.arange(count), -1 - column)
        proposal[one] = np.sqrt(1 - step**2) * x[one] + step * rng.standard_normal(count)
        return proposal, -0.5 * x[one] ** 2, -0.5 * proposal[one] ** 2


def shuffled(position: Floats) -> Floats:
    """The rows in an order in which the first few are a fair sample."""
    return position[np.random.default_rng(0).permutation(len(position))]


def _jump_last(
    marginal: Mixture, x: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """A jump in the last coordinates alone. It crosses between ways to explain the same errors."""
    kept, last = np.hsplit(x, [-marginal.mean.shape[1]])
    moved, before, after = jump(marginal, last, 1, rng)
    return np.hstack([kept, moved]), before, after


def _joined(parts: list[tuple[Floats, Floats, Floats]]) -> Iterator[Floats]:
    return map(np.concatenate, zip(*parts, strict=True))


@kernel
def _accept(
    now: State,
    rows: np.ndarray,
    beta: float,
    offered: State,
    before: Floats,
    after: Floats,
    exponential: Floats,
) -> int:
    """Offer each chain its row, and count the moves. `before` and `after` are log q."""
    moved = 0
    for chain, row in enumerate(rows):
        rise = beta * (offered.log_likelihood[row] - now.log_likelihood[chain])
        rise += offered.base[row] - now.base[chain] + before[chain] - after[row]
        if rise + exponential[row] > 0:
            for column in range(now.position.shape[1]):
                now.position[chain, column] = offered.position[row, column]
            now.base[chain], before[chain] = offered.base[row], after[row]
            now.log_likelihood[chain] = offered.log_likelihood[row]
            moved += 1
    return moved
