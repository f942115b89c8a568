"""Tensors to NumPy arrays and back, with their dtypes and strides."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradcheck.errors import UsageError
from gradcheck.layers.torch import private
from gradcheck.model.dtypes import float_dtype
from gradcheck.model.layer import Array


def to_array(tensor: Tensor) -> Array:
    """This shares the memory of a tensor on the CPU."""
    if tensor.dtype is torch.bfloat16:  # which torch does not hand to NumPy
        return tensor.detach().view(torch.int16).numpy(force=True).view(numpy_dtype(tensor.dtype))
    return tensor.numpy(force=True)


def to_tensor(array: Array) -> Tensor:
    """On the CPU. This shares the array's memory where torch can."""
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    if array.dtype.kind == "V":  # as NumPy sees bfloat16
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def strided_copy(tensor: Tensor, device: torch.device) -> Tensor:
    """Unlike `clone`, this keeps the gaps between entries."""
    if tensor.is_contiguous() or 0 in tensor.stride():
        return tensor.to(device, copy=True)
    shape, strides = tensor.shape, tensor.stride()
    return torch.empty_strided(shape, strides, dtype=tensor.dtype, device=device).copy_(tensor)


def is_inexact(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and (tensor.dtype.is_floating_point or tensor.is_complex())


def float_outputs(returned: Any) -> tuple[dict[int, Tensor], int]:
    """The float tensors that a forward returned, by their place from 1, and the count of places."""
    parts = [returned] if isinstance(returned, Tensor) else private.tree_leaves(returned)
    floats = {
        place: y
        for place, y in enumerate(parts, 1)
        if isinstance(y, Tensor) and is_inexact(require_dense(y, "The output"))
    }
    return floats, len(parts)


@functools.cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    return float_dtype(dtype)


def require_dense(tensor: Tensor, name: str) -> Tensor:
    if tensor.is_quantized:
        kind, remedy = "a quantised tensor", "Dequantise it"
    elif tensor.is_nested:
        kind, remedy = "a nested tensor", "Use its parts"
    elif tensor.layout is not torch.strided:
        kind, remedy = f"a tensor of layout {tensor.layout}", "Use its dense values"
    elif tensor.is_meta:
        kind, remedy = "a meta tensor", "Give it values"
    elif type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        kind, remedy = f"a {type(tensor).__name__}", "Use the plain tensor inside it"
    else:
        if is_inexact(tensor):
            numpy_dtype(tensor.dtype)  # refuses float8 and complex32
        return tensor
    raise UsageError(
        f"{name} is {kind}, which is not supported. {remedy}, and convert inside the forward."
    )
