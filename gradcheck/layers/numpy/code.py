"""Finding the forward and the backward in NumPy code, and the methods that set it up."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gradcheck.errors import UsageError
from gradcheck.layers import names
from gradcheck.layers.binding import Binding, Code, Library
from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.conventions import CONVENTIONS
from gradcheck.layers.numpy.formulas import Pairs
from gradcheck.layers.numpy.instance import build
from gradcheck.layers.numpy.layer import BoundLayer
from gradcheck.layers.numpy.methods import bound, derivative_methods, methods
from gradcheck.layers.numpy.plain import PlainLayer
from gradcheck.layers.signature import Method
from gradcheck.layers.source import is_stub, names_used, returned_names, source_of
from gradcheck.model.layer import Inputs, Layer


def _of_spec(forward: Any, backward: Any) -> Code:
    if backward is None and not inspect.isroutine(forward):
        if found := [*filter(None, [of_object(forward)]), *further_pairs(forward)]:
            return replace(found[0], siblings=tuple(code.backward.name for code in found[1:]))
        if inspect.isclass(forward) or not callable(forward):
            raise UsageError(
                f"{forward!r} is no layer: it lacks a pair of methods such as forward and "
                "backward. Pass the two as functions."
            )
    return of_functions(forward, backward)


def _layer(binding: Binding) -> Layer:
    return PlainLayer(binding) if binding.call is None else BoundLayer(binding, binding.call)


def _held(code: Code, given: Inputs) -> list[Any]:
    with suppress(Exception):  # it needs arguments, so its sizes are ours to choose
        return list(state.walk(build(code, given)).values())
    return []


LIBRARY = Library("numpy", _of_spec, _layer, _held, has_autodiff=False)


def of_functions(forward: Callable[..., Any], backward: Callable[..., Any] | None) -> Code:
    owner = getattr(forward, "__self__", None)
    if inspect.ismethod(forward) and getattr(backward or forward, "__self__", None) is owner:
        kind = owner if isinstance(owner, type) else type(owner)
        first, second = (bound(kind, f) for f in (forward, backward or forward))
        return _code(first, second, owner)
    return _code(Method.of(forward), Method.of(backward or forward))


def of_object(owner: Any) -> Code | None:
    """The pair of methods that makes a class or instance a layer, if it has one."""
    kind = owner if isinstance(owner, type) else type(owner)
    for convention in CONVENTIONS:
        forwards = [method for group in convention.forward for method in methods(kind, group)]
        if forwards and (backwards := methods(kind, convention.backward)):
            return _code(forwards[0], backwards[0], owner)
    forwards = methods(kind, names.FORWARD) + methods(kind, names.VALUE)
    alone = [m for m in forwards if loss_position(m) is not None or has_derivative_flag(m)]
    return _code(alone[0], alone[0], owner) if alone else None


def further_pairs(owner: Any, own: Pairs = ()) -> list[Code]:
    """The derivatives of a class or instance, besides the one that `of_object` finds.

    Those of a layer with a backward are its helpers, and are judged through it.
    """
    kind, main = owner if isinstance(owner, type) else type(owner), of_object(owner)
    found = derivative_methods(kind, own)
    if main and (main.backward.name in names.BACKWARD or main.loss_position is not None):
        helpers = list(derivative_methods(kind)) if own else None
        found = (pair for pair in found if helpers is not None and pair not in helpers)
    return [_code(*pair, owner) for pair in found if not (main and pair[1] == main.backward)]


def _code(forward: Method, backward: Method, owner: Any = None) -> Code:
    name = forward.name if owner is None else getattr(owner, "__name__", type(owner).__name__)
    returns_both = forward == backward and not has_derivative_flag(forward)
    position = (loss_position(forward) or 0) if returns_both else None
    return Code(LIBRARY, name, forward, backward, owner, loss_position=position)


def is_abstract(code: Code) -> bool:
    """Whether it is a base class, which leaves part of the work to its subclasses."""
    used = {n for m in (code.forward, code.backward) for n in names_used(m.function)}
    return inspect.isabstract(code.kind) or any(_is_left_open(name, code) for name in used)


def _is_left_open(name: str, code: Code) -> bool:
    helper = getattr(code.kind, name, None)
    if inspect.isfunction(helper) and is_stub(helper):
        gives_output = f"return self.{name}(" in source_of(code.forward.function)
        return gives_output or name in names.VALUE or "NotImplemented" in source_of(helper)
    heirs: list[type] = type.__subclasses__(code.kind)
    is_inherited = any(inspect.isfunction(vars(heir).get(name)) for heir in heirs)
    is_called = f"self.{name}(" in code.source and f"self.{name} =" not in code.source
    return helper is None and is_inherited and is_called


def loss_position(method: Method) -> int | None:
    """For a function that ends like `return loss, dx`, where the loss stands."""
    returned = returned_names(method.function)
    losses = [i for i, name in enumerate(returned) if name in names.LOSS and name[0] != "d"]
    others = [name for i, name in enumerate(returned) if i not in losses[:1]]
    return losses[0] if losses and any(name in names.GRADIENT for name in others) else None


def has_derivative_flag(method: Method) -> bool:
    """As in `sigmoid(x, derivative=False)`."""
    return any(
        name in names.DERIVATIVE_FLAG and parameter.default is False
        for name, parameter in method.parameters.items()
    )
