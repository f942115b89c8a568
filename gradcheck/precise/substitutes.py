"""Substitutes for the names through which precision would leak, such as `np`, `exp` or `float`.

Each behaves as its original outside a precise run, so other threads are unaffected.
"""

import builtins
import functools
from types import ModuleType
from typing import Any

import numpy as np

from gradcheck.model.dtypes import is_real
from gradcheck.precise.array import Lifted, constant, holds_lifted, operand
from gradcheck.precise.rules.loops import vectorized
from gradcheck.precise.table import OPERATIONS, Rule, call, name_of, original
from gradcheck.precise.watch import RUN, is_user_code

PACKAGES = {"math", "numpy", "scipy"}
SCALAR_TYPES = (float, np.float64, np.float32, np.float16, np.complex128, np.complex64)

# Their results are often filled with lifted values later, so they are lifted from the start.
BUFFERS = {
    f"numpy.{name}"
    for name in (
        *("array", "copy", "diag", "eye", "identity", "pad", "tile"),
        *("empty", "full", "ones", "zeros", "empty_like", "full_like", "ones_like", "zeros_like"),
    )
}
CONSUMERS = {"math.fsum", "numpy.fromiter"}  # of an iterator, which hides its lifted items


def substitute(value: Any) -> Any:
    """What takes the place of this value in a precise run: itself, unless it can leak."""
    if isinstance(value, ModuleType):
        return _module(value) if value.__name__.partition(".")[0] in PACKAGES else value
    if any(value is scalar_type for scalar_type in SCALAR_TYPES):
        return _scalar_type(value)
    if value is np.r_ or value is np.c_:
        return _Joiner(value)
    if value is np.vectorize:
        return _Vectorize
    if type(value) is np.vectorize:
        twin = object.__new__(_Vectorize)
        vars(twin).update(vars(value))
        return twin
    if value is not None and value is original("scipy.stats.norm"):
        return _Distribution(value, "scipy.stats.norm")
    if callable(value) and _package(value) in PACKAGES and (name := name_of(value)):
        return _function(value, name)
    return value


def importer(
    name: str, namespace: Any = None, scope: Any = None, *args: Any, **options: Any
) -> Any:
    """Stands in for `__import__`, for the imports inside the user's functions."""
    module = _import(name, namespace, scope, *args, **options)
    local = RUN.get() and namespace and scope is not namespace
    return substitute(module) if local and is_user_code(namespace) else module


_import = builtins.__import__


def _package(function: Any) -> str:
    module = "numpy" if type(function) is np.ufunc else getattr(function, "__module__", None)
    return str(module).partition(".")[0]


class _Function:
    """Goes to the table where NumPy would not: for lists, `math` and most of SciPy."""

    def __init__(self, function: Rule, name: str) -> None:
        self._function, self._name = function, name

    def __call__(self, *args: Any, **options: Any) -> Any:
        if RUN.get() is None:
            return self._function(*args, **options)
        if self._name in CONSUMERS and args:
            args = (list(args[0]), *args[1:])
        if not (holds_lifted(args) or (options and holds_lifted(list(options.values())))):
            result = self._function(*args, **options)
            return _buffer(result) if self._name in BUFFERS else result
        if type(self._function) is np.ufunc and (options or len(args) > self._function.nin):
            # NumPy sorts out a ufunc's options, and then comes to the table by itself.
            return self._function(*map(_unlisted, args), **options)
        return call(self._name, args, options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._function

    def __hash__(self) -> int:
        return hash(self._function)

    def __deepcopy__(self, memo: Any) -> Rule:
        return self._function


_function = functools.cache(_Function)


class _Distribution:
    def __init__(self, distribution: Any, name: str) -> None:
        self._distribution, self._name = distribution, name

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._distribution(*args, **options)

    def __getattr__(self, name: str) -> Any:
        method, key = getattr(self._distribution, name), f"{self._name}.{name}"
        return _Function(method, key) if key in OPERATIONS else method


class _Joiner:
    def __init__(self, joiner: Any) -> None:
        self._joiner = joiner

    def __getitem__(self, parts: Any) -> Any:
        plain = type(parts) is tuple and not any(isinstance(part, str | slice) for part in parts)
        if not (plain and holds_lifted(parts)):
            return self._joiner[parts]
        arrays = [np.atleast_1d(operand(part)) for part in parts]
        return np.concatenate(arrays) if self._joiner is np.r_ else np.column_stack(arrays)


class _Vectorize(np.vectorize):
    def __call__(self, *args: Any, **options: Any) -> Any:
        if self.signature or self.excluded or not holds_lifted([*args, *options.values()]):
            return super().__call__(*args, **options)
        return vectorized(substitute(self.pyfunc), self.otypes, *args, **options)


def _unlisted(value: Any) -> Any:
    return operand(value) if holds_lifted(value) else value


def _buffer(array: Any) -> Any:
    inexact = type(array) is np.ndarray and (is_real(array.dtype) or array.dtype.kind == "c")
    return constant(array) if inexact else array


@functools.cache
def _module(module: ModuleType) -> ModuleType:
    def attribute(name: str) -> Any:
        value = vars(proxy)[name] = substitute(getattr(module, name))
        return value

    proxy = ModuleType(module.__name__)
    vars(proxy)["__getattr__"] = attribute
    return proxy


class _ScalarType(type):
    """Passes for its original as a dtype, in `isinstance` and in `==`."""

    original: type
    dtype: np.dtype[Any]

    def __call__(cls, *args: Any) -> Any:
        if not holds_lifted(args):
            return cls.original(*args)
        converted: Lifted = OPERATIONS["numpy.array"](*args, cls.dtype)
        return converted.reshape(())[()] if cls.original is float else converted[()]

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.original)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, cls.original)

    def __eq__(cls, other: object) -> bool:
        return other is cls or cls.original == other

    def __hash__(cls) -> int:
        return hash(cls.original)


@functools.cache
def _scalar_type(scalar: type) -> type:
    return _ScalarType(scalar.__name__, (scalar,), {"original": scalar, "dtype": np.dtype(scalar)})
