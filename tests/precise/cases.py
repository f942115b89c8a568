"""Calls that show each rule of the table at work: names of rules, then expressions in `f`.

The variables are those of `variables`. Each expression is tried with each name as `f`.
"""

import numpy as np


def variables(rng, m, n, dtype):
    def normal(*shape):
        return rng.normal(size=shape).astype(dtype)

    def unit(*shape):
        return rng.uniform(0.1, 0.9, shape).astype(dtype)

    root = normal(n, n)
    return {
        "x": normal(m, n),
        "y": normal(m, n),
        "u": unit(m, n),
        "v": normal(n),
        "w": normal(n + 3),
        "s": unit(),
        "t": normal(2, m, n),
        "a": root + 2 * n * np.roll(np.eye(n, dtype=dtype), 1, 0),  # needs pivoting
        "spd": root @ root.T + np.eye(n, dtype=dtype),
    }


def after(array, write):
    """A copy of the array, after a call that works in place."""
    array = array.copy()
    write(array)
    return array


Z = "(x + 1j * y)"
AXES = ["f(t)", "f(t, 0)", "f(t, axis=-1)"]
REDUCING = [*AXES, "f(t, axis=(0, 2), keepdims=True)", "f([s, 2 * s, 0.25])"]
PADDINGS = "constant edge reflect symmetric wrap maximum minimum mean median linear_ramp"
MODES = ("full", "same", "valid")

