"""Which demonstrations to set aside, so that a few bad ones cannot excuse a bad policy."""

from safelfd.model.arrays import Label
from safelfd.model.runs import Runs


def find_doubts(runs: Runs) -> dict[Label, str]:
    """The outliers among the successful runs, the worst first, each with its reason."""
    return {}
