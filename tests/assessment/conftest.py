import runpy
from pathlib import Path

import numpy as np
import pytest

import safelfd as sl

ARM = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "assess" / "arm.py"))
NAMES = {f"{role}_names": [f"{role}_{j}" for j in ARM["JOINTS"]] for role in ("state", "action")}


@pytest.fixture(scope="session")
def arm():
    """Episodes of the example's arm. `change` edits the frames of episode i."""

    def episodes(count, seed=1, change=lambda frames, i: frames, succeeded=None, **faults):
        rng = np.random.default_rng(seed)
        frames = [
            change(ARM["episode"](rng, **faults).drop("step", "outcome").to_numpy().copy(), i)
            for i in range(count)
        ]
        parts = [f[:, :3] for f in frames], [f[:, 3:] for f in frames]
        return sl.Episodes.from_arrays(*parts, succeeded=succeeded, **NAMES)

    return episodes


@pytest.fixture(scope="session")
def carried(arm):
    return sl.sample_outcomes(arm(30, seed=0), rng=0)
