"""The rewards that a prior is stated over: one set of coordinates for every task.

A coordinate is the weight of a feature that has been *standardised*: less its least value, and
divided by its range on the steps that a policy can reach, without a few outlying states. An
indicator is its own standard form. So the prior depends on no feature's unit or offset.

Where episodes can end, an offset is a reward for every step, and does change choices. It is then
removed only if the features can still state such a reward, as indicators that sum to 1 can, or a
weight on ending that stands for all of the later steps. Otherwise the feature keeps it, and is
divided by its magnitude.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Floats, Ints
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.numerics.gaussian import GaussianLaw
from safelfd.planning.survey import Survey

#: An offset of this many times a feature's range leaves it little more than a count of steps.
_SWAMPED = 20


@dataclass(frozen=True, eq=False)
class RewardSpace:
    """Coordinates v, for the reward whose weights in the user's own units are `basis @ v`.

    Attributes:
        features: every feature's name.
        names: the feature that each coordinate is named after.
        set_aside: the features that cannot change any choice. They have no coordinate.
        copies: each feature that only repeats another, and that other. They share one coordinate.
        blind: whether no feature can change a choice. None is set aside then.
        unscaled: features that recorded runs never showed. Each task gives them its own scale.
        law: where v is too long to draw, its normal law. Draws are then of the law's coordinates.
    """

    features: Labels
    names: Labels
    basis: sparse.csr_array
    set_aside: tuple[str, ...] = ()
    copies: dict[str, str] = field(default_factory=dict)
    blind: bool = False
    unscaled: tuple[str, ...] = ()
    law: GaussianLaw | None = None

    @classmethod
    def scaled(cls, mdps: Sequence[MDP]) -> Self:
        """Brown and Niekum's space: every feature, divided by its largest magnitude."""
        features = _all_features(mdps)
        scale = np.max([_spread_out(features, mdp, mdp.feature_scale) for mdp in mdps], axis=0)
        return cls.diagonal(features, 1 / scale)

    @classmethod
    def diagonal(cls, features: Labels, weights: Floats, unscaled: Iterable[str] = ()) -> Self:
        """One coordinate for each feature, of which a unit is worth that many of the user's."""
        return cls(
            features, features, sparse.diags_array(weights).tocsr(), unscaled=tuple(unscaled)
        )

    @classmethod
    def standard(cls, surveys: Sequence[Survey], named: Collection[str] = ()) -> Self:
        """The standardised space. Features that a prior has `named` keep their own coordinate."""
        features = _all_features([survey.mdp for survey in surveys])
        fixed, names = np.array([name in named for name in features]), list(map(str, features))
        matters = np.any([_spread_out(features, s.mdp, s.matters) for s in surveys], axis=0)
        columns, kept = _standardised(features, surveys, fixed), matters | fixed | ~matters.any()
        leader, sign = _copies(features, surveys, columns, matters & ~fixed)
        leaders, coordinate, shared = np.unique(
            leader[kept], return_inverse=True, return_counts=True
        )
        parts = sign[kept] / shared[coordinate], (np.flatnonzero(kept), coordinate)
        return cls(
            features,
            Labels(names[j] for j in leaders),
            columns @ sparse.csr_array(parts, shape=(len(names), len(leaders))),
            tuple(names[j] for j in np.flatnonzero(~kept)),
            {names[j]: names[first] for j, first in enumerate(leader) if first != j},
            not matters.any(),
        )

    def onto(self, mdp: MDP) -> sparse.csr_array:
        """(k, coordinates): from coordinates to weights on the MDP's scaled features."""
        return (_selection(self.features, mdp, self.unscaled).T @ self.basis).tocsr()

    def standardise(self, mdp: MDP, features: Floats) -> Floats:
        """Rows of the MDP's scaled features, such as episodes' counts, in these coordinates."""
        return features @ self.onto(mdp)

    def widened(self, there: "RewardSpace") -> "RewardSpace":
        """This space with a coordinate, after its own, for each feature that is new `there`.

        A feature is new if it matters there, and here was absent or set aside. Of a copy and its
        leader only the sum is known, so where they part, their difference is new.
        """
        own, new = self.copies, dict[str, dict[str, float]]()
        columns: dict[int, str] = {}
        for name in map(str, there.features):
            if not (name in there.set_aside or name in self.names.positions or name in own):
                columns.setdefault(there.names.positions[there.copies.get(name, name)], name)
        for column, name in columns.items():
            entries = there.basis[:, [column]].toarray().ravel()
            new[name] = {str(there.features[j]): entries[j] for j in np.flatnonzero(entries)}
        for name, first in own.items():
            (_, mine), (_, its) = self._entry(name), self._entry(first)
            (one, a), (other, b) = there._entry(name), there._entry(first)
            if one != other or not np.isclose(a / mine, b / its, atol=0):
                new[name] = {name: 2 * mine, first: -2 * its}
        if not new or there.blind:
            return self
        features = Labels(dict.fromkeys([*self.features, *there.features]))
        added, basis = sparse.lil_array((len(features), len(new))), self.basis.copy()
        for column, parts in enumerate(new.values()):
            added[[features.positions[name] for name in parts], column] = list(parts.values())
        basis.resize(len(features), len(self.names))
        return RewardSpace(
            features,
            Labels([*self.names, *new]),
            sparse.hstack([basis, added], format="csr"),
            tuple(name for name in self.set_aside if name not in new),
            {name: first for name, first in own.items() if name not in new},
            unscaled=self.unscaled,
        )

    def _entry(self, name: str) -> tuple[int | None, float]:
        """A feature's coordinate, if it has one, and its weight for a unit of that."""
        column = self.names.positions.get(self.copies.get(name, name))
        return column, 0.0 if column is None else self.basis[self.features.positions[name], column]


