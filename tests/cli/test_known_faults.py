"""A known fault excuses itself alone, and the evidence for a layer cannot shrink unseen."""

import json
import os
import random
from dataclasses import replace

import pytest

from gradcheck.gate.changes import Observed, compare
from gradcheck.gate.entries import Entry
from gradcheck.gate.evidence import Evidence
from gradcheck.report import Report
from gradcheck.report.results import Result

ENOUGH = ("--max-examples", "30")
PAST_FIVE = "np.where(x > 5, 0.9, 1)"


def sine(name, factor):
    backward = f"lambda dy, x: dy * np.cos(x) * {factor}"
    return f"{name} = Spec(lambda x: np.sin(x), {backward}, inputs={{'x': floats('n')}})\n"


EDITS = {
    "unchanged": (PAST_FIVE, PAST_FIVE, 0),
    "rewritten": (PAST_FIVE, "(8 - 0.8 * (x > 5)) / 8", 0),
    "rewritten_negative": ("np.where(x < 0, 0.5, 1)", "np.where(x < 0, 3.5, 7) / 7", 0),
    "milder": ("2", "1.5", 0),
    "flipped": (PAST_FIVE, "-1", 1),
    "grown": (PAST_FIVE, "np.where(x > 5, 0.8, 1)", 1),
    "spread": (PAST_FIVE, "np.where(abs(x) > 5, 0.9, 1)", 1),
    "tiny_second": (PAST_FIVE, f"{PAST_FIVE} * (1 + 1e-9)", 1),
    "second_at_a_point": (PAST_FIVE, f"{PAST_FIVE} * (1 + (x == 0.37))", 1),
    "second_at_a_length": (PAST_FIVE, f"{PAST_FIVE} * (1 + (len(x) > 700))", 1),
    "second_within_the_first": ("2", "2 * (1 + (x == 0.37))", 1),
    "raises_too": (PAST_FIVE, f"{PAST_FIVE} * (len(x) // (len(x) - 1) > 0)", 1),
}


def test_a_known_fault_excuses_itself_alone(project):
    project.layers("".join(sine(name, before) for name, (before, _, _) in EDITS.items()))
    assert project.gate("layers.py", "--update", *ENOUGH).code == 0
    project.layers("".join(sine(name, after) for name, (_, after, _) in EDITS.items()))
    assert project.gate("layers.py", *ENOUGH).column("outcome") == {
        name: "failed" if fails else "excused" for name, (_, _, fails) in EDITS.items()
    }


def test_a_timeout_or_a_crash_is_never_known(project):
    project.layers("a = square(); lost = square(first=os.abort)")
    ran = project.gate("layers.py", "--update")
    assert (ran.code, ran.column("change")) == (1, {"a": "new", "lost": "no answer"})
    assert list(json.loads(project.baseline.read_text())["layers"]) == ["layers:a"]
    project.layers("a = square(); lost = square(first=lambda: undefined_name)")
    assert project.gate("layers.py").column("change")["lost"] == "new fault"


def test_a_crash_beyond_the_known_fault_is_not_green(project):
    layer = "a = Spec(lambda x: x + 0, lambda dy, x: {}, inputs={{'x': floats('n')}})"
    project.layers(layer.format("-dy"))
    project.gate("layers.py", "--update")
    written = project.baseline.read_bytes()
    project.layers(layer.format("-dy if len(x) < 20 else os.abort()"))
    assert project.gate("layers.py").column("change") == {"a": "not judged"}
    assert project.gate("layers.py", "--update").code == 3
    assert project.baseline.read_bytes() == written


PRODUCT = """
def product(transposed=False, factor=1, **options):
    return Spec(
        lambda x, w: x @ (w.T if transposed else w),
        lambda dy, x, w: (dy @ w, dy.T @ x) if transposed else (dy @ w.T, factor * x.T @ dy),
        inputs={"x": floats("b n"), "w": floats("n m")},
        **options,
    )
"""


def test_evidence_that_shrinks_fails_the_gate(project):
    project.layers(
        PRODUCT + "raises = product(); narrowed = product(); hidden = product(factor=2)\n"
        "fewer_modes = square(jvp=lambda dx, x: 2 * x * dx)"
    )
    project.gate("layers.py", "--update", *ENOUGH)
    project.layers(
        PRODUCT + "raises = product(transposed=True); narrowed = product(wrt=['x'])\n"
        "hidden = product(factor=2, wrt=['x']); fewer_modes = square()"
    )
    ran = project.gate("layers.py", *ENOUGH)
    assert set(ran.column("outcome").values()) == {"failed"}
    assert ran.column("remark")["narrowed"] == "no longer checked: dw"


