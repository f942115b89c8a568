"""What an argument may be, likeliest first. In a shape, each `_` or `k` is a new axis."""

import inspect
import itertools
import math
import re
import sys
import typing
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from gradcheck.infer.inputs.children import Child, function_for
from gradcheck.infer.inputs.guess import Lengths, Role
from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.names import Names
from gradcheck.model.declarations import Mask, floats, indices, one_hot, simplex
from gradcheck.model.layer import Inputs
from gradcheck.model.structures import Binary

Forms = tuple[Any, ...]

BATCH, COLUMN, ROW, VECTOR, SCALAR = map(floats, ("_ _", "_ 1", "1 _", "_", ""))
DATA = (BATCH, COLUMN, floats("_ _ _ _"), floats("_ _ _"), VECTOR, ROW)
TOKENS = (indices("_ _", "_"), indices("_", "_"))
RARE_DATA = ([BATCH, BATCH], (BATCH, BATCH), SCALAR, floats("_ _ _ _ _"), 2)
MASKS = (
    *(Mask(("_",) * rank, np.dtype(kind)) for kind in (bool, float) for rank in (2, 3, 1, 4)),
    None,
)
LABELS = (one_hot("_ _"), indices("_", "_"), simplex("_ _"), indices("_ _", "_"), one_hot("_"))
BINARY_LABELS = (indices("_", 2), indices("_ 1", 2))
WEIGHTS = ("_ _", "_ _ k k", "k k _ _", "_ 4*_", "_", "_ 1", "_ 3*_", "4*_ _", "_ 2*_", "_ _ k", "")
BIASES = ("_", "_ 1", "4*_", "1 _", "1 _ 1 1", "1 1 1 _", "3*_", "")
FITTED = ("_ N", "N _", "N 1", "N", "1 N", "_ _ N", "_ N _ _", "_ _ _ N", "N _ _")
# The constants of a formula are often widths, rates or times.
POSITIVE, POSITIVES = (floats(dims, 0.25, 4) for dims in ("", "_"))
RIGID = tuple(floats(str(length)) for length in (2, 3, 4, 5, 6, 7, 8, 1))
LENGTH = Lengths.of("_")
SHAPES = tuple(Lengths.of(terms, tuple) for terms in ("_", "_ _ _", "_ _", "_ _ _ _"))
KERNELS = (2, (2, 2), Lengths.of("k k _ _", tuple), Lengths.of("_ _ k k", tuple))

# A name that matches several rows tries each in turn.
BY_NAME: list[tuple[Names, Role, Forms]] = [
    (names.WINDOW, "option", KERNELS),
    (names.STRIDE, "option", (1, (1, 1))),
    (names.PADDING, "option", (1, 0, "same", "valid", "SAME", "VALID", (1, 1))),
    (names.GROUPS, "option", (2,)),
    (names.AXIS, "option", (1, -1, 0)),
    (names.PERMUTATION, "option", ((1, 2, 0), (0, 2, 3, 1))),  # neither is its own inverse
    (names.EPSILON, "option", (1e-5,)),
    (names.FRACTION, "option", (0.4,)),
    (names.COEFFICIENT, "option", (0.7,)),
    (names.LOWER_BOUND, "option", (-0.5,)),
    (names.UPPER_BOUND, "option", (0.7,)),
    (names.EXPONENT, "option", (3,)),
    (names.ACTIVATION, "option", ("tanh", "sigmoid", "relu", "Tanh", "Sigmoid", "ReLU", None)),
    (names.GENERATOR, "option", (np.random.default_rng(0),)),
    (names.WIDTHS, "length", (Lengths.of("_ _ _", list),)),
    (names.CHILD, "option", (Child(1),)),
    (names.CHILDREN, "option", ([Child(1), Child(2)],)),
    (names.LENGTH, "length", (LENGTH,)),
    (names.SHAPE, "length", SHAPES),
]
FLAGS = (1, 0)
BY_TYPE: list[tuple[type, Role, Forms]] = [
    (int, "length", (LENGTH, *FLAGS)),
    (float, "option", (0.4,)),
    (bool, "option", (True, False)),
    (tuple, "length", SHAPES),
]
# Options that bend a gradient on purpose, and the value that switches each off.
NEUTRAL = [(names.DECAY, 0.0), (names.CLIPPING, 1e30), (names.TRUNCATION, 1000)]
UNKNOWN = (LENGTH, 0.4, *SHAPES[:2], VECTOR, BATCH, "tanh", *FLAGS)
CLASSIFIES = re.compile(
    r"entrop|nll|likelihood|softmax|bce|focal|logistic|log_?loss|dice|svm|hinge"
)