NUMPY = {
    "add subtract multiply divide": [f"f({Z}, v)", f"f(2j, {Z})", "f(s, s + 1)", "f(x, x > 0)"],
    "add subtract multiply divide maximum minimum fmax fmin hypot arctan2 logaddexp logaddexp2 "
    "less less_equal greater greater_equal equal not_equal copysign floor_divide remainder fmod "
    "divmod heaviside logical_and logical_or logical_xor": [
        "f(x, y)",
        "f(v, 0.3)",
        "f(np.arange(1, n + 1), x)",
        "f(s, x)",
    ],
    "power float_power": ["f(u, y)", "f(x, 3)", "f(x, 2)", "f(u, -0.5)", "f(2, x)", "f(x, 0)"],
    "negative positive square reciprocal cbrt exp exp2 expm1 sin cos tan arctan sinh cosh tanh "
    "arcsinh absolute fabs sign floor ceil trunc fix rint round around modf signbit isnan isinf "
    "isfinite isposinf isneginf logical_not deg2rad radians rad2deg degrees real imag conjugate "
    "angle sinc i0 nan_to_num iscomplexobj isrealobj": ["f(3 * x)", "f(s)"],
    "sqrt log log2 log10 log1p arcsin arccos arctanh": ["f(u)", "f([s, s / 2])"],
    "arccosh": ["f(1 + u)"],
    "absolute sign real imag conjugate angle exp log sqrt tanh square sum mean var isfinite": [
        f"f({Z})"
    ],
    "vander": ["f(v)", "f(v, 3, True)"],
    "cumulative_sum cumulative_prod": ["f(v)", "f(x, axis=1)"],
    "ldexp": ["f(x, 3)"],
    "round": ["f(x, 1)"],
    "polyval": ["f(v, x)", "f([1, 2, 3], x)"],
    "nan_to_num": ["f(np.where(x > 0, x, np.nan), nan=2)", "f(np.where(x > 0, x, np.inf))"],
    "clip": ["f(x, -0.5, 0.5)", "f(x, None, v)", "f(0.1, s, 1)", "f(x, min=0)"],
    "isclose allclose array_equal": ["f(x, y)", "f(x, x.copy())"],
    "sum prod mean var std max min amax amin ptp median all any nansum nanprod nanmean nanvar "
    "nanstd nanmax nanmin average": REDUCING,
    "nansum nanmean nanmax max argmax sort": ["f(np.append(v, np.nan))"],
    "sum prod mean var": ["f(t, 1, where=np.arange(m)[:, None] < 2)", "f(x, dtype=float)"],
    "sum prod max min": ["f(x, 1, initial=0.5, where=y > 0)", "f(x[:0], 0, initial=2)"],
    "sum": ["after(v, lambda out: f(x, axis=0, out=out))"],
    "sum prod mean max median": ["f(s)"],
    "var std": ["f(x, 1, ddof=1)"],
    "average": ["f(x, 1, u[0])", "f(x, weights=u, returned=True)"],
    "argmax argmin cumsum cumprod sort argsort count_nonzero": AXES,
    "partition argpartition": ["f(w, 2)[2]"],
    "quantile percentile": ["f(x, 0.3)", "f(t, [0.2, 1], 1, keepdims=True)"],
    "cov corrcoef": ["f(x.T @ x + a)", "f(w, w * w)"],
    "searchsorted": ["f(np.sort(w), x)", "f([0, 1], s, 'right')"],
    "digitize": ["f(x, [-1, 0, 1])", "f(x, [1, 0, -1], True)"],
    "unique": ["f(x)", "f(np.tile(v, 2), True, True, True)"],
    "argwhere flatnonzero nonzero where": ["f(x * (y > 0))"],
    "ravel squeeze transpose matrix_transpose flip fliplr flipud rot90 diagonal diag diagflat tril "
    "triu trace unstack atleast_1d atleast_2d atleast_3d copy array asarray asanyarray shape ndim "
    "size asarray_chkfinite ascontiguousarray asfortranarray zeros_like ones_like result_type "
    "tril_indices_from triu_indices_from diff gradient trapezoid": ["f(x)"],
    "diag diagflat atleast_2d": ["f(v)"],
    "diag_indices_from": ["f(a)"],
    "array asarray": ["f([[s, 1], [2, v[0]]])", "f([x, y], dtype=np.float32)", "f(s)", "f(x, int)"],
    "array2string array_repr array_str": ["f(x) == f(x.copy())"],
    "shares_memory may_share_memory": ["f(x, x.T)", "f(x, x.copy())"],
    "astype": ["f(x, np.float32)", "f(3 * x, int)", "f(x, bool)", "f(x, complex)"],
    "empty_like": ["after(f(x), lambda out: out.fill(s))"],
    "zeros ones empty eye identity": ["after(f(n), lambda out: out.fill(s))"],
    "full": ["f((2, n), s)", "after(f(n, 2.0), lambda out: out.put(0, s))"],
    "full_like": ["f(x, 2)", "f(x, s)", "f(np.ones(2), s)", "f(x, 1, int, shape=3)"],
    "linspace": ["f(s, 2.0, 4)", "f(v, 2 * v, 3, endpoint=False)"],
    "array_split split hsplit vsplit dsplit": ["f(t, [1])"],
    "broadcast_to resize": ["f(v, (2, n))"],
    "delete expand_dims repeat roll rollaxis take tile": ["f(x, 1)"],
    "moveaxis swapaxes take delete repeat": ["f(t, 1, 2)"],
    "reshape": ["f(t, (2, -1))", "f(x, -1, order='F')"],
    "take_along_axis": ["f(x, np.argsort(y), 1)"],
    "column_stack concatenate dstack hstack stack vstack": ["f([x, y > 0, np.ones((m, n))])"],
    "block": ["f([[x, y], [v, v]])", "f([s, 1.0, v])"],
    "broadcast_arrays meshgrid append": ["f(v, np.arange(n))"],
    "insert": ["f(x, 1, v, 0)", "f(v, 0, 2)"],
    "where": ["f(x > 0, x, 0)", "f(x > 0, 1, v)", "f(s > 0.5, s, 0.0)", "f(x, 1, 2)"],
    "select": ["f([x > 1, x > 0], [x, y], 3)"],
    "choose": ["f((x > 0) * 1, [x, y])"],
    "piecewise": ["f(x, [x < 0, x > 1], [np.sin, 2, np.exp])"],
    "compress extract": ["f(v > 0, v)"],
    "copyto": ["after(x, lambda out: f(out, v, where=y > 0))"],
    "fill_diagonal": ["after(a, lambda out: f(out, s))", "after(a, lambda out: f(out, val=0))"],
    "put": ["after(x, lambda out: f(out, [0, 2], v[:2]))"],
    "put_along_axis": ["after(x, lambda out: f(out, y.argmax(1)[:, None], s, 1))"],
    "putmask place": ["after(x, lambda out: f(out, y > 0, v))"],
    "pad": [
        *(f"f(x, ((1, 2), (3, 0)), {mode!r})" for mode in PADDINGS.split()),
        "f(x, 1, constant_values=((1, 2), (3, -np.inf)))",
        "f(v, 2, constant_values=s)",
        "f(w, 2, 'mean', stat_length=2)",
        "f(w, 2, 'reflect', reflect_type='odd')",
    ],
    "matmul dot": ["f(x, a)", "f(v, v)", "f(t, v)", "f(v, t.mT)", "f(t, t.mT)", f"f({Z}, a)"],
    "matmul": ["f(x[:0], a)", "f(x[:, :0], a[:0])", "f(x > 0, a)"],
    "dot inner outer kron": ["f(s, x)", "f(x, v)", "f(v, v)"],
    "vdot vecdot inner kron": ["f(x, y)", f"f({Z}, {Z} + 1)"],
    "matvec": ["f(t, v)"],
    "vecmat": ["f(v, t.mT)"],
    "tensordot": ["f(t, x)", "f(x, a, 1)", "f(v, w, 0)", "f(t, x, ([2, 1], [1, 0]))", "f(x, y)"],
    "cross": ["f(w[:3], w[-3:])"],
    "einsum": [
        "f('ij,jk->ik', x, a)",
        "f('bij,bkj->kbi', t, t)",
        "f('...j,j', t, v)",
        "f('...i,...i->...', t, x[:1])",
        "f('ii', a)",
        "f('ii->i', a)",
        "f('ji', x)",
        "f('ij,k->', x, w)",
        "f('i,j,ij->j', np.ones(n), v, a, optimize=True)",
        "f(',ij->ij', s, x)",
        "f(x, [0, 1], v, [1], [0])",
    ],
    "convolve correlate": [
        f"f({pair}, {mode!r})" for pair in ("w, v", "v, w", "w, [1, 2]") for mode in MODES
    ],
    "correlate convolve": ["f(w * 2j, v + 1j * v[::-1], 'full')"],
    "diff": ["f(t, 2)", "f(x, axis=0, prepend=0, append=s)"],
    "gradient": ["f(w, s, edge_order=2)", "f(t, 0.5, axis=1)"],
    "trapezoid": ["f(x, v)", "f(x, dx=s, axis=0)"],
    "interp": [
        "f(x, np.sort(w), w * w)",
        "f(x, [-1, 0, 1], [3, 1, 2], 5, 6)",
        "f(0, [-1, 1], v[:2])",
    ],
    "bincount": ["f(np.arange(n) % 2, v, 3)", "f(np.arange(n), weights=v)"],
    "apply_along_axis": ["f(np.sum, 1, t)", "f(lambda line: np.outer(line, line), 1, t)"],
    "fromiter": ["f((2 * p for p in v), float)"],
    "ndenumerate": ["[value for _, value in f(x)]"],
}

