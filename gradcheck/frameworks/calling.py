"""Passing named inputs to functions that may take them by position only."""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

from gradcheck.errors import UsageError
from gradcheck.layer import Inputs

Arrangement: TypeAlias = Callable[[Inputs], tuple[tuple[Any, ...], dict[str, Any]]]


@dataclass(frozen=True)
class Interface:
    """How a target is called. Its callables are only read, and have no `self` or `ctx` left."""

    name: str
    forward: Any
    constructor: Any = None  # if the target is a class
    shapes: Callable[[], list[tuple[int, ...]]] = list  # of the parameters that it holds
    static: tuple[str, ...] = ()  # the arguments that may not be arrays

    def lacks(self, inputs: Inputs) -> bool:
        """Whether these inputs leave some required argument to be inferred."""
        signatures = filter(None, map(signature_of, filter(None, (self.forward, self.constructor))))
        named = {
            name: parameter.default is parameter.empty
            for signature in signatures
            for name, parameter in signature.parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        missing = any(required and name not in inputs for name, required in named.items())
        return not inputs or (missing and set(inputs) <= set(named))


def signature_of(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # compiled, with no signature to read
        return None


def arrangement(
    signature: inspect.Signature | None, names: list[str], gapless: bool = False
) -> Arrangement:
    """Pass inputs by name where the names fit, and else in their declared order.

    If `gapless`, an argument that is skipped before a given one is passed its default.
    """
    if signature is not None and _takes_by_name(signature, names):

        def by_name(inputs: Inputs) -> tuple[tuple[Any, ...], dict[str, Any]]:
            bound = signature.bind(**{name: inputs[name] for name in names})
            if gapless and bound.kwargs:
                bound.apply_defaults()
            return bound.args, bound.kwargs

        return by_name
    if signature is not None:
        try:
            signature.bind(*names)
        except TypeError as mismatch:
            raise UsageError(
                f"The forward takes {signature}, so it cannot be called with "
                f"({', '.join(names)}): {mismatch}. Make the keys of inputs match its parameters."
            ) from None
    return lambda inputs: (tuple(inputs[name] for name in names), {})


def cache_key(value: Any) -> Hashable:
    """Tells hyperparameters apart, even 1 from 1.0 and those that cannot be hashed."""
    plain = isinstance(value, int | float | complex | str | list | tuple | dict | set)
    return (type(value).__name__, repr(value)) if plain else _Identity(value)


class _Identity:
    """Holds its object, so that no later one can reuse the id."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _takes_by_name(signature: inspect.Signature, names: list[str]) -> bool:
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    if inspect.Parameter.VAR_POSITIONAL in kinds and not set(names) & set(signature.parameters):
        return False  # (*args, **kwargs) is a wrapper that says nothing of the names
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError:
        return False
    return True