@pytest.mark.parametrize(
    ("changes", "change"),
    [
        ({}, ""),
        ({"set_aside_for": {"on a kink": 20}, "judged_by": {"mpmath": 80}}, ""),
        ({"set_aside_for": {"on a kink": 50}, "judged_by": {"mpmath": 50}}, "less checked"),
        ({"set_aside_for": {"the forward raised": 20}}, "less checked"),
        ({"set_aside_for": {"a stored example no longer fits the layer": 90}}, ""),
        ({"unreached": ()}, ""),
        ({"unreached": ("if debug", "if mask")}, "less checked"),
        ({"unreached": ("if debug", "if mask"), "seed": 1}, ""),
    ],
)
def test_what_counts_as_less_evidence(changes, change):
    before = Report("a", "pass", "mpmath", judged_by={"mpmath": 100}, unreached=("if debug",))
    entry = Entry("", "pass", "mpmath", None, None, evidence=Evidence.of(before, 100))
    now = replace(before, **changes)
    assert compare(Observed(Result(now, "passed"), Evidence.of(now, 100)), entry).change == change


def waive(project, *names):
    waivers = "".join(f'{name} = {{ waive = "meant" }}\n' for name in names)
    project.write("pyproject.toml", f"[tool.gradcheck.layers]\n{waivers}")


def test_a_waiver_is_reported_when_idle_and_covers_no_layer_that_passed(project):
    waive(project, "a", "needed", "Gone")
    project.layers("a = square(); needed = square(2)")
    notes = " ".join(json.loads(project.gate("layers.py", "--update").out)["notes"])
    assert "'a' is needless" in notes
    assert "'Gone' matches no layer" in notes
    assert "needed" not in notes
    assert "Gone" not in project.audit("layers.py:a").prose
    project.layers("a = square(-1); needed = square(3)")
    assert project.gate("layers.py").column("outcome") == {"a": "failed", "needed": "excused"}


FAULTS = ("-1", "2", "(1 + 1e-6)", "(1 + (len(x) > 16))", "(1 + (x < 0))", "(1 + (x == 0.37))")
WORSENINGS = ("3", "(1 + (len(x) > 16))", "(1 + (x > 0))", "(1 + (x == 0.73))")
HISTORIES = int(os.environ.get("GRADCHECK_HISTORIES", "2"))


class History:
    """A project under random edits. A layer is the factors that its backward is off by."""

    def __init__(self, project, seed):
        self.project, self.rng = project, random.Random(seed)
        self.layers = {"a": (), "b": (self.rng.choice(FAULTS[:-1]),), "c": ()}
        self.waived, self.recorded = set(), {}

    def edit(self):
        name, choose = self.rng.choice(sorted(self.layers)), self.rng.choice
        kind = choose(["plant", "worsen", "worsen", "fix", "waive", "rename", "delete"])
        if kind == "plant" and not self.layers[name]:
            self.layers[name] = (choose(FAULTS),)
        elif kind == "worsen" and (faulty := sorted(filter(self.layers.get, self.layers))):
            self.layers[choose(faulty)] += (choose(WORSENINGS),)
        elif kind == "fix":
            self.layers[name] = ()
        elif kind == "waive":
            self.waived ^= {name}
        elif kind == "rename":
            self.layers[f"{name}_"] = self.layers.pop(name)
        elif kind == "delete" and len(self.layers) > 1:
            del self.layers[name]

    def is_worse(self):
        for name, faults in self.layers.items():
            is_excused = name in self.waived and self.recorded.get(name) != ()
            if faults and faults != self.recorded.get(name) and not is_excused:
                return True
        return bool(self.recorded.keys() - self.layers.keys())

    def gate(self, *arguments):
        factors = {name: " * ".join(faults) or "1" for name, faults in self.layers.items()}
        self.project.layers("".join(sine(*layer) for layer in factors.items()))
        waive(self.project, *self.waived)
        return self.project.gate("layers.py", *ENOUGH, *arguments)

    def update(self):
        verdicts = self.gate("--update").column("verdict")
        assert all((verdicts[k] == "pass") == (not v) for k, v in self.layers.items())
        self.recorded = dict(self.layers)


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_under_random_edits_the_gate_fails_exactly_when_a_layer_got_worse(project, seed):
    history = History(project, seed)
    history.update()
    for _ in range(4):
        history.edit()
        ran = history.gate()
        assert ran.code == history.is_worse(), (
            history.recorded,
            history.layers,
            ran.column("remark"),
        )
        if ran.code:
            history.layers = dict(history.recorded)


def test_runs_on_unchanged_code_agree(project):
    project.layers(sine("right", "1") + sine("known", PAST_FIVE))
    project.gate("layers.py", "--update", *ENOUGH)
    for seed in range(6):
        ran = project.gate("layers.py", "--seed", str(seed), "--jobs", "1")
        assert (ran.code, ran.column("change")) == (0, {"right": "", "known": "known"})
