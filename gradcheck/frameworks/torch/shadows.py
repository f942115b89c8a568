"""One lifted array for each storage, so that views and writes in place need no rules."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor

from gradcheck.frameworks.program import widened
from gradcheck.frameworks.torch.tensors import is_inexact, numpy_dtype, to_array
from gradcheck.precise import Lifted, constant
from gradcheck.precise.watch import note_precision, unsupported


class Shadows:
    """The arrays are flat, real and nominally float64, so rules add no rounding of their own."""

    def __init__(self) -> None:
        self.memory: WeakKeyDictionary[Any, tuple[Any, torch.dtype]] = WeakKeyDictionary()

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage() in self.memory

    def read(self, tensor: Tensor) -> Any:
        """Lifted for any float tensor, and native for integers and booleans."""
        if tensor not in self:
            values = to_array(tensor)
            return constant(widened(values)) if is_inexact(tensor) else values
        if not tensor.is_complex():
            return -self._view(tensor) if tensor.is_neg() else self._view(tensor)
        parts = self._view(tensor)
        return parts[..., 0] + parts[..., 1] * (-1j if tensor.is_conj() else 1j)

    def write(self, tensor: Tensor, value: Any) -> None:
        if not is_inexact(tensor):
            exact = value.astype(to_array(tensor).dtype) if isinstance(value, Lifted) else value
            tensor.copy_(torch.tensor(np.ascontiguousarray(exact)).reshape(np.shape(exact)))
            return
        if isinstance(value, Lifted) and value.origin.varies and tensor.dtype is not torch.float64:
            note_precision(numpy_dtype(tensor.dtype))
        if tensor not in self:
            self._allocate(tensor)
        view = self._view(tensor)
        if tensor.is_complex():
            view[..., 0] = np.real(value)
            view[..., 1] = -np.imag(value) if tensor.is_conj() else np.imag(value)
        else:
            view[...] = -value if tensor.is_neg() else value

    def _allocate(self, tensor: Tensor) -> None:
        storage, dtype = tensor.untyped_storage(), tensor.dtype.to_real()
        if tensor.nbytes == storage.nbytes() and tensor.is_contiguous():  # all is to be written
            values = np.zeros(storage.nbytes() // dtype.itemsize)
        else:
            whole = torch.empty(0, dtype=dtype, device=tensor.device).set_(storage)
            values = widened(to_array(whole))
        self.memory[storage] = constant(values), dtype

    def _view(self, tensor: Tensor) -> Any:
        """A complex tensor gains a last axis for its two parts."""
        flat, dtype = self.memory[tensor.untyped_storage()]
        if tensor.dtype.to_real() is not dtype:
            raise unsupported("reading the bits of a float")
        if len(flat) * dtype.itemsize != tensor.untyped_storage().nbytes():
            raise unsupported("resizing a tensor in place")
        shape, strides, offset = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        if tensor.is_complex():
            shape, strides, offset = (*shape, 2), (*(2 * s for s in strides), 1), 2 * offset
        elif tensor.is_contiguous():
            return flat.like(flat.data[offset : offset + tensor.numel()].reshape(shape))
        steps = [stride * flat.data.itemsize for stride in strides]
        return flat.like(as_strided(flat.data[offset:], shape, steps))
