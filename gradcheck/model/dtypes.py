"""The floating-point types that layers work in."""

import functools
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import numpy as np

from gradcheck.errors import UsageError

__tracebackhide__ = True  # for pytest, a malformed declaration lies in the user's line

REAL = ("float64", "float32", "float16", "bfloat16")
COMPLEX = ("complex128", "complex64")


def float_dtype(dtype: Any) -> np.dtype[Any]:
    """The NumPy dtype for a name, or for the dtype of any array library."""
    name = getattr(dtype, "__name__", str(dtype)).rpartition(".")[2]
    name = {"float": "float64", "complex": "complex128"}.get(name, name)
    if name not in REAL + COMPLEX:
        raise UsageError(
            f"dtype {dtype!r} is not supported. Use one of {', '.join(REAL + COMPLEX)}."
        )
    if name == "bfloat16":
        try:
            import_module("ml_dtypes")  # teaches NumPy the name
        except ImportError:
            raise UsageError("NumPy has no bfloat16. Run: pip install ml_dtypes") from None
    return np.dtype(name)


@functools.cache
def is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


@functools.cache
def limits(dtype: np.dtype[Any]) -> "np.finfo[Any]":
    if dtype.name == "bfloat16":
        return import_module("ml_dtypes").finfo(dtype)  # type: ignore[no-any-return]
    return np.finfo(dtype)


@functools.cache
def epsilon(dtype: np.dtype[Any]) -> float:
    return float(limits(dtype).eps)


def coarsest(dtypes: Iterable[np.dtype[Any] | None]) -> np.dtype[Any]:
    """The least precise of the real floating-point types among these, and float64."""
    real = (dtype for dtype in dtypes if dtype is not None and is_real(dtype))
    return max((np.dtype(float), *real), key=epsilon)


def is_float_array(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and is_real(dtype)


def is_complex(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind == "c"


def is_inexact(value: Any) -> bool:
    """Whether this is a real or complex array, native or lifted."""
    return is_float_array(value) or is_complex(value)


def is_array(value: Any) -> bool:
    """Whether torch or JAX should receive this as one of its own arrays."""
    numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biu"
    return numeric or (is_inexact(value) and not isinstance(value, np.generic))
