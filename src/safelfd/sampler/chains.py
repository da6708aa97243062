"""Many Markov chains, advanced together by Metropolis–Hastings steps.

The chains are cut into slices that depend only on the problem, and each slice has its own random
numbers, so the draws are the same on any number of threads.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from safelfd.model.arrays import Floats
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


class Trace(NamedTuple):
    """Recorded positions (chains, draws, d) and their scores (chains, draws)."""

    position: Floats
    score: Floats


@dataclass(frozen=True, eq=False)
class Chains:
    """Where the chains are, and how they move: `jump_share` of the steps are jumps.

    The others are local, and `hamiltonian` once blind ones have become too short to be of use.
    `acceptance` holds the latest rates of local steps and of jumps.
    """

    target: Target
    position: Floats
    score: Floats
    mixtures: tuple[Mixture, ...]
    power: float = 1.0
    step: float = 0.6
    jump_share: float = 0.5
    hamiltonian: bool = False
    acceptance: tuple[float, float] = (0.3, 0.3)

    @property
    def solves(self) -> int:
        """How often a local step evaluates the likelihood."""
        return leap_count(self.step) if self.hamiltonian else 1

    def advance(self, draws: int, thin: int, rng: np.random.Generator) -> tuple["Chains", Trace]:
        """Take `draws · thin` steps with these settings, and record every `thin`-th."""
        count, steps, cost = len(self.position), draws * thin, self.target.likelihood.cost
        cost *= 2 if self.hamiltonian else 1  # A gradient costs about two solves.
        size = LANES * 2 ** int(max(0, np.ceil(np.log2(_GOOD_STEP / cost / LANES))))
        shared = self.hamiltonian or count // 2 * cost >= _SHORTEST_STEP
        size = min(size, count // 2 if shared else count)
        slices = [slice(begin, begin + size) for begin in range(0, count, size)]
        generators = rng.spawn(len(slices)) if len(slices) > 1 else [rng]
        parameters = self.target.likelihood.n_parameters
        jumps = np.diff(np.floor(np.arange(steps + 1) * self.jump_share + rng.random())) > 0
        redraws = (rng.random(steps) < _REDRAWS) & (parameters > 0) & (not self.hamiltonian)
        kinds = np.where(redraws, _REDRAW, np.where(jumps, _JUMP, _LOCAL))
        position, score = self.position.copy(), self.score.copy()
        trace = Trace(np.empty((count, draws, position.shape[1])), np.empty((count, draws)))
        accepted = np.zeros((len(slices), steps))

        def run(job: tuple[int, range]) -> None:
            index, turns = job
            own, generator = slices[index], generators[index]
            x, current = position[own], score[own]
            base = self.target.base(x)
            mixtures = self.mixtures[2 * own.start // count : 1 + (2 * own.stop > count)]
            for turn in turns:
                accepted[index, turn] = self._move(
                    mixtures, x, current, base, kinds[turn], generator
                )
                for _ in range(parameters * self.hamiltonian):  # Beside a trajectory they are free.
                    self._move(mixtures, x, current, base, _REDRAW, generator)
                if (turn + 1) % thin == 0:
                    trace.position[own, turn // thin], trace.score[own, turn // thin] = x, current

        batch = max(1, int(_LONGEST_JOB / (cost * size * self.solves)))
        for begin in range(0, steps, batch):
            spread(run, [(i, range(begin, min(begin + batch, steps))) for i in range(len(slices))])
        local, jump = (
            float(accepted[:, kind].sum() / kind.sum() / count) if kind.any() else old
            for kind, old in zip((kinds == _LOCAL, kinds == _JUMP), self.acceptance, strict=True)
        )
        return replace(self, position=position, score=score, acceptance=(local, jump)), trace

    def tuned(self) -> "Chains":
        """Aim the local step at a third accepted, and favour the kind of move that goes further."""
        local, jump = self.acceptance
        if self.hamiltonian:
            return replace(
                self, step=float(np.clip(self.step * np.exp(1.5 * (local - 0.65)), 1e-3, 0.7))
            )
        if (
            self.step < _USELESS_STEP
            and self.target.dimension >= MANY
            and self.target.differentiable
        ):
            return replace(self, hamiltonian=True, step=0.15, jump_share=0.2)
        gain = jump / (jump + local * self.step**2 / 3 + 1e-12)
        step = min(self.step * np.exp(2 * (local - 0.33)), 1.0)
        return replace(self, step=step, jump_share=float(np.clip(gain, 0.1, 0.8)))

    def _move(
        self,
        mixtures: tuple[Mixture, ...],
        x: Floats,
        score: Floats,
        base: Floats,
        kind: int,
        rng: np.random.Generator,
    ) -> int:
        """One step, in place. Returns how many chains moved."""
        if kind == _REDRAW:
            proposal, before, after = _redraw(x, self.target.likelihood.n_parameters, rng)
        elif kind == _LOCAL and self.hamiltonian:
            proposal, before, after = trajectory(
                self.target, mixtures[0], x, self.step, self.power, rng
            )
        else:
            proposal, before, after = propose(
                mixtures, x, None if kind == _JUMP else self.step, rng
            )
        new_base, new_score = self.target.base(proposal), self.target.score(proposal)
        ratio = self.power * (new_score - score) + (new_base - base) + (before - after)
        moved = (ratio + rng.standard_exponential(len(x)) > 0).nonzero()[0]
        x[moved], score[moved], base[moved] = proposal[moved], new_score[moved], new_base[moved]
        return len(moved)


def _redraw(x: Floats, parameters: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Draw one of the likelihood's parameters from its prior. It finds what no fit has seen yet."""
    proposal, one = x.copy(), (np.arange(len(x)), -1 - rng.integers(parameters, size=len(x)))
    proposal[one] = rng.standard_normal(len(x))
    return proposal, -0.5 * x[one] ** 2, -0.5 * proposal[one] ** 2
