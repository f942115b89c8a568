"""Pytrees, registered classes included, as flat mappings with names like "layers[0].w"."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import tree_util

from gradcheck.adapters.flat import flat_inputs
from gradcheck.errors import UsageError
from gradcheck.layer import Inputs
from gradcheck.spec.dtypes import float_dtype


class Tree:
    def __init__(self, original: Any, name: str) -> None:
        self.original = original
        leaves, self.structure = jax.tree.flatten_with_path(original, is_leaf=_is_sparse)
        self.names = [name + "".join(map(_step, path)) for path, _ in leaves]
        self.leaves = [leaf for _, leaf in leaves]
        converted = list(map(_to_numpy, self.leaves, self.names))
        # A container that holds no array, such as a stride, stays whole.
        self.is_whole = name in flat_inputs({name: converted})
        self.flat = {name: original} if self.is_whole else dict(zip(self.names, converted))
        self.name = name

    def rebuild(self, values: Inputs) -> Any:
        if self.is_whole:
            return values.get(self.name, self.original)
        return jax.tree.unflatten(self.structure, map(values.get, self.names, self.leaves))


def _step(key: Any) -> str:
    label = tree_util.keystr((key,), simple=True)
    return f"[{label}]" if label.isdigit() else f".{label}"


def _is_sparse(value: Any) -> bool:
    return type(value).__module__.startswith("jax.experimental.sparse")


def _to_numpy(leaf: Any, name: str) -> Any:
    if _is_sparse(leaf):
        raise UsageError(
            f"{name} is a sparse {type(leaf).__name__} array, which is not supported. "
            "Use its dense values, and convert inside the forward."
        )
    if isinstance(leaf, jax.core.Tracer):
        raise UsageError(f"{name} is a tracer. Run the check outside jit, grad and vmap.")
    if not isinstance(leaf, jax.Array) or jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return leaf
    if jnp.issubdtype(leaf.dtype, np.inexact):
        float_dtype(leaf.dtype)  # refuses float8
    return np.array(leaf)
