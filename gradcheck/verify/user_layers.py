"""A user's layer among the reference's, for the faults that only a graph brings out."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.random import Generator

from gradcheck import api
from gradcheck.errors import UsageError
from gradcheck.layers.signature import Method
from gradcheck.model.declarations import floats
from gradcheck.model.dims import axes_in, length, parse_dims
from gradcheck.model.layer import Array
from gradcheck.model.running import preserved_state, seed_generators
from gradcheck.model.spec import Spec
from gradcheck.pipeline import audit_spec
from gradcheck.reference import Layer, Module
from gradcheck.report import GradientError, Report
from gradcheck.strategies import networks_around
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
    seed: int | None = None,
    max_examples: int | None = None,
) -> Report:
    """Put a layer that keeps the shape of x into generated networks. Raises unless they pass.

    The layer is `target(x, **parameters)` with `backward(dy, x, **parameters)`, where each
    parameter has a shape such as "n n" in terms of the width n. Or it is an object with
    `forward(x)` and `backward(dy)`, or a class or function that makes one, from the width or from
    nothing. With `shared`, one object serves at every place in a network.
    """
    __tracebackhide__ = True
    seed = api.defaults.seed if seed is None else seed
    max_examples = api.defaults.max_examples if max_examples is None else max_examples
    if max_examples < 1 or seed < 0 or min(widths, default=0) < 1:
        raise UsageError("max_examples and each width must be at least 1, and seed at least 0.")
    if backward is None:
        make = _from_object(target, shared)
    else:
        make = _from_functions(target, backward, parameters or {})
    _try_out(make, (2, widths[-1], *[3, 3] * images))
    name = getattr(target, "__name__", type(target).__name__)
    strategies = [networks_around(make, widths=widths, images=images)]
    report = Family(name, 100, strategies, *OF_NETWORKS).verify(max_examples, seed)
    if report.verdict == "pass" and backward is None:
        budget = max(max_examples // len(widths), 1)
        alone = (
            _of_parameters(_built(target, n), (n, *[3, 3] * images), budget, seed) for n in widths
        )
        if failed := next((each for each in alone if each.verdict != "pass"), None):
            raise GradientError(replace(failed, name=name))
    if report.verdict == "pass":
        return report
    was_used = report.verdict == "wrong" and backward is None and not shared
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


@dataclass(frozen=True)
class Stateful:
    """An object that keeps its cache on itself."""

    layer: Any
    shared: bool

    def forward(self, x: Array) -> tuple[Array, Any]:
        layer = self.layer if self.shared else _after_some_use(self.layer, x.shape)
        return layer.forward(x), layer

    def backward(self, dy: Array, cache: Any) -> tuple[Array, dict[str, Array]]:
        return cache.backward(dy), {}

    def parameters(self) -> dict[str, Array]:
        return {}

    def with_parameters(self, parameters: Mapping[str, Array]) -> Self:
        return self

    def __repr__(self) -> str:
        return type(self.layer).__name__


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


def _from_object(target: Any, shared: bool) -> Maker:
    by_width: dict[int, Any] = {}

    def make(width: int, rng: Generator) -> Module:
        if not (shared and width in by_width):
            by_width[width] = _built(target, width)
        return Seeded(Stateful(by_width[width], shared), int(rng.integers(2**32)))

    return make


def _from_functions(forward: Any, backward: Any, parameters: Mapping[str, str]) -> Maker:
    shapes = {name: parse_dims(dims) for name, dims in parameters.items()}
    if strangers := {axis for dims in shapes.values() for axis in axes_in(dims)} - {"n"}:
        raise UsageError(f"The axis {min(strangers)!r} is unknown. Use the width, n, or numbers.")

    def make(width: int, rng: Generator) -> Module:
        arrays = {
            name: rng.normal(size=[length(term, {"n": width}) for term in dims])
            for name, dims in shapes.items()
        }
        return Seeded(Layer(forward, backward, arrays), int(rng.integers(2**32)))

    return make


def _try_out(make: Maker, shape: tuple[int, ...]) -> None:
    rng = np.random.default_rng(0)
    try:
        with preserved_state():
            y, _ = make(shape[1], rng).forward(rng.uniform(0.1, 0.9, shape))
    except Exception as failure:
        raise UsageError(
            f"The layer did not run on x of shape {shape}: {type(failure).__name__}: {failure}. "
            "Pass a forward and its backward, or an object with those two methods, and set "
            "widths= and images= to suit it."
        ) from None
    if (returned := getattr(y, "shape", type(y).__name__)) != shape:
        raise UsageError(
            f"For x of shape {shape} the forward returned {returned}. To stand in a residual "
            "branch, it must return one array of the same shape."
        )
