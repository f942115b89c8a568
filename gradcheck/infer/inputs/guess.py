"""One guess at a layer's inputs, and a generic point to try it at."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from hypothesis.strategies import SearchStrategy

from gradcheck.layers.binding import Binding, Code
from gradcheck.model.declarations import (
    Declaration,
    Derived,
    Floats,
    Indices,
    Integers,
    Mask,
    OneHot,
    Structured,
)
from gradcheck.model.dims import Size, axes_in, length
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.flat import flat_inputs
from gradcheck.model.layer import Array, Inputs
from gradcheck.model.spec import Call
from gradcheck.search import drawing

Role = Literal[
    "data", "state", "target", "weight", "constant", "length", "option", "settings", "unknown",
]  # fmt: skip

OUR_AXIS = re.compile(r"\b_\w+")  # one that was made up for a guess, and has no name yet
OMIT = object()  # the argument is left to its default


@dataclass(frozen=True)
class Given:
    """What the user declared. Inference fills in the rest."""

    inputs: Inputs
    sizes: Mapping[str, Size]
    wrt: Sequence[str] | None = None
    cost: Callable[..., Any] | None = None
    assume: str | None = None
    explores: bool = True  # whether to try other options, ranks and modes
    call: Call | None = None  # how a program really used the layer
    is_tolerant: bool = False  # the user allows for an approximation


class OutsideDomain(Exception):
    """The forward ran, but gave no finite output."""


@dataclass(frozen=True)
class Lengths(Derived):
    """An argument that is the length of an axis, or a tuple or list of such lengths."""

    terms: tuple[str, ...]
    kind: type

    @classmethod
    def of(cls, terms: str, kind: type = int) -> "Lengths":
        def function(**sizes: int) -> Any:
            lengths = [length(term, sizes) for term in terms.split()]
            return lengths[0] if kind is int else kind(lengths)

        return cls(function, tuple(axes_in(terms.split())), False, tuple(terms.split()), kind)


class Signs(Structured):
    """The labels of a margin loss, each -1 or 1."""

    def admits(self, values: Array) -> bool:
        return bool((np.abs(values) == 1).all())

    def constrain(self, values: Array) -> Array:
        return np.where(values < 0, -1.0, 1.0)


@dataclass(frozen=True)
class Switch:
    """An argument that chooses between training and evaluation."""

    train: Any
    eval: Any


@dataclass(frozen=True)
class Slot:
    """An argument to fill, or with a dot in its name a key of a dict of settings."""

    name: str
    role: Role
    forms: tuple[Any, ...]  # what to try, likeliest first; in dims, each `_` or `k` is a new axis
    default: Any = OMIT
    origin: Literal["guess", "annotation", "spec"] = "guess"
    is_stated: bool = False  # a default or an annotation says that it is no array


@dataclass(frozen=True)
class Guess:
    """A value or a declaration for each slot of some code, and lengths to try them at."""

    code: Code
    forward: Callable[["Guess"], list[Array]]  # runs a guess in the library of the code
    slots: Mapping[str, Slot]
    values: Mapping[str, Any]  # by slot
    sizes: dict[str, int]  # of the point that is probed
    bounds: Mapping[str, Size] = field(default_factory=dict)
    training: bool | None = True

    @functools.cached_property
    def tree(self) -> dict[str, Any]:
        """The guess as a Spec's `inputs`."""
        tree: dict[str, Any] = {}
        for name, value in self.values.items():
            if isinstance(value, Switch):
                value = value.eval if self.training is False else value.train
            outer, dot, key = name.partition(".")
            if value is not OMIT:
                tree[outer] = {**tree.get(outer, {}), key: value} if dot else value
        return tree

    @functools.cached_property
    def flat(self) -> dict[str, Any]:
        return flat_inputs(self.tree)

    @property
    def binding(self) -> Binding:
        return Binding(self.code, self.tree, self.training)

    def outputs(self) -> list[Array]:
        """What the forward gives for these inputs. Raises if it does not run on them."""
        parts = self.forward(self)
        if not parts or not all(part.size for part in parts):
            raise ValueError("the forward gives no floating-point output")
        if not np.isfinite(parts[0]).all():
            raise OutsideDomain("the output is not finite")
        return parts

    def slot(self, name: str) -> Slot:
        """The one that a flat input belongs to."""
        return self.slots.get(name) or self.slots[re.split(r"[.\[]", name)[0]]

    def role(self, name: str) -> Role:
        return self.slot(name).role

    def named(self, *roles: Role) -> list[str]:
        return [name for name in self.flat if self.role(name) in roles]

    @property
    def is_at_a_point(self) -> bool:
        """Whether the user gave the very arrays to check, and left nothing of them to draw."""
        given = [value for name, value in self.flat.items() if self.slot(name).origin == "spec"]
        is_drawn = any(isinstance(value, Declaration | SearchStrategy) for value in given)
        return not is_drawn and any(
            isinstance(self.flat[n], np.ndarray) for n in self.named("data")
        )

    def having(self, values: Mapping[str, Any]) -> "Guess":
        return replace(self, values={**self.values, **values})

    def having_slots(self, slots: Iterable[Slot]) -> "Guess":
        """With these slots in place of their namesakes, each in its first form."""
        new = {slot.name: slot for slot in slots}
        values = {name: slot.forms[0] for name, slot in new.items()}
        return replace(self, slots={**self.slots, **new}).fixing(values)

    def fixing(self, values: Mapping[str, Any]) -> "Guess":
        """With plain values in place of declarations, and without the axes that only they had."""
        guess = self.having(values)
        gone = set(axes_of(dict(self.values))) - set(axes_of(dict(guess.values)))
        return replace(guess, sizes={a: n for a, n in self.sizes.items() if a not in gone})

    def resized(self, sizes: Mapping[str, int]) -> "Guess":
        return replace(self, sizes={**self.sizes, **sizes})

    def sample(self) -> dict[str, Any]:
        """Ordinary values, clear of zeros, ties and bounds."""
        inputs: dict[str, Any] = {}
        for place, (name, value) in enumerate(self.flat.items()):
            is_drawn = isinstance(value, Floats | Indices | OneHot)
            inputs[name] = (
                _drawn(value, self.sizes, place) if is_drawn else _made(value, self.sizes | inputs)
            )
        return inputs


