"""What a run imports, and that nothing is left out in silence."""

import json

import pytest

from gradcheck.discover import modules, search, shows_layer

HELPERS = """
    from gradcheck import Spec as Declared
    class Layer:
        def forward(self, x): return x
        def backward(self, dy): return dy
    class Settings:
        rate = 0.1
    def declare(f): return Declared(f, f)
    def declare_twice(f): return [declare(f), declare(f)]
    def train(*parts): return 0
    ready = declare(abs)
"""
TORCH = "class Module:\n    forward = None\nclass Linear(Module): pass\nclass Dataset: pass"


@pytest.mark.parametrize(
    ("text", "shows"),
    [
        ("def f(x): return x\ndef f_prime(x): return 1", True),
        ("from helpers import train\ndef train_grad(x): return 1", True),
        ("f = lambda x: x\ndf = lambda x: 1", True),
        ("def f(x, derivative=False): return x", True),
        ("def svm(w):\n    return loss, dw", True),
        ("def norm_backward(dy): return dy", True),
        ("import helpers\nclass Heir(helpers.Layer): pass", True),
        ("from helpers import *\nclass Heir(Layer): pass", True),
        ("from not_installed import Base\nclass Heir(Base): pass", True),
        ("from helpers import declare_twice\nlayers = declare_twice(abs)", True),
        ("import copy, helpers\nlayer = copy.copy(helpers.ready)", True),
        ("import jax\n@jax.custom_vjp\ndef f(x): return x", True),
        ("from torch import Linear\nclass Wide(Linear): pass", True),
        ("from torch import Linear\nhead = Linear(2, 3)", True),
        ("def broken(:", True),
        ("open('weights', 'w')", False),
        ("from helpers import *\nmodel = Layer()\nw = train(model)\ndw = w * 2", False),
        ("from helpers import Settings\nclass Mine(Settings): pass", False),
        ("from typing import NamedTuple\nclass Row(NamedTuple): x: int", False),
        ("from torch import Dataset\nclass Digits(Dataset): pass", False),
        ("from torch import Linear\nnet = Linear(2, 3)\nfor _ in range(9): net.fit()", False),
        ("def clip_grad(grad): return grad\ndef get_data(path): return path", False),
        ("import helpers\nif __name__ == '__main__':\n    helpers.declare(abs)", False),
    ],
)
def test_what_shows_a_layer(project, text, shows):
    project.write("helpers.py", HELPERS)
    project.write("torch/__init__.py", TORCH)  # only read, never imported
    assert shows_layer(*modules(str(project.write("module.py", text)))) is shows


@pytest.mark.parametrize("options", [[], ["--list"]])
def test_a_script_runs_only_when_it_is_named(project, options):
    project.layers("a = square()")
    project.write("train.py", "open('weights.txt', 'w').close()")
    ran = project.cli("audit", ".", "--max-examples", "8", *options)
    assert ran.code == 0
    assert "shows no layer: 1 file (train.py)" in ran.prose
    assert "weights.txt" not in project.files()
    assert "train.py" not in project.audit(".", "train.py", *options).prose
    assert "weights.txt" in project.files()


def test_what_a_folder_leaves_out_is_named(project):
    project.layers("a = square()", "pkg/ok.py")
    for name in ("pkg/dist/normal.py", "shared/bad.py", "pkg/__main__.py", "pkg/build/old.py"):
        project.layers("b = square(-1)", name)
    project.write("pkg/setup.py", "print()")
    project.write("pkg/.cache/data.txt", "")
    project.write("pyproject.toml", "[tool.gradcheck]\nexclude = ['pkg/build']")
    (project.folder / "pkg/linked").symlink_to("../shared")
    places = json.loads(project.audit("pkg").out)["passed_over"]
    assert {place["path"] for place in places} == {"pkg/dist", "pkg/linked", "pkg/__main__.py"}
    ran = project.audit("pkg", "pkg/linked")
    assert (ran.code, "pkg/linked" in ran.prose) == (1, False)


def test_a_backward_with_no_forward_is_inconclusive_by_name(project):
    project.write(
        "norm.py",
        """
        def layernorm_forward(x): return x
        def layer_norm_backward(dy, x): return _rows_backward(dy)
        def _rows_backward(dy): return -dy
        class Typo:
            def forwrd(self, x): return x
            def backward(self, dy): return dy

        def clip_grad(grad): return grad
        def get_data(path): return path
        def vjp(fun, x): return fun(x)
        def on_backward_hook(grad): return grad
        def _scale_backward(dy): return 2 * dy
        class Scale:
            def forward(self, x): return 2 * x
            def backward(self, dy): return _scale_backward(dy)
        """,
    )
    ran = project.audit(".")
    assert (ran.code, ran.column("verdict")) == (
        3,
        {"layer_norm_backward": "inconclusive", "Typo": "inconclusive", "Scale": "pass"},
    )
    assert "Is it layernorm_forward?" in ran.results["layer_norm_backward"]["reason"]


LAYERS = """
from gradcheck import Spec
def f(x): return x
def f_backward(dy, x): return dy
class C:
    def forward(self, x): return x
    def backward(self, dy): return dy
c = C()
"""


@pytest.mark.parametrize(
    ("spec", "left"),
    [
        ("Spec(lambda x: f(C().forward(x)), lambda dy, x: dy)", {"f", "C"}),
        ("Spec(f, lambda dy, x: dy, name='f')", {"f.backward", "C"}),
        ("Spec(c.forward, lambda dy, x: dy)", {"f", "C"}),
        ("Spec(abs, lambda dy, x: f_backward(dy, x))", {"C"}),
        ("Spec(c.forward, c.backward)", {"f"}),
        ("Spec(lambda x: (x, C()), lambda dy, layer: layer.backward(dy))", {"f"}),
        ("Spec(c)", {"f"}),
    ],
)
def test_a_spec_replaces_only_a_layer_whose_backward_it_runs(project, spec, left):
    project.write("layers.py", f"{LAYERS}spec = {spec}")
    _, *others = (found.name.partition(":")[2] for found in search(*modules("layers.py")).layers)
    assert set(others) == left


@pytest.mark.parametrize(
    ("target", "module"),
    [("net/losses.py", "net.maths"), ("net.losses", "net.maths"), ("net", ".maths")],
)
def test_a_package_may_hold_a_module_of_its_own_name(project, target, module):
    project.write("net/net.py", "open('ran', 'w').close()")
    project.write("net/maths.py", "def double(x): return 2 * x")
    layer = "def twice(x): return double(x)\ndef twice_backward(dy, x): return 2 * dy"
    project.write("net/losses.py", f"from {module} import double\n{layer}")
    assert project.audit(target, "--list").code == 0
    assert "ran" not in project.files()


@pytest.mark.parametrize(("module", "at_root"), [("net", ""), ("util", ""), ("util", "TWO = 2")])
def test_the_root_comes_first_and_a_sibling_still_imports(project, module, at_root):
    project.write("util.py", at_root)
    project.write(f"net/{module}.py", "raise SystemExit" if at_root else "TWO = 2")
    project.layers(f"from {module} import TWO; a = square()", "net/layers.py")
    assert project.audit("net/layers.py", "--list").code == 0
