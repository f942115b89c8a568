"""Which array library an object belongs to. None is imported until the user's code has done so."""

import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.layers.binding import Code, Library
from gradcheck.layers.versions import OLDEST, own_failure, require_supported
from gradcheck.layers.wrappers.complex import real_parts
from gradcheck.model.dtypes import is_complex
from gradcheck.model.flat import flat_outputs
from gradcheck.model.layer import Array, Inputs
from gradcheck.model.running import describe
from gradcheck.model.trees import children, leaves

HOMES = {"numpy": "numpy.code", "torch": "torch", "jax": "jax"}  # of each LIBRARY
PACKAGES = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "equinox": "jax", "flax": "jax"}


def library_for(forward: Any, inputs: Inputs, framework: str | None) -> Library:
    """The library that is named, or else the one that the forward or its inputs show."""
    if framework is None:
        is_module = callable(forward) and not hasattr(forward, "backward")
        held = _held(forward) if is_module else ()
        shown = (forward, *_values(inputs), *held)
        framework = next(filter(None, map(maker_of, shown)), "numpy")
    if framework not in HOMES:
        raise UsageError(f"framework={framework!r} is unknown. Choose from: {', '.join(HOMES)}.")
    library: Library = _adapter(HOMES[framework]).LIBRARY
    return library


def _adapter(name: str) -> ModuleType:
    """A module of ours that imports a framework, which must be there and new enough."""
    if (framework := name.partition(".")[0]) in OLDEST:
        require_supported(framework)
    try:
        return import_module(f"gradcheck.layers.{name}")
    except Exception as failure:
        raise own_failure(f"its part for {framework} raised {describe(failure)}") from failure


def is_framework_layer(obj: Any) -> bool:
    """Whether `obj` is a torch or JAX layer that is worth auditing."""
    framework = maker_of(obj)
    if framework == "torch":
        return bool(_adapter("torch.code").is_layer(obj))
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(obj, jax.custom_vjp | jax.custom_jvp)


def backward_of(forward: Any) -> Any:
    """The derivative rule that a class, an object or a framework's layer holds, or None."""
    owner = getattr(forward, "__self__", forward)  # Function.apply is bound to its class
    if maker_of(owner) == "torch":
        return _adapter("torch.code").rule_of(owner)
    rules = ("bwd", "jvp") if maker_of(owner) == "jax" else ("backward",)
    return next(filter(None, (getattr(owner, name, None) for name in rules)), None)


def flat_upstream(dy: Any) -> tuple[Array, ...]:
    """A dy that the user gave, as real NumPy arrays: one for each output, and none for None."""
    if dy is None:
        return ()
    parts = leaves(dy, "", lambda part: hasattr(part, "dtype"))
    if any(maker_of(part) or is_complex(part) for part in parts.values()):
        libraries = (library_for(None, {"dy": part}, None) for part in parts.values())
        arrays = (each.flatten({"dy": part})["dy"] for each, part in zip(libraries, parts.values()))
        return tuple(half.astype(float) for array in arrays for half in real_parts(array))
    # A list of numbers is one array.
    is_nested = isinstance(dy, tuple | dict) or (isinstance(dy, list) and "" not in parts)
    try:
        return tuple(
            np.asarray(y, float) for y in (flat_outputs(dy).values() if is_nested else [dy])
        )
    except (TypeError, ValueError):
        raise UsageError(f"dy is {dy!r:.60}. Give an array of the output's shape.") from None


def maker_of(obj: Any) -> str | None:
    """The framework that defines this object, its class, or a class that it inherits from."""
    owner = getattr(obj, "__self__", None)  # Function.apply is bound to its class
    for part in (obj, owner):
        kinds = (part if isinstance(part, type) else type(part)).__mro__
        for origin in (part, *kinds):
            package = str(getattr(origin, "__module__", "")).partition(".")[0]
            if package in PACKAGES:
                return PACKAGES[package]
    return None


def _held(module: Any) -> Iterator[Any]:
    """What a callable object holds, at any depth if it is a pytree."""
    yield from _values(getattr(module, "__dict__", {}))
    if jax := sys.modules.get("jax"):
        yield from jax.tree_util.tree_leaves(module)


def _values(tree: Any) -> Iterator[Any]:
    for _, _, child in children(tree, ""):
        yield child
        yield from _values(child)


def as_tensor_pair(code: Code) -> Code | None:
    """Two plain functions called with tensors, if their module uses torch."""
    scope = getattr(code.forward.function, "__globals__", {})
    uses_torch = any(value is sys.modules.get("torch", ...) for value in scope.values())
    if code.owner is not None or not uses_torch:
        return None
    converted: Code = _adapter("torch.pairs").on_arrays(code)
    return converted
