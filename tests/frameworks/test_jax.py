"""JAX targets of every kind, with planted errors."""

import dataclasses
import functools

import numpy as np
import pytest

from gradcheck import UsageError, audit, check, floats, indices
from tests.frameworks.support import audited, checked

jax = pytest.importorskip("jax")
jnp = jax.numpy
X = {"x": floats("3")}


def custom(forward, backward, ruled=None):
    layer = jax.custom_vjp(lambda x: forward(x))
    layer.defvjp(lambda x: ((ruled or forward)(x), x), lambda x, dy: (backward(dy, x),))
    return layer


def sine(factor=1.0):
    return custom(jnp.sin, lambda dy, x: factor * dy * jnp.cos(x))


def test_the_report_points_at_the_backward():
    layer = sine()
    place = f"{__file__}:{layer.bwd.__code__.co_firstlineno}"
    assert checked(layer, inputs={"x": jnp.ones(1)}).location == place


@pytest.mark.parametrize(
    ("dtype", "slip"),
    [("float64", 1e-10), ("float32", 1e-4), ("float16", 0.02), ("bfloat16", 0.05)],
)
def test_the_allowance_follows_the_dtype(dtype, slip):
    inputs = {"x": floats("3", dtype=dtype)}
    report = audited(sine(), inputs=inputs)
    assert (report.verdict, report.method) == ("pass", "mpmath")
    assert audited(sine(1 + slip), inputs=inputs).verdict == "wrong"


def test_float64_needs_no_global_setting():
    from gradcheck.layers.jax.staging import enable_x64

    with enable_x64(False):
        assert audit(sine(), inputs=X, max_examples=5).sensitivity < 1e-10
        assert jnp.ones(1).dtype == np.float32


@pytest.mark.parametrize(("factor", "verdict"), [(2, "pass"), (2.001, "wrong")])
def test_custom_jvp(factor, verdict):
    square = jax.custom_jvp(lambda x: x * x)
    square.defjvps(lambda dx, y, x: factor * x * dx)
    assert audited(square, inputs=X).verdict == verdict


def test_a_misshapen_gradient_is_wrong():
    assert audited(custom(jnp.sin, lambda dy, x: dy[:2]), inputs=X).verdict == "wrong"


def test_a_backward_that_raises_is_an_error():
    assert audited(custom(jnp.sin, lambda dy, x: dy.missing), inputs=X).verdict == "error"


def test_a_rule_that_returns_another_output_is_wrong():
    layer = custom(jnp.sin, lambda dy, x: dy * jnp.cos(x), ruled=jnp.cos)
    assert "output differs" in audited(layer, inputs=X).reason


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Dense:
    weight: object
    bias: object

    def __call__(self, x):
        return x @ self.weight + jax.lax.stop_gradient(self.bias)


def test_pytrees_as_inputs_and_as_the_target():
    inputs = {"layers": [Dense(floats("3 2"), floats("2"))], "x": floats("3")}
    report = audited(lambda layers, x: {"y": layers[0](x)}, inputs=inputs, framework="jax")
    assert report.mismatch.input == "layers[0].bias"
    report = checked(Dense(jnp.ones((3, 2)), jnp.ones(2)), inputs={"x": jnp.ones(3)})
    assert report.mismatch.input == "self.bias"


def test_keys_and_static_arguments():
    @functools.partial(jax.jit, static_argnames="axes")
    def dropout(x, key, axes):
        return jnp.where(jax.random.bernoulli(key, 0.5, x.shape), x, 0).sum(axes)

    for key in (jax.random.key(0), jax.random.PRNGKey(0)):
        inputs = {"x": floats("3 4"), "key": key, "axes": (1,)}
        assert audit(dropout, inputs=inputs, max_examples=5).method == "mpmath"


def test_a_loop_of_data_dependent_length():
    def root(x):
        def step(y):
            return (y + x / y) / 2

        return jax.lax.while_loop(lambda y: (abs(y * y - x) > 1e-15 * x).any(), step, x + 1)

    layer = custom(root, lambda dy, x: dy / (2 * jnp.sqrt(x)))
    assert check(layer, inputs={"x": np.array([2.0, 7.0])}).method == "mpmath"


def test_indices_may_be_needed_as_values():
    inputs = {"x": floats("3"), "keep": indices("3", 2)}
    report = audited(
        lambda x, keep: x[keep > 0] ** 2, inputs=inputs, framework="jax", max_examples=4
    )
    assert (report.verdict, report.method) == ("pass", "mpmath")


@pytest.mark.parametrize(
    ("forward", "named"),
    [
        (lambda x: jax.pure_callback(np.sin, x, x), "pure_callback"),
        (lambda x: jnp.sin(x) if x[0] > 0 else -jnp.sin(-x), "cannot trace"),
        (lambda x: jnp.sin(jnp.nextafter(x, x)), "nextafter"),
    ],
)
def test_an_escape_falls_back_openly(forward, named):
    inputs = {"x": np.array([0.3, 1.0])}
    report = checked(custom(forward, lambda dy, x: dy * jnp.cos(x)), inputs=inputs)
    assert (report.verdict, report.method) == ("pass", "richardson")
    assert named in " ".join(report.notes)
    assert checked(custom(forward, lambda dy, x: 0 * dy), inputs=inputs).verdict == "wrong"


def test_a_reference_stands_in_for_a_kernel():
    kernel = custom(lambda x: jax.pure_callback(np.sin, x, x), lambda dy, x: dy * jnp.cos(x))
    assert audit(kernel, inputs=X, reference=jnp.sin, max_examples=5).method == "mpmath"
    assert "reference" in audited(kernel, inputs=X, reference=jnp.cos).reason


def test_few_shapes_are_compiled_and_some_are_long():
    shapes = set()
    audit(lambda x: shapes.add(x.shape) or 2 * x, inputs={"x": floats("n m")}, framework="jax")
    assert len([shape for shape in shapes if max(shape) < 100]) <= 10 and len(shapes) <= 20
    assert max(map(max, shapes)) > 64


def test_unsupported_arrays_are_refused_by_name():
    with pytest.raises(UsageError, match="float8_e5m2"):
        check(jnp.sin, inputs={"x": jnp.ones(2, jnp.float8_e5m2)})
    with pytest.raises(UsageError, match="device='nowhere'"):
        audit(jnp.sin, inputs=X, device="nowhere")
