"""Pytrees, registered classes included, as flat mappings with names like "layers[0].w"."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import tree_util

from gradcheck.errors import UsageError
from gradcheck.model.declarations import is_generated
from gradcheck.model.dtypes import float_dtype
from gradcheck.model.layer import Inputs


class Tree:
    def __init__(self, original: Any, name: str) -> None:
        self.original = original
        leaves, self.structure = jax.tree.flatten_with_path(original)
        self.names = [name + "".join(map(_step, path)) for path, _ in leaves]
        self.leaves = [leaf for _, leaf in leaves]
        # A container that holds no array, such as a stride, stays whole.
        self.is_whole = not any(map(_is_array_or_declared, self.leaves))
        self.name = name

    @cached_property
    def flat(self) -> dict[str, Any]:
        converted = dict(zip(self.names, map(_to_numpy, self.leaves, self.names)))
        return {self.name: self.original} if self.is_whole else converted

    def rebuild(self, values: Inputs) -> Any:
        if self.is_whole:
            return values.get(self.name, self.original)
        return jax.tree.unflatten(self.structure, map(values.get, self.names, self.leaves))


def _is_array_or_declared(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) or _is_numeric(leaf) or is_generated(leaf)


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and not jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _step(key: Any) -> str:
    label = tree_util.keystr((key,), simple=True)
    return f"[{label}]" if label.isdigit() else f".{label}"


def _to_numpy(leaf: Any, name: str) -> Any:
    if isinstance(leaf, jax.core.Tracer):
        raise UsageError(f"{name} is a tracer. Run the check outside jit, grad and vmap.")
    if not _is_numeric(leaf):
        return leaf
    if jnp.issubdtype(leaf.dtype, np.inexact):
        float_dtype(leaf.dtype)  # refuses float8
    return np.array(leaf)
