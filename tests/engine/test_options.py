"""Every option of a Spec, under every convention and framework, is honoured or refused by name.

Each layer here is sin(x) * w, summed if it is a loss. Each option is given a value that must change
the result, so one that is dropped in silence fails its test.
"""

import dataclasses

import numpy as np
import pytest

from gradcheck import Call, Spec, Tensors, UsageError, audit, check, floats
from gradcheck.prepare import prepare
from tests.engine.layers import report_of

X = floats("batch 3", -2, 2)
W = floats("3", 1, 2)


def plain(slip):
    def backward(dy, x, w):
        return slip * dy * np.cos(x) * w, (dy * np.sin(x)).sum(0)

    return Spec(lambda x, w: np.sin(x) * w, backward, inputs={"x": X, "w": W})


def cached(slip):
    def backward(dout, cache):
        return plain(slip).backward(dout, *cache)

    return Spec(lambda x, w: (np.sin(x) * w.reshape(3), (x, w)), backward, inputs={"x": X, "w": W})


def with_parameters(slip):
    class Layer:
        def __init__(self):
            self.w = np.ones(3)

        def forward(self, x):
            self.x = x
            return np.sin(x) * self.w

        def backward(self, dy):
            dx, self.dw = plain(slip).backward(dy, self.x, self.w)
            return dx

    return Spec(Layer, inputs={"x": X})


def loss_with_gradients(slip):
    def loss(x, w):
        value, (dx, dw) = (np.sin(x) * w).sum(), plain(slip).backward(1, x, w)
        return value, dx, dw

    return Spec(loss, inputs={"x": X, "w": W})


class Value:
    def __init__(self, data, backward=None):
        self.data, self.grad, self.backward = data, None, backward


def tensor_class(slip):
    def operation(x, w):
        def backward(dy):
            x.grad, w.grad = plain(slip).backward(dy, x.data, w.data)

        return Value(np.sin(x.data) * w.data, backward)

    return Spec(operation, inputs={"x": X, "w": W}, tensors=Tensors(Value))


def torch_function(slip):
    pytest.importorskip("torch")

    def forward(x, w):
        return (x + (slip - 1) * (x - x.detach())).sin() * w

    return Spec(forward, inputs={"x": X, "w": W}, framework="torch")


