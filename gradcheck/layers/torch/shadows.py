"""One lifted array for each storage, so that views and writes in place need no rules."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor

from gradcheck.layers.torch.tensors import is_inexact, numpy_dtype, to_array
from gradcheck.model.vectors import widened
from gradcheck.precise import Lifted, constant
from gradcheck.precise.array import FLOAT64, LiftedArray, Origin
from gradcheck.precise.watch import note_precision, unsupported


class Shadows:
    """The arrays are real and nominally float64, so rules add no rounding of their own."""

    def __init__(self) -> None:
        self.memory: WeakKeyDictionary[Any, _Shadow] = WeakKeyDictionary()

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage() in self.memory

    def read(self, tensor: Tensor) -> Any:
        """Lifted for any float tensor, and native for integers and booleans."""
        if (shadow := self.memory.get(tensor.untyped_storage())) is None:
            values = to_array(tensor)
            if not is_inexact(tensor):
                return values
            if tensor.ndim and np.isnan(values).any():  # a lone NaN may be a literal
                raise unsupported("compiled code")
            return constant(widened(values))
        view = shadow.view(tensor)
        if tensor.is_complex():
            return view[..., 0] + view[..., 1] * (-1j if tensor.is_conj() else 1j)
        return -view if tensor.is_neg() else view

    def write(self, tensor: Tensor, value: Any) -> None:
        if not is_inexact(tensor):
            exact = value.astype(to_array(tensor).dtype) if isinstance(value, Lifted) else value
            tensor.copy_(torch.from_numpy(np.array(exact)))
            return
        if tensor.dtype is not torch.float64 and isinstance(value, Lifted) and value.origin.varies:
            note_precision(numpy_dtype(tensor.dtype))
        storage = tensor.untyped_storage()
        if storage not in self.memory:
            if _is_all_of(tensor, value):  # as for most results
                self.memory[storage] = _Shadow(_own_copy(value), tensor.dtype)
                return
            self.memory[storage] = _Shadow.of(tensor)
        view = self.memory[storage].view(tensor)
        if tensor.is_complex():
            view[..., 0] = np.real(value)
            view[..., 1] = -np.imag(value) if tensor.is_conj() else np.imag(value)
        else:
            view[...] = -value if tensor.is_neg() else value


class _Shadow(NamedTuple):
    whole: Any  # in row order, and in the shape of the tensor that filled the storage
    dtype: torch.dtype  # of the storage's real numbers

    @classmethod
    def of(cls, tensor: Tensor) -> "_Shadow":
        """What the whole storage of this tensor holds now."""
        whole = torch.empty(0, dtype=tensor.dtype.to_real(), device=tensor.device)
        return cls(constant(widened(to_array(whole.set_(tensor.untyped_storage())))), whole.dtype)

    def view(self, tensor: Tensor) -> Any:
        """A complex tensor gains a last axis for its two parts."""
        shape, offset, data = tuple(tensor.shape), int(tensor.storage_offset()), self.whole.data
        if tensor.dtype is self.dtype and tensor.is_contiguous():
            if shape == data.shape and not offset:
                return self.whole
            return self.whole.like(data.ravel()[offset : offset + tensor.numel()].reshape(shape))
        if tensor.dtype.to_real() is not self.dtype:
            raise unsupported("reading the bits of a float")
        if data.size * self.dtype.itemsize != tensor.untyped_storage().nbytes():
            raise unsupported("resizing a tensor in place")
        strides = tensor.stride()
        if tensor.is_complex():
            shape, strides, offset = (*shape, 2), (*(2 * s for s in strides), 1), 2 * offset
        steps = [stride * data.itemsize for stride in strides]
        return self.whole.like(as_strided(data.ravel()[offset:], shape, steps))


def _is_all_of(tensor: Tensor, value: Any) -> bool:
    """Whether this value, in row order, is the whole storage of a real tensor."""
    is_real = isinstance(value, Lifted) and value.dtype.kind != "c" and not tensor.is_complex()
    is_whole = tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes()
    return is_real and is_whole and value.data.shape == tensor.shape and not tensor.is_neg()


def _own_copy(value: Lifted) -> Lifted:
    data = value.data.astype(value.arithmetic.storage, "C")
    return LiftedArray(data, FLOAT64, value.arithmetic, Origin(value.origin.varies))
