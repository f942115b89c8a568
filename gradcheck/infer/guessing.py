"""Guesses at a layer's inputs, the likeliest first."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gradcheck.adapters import names
from gradcheck.adapters.run import mode_values
from gradcheck.adapters.subject import Subject, setup_methods
from gradcheck.infer.guess import Guess, Slot, axes_of, with_terms
from gradcheck.infer.slots import find_slots
from gradcheck.layer import Size
from gradcheck.spec import Spec
from gradcheck.spec.declarations import Derived
from gradcheck.spec.dims import ends_of

MOST_GUESSES = 900  # for each way to set the layer up, and each length
COMMON_LENGTHS = (4, 8)  # even, for pooling and heads; the second is for large kernels
KERNEL_LENGTH = 2


def guesses(subject: Subject, spec: Spec, keys: Mapping[str, list[str]]) -> Iterator[Guess]:
    families = [(each, find_slots(each, spec.inputs, keys)) for each in _setups(subject)]
    is_set = any(mode_values(name, None, subject) for name in spec.inputs)
    for common in COMMON_LENGTHS:
        for each, slots in families:
            for values in itertools.islice(_fillings(list(slots.values())), MOST_GUESSES):
                sizes = _sizes(values, spec, common)
                yield Guess(each, slots, values, sizes, spec.sizes, None if is_set else True)


def _setups(subject: Subject) -> list[Subject]:
    """Some layers expect their network to tell them their input shape, and to initialise them."""
    found = setup_methods(subject)
    setters = tuple(method for method in found if method.name in names.SHAPE_SETTER)
    setups = [(), setters, *((*setters, method) for method in found[len(setters) :])]
    return [replace(subject, setup=setup) for setup in dict.fromkeys(setups)]


def _fillings(slots: list[Slot]) -> Iterator[dict[str, Any]]:
    """First those in which slots of a kind take the same form, as two biases nearly always do."""
    kinds = [next(i for i, other in enumerate(slots) if _alike(other, slot)) for slot in slots]
    leaders = sorted(set(kinds))

    def together(counts: Sequence[int]) -> Iterator[tuple[int, ...]]:
        choices = _by_total([counts[i] for i in leaders])
        spread = (tuple(choice[leaders.index(kind)] for kind in kinds) for choice in choices)
        return itertools.islice(spread, MOST_GUESSES // 3)

    counts = [len(slot.forms) for slot in slots]
    # With weights to shape as well, the options keep their likeliest form for a start.
    has_weights = any(slot.role == "weight" and slot.forms[1:] for slot in slots)
    of_arrays = [1 if has_weights and s.role == "option" else len(s.forms) for s in slots]
    seen = set()
    for choice in itertools.chain(together(of_arrays), together(counts), _by_total(counts)):
        if choice not in seen:
            seen.add(choice)
            yield {
                slot.name: _with_new_axes(slot.forms[form], i, slot.origin != "guess")
                for i, (slot, form) in enumerate(zip(slots, choice))
            }


def _alike(first: Slot, second: Slot) -> bool:
    spelled = [[getattr(form, "terms", form) for form in slot.forms] for slot in (first, second)]
    return first is second or (
        first.origin == second.origin == "guess" and spelled[0] == spelled[1]
    )


def _by_total(counts: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Every tuple of indices below `counts`, in order of their sum."""
    for total in range(sum(counts) - len(counts) + 1):
        yield from _summing_to(total, counts)


def _summing_to(total: int, counts: Sequence[int]) -> Iterator[tuple[int, ...]]:
    if not counts:
        yield ()
        return
    room = sum(counts[1:]) - len(counts[1:])
    for first in range(max(0, total - room), min(counts[0] - 1, total) + 1):
        yield from ((first, *rest) for rest in _summing_to(total - first, counts[1:]))


def _with_new_axes(form: Any, slot: int, given: bool) -> Any:
    numbers, blank = itertools.count(), re.compile(r"\b_\b" if given else r"\b[_k]\b")

    def new_axis(match: re.Match[str]) -> str:
        return f"_{match[0]}{slot}_{next(numbers)}"

    return with_terms(form, lambda term: blank.sub(new_axis, term))


def _sizes(values: Mapping[str, Any], spec: Spec, common: int) -> dict[str, int]:
    needs = [
        name for value in values.values() if isinstance(value, Derived) for name in value.needs
    ]
    axes = [*axes_of(dict(values)), *(name for name in needs if name not in values)]
    return {
        axis: _clamped(KERNEL_LENGTH if axis.startswith("_k") else common, spec.sizes.get(axis))
        for axis in axes
    }


def _clamped(length: int, size: Size | None) -> int:
    least, most = ends_of((None, None) if size is None else size)
    length = max(length, least) if isinstance(least, int) else length
    return min(length, most) if isinstance(most, int) else length
