"""The search for inputs that a layer runs on, and for the reading of it that fits best."""

import re
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gradcheck.adapters.subject import Subject
from gradcheck.infer.axes import untied
from gradcheck.infer.fit import BackwardFailed, Fit, fit, try_fit
from gradcheck.infer.guess import Guess, axes_of
from gradcheck.infer.guessing import guesses
from gradcheck.infer.probe import OutsideDomain, outputs, same
from gradcheck.spec import Spec
from gradcheck.spec.declarations import Floats, Simplex

MOST_FITS = 60
POSITIVE, UNIT = {"min": 1e-3}, {"min": 1e-3, "max": 1 - 1e-3}
ABOUT_SHAPES = re.compile(r"shape|broadcast|unpack|dim|axis|size|align|\dD", re.IGNORECASE)
ONE_SAMPLE = re.compile(r"outer\(|diag|newaxis|None\]|\(-1, 1\)")


@dataclass(frozen=True)
class Failure:
    guess: Guess
    error: Exception

    @property
    def progress(self) -> int:
        """How far it got: into the constructor, the forward or the backward."""
        calls = [frame.name for frame in traceback.extract_tb(self.error.__traceback__)]
        return 2 if isinstance(self.error, BackwardFailed) else int("build" not in calls)

    def __str__(self) -> str:
        error = getattr(self.error, "cause", self.error)
        part = ("constructor", "forward", "backward")[self.progress]
        ours = Path(__file__).parents[1]
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if "numpy/" not in f.filename
        ]
        if not frames or Path(frames[-1].filename).is_relative_to(ours):
            return f"in the {part}, {error}"
        place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}"
        return f"the {part} raised {type(error).__name__} at {place}: {error}".rstrip(": ")


@dataclass(frozen=True)
class Reading:
    """A fit with its axes told apart."""

    fit: Fit
    guess: Guess  # with named axes of unequal length
    layout: Any  # the form that the data was tried in
    is_accident: bool  # it may have run only because all axes were equally long


@dataclass
class Search:
    subject: Subject
    spec: Spec
    keys: dict[str, list[str]] = field(default_factory=dict)  # that dicts of settings need
    failure: Failure | None = None  # the one that got furthest

    def best(self) -> Reading | None:
        best = None
        for count, (guess, tied) in enumerate(self._fits(lambda guess: _may_replace(best, guess))):
            if best is None or tied.score > best.fit.score or (tied.agrees and best.is_accident):
                reading = self._untie(guess, tied)
                if best is None or _merit(reading) > _merit(best):
                    best = reading
            if (best.fit.agrees and not best.is_accident) or count == MOST_FITS:
                break
        return best

    def _untie(self, guess: Guess, tied: Fit) -> Reading:
        named = untied(tied, self.spec)
        found = try_fit(named, self.spec)
        axes = [axes_of(named.flat[name]) for name in named.named("data")[:1]]
        is_square = any(len(a) == 1 and len(axes_of(_layout(guess))) > 1 for a in axes)
        return Reading(found or tied, named, _layout(guess), found is None or is_square)

    def _fits(self, is_wanted: Any) -> Iterator[tuple[Guess, Fit]]:
        for guess in guesses(self.subject, self.spec, self.keys):
            try:
                for narrowed in self._domains(guess) if is_wanted(guess) else ():
                    yield guess, fit(narrowed, self.spec)
            except Exception as error:
                if self._learn_key(error, guess):
                    self.failure = None
                    yield from self._fits(is_wanted)
                    return
                failure = Failure(guess, error)
                if self.failure is None or failure.progress > self.failure.progress:
                    self.failure = failure

    def _domains(self, guess: Guess) -> Iterator[Guess]:
        """The widest domain that the forward works on. A loss may also want rows that sum to 1."""
        is_loss = bool(guess.named("target")) and not guess.named("weight")
        domains = [guess, *(_bounded(guess, b) for b in ([UNIT] if is_loss else [POSITIVE, UNIT]))]
        on_simplex = [_on_simplex(guess)] * is_loss
        first_error = None
        for narrowed in domains + on_simplex:
            try:
                outputs(narrowed)
            except (OutsideDomain, AssertionError, ValueError, FloatingPointError) as error:
                first_error = first_error or error
                if ABOUT_SHAPES.search(str(error)):
                    break
                continue
            if narrowed is guess and is_loss and _clips(guess):
                continue
            yield narrowed
            yield from on_simplex * (narrowed is domains[1])
            return
        raise first_error or OutsideDomain("the output does not depend on the input")

    def _learn_key(self, error: Exception, guess: Guess) -> bool:
        """A KeyError tells of an entry that a dict of settings needs."""
        key = error.args[0] if isinstance(error, KeyError) and error.args else None
        dicts = [name for name, slot in guess.slots.items() if _is_open_dict(slot.forms[0])]
        if not isinstance(key, str) or sum(map(len, self.keys.values())) > 20:
            return False
        for name in sorted(dicts, key=lambda n: f"{n}[{key!r}]" not in self.subject.source):
            if key not in self.keys.setdefault(name, []):
                self.keys[name].append(key)
                return True
        return False


def _merit(reading: Reading) -> tuple[Any, ...]:
    return (*reading.fit.score, not reading.is_accident)


def _may_replace(best: Reading | None, guess: Guess) -> bool:
    """A layer that runs on a batch answers for it. Being right on other data does not clear it."""
    if best is None or best.is_accident or not best.fit.layer.wiring.certain:
        return True
    layout = _layout(guess)
    if not isinstance(layout, Floats) or layout == best.layout:
        return bool(type(layout) is type(best.layout))
    # But gradients of the wrong shape may only show that it takes one sample at a time.
    is_vector = len(layout.dims) == 1 and ONE_SAMPLE.search(guess.subject.source)
    return best.fit.misshapen and (layout.dims[1:] == ("1",) or bool(is_vector))


def _layout(guess: Guess) -> Any:
    return next((guess.flat[name] for name in guess.named("data")), None)


def _free_data(guess: Guess) -> dict[str, Floats]:
    return {
        name: value
        for name, value in guess.values.items()
        if isinstance(value, Floats) and guess.slots[name].role == "data"
        if guess.slots[name].origin != "spec"
    }


def _bounded(guess: Guess, bounds: dict[str, Any]) -> Guess:
    return guess.having({name: replace(x, **bounds) for name, x in _free_data(guess).items()})


def _on_simplex(guess: Guess) -> Guess:
    first = list(_free_data(guess).items())[:1]
    return guess.having({name: Simplex(x.dims) for name, x in first if x.dims})


def _clips(guess: Guess) -> bool:
    """Whether a loss clips what it is given, as one of probabilities does."""
    if not _free_data(guess) or "log" not in guess.subject.source:
        return False
    try:
        near, far = (outputs(_bounded(guess, {"min": low, "max": -1.0})) for low in (-2.0, -4.0))
    except Exception:
        return True
    return same(near, far)


def _is_open_dict(form: Any) -> bool:
    return isinstance(form, dict) and not form
