"""What an object holds, at any depth of attributes, dicts and lists."""

import copy
import random
import types
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from gradcheck.model.trees import Path

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
CODE = (type, types.ModuleType, types.FunctionType, types.MethodType)
LEAVES = (np.ndarray, int, float, str, types.NoneType, np.generic, *CODE, *GENERATORS)


def walk(root: Any) -> dict[Path, Any]:
    """Everything below `root`. An array that is held in two places appears under both paths."""
    found: dict[Path, Any] = {(): root}
    pending: list[Path] = [()]
    seen = {id(root)}
    for path in pending:
        for key, child in _children(found[path]):
            found[(*path, key)] = child
            if not _is_leaf(child) and id(child) not in seen:
                seen.add(id(child))
                pending.append((*path, key))
    return found


def copied(root: Any) -> Any:
    """A deep copy that shares what cannot be copied, such as a module, a lock or a file."""
    with suppress(Exception):
        return copy.deepcopy(root)
    shared: dict[int, Any] = {}
    for value in reversed(walk(root).values()):  # the innermost first
        try:
            copy.deepcopy(value, dict(shared))
        except Exception:
            shared[id(value)] = value
    return copy.deepcopy(root, shared)


def get(root: Any, path: Path) -> Any:
    """The value at `path`, or None if there is none."""
    for key in path:
        root = dict(_children(root)).get(key)
    return root


def put(root: Any, path: Path, value: Any) -> Any:
    """Set the value at `path`. Returns `root`, or its replacement if it is a tuple."""
    if not path:
        return value
    key, child = path[0], put(get(root, path[:1]), path[1:], value)
    if isinstance(root, tuple):
        return getattr(root, "_make", tuple)([*root[:key], child, *root[key + 1 :]])
    if isinstance(root, dict | list):
        root[key] = child
    else:
        object.__setattr__(root, key, child)
    return root


def replace(root: Any, old: Any, new: Any) -> None:
    """Put `new` wherever `old` is held."""
    for path, value in walk(root).items():
        if value is old:
            put(root, path, new)


def rewind(holder: Any, earlier: Mapping[Path, int]) -> None:
    """Undo two like steps on every tape and counter, given their `extents` after the first."""
    for path, extent in extents(holder).items():
        start = 2 * earlier.get(path, extent) - extent
        if 0 <= start < extent and (value := get(holder, path)) is not None:
            put(holder, path, value[:start] if isinstance(value, list) else start)


def extents(holder: Any) -> dict[Path, int]:
    return {
        path: len(value) if isinstance(value, list) else value
        for path, value in walk(holder).items()
        if type(value) in (list, int)
    }


@contextmanager
def seeded(values: Iterable[Any], seed: int) -> Iterator[None]:
    """Seed the random generators among `values` for a while."""
    generators: list[Any] = [
        getattr(v, "bit_generator", v) for v in values if isinstance(v, GENERATORS)
    ]
    states = [generator.__getstate__() for generator in generators]
    for offset, generator in enumerate(generators):
        generator.__setstate__(type(generator)(seed + offset).__getstate__())
    try:
        yield
    finally:
        for generator, state in zip(generators, states):
            generator.__setstate__(state)


def _is_leaf(value: Any) -> bool:
    return isinstance(value, LEAVES) or hasattr(type(value), "__array_ufunc__")


def _children(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple):
        return enumerate(value)
    if _is_leaf(value):
        return ()
    slots = [name for name in getattr(type(value), "__slots__", ()) if hasattr(value, name)]
    return [*getattr(value, "__dict__", {}).items(), *((n, getattr(value, n)) for n in slots)]
