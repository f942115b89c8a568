"""JAX targets as problems for the engine."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gradcheck.errors import UsageError
from gradcheck.frameworks.calling import Interface, arrangement, signature_of
from gradcheck.frameworks.complex import differentiable
from gradcheck.frameworks.jax.program import JaxProgram
from gradcheck.frameworks.jax.trees import Tree
from gradcheck.frameworks.program import is_inexact
from gradcheck.layer import Inputs, Problem
from gradcheck.spec import Spec

SHAPES = 8  # each costs a compilation


def problems(spec: Spec) -> list[Problem]:
    trees = {name: Tree(value, name) for name, value in spec.inputs.items()}
    inputs = {path: leaf for tree in trees.values() for path, leaf in tree.flat.items()}
    wrt = differentiable(inputs, spec.wrt)

    def program(forward: Any) -> JaxProgram:
        target = Tree(forward, "self")
        held = {name: leaf for name, leaf in target.flat.items() if is_inexact(leaf)}
        return JaxProgram(_call(target, trees), frozenset(inputs) - set(wrt), held, _device(spec))

    reference = None if spec.reference is None else program(spec.reference)
    layer = program(spec.forward)
    return [Problem(layer, inputs, wrt, spec.sizes, "", spec.rtol, reference, SHAPES)]


def interface(target: Any) -> Interface:
    shapes = [leaf.shape for leaf in jax.tree.leaves(target) if is_inexact(leaf)]
    names = list(signature.parameters) if (signature := signature_of(target)) else []
    static = tuple(
        name for i, name in enumerate(names) if i in getattr(target, "nondiff_argnums", ())
    )
    return Interface(getattr(target, "__name__", "layer"), target, None, shapes.copy, static)


def _call(target: Tree, trees: dict[str, Tree]) -> Callable[[Inputs], list[Any]]:
    arrange = arrangement(signature_of(target.original), list(trees))

    def call(values: Inputs) -> list[Any]:
        args, kwargs = arrange({name: tree.rebuild(values) for name, tree in trees.items()})
        returned = jax.tree.leaves(target.rebuild(values)(*args, **kwargs))
        return [y for y in returned if isinstance(y, jax.Array | np.ndarray) and is_inexact(y)]

    return call


def _device(spec: Spec) -> Any:
    if spec.device is None:
        given = (x for x in jax.tree.leaves(dict(spec.inputs)) if isinstance(x, jax.Array))
        return next((device for x in given if x.committed for device in x.devices()), None)
    platform, _, index = spec.device.partition(":")
    try:
        return jax.devices(platform)[int(index or 0)]
    except (RuntimeError, IndexError, ValueError) as failure:
        raise UsageError(f"JAX cannot compute on device={spec.device!r}: {failure}") from None
