"""The array type, and the one way to pick from a table by name."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
T = TypeVar("T")


def look_up(table: Mapping[str, T], name: str, kind: str) -> T:
    if name not in table:
        raise ValueError(f"Unknown {kind} {name!r}. Choose from: {', '.join(table)}.")
    return table[name]
