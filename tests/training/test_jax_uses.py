"""JAX rules that keep state outside their residuals, or are told what is frozen."""

import pytest

from gradcheck import floats
from tests.frameworks.support import audited

jax = pytest.importorskip("jax")
X = {"x": floats("3", -3, 3)}


def sine(save, load):
    layer = jax.custom_vjp(lambda x: jax.numpy.sin(x))
    layer.defvjp(
        lambda x: (jax.numpy.sin(x), save(jax.numpy.cos(x))), lambda saved, dy: (dy * load(saved),)
    )
    return layer


def test_a_residual_that_all_calls_share_is_wrong():
    kept = []
    report = audited(sine(kept.append, lambda _: kept[-1]), inputs=X, max_examples=3)
    assert "after two forwards" in report.reason and "jax.vjp(layer, x_2)" in str(report)


def test_a_residual_that_is_used_up_is_an_error():
    kept = []
    report = audited(sine(kept.append, lambda _: kept.pop()), inputs=X, max_examples=3)
    assert report.verdict == "error" and "in a second backward" in report.reason


@pytest.mark.parametrize(("asks", "verdict"), [(1, "pass"), (0, "wrong")])
def test_a_rule_that_sees_what_is_frozen(asks, verdict):
    def forward(x, w):
        return x.value * w.value, (w.value, x.value if (x, w)[asks].perturbed else 0 * x.value)

    layer = jax.custom_vjp(lambda x, w: x * w)
    layer.defvjp(forward, lambda saved, dy: (dy * saved[0], dy * saved[1]), symbolic_zeros=True)
    assert audited(layer, inputs=X | {"w": X["x"]}, max_examples=3).verdict == verdict
