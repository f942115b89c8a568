"""Built-in differentiable operations and modules of torch, each on its domain."""

import torch
import torch.nn.functional as F
from torch import fft, linalg, nn, special

from gradcheck import derived, floats, indices, positive_definite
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

OPERATIONS = Catalogue("torch")
add, each = OPERATIONS.add, OPERATIONS.each
DEFINITE = positive_definite("n n")
ROWS = indices("k", below="n")
PLACES = indices("n m", below="m")

# Entry by entry
each(torch, "abs neg exp exp2 expm1 sin cos tan sinh cosh tanh atan asinh square", x=MATRIX)
each(torch, "sigmoid erf erfc sinc deg2rad frac reciprocal nan_to_num", x=MATRIX)
each(torch, "log log2 log10 log1p sqrt rsqrt lgamma", x=POSITIVE)
each(torch, "asin acos atanh erfinv", x=UNIT)
each(torch, "acosh", x=floats("n m", min=1.001))
each(torch, "logit", x=PROBABILITY)
each(special, "ndtr log_ndtr", x=MATRIX)
each(special, "entr", x=POSITIVE)
each(torch, "i0", x=floats("n m", -30, 30))
each(torch, "add sub mul div maximum minimum fmax fmin atan2 hypot logaddexp", a=MATRIX, b=MATRIX)
each(torch, "pow", a=floats("n m", 1e-3, 10), b=floats("n m", -5, 5))
each(torch, "xlogy", a=MATRIX, b=POSITIVE)
each(torch, "fmod remainder", a=MATRIX, b=floats("n m", min=0.5))
each(torch, "lerp addcmul", a=MATRIX, b=MATRIX, c=MATRIX)
each(torch, "addcdiv", a=MATRIX, b=MATRIX, c=POSITIVE)
each(torch, "clamp", x=MATRIX, low=one_of(-1.0, None), high=2.0)
add("where", lambda a, b: torch.where(a > b, a * b, b * b), a=MATRIX, b=MATRIX)
each(F, "relu relu6 elu selu celu leaky_relu silu mish softplus softsign logsigmoid", x=MATRIX)
each(F, "hardtanh hardswish hardsigmoid tanhshrink softshrink hardshrink", x=MATRIX)
add("F.gelu", lambda x, how: F.gelu(x, approximate=how), x=MATRIX, how=one_of("none", "tanh"))
each(F, "glu", x=floats("n 2*m"))
each(F, "prelu", x=MATRIX, weight=floats("m"))
each(F, "dropout", x=MATRIX, p=0.3)

# Along axes
each(torch, "sum mean amax amin max min logsumexp median", x=MATRIX, dim=AXIS, keepdim=FLAG)
each(torch, "var std", {"n": (2, None), "m": (2, None)}, x=MATRIX, dim=AXIS)
each(torch, "prod cumprod", {"n": (1, 8), "m": (1, 8)}, x=MATRIX, dim=AXIS)
each(torch, "cumsum cummax cummin logcumsumexp softmax log_softmax", x=MATRIX, dim=AXIS)
each(torch, "sort", x=MATRIX, dim=AXIS, descending=FLAG)
each(torch, "topk kthvalue", {"m": (2, None)}, x=MATRIX, k=2)
each(torch, "quantile", x=MATRIX, q=0.3, dim=AXIS)
each(linalg, "vector_norm", x=MATRIX, ord=one_of(2, 1, 3, float("inf")), dim=AXIS)
each(F, "normalize", x=MATRIX)
each(F, "cosine_similarity pairwise_distance", a=MATRIX, b=MATRIX)
each(torch, "cdist", {"k": (1, 9), "n": (1, 9)}, a=MATRIX, b=floats("k m"))

# Moving entries
each(torch, "t tril triu diagonal flatten trace", x=MATRIX)
each(torch, "diag_embed", x=floats("n"))
each(torch, "flip", x=MATRIX, dims=one_of((1,), (1, 0)))
each(torch, "tile", x=MATRIX, repeats=(2, 1))
each(torch, "roll repeat_interleave", x=MATRIX, count=2, dim=AXIS)
each(torch, "cat stack", parts=[MATRIX, MATRIX], dim=AXIS)
each(torch, "chunk", x=MATRIX, count=2)
each(torch, "index_select", x=MATRIX, dim=0, index=ROWS)
each(torch, "gather", x=MATRIX, dim=1, index=PLACES)
each(torch, "scatter_add", x=MATRIX, dim=1, index=PLACES, source=MATRIX)
each(
    torch,
    "scatter_reduce",
    {"m": (1, 8)},
    x=MATRIX,
    dim=1,
    index=PLACES,
    source=MATRIX,
    how=one_of("sum", "mean", "amax", "prod"),
)
each(torch, "index_add", x=MATRIX, dim=0, index=ROWS, source=floats("k m"))
each(torch, "index_put", x=MATRIX, index=(ROWS,), values=floats("k m"), accumulate=True)
add("masked_fill", lambda x, mask: x.masked_fill(mask > 0, 2.0), x=MATRIX, mask=indices("n m", 2))
add("unfold", lambda x: x.unfold(1, 2, 1), {"m": (2, None)}, x=MATRIX)
each(F, "embedding", index=ROWS, table=MATRIX)
each(
    F,
    "pad",
    IMAGE_SIZES,
    x=IMAGE,
    pad=(1, 2, 0, 1),
    mode=one_of("constant", "reflect", "replicate", "circular"),
)
each(F, "unfold", IMAGE_SIZES, x=IMAGE, kernel=2)
each(F, "pixel_shuffle", IMAGE_SIZES, x=floats("batch 4*c h w"), factor=2)