def by_name(name: str) -> Forms:
    listed = (form for spellings, _, forms in BY_NAME if name in spellings for form in forms)
    return (*neutral(name), *listed)


def neutral(name: str) -> Forms:
    return tuple(value for spellings, value in NEUTRAL if name in spellings)


def of_option(name: str, hint: Any, code: Code) -> tuple[Role, Forms]:
    """For anything but an array."""
    if typing.get_origin(hint) is typing.Literal:
        return "option", typing.get_args(hint)
    if function := function_for(name, code):
        return "option", (function,)
    words = words_compared_with(name, code)
    kind = typing.get_origin(hint) or hint
    rows = [(role, forms) for spellings, role, forms in BY_NAME if name in spellings]
    rows += [(role, forms) for each, role, forms in BY_TYPE if kind is each]
    rows += [("option", words)] * bool(words)
    objects = _activations(hint, code) if name in names.ACTIVATION else ()
    rows = rows or [("unknown", UNKNOWN)]
    return rows[0][0], (*words, *(form for _, forms in rows for form in forms), *objects)


def of_array(name: str, role: Role, code: Code, given: Inputs) -> Forms:
    if role == "weight":
        shapes = WEIGHTS if name in names.WEIGHT else BIASES
        first = (VECTOR if name in names.WEIGHT else SCALAR,) if _is_regression(code) else ()
        arrays = (*first, *map(floats, (*shapes, *map(str, lengths_in(given)))))
        # To a constructor, `kernel` and `filters` are more often sizes.
        is_built = name not in code.forward.parameters and name in names.WEIGHT
        return (*by_name(name), *arrays) if is_built else (*arrays, *by_name(name))
    if role == "state":
        return (BATCH, COLUMN, VECTOR)
    held = [*given.values(), *code.library.held(code, given)]
    if role == "target":
        usual: Forms = (VECTOR, BATCH, COLUMN) if _is_regression(code) else (BATCH, COLUMN)
        rare = (VECTOR, *BINARY_LABELS, ROW, floats("_ _ _"), one_hot("_ _ _"), SCALAR)
        usual += tuple(floats(f"_ {n}") for n in _widths(held)[:3])
        classifies = CLASSIFIES.search(code.name.lower())
        return (*LABELS, *usual, *rare) if classifies else (*usual, *LABELS, *rare)
    if name == code.forward.starred:
        return ([BATCH, BATCH], *DATA)
    if "mask" in name:
        return MASKS
    is_lookup = "embedding" in code.name.lower() and name in names.DATA
    takes_tokens = is_lookup or name in names.TOKENS
    common: Forms = (*TOKENS, *DATA) if takes_tokens else (*DATA, *TOKENS)
    likely = (*_aligned(held), *common) if not takes_tokens else common
    return (*likely, *_fitted(held), *RARE_DATA, *by_name(name))


def of_variable(code: Code) -> Forms:
    """For what a formula's derivative is by."""
    if code.stacked is not None:
        return (POSITIVE,)
    widths = (floats(str(n)) for n in _widths(code.library.held(code, {}))[:6])
    return (VECTOR, *dict.fromkeys((*widths, *RIGID)), SCALAR, BATCH)


