"""A JAX function as a layer: `jax.vjp` is its backward."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np

from gradcheck.layers.jax.staging import Staged, enable_x64
from gradcheck.layers.jax.training import JaxTrainer
from gradcheck.layers.keys import cache_key
from gradcheck.model.dtypes import epsilon, is_array, is_inexact
from gradcheck.model.layer import (
    Array,
    BrokenContract,
    Contract,
    Inputs,
    Layer,
    Pullback,
    Trainer,
    split_upstream,
)
from gradcheck.precise.array import is_precise

# How JAX says that a custom rule broke its contract.
BREACHES = ("Custom VJP", "Custom JVP")
KEPT = 64  # compiled programs


@dataclass(frozen=True)
class JaxLayer(Layer):
    call: Callable[[Inputs], list[Any]]  # from flat values to the inexact outputs
    fixed: frozenset[str]  # the inputs that are not differentiated
    held: Mapping[str, Array]  # the arrays of code that is itself a pytree
    device: Any = None
    staged: dict[Hashable, Staged] = field(default_factory=dict, init=False)
    batched: dict[Hashable, "JaxLayer"] = field(default_factory=dict, init=False)  # by their axes

    imaginary_sign = -1

    @property
    def contract(self) -> Contract:
        """Further steps run the same compiled program, so they could show nothing new."""
        return Contract("jax", has_graphs=True, sees_frozen=True, usual_dtype="float32")

    def trainer(self) -> Trainer:
        return JaxTrainer(self)

    def arguments(self, inputs: Inputs) -> "Arguments":
        return Arguments(self, inputs)

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        return dict(self.held)

    def gradient(self) -> Layer:
        def backward(values: Inputs) -> list[Any]:
            values, upstream = split_upstream(values)
            wanted = {k: v for k, v in values.items() if is_inexact(v) and k not in self.fixed}
            (gradients,) = jax.vjp(lambda moved: self.call(values | moved), wanted)[1](upstream)
            return [gradients[name] for name in sorted(wanted)]

        return replace(self, call=backward)

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        arguments = Arguments(self, inputs)

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            ruled, gradients = arguments.pull(dy)
            if not arguments.is_precise:
                _require_same_value(ruled, outputs, arguments.wanted)
            return gradients

        with arguments.settings():
            outputs = arguments.outputs()
        return outputs, pullback

    def push(self, inputs: Inputs, tangents: Inputs) -> list[Any]:
        arguments = Arguments(self, inputs)
        with arguments.settings(), _naming_breaches():
            outputs, ruled, pushed = arguments.run(_push, dict(tangents))
        if not arguments.is_precise:
            _require_same_value(ruled, outputs, arguments.wanted)
        return pushed  # type: ignore[no-any-return]

    def run_batched(self, inputs: Inputs, axes: Mapping[str, int]) -> tuple[list[Any], Pullback]:
        def call(values: Inputs) -> list[Any]:
            batched = jax.vmap(lambda moved: self.call({**values, **moved}), (dict(axes),))
            return batched({name: values[name] for name in axes})  # type: ignore[no-untyped-call]

        return self.batched.setdefault(tuple(axes.items()), replace(self, call=call)).run(inputs)

    def pull_batched(self, inputs: Inputs, dy: Sequence[Array]) -> Mapping[str, Any]:
        arguments = Arguments(self, inputs)
        with arguments.settings(), _naming_breaches():
            return arguments.run(_pull_batched, list(dy))  # type: ignore[no-any-return]

    def push_batched(self, inputs: Inputs, tangents: Inputs) -> list[Any]:
        arguments = Arguments(self, inputs)
        with arguments.settings(), _naming_breaches():
            return arguments.run(_push_batched, dict(tangents))  # type: ignore[no-any-return]


class Arguments:
    """The inputs of one run, sorted into what JAX traces and what it takes as static."""

    def __init__(self, layer: JaxLayer, inputs: Inputs) -> None:
        arrays = {name: value for name, value in inputs.items() if is_array(value)}
        self.layer = layer
        self.wanted = {k: v for k, v in arrays.items() if is_inexact(v) and k not in layer.fixed}
        self.fixed = {k: v for k, v in arrays.items() if k not in self.wanted}
        self.static = {k: v for k, v in inputs.items() if k not in arrays}
        self.is_precise = is_precise(self.wanted.values())
        self.key = (
            *((name, value.shape, value.dtype) for name, value in arrays.items()),
            *((name, cache_key(value)) for name, value in self.static.items()),
        )

    @contextmanager
    def settings(self) -> Iterator[None]:
        """Without its 64-bit mode, JAX would silently round float64 inputs."""
        with ExitStack() as stack:
            arrays = (*self.wanted.values(), *self.fixed.values())
            if any(x.dtype in (np.float64, np.complex128) for x in arrays):
                stack.enter_context(enable_x64(True))
            if self.layer.device is not None:
                stack.enter_context(jax.default_device(self.layer.device))
            yield

    def outputs(self) -> list[Any]:
        """One compiled program serves both passes, if the backward lets it."""
        forward = self._staged(None)
        if forward.traced is not None and not self.is_precise:
            zeros = [np.zeros(y.shape, y.dtype) for y in forward.traced.out_info]
            if self._staged(_pull, zeros).traced is not None:
                try:
                    return self.run(_pull, zeros)[0]  # type: ignore[no-any-return]
                except jax.errors.JaxRuntimeError:  # a callback raised, perhaps the backward's
                    pass
        return self.run(None)  # type: ignore[no-any-return]

    def pull(self, dy: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The outputs as the custom rules give them, and the gradients."""
        with self.settings(), _naming_breaches():
            _, ruled, gradients = self.run(_pull, list(dy))
        return ruled, gradients

    def program(self) -> str:
        """The text of the forward's jaxpr. Empty if it cannot be traced."""
        return self._staged(None).text

    def run(self, transform: Any, *more: Any) -> Any:
        staged = self._staged(transform, *more)
        if self.is_precise:
            return staged.precise(self.fixed, self.wanted, *more)
        return jax.tree.map(np.asarray, staged.native(self.fixed, self.wanted, *more))

    def _staged(self, transform: Any, *more: Any) -> Staged:
        cache, key = self.layer.staged, (transform, self.key)
        if key not in cache:
            if len(cache) >= KEPT:
                del cache[next(iter(cache))]
            cache[key] = Staged(self._function(transform), self.fixed, self.wanted, *more)
        return cache[key]

    def _function(self, transform: Any) -> Callable[..., Any]:
        call, static = self.layer.call, self.static

        def forward(fixed: Inputs, wanted: Inputs) -> list[Any]:
            return call({**static, **fixed, **wanted})

        if transform is None:
            return forward
        return lambda fixed, wanted, more: transform(lambda x: forward(fixed, x), wanted, more)


