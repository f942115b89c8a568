"""Other options, ranks and optional arrays to try a layer with. Most real faults need one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from gradcheck.infer.inputs.forms import FLAGS, by_name, neutral, words_compared_with
from gradcheck.infer.inputs.guess import OMIT, Guess, Slot, runs, same
from gradcheck.judge.branches import Branch
from gradcheck.judge.coverage import Coverage
from gradcheck.layers import names
from gradcheck.model.declarations import Floats, Integers, Mask
from gradcheck.model.layer import Array

WHOLE_NUMBERS = [
    (names.WINDOW, (1, 2, 3)),
    (names.STRIDE, (1, 2, 3)),
    (names.PADDING, (0, 1, 2)),
    (names.GROUPS, (1, 2)),
    (names.AXIS, (0, 1, -1)),
]

RANKS = {3: ("B steps N", "B N 1"), 4: ("B N rows cols", "B rows cols N"), 1: ("N",)}
MOST_COMPARED = 8
Options: TypeAlias = dict[str, list[Any]]  # the values to sweep, by slot


class Reach:
    """The branches that a guess leaves unreached, which say what is worth varying."""

    def __init__(self, guess: Guess, run: Callable[[Guess], object]) -> None:
        """`run` runs both passes of a guess."""
        self._run = run
        self._coverage = Coverage([guess.code.forward.function, guess.code.backward.function])
        self._coverage.add(self._coverage.visit(lambda: run(guess)))
        self.missing = set(self._coverage.missing)

    @property
    def compared(self) -> list[Any]:
        """The constants in the conditions that lead to them."""
        return [value for branch in self._coverage.missing for value in branch.compared]

    def gained_by(self, variant: Guess) -> set[Branch]:
        if not (self.missing and runs(variant)):
            return set()
        return self._coverage.visit(lambda: self._run(variant)).reached & self.missing


def swept_options(guess: Guess, admits: Callable[[Guess, Slot], bool], reach: Reach) -> Options:
    """For each option that we chose, its value and the others that the caller `admits`."""
    options = {}
    for slot in guess.slots.values():
        is_flag = type(guess.values[slot.name]) is int and guess.values[slot.name] in FLAGS
        is_option = slot.role == "option" or is_flag
        if is_option and slot.origin == "guess" and not _is_stale_memory(slot, guess):
            kept = [current := value_of(slot, guess)]
            compared = [v for v in reach.compared if type(v) is type(current) or current is None]
            compared = [v for v in compared if type(v) in (int, str)]
            for value in (*_alternatives(slot, current, guess), *compared[:MOST_COMPARED]):
                if value not in (*kept, OMIT) and admits(guess.having({slot.name: value}), slot):
                    kept.append(value)
            options[slot.name] = kept
    return {name: values for name, values in options.items() if values[1:]}


def _is_stale_memory(slot: Slot, guess: Guess) -> bool:
    """As with any ufunc, the output is left unwritten where `where` is false."""
    return slot.name == "where" and "out" in guess.code.forward.parameters


def optional_arrays(guess: Guess) -> Iterator[tuple[str, list[Guess]]]:
    """For each argument of the forward that was left at None, the arrays that it makes use of."""
    before, data = guess.outputs(), [guess.flat[name] for name in guess.named("data")[:1]]
    whole = tuple(getattr(data[0], "dims", ())) if data else ()
    axes = [*whole[-1:], *(axis for axis in guess.sizes if axis not in whole), *whole[:1]]
    shapes = dict.fromkeys([*((axis,) for axis in axes), whole, whole[:2], whole[-2:-1] * 2])
    for name, slot in guess.slots.items():
        if name in guess.code.forward.parameters and whole and value_of(slot, guess) is None:
            masks = [Mask(dims, np.dtype(bool)) for dims in (whole, *shapes) if dims]
            arrays = [Floats(dims) for dims in shapes if dims]
            forms = [*masks, *arrays] if name in names.SAYS_MASK else [*arrays, *masks]
            variants = (guess.having_slots([Slot(name, "weight", (form,))]) for form in forms)
            yield name, [each for each in variants if _alters_values(each, before)]


def numbers_as_arrays(guess: Guess) -> Iterator[tuple[str, Guess]]:
    """Each option that defaults to a float, as a 0-d array near that. It may be learnable."""
    for name, slot in guess.slots.items():
        is_number = type(slot.default) is float and slot.default != 0 and slot.origin == "guess"
        if is_number and name in guess.code.forward.parameters:
            low, high = sorted((slot.default * 0.875, slot.default * 1.125))
            yield name, guess.having_slots([Slot(name, "weight", (Floats((), low, high),))])


def integer_arrays(guess: Guess) -> Iterator[tuple[str, Guess]]:
    """Each argument that is usually a whole number and had to be an array, as one of integers."""
    for name, slot in guess.slots.items():
        if type(slot.forms[0]) is int and isinstance(x := guess.values[name], Floats):
            variant = guess.having_slots([Slot(name, "weight", (Integers(x.dims, np.dtype(int)),))])
            if runs(variant):
                yield name, variant


def _alters_values(variant: Guess, before: list[Array]) -> bool:
    after = variant.outputs() if runs(variant) else before
    return not same(before, after) and [y.shape for y in before] == [y.shape for y in after]


def value_of(slot: Slot, guess: Guess) -> Any:
    return slot.default if guess.values[slot.name] is OMIT else guess.values[slot.name]


def _alternatives(slot: Slot, current: Any, guess: Guess) -> list[Any]:
    key = slot.name.rpartition(".")[2]
    whole = next((values for spellings, values in WHOLE_NUMBERS if key in spellings), ())
    match current:
        case None:
            named = [form for form in by_name(key) if type(form) in (int, float, str)]
            axis = [0, 1, -1] if key == "dim" else []
            return [*words_compared_with(key, guess.code), *(whole or axis or named[:2] or [0.7])]
        case bool():
            return [not current]
        case str():
            forms = [form for form in slot.forms if isinstance(form, str)]
            opposite = {"same": "valid", "SAME": "VALID", "valid": "same", "VALID": "SAME"}
            return [
                *words_compared_with(key, guess.code),
                *forms,
                opposite.get(current, current),
            ]
        case (int(), int()) if whole:
            return [type(current)(pair) for pair in (whole[:2], whole[1:], whole[1::-1])]
        case int() if whole or key == "dim":
            return list(whole or (0, 1, -1))
        case int() | float() if neutral(key):
            return [0.25, 0.6] if current == 0 else [slot.default]
        case int() | float() if key in names.EPSILON:
            return [1e-4]
        case int() if slot.role != "option":  # a flag, since no length would do
            return [0, 1, 2]
        case float() if 0 < current < 1e-3:  # a tolerance or a guard, which must stay small
            return [current * 10]
        case int() | float() if 0 <= current < 1:
            return [0.25, 0.6]
        case int() | float():
            # It stays on its side of 1, where the domain of many an exponent ends.
            lower = (current + 1) / 2 if current > 1 else current / 2
            return [current + 1] if isinstance(current, int) else [lower, current * 1.5]
    return []


def other_ranks(guess: Guess) -> Iterator[tuple[int, Guess]]:
    """A batch of rows, as a batch of sequences, as one of images and as a single row."""
    data = {name: guess.values.get(name) for name in guess.named("data")}
    if guess.named("target") or not data or not all(map(_is_free_batch, data.values())):
        return
    if any(guess.slots[name].origin != "guess" for name in data):
        return
    for rank, layouts in RANKS.items():
        variants = (
            guess.fixing({name: _laid_out(x, layout) for name, x in data.items()}).resized(
                {axis: 2 + i for i, axis in enumerate(re.findall("[a-z]+", layout))}
            )
            for layout in layouts
        )
        if variant := next(filter(runs, variants), None):
            yield rank, variant


def _is_free_batch(value: Any) -> bool:
    return isinstance(value, Floats) and len(value.dims) == 2 and not value.dims[0].isdigit()


def _laid_out(x: Any, layout: str) -> Any:
    return replace(
        x, dims=tuple(dict(zip("BN", x.dims)).get(term, term) for term in layout.split())
    )
