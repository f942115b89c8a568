"""Nested lists and dicts of values, as flat mappings with names like "layers[0].w"."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

Path: TypeAlias = tuple[Any, ...]  # the keys, indices and attributes that lead to a value
CONTAINERS = (Mapping, list, tuple)


def leaves(tree: Any, name: str, is_leaf: Callable[[Any], bool]) -> dict[str, Any]:
    """Flatten the containers that hold a leaf. Any other, such as a stride, stays whole."""
    if not isinstance(tree, CONTAINERS):
        return {name: tree}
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


def label(path: Path) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def is_within(name: str, container: str) -> bool:
    return name == container or name.startswith((f"{container}.", f"{container}["))
