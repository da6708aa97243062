"""A problem's features: from the rows that the user gave to scaled tables over its pairs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from safelfd.errors import InputError, LocatedError
from safelfd.model.arrays import Floats, Ints, find, floats
from safelfd.model.labels import Labels
from safelfd.model.rows import FeatureRows
from safelfd.model.sampling_error import SamplingError

if TYPE_CHECKING:
    from safelfd.model.mdp import MDP


def feature_tables(
    mdp: "MDP", rows: FeatureRows, names: Labels, errors: SamplingError
) -> dict[str, Any]:
    """The attributes of an MDP that describe its features and their errors, given its outcomes."""
    values, outcomes, source = floats(rows.values, "features"), mdp.outcomes, mdp.outcomes.pair
    whole = np.full(len(values), True) if rows.next_state is None else rows.next_state < 0
    of_state, own = np.zeros((mdp.n_states, len(names))), whole & (rows.action < 0)
    of_state[rows.state[own]] = values[own]
    step = of_state[mdp.pair_state]
    pair = np.where(whole, mdp.pair_index(rows.state, rows.action), -1)
    step[pair[pair >= 0]] += values[pair >= 0]
    deviations = _of_outcomes(
        rows, mdp.pair_state[source], mdp.pair_action[source], outcomes.next_state
    )
    if deviations is not None:
        step += (mean := outcomes.expected(deviations))
        deviations -= mean[source]
    arrival = of_state * mdp.terminal[:, None]
    scale = np.maximum(np.abs(step).max(axis=0), np.abs(arrival).max(axis=0))
    if not (kept := np.flatnonzero(scale)).size:
        raise LocatedError(
            "every feature is 0 everywhere: give one that a reward can depend on", "features"
        )

    def scaled(table: Floats) -> Floats:
        return table.take(kept, axis=1) / scale[kept]

    if (errors.features or errors.starts) and not mdp.estimated:
        raise InputError("sampling errors need transitions that are counts: give counts")
    sizes = skewness = correlation = None
    if errors.features is not None:
        pair = mdp.pair_index(errors.features.state, errors.features.action)
        sizes, skewness = np.zeros((2, mdp.n_pairs, len(kept)))
        sizes[pair[pair >= 0]] = scaled(errors.features.values[pair >= 0])
        if errors.skewness is not None:
            skewness[pair[pair >= 0]] = errors.skewness[pair >= 0][:, kept]
        correlation = np.eye(len(names)) if errors.correlation is None else errors.correlation
    return {
        "feature_names": tuple(str(names[i]) for i in kept),
        "dropped_features": tuple(str(names[i]) for i in np.flatnonzero(scale == 0)),
        "feature_scale": scale[kept],
        "step_features": scaled(step),
        "arrival_features": scaled(arrival),
        "deviations": scaled(deviations) if deviations is not None and mdp.estimated else None,
        "standard_errors": sizes,
        "error_skewness": skewness,
        "error_correlation": None if correlation is None else correlation[np.ix_(kept, kept)],
        "start_count": errors.starts,
    }


def _of_outcomes(rows: FeatureRows, state: Ints, action: Ints, next_state: Ints) -> Floats | None:
    """What the rows that name a next state give each of these transitions, if there are any."""
    if rows.next_state is None or not (named := np.flatnonzero(rows.next_state >= 0)).size:
        return None
    size = 2 + max(part.max() for part in (action, next_state, rows.action, rows.next_state))
    keys = ((rows.state * size + rows.action + 1) * size + rows.next_state)[named]
    order = np.argsort(keys)
    values = np.vstack([rows.values[named[order]], np.zeros(rows.values.shape[1])])
    own, every = (
        find(keys[order], (state * size + a) * size + next_state) for a in (action + 1, 0)
    )
    return values[own] + values[every]
