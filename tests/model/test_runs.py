import numpy as np
import pytest

from safelfd.errors import InputError
from safelfd.model.runs import Runs

EPISODES = [[[1, -4], [2, 0], [4, 0]], [[0, 1]]]


def test_totals_are_discounted_and_scaled():
    runs = Runs.of(EPISODES, ["a", "b"], [True, False])
    assert runs.totals().tolist() == [[7, -4], [0, 1]]
    assert (runs.totals(0.5) / runs.magnitudes()).tolist() == [[0.75, -1], [0, 0.25]]
    assert repr(runs.preferring([(0, 1)])) == "2 runs of 2 features (1 successful, 1 preferences)"


def test_features_are_matched_by_name():
    runs = Runs.of(EPISODES, ["a", "b"])
    assert Runs.of(EPISODES, ["b", "a"]).matched(runs).totals().tolist() == [[-4, 7], [1, 0]]
    with pytest.raises(InputError, match="lack 'b' and add 'c'"):
        Runs.of(EPISODES, ["a", "c"]).matched(runs)


@pytest.mark.parametrize(
    ("episodes", "names", "labels", "message"),
    [
        ([], "ab", None, "at least one episode"),
        (EPISODES, "abc", None, r"episode 0 has shape \(3, 2\)"),
        ([np.zeros((0, 2))], "ab", None, "at least one step"),
        ([[[np.nan, 1]]], "ab", None, "finite"),
        (EPISODES, "aa", None, "two features are named"),
        (EPISODES, ["a", "step"], None, "cannot be named 'step'"),
        (EPISODES, "ab", [True], "each of 2"),
        (EPISODES, "ab", ["success", "failure"], "True or False"),
    ],
)
def test_bad_arrays_are_refused(episodes, names, labels, message):
    with pytest.raises(InputError, match=message):
        Runs.of(episodes, list(names), labels)


@pytest.mark.parametrize(("pair", "message"), [((0, 0), "two different"), ((0, 7), "unknown")])
def test_bad_preferences_are_refused(pair, message):
    with pytest.raises(InputError, match=message):
        Runs.of(EPISODES, ["a", "b"]).preferring([pair])
