"""A forward and a backward that take tensors, with no autograd between them, as NumPy code."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gradcheck.layers.binding import Code
from gradcheck.layers.torch.tensors import to_array, to_tensor
from gradcheck.precise import Unsupported
from gradcheck.precise.array import is_precise


def on_arrays(code: Code) -> Code:
    forward, backward = (
        replace(method, function=_on_arrays(method.function))
        for method in (code.forward, code.backward)
    )
    return replace(code, forward=forward, backward=backward)


def _on_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_precise([*args, *kwargs.values()]):
            raise Unsupported("it computes with tensors, outside autograd")
        args, kwargs = _converted((args, kwargs), np.ndarray, to_tensor)
        return _converted(function(*args, **kwargs), torch.Tensor, to_array)

    return call


def _converted(tree: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if type(tree) in (tuple, list):
        return type(tree)(_converted(item, kind, convert) for item in tree)
    if type(tree) is dict:
        return {key: _converted(item, kind, convert) for key, item in tree.items()}
    return convert(tree) if isinstance(tree, kind) else tree