def torch_module(slip):
    torch = pytest.importorskip("torch")

    class Module(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.w = torch.nn.Parameter(torch.ones(3))

        def forward(self, x):
            return torch_function(slip).forward(x, self.w)

    return Spec(Module, inputs={"x": X})


def jax_function(slip):
    jax = pytest.importorskip("jax")

    def forward(x, w):
        return jax.numpy.sin(x + (slip - 1) * (x - jax.lax.stop_gradient(x))) * w

    return Spec(forward, inputs={"x": X, "w": W}, framework="jax")


def inferred(convention):
    """The same layer, with only its first input declared."""

    def make(slip):
        return dataclasses.replace(convention(slip), inputs={"x": X})

    make.__name__ = f"inferred_{convention.__name__}"
    return make


NUMPY = [plain, cached, with_parameters, loss_with_gradients, tensor_class, inferred(cached)]
AUTODIFF = [
    torch_function,
    torch_module,
    jax_function,
    inferred(torch_function),
    inferred(jax_function),
]


def run(make, slip=1, **options):
    return report_of(audit, make(slip), max_examples=4, **options)


def refuses(make, option, value):
    with pytest.raises(UsageError, match=option):
        run(make, **{option: value})
    return True


def inputs(make):
    spec = make(2)
    narrow = {**spec.inputs, "x": floats("batch 3", 0.25, 0.5)}
    x = run(make, 2, inputs=narrow).counterexample.inputs["x"]
    return x.min() >= 0.25 and x.max() <= 0.5


def calls(make):
    point = {"x": np.full((2, 3), 0.25)}
    if make not in (with_parameters, torch_module):
        point["w"] = np.ones(3)
    return refuses(make, "calls", [point]) and (
        run(make, 2, inputs={}, calls=[Call(point)]).verdict == "wrong"
    )


def sizes(make):
    return len(run(make, 2, sizes={"batch": 5}).counterexample.inputs["x"]) == 5


def wrt(make):
    verdicts = [run(make, 2, wrt=[name]).verdict for name in "xw"]
    return verdicts == ["wrong", "pass"] and refuses(make, "wrt", ["nothing"])


def rtol(make):
    return [run(make, 1 + 1e-5, rtol=rtol).verdict for rtol in (0, 1e-3)] == ["wrong", "pass"]


def framework(make):
    return refuses(make, "framework", "tensorflow")


def scaled(make, factor, shift=0):
    def forward(x, w):
        sine = getattr(x, "sin", None) or (lambda: x.__array_namespace__().sin(x))
        y = factor * (np.sin(x) if make in NUMPY else sine()) * w + shift
        return y.sum() if make is loss_with_gradients else y

    return forward


def reference(make):
    same, other = (run(make, reference=scaled(make, factor)) for factor in (1, 2))
    return same.verdict == "pass" and "differs from the reference" in other.reason


def surrogate(make):
    verdicts = [run(make, surrogate=scaled(make, factor, shift=1)).verdict for factor in (1, 2)]
    return verdicts == ["pass", "wrong"]


def device(make):
    return run(make, device="cpu").verdict == "pass" and refuses(make, "device", "nonsense")


def autocast(make):
    if "torch" not in make.__name__:
        return refuses(make, "autocast", "bfloat16")
    x = run(make, 2, autocast="bfloat16").counterexample.inputs["x"]
    return x.dtype == np.float32 and refuses(make, "autocast", "int8")


def order(make):
    if make in NUMPY:
        return refuses(make, "order", 2)
    return any("second order" in mode for mode in run(make, order=2).modes)


def double_backward(make):
    def wrong(ddx, dy, x, w):
        return 0 * dy, 0 * x, 0 * w

    if make is not plain:
        return refuses(make, "double_backward", wrong)
    return run(make, double_backward=wrong).modes == {"reverse": "pass", "second order": "wrong"}


def jvp(make):
    def wrong(dx, x, w):
        return 0 * x

    if make is plain:
        return run(make, jvp=wrong).modes["forward"] == "wrong" and refuses(make, "jvp", True)
    if make in NUMPY:
        return refuses(make, "jvp", wrong) and refuses(make, "jvp", True)
    return any("forward" in m for m in run(make, jvp=True).modes) and refuses(make, "jvp", wrong)


def derivatives_under(make, **options):
    """Read from the problems, as tests/compat runs each of these modes."""
    return {problem.mode.derivative for problem in prepare(dataclasses.replace(make(1), **options))}


def vmap(make):
    if make in NUMPY:
        return refuses(make, "vmap", True)
    return derivatives_under(make, vmap=True) >= {"vmap", "batched gradients"}


def derivatives(make):
    if make in NUMPY:
        return refuses(make, "derivatives", ["forward"])
    is_alone = derivatives_under(make, derivatives=["forward"]) == {"forward"}
    return is_alone and refuses(make, "derivatives", ["sideways"])


def cost(make):
    """None of these is a network. test_styles.py has one, whose cost is honoured."""
    return refuses(make, "cost", lambda output, target: output.sum())


def assume(make):
    if make in AUTODIFF:
        return refuses(make, "assume", "mean over rows")
    honoured = run(make, assume="mean over rows").verdict == "wrong"  # dw is a sum
    return honoured and refuses(make, "assume", "magic") and refuses(make, "assume", "takes output")


def tensors(make):
    if make is tensor_class:
        return run(make, tensors=Tensors(Value, grad=lambda t: 2 * t.grad)).verdict == "wrong"
    if make is loss_with_gradients:  # which is then given tensors, and cannot take their sine
        return run(make, tensors=Tensors(Value)).verdict == "inconclusive"
    return refuses(make, "tensors", Tensors(Value))


def name(make):
    return run(make, name="mine").name == "mine"


@pytest.mark.parametrize("make", NUMPY + AUTODIFF, ids=lambda make: make.__name__)
@pytest.mark.parametrize("option", [f.name for f in dataclasses.fields(Spec) if f.kw_only])
def test_an_option_is_honoured_or_refused(option, make):
    assert globals()[option](make)


@pytest.mark.parametrize("make", NUMPY + AUTODIFF, ids=lambda make: make.__name__)
def test_each_layer_is_right_until_it_slips(make):
    assert [run(make, slip).verdict for slip in (1, 2)] == ["pass", "wrong"]


def test_sizes_are_refused_for_given_arrays():
    with pytest.raises(UsageError, match="sizes names 'n'"):
        check(lambda x: x, lambda dy, x: dy, inputs={"x": np.ones(2)}, sizes={"n": 3})
