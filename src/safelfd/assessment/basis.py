"""A vector for each raw episode, in which many plausible rewards are linear.

With z the standardised states and actions, and t the share of the episode that has passed:

    joint     the mean of random Fourier features of (z, change of state)
    course    for each column, the mean of asinh(z) cos(kπt), for k = 0 to 3
    size      for each column, the mean of z², which grows far from the demonstrations as costs do
    movement  for each state column, the log of its mean absolute change
    ending    random Fourier features of the last state, and asinh of each of its columns

They are means, not sums, so their size does not depend on the length of the episode.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from safelfd.curate.clocks import find_clocks
from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints
from safelfd.model.episodes import Episodes, Frames
from safelfd.numerics.fourier import Fourier
from safelfd.runtime import progress

MOST_COLUMNS = 4096
#: The parts' sizes beside the joint one, and the bandwidth. They were chosen on the tuning tasks of
#: benchmarks/robots. Movement is small, or merely moving would be most of the gap to the baseline.
_COURSE, _SIZE, _MOVEMENT, _ENDING, _LAST = 0.7, 0.12, 0.5, 0.7, 0.5
_BANDWIDTH, _JOINT_FEATURES, _ENDING_FEATURES, _WAVES = 1.2, 256, 96, 4
#: Movement below this share of a column's usual change is rest.
_REST = 0.1
#: The size of states and that of actions level off at these lengths, or one fall would outweigh any
#: number of sound runs. A far state is only foreign, while effort does cost its square.
_MOST_SIZE = 1.5, 8
#: A value this many standard deviations out is as foreign as any, and its square cannot overflow.
_FARTHEST = 1e4
#: A sketch has this many frames of each of this many episodes.
PHASES, _SKETCHED = 48, 64
_BLOCK = 2**17  # Input numbers in one pass, which then stays in the processor's cache.


@dataclass(frozen=True, eq=False)
class Basis:
    """Its inputs are the states, the actions and the changes of state, less `centre`, over `sd`.

    `sd` is infinite for a clock, which then has no effect.
    """

    centre: Floats
    sd: Floats
    joint: Fourier
    ending: Fourier

    @classmethod
    def fitted(cls, episodes: Episodes, trusted: Bools, rng: np.random.Generator) -> "Basis":
        """Standardise by the frames of the trusted episodes."""
        states, columns = len(episodes.state_names), len(column_names(episodes))
        if columns > MOST_COLUMNS:
            raise InputError(
                f"{episodes.source}: there are {columns:,} state and action columns, past the "
                f"limit of {MOST_COLUMNS:,}: choose some, or give an embedding of the images"
            )
        rows = np.flatnonzero(np.repeat(trusted, episodes.lengths))
        if len(rows) > (most := 16 * _BLOCK // columns):
            rows = np.sort(rng.choice(rows, most, replace=False))
        inputs = _inputs(episodes, rows)[0].astype(float)
        centre, sd = inputs.mean(axis=0), inputs.std(axis=0)
        varies = sd > 1e-7 * np.abs(centre)
        clocks = np.r_[
            find_clocks(episodes.states, episodes.offsets, episodes.state_names),
            find_clocks(episodes.actions, episodes.offsets, episodes.action_names),
        ]
        clocks = np.r_[clocks, clocks[:states]]
        varies &= ~clocks
        if not varies.any():
            raise InputError(
                f"{episodes.source}: apart from clocks, no state or action ever changes: give "
                "columns that show the work"
            )
        # A column that never moves has no scale of its own, and borrows that of its neighbours.
        for part in np.split(np.arange(len(sd)), [states, columns]):
            moving = sd[part[varies[part]]]
            sd[part[~varies[part]]] = np.median(moving) if len(moving) else 1
        sd[clocks] = np.inf
        joint = Fourier.drawn(len(sd), _JOINT_FEATURES, _BANDWIDTH, rng)
        return cls(centre, sd, joint, Fourier.drawn(states, _ENDING_FEATURES, _BANDWIDTH, rng))

    @property
    def n_states(self) -> int:
        return len(self.ending.frequencies)

    @property
    def n_columns(self) -> int:
        return len(self.sd) - self.n_states

    @property
    def parts(self) -> list[int]:
        """The widths of joint, course, size, movement, and the two parts of the ending."""
        states, columns = self.n_states, self.n_columns
        joint, ending = len(self.joint.phases), len(self.ending.phases)
        return [joint, _WAVES * columns, columns, states, ending, states]

    def standard(self, inputs: Frames) -> Frames:
        """The first inputs, standardised, in single precision."""
        width, dtype = inputs.shape[-1], inputs.dtype
        z = (inputs - self.centre[:width].astype(dtype)) / self.sd[:width].astype(dtype)
        return np.clip(z, -_FARTHEST, _FARTHEST, out=z).astype(np.float32, copy=False)

    def __call__(self, episodes: Episodes, discount: float = 1) -> Floats:
        """(episodes, sum of `parts`). The discount weighs the frames in each mean."""
        states, columns = self.n_states, self.n_columns
        means = np.zeros((len(episodes), sum(self.parts[:4])))
        totals = np.zeros((len(episodes), _WAVES))
        for rows in _blocks(len(episodes.states), max(256, _BLOCK // len(self.sd))):
            inputs, episode = _inputs(episodes, rows)
            z, step = self.standard(inputs), rows - episodes.offsets[episode]
            phase = (step + 0.5) / episodes.lengths[episode]
            waves = np.cos(np.pi * np.arange(_WAVES)[:, None] * phase) * np.exp(
                np.log(discount) * step
            )
            own = slice(episode[0], episode[-1] + 1)
            bounds = np.clip(episodes.offsets[own.start : own.stop + 1] - rows[0], 0, len(rows))
            count, places = len(bounds) - 1, np.tile(np.arange(len(rows)), _WAVES)
            starts = np.add.outer(len(rows) * np.arange(_WAVES), bounds[:-1])
            sums = sparse.csr_array(
                (waves.astype("f4").ravel(), places, np.append(starts, len(places)))
            )
            plain, z_own = sums[:count], np.ascontiguousarray(z[:, :columns])
            squares = np.square(z_own)
            # This is asinh, from functions that NumPy vectorises.
            squashed = np.copysign(np.log(np.abs(z_own) + np.sqrt(squares + 1)), z_own)
            means[own] += np.hstack(
                [
                    plain @ self.joint(z),
                    *np.split(sums @ squashed, _WAVES),
                    plain @ squares,
                    plain @ np.abs(inputs[:, columns:]),
                ]
            )
            totals[own] += np.add.reduceat(waves, bounds[:-1], axis=1).T
        joint, course, size, moved = np.hsplit(means / totals[:, :1], np.cumsum(self.parts[:3]))
        shaped = course.reshape(len(episodes), _WAVES, columns)
        # Under a discount a constant column would otherwise seem to have a course.
        shaped[:, 1:] -= shaped[:, :1] * (totals[:, 1:] / totals[:, :1])[..., None]
        shaped = shaped * (_COURSE * np.sqrt([1] + [2] * (_WAVES - 1)))[:, None]
        last, size = self.standard(episodes.last_states), size * _SIZE / columns**0.5
        return np.hstack(
            [
                joint,
                shaped.reshape(len(episodes), -1) / columns**0.5,
                *map(_levelled, np.hsplit(size, [states]), _MOST_SIZE),
                np.log(_REST + moved / self.sd[columns:]) * _MOVEMENT / states**0.5,
                self.ending(last) * _ENDING,
                np.arcsinh(last) * _LAST / states**0.5,
            ]
        )

    @property
    def entry_scales(self) -> Floats:
        """For each entry of a vector, its part's size shared among that part's entries."""
        sizes = [1, _COURSE, _SIZE, _MOVEMENT, _ENDING, _LAST]
        return np.repeat(sizes / np.sqrt(self.parts), self.parts)

    def by_column(self, reward: Floats, gap: Floats, theirs: Frames, own: Frames) -> Floats:
        """Split reward · gap among the state and action columns.

        `gap` is the mean vector of some episodes less that of others, and `theirs` and `own` are
        their sketches. Fourier features mix the columns, and are split by Aumann–Shapley values
        along straight paths between the sketches' frames.
        """
        cuts, states, columns = np.cumsum(self.parts[:-1]), self.n_states, self.n_columns
        joint, course, size, moved, ending, last = np.split(reward * gap, cuts)
        rewards = np.split(reward, cuts)
        pairs = np.arange(max(len(theirs), len(own)))
        a, b = (self.standard(sketch[pairs % len(sketch)]) for sketch in (theirs, own))
        mixed = _shares(self.joint, rewards[0], a, b, joint.sum())
        ends = _shares(self.ending, rewards[4], a[:, -1, :states], b[:, -1, :states], ending.sum())
        found = mixed[:columns] + course.reshape(-1, columns).sum(axis=0) + size
        found[:states] += mixed[columns:] + moved + ends + last
        return found


def column_names(episodes: Episodes) -> tuple[str, ...]:
    return (*episodes.state_names, *episodes.action_names)


def frozen(episodes: Episodes) -> Episodes:
    """Each episode held at its first frame, which stands for doing nothing."""
    first = episodes.offsets[:-1]
    states, actions = (
        np.repeat(values[first, None], _WAVES, axis=1)
        for values in (episodes.states, episodes.actions)
    )
    return Episodes.from_arrays(list(states), list(actions))


def sketch(episodes: Episodes, chosen: Bools | None = None) -> Frames:
    """(episodes, `PHASES`, inputs) at even steps from start to end, for some of the episodes."""
    some = np.arange(len(episodes)) if chosen is None else np.flatnonzero(chosen)
    some = some[np.linspace(0, len(some) - 1, min(len(some), _SKETCHED)).astype(int)]
    steps = np.outer(episodes.lengths[some] - 1, np.linspace(0, 1, PHASES)).round().astype(int)
    rows = episodes.offsets[some, None] + steps
    return _inputs(episodes, rows.ravel())[0].reshape(len(some), PHASES, -1)


def _inputs(episodes: Episodes, rows: Ints) -> tuple[Frames, Ints]:
    """These rows' states, actions and changes of state, and their episodes."""
    episode = np.searchsorted(episodes.offsets, rows, "right") - 1
    states = episodes.states[rows]
    change = episodes.states[np.minimum(rows + 1, episodes.offsets[episode + 1] - 1)] - states
    return np.hstack([states, episodes.actions[rows].astype(states.dtype), change]), episode


def _levelled(rows: Floats, most: float) -> Floats:
    return rows / np.hypot(1, np.linalg.norm(rows, axis=1, keepdims=True) / most)


def _blocks(rows: int, size: int) -> Iterator[Ints]:
    for begin in range(0, rows, size):
        progress("Summarising episodes", begin / rows)
        yield np.arange(begin, min(begin + size, rows))


def _shares(features: Fourier, reward: Floats, a: Frames, b: Frames, total: float) -> Floats:
    """Each input's part in reward · (features(a) − features(b)), made to add up to `total`."""
    a, b = a.reshape(-1, a.shape[-1]), b.reshape(-1, b.shape[-1])
    middle = (a + b) / 2 @ features.frequencies + features.phases
    slope = -np.sin(middle) * np.sinc((a - b) @ features.frequencies / (2 * np.pi))
    scaled = (reward * np.sqrt(2 / len(reward))).astype(np.float32)
    shares = ((a - b) * (slope @ (features.frequencies * scaled).T)).mean(axis=0).astype(float)
    sizes = np.abs(shares) + 1e-300
    return shares + (total - shares.sum()) * sizes / sizes.sum()
