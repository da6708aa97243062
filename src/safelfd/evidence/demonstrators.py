"""How a demonstrator errs."""

import math
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np
from scipy import special

from safelfd.errors import InputError
from safelfd.evidence.choice_kernels import Errors
from safelfd.model.arrays import Floats
from safelfd.numerics.jit import kernel
from safelfd.planning.solver import Solver

Known = float | Literal[False] | None
TRAITS = "rationality", "slip", "concentration", "discount"
#: The chance that a demonstrator looks less far ahead than the problem does.
_MYOPIC = 0.25
#: The sampler takes apart look-aheads that differ by about this factor.
_READING = 20
#: From this many steps, it also takes apart slip rates below 0.15%, which this parameter gives.
_LONG_LOG, _NO_SLIPS = 1000, -1.0
#: The greatest sharpness: nobody is taken to tell apart actions within 1% of the typical gap.
_SHARPEST = 100.0
#: A concentration at which the urn is as good as independent choices.
_NO_HABITS = 1e8
#: The sharpness, slip, concentration and foresight of traits that are switched off.
_OFF = _SHARPEST, 1e-100, _NO_HABITS, 1
#: One person is competent. Of several, each is at one of these levels of care, and the last acts at
#: random. The columns are those of `Errors.levels`, with chances in place of their logarithms.
_ALONE = ((1, 0, 0, 1),)
AMONG_OTHERS = (
    (0.4, 0, 0, 1),
    (0.12, 0.1, 0, 1),
    (0.12, 0.35, 0, 1),
    (0.08, 1.2, 0, 1),
    (0.1, 0, 0.2, 1),
    (0.08, 0, 0.5, 1),
    (0.1, 0, 1, 0),
)


def errors_at(levels: tuple[tuple[float, ...], ...], relative: bool = True) -> Errors:
    """The kernels' form of a table of levels."""
    table = np.array(levels, dtype=float).reshape(-1, 4)
    table[:, 0] = np.log(table[:, 0])
    return Errors(table, relative)


@dataclass(frozen=True)
class Softmax:
    """Brown and Niekum's demonstrator: independent choices, with p(a | s) ∝ exp(rationality · Q*).

    This is the paper's exact model, so its prior is on the features as the problem scales them.
    The bound holds only if the demonstrator really is at least this rational.

    Args:
        rationality: c, for weights whose magnitudes sum to 1.

    Raises:
        InputError: if it is negative or not finite.

    Examples:
        >>> import safelfd as sl
        >>> sl.Softmax(100)
        Softmax(rationality=100)
    """

    rationality: float

    def __post_init__(self) -> None:
        if not 0 <= self.rationality < np.inf:
            raise InputError(f"rationality is {self.rationality}: give a finite number, 0 or more")

    @property
    def parameters(self) -> tuple[str, ...]:
        return ()

    def errors(self, people: int) -> Errors:
        return errors_at(())

    def noise(self, parameters: Floats) -> Floats:
        """For each row of parameters: the kernels' three numbers, and then the foresight."""
        return np.full((len(parameters), 4), [self.rationality, 0, _NO_HABITS, 1], dtype=float)

    def __str__(self) -> str:
        return f"chooses by softmax with rationality {self.rationality:g}, independently each time"


