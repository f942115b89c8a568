"""The numbers written in a layer's code. Its thresholds and block sizes are among them."""

import functools
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType
from typing import Any

from gradcheck.judge.coverage import package_of

MOST_OBJECTS = 300
LARGEST = 1e8  # larger numbers stand for infinity, as the -1e9 of a mask does


def numbers_in(*targets: Any) -> list[float]:
    """Distinct positive magnitudes, from the targets and what they use of their own packages."""
    numbers = {abs(part) for part in parts_of(*targets) if type(part) in (int, float)}
    return sorted(number for number in numbers if 0 < number <= LARGEST)


def parts_of(*targets: Any) -> Iterator[Any]:
    """The targets, and the functions, classes and constants that they use."""
    packages = {package_of(target) for target in targets} - {"builtins"}
    pending = list(targets)
    seen: set[int] = set()
    while pending and len(seen) < MOST_OBJECTS:
        item = pending.pop(0)
        if id(item) not in seen:
            yield item
            if type(item) not in (int, float):
                seen.add(id(item))
                pending += _parts(item, packages)


def _parts(item: Any, packages: set[str]) -> Iterator[Any]:
    if isinstance(item, CodeType):
        yield from item.co_consts
    elif isinstance(item, tuple):
        yield from item[:8]
    elif isinstance(item, MethodType | staticmethod | classmethod):
        yield item.__func__
    elif isinstance(item, functools.partial):
        yield from (item.func, *item.args, *item.keywords.values())
    elif package_of(item) not in packages:
        yield getattr(item, "__dict__", {}).get("__wrapped__")  # as by a framework's decorator
    elif isinstance(item, FunctionType):
        yield from (item.__code__, item.__defaults__)
        yield from (item.__globals__.get(name) for name in item.__code__.co_names)
        for cell in item.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                yield cell.cell_contents
    else:
        attributes = getattr(item, "__dict__", {})
        yield from (value for name, value in attributes.items() if name != "__firstlineno__")
        yield from item.__bases__ if isinstance(item, type) else [type(item)]
