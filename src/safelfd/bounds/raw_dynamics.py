"""A simulator of a log's raw measurements, which knows nothing of its cells.

    (x′ − x, features) = f(x, u) + e

f is a ridge regression on x, the action's amounts u and random Fourier features of both, one for
each kind of action. Its penalty is chosen on held-out episodes. The rest of a step (the residual e,
the next context, and whether the episode ends) is that of one of the nearest logged steps.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from safelfd.model.arrays import Bools, Floats, Ints
from safelfd.model.discretise import group_means
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.raw_steps import RawSteps
from safelfd.numerics.fourier import Fourier

_WAVES, _BANDWIDTH = 96, 1.0
_PENALTIES = 1e-3, 1e-1, 10.0, 1e9
_NEIGHBOURS = 8
#: In standard deviations, how far apart different contexts lie.
_APART = 1e3
#: A run is lost once it lies this share of a column's logged range outside that range.
_BEYOND = 0.25
_LONGEST = 1000
#: Runs take about this many steps in all.
_STEPS, _FEWEST_RUNS, _MOST_RUNS = 50_000, 100, 1000


@dataclass(frozen=True)
class SimulatedRuns:
    """Simulated runs: (steps, runs) pairs, −1 after the end, and the terminal state reached or −1.

    `features` is (steps, runs, those of `RawDynamics.raw`). A run that is `lost` left the logged
    range, and stays where it last was.
    """

    pair: Ints
    features: Floats
    ending: Ints
    lost: Bools


class RawDynamics:
    """Fitted on construction.

    Attributes:
        raw: the features that differ within a cell, and are simulated too.
        starts, length: the logged steps at which runs begin, and their most steps: those of the
            longest episode or, for loose steps, as many as the discount makes matter.
        hidden: on held-out episodes, the greatest share of a column's squared error from predicting
            by cell and action that the raw numbers remove.
        remembered: likewise, the share of a column's change that the step before predicts and the
            raw state and action do not.
    """

    def __init__(self, mdp: MDP, steps: RawSteps) -> None:
        self.mdp, self.steps = mdp, steps
        inputs = np.hstack([steps.before, steps.amount])
        self._origin, self._scale = inputs.mean(axis=0), inputs.std(axis=0)
        self._scale[np.ptp(inputs, axis=0) == 0] = 1
        self._waves = Fourier.drawn(inputs.shape[1], _WAVES, _BANDWIDTH, np.random.default_rng(0))
        scaled, change = self._scaled(steps.before, steps.amount), steps.after - steps.before
        known = np.isfinite(change).all(axis=1) & (steps.next_context >= 0)
        design, change = self._design(scaled), np.where(known[:, None], change, 0)
        episodes = np.unique(steps.episode, return_inverse=True)[1]
        half = episodes % 2 == 1 if episodes[-1] else 2 * np.arange(len(known)) > len(known)
        self.raw = np.flatnonzero(np.isfinite(steps.features[0]))
        features, width = steps.features[:, self.raw], change.shape[1]
        targets, self._limits = np.hstack([change, features]), (features.min(0), features.max(0))
        self._fits = np.zeros((steps.action_choice.max() + 1, design.shape[1], targets.shape[1]))
        missed = np.zeros_like(change)
        for choice in np.unique(steps.choice[known]):
            own = known & (steps.choice == choice)
            self._fits[choice], errors = _ridge(design[own], targets[own], half[own])
            missed[own] = errors[:, :width]
        self._residual = targets - self._predicted(design, steps.choice)
        self._residual[~known, :width] = 0
        self._usable = np.flatnonzero(known | (steps.ending >= 0))
        self._tree = KDTree(self._point(scaled, steps.context, steps.choice)[self._usable])
        reached = np.vstack([steps.before, steps.after[known]])
        slack = _BEYOND * np.ptp(reached, axis=0)
        self._range = reached.min(axis=0) - slack, reached.max(axis=0) + slack
        logged = steps.step.max() + 1 if steps.step.any() else 3 / max(1 - mdp.discount, 1e-9)
        self.length = int(min(logged, mdp.horizon or _LONGEST, _LONGEST))
        begin = np.flatnonzero(np.diff(steps.episode, prepend=-1))
        runs = np.clip(_STEPS // self.length, _FEWEST_RUNS, _MOST_RUNS)
        self.starts = np.resize(np.random.default_rng(0).permutation(begin), runs)
        self.hidden = self._hidden(missed, known, half)
        self.remembered = self._remembered(change, missed, known, half)

    def run(self, policy: Policy) -> SimulatedRuns:
        """Follow a policy from the starts. Every policy meets the same random numbers."""
        mdp, steps, policy = self.mdp, self.steps, policy.completed()
        generator, begin = np.random.default_rng(0), self.starts
        runs, length = len(begin), self.length
        x, context, state = steps.before[begin], steps.context[begin], steps.state[begin]
        pairs, ending, lost = np.full((length, runs), -1), np.full(runs, -1), np.zeros(runs, bool)
        features = np.zeros((length, runs, len(self.raw)))
        for step in range(length):
            pick, neighbour = generator.random((2, runs))
            if not len(live := np.flatnonzero(ending < 0)):
                break
            if step == 0 or not policy.stationary:
                shares = np.cumsum(np.append(0, policy.at(step)))
            wanted = shares[mdp.offsets[state[live]]] + pick[live]
            last = mdp.offsets[state[live] + 1] - 1
            pairs[step, live] = np.minimum(np.searchsorted(shares, wanted, "right") - 1, last)
            features[step, live] = features[step - 1, live]
            if not len(live := live[~lost[live]]):
                continue
            action = mdp.pair_action[pairs[step, live]]
            result, like = self._step(x[live], context[live], action, neighbour[live])
            x[live] += result[:, : x.shape[1]]
            features[step, live] = result[:, x.shape[1] :].clip(*self._limits)
            ending[live], context[live] = steps.ending[like], steps.next_context[like]
            live = live[ending[live] < 0]
            lost[live] = ((x[live] < self._range[0]) | (x[live] > self._range[1])).any(axis=1)
            if len(live := live[~lost[live]]):
                state[live] = steps.locate(x[live], context[live])
                ending[live] = np.where(mdp.terminal[state[live]], state[live], -1)
        return SimulatedRuns(pairs, features, ending, lost)

    def _step(self, x: Floats, context: Ints, action: Ints, pick: Floats) -> tuple[Floats, Ints]:
        """The changes beside the features, and the logged steps that they were modelled on."""
        choice = self.steps.action_choice[action]
        scaled = self._scaled(x, self.steps.action_amount[action])
        ranks = list(range(1, min(_NEIGHBOURS, len(self._usable)) + 1))
        distance, near = self._tree.query(self._point(scaled, context, choice), ranks, eps=0.5)
        alike = (distance < distance[:, :1] + _APART / 2).sum(axis=1)
        like = self._usable[near[np.arange(len(x)), (pick * alike).astype(int)]]
        return self._predicted(self._design(scaled), choice) + self._residual[like], like

    def _scaled(self, x: Floats, amount: Floats) -> Floats:
        return (np.hstack([x, amount]) - self._origin) / self._scale

    def _design(self, scaled: Floats) -> Floats:
        return np.column_stack([self._waves(scaled), scaled, np.ones(len(scaled))])

    def _point(self, scaled: Floats, context: Ints, choice: Ints) -> Floats:
        return np.column_stack([scaled, _APART * context, _APART * choice])

    def _predicted(self, design: Floats, choice: Ints) -> Floats:
        change = np.zeros((len(design), self._fits.shape[2]))
        for kind in np.unique(choice):
            change[choice == kind] = design[choice == kind] @ self._fits[kind]
        return change

    def _hidden(self, missed: Floats, known: Bools, half: Bools) -> float:
        steps, shares = self.steps, [0.0]
        if not missed.shape[1]:  # Only actions were cut, and there are no numbers to predict.
            return 1.0
        pair = np.unique(steps.state * self.mdp.n_actions + steps.action, return_inverse=True)[1]
        for after, error in zip(steps.after.T, missed.T, strict=True):
            by_cell = np.full(len(pair), np.nan)
            for held in half, ~half:
                fit = known & ~held
                by_cell[held] = group_means(pair[fit], after[fit], pair.max() + 1)[pair[held]]
            both = known & np.isfinite(by_cell)
            if not both.any():
                return 1.0
            if squares := ((after - by_cell)[both] ** 2).sum():
                shares.append(1 - (error[both] ** 2).sum() / squares)
        return max(shares)

    def _remembered(self, change: Floats, missed: Floats, known: Bools, half: Bools) -> float:
        steps = self.steps
        follows = (np.diff(steps.episode) == 0) & (np.diff(steps.step) == 1)
        rows = np.flatnonzero(follows & known[1:] & known[:-1])
        past, shares = np.hstack([change[rows], missed[rows]]), np.zeros(change.shape[1])
        if min(half[rows].sum(), (~half[rows]).sum()) > 10 * past.shape[1] > 0:
            error, spread = missed[rows + 1], len(rows) * change[known].var(axis=0)
            for held in half[rows], ~half[rows]:
                left = error[held] - past[held] @ np.linalg.lstsq(past[~held], error[~held])[0]
                shares += (error[held] ** 2 - left**2).sum(axis=0) / np.maximum(spread, 1e-300)
        return float(shares.max(initial=0))


def _ridge(design: Floats, change: Floats, half: Bools) -> tuple[Floats, Floats]:
    """The fit to all rows, and each row's error under the fit to the other half."""
    parts = [(design[own].T @ design[own], design[own].T @ change[own]) for own in (~half, half)]

    def solve(gram: Floats, products: Floats, penalty: float) -> Floats:
        ridge = np.full(len(gram), 1e-2)
        ridge[:_WAVES], ridge[-1] = penalty, 1e-9
        return np.linalg.solve(gram + np.diag(ridge), products).astype(np.float64)

    errors = np.empty((len(_PENALTIES), *change.shape))
    for error, penalty in zip(errors, _PENALTIES, strict=True):
        for held, part in zip((half, ~half), parts, strict=True):
            error[held] = change[held] - design[held] @ solve(*part, penalty)
    best, columns = (errors**2).sum(axis=1).argmin(axis=0), np.arange(change.shape[1])
    gram, products = (first + second for first, second in zip(*parts, strict=True))
    fits = np.array([solve(gram, products, penalty) for penalty in _PENALTIES])
    return fits[best, :, columns].T, errors[best, :, columns].T
