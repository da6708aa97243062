import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing, polars as pl, safelfd as sl
from safelfd.errors import InputError, collecting_notes

mdp = sl.grid_world(["..G"], {".": "floor", "G": "goal"}, 0.9, terminal="G")
frame = pl.DataFrame({"state": [0, 1], "action": ["right"] * 2, "shift": ["a", "b"]})

def read(name):
    with collecting_notes() as notes:
        try:
            return sl.read_demos(name or frame, mdp).n_steps, notes
        except InputError as error:
            return str(error)

frame.write_csv("demos.csv")
print(read("demos.csv"))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map_async(read, ["demos.csv", "absent.csv", None]).get(100), sep="\\n")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_worker_reads_a_table_after_its_parent_has(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True)
    parent, child, absent, frame = done.stdout.decode().splitlines()
    assert child == parent == """(2, ["demos.csv: this column was not used: 'shift'"])"""
    assert "cannot read absent.csv" in absent and "spawn" in frame
