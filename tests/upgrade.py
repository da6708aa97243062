"""An upgrade from version 0.1.0 runs the new kernels, as does an install that cannot be written.

python tests/upgrade.py

It builds two wheels and compiles three times, which takes minutes, so pytest does not collect it.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

ROOT, RELEASE = Path(__file__).resolve().parents[1], "a46c007"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def main(folder):
    old = folder / "old"
    run("git", "archive", "--output", folder / "old.zip", RELEASE, cwd=ROOT)
    shutil.unpack_archive(folder / "old.zip", old)
    venv.create(folder / "venv")
    python = folder / "venv/bin/python"
    (site,) = (folder / "venv").glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    variables = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "PYTHONPATH")}

    def install(source):
        pip, wheels = (sys.executable, "-m", "pip", "--quiet"), folder / f"{source.name}-wheel"
        run(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, source)
        run(
            *pip, "--python", python, "install", "--no-deps", "--force-reinstall", *wheels.iterdir()
        )

    def bound(**more):
        arguments = "certify", "problem.toml", "demos.csv", "--policy", "shortest.csv", "--json"
        command = python, "-m", "safelfd", *arguments, "--seed", "0"
        return json.loads(run(*command, cwd=old / "examples/ward", env=variables | more))["bound"]

    install(old)
    before = bound()
    assert list(site.rglob("*.nbc")), "the release cached no kernel"
    install(ROOT)
    upgraded, again = bound(), bound()
    assert list(site.rglob("*.kernel")), "the upgrade compiled no kernel of its own"
    for cache in list(site.rglob("__pycache__")):
        shutil.rmtree(cache)
        cache.touch()  # A file in a folder's place stops even the superuser from writing there.
    uncached = bound(HOME=str(cache), XDG_CACHE_HOME=str(cache))
    assert not list(folder.rglob("*.kernel"))
    print(f"0.1.0: {before}; upgraded: {upgraded}; again: {again}; with no cache: {uncached}")
    assert upgraded == again == uncached


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
