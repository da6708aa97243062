"""The findings of `model`."""

import shlex
from pathlib import Path

from safelfd.io.logs.model import LogModel
from safelfd.report.document import Command, Findings


def model_findings(model: LogModel, problem: Path, demos: Path) -> Findings:
    mdp = model.mdp
    return Findings(
        "A problem from a log",
        f"Wrote the problem in {problem.parent}.",
        summary=repr(model).splitlines(),
        next_step=[Command(shlex.join(["safelfd", "certify", str(problem), str(demos)]))],
        fields={
            "problem": str(problem),
            "demos": str(demos),
            "mapping": str(problem.parent / "mapping.json"),
            "states": mdp.n_states,
            "actions": mdp.n_actions,
            "features": mdp.feature_names,
            "coverage": model.coverage,
        },
    )
