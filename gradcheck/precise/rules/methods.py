"""The operators, methods and attributes of an ndarray, given to `Lifted` from the table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gradcheck.precise.array import FLOAT64, Lifted, LiftedArray
from gradcheck.precise.table import OPERATIONS, Rule, call
from gradcheck.precise.watch import unsupported

BINARY = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "divmod": "divmod",
    "pow": "power",
    "matmul": "matmul",
}
COMPARISONS = {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute"}

# Methods that are the NumPy function of the same name, and those that only move elements.
FUNCTIONS = """
    all any argmax argmin argpartition argsort astype clip conj conjugate cumprod cumsum dot max
    mean min nonzero prod put round searchsorted std sum take trace var
"""
MOVES = "diagonal flatten ravel repeat reshape squeeze swapaxes transpose"
RAW_MEMORY = "__dlpack__ __reduce_ex__ byteswap dump dumps getfield resize setfield tobytes tofile"

NUMBERS = (Lifted, float, int, np.ndarray, np.generic, complex, list, tuple)


def _operator(name: str, reflected: bool = False) -> Rule:
    key = f"numpy.{name}"

    def operate(self: Lifted, other: Any) -> Any:
        if not isinstance(other, NUMBERS):
            return NotImplemented  # such as a library's own tensor, which knows what to do
        return OPERATIONS[key](other, self) if reflected else OPERATIONS[key](self, other)

    return operate


def _in_place(name: str) -> Rule:
    operate = _operator(name)

    def update(self: LiftedArray, other: Any) -> Any:
        result = operate(self, other)
        if result is NotImplemented:
            return result
        if result.shape != self.shape:
            raise ValueError(f"cannot store a result of shape {result.shape} in {self.shape}")
        self[...] = result
        return self

    return update


def _function(name: str) -> Rule:
    key = f"numpy.{'conjugate' if name == 'conj' else name}"
    return lambda *args, **options: call(key, args, options)


def _move(name: str) -> Rule:
    method = getattr(np.ndarray, name)

    def move(self: Lifted, *args: Any, **options: Any) -> Any:
        data = method(self.data, *args, **options)
        scalar = not isinstance(self, LiftedArray) and type(data) is np.ndarray
        return self.like(data.copy()[()] if scalar else data)

    return move


def _refusal(name: str) -> Rule:
    def refuse(*args: Any, **options: Any) -> Any:
        raise unsupported(f"ndarray.{name}")

    return refuse


def _rearranging(name: str) -> Rule:
    def rearrange(self: LiftedArray, *args: Any, **options: Any) -> None:
        self[...] = call(f"numpy.{name}", (self, *args), options)

    return rearrange


def _part(name: str) -> property:
    def assign(self: Any, value: Any) -> None:
        if self.dtype.kind != "c":
            self[...] = value
        else:
            self[...] = value + 1j * self.imag if name == "real" else self.real + 1j * value

    return property(_function(name), assign)


def _copy(self: Lifted, order: str = "C") -> Any:
    return OPERATIONS["numpy.astype"](self, self.dtype, order)


def _item(self: Lifted, *index: Any) -> Any:
    return self.like(self.data.item(*index), np.promote_types(self.dtype, FLOAT64))


def _tolist(self: Any) -> Any:
    return [_tolist(row) for row in self] if self.ndim else _item(self)


def _view(self: Lifted, dtype: Any = None, type: Any = None) -> Any:
    if type not in (None, np.ndarray) or dtype not in (None, np.ndarray, self.dtype):
        raise unsupported("a view as another type")
    return self.like(self.data.view())


def _strides(self: Lifted) -> tuple[int, ...]:
    return tuple(step // self.data.itemsize * self.dtype.itemsize for step in self.data.strides)


class _Flat:
    def __init__(self, array: Any) -> None:
        self.array = array

    def __len__(self) -> int:
        return int(self.array.size)

    def __iter__(self) -> Iterator[Any]:
        return map(self.array.like, self.array.data.flat)

    def __getitem__(self, index: Any) -> Any:
        return self.array.like(self.array.data.flat[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array.data.flat[index] = self.array.admit(value)[()]


SHARED: dict[str, Any] = {
    **{f"__{key}__": _operator(name) for key, name in (BINARY | COMPARISONS).items()},
    **{f"__r{key}__": _operator(name, reflected=True) for key, name in BINARY.items()},
    **{f"__{key}__": _function(name) for key, name in UNARY.items()},
    **{name: _function(name) for name in FUNCTIONS.split()},
    **{name: _move(name) for name in MOVES.split()},
    **{name: _refusal(name) for name in RAW_MEMORY.split()},
    "copy": _copy,
    "__copy__": lambda self: _copy(self, "K"),
    "__deepcopy__": lambda self, memo: _copy(self, "K"),
    "item": _item,
    "tolist": _tolist,
    "view": _view,
    "setflags": lambda self, *args, **options: self.data.setflags(*args, **options),
    "T": property(_move("transpose")),
    "mT": property(lambda self: self.swapaxes(-1, -2)),
    "real": _part("real"),
    "imag": _part("imag"),
    "flat": property(_Flat, lambda self, value: _Flat(self).__setitem__(slice(None), value)),
    "flags": property(lambda self: self.data.flags),
    "strides": property(_strides),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "ctypes": property(_refusal("ctypes")),
    "device": "cpu",
}
MUTATING: dict[str, Any] = {
    **{f"__i{key}__": _in_place(name) for key, name in BINARY.items() if key != "divmod"},
    **{name: _rearranging(name) for name in ("partition", "sort")},
    "fill": lambda self, value: self.__setitem__(..., value),
}

for _owner, _members in ((Lifted, SHARED), (LiftedArray, MUTATING)):
    for _name, _member in _members.items():
        setattr(_owner, _name, _member)