# Linear algebra
each(torch, "matmul", a=MATRIX, b=floats("m k"))
each(torch, "bmm", a=floats("2 n m"), b=floats("2 m k"))
each(torch, "addmm", c=floats("k"), a=MATRIX, b=floats("m k"))
each(torch, "mv", a=MATRIX, v=floats("m"))
each(torch, "dot outer", a=floats("n"), b=floats("n"))
each(torch, "kron", SMALL, a=MATRIX, b=MATRIX)
each(torch, "einsum", equation=one_of("ij,ij->i", "ij,kj->ik"), a=MATRIX, b=MATRIX)
each(linalg, "cross", a=floats("n 3"), b=floats("n 3"))
each(linalg, "det inv slogdet", {"n": (1, 4)}, a=SQUARE)
each(linalg, "cholesky eigvalsh", {"n": (1, 4)}, a=DEFINITE)
each(linalg, "solve", SMALL, a=SQUARE, b=MATRIX)
each(linalg, "svdvals", SMALL, a=MATRIX)
each(linalg, "matrix_power", {"n": (1, 4)}, a=SQUARE, power=3)
add(
    "linalg.solve_triangular",
    lambda a, b, upper, unit: linalg.solve_triangular(a, b, upper=upper, unitriangular=unit),
    SMALL,
    a=DEFINITE,
    b=MATRIX,
    upper=FLAG,
    unit=FLAG,
)
each(fft, "rfft fft2", {"n": (1, 4), "m": (1, 9)}, x=MATRIX)
each(fft, "ifft irfft", {"n": (1, 4), "m": (2, 9)}, x=floats("n m", dtype="complex128"))

# Layers and losses
SLIDING = {"stride": one_of(1, 2), "padding": one_of(0, 1)}
each(F, "linear", x=MATRIX, weight=floats("k m"), bias=floats("k"))
each(F, "conv1d", {"w": (3, None)}, x=floats("2 c w"), kernel=floats("2 c 3"), bias=None, **SLIDING)
each(
    F,
    "conv2d",
    IMAGE_SIZES,
    x=floats("batch 2*c h w"),
    kernel=floats("4 c 2 2"),
    bias=floats("4"),
    **SLIDING,
    dilation=one_of(1, 2),
    groups=2,
)
each(
    F,
    "conv_transpose2d",
    IMAGE_SIZES,
    x=IMAGE,
    kernel=floats("c 2 2 3"),
    bias=floats("2"),
    **SLIDING,
)
each(F, "max_pool2d", IMAGE_SIZES, x=IMAGE, kernel=one_of(2, 3), **SLIDING, dilation=1, ceil=FLAG)
each(F, "avg_pool2d", IMAGE_SIZES, x=IMAGE, kernel=one_of(2, 3), **SLIDING, ceil=FLAG, pads=FLAG)
each(F, "adaptive_avg_pool2d adaptive_max_pool2d", IMAGE_SIZES, x=IMAGE, size=one_of(1, (2, 3)))
each(
    F,
    "interpolate",
    IMAGE_SIZES,
    x=IMAGE,
    size=(5, 8),
    scale=None,
    mode=one_of("nearest", "bilinear"),
)
LAST_AXIS = derived(lambda m: (m,))
each(F, "layer_norm", x=MATRIX, shape=LAST_AXIS, weight=floats("m"), bias=floats("m"))
each(F, "rms_norm", x=MATRIX, shape=LAST_AXIS, weight=floats("m"), eps=1e-6)
each(
    F,
    "group_norm",
    IMAGE_SIZES,
    x=floats("batch 2*c h w"),
    groups=2,
    weight=floats("2*c"),
    bias=floats("2*c"),
)
each(F, "instance_norm", IMAGE_SIZES, x=IMAGE)
HEADS = floats("1 2 n m")
add(
    "F.scaled_dot_product_attention",
    lambda q, k, v, causal: F.scaled_dot_product_attention(q, k, v, is_causal=causal),
    {"n": (1, 18), "m": (1, 4)},
    q=HEADS,
    k=HEADS,
    v=HEADS,
    causal=FLAG,
)
each(F, "mse_loss l1_loss smooth_l1_loss huber_loss", x=MATRIX, target=MATRIX)
each(F, "cross_entropy nll_loss", x=MATRIX, target=indices("n", below="m"))
each(F, "binary_cross_entropy", x=PROBABILITY, target=PROBABILITY)
each(F, "binary_cross_entropy_with_logits kl_div", x=MATRIX, target=PROBABILITY)

MODULES = Catalogue("torch")
SEQUENCE, LENGTHS = floats("steps batch 4"), {"steps": (1, 5), "batch": (1, 3)}
MODULES.add("nn.Linear", nn.Linear(3, 2), x=floats("batch 3"))
MODULES.add("nn.Conv2d", nn.Conv2d(2, 3, 3, padding=1), IMAGE_SIZES | {"c": 2}, x=IMAGE)
MODULES.add("nn.BatchNorm2d", nn.BatchNorm2d(2), IMAGE_SIZES | {"c": 2}, x=IMAGE)
MODULES.add("nn.LayerNorm", nn.LayerNorm(4), x=floats("batch 4"))
MODULES.add(
    "nn.MultiheadAttention",
    nn.MultiheadAttention(4, 2),
    LENGTHS,
    query=SEQUENCE,
    key=SEQUENCE,
    value=SEQUENCE,
)
MODULES.add("nn.LSTM", nn.LSTM(4, 3), LENGTHS, x=SEQUENCE)
