"""The search for inputs that a layer runs on, and for the reading of it that fits best."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from gradcheck.adapters import names
from gradcheck.adapters.subject import Subject
from gradcheck.errors import UsageError
from gradcheck.infer.axes import untied
from gradcheck.infer.domains import domains
from gradcheck.infer.failure import Failure
from gradcheck.infer.fit import Fit, fit, try_fit
from gradcheck.infer.guess import Guess, Role, Slot, axes_of
from gradcheck.infer.guessing import guesses
from gradcheck.infer.sequels import completed
from gradcheck.spec import Spec
from gradcheck.spec.declarations import Floats

T = TypeVar("T")

MOST_FITS = 24
MOST_RIVALS = 8  # to a reading that shows a fault
MOST_KEYS = 20
ONE_SAMPLE = re.compile(r"outer\(|diag|newaxis|None\]|\(-1, 1\)")


@dataclass(frozen=True)
class Reading:
    """A fit with its axes told apart."""

    fit: Fit
    guess: Guess  # with named axes of unequal length
    tied: Guess  # as it was first tried
    is_accident: bool  # it may have run only because all axes were equally long

    @property
    def is_binding(self) -> bool:
        """Whether the layer has shown that it is meant for such data."""
        wiring = self.fit.layer.wiring
        is_read = wiring.certain or bool(wiring.target and self.fit.right)
        return is_read and not self.is_accident and not self.fit.misleading_shape

    def beats(self, other: "Reading") -> bool:
        """Nearly any formula is right in some degenerate case, so that must not count."""
        weights, others = _dims(self.tied, "weight"), _dims(other.tied, "weight")
        has_new_scalar = weights.count(()) > others.count(())
        has_fewer_axes = weights != others and len(self.guess.sizes) < len(other.guess.sizes)
        is_general = not has_new_scalar and not has_fewer_axes
        is_complete = len(self.fit.layer.gradients) >= len(other.fit.layer.gradients)
        mine, theirs = ((*r.fit.score, not r.is_accident) for r in (self, other))
        says_nothing = not other.fit.layer.wiring.certain and not other.fit.right
        return mine > theirs and (says_nothing or (is_general and is_complete))


@dataclass
class Search:
    subject: Subject
    spec: Spec
    keys: dict[str, list[str]] = field(default_factory=dict)  # that dicts of settings need
    failures: dict[int, Failure] = field(default_factory=dict)  # the first at each stage
    best: Reading | None = None

    @property
    def furthest_failure(self) -> Failure:
        return self.failures[max(self.failures)]

    def run(self) -> Reading | None:
        for count, tied in enumerate(self.successes(self._fit)):
            best = self.best
            if best is None or tied.score > best.fit.score or (tied.agrees and best.is_accident):
                reading = self._untie(tied)
                best = self.best = reading if best is None or reading.beats(best) else best
            budget = MOST_RIVALS if best.is_binding else MOST_FITS
            if (best.fit.agrees and not best.is_accident) or count >= budget:
                break
        return self.best

    def successes(self, attempt: Callable[[Guess], T]) -> Iterator[T]:
        """What `attempt` gives for each guess that the forward runs on."""
        for guess in filter(self._is_worth_trying, guesses(self.subject, self.spec, self.keys)):
            try:
                yield from map(attempt, domains(guess))
            except UsageError:
                raise
            except Exception as error:
                if self._learn_key(error, guess):
                    self.failures.clear()
                    yield from self.successes(attempt)
                    return
                failure = Failure(guess, error)
                self.failures.setdefault(failure.stage, failure)

    def _fit(self, guess: Guess) -> Fit:
        """An array of no known kind that gets no gradient is more likely an option."""
        found = completed(fit(guess, self.spec), self.spec)
        idle = [name for name in guess.named("data")[1:] if name not in found.layer.gradients]
        knobs = [n for n in idle if n in guess.slots and _may_be_an_option(guess.slots[n])]
        if not knobs or all(part.size == 1 for part in found.dy):  # or the target of a loss
            return found
        return try_fit(found.guess.with_options(knobs), self.spec) or found

    def _untie(self, tied: Fit) -> Reading:
        def holds_up(guess: Guess) -> bool:
            found = try_fit(guess, self.spec)
            return found is not None and found.score[:2] >= tied.score[:2]

        named = untied(tied.guess, holds_up)
        found = try_fit(named, self.spec)
        is_accident = found is None or is_square(named, tied.guess)
        return Reading(found or tied, named, tied.guess, is_accident)

    def _is_worth_trying(self, guess: Guess) -> bool:
        """A layer that runs on a batch answers for it. Being right on other data is no excuse."""
        if (best := self.best) is None:
            return True
        if max(guess.sizes.values(), default=0) > max(best.tied.sizes.values(), default=0) > 2:
            return False  # the longer lengths are for layers that refuse the short
        layout, settled = _dims(guess, "data")[:1], _dims(best.tied, "data")[:1]
        if not best.is_binding or layout == settled:
            return True
        # But gradients of the wrong shape may only show that it takes one sample at a time.
        takes_vector = bool(ONE_SAMPLE.search(guess.subject.source))
        is_sample = any(dims[1:] == ("1",) or (takes_vector and len(dims) == 1) for dims in layout)
        return best.fit.misshapen and is_sample

    def _learn_key(self, error: Exception, guess: Guess) -> bool:
        """A KeyError tells of an entry that a dict of settings needs."""
        key = error.args[0] if isinstance(error, KeyError) and error.args else None
        dicts = [name for name, slot in guess.slots.items() if slot.role == "settings"]
        if not isinstance(key, str) or sum(map(len, self.keys.values())) > MOST_KEYS:
            return False
        for name in sorted(dicts, key=lambda n: f"{n}[{key!r}]" not in self.subject.source):
            if key not in self.keys.setdefault(name, []):
                self.keys[name].append(key)
                return True
        return False


def is_square(named: Guess, tied: Guess) -> bool:
    """Whether all the axes of the data turned out to be one."""
    first = named.named("data")[:1]
    return any(len(axes_of(named.flat[n])) == 1 < len(axes_of(tied.flat[n])) for n in first)


def _may_be_an_option(slot: Slot) -> bool:
    arrays = (names.DATA, names.OPERAND, names.PREDICTION)
    is_float = isinstance(slot.forms[0], Floats)
    return slot.origin == "guess" and is_float and not any(slot.name in each for each in arrays)


def _dims(guess: Guess, role: Role) -> list[tuple[str, ...]]:
    arrays = [guess.flat[name] for name in guess.named(role)]
    return [array.dims for array in arrays if isinstance(array, Floats)]
