"""Q* at a few pairs as the upper envelope of some policies' values (Barreto et al., 2017).

    Q*(pair; w) = max over policies π of ψ_π(pair) · w,    for successor features ψ

Rewards that are alike share their optimal policies, so a few *planes* ψ at each pair give Q* for
all of them, at a cost that does not depend on the size of the MDP.

Where the discount γ varies by reward, ψ is kept at a few discounts, the *nodes*. It is a power
series in γ, so it is interpolated with the kernel Σ (γ γ′)ᵗ = 1 / (1 − γ γ′).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from safelfd.model.arrays import Floats, Ints
from safelfd.numerics.lanes import (
    LANES,
    any_lane,
    at,
    filled,
    from_blocks,
    kernel,
    load,
    maximum,
    part,
    rows,
    store,
    to_blocks,
    where,
)

#: Rough seconds for one byte of the planes and one reward, on the scale of `Solver.cost`.
SECONDS_PER_BYTE = 2e-12


def discount_nodes(discounts: Floats, greatest: float, scale: float) -> Floats:
    """Nodes for discounts like these, with a margin. `scale` times the `greatest` is below 1.

    They are Chebyshev's in the kernel's own metric, in which a look-ahead counts by its logarithm.
    """
    low, high = np.arctanh(scale * discounts.min()), np.arctanh(scale * discounts.max())
    if low == high:
        return discounts[:1].copy()
    margin = max((high - low) / 2, 1e-3)
    low, high = max(low - margin, 0), min(high + margin, np.arctanh(scale * greatest))
    spaced = (1 - np.cos(np.linspace(0, np.pi, 3 + int(0.8 + 1.7 * (high - low))))) / 2
    return np.tanh(low + (high - low) * spaced) / scale


@dataclass(frozen=True, eq=False)
class Envelope:
    """Pair i has the `planes[begin[i]:begin[i + 1]]`, each of them nodes × features long.

    `centre` was taken off every plane, so that single precision serves long episodes too. Values
    are therefore right only up to a constant of each reward.
    """

    nodes: Floats
    scale: float
    begin: Ints
    planes: Floats
    centre: Floats

    @classmethod
    def empty(cls, nodes: Floats, scale: float, pairs: int, features: int) -> Self:
        size = len(nodes) * features
        return cls(nodes, scale, np.zeros(pairs + 1, np.int64), np.zeros((0, size)), np.zeros(size))

    @property
    def cost(self) -> float:
        return self.planes.nbytes * SECONDS_PER_BYTE

    def __call__(self, weights: Floats, discount: Floats | None) -> Floats:
        """Blocks (blocks, pairs, LANES)."""
        inputs = self._inputs(weights, discount)
        found = np.empty((len(inputs), len(self.begin) - 1, LANES))
        _highest(self.begin, self.planes, inputs, rows(self._most, inputs.dtype), found)
        return found

    def pull_back(self, weights: Floats, discount: Floats | None, seeds: Floats) -> Floats:
        """The gradient of Σ seeds · Q* in the weights."""
        inputs = self._inputs(weights, discount)
        found = np.zeros_like(inputs)
        work = rows(self._most, inputs.dtype)
        _pull_back(self.begin, self.planes, inputs, seeds, work, found)
        by_node = from_blocks(found, len(weights)).reshape(len(weights), len(self.nodes), -1)
        return (self._shares(discount)[:, :, None] * by_node).sum(axis=1)

    def grown(
        self,
        new: Floats,
        weights: Floats,
        discount: Floats | None,
        accuracy: float,
        dtype: Any,
        forget: bool,
    ) -> Self:
        """With `new` (pairs, policies, ·) planes, less all that these rewards do not need."""
        centre = self.centre if len(self.planes) else new.mean(axis=(0, 1))
        joined = replace(self, planes=self.planes.astype(dtype), centre=centre)
        new, inputs = np.array(new - centre, dtype, order="C"), joined._inputs(weights, discount)
        planes = np.empty((len(self.planes) + new.shape[0] * new.shape[1], new.shape[2]), dtype)
        work = rows((self._most + new.shape[1] + 2) * len(inputs), dtype)
        work, begin = work.reshape(len(inputs), -1, LANES), np.zeros_like(self.begin)
        _prune(self.begin, joined.planes, new, inputs, accuracy, forget, work, begin, planes)
        return replace(joined, begin=begin, planes=planes[: begin[-1]].copy())

    def _shares(self, discount: Floats | None) -> Floats:
        """Each node's weight in the interpolation. A discount beyond them counts as the nearest."""
        if discount is None or len(self.nodes) == 1:
            return np.ones((1, 1))
        nodes, apart = self.scale * self.nodes, ~np.eye(len(self.nodes), dtype=bool)
        x = np.append(nodes, np.clip(self.scale * discount, nodes[0], nodes[-1]))[:, None]
        basis = np.where(apart, (x - nodes)[:, None], 1).prod(axis=2)
        basis /= (1 - x * nodes).prod(axis=1, keepdims=True)
        return basis[len(nodes) :] / basis.diagonal()

    @cached_property
    def _most(self) -> int:
        return int(np.diff(self.begin).max())

    def _inputs(self, weights: Floats, discount: Floats | None) -> Floats:
        if len(self.nodes) > 1:
            weights = (self._shares(discount)[:, :, None] * weights[:, None]).reshape(
                len(weights), -1
            )
        return to_blocks(weights, self.planes.dtype)


