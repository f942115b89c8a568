"""Targets that declare no inputs, as the CLI, the plugin and the gate find them."""

import subprocess
import sys

import pytest

from gradcheck import UsageError, audit, floats
from gradcheck.layers.detect import is_framework_layer
from tests.frameworks.support import audited


def test_numpy_layers_import_no_framework():
    code = """
import sys, gradcheck
gradcheck.audit(lambda x: x, lambda dy, x: dy, inputs={"x": gradcheck.floats("n")}, max_examples=2)
assert not {"torch", "jax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_missing_extra_names_the_install_command(framework, monkeypatch):
    monkeypatch.setitem(sys.modules, framework, None)
    with pytest.raises(UsageError, match=rf'pip install "gradcheck\[{framework}\]"'):
        audit(lambda x: x, inputs={"x": floats("n")}, framework=framework)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_what_is_found(torch):
    jax = pytest.importorskip("jax")
    found = [torch.nn.Linear, torch.nn.ReLU(), jax.nn.relu, jax.custom_vjp(abs)]
    passed_over = [
        torch.nn.Module,
        torch.autograd.Function,
        torch.ones(2),
        torch.sin,
        torch,
        jax,
        3,
    ]
    assert all(map(is_framework_layer, found))
    assert not any(map(is_framework_layer, passed_over))


@pytest.mark.parametrize("transposes", [True, False])
def test_the_axes_of_a_function_are_told_apart(torch, transposes):
    class Dense(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight, bias=None):
            ctx.save_for_backward(x, weight)
            return x @ weight.T + bias

        @staticmethod
        def backward(ctx, dy):
            x, weight = ctx.saved_tensors
            return dy @ weight, (dy.T @ x, x.T @ dy)[not transposes], dy.sum(0)

    assert audited(Dense).verdict == ("pass" if transposes else "wrong")


def test_an_inferred_input_with_no_gradient_is_a_constant(torch):
    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(ctx, prediction, target):
            ctx.save_for_backward(prediction - target)
            return (prediction - target).square().sum()

        @staticmethod
        def backward(ctx, dy):
            return 2 * dy * ctx.saved_tensors[0], None

    report = audited(Loss)
    assert report.verdict == "pass"
    assert any("target was not checked" in note for note in report.notes)


def test_a_backward_that_wants_labels_is_given_labels(torch):
    class CrossEntropy(torch.autograd.Function):
        @staticmethod
        def forward(ctx, logits, labels):
            ctx.save_for_backward(logits, labels)
            return torch.nn.functional.cross_entropy(logits, labels, reduction="sum")

        @staticmethod
        def backward(ctx, dy):
            logits, labels = ctx.saved_tensors
            wanted = torch.nn.functional.one_hot(labels, logits.shape[1])
            return dy * (logits.softmax(1) - wanted), None

    assert audited(CrossEntropy).verdict == "pass"


def test_modules_are_built_and_fed(torch):
    class Fixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.dense = torch.nn.Linear(13, 2)

        def forward(self, x):
            return self.dense(x)

    for module in (torch.nn.Linear, Fixed, torch.nn.Conv2d(5, 2, 3)):
        assert audited(module, max_examples=5).verdict == "pass"


def test_a_layer_for_float32_alone_is_given_float32(torch):
    class Mix(torch.nn.Module):
        def forward(self, x):
            return x @ torch.ones(x.shape[-1], 2)

    assert audited(Mix, max_examples=5).verdict == "pass"


def test_a_layer_that_cannot_be_guessed_is_inconclusive(torch):
    class Needy(torch.nn.Module):
        def forward(self, x, plan):
            return plan.execute(x)

    report = audited(Needy)
    assert report.verdict == "inconclusive"
    assert any(note.startswith("Spec(Needy") for note in report.notes)


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (2, "wrong")])
def test_a_custom_vjp(factor, verdict):
    jax = pytest.importorskip("jax")

    @jax.custom_vjp
    def scale(x, weight):
        return x * weight

    scale.defvjp(
        lambda x, weight: (x * weight, jax.vjp(jax.numpy.multiply, x, weight)[1]),
        lambda backward, dy: backward(factor * dy),
    )
    assert audited(scale, max_examples=4).verdict == verdict
