"""Nested lists and dicts of values, as flat mappings with names like "layers[0].w"."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gradcheck.layer import Array


def leaves(tree: Any, name: str, is_leaf: Callable[[Any], bool]) -> dict[str, Any]:
    """Flatten the containers that hold a leaf. Any other, such as a stride, stays whole."""
    flat = {
        path: leaf
        for _, child_name, child in children(tree, name)
        for path, leaf in leaves(child, child_name, is_leaf).items()
    }
    return flat if any(map(is_leaf, flat.values())) else {name: tree}


def rebuild(tree: Any, name: str, flat: Mapping[str, Any]) -> Any:
    """A copy of `tree` with its leaves taken from `flat`."""
    if name in flat:
        return flat[name]
    parts = {key: rebuild(child, path, flat) for key, path, child in children(tree, name)}
    if isinstance(tree, Mapping):
        return parts
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(parts.values())
    return tree


def children(tree: Any, name: str) -> Iterator[tuple[Any, str, Any]]:
    """The key, name and value of each item of a container."""
    if isinstance(tree, Mapping):
        for key, child in tree.items():
            yield key, f"{name}.{key}" if name else str(key), child
    elif isinstance(tree, list | tuple):
        for index, child in enumerate(tree):
            yield index, f"{name}[{index}]", child


def joined(arrays: Sequence[Array]) -> Array:
    """The entries of several arrays as one float64 vector."""
    return np.concatenate([np.asarray(array, float).ravel() for array in arrays])


def split_like(vector: Array, arrays: Sequence[Array]) -> list[Array]:
    """The reverse of `joined`."""
    parts = np.split(vector, np.cumsum([array.size for array in arrays]))
    return [part.reshape(array.shape) for part, array in zip(parts, arrays)]
