"""The values that a layer's data may take, where nobody has said."""

import re
from collections.abc import Iterator
from dataclasses import replace

from gradcheck.infer.guess import Guess
from gradcheck.infer.probe import OutsideDomain, outputs, same
from gradcheck.spec.declarations import Floats, Simplex

# Clear of the guards that a logarithm is usually given.
POSITIVE, PROBABILITY, MODEST = (1e-3, None), (1e-3, 1 - 1e-3), (-5.0, 5.0)
CLIPS_ITS_SOFTMAX = re.compile(r"(?=.*clip\()(?=.*log\()(?=.*exp\()", re.DOTALL)
ABOUT_SHAPES = re.compile(r"shape|broadcast|unpack|dim|axis|size|align|\dD", re.IGNORECASE)


def domains(guess: Guess) -> Iterator[Guess]:
    """The widest that the forward works on. Being right on a narrower one clears nothing.

    The exception is a loss of probabilities, which may count on rows that sum to one.
    """
    is_loss = bool(guess.named("target")) and not guess.named("weight")
    spans = [PROBABILITY] if is_loss else [POSITIVE, PROBABILITY]
    if is_loss and CLIPS_ITS_SOFTMAX.match(guess.subject.source):
        guess = _within(guess, *MODEST)
    candidates = [guess, *(_within(guess, *span) for span in spans)]
    on_simplex = [_on_simplex(guess)] if is_loss else []
    errors = []
    for candidate in candidates + on_simplex:
        try:
            outputs(candidate)
        except (OutsideDomain, AssertionError, ValueError, FloatingPointError) as error:
            errors.append(error)
            if ABOUT_SHAPES.search(str(error)):
                break
            continue
        if not (candidate is guess and is_loss and _clips(guess)):
            yield candidate
            yield from on_simplex if candidate is candidates[-1] else ()
            return
    raise errors[0]


def _free_data(guess: Guess) -> list[tuple[str, Floats]]:
    return [
        (name, value)
        for name, value in guess.values.items()
        if isinstance(value, Floats) and guess.slots[name].role == "data"
        if guess.slots[name].origin != "spec"
    ]


def _within(guess: Guess, low: float, high: float | None) -> Guess:
    return guess.having({name: replace(x, min=low, max=high) for name, x in _free_data(guess)})


def _on_simplex(guess: Guess) -> Guess:
    return guess.having({name: Simplex(x.dims) for name, x in _free_data(guess)[:1] if x.dims})


def _clips(guess: Guess) -> bool:
    """Whether a loss is flat below zero, as one that clips probabilities is."""
    if not _free_data(guess) or "log" not in guess.subject.source:
        return False
    name, x = _free_data(guess)[0]
    try:
        near, far = (outputs(guess.having({name: replace(x, min=n, max=-1)})) for n in (-2, -4))
    except Exception:
        return True
    return same(near, far)
