"""`Lifted`: an array that looks like NumPy's to the user's code, and computes by the table."""

import functools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gradcheck.model.layer import Array
from gradcheck.precise import bytecode
from gradcheck.precise.table import OPERATIONS, Rule, call, name_of
from gradcheck.precise.watch import (
    active,
    is_stop_honoured,
    leak,
    note_precision,
    note_replaced,
    note_result,
    unsupported,
)

if TYPE_CHECKING:
    from gradcheck.precise.arithmetic import Arithmetic

FLOAT64 = np.dtype(np.float64)
NATIVE = (np.ndarray, np.float64)
REAL_NUMBERS = (float, int, bool)
WEAK = (*REAL_NUMBERS, complex)  # Python's numbers take the dtype of the array beside them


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
        note_result(data)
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
        if options and self.origin.varies and bytecode.is_updating(sys._getframe(1), inputs[0]):
            # In `a += x` a native `a` cannot hold the sum, but a lifted array can take its place.
            result = ufunc(*inputs, **options | {"out": self.arithmetic.constant(inputs[0])})
            note_replaced(inputs[0])
            return result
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
            name = f"{function.__module__}.{function.__name__}"
            return _on_constants(function, name, args, options)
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
        return self.dtype.type

    def __hash__(self) -> int:
        return hash(self.rounded().item())

    def __round__(self, digits: int | None = None) -> Any:
        rounded = OPERATIONS["numpy.round"](self, digits or 0)
        return int(self.arithmetic.lower(rounded)) if digits is None else rounded

    def __floor__(self) -> int:
        return int(self.arithmetic.lower(OPERATIONS["numpy.floor"](self)))

    def __ceil__(self) -> int:
        return int(self.arithmetic.lower(OPERATIONS["numpy.ceil"](self)))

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
    # Nearly every call has one or two operands that need no promotion.
    a, b = values[0], values[-1]
    if len(values) > 2:
        return _promoted(values)
    if isinstance(a, Lifted):
        if a is b:
            return a, [a.data] * len(values)
        if type(b) in REAL_NUMBERS:
            if a.dtype is FLOAT64:
                return a, [a.data, a.arithmetic.number(b)]
        elif isinstance(b, Lifted) and a.dtype is b.dtype and a.arithmetic is b.arithmetic:
            return a if a.origin.varies else b, [a.data, b.data]
        elif type(b) in NATIVE and b.dtype is a.dtype:
            return a, [a.data, a.arithmetic.encode(np.asarray(b))]
    elif type(a) in REAL_NUMBERS and isinstance(b, Lifted) and b.dtype is FLOAT64:
        return b, [b.arithmetic.number(a), b.data]
    return _promoted(values)


def _promoted(values: Sequence[Any]) -> tuple[Lifted, list[Array]]:
    operands = [x if type(x) in WEAK else operand(x) for x in values]
    kinds: list[Any] = [type(x) if type(x) in WEAK else x.dtype for x in operands]
    dtype, model = _result_dtype(*kinds), None
    for x in operands:
        if isinstance(x, Lifted) and (model is None or not model.origin.varies):
            model = x
    if model is None:
        return _promoted([constant(np.asarray(operands[0], dtype)), *operands[1:]])
    arithmetic = model.arithmetic
    return LiftedArray(model.data, dtype, arithmetic, model.origin), [
        arithmetic.adopt(x)
        if isinstance(x, Lifted)
        else arithmetic.encode(np.asarray(x, dtype) if type(x) in WEAK else x)
        for x in operands
    ]


def lifted(value: Any, beside: Any = None) -> Any:
    """The value as a lifted array. A native one joins the arithmetic of the array `beside` it."""
    value = operand(value)
    if isinstance(value, Lifted):
        return value
    return beside.arithmetic.constant(value) if isinstance(beside, Lifted) else constant(value)


@functools.lru_cache(maxsize=256, typed=True)
def _result_dtype(*kinds: Any) -> np.dtype[Any]:
    """Asked of an addition, since `np.result_type` does not know bfloat16's rules."""
    samples = [kind(1) if type(kind) is type else np.ones(1, kind) for kind in kinds]
    dtype = np.asarray(functools.reduce(operator.add, samples)).dtype
    return FLOAT64 if dtype.kind in "biu" else dtype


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


def is_precise(values: Iterable[Any]) -> bool:
    """Whether these are the values of a precise run."""
    return any(isinstance(value, Lifted) for value in values)


def stopped(value: Any, by_library: str = "", line: str = "") -> Any:
    """A value whose gradient the code stops. It keeps its slope, unless the stop is meant."""
    varies = isinstance(value, Lifted) and value.origin.varies
    return (
        value.arithmetic.frozen(value) if varies and is_stop_honoured(by_library, line) else value
    )
