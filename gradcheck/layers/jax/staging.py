"""A function at one set of shapes: traced and compiled once, then run on many values."""

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradcheck.layers.jax.interpreter import evaluate
from gradcheck.model.footprint import BLOCKS
from gradcheck.model.layer import Inputs
from gradcheck.precise import Unsupported

# Each program runs a few times on small arrays, so compiling it is nearly all of its cost.
QUICK_COMPILE: dict[str, Any] = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_use_fusion_emitters": False,
    "xla_llvm_disable_expensive_passes": True,
}

# Before JAX 0.8 it was experimental.
enable_x64 = (jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")).enable_x64


class Staged:
    """`function(fixed, *arguments)`, where only `fixed` holds nothing that is differentiated."""

    def __init__(self, function: Callable[..., Any], fixed: Inputs, *arguments: Any) -> None:
        self.function = function
        try:
            self.traced: Any = jax.jit(function).trace(*_abstract((fixed, *arguments)))
        except Exception:  # it may branch on values, and if it is broken it will raise again
            self.traced = None

    @functools.cached_property
    def text(self) -> str:
        return "" if self.traced is None else str(self.traced.jaxpr)

    def native(self, *arguments: Any) -> Any:
        if (sizes := BLOCKS.get()) is not None:
            use = self.traced and self._compiled.memory_analysis()
            sizes.append(use.temp_size_in_bytes if use else sys.maxsize)  # if unknown, the worst
        if self.traced is None:
            return self.function(*jax.tree.map(jnp.asarray, arguments))
        return self._compiled(*arguments)

    def precise(self, fixed: Inputs, *arguments: Any) -> Any:
        traced, given = self.traced, (fixed, *arguments)
        if traced is None:
            traced, given = self._traced_at(fixed, arguments), arguments
        results = evaluate(traced.jaxpr, jax.tree.leaves(given))
        dtypes, structure = jax.tree.flatten(traced.out_info)
        return jax.tree.unflatten(
            structure, [y.astype(like.dtype) for y, like in zip(results, dtypes)]
        )

    def _traced_at(self, fixed: Inputs, arguments: tuple[Any, ...]) -> Any:
        """Code that needs the values of its indices or masks can still be traced without them."""
        bound = functools.partial(self.function, jax.tree.map(jnp.asarray, fixed))
        try:
            with jax.ensure_compile_time_eval():
                return jax.jit(bound).trace(*_abstract(arguments))
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as failure:
            raise Unsupported(f"JAX cannot trace it ({type(failure).__name__})") from None

    @functools.cached_property
    def _compiled(self) -> Any:
        return self.traced.lower().compile(_compiler_options())


def _abstract(tree: Any) -> Any:
    canonical = jax.dtypes.canonicalize_dtype
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, canonical(x.dtype)), tree)  # type: ignore[no-untyped-call]


@functools.cache
def _compiler_options() -> dict[str, Any] | None:
    """XLA's flags come and go, and it refuses those that it does not know."""
    try:
        jax.jit(lambda x: x).lower(np.float32(0)).compile(QUICK_COMPILE)
    except jax.errors.JaxRuntimeError:
        return None
    return QUICK_COMPILE
