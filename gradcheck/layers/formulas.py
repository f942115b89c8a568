"""What torch's and JAX's rules have in common."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gradcheck.model.layer import Array
from gradcheck.precise import OPERATIONS, Lifted, constant
from gradcheck.precise.rules.linalg import stacked
from gradcheck.precise.watch import unsupported

Rule: TypeAlias = Callable[..., Any]

TRIGONOMETRY = "sin cos tan sinh cosh tanh"
SAME_NAME = f"abs ceil exp exp2 expm1 floor log log1p sign sqrt {TRIGONOMETRY}"


def special(name: str) -> Rule:
    """A function of scipy.special, which need not be installed."""
    return OPERATIONS[f"scipy.special.{name}"]


def lifted(value: Any) -> Any:
    return value if isinstance(value, Lifted) else constant(np.asarray(value, float))


def writable(value: Any) -> Any:
    """A copy that can be assigned to, even of a scalar."""
    return OPERATIONS["numpy.array"](value) if isinstance(value, Lifted) else np.array(value)


def scaled_bessel(order: int) -> Rule:
    return lambda x: special(f"i{order}")(x) * np.exp(-abs(x))


def polygamma(order: Any, x: Any) -> Any:
    if np.any(order != 0):
        raise unsupported("polygamma")
    return special("digamma")(x)


def solve(a: Any, b: Any, left: bool) -> Any:
    """Solve ax = b, or else xa = b."""
    return np.linalg.solve(a, b) if left else np.linalg.solve(a.mT, b.mT).mT


def triangular_solve(a: Any, b: Any, lower: bool, left: bool, unit: bool) -> Any:
    """This reads only one triangle of a."""
    a = np.tril(a, -unit) if lower else np.triu(a, int(unit))
    return solve(a + np.eye(a.shape[-1]) if unit else a, b, left)


@stacked
def lu(a: Any) -> tuple[Any, Array, Array]:
    """LAPACK's packed factors, its row exchanges counted from zero, and their permutation."""
    a, order = a.copy(), np.arange(len(a))
    pivots = np.arange(min(a.shape))
    for k in range(len(pivots)):
        column = a.arithmetic.lower(a[k:, k])
        pivot = pivots[k] = k + int(np.argmax(abs(column.real) + abs(column.imag)))
        a[[k, pivot]], order[[k, pivot]] = a[[pivot, k]], order[[pivot, k]]
        if np.count_nonzero(a.data[k + 1 :, k]):
            a[k + 1 :, k] = a[k + 1 :, k] / a[k, k]
            a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
    return a, pivots, order


def combine_at(target: Any, places: Any, updates: Any, combine: np.ufunc | None) -> Any:
    """A copy of `target` with `updates` combined into these flat places, or else written there."""
    flat = writable(target).reshape(-1)
    if combine is None:
        flat[places] = updates
    else:
        combine.at(flat, places, updates)
    return flat.reshape(np.shape(target))


# The operations that both frameworks call by the same name.
ELEMENTWISE: dict[str, Rule] = {
    **{name: getattr(np, name) for name in SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in (*TRIGONOMETRY.split(), "tan2")},
    **{name: special(name) for name in ("digamma", "erf", "erfc")},
    "lgamma": special("gammaln"),
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "mul": np.multiply,
    "neg": np.negative,
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "complex": lambda real, imaginary: real + 1j * imaginary,
    "polygamma": polygamma,
}


def as_cast(x: Any, dtype: Any) -> Any:
    """A constant is rounded as the cast rounds it. What depends on an input never is."""
    if isinstance(x, Lifted) and not x.origin.varies:
        return constant(x.rounded().astype(dtype).astype(x.dtype))
    return x
