"""Where in its model the layer stands that is being called."""

import itertools
import sys
from collections.abc import Iterator
from typing import Any

from gradcheck.layers import names
from gradcheck.model.trees import Path, children, label
from gradcheck.precise.watch import is_user_code

DEEPEST = 4  # attributes and items between a module and its child
WIDEST = 1000
REGISTERS = ("_modules", "_state", "children")  # where torch and flax keep a module's children


def path_in_model(layer: Any = None) -> str:
    """Such as "blocks.0.act": from the outermost object that is running its forward, inwards."""
    chain = [*reversed(list(_running())), *[layer] * (layer is not None)]
    chain = [next(same) for _, same in itertools.groupby(chain, id)]
    steps = [_path(outer, inner) for outer, inner in itertools.pairwise(chain)]
    # An object that does not hold the next is no part of the model, but merely calls it.
    within = reversed(list(itertools.takewhile(bool, reversed(steps))))
    return label(tuple(key for step in within for key in step))


def _running() -> Iterator[Any]:
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        code = frame.f_code
        is_forward = code.co_name in names.FORWARD or code.co_name == "__call__"
        if is_forward and code.co_varnames[:1] == ("self",):
            owner = frame.f_locals.get("self")
            if hasattr(owner, "named_modules") or is_user_code(frame.f_globals):
                yield owner


def _path(outer: Any, inner: Any) -> Path:
    level: list[tuple[Path, Any]] = [((), outer)]
    for _ in range(DEEPEST):
        level = [
            ((*path, key), child)
            for path, value in level[:WIDEST]
            for key, _, child in itertools.islice(children(_contents(value), ""), WIDEST)
        ]
        for path, value in level:
            if value is inner:
                return tuple(key for key in path if key not in REGISTERS)
    return ()


def _contents(value: Any) -> Any:
    return value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", None)
