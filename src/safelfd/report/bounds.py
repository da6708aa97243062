"""The parts of findings that any bound has, whatever its evidence."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from safelfd.bounds.bound import Bound
from safelfd.bounds.certificate import meaning
from safelfd.report.document import Block, Figure, Heading, Table
from safelfd.report.plots import plot_loss, plot_ranking, rows_size

#: The most policies that get their own plots and tables.
MOST_DETAILED = 4
VERDICTS = {True: "certified", False: "not certified", None: ""}
NO_TOLERANCE = "Nothing passes or fails without a tolerance: give the largest {} you accept."
BEFORE_RELYING = "Check the assumptions against your system before you rely on {} policy."


def bound_fields(found: Bound) -> dict[str, Any]:
    """A bound, for JSON."""
    return {
        "bound": found.value,
        "estimate": found.estimate,
        "effective_draws": found.effective_draws,
        "risk": type(found.risk).__name__.lower(),
        "level": found.risk.level,
        "confidence": found.confidence,
        "normalised": found.normalised,
    }


def certified(found: Bound, tolerance: float | None, reason: str | None = None) -> bool | None:
    """False where the verdict is withheld, and otherwise None without a tolerance."""
    if reason or found.reason(tolerance):
        return False
    return None if tolerance is None else found.certifies(tolerance)


def verdict_fields(found: Bound, tolerance: float | None) -> dict[str, Any]:
    return {"certified": certified(found, tolerance), "reason": found.reason(tolerance)}


def explanation(found: Bound, reason: str | None) -> str:
    """What a bound says, unless there is a reason not to believe it."""
    return f"The bound is {found.value:.3g}, but do not rely on it." if reason else meaning(found)


def judgement(passed: Mapping[str, bool | None], tolerance: float | None) -> str:
    """The sentence that opens a verdict on these policies, if there is a tolerance."""
    if tolerance is None:
        return ""
    count = sum(map(bool, passed.values()))
    words = f"{count or 'None'} of {len(passed)} {'are' if count > 1 else 'is'} certified"
    if len(passed) == 1:
        words = "Certified" if count else "Not certified"
    return f"{words} at the tolerance of {tolerance:g}. "


def next_step(found: Bound, tolerance: float | None, searched: bool) -> list[Block]:
    """What to do about a bound on a policy. A `searched` one is already the best that is known."""
    if found.reason(tolerance):
        return []  # The verdict has the remedy.
    if tolerance is None:
        return [NO_TOLERANCE.format("loss")]
    if found.certifies(tolerance):
        return [BEFORE_RELYING.format("the")]
    share = (found.losses > tolerance).mean()
    remedy = (
        "Give more demonstrations (safelfd enough says where)."
        if searched or share < 0.5
        else "Change the policy (safelfd improve looks for a safer one)."
    )
    return [f"The loss is above the tolerance for {share:.0%} of the plausible rewards. {remedy}"]


def ranking(
    bounds: Mapping[str, Bound], tolerance: float | None, kind: str = "Policy"
) -> Iterator[Block]:
    """The bounds in a table, and on one scale."""
    header = [kind, "Bound", "Estimate"]
    rows = [[name, found.value, found.estimate] for name, found in bounds.items()]
    if tolerance is not None:
        header.append("Verdict")
        for row, found in zip(rows, bounds.values(), strict=True):
            row.append(
                "withheld" if found.reason(tolerance) else VERDICTS[found.certifies(tolerance)]
            )
    yield Table(header, rows)
    yield from on_one_scale(bounds, len(bounds), tolerance)


def on_one_scale(result: Any, count: int, tolerance: float | None) -> list[Block]:
    """The plot of a result's `count` bounds, if there are several."""
    draw = partial(plot_ranking, result, tolerance=tolerance)
    return [Figure("The bounds on one scale; lower is safer", draw, rows_size(count))] * (count > 1)


def each_detailed(names: Sequence[str], part: Callable[[str], Iterable[Block]]) -> Iterator[Block]:
    """A part for each of the first few names, under its own heading if there are several."""
    for name in names[:MOST_DETAILED]:
        yield from [Heading(name)] * (len(names) > 1)
        yield from part(name)


def losses(
    bounds: Mapping[str, Bound],
    tolerance: float | None,
    quantity: str = "loss",
    baseline: float | None = None,
    note: str = "",
) -> Iterator[Block]:
    """The distribution behind each of the first few bounds."""
    key = (
        f"Many rewards fit the evidence, and each gives a different {quantity}. The bars show how "
        "they spread. Orange bars are beyond the bound: it does not rule them out."
    )
    key += f" {note}" * bool(note)
    for name, found in list(bounds.items())[:MOST_DETAILED]:
        draw = partial(plot_loss, found, tolerance=tolerance, baseline=baseline, quantity=quantity)
        yield Figure(f"{name}: {quantity} under each reward", draw, key=key)
        key = ""
    if len(bounds) > MOST_DETAILED:
        yield f"From here on, only the {MOST_DETAILED} lowest of {len(bounds)} bounds are shown."
