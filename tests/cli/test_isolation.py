import json
import os
import re
import signal
import sys
import time
from contextlib import suppress

import psutil
import pytest
from pebble.pool.process import TaskManager

from gradcheck.runner import host
from tests.cli.project import QUICK, Ran

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")

HANG = """
    import subprocess
    def hang():
        child = subprocess.Popen(["sleep", "600"])
        with open("pids.draft", "w") as file:
            file.write(f"{os.getppid()} {os.getpid()} {child.pid}")
        os.rename("pids.draft", "pids")
        sum(range(10**15))  # in C, where no signal handler of Python's runs
    a = square(); hangs = square(first=hang); z = square()
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def wait_until_gone(project):
    pids = [int(pid) for pid in (project.folder / "pids").read_text().split()]
    wait_until(lambda: not any(map(is_running, pids)))


def test_a_crash_or_an_exit_costs_that_layer_alone(project):
    project.layers(
        """
        import ctypes
        segfaults = square(first=lambda: ctypes.string_at(0))
        exits = square(first=lambda: sys.exit(0))
        leaves = square(first=lambda: os._exit(0))
        last = square()
        """
    )
    ran = project.audit("layers.py", "--jobs", "1")
    assert ran.code == 1
    assert ran.column("verdict") == {
        **dict.fromkeys(["segfaults", "exits", "leaves"], "error"),
        "last": "pass",
    }
    assert re.search(r"signal 11 .* at layers.py:\d+", ran.results["segfaults"]["reason"])
    assert "exit" in ran.results["exits"]["reason"].lower()


def test_a_hang_or_an_import_that_never_ends_costs_itself_alone(project):
    project.layers(HANG)
    project.write("endless.py", "import time\ntime.sleep(600)")
    project.write("crashes.py", "import os\nos.abort()")
    ran = project.audit(".", "endless.py", "crashes.py", "--timeout", "3", "--jobs", "3")
    assert ran.column("verdict") == {"hangs": "error", "a": "pass", "z": "pass"}
    assert "timed out after 3 s" in ran.results["hangs"]["reason"]
    assert [error["name"] for error in json.loads(ran.out)["errors"]] == ["crashes", "endless"]
    wait_until_gone(project)


def test_a_memory_blow_up_costs_that_layer_alone(project):
    project.layers(
        """
        def blow_up():
            held = b"x" * 400_000_000
            time.sleep(60)
        grows = square(first=blow_up); last = square()
        """
    )
    arguments = ("audit", "layers.py", *QUICK, "--memory", "300", "--format", "json")
    ran = project.python("-m", "gradcheck", *arguments)
    assert ran.column("verdict") == {"grows": "error", "last": "pass"}
    assert "300 MB" in ran.results["grows"]["reason"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_prints_what_is_done_and_leaves_nothing(project, tmp_path, number):
    project.layers(HANG)
    (scratch := tmp_path / "scratch").mkdir()
    arguments = ("gate", "layers.py", "--update", *QUICK, "--jobs", "1", "--format", "json")
    with project.start(
        "-m",
        "gradcheck",
        *arguments,
        env={"TMPDIR": str(scratch)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `&` would ignore it
    ) as process:
        wait_until((project.folder / "pids").exists)
        os.killpg(process.pid, number)  # as a terminal does
        out, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (130, "")
    assert Ran(130, out, err).column("verdict") == {"a": "pass"}
    assert not project.baseline.exists()
    assert not any(scratch.iterdir())
    wait_until_gone(project)


SHARED_STATE = """
    calls = set()
    def meddling(name):
        def backward(dy, x):
            calls.add(name)
            return dy * len(calls)
        return Spec(lambda x: x + 0, backward, inputs={"x": floats("n")})
    a, b, c = map(meddling, "abc")
    d = square(1 + np.random.rand())
"""


def test_results_do_not_depend_on_how_the_work_is_split(project):
    project.layers(SHARED_STATE)
    whole = project.audit("layers.py", "--jobs", "1")
    assert whole.column("verdict") == {"a": "pass", "b": "pass", "c": "pass", "d": "wrong"}
    assert project.audit("layers.py", "--jobs", "3").out == whole.out
    shards = [project.audit("layers.py", "--shard", f"{i}/5") for i in range(1, 6)]
    assert sorted(item for shard in shards for item in shard.results) == sorted(whole.results)
    assert {k: v for shard in shards for k, v in shard.results.items()} == whole.results
    assert sorted(shard.code for shard in shards) == [0, 0, 0, 0, 1]  # one at least is empty


def test_a_module_that_starts_threads_is_imported_afresh_for_each_layer(project):
    project.layers(
        SHARED_STATE
        + """
    from concurrent.futures import ThreadPoolExecutor
    runtime = ThreadPoolExecutor(1)
    runtime.submit(int).result()
    d = square(first=lambda: runtime.submit(int).result(timeout=5))
    """
    )
    assert project.audit("layers.py", "--jobs", "1").code == 0


def test_workers_also_run_where_there_is_no_fork(project, monkeypatch):
    monkeypatch.setattr(host, "CONTEXT", host.multiprocessing.get_context("spawn"))
    project.layers("a = square(2)")
    assert project.audit("layers.py").column("verdict") == {"a": "wrong"}


def test_a_worker_may_die_before_the_pool_knows_that_it_began(project, monkeypatch):
    task_start = TaskManager.task_start

    def late(*arguments):
        time.sleep(0.2)  # as on a busy machine
        task_start(*arguments)

    monkeypatch.setattr(TaskManager, "task_start", late)
    project.layers("a = square()")
    project.write("crashes.py", "import os\nos.abort()")
    ran = project.audit(".", "crashes.py")
    assert (ran.code, ran.column("verdict")) == (2, {"a": "pass"})
    assert "the worker died" in ran.err
    assert "crashes.py:2" in ran.err


def test_an_import_that_exits_with_zero_is_not_waited_for(project):
    project.write("layers.py", "import os; os._exit(0)")
    ran = project.audit("layers.py", "--timeout", "30")
    assert ran.code == 2
    assert "the worker exited with status 0" in ran.err


@pytest.mark.parametrize(
    ("ending", "cause"), [("time.sleep(600)", "timed out"), ("os.abort()", "the worker died")]
)
def test_a_fault_outlives_a_worker_that_is_lost_while_shrinking_it(project, ending, cause):
    project.layers(
        f"""
        from gradcheck.search.shrink import Shrinker
        Shrinker.shrink = lambda self: {ending}
        a = square(-1)
        """
    )
    (result,) = project.audit("layers.py", "--timeout", "4").results.values()
    assert result["verdict"] == "wrong"
    assert result["counterexample"]["inputs"]["x"]["values"]
    assert cause in result["notes"][-1]


def test_a_garbled_table_of_processes_does_not_end_the_run(project, monkeypatch):
    monkeypatch.setattr(psutil.Process, "children", lambda self, recursive: [][1])
    project.layers("a = square()")
    assert project.audit("layers.py").code == 0
