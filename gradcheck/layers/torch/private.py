"""Every private name of torch that gradcheck uses. A new release of torch is checked here first."""

import functools
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from types import FunctionType
from typing import Any, TypeAlias

import torch
from torch._decomp import decomposition_table
from torch._library.custom_ops import CustomOpDef
from torch._ops import OpOverload
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from gradcheck.layers.source import names_used

Op: TypeAlias = OpOverload
CustomOp: TypeAlias = CustomOpDef

tree_leaves = _pytree.tree_leaves
tree_map_only = _pytree.tree_map_only
without_function_modes = torch._C.DisableTorchFunction
# torch's own test utilities forbid setting its flags, except within this.
unfrozen_flags = getattr(torch.backends, "__allow_nonbracketed_mutation")
with_function_modes = torch._C._EnableTorchFunction

# The getter and the setter of each back end that fuses operations, and has no public pair.
FUSING_BACK_ENDS: list[tuple[Callable[[], bool], Callable[[bool], None]]] = [
    (torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled),
    (torch._C._get_cudnn_enabled, torch._C._set_cudnn_enabled),
]


class DispatchMode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds


def has_compiled_anything() -> bool:
    return "torch._dynamo" in sys.modules


def mps_generator() -> torch.Generator:
    return torch.mps._get_default_mps_generator()


def apply_in_python() -> Any:
    """`Function.apply`. Where torch has it in C, a Python relay takes its place, for good."""
    function: Any = torch.autograd.Function
    if not isinstance(native := vars(function)["apply"], classmethod):

        def apply(cls: type, /, *args: Any, **kwargs: Any) -> Any:
            return native(cls, *args, **kwargs)

        function.apply = classmethod(apply)
    return function.apply


def asks_for_backward(node: Any) -> bool:
    """Whether a node's backward asks how it was started, as every reentrant checkpoint does."""
    function = getattr(node, "_forward_cls", None)
    return function is not None and "_is_checkpoint_valid" in names_used(function.backward)


def undispatched(function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
    """Call a Python function of torch, with function modes active for all but the call itself."""
    if redispatch := getattr(torch.overrides, "redispatch_function", None):
        return redispatch(function, types, tuple(args), kwargs)
    names = function.__globals__ | {"has_torch_function": lambda _: False}  # before torch 2.13
    return FunctionType(function.__code__, names, argdefs=function.__defaults__)(*args, **kwargs)


def out_arguments(op: OpOverload) -> tuple[str, ...]:
    return tuple(argument.name for argument in op._schema.arguments if argument.is_out)


def can_decompose(op: OpOverload) -> bool:
    return op._can_decompose()


def decompositions(op: OpOverload) -> Iterator[Callable[..., Any]]:
    """torch's own ways to build an operation from simpler ones. Each may give NotImplemented."""
    yield op.decompose
    if op in decomposition_table:
        yield decomposition_table[op]
    if op.has_kernel_for_dispatch_key(key := torch._C.DispatchKey.CompositeExplicitAutograd):
        yield functools.partial(op._op_dk, key)


def load_for(op: OpOverload) -> None:
    """A primitive's kernel imports dynamo, which fails for good while function modes are off."""
    if op.namespace == "prims":
        with with_function_modes():
            import_module("torch._dynamo")


def kernel_of(op: OpOverload, device: torch.device) -> Callable[..., Any]:
    """The user's function behind a custom operator, to be called without the dispatcher."""
    key = getattr(torch._C.DispatchKey, torch._C._dispatch_key_for_device(device.type))
    return functools.partial(op.redispatch, torch._C.DispatchKeySet(key))


@functools.cache
def solve_factors_transpose() -> bool:
    """Whether `solve` saves the factors of the transpose, as it did in early releases."""
    a = torch.tensor([[2.0, 1.0], [0.0, 2.0]], dtype=torch.float32, device="cpu")
    return bool(torch.ops.aten._linalg_solve_ex(a, a)[1][0, 1] == 0)


def custom_op_parts(op: CustomOpDef) -> tuple[Any, Any]:
    """Its forward, and its backward or None."""
    return op._init_fn, op._backward_fn
