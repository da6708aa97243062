"""Arguments and options that several subcommands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class RiskName(StrEnum):
    VAR = "var"
    CVAR = "cvar"


def _seed(value: int) -> int:
    from safelfd.runtime import resolve_seed

    return resolve_seed(value)


def _tolerance(value: float | None) -> float | None:
    from safelfd.bounds.bound import check_tolerance

    check_tolerance(value)
    return value


Problem = Annotated[Path, Argument(metavar="PROBLEM", help="The problem's TOML file.")]
Demonstrations = Annotated[
    Path, Argument(metavar="DEMOS", help="The table of demonstrations, or a saved posterior (.nc).")
]
PolicyFile = Annotated[
    Path | None,
    Option("--policy", metavar="FILE", help="The policy to judge; by default the learned one."),
]
Out = Annotated[Path, Option("--out", metavar="FILE", help="Where to write the policy.")]
_TOLERANCE = Option(
    metavar="X", callback=_tolerance, help="The largest acceptable loss; exit 3 above it."
)
Tolerance = Annotated[float | None, _TOLERANCE]
NeededTolerance = Annotated[float, _TOLERANCE]
Risk = Annotated[
    RiskName,
    Option(case_sensitive=False, help="var: a quantile of the loss; cvar: the mean beyond it."),
]
Level = Annotated[float, Option(help="The share of plausible rewards that the bound covers.")]
Confidence = Annotated[float, Option(help="The chance that sampling error does not break it.")]
Normalised = Annotated[
    bool,
    Option(
        "--normalised/--absolute",
        help="Measure from 0 (ideal) to 1 (random or, with no model, idle), or in units of reward.",
    ),
]
Rationality = Annotated[
    float | None,
    Option(metavar="C", help="Pin the paper's softmax model; by default the errors are inferred."),
]
Traits = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=X",
        help="Fix the demonstrator's rationality, slip, concentration, discount or drift, or "
        "switch it off with NAME=off; repeatable.",
    ),
]
Distinct = Annotated[
    bool, Option("--distinct", help="Count a repeated state-action pair once, as the paper does.")
]
Seed = Annotated[
    int, Option(metavar="N", callback=_seed, help="The same seed gives the same result.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Also write a report for a reviewer.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler; by default a local cluster.")
]
Save = Annotated[
    Path | None, Option(metavar="FILE.nc", help="Save the posterior, to give in place of DEMOS.")
]
Draws = Annotated[int, Option(metavar="N", help="The tail effective draws to aim for.")]
Workers = Annotated[
    int | None,
    Option(metavar="N", help="Local processes; by default one a core. 1 runs without Dask."),
]
Failures = Annotated[
    bool | None,
    Option(
        "--failures/--ignore-failures",
        help="Whether failed runs count as evidence; they do, except with --rationality.",
    ),
]
