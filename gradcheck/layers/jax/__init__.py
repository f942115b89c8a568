"""JAX code, whose backward is whatever `jax.vjp` does with it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from gradcheck.errors import UsageError
from gradcheck.layers.binding import Binding, Code, Library
from gradcheck.layers.detect import backward_of
from gradcheck.layers.jax.layer import JaxLayer
from gradcheck.layers.jax.trees import Tree
from gradcheck.layers.signature import Method
from gradcheck.model.dtypes import is_inexact
from gradcheck.model.layer import Inputs, Layer

SHAPES = 8  # each costs a compilation


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Unbound:
    """A bound flax.linen module as a pytree. The module itself hides its parameters in a scope."""

    params: Any
    apply: Callable[..., Any] = field(metadata={"static": True})

    @classmethod
    def of(cls, bound: Any) -> "_Unbound":
        if bound.scope is None:
            raise UsageError(
                f"This {type(bound).__name__} holds no variables. "
                "Pass module.bind(module.init(key, x))."
            )
        module, variables = bound.unbind()
        others = {name: values for name, values in variables.items() if name != "params"}
        rngs = {name: stream.as_jax_rng() for name, stream in bound.scope.rngs.items()}

        def apply(params: Any, *args: Any, **kwargs: Any) -> Any:
            held = {**others, "params": params}
            return module.apply(held, *args, rngs=rngs, mutable=list(others), **kwargs)[0]

        return cls(variables.get("params", {}), apply)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.apply(self.params, *args, **kwargs)


def _code(original: Any, _: None) -> Code:
    if isinstance(original, type):
        raise UsageError(f"{original.__name__} is a class. For JAX, build it and pass the module.")
    forward = Method.of(original)
    if hasattr(original, "scope") and hasattr(original, "unbind"):
        original = _Unbound.of(original)
    positions = getattr(original, "nondiff_argnums", ())
    return Code(
        LIBRARY,
        forward.name,
        forward,
        Method.of(backward_of(original) or original),
        owner=original if any(map(is_inexact, jax.tree.leaves(original))) else None,
        original=original,
        static=tuple(name for i, name in enumerate(forward.parameters) if i in positions),
    )


def _flatten(tree: Inputs) -> dict[str, Any]:
    return {k: leaf for name, value in tree.items() for k, leaf in Tree(value, name).flat.items()}


def _layer(binding: Binding) -> Layer:
    pytree = Tree(binding.code.original, "self")
    trees = {name: Tree(value, name) for name, value in binding.tree.items()}
    arrange = binding.code.forward.arrangement("forward", list(trees))

    def call(values: Inputs) -> list[Any]:
        args, kwargs = arrange({name: tree.rebuild(values) for name, tree in trees.items()})
        returned = jax.tree.leaves(pytree.rebuild(values)(*args, **kwargs))
        return [y for y in returned if isinstance(y, jax.Array | np.ndarray) and is_inexact(y)]

    held = {name: x for name, x in pytree.flat.items() if is_inexact(x) and binding.wants(name)}
    return JaxLayer(call, binding.constants, held, _device(binding))


def _shapes(code: Code, given: Inputs) -> list[Any]:
    return [leaf.shape for leaf in jax.tree.leaves(code.original) if is_inexact(leaf)]


def _device(binding: Binding) -> Any:
    if binding.device is None:
        given = (x for x in jax.tree.leaves(dict(binding.tree)) if isinstance(x, jax.Array))
        return next((device for x in given if x.committed for device in x.devices()), None)
    platform, _, index = binding.device.partition(":")
    try:
        return jax.devices(platform)[int(index or 0)]
    except (RuntimeError, IndexError, ValueError) as failure:
        raise UsageError(f"JAX cannot compute on device={binding.device!r}: {failure}") from None


LIBRARY: Library = Library("jax", _code, _layer, _shapes, _flatten, max_shapes=SHAPES)