UFUNC = {
    "__call__": [
        "after(x, lambda out: np.add(y, v, out=out, where=y > 0))",
        "after(x, lambda out: np.exp(y, out))",
        "np.multiply(x, y, dtype=float)",
        "np.vecdot(x, y, axis=0)",
    ],
    "reduce": [f"np.{name}.reduce(t, 1)" for name in ("add", "maximum", "logaddexp", "hypot")],
    "accumulate": [f"np.{name}.accumulate(t, 1)" for name in ("add", "minimum", "subtract")],
    "outer": ["np.subtract.outer(v, x)"],
    "reduceat": ["np.add.reduceat(w, [0, 3, 1])"],
    "at": [
        f"after(x, lambda out: np.{name}.at(out, [0, 1, 0], v))"
        for name in ("add", "subtract", "multiply", "maximum")
    ],
}

LINALG = {
    "inv det slogdet": ["f(a)", "f(np.stack([a, spd]))", "f(a + 1j * spd)"],
    "solve": ["f(a, v)", "f(a, t.mT)", "f(np.eye(n) * 2, v)"],
    "cholesky": ["f(spd)", "f(spd, upper=True)"],
    "eigh eigvalsh": ["f(spd)", "f(np.stack([spd, spd * spd]) + np.tri(n), 'U')"],
    "qr": ["f(x)", "f(x.T, 'complete')", "f(t, 'r')"],
    "svd": ["f(t, full_matrices=False)", "f(x, compute_uv=False)", "f(np.vstack([spd, v]))"],
    "svdvals pinv matrix_rank matrix_norm matrix_transpose diagonal trace": ["f(x)", "f(t)"],
    "lstsq": ["f(np.vstack([a, v]), w[: n + 1])", "f(a[1:], spd[1:])"],
    "matrix_power": ["f(a, 5)", "f(a, -2)", "f(a, 0)"],
    "norm": [
        *(f"f(v, {order})" for order in (None, 0, 1, 3, "np.inf", "-np.inf")),
        *(f"f(t, {order}, (1, 2), True)" for order in ("'fro'", "'nuc'", 1, -1, 2, "np.inf")),
        "f(t)",
        f"f({Z}, axis=1)",
    ],
    "vector_norm": ["f(t, axis=(0, 1), ord=1)"],
    "cross": ["f(w[:3], w[-3:])"],
    "matmul tensordot vecdot": ["f(a, spd)"],
    "multi_dot": ["f([x, a, v])"],
    "outer": ["f(v, w)"],
}

FFT = {
    "fft ifft rfft irfft": ["f(w)", "f(x, 12, 0, 'ortho')", "f(w, 3, norm='forward')"],
    "fft ifft irfft irfft2": [f"f({Z})"],
    "fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn": ["f(t)", "f(t, (3, 4), (0, 2))"],
    "fftshift ifftshift": ["f(x)"],
}

