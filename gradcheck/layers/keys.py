"""Keys under which a built module or a compiled program is kept for its hyperparameters."""

from collections.abc import Hashable
from typing import Any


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
