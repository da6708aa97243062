import json
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from safelfd.errors import ConvergenceError, InputError
from safelfd.evidence.demonstrators import Softmax
from safelfd.experiments import runner as runner_module
from safelfd.experiments import store
from safelfd.experiments.calibration import calibrate
from safelfd.experiments.runner import UNCONVERGED, Runner, Shared
from safelfd.runtime import thread_count, threads, watching
from safelfd.worlds.grid import random_grid

JOBS = [{"number": number} for number in range(6)]


def square(calls, number):
    calls.append(number)
    if number == 4:
        raise ConvergenceError("stuck")
    return {"square": number**2, "threads": thread_count()}


def cube(calls, number):
    calls.append(number)
    return {"cube": number**3}


def computed(folder, work=square, jobs=JOBS, identity="a"):
    calls = []
    Runner(workers=1, keep=folder).run(work, jobs, Shared(calls, identity))
    return calls


def test_records_come_in_order_from_one_thread_and_a_failure_to_converge_is_one():
    with threads(2):
        records = Runner(workers=1).run(square, JOBS[::-1], Shared([], None))
    assert records[1] == {UNCONVERGED: "stuck"}
    assert records[2:] == [{"square": n**2, "threads": 1} for n in (3, 2, 1, 0)]


def test_an_interrupted_run_resumes(tmp_path):
    def interrupt(stage, fraction):
        if fraction == 0.5:
            raise KeyboardInterrupt

    with watching(interrupt), pytest.raises(KeyboardInterrupt):
        computed(tmp_path)
    assert computed(tmp_path) == [3, 4, 5]
    kept = Runner(keep=tmp_path).run(square, JOBS, Shared(None, "a"))
    assert kept == Runner(workers=1).run(square, JOBS, Shared([], "a"))


def test_nothing_is_reused_after_a_change(tmp_path, monkeypatch):
    everything = computed(tmp_path)
    assert computed(tmp_path) == []
    assert computed(tmp_path, jobs=[*JOBS, {"number": 9}]) == [9]
    assert computed(tmp_path, identity="b") == everything
    assert computed(tmp_path, work=cube) == everything
    monkeypatch.setattr(store, "code_version", lambda: "edited")
    assert computed(tmp_path) == everything


def test_a_worker_with_other_code_refuses():
    with pytest.raises(InputError, match="another version"):
        runner_module._remote(JOBS[0], square, Shared(([],), None), "edited")


def test_a_foreign_file_is_named_and_left_alone(tmp_path):
    file = tmp_path / "replicates.sqlite"
    file.write_text("my notes, and no database")
    with pytest.raises(InputError, match=r"replicates\.sqlite"):
        computed(tmp_path)
    with pytest.raises(InputError, match="choose another folder"):
        computed(file)
    assert file.read_text() == "my notes, and no database"


@pytest.mark.parametrize(
    "settings", [{"workers": 0}, {"scheduler": " "}, {"scheduler": "somewhere", "workers": 2}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        Runner(**settings)


def test_a_scheduler_that_cannot_be_reached_is_bad_input():
    with pytest.raises(InputError, match="cannot reach a Dask scheduler at 'nonsense://'"):
        Runner("nonsense://").run(cube, JOBS, Shared([], None))


SCRIPT = """
import json, os, psutil
from safelfd.experiments.runner import Runner

def work(number):
    return {"square": number**2, "process": os.getpid()}

with Runner(workers=2).session() as runner:
    records = runner.run(work, [{"number": n} for n in range(8)])
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    hosts = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
print(json.dumps([records, hosts, os.getpid(), __file__]))
"""


def test_a_script_without_a_main_guard_runs_once_on_a_loopback_cluster(tmp_path):
    script = tmp_path / "plain.py"
    script.write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    records, hosts, parent, name = json.loads(done.stdout)
    assert [record["square"] for record in records] == [n**2 for n in range(8)]
    assert parent not in {record["process"] for record in records}
    assert set(hosts) == {"127.0.0.1"}
    assert name == str(script)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, each its own process: a client, the workers, the scheduler."""
    from distributed import Client

    file = tmp_path / "scheduler.json"
    common = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *common, "--scheduler-file", file]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        options = "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path
        workers = [start("worker", *options) for _ in range(2)]
        while not file.exists():
            assert scheduler.poll() is None
            time.sleep(0.05)
        client = stack.enter_context(Client(scheduler_file=str(file), set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client, workers, scheduler


def test_killing_a_worker_changes_no_result(cluster):
    client, workers, _ = cluster
    mdp, busy_at_the_kill = random_grid(4, 3, rng=0), []

    def study(runner):
        settings = {"replicates": 12, "steps": 10, "demonstrator": Softmax(30), "rng": 1}
        return calibrate(mdp, [1], ["optimal", "slips"], runner=runner, **settings).cells

    def kill(stage, fraction):
        if fraction and not busy_at_the_kill:
            busy_at_the_kill.extend(bool(tasks) for tasks in client.processing().values())
            workers[0].kill()

    with watching(kill):
        found = study(Runner(client.scheduler.address))
    assert busy_at_the_kill == [True, True]
    assert len(client.nthreads()) == 1
    assert found == study(Runner(workers=1))


def test_after_losing_the_scheduler_the_run_resumes(cluster, tmp_path):
    client, _, scheduler = cluster

    def nap(number):
        import time

        time.sleep(0.2)
        return {"number": number}

    stages = []
    with (
        watching(lambda stage, fraction: fraction and scheduler.kill()),
        pytest.raises(ConnectionError, match=r"scheduler was lost.*run it again to resume"),
    ):
        Runner(client.scheduler.address, keep=tmp_path).run(nap, JOBS)
    with watching(lambda stage, fraction: stages.append(stage)):
        assert Runner(workers=1, keep=tmp_path).run(nap, JOBS) == JOBS
    assert "of 6 were already done" in stages[0]


def test_a_replicate_that_keeps_killing_its_worker_is_named():
    import dask

    def die(number):
        import os

        return os._exit(1) if number == 1 else {}

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        pytest.raises(ChildProcessError, match=r"\{'number': 1\} killed 2 workers"),
    ):
        Runner(workers=2).run(die, JOBS[:2])
