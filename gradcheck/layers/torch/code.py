"""The kinds of torch code: a function, an `autograd.Function`, a custom operator or a module."""

from typing import Any

from torch import nn
from torch.autograd import Function

from gradcheck.layers.binding import Code, Library
from gradcheck.layers.signature import Method
from gradcheck.layers.torch import private
from gradcheck.model.problem import Derivative

RULES = {"jvp": Derivative.FORWARD, "vmap": Derivative.VMAP}  # that a Function may define


def code_of(library: Library, original: Any) -> Code:
    owner = getattr(original, "__self__", original)  # Function.apply is bound to its class
    if _is_subclass(owner, Function):
        takes_ctx = owner.setup_context is Function.setup_context
        forward = Method("forward", owner.forward, takes_self=takes_ctx)
        backward = Method("backward", owner.backward, takes_self=True)
        rules = frozenset(
            kind
            for name, kind in RULES.items()
            if getattr(owner, name) is not getattr(Function, name)
        )
        return Code(library, owner.__name__, forward, backward, original=owner.apply, rules=rules)
    if _is_subclass(original, nn.Module):
        forward = Method("forward", original.forward, takes_self=True)
        return Code(
            library, original.__name__, forward, forward, original, original, has_modes=True
        )
    if isinstance(original, nn.Module):
        forward = Method.of(original.forward)
        return Code(
            library, type(original).__name__, forward, forward, original, original, has_modes=True
        )
    is_operator = isinstance(original, private.CustomOp)
    function, rule = private.custom_op_parts(original) if is_operator else (original, None)
    forward = Method.of(function)
    return Code(library, forward.name, forward, Method.of(rule or function), original=original)


def is_layer(obj: Any) -> bool:
    """Whether it is a Function or a module with a forward, or an operator with a backward."""
    kind: Any = obj if isinstance(obj, type) else type(obj)
    for base in (Function, nn.Module):
        if base in kind.__mro__:
            return bool(kind.forward is not base.forward)
    return isinstance(obj, private.CustomOp) and rule_of(obj) is not None


def rule_of(obj: Any) -> Any:
    """The hand-written backward of a Function or a custom operator, or None."""
    if isinstance(obj, private.CustomOp):
        return private.custom_op_parts(obj)[1]
    return getattr(obj, "backward", None)


def _is_subclass(obj: Any, base: type) -> bool:
    return isinstance(obj, type) and issubclass(obj, base)
