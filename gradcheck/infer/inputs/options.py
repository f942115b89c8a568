"""Other values for the options of a layer. Most real faults need one of them to show."""

from collections.abc import Callable
from typing import Any, TypeAlias

from gradcheck.infer.inputs.forms import neutral, words_compared_with
from gradcheck.infer.inputs.guess import OMIT, Guess, Slot
from gradcheck.layers import names

WHOLE_NUMBERS = [
    (names.WINDOW, (1, 2, 3)),
    (names.STRIDE, (1, 2, 3)),
    (names.PADDING, (0, 1, 2)),
    (names.GROUPS, (1, 2)),
    (names.AXIS, (0, 1, -1)),
]

Options: TypeAlias = dict[str, list[Any]]  # the values to sweep, by slot


def swept_options(guess: Guess, admits: Callable[[Guess, Slot], bool]) -> Options:
    """For each option that we chose, its value and the others that the caller `admits`."""
    options = {}
    for slot in guess.slots.values():
        if slot.role == "option" and slot.origin == "guess":
            kept = [current := value_of(slot, guess)]
            for value in _alternatives(slot, current, guess):
                if value not in (*kept, OMIT) and admits(guess.having({slot.name: value}), slot):
                    kept.append(value)
            options[slot.name] = kept
    return {name: values for name, values in options.items() if values[1:]}


def value_of(slot: Slot, guess: Guess) -> Any:
    return slot.default if guess.values[slot.name] is OMIT else guess.values[slot.name]


def _alternatives(slot: Slot, current: Any, guess: Guess) -> list[Any]:
    key = slot.name.rpartition(".")[2]
    whole = next((values for spellings, values in WHOLE_NUMBERS if key in spellings), ())
    if key == "where" and "out" in guess.code.forward.parameters:
        return []  # as with any ufunc, the output is stale memory where this is false
    match current:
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
        case int() | float() if 0 <= current < 1:
            return [0.25, 0.6]
        case int() | float():
            return [current + 1] if isinstance(current, int) else [current / 2, current * 1.5]
    return []