@part
def _top(planes: Floats, first: int, end: int, inputs: Floats, heights: Floats) -> Any:
    """The highest of these planes. Each one's height is left in `heights`."""
    size, top = len(inputs), filled(inputs, -np.inf)
    for plane in range(first, end, 2):  # Two at a time share their loads.
        other, one, two = min(plane + 1, end - 1), filled(inputs, 0), filled(inputs, 0)
        for column in range(size):
            one += load(inputs, column) * at(planes, plane * size + column)
            two += load(inputs, column) * at(planes, other * size + column)
        store(heights, plane - first, one)
        store(heights, other - first, two)
        top = maximum(top, maximum(one, two))
    return top


@kernel
def _highest(begin: Ints, planes: Floats, inputs: Floats, heights: Floats, found: Floats) -> None:
    for block in range(len(inputs)):
        own, out = inputs[block], found[block]
        for pair in range(len(begin) - 1):
            store(out, pair, _top(planes, at(begin, pair), at(begin, pair + 1), own, heights))


@kernel
def _pull_back(
    begin: Ints, planes: Floats, inputs: Floats, seeds: Floats, heights: Floats, found: Floats
) -> None:
    size, none = inputs.shape[1], filled(inputs, 0)
    for block in range(len(inputs)):
        own, out = inputs[block], found[block]
        for pair in range(len(begin) - 1):
            first, end = at(begin, pair), at(begin, pair + 1)
            top = _top(planes, first, end, own, heights)
            seed = filled(own, load(seeds, block * seeds.shape[1] + pair))
            for plane in range(first, end):
                highest = load(heights, plane - first) == top
                if any_lane(highest):
                    share = where(highest, seed, none)
                    seed -= share  # Of tied planes, the first counts.
                    for column in range(size):
                        rise = share * at(planes, plane * size + column)
                        store(out, column, load(out, column) + rise)


@kernel
def _prune(
    begin: Ints,
    old: Floats,
    new: Floats,
    inputs: Floats,
    accuracy: float,
    forget: bool,
    work: Floats,
    kept_begin: Ints,
    kept: Floats,
) -> None:
    """Keep a plane if it is the first to come within `accuracy` of the top for some reward.

    `work` is (blocks, planes + 2, LANES): the top, the best kept so far, and each plane's height.
    """
    size, count = inputs.shape[1], 0
    for pair in range(len(begin) - 1):
        first, known = count, begin[pair + 1] - begin[pair]
        total = known + new.shape[1]
        for plane in range(total):
            source = old[begin[pair] + plane] if plane < known else new[pair, plane - known]
            for column in range(size):
                kept[first + plane, column] = source[column]
        for block in range(len(inputs)):
            own = work[block]
            store(own, 0, _top(kept, first, first + total, inputs[block], own[2:]))
            store(own, 1, -np.inf)
        for plane in range(total):
            needed = plane < known and not forget
            for block in range(len(inputs)):
                own = work[block]
                top, height = load(own, 0), load(own, 2 + plane)
                needed |= any_lane(
                    where(top - height > accuracy, 0.0, top - load(own, 1)) > accuracy
                )
            if needed:
                for block in range(len(inputs)):
                    own = work[block]
                    store(own, 1, maximum(load(own, 1), load(own, 2 + plane)))
                for column in range(size):
                    kept[count, column] = kept[first + plane, column]
                count += 1
        kept_begin[pair + 1] = count
