"""The drop-in for JAX's checker, and the checks that it brought to `check`."""

import inspect

import pytest

from gradcheck import GradientError, check
from gradcheck.compat import check_grads
from tests.frameworks.support import checked

jax = pytest.importorskip("jax")
jnp = jax.numpy
peer = pytest.importorskip("jax.test_util").check_grads

X = jnp.array([0.5, -1.0])


def exponential(wrong_at):
    """Its derivative of this order is 1% too large."""
    if wrong_at == 0:
        return jnp.exp
    function = jax.custom_jvp(lambda x: jnp.exp(x))
    slope = exponential(wrong_at - 1) if wrong_at > 1 else lambda x: 1.01 * jnp.exp(x)
    function.defjvp(lambda x, dx: (function(*x), slope(*x) * dx[0]))
    return function


def test_the_signature_is_jaxs():
    def listed(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert listed(check_grads) == listed(peer)


@pytest.mark.parametrize(("mode", "order"), [("rev", 3), ("fwd", 2), ("lin", 2)])
def test_each_order_is_checked_when_asked(mode, order):
    assert check_grads(exponential(order), (X,), order - 1, [mode]) is None
    with pytest.raises(AssertionError, match="WRONG"):
        check_grads(exponential(order), (X,), order, [mode], rtol=0.5)


def test_pytrees_and_python_floats():
    def layer(tree, scale):
        return {"y": jnp.sin(tree["x"]) * exponential(1)(scale)}

    with pytest.raises(GradientError) as failure:
        check_grads(layer, ({"x": X}, 0.5), 1)
    assert failure.value.report.mismatch.input == "args[1]"


def test_forward_mode_alone_takes_a_loop_with_no_reverse_mode():
    def loop(x):
        return jax.lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] * x), (0, x))[1]

    check_grads(loop, (jnp.arange(1.0, 13.0),), 1, ["fwd"])
    with pytest.raises(ValueError, match="Reverse-mode"):
        check_grads(loop, (X,), 1, ["rev"])


def test_a_rule_must_return_the_functions_own_output():
    shifted = jax.custom_jvp(lambda x: 2 * x)
    shifted.defjvp(lambda x, dx: (2 * x[0] + 1, 2 * dx[0]))
    with pytest.raises(AssertionError, match="output differs"):
        check_grads(shifted, (X,), 1, ["fwd"])


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="modes"):
        check_grads(jnp.sin, (X,), 1, ["reverse"])


def test_vmap_holds_each_member_to_a_plain_call():
    double = jax.custom_batching.custom_vmap(lambda x: 2 * x)
    double.def_vmap(lambda size, is_batched, x: (2 * x[::-1], True))
    layer = jax.custom_vjp(lambda x: 2 * x)
    layer.defvjp(lambda x: (2 * x, None), lambda _, dy: (double(dy),))
    modes = checked(layer, inputs={"x": X}, vmap=True).modes
    assert modes == {"reverse": "pass", "vmap": "wrong", "batched gradients": "wrong"}
    assert len(check(jnp.sin, inputs={"x": X}, vmap=True, jvp=True).modes) == 5


def test_a_sparse_array_is_checked_by_its_stored_values():
    from jax.experimental import sparse

    inputs = {"x": sparse.BCOO.fromdense(jnp.eye(2))}
    assert check(lambda x: x @ X, inputs=inputs).gradients == ("x[0]",)
    assert checked(lambda x: exponential(1)(x.data), inputs=inputs).verdict == "wrong"