def swamped_features(space: RewardSpace, surveys: Sequence[Survey]) -> tuple[str, ...]:
    """The coordinates whose variation is lost beside an offset that could not be removed."""
    found = np.zeros(len(space.names), dtype=bool)
    for survey in surveys:
        if not (survey.free.any() or survey.mdp.loops):
            rows, level = space.standardise(survey.mdp, survey.values), survey.level
            spread, size = np.ptp(rows[: survey.steps], axis=0), abs(rows[: survey.steps]).min(0)
            if level[0]:  # What every policy earns alike does no harm.
                size = np.minimum(
                    size, abs(rows - np.outer(level / level[0], rows[0])).max(axis=0) * level[0]
                )
            # The mean of an indicator, such as being alive, is meant to count steps.
            shares = np.isclose(abs(space.basis).max(axis=0).toarray(), 1)
            found |= (spread > 1e-12 * size) & (size > _SWAMPED * spread) & ~shares
    return tuple(str(space.names[j]) for j in np.flatnonzero(found))


def idle_directions(space: RewardSpace, surveys: Sequence[Survey]) -> Floats:
    """Orthonormal directions, (coordinates, ·), along which the reward changes by a constant only.

    No demonstration can tell such rewards apart.
    """
    gram = np.zeros((len(space.names),) * 2)
    for survey in surveys:
        rows = space.standardise(survey.mdp, survey.values)
        for pattern in np.flatnonzero(survey.free)[-1:]:
            ones = survey.rows_of(pattern)
            rows -= np.outer(ones, ones @ rows / ones.sum())
        gram += rows.T @ rows
    size = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
    variance, directions = np.linalg.eigh(gram / np.outer(size, size))
    return np.linalg.qr(directions[:, variance < 1e-11] / size[:, None])[0]


def _all_features(mdps: Sequence[MDP]) -> Labels:
    return Labels(dict.fromkeys(name for mdp in mdps for name in mdp.feature_names))


def _selection(features: Labels, mdp: MDP, unscaled: Collection[str] = ()) -> sparse.csr_array:
    """(features, k): from the MDP's scaled features to those in the user's units."""
    own = [j for j, name in enumerate(mdp.feature_names) if name in features.positions]
    rows = [features.positions[mdp.feature_names[j]] for j in own]
    scale = [1.0 if mdp.feature_names[j] in unscaled else mdp.feature_scale[j] for j in own]
    return sparse.csr_array((scale, (rows, own)), shape=(len(features), mdp.n_features))


def _spread_out(features: Labels, mdp: MDP, values: np.ndarray) -> np.ndarray:
    """One value for each of the MDP's features, as one for each of `features`; the rest are 0."""
    result = np.zeros(len(features), values.dtype)
    result[[features.positions[name] for name in mdp.feature_names]] = values
    return result


