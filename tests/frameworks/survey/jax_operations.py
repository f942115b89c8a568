"""Built-in differentiable operations of JAX, each on its domain."""

import jax.numpy as jnp
from jax import lax, nn
from jax.scipy import linalg, special

from gradcheck import floats, indices, positive_definite
from tests.frameworks.survey.catalogue import (
    AXIS,
    FLAG,
    IMAGE,
    IMAGE_SIZES,
    MATRIX,
    POSITIVE,
    PROBABILITY,
    SMALL,
    SQUARE,
    UNIT,
    Catalogue,
    one_of,
)

OPERATIONS = Catalogue("jax")
add, each = OPERATIONS.add, OPERATIONS.each
DEFINITE = positive_definite("n n")
ROWS = indices("k", below="n")

# Entry by entry
each(jnp, "abs exp exp2 expm1 sin cos tan sinh cosh tanh arctan arcsinh square sinc", x=MATRIX)
each(jnp, "log log2 log1p sqrt cbrt reciprocal", x=POSITIVE)
each(jnp, "arcsin arccos arctanh", x=UNIT)
each(jnp, "arccosh", x=floats("n m", min=1.001))
each(jnp, "add multiply divide maximum minimum arctan2 hypot logaddexp", a=MATRIX, b=MATRIX)
each(jnp, "power", a=floats("n m", 1e-3, 10), b=floats("n m", -5, 5))
each(jnp, "remainder", a=MATRIX, b=floats("n m", min=0.5))
each(jnp, "clip", x=MATRIX, low=-1.0, high=2.0)
each(nn, "relu relu6 elu selu celu leaky_relu silu mish softplus soft_sign", x=MATRIX)
each(nn, "sigmoid log_sigmoid hard_tanh hard_swish squareplus", x=MATRIX)
each(nn, "gelu", x=MATRIX, approximate=FLAG)
each(special, "erf erfc ndtr log_ndtr", x=MATRIX)
each(special, "gammaln entr", x=POSITIVE)
each(special, "erfinv", x=UNIT)
each(special, "logit", x=PROBABILITY)
each(special, "xlogy", a=MATRIX, b=POSITIVE)
if hasattr(lax, "sinpi"):  # from JAX 0.12
    each(lax, "sinpi cospi tanpi asinpi acospi atanpi exp2m1 log2p1", x=floats("n m", -0.4, 0.4))
    each(special, "ndtri", x=PROBABILITY)
    each(lax, "atan2pi", a=MATRIX, b=MATRIX)
    each(lax, "fma fmuladd", a=MATRIX, b=MATRIX, c=MATRIX)

# Along axes
each(jnp, "sum mean max min var std cumsum sort median", x=MATRIX, axis=AXIS)
each(jnp, "prod cumprod", {"n": (1, 8), "m": (1, 8)}, x=MATRIX, axis=AXIS)
each(nn, "softmax log_softmax logsumexp standardize", x=MATRIX, axis=AXIS)
each(lax, "cummax cumlogsumexp", x=MATRIX, axis=one_of(0, 1), reverse=FLAG)
each(lax, "top_k", {"m": (2, None)}, x=MATRIX, k=2)
each(jnp.linalg, "norm", x=MATRIX, order=one_of(2, 1), axis=-1)

# Moving entries
each(jnp, "transpose tril flip diagonal trace", x=MATRIX)
each(jnp, "roll repeat tile", x=MATRIX, count=2)
each(jnp, "concatenate stack", parts=[MATRIX, MATRIX], axis=AXIS)
each(jnp, "pad", x=MATRIX, width=((1, 0), (1, 2)), mode=one_of("constant", "edge", "wrap"))
each(lax, "pad", x=MATRIX, value=floats(""), config=((1, 0, 1), (-1, 2, 0)))
each(jnp, "take", x=MATRIX, index=indices("k", below="n+1"), axis=0, out=None, mode="clip")
each(jnp, "take_along_axis", x=MATRIX, index=indices("n k", below="m"), axis=1)
add("at.add", lambda x, i, v: x.at[i].add(v), x=MATRIX, i=indices("k", "n+1"), v=floats("k m"))
add("at.set", lambda x, i, v: x.at[i].set(v), x=MATRIX, i=ROWS, v=floats("k m"))
add("at.max", lambda x, i, v: x.at[i].max(v), x=MATRIX, i=ROWS, v=floats("k m"))
each(lax, "dynamic_slice_in_dim", x=MATRIX, start=indices("", below="n+1"), size=1)
each(
    lax, "dynamic_update_slice_in_dim", x=MATRIX, row=floats("1 m"), start=indices("", "n"), axis=0
)

# Linear algebra
each(jnp, "matmul", a=floats("2 n m"), b=floats("m k"))
each(jnp, "outer convolve", a=floats("n"), b=floats("m"))
each(jnp, "einsum", equation=one_of("ij,ij->i", "ij,kj->ki"), a=MATRIX, b=MATRIX)
each(jnp.linalg, "det inv slogdet", {"n": (1, 4)}, a=SQUARE)
each(jnp.linalg, "cholesky eigvalsh", {"n": (1, 4)}, a=DEFINITE)
each(jnp.linalg, "solve", SMALL, a=SQUARE, b=MATRIX)
each(jnp.linalg, "svdvals", SMALL, a=MATRIX)
each(linalg, "solve_triangular", SMALL, a=DEFINITE, b=MATRIX, trans=one_of(0, 1), lower=FLAG)
each(jnp.fft, "rfft fft2", {"n": (1, 4), "m": (1, 9)}, x=MATRIX)
each(jnp.fft, "irfft", {"n": (1, 4), "m": (2, 9)}, x=floats("n m", dtype="complex128"))

# Layers and control flow
add(
    "lax.conv_general_dilated",
    lambda x, kernel, stride, spacing: lax.conv_general_dilated(
        x, kernel, stride, ((1, 0), (0, 1)), spacing, (1, 2), feature_group_count=2
    ),
    IMAGE_SIZES,
    x=floats("batch 2*c h w"),
    kernel=floats("4 c 2 2"),
    stride=one_of((1, 1), (2, 1)),
    spacing=one_of((1, 1), (1, 2)),
)
add(
    "lax.reduce_window",
    lambda x, pool: lax.reduce_window(x, *pool, (1, 1, 2, 3), (1, 1, 2, 1), "SAME"),
    IMAGE_SIZES,
    x=IMAGE,
    pool=one_of((0.0, lax.add), (-jnp.inf, lax.max), (jnp.inf, lax.min)),
)
HEADS = floats("1 n 2 m")
each(nn, "dot_product_attention", {"n": (1, 9), "m": (1, 4)}, q=HEADS, k=HEADS, v=HEADS)
add("lax.scan", lambda x: lax.scan(lambda h, row: (jnp.sin(h) + row,) * 2, x[0], x), x=UNIT)
add("lax.cond", lambda x: lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x), x=MATRIX)
add("lax.associative_scan", lambda x: lax.associative_scan(jnp.multiply, x), x=UNIT)
