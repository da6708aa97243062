"""Preferences between episodes: a table of `better, worse`."""

from collections.abc import Sequence

import numpy as np

from safelfd.io.tables import Source, read_table
from safelfd.model.arrays import Ints, Label
from safelfd.model.labels import Labels


def read_preferences(source: Source, episodes: Sequence[Label]) -> Ints:
    """One row for each preference: the places of its better and worse episode."""
    table = read_table(source, ("better", "worse"), name="the preferences")
    better, worse = (table.indices(column, Labels(episodes)) for column in ("better", "worse"))
    table.refuse(better == worse, "worse", "that is also the better episode; name two")
    table.note_unused()
    return np.column_stack([better, worse])