def runs(guess: Guess) -> bool:
    try:
        guess.outputs()
    except Exception:
        return False
    return True


def same(first: list[Array], second: list[Array]) -> bool:
    equal = functools.partial(np.array_equal, equal_nan=True)
    return len(first) == len(second) and all(map(equal, first, second))


def axes_of(value: Any) -> list[str]:
    terms = []

    def note(term: str) -> str:
        terms.append(term)
        return term

    with_terms(value, note)
    return axes_in(terms)


def with_terms(value: Any, change: Callable[[str], str]) -> Any:
    """The same declarations, with `change` applied to each term of their shapes."""
    match value:
        case Lengths():
            return Lengths.of(" ".join(map(change, value.terms)), value.kind)
        case Indices():
            return Indices(tuple(map(change, value.dims)), change(value.below))
        case Floats() | OneHot():
            return replace(value, dims=tuple(map(change, value.dims)))
        case dict():
            return {key: with_terms(item, change) for key, item in value.items()}
        case list() | tuple() if type(value) in (list, tuple):
            return type(value)(with_terms(item, change) for item in value)
    return value


def _drawn(value: Floats | Indices | OneHot, sizes: Mapping[str, int], seed: int) -> Array:
    shape, rng = [length(term, sizes) for term in value.dims], np.random.default_rng(seed)
    if isinstance(value, Floats):
        return np.asarray(value.constrain(_within(value.span, shape, rng)), value.dtype)
    if isinstance(value, Mask | Integers):
        return value.drawn(shape, rng)
    if isinstance(value, Indices):
        return _labels(shape, length(value.below, sizes), rng)
    return np.eye(shape[-1], dtype=value.dtype)[_labels(shape[:-1], shape[-1], rng)]


def _made(value: Any, known: Mapping[str, Any]) -> Any:
    if isinstance(value, Derived):
        return value.function(**{name: known[name] for name in value.needs})
    return _example_of(value) if isinstance(value, SearchStrategy) else value


def _within(span: tuple[float, float], shape: list[int], rng: np.random.Generator) -> Array:
    low = max(span[0], min(-2.0, span[1] - 4))
    high = min(span[1], low + 4)
    return np.asarray(low + (high - low) * rng.uniform(0.1, 0.9, shape))


def _labels(shape: list[int], below: int, rng: np.random.Generator) -> Array:
    labels = np.asarray(rng.integers(below, size=shape))
    labels.flat[:1] = below - 1  # so that a table that is too short shows
    return labels


@functools.lru_cache(maxsize=64)
def _example_of(strategy: SearchStrategy[Any]) -> Any:
    return (drawing.sample(strategy, 3, 0) or [None])[-1]


def in_dtype(guess: Guess, dtype: np.dtype[Any]) -> Guess:
    """The guess with the float arrays that we chose in this dtype."""

    def cast(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(cast, value))
        is_float = isinstance(value, Floats | OneHot) and is_float_array(value)
        return replace(value, dtype=dtype) if is_float else value

    chosen = (name for name, slot in guess.slots.items() if slot.origin == "guess")
    return guess.having({name: cast(guess.values[name]) for name in chosen})
