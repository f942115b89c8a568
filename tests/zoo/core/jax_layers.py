"""Layers written with `jax.custom_vjp` and `jax.custom_jvp`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gradcheck import floats, indices
from tests.zoo.case import Case, positional_spec


def with_backward(backward):
    """Give a function the custom rule `backward(dy, *inputs)`."""

    def decorate(forward):
        layer = jax.custom_vjp(forward)
        layer.defvjp(lambda *args: (forward(*args), args), lambda args, dy: backward(dy, *args))
        return layer

    return decorate


def on_host(function, x):
    """Run a NumPy function that keeps the shape and dtype of x."""
    result = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.pure_callback(lambda a: function(np.asarray(a)), result, x, vmap_method="sequential")


# Faulty layers


def xlogy_backward(dy, x, y):
    return jnp.where(x == 0, 0, dy * jnp.log(y)), dy * x / y


@with_backward(xlogy_backward)
def xlogy(x, y):
    return jnp.where(x == 0, 0, x * jnp.log(y))


def huber_norm_backward(dy, x):
    squared = jnp.sum(x * x, axis=-1)
    near, far = jnp.where(squared < 1, dy, 0), jnp.where(squared < 1, 0, dy)
    return ((near + far / jnp.sqrt(squared))[:, None] * x,)


@with_backward(huber_norm_backward)
def huber_norm(x):
    squared = jnp.sum(x * x, axis=-1)
    return jnp.where(squared < 1, squared / 2, jnp.sqrt(squared) - 0.5)


def dense_backward(dy, x, weight):
    block = min(16, len(x))
    count = len(x) // block

    def in_blocks(a):
        return a[: count * block].reshape(count, block, -1)

    def accumulate(total, pair):
        return total + pair[0].T @ pair[1], None

    dweight, _ = lax.scan(accumulate, jnp.zeros_like(weight), (in_blocks(x), in_blocks(dy)))
    return dy @ weight.T, dweight


@with_backward(dense_backward)
def dense(x, weight):
    return x @ weight


def smoothed_loss_backward(dy, logits, target):
    p = jax.nn.softmax(logits.astype(jnp.float32))
    wanted = jax.nn.one_hot(target, logits.shape[1], dtype=jnp.float32)
    return (dy[:, None] * (p - wanted)).astype(logits.dtype), None


@with_backward(smoothed_loss_backward)
def smoothed_loss(logits, target):
    log_p = jax.nn.log_softmax(logits.astype(jnp.float32))
    picked = jnp.take_along_axis(log_p, target[:, None], axis=1)[:, 0]
    return (-0.95 * picked - 0.05 * log_p.mean(axis=1)).astype(logits.dtype)


@jax.custom_jvp
def sinc(x):
    safe = jnp.where(x == 0, 1, x)
    return jnp.where(x == 0, 1, jnp.sin(safe) / safe)


@sinc.defjvp
def sinc_jvp(primals, tangents):
    (x,), (dx,) = primals, tangents
    y = sinc(x)
    return y, dx * ((jnp.cos(x) - y) / jnp.where(x == 0, 1, x))


def host_sort_backward(dy, x):
    return (dy[jnp.argsort(x)],)


@with_backward(host_sort_backward)
def host_sort(x):
    return on_host(np.sort, x)


# Correct layers


@jax.custom_jvp
def softplus(x):
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


@softplus.defjvp
def softplus_jvp(primals, tangents):
    (x,), (dx,) = primals, tangents
    return softplus(x), dx * jax.nn.sigmoid(x)


def rms_parts(x):
    x = x.astype(jnp.float32)
    rstd = lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-5)
    return x * rstd, rstd


def rms_norm_backward(dy, x, weight):
    unit, rstd = rms_parts(x)
    dy = dy.astype(jnp.float32)
    g = dy * weight
    dx = rstd * (g - unit * jnp.mean(g * unit, axis=-1, keepdims=True))
    return dx.astype(x.dtype), jnp.sum(dy * unit, axis=0).astype(weight.dtype)


@with_backward(rms_norm_backward)
def rms_norm(x, weight):
    return (rms_parts(x)[0] * weight).astype(x.dtype)


def recurrence_step(state, pair):
    state = pair[0] * state + pair[1]
    return state, state


def recurrence_adjoint_step(carry, pair):
    total = carry + pair[1]
    return pair[0] * total, total


def recurrence_backward(dy, decay, x):
    zero = jnp.zeros_like(x[0])
    _, dx = lax.scan(recurrence_adjoint_step, zero, (decay, dy), reverse=True)
    previous = jnp.concatenate([zero[None], recurrence(decay, x)[:-1]])
    return dx * previous, dx


@with_backward(recurrence_backward)
def recurrence(decay, x):
    return lax.scan(recurrence_step, jnp.zeros_like(x[0]), (decay, x))[1]


def host_logcumsumexp_backward(dy, x):
    seen = jnp.tril(jnp.ones((len(x), len(x)), dtype=bool))
    return (dy @ jax.nn.softmax(jnp.where(seen, x, -jnp.inf)),)


@with_backward(host_logcumsumexp_backward)
def host_logcumsumexp(x):
    return on_host(np.logaddexp.accumulate, x)


def shrink(x):
    return x * lax.rsqrt(x @ x)


def shrink_backward(dy, x):
    unit = shrink(x)
    return (dy - unit * (unit @ dy)) * lax.rsqrt(x @ x)


def keep(first, *_):
    return first


def unit_ball_backward(dy, x):
    return (lax.cond(x @ x > 1, shrink_backward, keep, dy, x),)


@with_backward(unit_ball_backward)
def unit_ball(x):
    return lax.cond(x @ x > 1, shrink, keep, x)


CASES = [
    Case(
        "jax_xlogy_zero",
        positional_spec(xlogy, "jax", {"x": floats("n"), "y": floats("n", min=0.1)}),
        "wrong",
        "The guard for x = 0 also wipes out the gradient log(y) there.",
        source="https://github.com/pytorch/pytorch/issues/80770",
    ),
    Case(
        "jax_huber_norm_origin",
        positional_spec(huber_norm, "jax", {"x": floats("rows n")}),
        "unstable",
        "The unused branch gives 0 / 0 for a row of zeros, where the layer is smooth.",
        source="https://github.com/jax-ml/jax/issues/347",
    ),
    Case(
        "jax_dense_tail_block",
        positional_spec(dense, "jax", {"x": floats("rows n"), "weight": floats("n m")}),
        "wrong",
        "Past 16 rows, the weight gradient leaves out the last partial block.",
        source="https://github.com/pytorch/pytorch/issues/153799",
    ),
    Case(
        "jax_smoothed_loss_bf16",
        positional_spec(
            smoothed_loss,
            "jax",
            {
                "logits": floats("tokens vocab", dtype="bfloat16"),
                "target": indices("tokens", below="vocab"),
            },
        ),
        "wrong",
        "The backward ignores the label smoothing of 0.05.",
    ),
    Case(
        "jax_sinc_f32_near_zero",
        positional_spec(sinc, "jax", {"x": floats("n", dtype="float32")}),
        "unstable",
        "cos(x) - sin(x) / x cancels near zero and is then divided by x.",
        source="https://github.com/jax-ml/jax/issues/40629",
    ),
    Case(
        "jax_sort_callback_permutation",
        positional_spec(host_sort, "jax", {"x": floats("n")}),
        "wrong",
        "The backward applies the permutation, not its inverse. The forward is a callback.",
    ),
    Case(
        "jax_softplus_f32",
        positional_spec(softplus, "jax", {"x": floats("n", dtype="float32")}),
        "pass",
        "The kinks of max and abs cancel at zero, where the gradient is exactly 1/2.",
        source="https://github.com/jax-ml/jax/issues/2107",
    ),
    Case(
        "jax_rms_norm_bf16",
        positional_spec(
            rms_norm,
            "jax",
            {"x": floats("rows n", dtype="bfloat16"), "weight": floats("n", -4, 4, "bfloat16")},
        ),
        "pass",
        "Computed in float32 and rounded once to bfloat16.",
        source="https://github.com/jax-ml/jax/pull/39821",
    ),
    Case(
        "jax_recurrence_scan",
        positional_spec(
            recurrence, "jax", {"decay": floats("steps d", -1, 1), "x": floats("steps d")}
        ),
        "pass",
        "A linear recurrence whose backward is a reversed scan.",
    ),
    Case(
        "jax_logcumsumexp_callback",
        positional_spec(host_logcumsumexp, "jax", {"x": floats("n")}),
        "pass",
        "The forward is a NumPy callback, and most Jacobian entries can underflow.",
    ),
    Case(
        "jax_unit_ball_cond",
        positional_spec(unit_ball, "jax", {"x": floats("n")}),
        "pass",
        "Both passes branch on the data, with a kink on the unit sphere.",
    ),
]
