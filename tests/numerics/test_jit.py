import subprocess
import sys

import pytest

TOY = {
    "__init__.py": "",
    "settings.py": "SCALE = 10\n",
    "callee.py": "from safelfd.numerics.jit import part\n@part\ndef base(x):\n    return x + 1\n",
    "caller.py": "from safelfd.numerics.jit import kernel\nfrom toy import callee\n"
    "from toy.settings import SCALE\n"
    "@kernel\ndef scaled(x):\n    return SCALE * callee.base(x)\n",
}
# Each step imports the package afresh, as a new process would, and prints the result and the hits.
STEPS = """
import sys, time
from pathlib import Path
from safelfd.numerics import jit

def run(meanwhile=lambda: None):
    for name in [name for name in sys.modules if name.startswith("toy")]:
        del sys.modules[name]
    jit._IMPORTED = time.time()
    from toy.caller import scaled
    time.sleep(0.02)
    meanwhile()
    print(scaled(1), len(scaled.stats.cache_hits))

def edit(name, old, new):
    path = Path("toy", name)
    path.write_text(path.read_text().replace(old, new))

def damage(change):
    (path,) = Path("toy").rglob("*.kernel")
    path.write_bytes(change(path.read_bytes()))
"""


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    (tmp_path / "toy").mkdir()
    for name, text in TOY.items():
        (tmp_path / "toy" / name).write_text(text)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)

    def run(script):
        command = [sys.executable, "-B", "-c", STEPS + script]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.stderr == ""
        return done.stdout.splitlines()

    return run


def test_a_kernel_is_compiled_again_exactly_when_it_must_be(outputs):
    steps = [
        ("run()", "20 0"),
        ("run()", "20 1"),
        ("edit('settings.py', '10', '10; OTHER = 5'); run()", "20 1"),
        ("edit('callee.py', '+ 1', '+ 2'); run()", "30 0"),
        ("edit('settings.py', '10', '100'); run()", "300 0"),
        ("damage(lambda code: code[:100]); run()", "300 0"),
        ("damage(lambda code: code[:-900] + bytes(9) + code[-891:]); run()", "300 0"),
        ("run()", "300 1"),
        ("run(lambda: edit('callee.py', '+ 2', '+ 3'))", "300 0"),
        ("run()", "400 0"),
    ]
    assert outputs("\n".join(step for step, _ in steps)) == [seen for _, seen in steps]


def test_with_nowhere_to_write_a_kernel_runs_uncached(outputs, tmp_path, monkeypatch):
    (blocked := tmp_path / "toy" / "__pycache__").touch()  # A file stops even the superuser.
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(blocked))
    assert outputs("run(); run()") == ["20 0", "20 0"]
