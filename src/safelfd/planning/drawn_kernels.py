"""The compiled parts of uncertain dynamics: Dirichlet rows, and backward induction on them.

A saved posterior keeps seeds in place of dynamics, so a seed must give the same numbers for ever,
which NumPy's `Generator` does not promise. And a policy needs only the rows that it takes. So each
seed and row has its own SplitMix64 stream (Steele, Lea and Flood, 2014). Changing what a seed gives
changes the format of saved posteriors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from safelfd.numerics.lanes import LANES, at, filled, kernel, load, maximum, part, store
from safelfd.planning.bellman import Model

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
#: An avoided pair that is still the better one after this many draws is taken to be so.
_MOST_TRIES = 200
#: Beyond this many degrees of freedom a t law is normal.
_NORMAL = 100
_MOST_SKEW = 2.5


class Counts(NamedTuple):
    """Pair i was seen to lead to `place[begin[i]:begin[i + 1]]`, by its `own` steps that often.

    Each pair also has a count that it shares with others (`pooled`), one for an outcome that was
    not seen, and the degrees of `freedom` of its reward's error. `wariness` is `Dynamics`',
    and `slip` is `Avoidance`'s.
    """

    begin: np.ndarray
    own: np.ndarray
    place: np.ndarray
    pooled: np.ndarray
    unseen: np.ndarray
    freedom: np.ndarray
    wariness: np.ndarray
    slip: np.ndarray


class Block(NamedTuple):
    """What differs by lane. An array that does not apply has no rows.

    For each seen outcome there is its `proportion` of the pooled count and its reward's
    `deviation`, and for each pair the scale and `skewness` of its reward's `error`. `ahead` is the
    discounted value of each place and then of each surprise. A pair's `limit` is the value at which
    it ties with its state's usual pair. If its drawn outcomes and reward exceed that by g, they are
    kept with probability slip + `leniency` · exp(−g / `reach`), and otherwise drawn again.
    """

    seeds: np.ndarray
    proportion: np.ndarray
    deviation: np.ndarray
    error: np.ndarray
    skewness: np.ndarray
    ahead: np.ndarray
    limit: np.ndarray
    leniency: np.ndarray
    reach: np.ndarray


@part
def _scrambled(word: Any) -> Any:
    word = (word ^ (word >> np.uint64(30))) * _FIRST
    word = (word ^ (word >> np.uint64(27))) * _SECOND
    return word ^ (word >> np.uint64(31))


@part
def _stream(seed: Any, row: Any) -> Any:
    return _scrambled(np.uint64(seed) ^ _scrambled(np.uint64(row)))


@part
def _uniform(stream: Any) -> Any:
    """A number strictly between 0 and 1, and the stream after it."""
    stream += _STRIDE
    return (np.int64(_scrambled(stream) >> np.uint64(12)) + 0.5) * 2.0**-52, stream


@part
def _normal(stream: Any) -> Any:
    """A standard normal number, by Marsaglia's polar method."""
    while True:
        u, stream = _uniform(stream)
        y, stream = _uniform(stream)
        x = 2 * u - 1
        radius = x * x + y * y
        if radius < 1:
            return x * math.sqrt(-2 * math.log(radius) / radius), stream


@part
def _gamma(shape: float, stream: Any) -> Any:
    """Marsaglia and Tsang's method, after shortcuts for the commonest shapes."""
    if shape == 0.5:
        x, stream = _normal(stream)
        return x * x / 2, stream
    factor = 1.0
    if shape <= 8 and shape == int(shape):
        for _ in range(int(shape)):
            u, stream = _uniform(stream)
            factor *= u
        return -math.log(factor), stream
    if shape < 1:
        u, stream = _uniform(stream)
        factor, shape = max(u ** (1 / shape), 1e-200), shape + 1
    d = shape - 1 / 3
    while True:
        x, stream = _normal(stream)
        u, stream = _uniform(stream)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and (u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))):
            return factor * d * v, stream


@part
def _student(freedom: float, stream: Any) -> Any:
    x, stream = _normal(stream)
    if freedom > _NORMAL:
        return x, stream
    half, stream = _gamma(freedom / 2, stream)
    return x * math.sqrt(freedom / (2 * half)), stream


@part
def _skewed(t: float, skewness: float, wariness: float) -> float:
    """A monotone cubic after Hall (1992), for the error of a mean that has this skewness.

    After no click in twenty, the true rate may be well above 0 but not below. The cubic's own mean
    acts as a prior count does, and is added only as far as the pair is `wary`.
    """
    a = min(max(skewness, -_MOST_SKEW), _MOST_SKEW) / 3
    return t + a * (t * t - 1) + a * a * t**3 / 3 + 1.5 * a * wariness