def of_constant(name: str, hint: Any, code: Code) -> Forms:
    """For any other argument that a formula needs."""
    if code.stacked is not None and name in code.forward.parameters:  # a coordinate
        return (VECTOR, POSITIVES, BATCH)
    is_first_time = name in names.TIME and code.forward.required[0] == name
    if hint is float or (is_first_time and code.variables[0] not in names.COEFFICIENTS):
        return (POSITIVE, VECTOR)
    if (name[0].isupper() and name != "Y") or name == "exog":
        return (BATCH, VECTOR, POSITIVE, LENGTH)
    if name in names.SAMPLES:
        return (VECTOR, POSITIVES, BATCH, POSITIVE, Binary(("_",)))
    return (POSITIVE, POSITIVES, BATCH, *of_option(name, hint, code)[1][:2])


def words_compared_with(name: str, code: Code) -> tuple[str, ...]:
    """("max", "mean") where the code compares the option with those, or looks it up among them."""
    value = rf"{re.escape(name)}\w*(?:'\]|\.lower\(\))?"
    tests = re.findall(value + r" (?:[=!]=|(?:not )?in) ('[^']*'|[([{][^)\]}]*)", code.source)
    words = re.findall(r"'([^']*)'", " ".join(tests))
    scope = getattr(code.forward.function, "__globals__", {})
    for table in map(scope.get, re.findall(rf"(\w+)\[(?:self\.)?{value}\]", code.source)):
        words += [key for key in table if isinstance(key, str)] if isinstance(table, dict) else []
    return tuple(dict.fromkeys(words))


def lengths_in(given: Inputs) -> Forms:
    """Those that the user's own arrays and declarations fix."""
    shapes = [getattr(value, "shape", getattr(value, "dims", ())) for value in given.values()]
    return tuple(dict.fromkeys(int(n) for shape in shapes for n in shape if str(n).isdigit()))


def is_lengths(value: Any) -> bool:
    is_short_sequence = isinstance(value, tuple | list) and 0 < len(value) < 6
    return is_short_sequence and all(type(item) is int and item > 0 for item in value)


def _is_regression(code: Code) -> bool:
    """A loss that is given its weights, which are then most often one for each feature."""
    is_loss = code.loss_position is not None or code.name in names.LOSS
    return is_loss and any(name in names.WEIGHT for name in code.forward.parameters)


def _activations(hint: Any, code: Code) -> Iterator[Any]:
    """A smooth one from the layer's own library, as an object and as its class."""
    modules = [inspect.getmodule(each) for each in (code.forward.function, hint)]
    modules += [sys.modules.get(module.__package__ or "") for module in modules if module]
    for module, name in itertools.product(modules, ("Tanh", "Sigmoid")):
        with suppress(AttributeError, TypeError):  # there is none, or it needs arguments
            yield from (getattr(module, name)(), getattr(module, name))


def _aligned(held: list[Any]) -> Forms:
    """Data for a layer whose arrays are all one gain or bias along an axis.

    Thinner data would run too, by being broadcast, and its gradient would then look misshapen.
    """
    shapes = {value.shape for value in held if isinstance(value, np.ndarray) and value.size > 1}
    if len(shapes) != 1 or math.prod(shape := shapes.pop()) != max(shape):
        return ()
    batched = shape if len(shape) > 1 else (1, *shape)
    return (floats(" ".join("_" if n == 1 else str(n) for n in batched)),)


def _widths(held: list[Any]) -> list[int]:
    """The lengths that the layer holds, from its output back to its input."""
    shapes = [getattr(x, "shape", x) for x in held if isinstance(x, np.ndarray) or is_lengths(x)]
    lengths = [n for shape in shapes for n in shape] + [n for n in held if type(n) is int]
    return [n for n in dict.fromkeys(lengths) if n > 0][::-1]


def _fitted(held: list[Any]) -> Iterator[Any]:
    """Data made of the lengths that the layer holds."""
    stated = list(dict.fromkeys(tuple(value) for value in held if is_lengths(value)))
    for n in _widths(held)[::-1][:6]:
        yield from (floats(dims.replace("N", str(n))) for dims in FITTED)
        yield indices("_ _", n)
    for shape in stated:
        yield from (floats(" ".join([batch, *map(str, shape)])) for batch in ("_", ""))
