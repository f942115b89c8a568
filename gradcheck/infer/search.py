"""The search for inputs that a layer runs on, and for the reading of it that fits best."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gradcheck.adapters.subject import Subject
from gradcheck.errors import UsageError
from gradcheck.infer.axes import untied
from gradcheck.infer.domains import domains
from gradcheck.infer.failure import Failure
from gradcheck.infer.fit import Fit, fit, try_fit
from gradcheck.infer.guess import Guess, axes_of
from gradcheck.infer.guessing import guesses
from gradcheck.spec import Spec
from gradcheck.spec.declarations import Floats

T = TypeVar("T")

MOST_FITS = 40
MOST_KEYS = 20
ONE_SAMPLE = re.compile(r"outer\(|diag|newaxis|None\]|\(-1, 1\)")


@dataclass(frozen=True)
class Reading:
    """A fit with its axes told apart."""

    fit: Fit
    guess: Guess  # with named axes of unequal length
    layout: tuple[str, ...] | None  # the form that the data was tried in
    is_accident: bool  # it may have run only because all axes were equally long

    @property
    def merit(self) -> tuple[Any, ...]:
        return (*self.fit.score, not self.is_accident)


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
        for count, tied in enumerate(self.successes(functools.partial(fit, spec=self.spec))):
            best = self.best
            if best is None or tied.score > best.fit.score or (tied.agrees and best.is_accident):
                reading = self._untie(tied)
                best = self.best = reading if best is None or reading.merit > best.merit else best
            if (best.fit.agrees and not best.is_accident) or count == MOST_FITS:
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

    def _untie(self, tied: Fit) -> Reading:
        def holds_up(guess: Guess) -> bool:
            found = try_fit(guess, self.spec)
            return found is not None and found.score[:2] >= tied.score[:2]

        named = untied(tied.guess, holds_up)
        found = try_fit(named, self.spec)
        is_accident = found is None or is_square(named, tied.guess)
        return Reading(found or tied, named, _layout(tied.guess), is_accident)

    def _is_worth_trying(self, guess: Guess) -> bool:
        """A layer that runs on a batch answers for it. Being right on other data is no excuse."""
        best, layout = self.best, _layout(guess)
        if best is None or best.is_accident or not best.fit.layer.wiring.certain:
            return True
        if layout is None or layout == best.layout:
            return layout == best.layout
        # But gradients of the wrong shape may only show that it takes one sample at a time.
        is_vector = len(layout) == 1 and ONE_SAMPLE.search(guess.subject.source)
        return best.fit.misshapen and (layout[1:] == ("1",) or bool(is_vector))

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


def _layout(guess: Guess) -> tuple[str, ...] | None:
    first = [guess.flat[name] for name in guess.named("data")[:1]]
    return first[0].dims if first and isinstance(first[0], Floats) else None