@kernel
def uniforms(seeds: np.ndarray, count: int) -> np.ndarray:
    """(count, seeds) uniform numbers, independent of those behind `draw_rows`."""
    result = np.empty((count, len(seeds)))
    for lane in range(len(seeds)):
        stream = _stream(seeds[lane], -1)
        for row in range(count):
            result[row, lane], stream = _uniform(stream)
    return result


@kernel
def gammas(shapes: np.ndarray, seeds: np.ndarray, row: int) -> np.ndarray:
    """(shapes, seeds) gamma numbers, from the streams of a row that is no pair's."""
    result = np.zeros((len(shapes), len(seeds)))
    for lane in range(len(seeds)):
        stream = _stream(seeds[lane], row)
        for index, shape in enumerate(shapes):
            if shape > 0:
                result[index, lane], stream = _gamma(shape, stream)
    return result


@kernel
def draw_rows(
    counts: Counts,
    block: Block,
    pairs: np.ndarray,
    surprises: int,
    out: np.ndarray,
    rewards: np.ndarray,
) -> None:
    """Fill `out`, (·, LANES), with each pair's probabilities in turn, and add to its reward.

    A pair's rows are its seen outcomes and then the `surprises`, of which one at random has the
    unseen count.
    """
    begin, own, place, pooled, unseen, freedom, wariness, slip = counts
    seeds, proportion, deviation, error, skewness, ahead, limit, leniency, reach = block
    row, total = 0, np.empty(LANES)
    for index, pair in enumerate(pairs):
        first, seen = begin[pair], begin[pair + 1] - begin[pair]
        out[row + seen : row + seen + surprises] = 0
        avoided = slip[pair] < 1
        for lane in range(LANES):
            stream = _stream(seeds[lane], pair)
            for tries in range(_MOST_TRIES):
                which, stream = _uniform(stream)
                surprise = int(which * surprises)
                stray, stream = _gamma(unseen[pair], stream)
                mass, shift = stray, 0.0
                for outcome in range(seen):
                    drawn = 0.0
                    if own[first + outcome] > 0:
                        drawn, stream = _gamma(own[first + outcome], stream)
                    out[row + outcome, lane] = drawn
                    mass += drawn
                if pooled[pair] > 0:
                    drawn, stream = _gamma(pooled[pair], stream)
                    mass, whole = mass + drawn, 0.0
                    for outcome in range(seen):
                        whole += proportion[first + outcome, lane]
                    for outcome in range(seen):
                        out[row + outcome, lane] += (
                            drawn * proportion[first + outcome, lane] / whole
                        )
                for outcome in range(seen if len(deviation) else 0):
                    shift += out[row + outcome, lane] * deviation[first + outcome, lane] / mass
                if len(error) and error[pair, lane] > 0:
                    drawn, stream = _student(freedom[pair], stream)
                    shift += error[pair, lane] * _skewed(
                        drawn, skewness[pair, lane], wariness[pair]
                    )
                if not avoided or tries == _MOST_TRIES - 1:
                    break
                value = stray * ahead[len(ahead) - surprises + surprise, lane]
                for outcome in range(seen):
                    value += out[row + outcome, lane] * ahead[place[first + outcome], lane]
                chance, stream = _uniform(stream)
                gain = shift + value / mass - limit[pair, lane]
                if gain <= 0 or chance < slip[pair] + leniency[lane] * math.exp(
                    -gain / reach[lane]
                ):
                    break
            out[row + seen + surprise, lane] = stray
            rewards[index, lane] += shift
            total[lane] = 1 / mass
        for entry in range(row, row + seen + surprises):
            for lane in range(LANES):
                out[entry, lane] *= total[lane]
        row += seen + surprises


@kernel
def induct(
    model: Model,
    rewards: np.ndarray,
    shares: np.ndarray,
    discount: float,
    timed: int,
    last: np.ndarray,
    steps: int,
) -> np.ndarray:
    """The values, (states, LANES), that many steps before the `last` ones.

    `shares[step]` weighs each state's rows; if it is empty the best row is taken. Passing through
    the states from `timed` on takes no step, which `bellman.solve` cannot express.
    """
    offsets, row_begin, successor, probability = model[:4]
    size, best, values, new = len(last), len(shares) == 0, last.copy(), last.copy()
    for step in range(steps - 1, -1, -1):
        for state in range(size - 1, -1, -1):
            first, end = at(offsets, state), at(offsets, state + 1)
            total = filled(values, -np.inf if best and end > first else 0.0)
            for row in range(first, end):
                share = 1.0 if best else shares[min(step, len(shares) - 1), row]
                if share:
                    ahead = filled(values, 0)
                    for entry in range(at(row_begin, row), at(row_begin, row + 1)):
                        ahead += load(probability, entry) * load(values, at(successor, entry))
                    value = load(rewards, row) + ahead * discount
                    total = maximum(total, value) if best else total + value * share
            store(new if state < timed else values, state, total)
        values, new = new, values
    return values
