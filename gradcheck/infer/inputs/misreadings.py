"""Guesses that run, though the layer is not meant for them. Each shows in what the forward does."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.infer.inputs.guess import Guess, Lengths, Slot, runs, same
from gradcheck.model.declarations import Floats

WIDE = 11  # unlike any length that a guess is tried at


def with_converged_defaults(guess: Guess) -> Guess:
    """The guess with the author's own value for each length that is a count of iterations."""
    for slot in guess.slots.values():
        is_shrunk = isinstance(guess.values[slot.name], Lengths) and type(slot.default) is int
        if is_shrunk and _converges(guess, slot):
            guess = guess.having_slots([replace(slot, forms=(slot.default,))])
    return guess


def with_default_numbers(guess: Guess) -> Guess:
    """The guess with the author's own value for each small number that is no length at all."""
    for slot in guess.slots.values():
        is_length = isinstance(value := guess.values[slot.name], Lengths) and value.kind is int
        if is_length and slot.default in (1, 2) and _shapes_nothing(guess, slot):
            guess = guess.having_slots([replace(slot, role="option", forms=(slot.default,))])
    return guess


def _shapes_nothing(guess: Guess, slot: Slot) -> bool:
    """Whether it moves the output, and yet no shape of that or of what the layer holds."""

    def shapes(each: Guess) -> list[Any]:
        held = each.code.library.held(each.code, each.sample())
        arrays = [*each.outputs(), *(x for x in held if isinstance(x, np.ndarray | tuple))]
        return [getattr(x, "shape", x) for x in arrays]

    with suppress(Exception):
        other = guess.having({slot.name: slot.default})
        is_moved = not same(other.outputs(), guess.outputs())
        return is_moved and shapes(other) == shapes(guess)
    return False


def _converges(guess: Guess, slot: Slot) -> bool:
    """Whether the output still moves at a small value, and has come to rest at the default."""
    with suppress(Exception):
        small, rough = guess.outputs(), guess.having({slot.name: 2}).outputs()
        if same(small, rough) or [y.shape for y in small] != [y.shape for y in rough]:
            return False
        usual, longer = (guess.having({slot.name: slot.default + n}).outputs() for n in (0, 1))
        return not same(small, usual) and all(map(np.allclose, usual, longer))
    return False


def as_vectors(guess: Guess) -> Guess | None:
    """The guess with vectors, if the forward takes each matrix for one long vector."""
    arrays = {name: x for name, x in guess.values.items() if isinstance(x, Floats) and x.dims}
    shapes = {x.dims for x in arrays.values()}
    if len(shapes) != 1 or any(guess.slots[name].origin != "guess" for name in arrays):
        return None
    axis, *others = shapes.pop()
    if not (others and all(each in guess.sizes for each in (axis, *others))):
        return None
    vectors = guess.fixing({name: replace(x, dims=(axis,)) for name, x in arrays.items()})
    with suppress(Exception):
        whole = vectors.resized({axis: math.prod(guess.sizes[each] for each in (axis, *others))})
        pairs = zip(whole.outputs(), guess.outputs(), strict=True)
        return vectors if all(np.allclose(a.ravel(), b.ravel()) for a, b in pairs) else None
    return None


def without_broadcast_columns(guess: Guess) -> Guess:
    """The guess with vectors, if columns run only by being broadcast to squares."""
    vectors = {
        name: replace(x, dims=x.dims[:1])
        for name, x in guess.values.items()
        if isinstance(x, Floats) and x.dims[1:] == ("1",) and guess.slots[name].origin == "guess"
    }
    if vectors and runs(other := guess.having(vectors)):
        return other if other.outputs()[0].size < guess.outputs()[0].size else guess
    return guess


def trivial_columns(guess: Guess) -> Iterator[str]:
    """The data that we made a single column, though the forward is written for wider rows."""
    data = [name for name in guess.named("data") if guess.slot(name).origin == "guess"]
    for name in data:
        x = guess.flat[name]
        if isinstance(x, Floats) and x.dims[1:] == ("1",) and name in guess.values:
            wide = guess.having({name: replace(x, dims=(x.dims[0], "_wide"))})
            wide = wide.resized({"_wide": WIDE})
            if runs(wide) and (name != data[0] or _has_rows_apart(wide, name)):
                yield name


def _has_rows_apart(guess: Guess, name: str) -> bool:
    """Whether each row is a sample of its own, whose entries act together."""
    x = guess.sample()[name]
    others = np.concatenate([x[:1], x[1:] * 0.875])
    with suppress(Exception):
        first, moved = (guess.having({name: each}).outputs()[0][0] for each in (x, others))
        return np.array_equal(first, moved) and as_vectors(guess) is None
    return False
