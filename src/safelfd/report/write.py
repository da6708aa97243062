"""One offline HTML file that a person can hand to a safety reviewer."""

import importlib
import pkgutil
from collections.abc import Iterable, Mapping

from safelfd.bounds.bound import check_tolerance
from safelfd.io.files import PathLike
from safelfd.model.policy import Policy
from safelfd.posterior.posterior import Posterior
from safelfd.report import results
from safelfd.report.page import check_report, write_page
from safelfd.teaching.query import Query

for module in pkgutil.iter_modules(results.__path__):
    importlib.import_module(f"{results.__name__}.{module.name}")


def write_report(
    result: object,
    path: PathLike,
    posterior: Posterior | None = None,
    policy: Policy | Mapping[str, Policy] | None = None,
    *,
    tolerance: float | None = None,
    query: Query | None = None,
    inputs: Iterable[PathLike] = (),
    command: str | None = None,
) -> None:
    """Write a result as one web page, which needs no network and runs no script.

    Args:
        result: what `certify`, `compare`, `improve`, `sufficiency`, `assess`, `calibrate` or
            `sample_rewards` returned.
        path: a name that ends in .html.
        posterior: what `certify`, `compare` or `improve` was given.
        policy: likewise; by default the posterior's own. For `compare`, the policies by name.
        tolerance: to judge the result of `compare`, `improve` or `assess`; others carry their own.
        query: from `next_query`, to say where to demonstrate when `sufficiency` asks for more.
        inputs: files whose hashes the report lists.
        command: how to run it again, shown as it is.

    Raises:
        InputError: the file cannot be written, the `report` extra is missing, or the result did
            not come from this posterior and policy.

    Examples:
        >>> import pathlib, tempfile
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["ab", "ba"], {"a": "grass", "b": "mud"}, 0.9)
        >>> demos = sl.simulate(sl.plan(mdp, [1, 0]).policy, 2, 5, rng=0)
        >>> posterior = sl.sample_rewards(mdp, demos, rng=0)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "report.html")
        ...     sl.write_report(sl.certify(posterior.policy, posterior), path, posterior)
        ...     "Model check" in path.read_text("utf-8")
        True
    """
    inputs = list(dict.fromkeys(inputs))
    check_report(path, inputs)
    check_tolerance(tolerance)
    findings = results.findings_of(result, results.Given(posterior, policy, tolerance, query))
    write_page(findings, path, inputs, command)