def _standardised(
    features: Labels, surveys: Sequence[Survey], fixed: np.ndarray
) -> sparse.csr_array:
    """Each feature's column of `RewardSpace.basis`, before copies share theirs."""

    def in_units(survey: Survey, values: Floats) -> Floats:
        return _spread_out(features, survey.mdp, values * survey.mdp.feature_scale)

    size, ending = len(features), [s for s in surveys if not s.free[s.pattern].all()]
    centring, offset = sparse.eye_array(size).tocsr(), np.zeros(size)
    if ending and not any(survey.mdp.loops for survey in ending):
        low = np.min([in_units(s, s.usual[0]) for s in ending], axis=0)
        high = np.max([in_units(s, s.usual[1]) for s in ending], axis=0)
        pattern = np.max([_spread_out(features, s.mdp, s.pattern) for s in ending], axis=0)
        varies = high - low > 1e-13 * np.abs(high)
        # The end that most steps are near becomes 0, whichever way the unit runs.
        middle = np.mean([in_units(s, np.median(s.values[: s.steps], axis=0)) for s in ending], 0)
        zero = np.where(middle > (low + high) / 2, high, low)
        for kind in (0, 1):
            moved = varies & (low != 0) & (high != 0) & (pattern == kind)
            one = _constant(features, surveys, kind) if moved.any() else None
            # A prior on the feature that carries the constant speaks of the offsets as they are.
            named = fixed & ~varies
            # An offset within a few ranges, as of a length, is more likely a cost that is meant.
            if one is None and (moved := moved & (np.abs(zero) > 2 * (high - low))).any():
                one, named = _constant(features, surveys, kind, by_ending=True), fixed
            if one is not None and not (named & (one != 0)).any():
                own = np.where(one != 0, low, zero) * moved
                if abs(one @ own - 1) < 1e-9:  # One feature must go on carrying the constant.
                    own[np.abs(one * own).argmax()] = 0
                centring -= sparse.csr_array(one[:, None]) @ sparse.csr_array(own[None])
                offset += own
    scale = np.zeros(size)
    for survey in surveys:
        low, high = (in_units(survey, limit) for limit in survey.usual)
        free = _spread_out(features, survey.mdp, survey.free[survey.pattern])
        there = _spread_out(features, survey.mdp, survey.matters)
        reach = np.maximum(np.abs(low - offset), np.abs(high - offset))
        scale = np.maximum(scale, there * np.where(free, high - low, reach))
    # A feature that matters nowhere is measured by what can be reached of it, or else by its unit.
    largest = np.max([in_units(s, np.abs(s.values).max(axis=0)) for s in surveys], axis=0)
    largest[largest == 0] = 1
    return (
        centring @ sparse.diags_array(1 / np.where(scale > 1e-13 * largest, scale, largest))
    ).tocsr()


def _constant(
    features: Labels, surveys: Sequence[Survey], pattern: int, by_ending: bool = False
) -> Floats | None:
    """Weights in the user's units that give 1 on every row of a pattern, if there are any.

    `by_ending` allows them to differ from that by a multiple of `Survey.level`.
    """
    rows = np.vstack([s.values @ _selection(features, s.mdp).T for s in surveys])
    if by_ending:
        rows = np.column_stack([rows, np.concatenate([s.level for s in surveys])])
    ones, size = np.concatenate([s.rows_of(pattern) for s in surveys]), np.abs(rows).max(axis=0)
    rows /= (size := np.where(size > 0, size, 1))
    weights = np.zeros(len(size))
    alone = np.flatnonzero(
        (np.abs(rows - np.outer(ones, rows[0])) < 1e-13).all(axis=0) & rows.any(axis=0)
    )
    if len(alone):
        weights[alone[0]] = 1 / rows[0, alone[0]]
    else:
        weights = np.linalg.lstsq(rows, ones)[0].astype(float)
    reach = max(np.abs(weights).max(), 1)
    if np.abs(rows @ weights - ones).max() >= 1e-12 * min(reach, 1e3):
        return None
    return (weights * (np.abs(weights) > 1e-12 * reach) / size)[: len(features)]


def _copies(
    features: Labels, surveys: Sequence[Survey], columns: sparse.csr_array, open_: np.ndarray
) -> tuple[Ints, Floats]:
    """Each feature's leader and sign. Only the `open_` ones can be copies, or be copied."""
    marks, rng = np.zeros((3, len(features))), np.random.default_rng(0)
    for survey in surveys:
        probes = rng.standard_normal((3, len(survey.values))) / np.sqrt(len(survey.values))
        for pattern in np.flatnonzero(survey.free)[-1:]:
            ones = survey.rows_of(pattern)
            probes -= np.outer(probes @ ones / ones.sum(), ones)
        marks += probes @ survey.values @ _selection(features, survey.mdp).T @ columns
    turn = np.where(marks[0] < 0, -1.0, 1.0)
    marks *= turn
    leader = np.arange(len(features))
    for j in np.flatnonzero(open_):
        same = (
            np.abs(marks[:, : j + 1].T - marks[:, j]).max(axis=1) <= 1e-7 * abs(marks[:, j]).max()
        )
        leader[j] = leader[np.argmax(same & open_[: j + 1])]
    return leader, turn * turn[leader]
