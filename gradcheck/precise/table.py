"""The table of operations: each rule, under the dotted name of the function that it replaces."""

import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from gradcheck.precise.watch import unsupported

Rule: TypeAlias = Callable[..., Any]
R = TypeVar("R", bound=Rule)

# Keyed by name, since SciPy is never imported on the user's behalf.
OPERATIONS: dict[str, Rule] = {}


def rule(names: str, module: str = "numpy") -> Callable[[R], R]:
    """Enter a function in the table under each of these names."""

    def enter(function: R) -> R:
        OPERATIONS.update({f"{module}.{name}": function for name in names.split()})
        return function

    return enter


def rules(module: str = "numpy", /, **functions: Rule) -> None:
    for name, function in functions.items():
        rule(name, module)(function)


def original(name: str) -> Any:
    """The function with this dotted name, or None if its module is not loaded."""
    module, _, attribute = name.rpartition(".")
    return getattr(sys.modules.get(module), attribute, None)


@functools.lru_cache(maxsize=4096)
def name_of(function: Rule) -> str | None:
    """Where the table lists this very function."""
    return next((name for name in OPERATIONS if original(name) is function), None)


def call(name: str, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """Apply a rule as its original was called. `out` is handled here for all but the ufuncs."""
    function = OPERATIONS[name]
    if len(args) != 1:
        args, options = _normalised(name, args, options)
    out = None if name == "numpy.ufunc.__call__" else options.pop("out", None)
    try:
        result = function(*args, **options)
    except TypeError:
        _require_signature(name, args, options)
        raise
    if out is None:
        return result
    out = out[0] if type(out) is tuple else out
    out[...] = result
    return out


def _normalised(
    name: str, args: Sequence[Any], options: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Rules take their leading arguments by position, and those from `out` on by keyword."""
    names = _parameters(name)
    if "out" in names[: len(args)]:
        cut = names.index("out")
        return args[:cut], options | dict(zip(names[cut:], args[cut:]))
    if not args:
        args = [options.pop(key) for key in itertools.takewhile(options.__contains__, names[:2])]
    return args, options


@functools.cache
def _parameters(name: str) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(original(name)).parameters.values()
    except (TypeError, ValueError):  # compiled, with no signature before NumPy 2.4
        return ("", "", "out") if name in ("numpy.concatenate", "numpy.dot") else ()
    return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)


def _require_signature(name: str, args: Sequence[Any], options: dict[str, Any]) -> None:
    try:
        inspect.signature(OPERATIONS[name]).bind(*args, **options)
    except TypeError as mismatch:
        raise unsupported(f"this call of {name} ({mismatch})") from None
