"""A user's layer among the reference's, for the faults that only a graph brings out."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.random import Generator

from gradcheck import api
from gradcheck.errors import UsageError
from gradcheck.layers.detect import backward_of, library_for
from gradcheck.layers.signature import Method
from gradcheck.model.declarations import floats
from gradcheck.model.dims import axes_in, length, parse_dims
from gradcheck.model.layer import Array
from gradcheck.model.running import preserved_state, seed_generators
from gradcheck.model.spec import Spec
from gradcheck.pipeline import audit_spec
from gradcheck.reference import Layer, Module
from gradcheck.reference.stateful import Stateful
from gradcheck.report import GradientError, Report
from gradcheck.strategies import networks_around
from gradcheck.verify.autodiff import Autodiff
from gradcheck.verify.families import OF_NETWORKS
from gradcheck.verify.family import Family

Maker: TypeAlias = Callable[[int, Generator], Module]

USED = "Each object had already run on other data, so a cache that it failed to renew would show."


def audit_in_networks(
    target: Any,
    backward: Callable[..., Any] | None = None,
    *,
    parameters: Mapping[str, str] | None = None,
    widths: Sequence[int] = (1, 2, 3, 4),
    images: bool = False,
    shared: bool = False,
    framework: str | None = None,
    seed: int | None = None,
    max_examples: int | None = None,
) -> Report:
    """Put a layer that keeps the shape of x into generated networks. Raises unless they pass.

    The layer is `target(x, **parameters)` with `backward(dy, x, **parameters)`, where each
    parameter has a shape such as "n n" in terms of the width n. Or it is an object with
    `forward(x)` and `backward(dy)`, or a class or function that makes one, from the width or from
    nothing. With `shared`, one object serves at every place in a network.

    A JAX or torch function or module needs no backward. A plain function needs `framework`.
    """
    __tracebackhide__ = True
    seed = api.defaults.seed if seed is None else seed
    max_examples = api.defaults.max_examples if max_examples is None else max_examples
    if max_examples < 1 or seed < 0 or min(widths, default=0) < 1:
        raise UsageError("max_examples and each width must be at least 1, and seed at least 0.")
    shape, is_object = (2, widths[-1], *[3, 3] * images), False
    with _trying_out(shape):
        if backward is not None:
            if library_for(target, {}, framework).has_autodiff:
                raise UsageError("JAX and torch supply the backward. Pass the forward alone.")
            make = _from_functions(target, backward, parameters or {})
        elif build := _autodiff_builder(target, framework, widths[-1]):
            make = _from_framework(build, framework, parameters or {}, images)
        else:
            make, is_object = _from_object(target, shared), True
        _require_same_shape(make, shape)
    name = getattr(target, "__name__", type(target).__name__)
    strategies = [networks_around(make, widths=widths, images=images)]
    report = Family(name, 100, strategies, *OF_NETWORKS).verify(max_examples, seed)
    if report.verdict == "pass" and is_object:
        budget = max(max_examples // len(widths), 1)
        alone = (
            _of_parameters(_built(target, n), (n, *[3, 3] * images), budget, seed) for n in widths
        )
        if failed := next((each for each in alone if each.verdict != "pass"), None):
            raise GradientError(replace(failed, name=name))
    if report.verdict == "pass":
        return report
    was_used = report.verdict == "wrong" and is_object and not shared
    raise GradientError(replace(report, notes=report.notes + (USED,) * was_used))


@dataclass(frozen=True)
class Seeded:
    """Seeds the global generators, so that a random mask is the same in every run."""

    layer: Module
    seed: int

    def forward(self, x: Array) -> tuple[Array, Any]:
        seed_generators(self.seed)
        return self.layer.forward(x)

    def backward(self, dy: Array, cache: Any) -> tuple[Array, dict[str, Array]]:
        return self.layer.backward(dy, cache)

    def parameters(self) -> dict[str, Array]:
        return self.layer.parameters()

    def with_parameters(self, parameters: Mapping[str, Array]) -> Self:
        return replace(self, layer=self.layer.with_parameters(parameters))

    def __repr__(self) -> str:
        return repr(self.layer)


class Exposed(Stateful):
    """An object without the copies of x, dy and its cache that would hide its faults."""

    def __init__(self, layer: Any, shared: bool) -> None:
        super().__init__(layer)
        self.shared, self.learns = shared, False

    def forward(self, x: Array) -> tuple[Array, Any]:
        layer = self.layer if self.shared else _after_some_use(self.layer, x.shape)
        return layer.forward(x), layer

    def backward(self, dy: Array, cache: Any) -> tuple[Array, dict[str, Array]]:
        return cache.backward(dy), {}

    def with_parameters(self, parameters: Mapping[str, Array]) -> Self:
        return self


def _after_some_use(original: Any, shape: tuple[int, ...]) -> Any:
    """A copy that has seen a training step and an evaluation, and so may hold a stale cache."""
    layer = copy.deepcopy(original)
    x, dy, held_out = np.random.default_rng(0).uniform(0.1, 0.9, (3, *shape))
    with suppress(Exception):  # whatever is broken shows, and is reported, in the run that counts
        layer.forward(x)
        layer.backward(dy)
        layer.forward(held_out)
    return layer


def _of_parameters(layer: Any, sample: tuple[int, ...], budget: int, seed: int) -> Report:
    """The audit of an object alone, for its own parameters, which no network can reach."""
    first = next(iter(Method.of(layer.forward).parameters))
    inputs = {first: floats(" ".join(["batch", *map(str, sample)]), -4, 4)}
    return audit_spec(Spec(layer, inputs=inputs), seed=seed, max_examples=budget)


def _built(target: Any, width: int) -> Any:
    if hasattr(target, "forward") and not isinstance(target, type):
        return copy.deepcopy(target)
    return target(width) if Method.of(target).required else target()


def _autodiff_builder(
    target: Any, framework: str | None, width: int
) -> Callable[[int], Any] | None:
    """From a width to the JAX or torch layer, if the target is one or makes one."""
    is_module_class = isinstance(target, type) and backward_of(target) is None
    if library_for(target, {}, framework).has_autodiff and not is_module_class:
        return lambda _: target
    made = _built(target, width)
    is_made = callable(made) and library_for(made, {}, framework).has_autodiff
    return functools.partial(_built, target) if is_made else None


def _from_object(target: Any, shared: bool) -> Maker:
    by_width: dict[int, Any] = {}

    def make(width: int, rng: Generator) -> Module:
        if not (shared and width in by_width):
            by_width[width] = _built(target, width)
        return Seeded(Exposed(by_width[width], shared), int(rng.integers(2**32)))

    return make


def _from_functions(forward: Any, backward: Any, parameters: Mapping[str, str]) -> Maker:
    def make(width: int, rng: Generator) -> Module:
        arrays = _drawn(parameters, width, rng)
        return Seeded(Layer(forward, backward, arrays), int(rng.integers(2**32)))

    return make


def _from_framework(
    build: Callable[[int], Any], framework: str | None, parameters: Mapping[str, str], images: bool
) -> Maker:
    @functools.cache  # so that each shape is compiled once
    def layer_of(width: int) -> Autodiff:
        rng = np.random.default_rng(0)
        x = rng.uniform(0.1, 0.9, (2, width, *[3, 3] * images))
        return Autodiff.of(build(width), framework, x, _drawn(parameters, width, rng))

    def make(width: int, rng: Generator) -> Module:
        layer = layer_of(width)
        arrays = layer.parameters() | _drawn(parameters, width, rng)
        return Seeded(layer.with_parameters(arrays), int(rng.integers(2**32)))

    return make


def _drawn(parameters: Mapping[str, str], width: int, rng: Generator) -> dict[str, Array]:
    shapes = {name: parse_dims(dims) for name, dims in parameters.items()}
    if strangers := {axis for dims in shapes.values() for axis in axes_in(dims)} - {"n"}:
        raise UsageError(f"The axis {min(strangers)!r} is unknown. Use the width, n, or numbers.")
    return {
        name: rng.normal(size=[length(term, {"n": width}) for term in dims])
        for name, dims in shapes.items()
    }


@contextmanager
def _trying_out(shape: tuple[int, ...]) -> Iterator[None]:
    try:
        with preserved_state():
            yield
    except UsageError:
        raise
    except Exception as failure:
        raise UsageError(
            f"The layer did not run on x of shape {shape}: {type(failure).__name__}: {failure}. "
            "Pass a forward and its backward, or an object with those two methods, and set "
            'widths= and images= to suit it. A plain JAX function needs framework="jax".'
        ) from None


def _require_same_shape(make: Maker, shape: tuple[int, ...]) -> None:
    rng = np.random.default_rng(0)
    y, _ = make(shape[1], rng).forward(rng.uniform(0.1, 0.9, shape))
    if (returned := getattr(y, "shape", type(y).__name__)) != shape:
        raise UsageError(
            f"For x of shape {shape} the forward returned {returned}. To stand in a residual "
            "branch, it must return one array of the same shape."
        )
