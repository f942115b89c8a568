"""Guesses at a layer's inputs, the likeliest first."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gradcheck.errors import UsageError
from gradcheck.infer.inputs.domains import domains
from gradcheck.infer.inputs.failure import Failure
from gradcheck.infer.inputs.guess import Given, Guess, Slot, axes_of, with_terms
from gradcheck.infer.inputs.misreadings import (
    with_converged_defaults,
    with_default_numbers,
    without_broadcast_columns,
)
from gradcheck.infer.inputs.slots import find_slots
from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.numpy.instance import mode_values
from gradcheck.layers.numpy.methods import setup_methods
from gradcheck.model.declarations import Derived
from gradcheck.model.dims import Size, ends_of
from gradcheck.model.layer import Array

T = TypeVar("T")

MOST_KEYS = 20
MOST_GUESSES = 900  # for each way to set the layer up, and each length
COMMON_LENGTHS = (4, 8)  # even, for pooling and heads; the second is for large kernels
KERNEL_LENGTH = 2


@dataclass
class Guesser:
    """Tries guesses at the inputs of some code, and remembers how far the failures got."""

    code: Code
    given: Given
    forward: Callable[[Guess], list[Array]]
    keys: dict[str, list[str]] = field(default_factory=dict)  # that dicts of settings need
    failure: Failure | None = None  # the first of those that got furthest

    @property
    def furthest_failure(self) -> Failure:
        assert self.failure is not None
        return self.failure

    def successes(
        self, attempt: Callable[[Guess], T], is_wanted: Callable[[Guess], bool] = bool
    ) -> Iterator[T]:
        """What `attempt` gives for each wanted guess that the forward runs on."""
        for guess in filter(is_wanted, self._guesses()):
            try:
                for each in domains(with_default_numbers(guess)):
                    yield attempt(with_converged_defaults(without_broadcast_columns(each)))
            except UsageError:
                raise
            except Exception as error:
                failure = Failure.of(guess, error)
                if self._learn_key(failure.error, guess):
                    self.failure = None
                    yield from self.successes(attempt, is_wanted)
                    return
                self.failure = max(self.failure or failure, failure, key=lambda f: f.progress)

    def _guesses(self) -> Iterator[Guess]:
        given = self.given
        families = [
            (code, find_slots(code, given.inputs, self.keys)) for code in _setups(self.code)
        ]
        is_set = given.call or any(mode_values(name, None, self.code) for name in given.inputs)
        training = None if is_set else True
        for common, (code, slots) in itertools.product(COMMON_LENGTHS, families):
            for values in itertools.islice(_fillings(list(slots.values())), MOST_GUESSES):
                sizes = _sizes(values, given, common)
                yield Guess(code, self.forward, slots, values, sizes, given.sizes, training)

    def _learn_key(self, error: Exception, guess: Guess) -> bool:
        """A KeyError tells of an entry that a dict of settings needs."""
        key = error.args[0] if isinstance(error, KeyError) and error.args else None
        dicts = [name for name, slot in guess.slots.items() if slot.role == "settings"]
        if not isinstance(key, str) or sum(map(len, self.keys.values())) > MOST_KEYS:
            return False
        for name in sorted(dicts, key=lambda n: f"{n}[{key!r}]" not in self.code.source):
            if key not in self.keys.setdefault(name, []):
                self.keys[name].append(key)
                return True
        return False


def _setups(code: Code) -> list[Code]:
    """Some layers expect their network to tell them their input shape, and to initialise them."""
    found = [] if code.library.has_autodiff else setup_methods(code)
    setters = tuple(method for method in found if method.name in names.SHAPE_SETTER)
    setups = [(), setters, *((*setters, method) for method in found[len(setters) :])]
    return [replace(code, setup=setup) for setup in dict.fromkeys(setups)]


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


def _sizes(values: Mapping[str, Any], given: Given, common: int) -> dict[str, int]:
    needs = [
        name for value in values.values() if isinstance(value, Derived) for name in value.needs
    ]
    axes = [*axes_of(dict(values)), *(name for name in needs if name not in values)]
    return {
        axis: _clamped(KERNEL_LENGTH if axis.startswith("_k") else common, given.sizes.get(axis))
        for axis in axes
    }


def _clamped(length: int, size: Size | None) -> int:
    least, most = ends_of((None, None) if size is None else size)
    length = max(length, least) if isinstance(least, int) else length
    return min(length, most) if isinstance(most, int) else length
