"""The CPU seconds and peak memory of a whole process."""

import os
import resource
import subprocess
import sys

# A child's own peak: the figure from wait4 would start at this process's size.
_MEASURED = """
import sys
import safelfd as sl
from safelfd.cli.app import main
try:
    {}
finally:
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
"""


def process(line, folder, typed="", statement="main()", **settings):
    """Run `safelfd LINE`, or another statement, with `typed` as its input. Gives seconds and MB."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-c", _MEASURED.format(statement), *line.split()]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | settings, input=typed, capture_output=True, text=True
    )
    assert done.returncode in (0, 3), f"{line}: {done.stderr}"
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return used, int(done.stderr.split()[-1]) // 1024
