"""The few kernels that an arithmetic supplies. Every rule of the table is built on them."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from gradcheck.model.layer import Array
from gradcheck.precise.array import FLOAT64, Lifted, LiftedArray, Origin, operand
from gradcheck.precise.table import Rule


class Arithmetic(ABC):
    """NumPy itself can move, add, negate and compare the data of any arithmetic."""

    name: ClassVar[str]
    storage: ClassVar[np.dtype[Any]]
    bits: int

    def lift(self, values: Any, direction: Any = None, step_bits: int = 0) -> Any:
        """A fresh array that holds `values + direction * 2**-step_bits`."""
        values = np.asarray(values)
        data = np.empty_like(values, self.storage)
        if direction is None:
            data[...] = self.encode(values)
        else:
            self.displace(data, values, np.asarray(direction), step_bits)
        return LiftedArray(data, _nominal(values), self, Origin(varies=True))

    def constant(self, values: Any) -> Any:
        """A fresh array that does not depend on any lifted input."""
        values = np.asarray(values)
        data = self.encode(values).astype(self.storage)
        return LiftedArray(data, _nominal(values), self, Origin(varies=False))

    def lower(self, x: Any) -> Array:
        """The value rounded to float64, or to complex128 if it is complex."""
        x = operand(x)
        dtype = np.dtype(complex) if x.dtype.kind == "c" else FLOAT64
        return np.array(x.arithmetic.round(x.data, dtype) if isinstance(x, Lifted) else x, dtype)

    def adopt(self, x: Lifted) -> Array:
        """The data of an array, which the user's code may have kept from another run."""
        if x.arithmetic is self or x.arithmetic == self:
            return x.data
        return self.encode(x.__array__())

    @abstractmethod
    def frozen(self, x: Lifted) -> Lifted:
        """The same values, with no slope."""

    def combine(self, ufunc: np.ufunc, operands: list[Array]) -> Any:
        """Add, subtract or negate, which NumPy can do on the data as it is."""
        return ufunc(*operands)

    @abstractmethod
    def encode(self, values: Array) -> Array:
        """Native values, exactly, in a form that the kernels take beside data."""

    @abstractmethod
    def number(self, value: float) -> Array:
        """A quick `encode` for a Python number."""

    @abstractmethod
    def displace(self, out: Array, values: Array, direction: Array, step_bits: int) -> None:
        """Fill `out` with the data for `lift`."""

    @abstractmethod
    def round(self, data: Array, dtype: np.dtype[Any] = FLOAT64) -> Array:
        """The nearest native values. This may be a view of the data."""

    @abstractmethod
    def ranks(self, data: Array) -> Array:
        """A native array that is ordered, and tied, exactly as the data is."""

    @abstractmethod
    def note_ties(self, exact: int, rounded: int) -> None:
        """Record how many compared pairs were equal, and how many were equal after `round`."""

    @abstractmethod
    def apply(self, name: str, operands: list[Array], dtype: np.dtype[Any]) -> Any:
        """An elementwise function of `smooth.FUNCTIONS`, for a result of this nominal dtype."""

    @abstractmethod
    def floor(self, data: Array) -> Any: ...

    @abstractmethod
    def sum(self, data: Array, axes: tuple[int, ...], keepdims: bool) -> Any: ...

    @abstractmethod
    def contract(self, function: Rule, operands: list[Array]) -> Any:
        """A NumPy function that adds up products, one factor from each operand, as matmul does."""


def _nominal(values: Array) -> np.dtype[Any]:
    return FLOAT64 if values.dtype.kind in "biu" else values.dtype