@dataclass(frozen=True)
class Imperfect:
    """The default demonstrator, whose errors are inferred together with the reward.

    They are competent: rewards under which they would be about as bad as random get no weight.
    Each trait is inferred if it is None, fixed if it is a number, and switched off if it is False.

    Args:
        rationality: c in the softmax. Inferred, c times the reward's typical action gap is
            log-normal about 9, stretched above and levelled off at 100, which is also "off".
        slip: the chance ε of a random action. Inferred, logit ε is N(−4, 2.5²).
        concentration: κ of the urn; near 0, a state's first choice is repeated. Inferred, log κ is
            N(2, 3²). Off, choices are independent.
        discount: the one that they plan with. Inferred, it is the problem's with chance 3/4, and
            otherwise that of a look-ahead that is log-uniform between one step and the problem's.
        drift: how far the reward that they act on is from the one that they mean, as a share of its
            length. Inferred, it is the size of the softmax noise, as far as that noise repeats.

    Raises:
        InputError: for a number outside a trait's range.

    Examples:
        >>> import safelfd as sl
        >>> print(sl.Imperfect(slip=0.1, concentration=False, discount=False))
        may be noisy, or mind other things; their slip is 0.1
    """

    rationality: Known = None
    slip: Known = None
    concentration: Known = None
    discount: Known = None
    drift: Known = None

    def __post_init__(self) -> None:
        ranges = "above 0", "from 0 to below 1", "above 0", "from 0 to 1", "0 or more"
        limits = (1e-300, np.inf), (0, 1), (1e-300, np.inf), (0, 1 + 1e-12), (0, np.inf)
        for field, words, (low, high) in zip(fields(self), ranges, limits, strict=True):
            value = getattr(self, field.name)
            number = isinstance(value, int | float | np.number) and value is not True
            if value is not None and value is not False and not (number and low <= value < high):
                raise InputError(
                    f"{field.name} is {value!r}: give a number {words}, None to infer it, or False "
                    "to switch it off"
                )

    @property
    def parameters(self) -> tuple[str, ...]:
        """The traits that are inferred."""
        return tuple(name for name in TRAITS if getattr(self, name) is None)

    def cuts(self, length: float, steps: float) -> dict[str, tuple[float, ...]]:
        """Where each parameter passes from one reading of so many steps to the next.

        In a long log, slips explain a rare action at once, whereas softmax noise explains it better
        but only for a narrow range of rewards. So the reading with hardly any slips is kept apart.
        """
        readings = max(1, round(math.log(length, _READING)))
        cuts = {"slip": (_NO_SLIPS,)} if steps > _LONG_LOG else {}
        cuts["discount"] = tuple(special.ndtri(_MYOPIC * np.arange(1, readings + 1) / readings))
        return {name: points for name, points in cuts.items() if name in self.parameters}

    def errors(self, people: int) -> Errors:
        return errors_at(AMONG_OTHERS if people > 1 else _ALONE, relative=not self.rationality)

    def noise(self, parameters: Floats) -> Floats:
        """For each row of parameters: the kernels' three numbers, and then the foresight.

        The look-ahead is the problem's own to the power of the foresight.
        """
        given = self.rationality, self.slip, self.concentration, self.discount and False
        known = tuple(
            np.nan if v is None else float(v or o) for v, o in zip(given, _OFF, strict=True)
        )
        return _noise(np.array(parameters, order="C"), known)

    def drift_size(
        self, sharpness: Floats, concentration: Floats, length: float, contexts: int
    ) -> Floats:
        """How far the meant reward is from the acted one.

        Over a long episode the loss hangs on one resting place, and on what is hidden there.
        In few contexts, more of what is hidden can pass for other weights without a mistake.
        """
        if self.drift is not None:
            return np.full(len(sharpness), float(self.drift))
        reach = 1.25 * (max(1.0, length / 20) * 40 / min(max(contexts, 6), 40)) ** 0.25
        return reach / (sharpness * (1 + concentration / 2))

    def __str__(self) -> str:
        words = "be noisy", "slip", "repeat mistakes", "look too little ahead", "mind other things"
        given = vars(self).items()
        may = [word for word, (_, value) in zip(words, given, strict=True) if value is None]
        parts = [
            f"may {', '.join(may[:-1])}{', or ' * (len(may) > 1)}{may[-1]}"
            if may
            else "is competent"
        ]
        parts += [f"their {n} is {v:g}" for n, v in given if v is not None and v is not False]
        return "; ".join(parts)


Demonstrator = Softmax | Imperfect


def planned_discount(foresight: Floats, known: Known, solver: Solver) -> Floats:
    """The discount that is `known`, or that of a look-ahead of `length ** foresight` steps."""
    discount, length = solver.discount, solver.length
    if length <= 1 or (known is not None and known is not False):
        return np.full(len(foresight), discount if length <= 1 else min(known or 0, discount))
    return np.where(foresight < 1, discount * (1 - length**-foresight) / (1 - 1 / length), discount)


@kernel
def _noise(parameters: Floats, known: tuple[float, ...]) -> Floats:
    """Each trait that is not `known`, from its standard normal parameter."""
    noise = np.empty((len(parameters), 4))
    for row in range(len(parameters)):
        column = 0
        for trait in range(4):
            value = known[trait]
            if math.isnan(value):
                z, column = min(max(parameters[row, column], -8.0), 8.0), column + 1
                if trait == 0:  # The stretch gives flawless demonstrators a fair share.
                    stretch = 2.5 / 3 * math.log(1 + math.exp(3 * (z - 0.5)))
                    value = 1 / (1 / _SHARPEST + math.exp(-2.2 - 1.8 * z - stretch))
                elif trait == 1:
                    value = 1 / (1 + math.exp(4 - 2.5 * z))
                elif trait == 2:
                    value = math.exp(min(max(2 + 3 * z, -12.0), 12.0))
                else:
                    value = min(0.5 * math.erfc(-z / math.sqrt(2)) / _MYOPIC, 1.0)
            noise[row, trait] = value
    return noise
