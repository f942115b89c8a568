"""The table of operations: each rule, under the dotted name of the function that it replaces."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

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