def _pull(forward: Any, wanted: Inputs, dy: list[Any]) -> tuple[Any, Any, Any]:
    """The function's own outputs, those of its custom rules, and the gradients."""
    ruled, backward = jax.vjp(forward, wanted)
    return forward(wanted), ruled, backward(dy)[0]


def _push(forward: Any, wanted: Inputs, tangents: Inputs) -> Any:
    """The function's own outputs, those of its custom rules, and their tangents."""
    return forward(wanted), *jax.jvp(forward, (wanted,), (tangents,))


def _pull_batched(forward: Any, wanted: Inputs, dy: list[Any]) -> Any:
    return jax.vmap(jax.vjp(forward, wanted)[1])(dy)[0]


def _push_batched(forward: Any, wanted: Inputs, tangents: Inputs) -> Any:
    return jax.vmap(lambda each: jax.jvp(forward, (wanted,), (each,))[1])(tangents)


@contextmanager
def _naming_breaches() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as failure:
        if any(breach in str(failure) for breach in BREACHES):
            raise BrokenContract(" ".join(str(failure).split())) from None
        raise


def _require_same_value(ruled: list[Array], outputs: list[Array], inputs: Inputs) -> None:
    """A custom rule also returns the output, which later layers use. It may round otherwise."""
    for by_rule, y in zip(ruled, outputs):
        if not (by_rule == y).all():
            size = max(float(abs(x).max(initial=1)) for x in (y, *inputs.values()))
            if (gap := float(abs(by_rule - y).max())) > size * epsilon(y.dtype) ** 0.5:
                raise BrokenContract(
                    f"the custom rule's output differs from the function's by {gap:.2g}"
                )
