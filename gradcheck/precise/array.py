"""`Lifted`: an array that looks like NumPy's to the user's code, and computes by the table."""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gradcheck.layer import Array
from gradcheck.precise import bytecode
from gradcheck.precise.table import OPERATIONS, Rule, name_of
from gradcheck.precise.watch import active, leak, note_precision, unsupported

if TYPE_CHECKING:
    from gradcheck.precise.arithmetic import Arithmetic

FLOAT64 = np.dtype(np.float64)
WEAK = (float, int, bool, complex)  # Python's numbers take the dtype of the array beside them


@dataclass(slots=True)
class Origin:
    """Whether an array depends on a lifted input. Views share it, so a write shows in all."""

    varies: bool


class Lifted:
    """What arrays and scalars share. `rules.methods` adds the operators and ndarray's methods."""

    __slots__ = ("__weakref__", "arithmetic", "data", "dtype", "origin")
    __array_priority__ = 1000.0

    def __init__(
        self, data: Array, dtype: np.dtype[Any], arithmetic: "Arithmetic", origin: Origin
    ) -> None:
        self.data = data
        self.dtype = dtype  # nominal: what the native run would have here
        self.arithmetic = arithmetic
        self.origin = origin

    def like(self, data: Any, dtype: np.dtype[Any] | None = None) -> Any:
        """Wrap a result computed from this array's data. A bare element becomes a scalar."""
        if dtype is None:
            dtype = self.dtype
        if dtype is not FLOAT64 and self.origin.varies:
            note_precision(dtype)
        if type(data) is np.ndarray:
            return LiftedArray(data, dtype, self.arithmetic, self.origin)
        cell = np.empty((), self.data.dtype)
        cell[()] = data
        return LiftedScalar(cell, dtype, self.arithmetic, self.origin)

    def rounded(self) -> Array:
        """The native array that the user would see here. For display and for constants."""
        return self.arithmetic.lower(self).astype(self.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @shape.setter
    def shape(self, shape: tuple[int, ...]) -> None:
        self.data = self.data.reshape(shape, copy=False)

    @property
    def ndim(self) -> int:
        return self.data.ndim

    @property
    def size(self) -> int:
        return self.data.size

    def __getitem__(self, index: Any) -> Any:
        return self.like(self.data[index])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = name_of(ufunc)
        if name is None:
            return _on_constants(getattr(ufunc, method), ufunc.__name__, inputs, options)
        if method == "__call__" and not options:
            return OPERATIONS[name](*inputs)
        return call(f"numpy.ufunc.{method}", (ufunc, *inputs), options)

    def __array_function__(
        self, function: Rule, types: Any, args: Sequence[Any], options: dict[str, Any]
    ) -> Any:
        name = name_of(function)
        if name is None:
            return _on_constants(
                function, f"{function.__module__}.{function.__name__}", args, options
            )
        return call(name, args, options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.origin.varies:
            raise leak("a value was converted to a native array")
        values = np.asarray(self.rounded(), dtype)
        values.flags.writeable = bool(copy)  # a write would never reach this array
        return values

    def __float__(self) -> float:
        if self.origin.varies and not bytecode.is_formatting(sys._getframe(1)):
            raise leak("a value was converted to a native float")
        return float(self.rounded().item())

    def __complex__(self) -> complex:
        return complex(self.__array__().item())

    def __bool__(self) -> bool:
        return bool(OPERATIONS["numpy.not_equal"](self, 0))

    def __int__(self) -> int:
        return int(self.arithmetic.lower(OPERATIONS["numpy.trunc"](self)).item())

    def __repr__(self) -> str:
        return repr(self.rounded()[()])

    def __str__(self) -> str:
        return str(self.rounded())

    def __format__(self, spec: str) -> str:
        return format(self.rounded()[()], spec)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class LiftedArray(Lifted):
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Satisfies `isinstance(x, np.ndarray)`. Compiled code looks at the true type."""
        return np.ndarray

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return map(self.like, self.data)

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __setitem__(self, index: Any, value: Any) -> None:
        data = self.admit(value)
        # An object array would store an array of one element, in place of that element.
        self.data[index] = data.item() if data.size == 1 else data

    def admit(self, value: Any) -> Array:
        """The data of a value that is about to be written into this array."""
        value = operand(value)
        if not isinstance(value, Lifted):
            return self.arithmetic.encode(np.asarray(value, self.dtype))
        if value.dtype is not self.dtype and self.dtype.kind != "c":
            value = OPERATIONS["numpy.real"](value)
        data = self.arithmetic.adopt(value)
        if value.origin.varies:
            self.origin.varies = True
            if self.dtype is not FLOAT64:
                note_precision(self.dtype)
        return data


class LiftedScalar(Lifted):
    """Immutable, like NumPy's scalars."""

    __slots__ = ()
    __iter__ = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type  # type: ignore[no-any-return]

    def __hash__(self) -> int:
        return hash(self.rounded().item())

    def __round__(self, digits: int | None = None) -> Any:
        rounded = OPERATIONS["numpy.round"](self, digits or 0)
        return int(self.arithmetic.lower(rounded)) if digits is None else rounded

    def __floor__(self) -> int:
        return int(self.arithmetic.lower(OPERATIONS["numpy.floor"](self)))

    def __ceil__(self) -> int:
        return -math.floor(OPERATIONS["numpy.negative"](self))

    __trunc__ = Lifted.__int__


def constant(values: Any) -> Any:
    """A fresh array in the active arithmetic, which may go back to native until it is written."""
    arithmetic = active()
    if arithmetic is None:
        raise RuntimeError("constant() needs an active precise run")
    return arithmetic.constant(values)


def holds_lifted(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(holds_lifted, value))
    return isinstance(value, Lifted)


def operand(value: Any) -> Any:
    """A lifted or a native array, from whatever NumPy would take for one."""
    if isinstance(value, Lifted):
        return value
    if holds_lifted(value):
        return OPERATIONS["numpy.stack"](value)
    return np.asarray(value)


def unpack(*values: Any) -> tuple[Lifted, list[Array]]:
    """The data of these operands, and a model whose `like` wraps a result computed from it."""
    model: Lifted | None = None
    dtype: Any = None
    operands = []
    for value in values:
        if isinstance(value, Lifted):
            if model is None or not model.origin.varies:
                model = value
        elif type(value) not in WEAK:
            value = operand(value)
            if isinstance(value, Lifted) and (model is None or not model.origin.varies):
                model = value
        kind = type(value) if type(value) in WEAK else value.dtype
        if kind is not dtype:
            dtype = kind if dtype is None else _promote(dtype, kind)
        operands.append(value)
    if type(dtype) is type or dtype.kind in "biu":
        dtype = _promote(np.dtype(dtype), float)
    if model is None:
        model = constant(np.empty(0, dtype))
    arithmetic = model.arithmetic
    if dtype is not model.dtype:
        model = LiftedArray(model.data, dtype, arithmetic, model.origin)
    return model, [
        arithmetic.adopt(value)
        if isinstance(value, Lifted)
        else arithmetic.encode(np.asarray(value, dtype if type(value) in WEAK else None))
        for value in operands
    ]


def lifted(value: Any, beside: Any = None) -> Any:
    """The value as a lifted array. A native one joins the arithmetic of the array `beside` it."""
    value = operand(value)
    if isinstance(value, Lifted):
        return value
    return beside.arithmetic.constant(value) if isinstance(beside, Lifted) else constant(value)


def call(name: str, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """Apply a rule of the table. `out=` is handled here, and an unknown option is refused."""
    function = OPERATIONS[name]
    out = None if name == "numpy.ufunc.__call__" else options.pop("out", None)
    try:
        result = function(*args, **options)
    except TypeError:
        _require_signature(name, function, args, options)
        raise
    if out is None:
        return result
    out = out[0] if type(out) is tuple else out
    out[...] = result
    return out


def _require_signature(name: str, function: Rule, args: Any, options: dict[str, Any]) -> None:
    try:
        inspect.signature(function).bind(*args, **options)
    except TypeError as mismatch:
        raise unsupported(f"this call of {name} ({mismatch})") from None


@functools.lru_cache(maxsize=None, typed=True)
def _promote(*kinds: Any) -> Any:
    """Asked of an addition, since `np.result_type` does not know bfloat16's rules."""
    a, b = (kind(1) if type(kind) is type else np.ones(1, kind) for kind in kinds)
    return getattr(a + b, "dtype", type(a + b))


def _on_constants(
    function: Callable[..., Any], name: str, args: Sequence[Any], options: dict[str, Any]
) -> Any:
    """A function with no rule may still run natively, if no lifted input reaches it."""

    def native(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(native, value))
        if isinstance(value, Lifted) and value.origin.varies:
            raise unsupported(name)
        return value.__array__() if isinstance(value, Lifted) else value

    return function(*native(args), **{key: native(value) for key, value in options.items()})
