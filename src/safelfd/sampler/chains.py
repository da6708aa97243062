"""Many Markov chains, advanced together by Metropolis–Hastings steps.

The chains are cut into slices that depend only on the problem, and each slice has its own random
numbers, so the draws are the same on any number of threads.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from safelfd.numerics.diagnostics import Draws as Floats
from safelfd.numerics.lanes import LANES
from safelfd.runtime import spread
from safelfd.sampler.fitting import MANY
from safelfd.sampler.hamiltonian import leap_count, trajectory
from safelfd.sampler.mixture import Mixture, propose
from safelfd.sampler.target import Target

_USELESS_STEP = 0.45
_LOCAL, _JUMP, _REDRAW = range(3)
_REDRAWS = 0.125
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
        return cls(position, *target.evaluate(position))

    def take(self, index: np.ndarray | slice | tuple[slice, slice]) -> "State":
        return State(*(part[index] for part in self))

    def flat(self) -> "State":
        """A trace with one row for each draw, chain by chain."""
        return State(*(part.reshape(-1, *part.shape[2:]) for part in self))


@dataclass(frozen=True, eq=False)
class Chains:
    """Where the chains are, and how they move: `jump_share` of the steps are jumps.

    The others are local, and `hamiltonian` once blind ones have become too short to be of use.

    Attributes:
        mixtures: the proposal for each half of the chains.
        reserve: components for each half that every new fit keeps, so that no mode is forgotten.
        box: (2, switches) lowest and highest values, for chains that are confined to a stratum.
        acceptance: the latest rates of local steps and of jumps.
    """

    target: Target
    state: State
    mixtures: tuple[Mixture, ...] = ()
    reserve: tuple[Mixture, ...] = ()
    box: Floats | None = None
    beta: float = 1.0
    step: float = 0.6
    jump_share: float = 0.5
    hamiltonian: bool = False
    acceptance: tuple[float, float] = (0.3, 0.3)

    def __len__(self) -> int:
        return len(self.state.position)

    @property
    def evaluations(self) -> int:
        """How often a local step evaluates the likelihood."""
        return leap_count(self.step) if self.hamiltonian else 1

    def advance(self, draws: int, thin: int, rng: np.random.Generator) -> tuple["Chains", State]:
        """Take `draws · thin` steps with these settings, and record every `thin`-th."""
        count, steps, normal = len(self), draws * thin, self.target.n_normal
        cost = self.target.cost * (2 if self.hamiltonian else 1)  # A gradient costs about two.
        size = LANES * 2 ** int(max(0, np.ceil(np.log2(_GOOD_STEP / cost / LANES))))
        shared = self.hamiltonian or count // 2 * cost >= _SHORTEST_STEP
        size = min(size, count // 2 if shared else count)
        slices = [slice(begin, begin + size) for begin in range(0, count, size)]
        generators = rng.spawn(len(slices)) if len(slices) > 1 else [rng]
        jumps = np.diff(np.floor(np.arange(steps + 1) * self.jump_share + rng.random())) > 0
        redraws = (rng.random(steps) < _REDRAWS) & (normal > 0) & (not self.hamiltonian)
        kinds = np.where(redraws, _REDRAW, np.where(jumps, _JUMP, _LOCAL))
        state = State(*(part.copy() for part in self.state))
        trace = State(*(np.empty((count, draws, *part.shape[1:])) for part in state))
        accepted = np.zeros((len(slices), steps))

        def run(job: tuple[int, range]) -> None:
            index, turns = job
            own, generator = slices[index], generators[index]
            now = state.take(own)
            mixtures = self.mixtures[2 * own.start // count : 1 + (2 * own.stop > count)]
            for turn in turns:
                accepted[index, turn] = self._move(mixtures, now, kinds[turn], generator)
                # Trajectories leave the switches alone, and cost far more than these moves.
                for _ in range(min(normal, 4) * self.hamiltonian):
                    self._move(mixtures, now, _REDRAW, generator)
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
        return replace(self, state=state, acceptance=(local, jump)), trace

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

    def _move(
        self, mixtures: tuple[Mixture, ...], now: State, kind: int, rng: np.random.Generator
    ) -> int:
        """One step, in place. Returns how many chains moved."""
        x, target = now.position, self.target
        if kind == _REDRAW:
            proposal, before, after = self._redraw(x, rng)
        elif kind == _LOCAL and self.hamiltonian:
            proposal, before, after = trajectory(target, mixtures[0], x, self.step, self.beta, rng)
        else:
            proposal, before, after = propose(
                mixtures, x, None if kind == _JUMP else self.step, rng
            )
        rows = np.arange(len(x))
        if self.box is not None:
            switches = proposal[:, -self.box.shape[1] :]
            rows = rows[((self.box[0] < switches) & (switches <= self.box[1])).all(axis=1)]
            if not len(rows):
                return 0
        new = State.at(target, proposal[rows])
        ratio = self.beta * (new.log_likelihood - now.log_likelihood[rows]) + new.base
        ratio += (before - after - now.base)[rows]
        moved = ratio + rng.standard_exponential(len(rows)) > 0
        rows = rows[moved]
        for part, found in zip(now, new, strict=True):
            part[rows] = found[moved]
        return len(rows)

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
