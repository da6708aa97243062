"""The `[prior]` table of a problem file."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from safelfd.errors import InputError
from safelfd.io.settings import NUMBER, Settings
from safelfd.io.spelling import column_key
from safelfd.model.labels import Labels
from safelfd.posterior.priors import Gaussian, Order, Prior, Product, Signs, Sparse


def parse_prior(table: Settings, features: Sequence[str]) -> Prior:
    """The prior that a table states about these features."""
    table.allow("positive", "negative", "order", "gaussian", "sparse")

    def feature(name: object) -> str:
        alike = [known for known in features if column_key(known) == column_key(str(name))]
        if name not in features and len(alike) != 1:
            raise table.error(
                f"the prior names {name!r}, which is no feature or is 0 everywhere: "
                f"use one of {Labels(features).preview()}"
            )
        return str(name) if name in features else alike[0]

    parts: list[Callable[[], Prior]] = []
    signs = [list(map(feature, table.items(side, str))) for side in ("positive", "negative")]
    if any(signs):
        parts.append(partial(Signs, *signs))
    orders = table.get("order", list, default=[])
    for order in orders if all(isinstance(chain, list) for chain in orders) else [orders]:
        parts.append(partial(Order, *map(feature, order)))
    gaussian, mean, sd = table.table("gaussian"), {}, {}
    for name in gaussian.values:
        entry = gaussian.table(name)
        entry.allow("mean", "sd")
        mean[feature(name)], sd[feature(name)] = (entry.get(k, *NUMBER) for k in ("mean", "sd"))
    if mean:
        parts.append(partial(Gaussian, mean, sd))
    if "sparse" in table:
        parts.append(partial(Sparse, table.get("sparse", *NUMBER)))
    try:
        return Product(tuple(part() for part in parts))
    except InputError as error:
        raise table.error(error) from None


def prior_table(prior: Prior) -> dict[str, Any]:
    """The inverse of `parse_prior`."""
    table: dict[str, Any] = {}
    for part in prior.parts:
        if isinstance(part, Signs):
            for side, names in vars(part).items():
                if names:
                    table.setdefault(side, []).extend(names)
        elif isinstance(part, Order):
            table.setdefault("order", []).append(list(part.names))
        elif isinstance(part, Gaussian) and not set(part.mean) & set(table.get("gaussian", ())):
            assert isinstance(part.sd, dict)
            for name, mean in part.mean.items():
                entry = {"mean": float(mean), "sd": float(part.sd[name])}
                table.setdefault("gaussian", {})[name] = entry
        elif isinstance(part, Sparse) and "sparse" not in table:
            table["sparse"] = float(part.concentration)
        else:
            raise InputError(f"a problem file cannot hold the prior '{part}': pass it in Python")
    return table
