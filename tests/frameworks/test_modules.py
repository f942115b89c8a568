"""The modules of equinox and flax, and JAX and torch layers in generated networks."""

import pytest

from gradcheck import GradientError, UsageError, floats
from gradcheck.verify import audit_in_networks
from tests.frameworks.support import audited

jax = pytest.importorskip("jax")
jnp = jax.numpy

X = {"x": floats("3", -2, 2)}
FEW = {"max_examples": 3, "widths": [2]}


def scaled_sine(slip=1.0):
    @jax.custom_vjp
    def sine(x, g):
        return jnp.sin(x) * g

    def backward(saved, dy):
        x, g = saved
        return dy * jnp.cos(x) * g, slip * (dy * jnp.sin(x)).reshape(-1, *g.shape).sum(0)

    sine.defvjp(lambda x, g: (sine(x, g), (x, g)), backward)
    return sine


def equinox_module(function, width=3):
    eqx = pytest.importorskip("equinox")

    class Inner(eqx.Module):
        g: jax.Array

    class Outer(eqx.Module):
        inner: Inner

        def __call__(self, x):
            return function(x, self.inner.g)

    return Outer(Inner(jnp.ones(width)))


def nnx_module(function, width=3):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)  # it lags behind JAX

    class Module(nnx.Module):
        def __init__(self):
            self.g = nnx.Param(jnp.ones(width))

        def __call__(self, x):
            return function(x, self.g[...])

    return Module()


def linen_module(function, width=3):
    linen = pytest.importorskip("flax.linen")

    class Module(linen.Module):
        @linen.compact
        def __call__(self, x):
            return function(x, self.param("g", linen.initializers.ones, width))

    return Module().bind({"params": {"g": jnp.ones(width)}})


def bare_pytree(function, width=3):
    @jax.tree_util.register_pytree_node_class
    class Module:
        __slots__ = ("g",)

        def __init__(self, g):
            self.g = g

        def tree_flatten(self):
            return [self.g], None

        @classmethod
        def tree_unflatten(cls, _, leaves):
            return cls(*leaves)

        def __call__(self, x):
            return function(x, self.g)

    return Module(jnp.ones(width))


@pytest.mark.parametrize("make", [equinox_module, nnx_module, linen_module, bare_pytree])
def test_a_module_needs_no_framework_and_its_parameters_are_checked(make):
    right, wrong = (audited(make(scaled_sine(slip)), inputs=X, max_examples=2) for slip in (1, -1))
    assert (right.verdict, right.method) == ("pass", "mpmath")
    assert wrong.verdict == "wrong"
    assert wrong.reason.startswith("dself")


def test_a_module_without_arrays_needs_no_framework():
    module = pytest.importorskip("equinox").nn.Lambda(lambda x: jnp.tanh(x))
    assert audited(module, inputs=X, max_examples=2).verdict == "pass"


def test_a_module_that_is_not_built_gets_the_remedy():
    with pytest.raises(UsageError, match=r"module\.bind"):
        audited(pytest.importorskip("flax.linen").Dense(2), inputs=X)
    with pytest.raises(UsageError, match="build it"):
        audited(pytest.importorskip("equinox").nn.Linear, inputs=X)


def test_a_jax_rule_in_networks():
    assert audit_in_networks(scaled_sine(), parameters={"g": "n"}, **FEW).method == "mpmath"
    with pytest.raises(GradientError, match="sine: dg is off by 1e-08"):
        audit_in_networks(scaled_sine(1 + 1e-8), parameters={"g": "n"}, **FEW)


def test_a_module_made_from_the_width_in_networks():
    with pytest.raises(GradientError, match=r"dself\.inner\.g"):
        audit_in_networks(lambda width: equinox_module(scaled_sine(-1), width), **FEW)


def test_a_plain_function_in_networks_needs_its_framework():
    def tanh(x):
        return jnp.tanh(x)

    assert audit_in_networks(tanh, framework="jax", **FEW).verdict == "pass"
    with pytest.raises(UsageError, match='framework="jax"'):
        audit_in_networks(tanh, **FEW)
    with pytest.raises(UsageError, match="forward alone"):
        audit_in_networks(scaled_sine(), tanh, **FEW)


def test_a_torch_mask_is_held_fixed_in_networks():
    dropout = pytest.importorskip("torch").nn.Dropout()
    assert audit_in_networks(dropout, max_examples=6).verdict == "pass"
