"""No name turns a faulty layer into a pass, whether of a class, a parameter or an argument."""

import itertools
import keyword
import re
import runpy

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gradcheck import audit
from gradcheck.layers import names
from tests.engine.layers import report_of

HOLDS = """
class {cls}:
    def __init__(self):
        self.w, self.{name} = np.ones(3), np.ones(3)
    def forward(self, x):
        self.x = x
        return x * self.w + self.{name}
    def backward(self, dy):
        self.dw = (dy * self.x).sum(0)
        return dy * self.w
"""
RETURNS_NOTHING = """
class {cls}:
    def __init__(self):
        self.{name} = np.ones(3)
    def forward(self, x):
        self.x = x
        return x * self.{name}
    def backward(self, dy):
        self.d{name} = (dy * self.x).sum(0)
"""
FORGETS_AN_ARGUMENT = """
class {cls}:
    def forward(self, x, {name}):
        self.kept = {name}
        return x * {name}
    def backward(self, dy):
        return dy * self.kept
"""
WRONG_FOR_AN_ARGUMENT = """
class {cls}:
    def forward(self, x, {name}):
        self.kept = x, {name}
        return x * {name}
    def backward(self, dy):
        x, other = self.kept
        wrong = 2 * dy * x
        return dy * other, wrong if np.ndim(other) else wrong.sum()
"""
IGNORES_AN_OPTION = """
class {cls}:
    def __init__(self, {name}=0.5):
        self.kept = {name}
    def forward(self, x):
        return x * self.kept
    def backward(self, dy):
        return dy * 0.5
"""
LEAKS_IN_THE_BACKWARD = """
class {cls}:
    def __init__(self, {name}=0.5):
        self.kept = {name}
    def forward(self, x):
        self.x = x
        return np.maximum(x, 0)
    def backward(self, dy):
        return dy * np.where(self.x > 0, 1, self.kept)
"""
FORGETS_THE_LAST_SLOPE = """
class {cls}:
    def __init__(self):
        self.{name} = np.ones((3, 2))
    def forward(self, x):
        return 1 / (1 + np.exp(-x @ self.{name}))
    def backward(self, x, y):
        self.d{name} = x.T @ (self.forward(x) - y)
"""
MODEL_FORGETS_A_BIAS = """
class {cls}:
    def loss(self, theta, {name}, X, y):
        residual = X @ theta + {name} - y
        loss, grad = (residual**2).sum(), 2 * X.T @ residual
        return loss, grad
"""
FAULTY = [
    HOLDS,
    RETURNS_NOTHING,
    FORGETS_AN_ARGUMENT,
    WRONG_FOR_AN_ARGUMENT,
    IGNORES_AN_OPTION,
    LEAKS_IN_THE_BACKWARD,
    FORGETS_THE_LAST_SLOPE,
    MODEL_FORGETS_A_BIAS,
]
TORCH = """
import torch
class {cls}(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, {name}):
        ctx.save_for_backward({name})
        return x * {name}
    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensors[0], None
"""

TAKEN = {"x", "w", "dw", "y", "X", "dy", "np", "self", "kept", "theta", "loss", "grad", "ctx"}
TAKEN |= {"other", "wrong", "residual", "forward", "backward"}
# Every word that inference knows, and some that it once took for running statistics.
KNOWN = [each.spellings for each in vars(names).values() if isinstance(each, names.Names)]
WORDS = {*re.findall(r"(?<!\\)[a-z][a-z_]*[a-z]", " ".join(itertools.chain(*KNOWN)))}
WORDS = sorted(WORDS | {"running", "moving", "mean", "var", "log", "latent", "offset"})


def is_usable(name):
    is_excused = name in names.SAYS_TARGET or name in names.SAYS_MASK
    return not (is_excused or name in TAKEN or keyword.iskeyword(name))


words = st.sampled_from(WORDS)
spellings = (words | st.tuples(words, words).map("_".join)).filter(is_usable)
classes = st.sampled_from(
    ["Layer", "MagneticScale", "Model", "MLP", "LogisticCrossEntropy", "Loss"]
)


def report_on(template, folder, cls="Layer", name="offset"):
    path = folder / f"{len(list(folder.iterdir()))}.py"
    path.write_text("import numpy as np\n" + template.format(cls=cls, name=name))
    return report_of(audit, runpy.run_path(path)[cls], max_examples=6)


@pytest.mark.parametrize("template", [*FAULTY, TORCH], ids=range(len(FAULTY) + 1))
@settings(max_examples=7, derandomize=True, database=None, deadline=None)
@given(cls=classes, name=spellings)
@example(cls="MagneticScale", name="log_var")
@example(cls="LogisticModel", name="latent_offset")
@example(cls="Network", name="running_mean")
@example(cls="Layer", name="masked_target_gain")
@example(cls="Layer", name="weight_decay")
@example(cls="Layer", name="alpha")
@example(cls="Layer", name="init_std")
def test_no_name_makes_a_faulty_layer_pass(template, cls, name, tmp_path_factory):
    if template is TORCH:
        pytest.importorskip("torch")
    report = report_on(template, tmp_path_factory.mktemp("renamed"), cls, name)
    assert report.verdict in ("wrong", "inconclusive"), report


@pytest.mark.parametrize(
    ("name", "excuse"), [("target", "the target of a loss"), ("mask", "a mask")]
)
def test_a_target_or_a_mask_is_excused_and_listed(name, excuse, tmp_path):
    report = report_on(FORGETS_AN_ARGUMENT, tmp_path, name=name)
    assert report.verdict == "pass"
    assert f"{name} was not checked: it is taken for {excuse}." in report.notes


def test_a_parameter_that_is_only_called_a_mask_is_not_excused(tmp_path):
    assert report_on(HOLDS, tmp_path, name="mask").verdict == "inconclusive"


@pytest.mark.parametrize("name", ["weight_decay", "shrinkage"])
def test_weight_decay_is_told_by_what_it_does(name, tmp_path):
    decayed = """
class {cls}:
    def __init__(self, {name}=0.01):
        self.w, self.kept = np.ones(3), {name}
    def forward(self, x):
        self.x = x
        return x * self.w
    def backward(self, dy):
        self.dw = (dy * self.x).sum(0) + self.kept * self.w
        return dy * self.w
"""
    report = report_on(decayed, tmp_path, name=name)
    assert report.verdict == "pass"
    assert f"Checked with {name}=0, so as not to bend the gradient." in report.notes


@pytest.mark.parametrize(
    ("cost", "verdict"),
    [
        ("-np.sum(y * np.log(a) + (1 - y) * np.log(1 - a))", "pass"),
        ("np.sum((a - y) ** 2) / 2", "inconclusive"),
    ],
)
def test_a_cost_is_told_by_its_value(cost, verdict, tmp_path):
    network = FORGETS_THE_LAST_SLOPE + f"    def cost(self, a, y):\n        return {cost}\n"
    assert report_on(network, tmp_path).verdict == verdict
