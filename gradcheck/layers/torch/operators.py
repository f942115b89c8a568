"""The private names by which a running Function leads to its class, or to its custom operator."""

import inspect
from collections.abc import Sequence
from typing import Any

from torch.utils import _pytree

from gradcheck.layers.torch import private


def is_generated(function: type) -> bool:
    """Whether torch made this Function, to hold the backward of a custom operator."""
    return function.__name__.startswith("GeneratedBackwardFor_")


def operator_of(function: Any) -> tuple[Any, Any, Any]:
    """Its operator, the user's function that names that, and its backward or None."""
    held = inspect.getclosurevars(function.forward).nonlocals
    if "orig_forward" in held:  # it takes lists of tensors
        held = inspect.getclosurevars(held["orig_forward"]).nonlocals
    if isinstance(info := held["info"], private.CustomOp):
        return info, *private.custom_op_parts(info)
    return held["op"], info._backward_fn, info._backward_fn


def arguments_of(args: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """Those of the operator, from those of its Function."""
    if hasattr(args[-1], "input_spec"):  # its lists of tensors were flattened
        args = _pytree.tree_unflatten(args[:-1], args[-1].input_spec)
    return args[:-1], args[-1].keyword_only_args
