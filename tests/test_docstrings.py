"""Every public name explains itself in `help`, with an example that runs."""

import doctest
import inspect
import re

import pytest

import safelfd as sl

#: Only the library makes these, so the function that returns one has the example.
RESULTS = {
    *("Assessment", "Bound", "Candidate", "Certificate", "Enough", "GroupComparison"),
    *("Improvement", "ModelCheck", "OutcomePosterior", "Plan", "Query", "Ranking", "Sufficiency"),
    *("Counterfactual", "EntropyFit", "FailureFit", "LogModel", "TunedController", "Value"),
}


def sections(text):
    return dict(re.findall(r"^(\w+):\n((?:    .*\n?|\n)*)", text, re.M))


def explained(section):
    heads = re.findall(r"^    ([*\w, ]+):", section, re.M)
    return {name.strip("* ") for head in heads for name in head.split(",")}


@pytest.mark.parametrize("name", [n for n in sl.__all__ if not n[0].isupper()])
def test_a_function_gives_its_arguments_result_and_errors(name):
    function = getattr(sl, name)
    signature, found = inspect.signature(function), sections(inspect.getdoc(function))
    assert explained(found.get("Args", "")) == set(signature.parameters)
    assert "Returns" in found or signature.return_annotation is None
    assert "Raises" in found or name == "watching"


@pytest.mark.parametrize("name", [n for n in sl.__all__ if n[0].isupper() and n not in RESULTS])
def test_a_class_that_users_build_gives_its_arguments(name):
    kind = getattr(sl, name)
    found = sections(inspect.getdoc(kind))
    parameters = {} if issubclass(kind, Exception) else inspect.signature(kind).parameters
    wanted = {parameter for parameter in parameters if not parameter.startswith("_")}
    assert wanted <= explained(found.get("Args", "") + found.get("Attributes", ""))


@pytest.mark.parametrize("name", sl.__all__)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    tests = doctest.DocTestFinder().find(getattr(sl, name), name, globs={})
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in tests:
        runner.run(test)
    assert runner.failures == 0
    assert runner.tries or name in RESULTS