CASES = {
    "numpy": NUMPY,
    "numpy.ufunc": UFUNC,
    "numpy.linalg": LINALG,
    "numpy.fft": FFT,
    "numpy.lib.stride_tricks": {
        "sliding_window_view": ["f(t, (2, 2), (1, 2))"],
        "as_strided": ["f(w, (2, 2), (2 * w.itemsize, w.strides[0]))"],
    },
    "math": {
        "acos asin asinh atan atanh cbrt cos cosh degrees erf erfc exp exp2 expm1 fabs gamma "
        "isfinite isinf isnan lgamma log log10 log1p log2 radians sin sinh sqrt tan tanh": ["f(s)"],
        "acosh": ["f(1 + s)"],
        "atan2 copysign fmod hypot ldexp log pow": ["f(s, 3)"],
        "dist": ["f(v, x[0])"],
        "fsum": ["f(v)", "f(p * p for p in v)"],
    },
    "numpy.random": {"normal": ["np.random.seed(0) or f(x, u)", "np.random.seed(0) or f(0, s, 3)"]},
    "scipy.fft": FFT,
    "scipy.special": {
        "cbrt erf erfc exp2 expit expm1 exprel i0 i1 j0 j1 log_expit log_ndtr ndtr softplus": [
            "f(3 * x)"
        ],
        "digamma entr erfinv gamma gammaln log1p logit ndtri": ["f(u)"],
        "gamma gammaln digamma": ["f(-u)"],
        "betaln kl_div rel_entr xlog1py xlogy": ["f(u, s)"],
        "huber pseudo_huber": ["f(s, x)"],
        "logsumexp softmax log_softmax": ["f(t)", "f(t, axis=(0, 2))"],
        "logsumexp": ["f(x, 1, u, True)", "f([s, 2 * s])"],
    },
    "scipy.linalg": {
        "cholesky det eigvalsh expm inv norm pinv qr svd svdvals": ["f(spd)"],
        "solve": ["f(a, v)", "f(spd, x.T, assume_a='pos')"],
        "solve_triangular": ["f(spd, v)", "f(spd, x.T, 'T', True, True)"],
        "cho_factor": ["np.triu(f(spd)[0])"],
        "cho_solve": ["f((spd, True), v)", "f((spd, False), v)"],
    },
    "scipy.signal": {
        "convolve correlate fftconvolve convolve2d correlate2d": [
            f"f(np.tile(x, (2, 2)), y, {mode!r})" for mode in MODES
        ],
        "convolve2d correlate2d": ["f(x, y[:2, :2], 'same', 'wrap')", "f(y[:2, :2], x, 'valid')"],
    },
    "scipy.stats.norm": {
        name: [f"norm.{name}(x)", f"norm.{name}(x, v, scale=s)"]
        for name in ("cdf", "logcdf", "logpdf", "pdf", "sf")
    },
}

# What an ndarray offers beside the functions, and what only the substitutes make possible.
IDIOMS = [
    *(f"x {op} y, 2 {op} u, u {op} 2" for op in ("+", "-", "*", "/", "//", "%", "<", ">=", "!=")),
    "u ** y, 2 ** x, -x, +x, abs(x), divmod(x, u), x @ a, np.ones(m) @ x",
    "x.T, t.mT, x.real, x.imag, x.size, x.ndim, x.strides, x.itemsize, x.nbytes, len(x)",
    "x[0], x[0, 1], x[..., None], x[x > 0], x[[1, 0], [0, 0]], s[None], s[()], x.flat[1]",
    "list(x), list(x.flat), x.tolist(), s.item(), x.item(1), x.view(), x.flatten(), x.copy()",
    "x.sum(), x.mean(0), x.max(1), x.argmin(), x.std(), x.prod(), x.cumsum(1), x.clip(0, 1)",
    "x.reshape(n, m), x.transpose(1, 0), x.dot(v), x.conj(), x.round(1), x.any(), x.take([0, 1])",
    "after(x, lambda out: out.sort(0)), after(x, lambda out: out.__imul__(v))",
    "float(s), np.float32(s), np.float64(x), int(9 * s), bool(s), round(9 * s), round(s, 1)",
    "math.floor(v[0]), math.ceil(v[0]), math.trunc(float(v[0])), max(v), sum(v), sorted(v), s in v",
    "np.vectorize(math.erf)(x), np.vectorize(lambda p, q: p * q if p > 0 else q)(x, q=v)",
    "np.r_[v, w], np.r_[x, y], np.c_[x, x[:, 0]], np.r_[:3]",
    "x.sum(0, None, None, True), np.transpose(a=x), np.tile(A=x, reps=2), np.exp([s], dtype=float)",
    "np.dot(x, a, np.zeros_like(y)), np.clip(y, 0, 1, y), x.take([0], 0, np.zeros_like(u[:1]))",
    "np.exp(x, where=x > 0, out=np.zeros(x.shape, x.dtype)), np.concatenate([v], 0, v * 0)",
    "np.sum(v[:0]), v[:0] @ v[:0], np.sort(v[:0]), np.prod(v[:0]), np.exp(x.T).strides",
    "copy.copy(x), copy.deepcopy([x, s])",
]
