"""`gradcheck run`: the program behaves as it does alone, and what it used is audited."""

import json
import signal
import subprocess
import sys

import pytest

LAYERS = """
import os, sys
import numpy as np

class Square:
    def forward(self, x):
        self.x = x
        return x * x

    def backward(self, dy):
        return dy * self.x * float(os.environ.get("SLOPE", 2))

class Chain:
    def __init__(self):
        self.parts = [Square(), Square()]

    def forward(self, x):
        return self.parts[1].forward(self.parts[0].forward(x))

    def backward(self, dy):
        return self.parts[0].backward(self.parts[1].backward(dy))

class Idle(Square):
    pass

def step(model=Chain()):
    return model.backward(np.cos(model.forward(np.random.standard_normal((20, 30)))))
"""


@pytest.fixture
def run(project):
    def started(text, *options, words=("train.py",), **settings):
        project.write("train.py", LAYERS + text)
        command = ("-m", "gradcheck", "run", "--max-examples", "4", "-j", "1", *options, *words)
        return project.python(*command, **settings)

    return started


def test_the_program_runs_as_it_does_alone(project, run):
    text = """
np.random.seed(0)
print(step().sum(), np.random.random(), sys.argv, __name__, __file__, sys.path[0], input())
print(sorted(k for k in os.environ if "THREADS" in k or "GRADCHECK" in k), sorted(globals()))
os.chdir("..")
"""
    words = ("train.py", "--seed", "é")
    answer = project.write("answer", "yes")
    with answer.open() as first, answer.open() as second:
        ran = run(text, "--report", "out.json", words=words, stdin=first)
        alone = project.python(*words, stdin=second)
    assert ran.code == 0 and alone.out and ran.out.startswith(alone.out)
    assert "Imported and never used: train:Idle." in ran.prose
    results = json.loads((project.folder / "out.json").read_text())["results"]
    assert [result["name"] for result in results] == ["train:Chain", "train:Square"]


def test_a_fault_is_reported_in_its_layer_alone_and_can_be_saved(project, run):
    slipped = {"SLOPE": "3"}
    ran = run(
        "while True: print(step().shape)",
        "--steps",
        "2",
        "--format",
        "json",
        "--save-tests",
        "tests",
        env=slipped,
    )
    assert ran.code == 1 and ran.err.count("(20, 30)") == 2
    assert ran.column("dependents") == {"Square": ["train:Chain"]}
    assert ran.results["Square"]["path"] == "parts[0]"
    assert ran.results["Square"]["counterexample"]["inputs"]["x"]["shape"] == [1, 1]
    pytest = ("-m", "pytest", "-p", "no:cacheprovider", "tests")
    quiet = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "dx is off" in project.python(*pytest, env=quiet | slipped).out
    assert project.python(*pytest, env=quiet).code == 0


@pytest.mark.parametrize(
    ("ending", "code", "said"),
    [
        ("sys.exit()", 0, "2 passed"),
        ("sys.exit(4)", 2, "It called sys.exit(4). verdict"),
        ("Square().forward(None)", 2, "It raised TypeError"),
        ("os._exit(0)", 2, "nothing could be audited"),
        ("import subprocess; subprocess.run([sys.executable, '-V'])", 0, "were not recorded"),
    ],
)
def test_what_was_recorded_is_audited_however_the_program_ends(run, ending, code, said):
    ran = run(f"step()\n{ending}")
    assert ran.code == code and said in ran.prose
    assert "gradcheck" not in ran.err


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signals to send")
def test_ctrl_c_ends_the_program_and_not_the_audit(project):
    project.write("train.py", LAYERS + "step(); print(flush=True)\nwhile True: step()")
    command = ("-m", "gradcheck", "run", "--max-examples", "4", "train.py")
    with project.start(*command, stdin=subprocess.DEVNULL) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)
    assert process.returncode == 130 and "2 passed" in out


def test_a_crash_in_one_audit_costs_that_layer_alone(run):
    text = """
def cube(x):
    return x**3 if x.shape == (20,) else os.abort()

def cube_prime(x):
    return 3 * x * x

x = np.random.standard_normal(20)
step(), cube(x), cube_prime(x)
"""
    verdicts = run(text, "--format", "json").column("verdict")
    assert verdicts == {"Chain": "pass", "Square": "pass", "cube": "error"}


def test_a_baseline_makes_a_gate_of_it(run):
    gate = ("--baseline", "known.json")
    assert run("step()", *gate, "--update", env={"SLOPE": "3"}).code == 0
    assert run("step()", *gate, env={"SLOPE": "3"}).code == 0
    ran = run("step(Square())", *gate)
    assert ran.code == 1 and "train:Chain (vanished)" in ran.prose


def test_it_runs_a_suite_of_tests(project, run):
    project.write("test_it.py", LAYERS + "def test_step(): step()")
    ran = run("", words=("-m", "pytest", "-q"), env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert ran.code == 0 and "test_it:Square" in ran.out


def test_a_jitted_step_ends_in_time_and_reaches_its_worker(project):
    pytest.importorskip("jax")
    project.write(
        "train.py",
        """
        import jax

        @jax.custom_vjp
        def double(x):
            return 2 * x

        double.defvjp(lambda x: (double(x), None), lambda _, dy: (dy,))
        step = jax.jit(jax.grad(lambda x: double(x).sum()))
        while True:
            step(jax.numpy.ones(50)).block_until_ready()
        """,
    )
    ran = project.python(
        "-m", "gradcheck", "run", "--steps", "3", "--max-examples", "2", "train.py"
    )
    assert ran.code == 1 and "WRONG  train.py:8  train:double" in ran.out and not ran.err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((), "no program"),
        (("gone.py",), "no script named"),
        (("-m", "gone"), "no module named"),
        (("--update", "pyproject.toml"), "--baseline"),
    ],
)
def test_bad_usage_is_explained(project, words, said):
    ran = project.cli("run", *words)
    assert ran.code == 2 and said in ran.prose


def test_hand_written_leaves_out_what_autograd_works_out(project):
    pytest.importorskip("torch")
    project.write(
        "modules.py",
        "import torch\nclass Twice(torch.nn.Module):\n  def forward(self, x): return 2 * x\n",
    )
    project.write("train.py", LAYERS)
    listed = project.python("-m", "gradcheck", "audit", "--list", "--hand-written", ".").out
    assert "train:Square" in listed and "Twice" not in listed


def test_a_test_suite_that_forbids_warnings_runs(project, run):
    project.write("test_step.py", "from train import step\ndef test_it(): step()\n")
    ran = run("", words=("-m", "pytest", "-W", "error", "-p", "no:cacheprovider", "test_step.py"))
    assert ran.code == 0 and "warning" not in ran.out
