"""What moves the output and gets no gradient. The one rule for it, in every array library.

Whatever it is called, such an array keeps a layer from passing. The exceptions are what the user or
the code declares constant, a loss's target, a mask, the samples of a whole model, and the constants
of a formula.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gradcheck.infer.inputs.guess import Guess, Lengths, Slot, runs, same
from gradcheck.layers import names
from gradcheck.model.declarations import Floats, Indices, Mask, OneHot
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.layer import Array
from gradcheck.model.trees import is_within

SPANS = ((0.1, 0.4), (0.5, 0.9))  # within the domain of nearly any coefficient


class Doubt(NamedTuple):
    """A reason why a pass would not be the whole truth."""

    reason: str
    remedy: str = ""  # a field for the Spec


@dataclass
class Caveats:
    """What inference has to say about a reading."""

    notes: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    excused_branches: list[str] = field(default_factory=list)
    constants: set[str] = field(default_factory=set)  # the inputs that get no gradient


@dataclass(frozen=True)
class Gradients:
    """What one run of the backward showed."""

    given: Collection[str]  # the inputs and parameters that got one
    missing: Mapping[str, Array]  # the float arrays that move the output, and got none
    is_loss: bool  # its output is one number, or its backward takes no dy
    takes_upstream: bool = True
    tables: Collection[str] = ()  # what the constructor works out, in a layer that learns nothing
    takes_one_argument: bool = False  # it is a derivative, which is by one argument by its nature


def omissions(
    guess: Guess, gradients: Gradients, wrt: Sequence[str] | None, optional: str | None = None
) -> Caveats:
    """`optional` names an argument that defaults to None, and that we made an array."""
    caveats = Caveats(constants=set(guess.flat) - set(gradients.given))
    disguised = [name for name in _guessed_as_no_floats(guess) if name not in gradients.given]
    lacking, excused = [], []
    for name in (*gradients.missing, *disguised):
        if wrt is not None and not any(is_within(name, wanted) for wanted in wrt):
            continue
        if excuse := _excuse(name, guess, gradients) or "a constant" * (name == optional):
            caveats.notes.append(f"{name} was not checked: it is taken for {excuse}.")
            excused.append(name)
        elif name in gradients.missing or _moves_output_as_array(name, guess):
            lacking.append(name)
    numbers = [k for k in guess.code.forward.required if type(guess.flat.get(k)) is float]
    noted = (*lacking, *excused)
    for name in (k for k in numbers if k not in noted and guess.slot(k).origin == "guess"):
        caveats.notes.append(f"{name} was not checked: it is taken for a plain number.")
    if lacking:
        reason = f"no gradient was found for {', '.join(lacking)}"
        caveats.doubts.append(Doubt(reason, f"wrt={list(gradients.given)!r}"))
    return caveats


def promoted(guess: Guess, fitness: Callable[[Guess, str], int]) -> Guess:
    """The guess with a float array for each argument that turns out to get a gradient as one.

    `fitness` says how well the backward serves that argument; zero if it gives it no gradient.
    """
    for name in _guessed_as_no_floats(guess, stated_too=True):
        as_arrays = _as_arrays(name, guess, scalar_too=True)
        scored = [(fitness(each, name), each) for each in as_arrays]
        best, candidate = max(scored, key=lambda pair: pair[0], default=(0, guess))
        guess = candidate if best else guess
    return guess


def _excuse(name: str, guess: Guess, gradients: Gradients) -> str:
    """What it is, if that needs no gradient."""
    if variables := guess.code.variables:
        return f"a constant, as the derivative is by {', '.join(variables)}"
    if name not in guess.flat:  # the layer holds it
        if name in gradients.tables:
            return "a constant table"
        is_mask = name in names.SAYS_MASK and len(np.unique(gradients.missing[name])) == 2
        has_target = any(_is_target(each, gradients) for each in guess.flat)
        is_of_a_loss = has_target and gradients.takes_one_argument
        return "a mask" if is_mask else "a constant of the loss" * is_of_a_loss
    if name in names.SAYS_MASK:
        return "a mask"
    if _is_target(name, gradients):
        return "the target of a loss"
    if name in gradients.missing:
        return "the samples that a model is fitted to" * _is_samples(name, guess, gradients)
    is_number = isinstance(guess.flat[name], int | float)
    needs_none = gradients.takes_one_argument or not guess.code.library.differentiates_numbers
    return "a plain number" * (is_number and needs_none and _moves_output_as_array(name, guess))


def _is_target(name: str, gradients: Gradients) -> bool:
    return name in names.SAYS_TARGET or (name in names.SAYS_TARGET_IN_A_LOSS and gradients.is_loss)


def _is_samples(name: str, guess: Guess, gradients: Gradients) -> bool:
    """Whether this is the one input of a whole model, to which no gradient flows back.

    Such a model ends in a loss with a target, and nothing that gets a gradient has a value for each
    sample. So the samples must be the one array that is left.
    """
    targets = [each for each in guess.flat if _is_target(each, gradients)]
    left = [each for each in gradients.missing if each in guess.flat and each not in targets]
    if gradients.takes_upstream or not targets or left != [name]:
        return False
    values = guess.sample()
    batch = np.shape(values[targets[0]])[:1]
    return all(np.shape(values[each])[:1] != batch for each in gradients.given if each in values)


def _guessed_as_no_floats(guess: Guess, stated_too: bool = False) -> list[str]:
    """The forward's required arguments for which we chose numbers, lengths or labels."""
    slots = (guess.slots.get(name) for name in guess.code.forward.required)
    return [
        slot.name
        for slot in filter(None, slots)
        if slot.origin == "guess" and (stated_too or not slot.is_stated)
        if type(value := guess.values[slot.name]) in (int, float, OneHot, Mask, Indices, Lengths)
        if not (isinstance(value, Lengths) and value.kind is not int)
    ]


def _moves_output_as_array(name: str, guess: Guess) -> bool:
    for as_array in _as_arrays(name, guess):
        declared = as_array.values[name]
        one, other = (as_array.having({name: replace(declared, min=a, max=b)}) for a, b in SPANS)
        if runs(one) and runs(other) and not same(one.outputs(), other.outputs()):
            return True
    return False


def _as_arrays(name: str, guess: Guess, scalar_too: bool = False) -> Iterator[Guess]:
    """The guess with a float array for this argument, where the output keeps its shape."""
    data = [guess.flat[each] for each in (name, *guess.named("data")[:1])]
    shapes = [getattr(x, "dims", tuple(map(str, getattr(x, "shape", ())))) for x in data]
    dtype = next((x.dtype for x in guess.flat.values() if is_float_array(x)), np.dtype(float))
    before = [y.shape for y in guess.outputs()]
    for dims in dict.fromkeys([(), shapes[0], shapes[-1][-1:], shapes[-1][:1], shapes[-1]]):
        slot = Slot(name, "weight", (Floats(dims, SPANS[0][0], SPANS[-1][1], dtype),))
        variant = guess.having_slots([slot])
        if (
            (dims or scalar_too)
            and runs(variant)
            and [y.shape for y in variant.outputs()] == before
        ):
            yield variant
