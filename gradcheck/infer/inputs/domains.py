"""The values that a layer's data may take, where nobody has said."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradcheck.infer.inputs.guess import Guess, OutsideDomain, Signs, same
from gradcheck.model.declarations import Floats, OneHot, Simplex

# Clear of the guards that a logarithm is usually given.
POSITIVE, PROBABILITY, MODEST = (1e-3, None), (1e-3, 1 - 1e-3), (-5.0, 5.0)
ABOUT_SHAPES = re.compile(r"shape|broadcast|unpack|dim|axis|size|align|\dD", re.IGNORECASE)


def domains(guess: Guess) -> Iterator[Guess]:
    """The guess on the widest domain that its forward works on.

    Being right on a narrower one would clear nothing, so none is offered. The exception is a loss
    of probabilities, which may count on rows that sum to one.
    """
    is_loss = bool(guess.named("target")) and not guess.named("weight")
    spans = [PROBABILITY] if is_loss else [POSITIVE, PROBABILITY]
    candidates = [guess, *(_within(guess, *span) for span in spans)]
    on_simplex = [_on_simplex(guess)] if is_loss else []
    errors = []
    for candidate in candidates + on_simplex:
        try:
            candidate.outputs()
        except (OutsideDomain, AssertionError, ValueError, FloatingPointError) as error:
            errors.append(error)
            if ABOUT_SHAPES.search(str(error)):
                break
            continue
        if not (candidate is guess and is_loss and _is_flat(guess, (-2, -1), (-4, -1))):
            yield _as_loss(candidate) if is_loss and candidate is guess else candidate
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


def _as_loss(guess: Guess) -> Guess:
    """Narrow the domain of a loss of any real scores, where its behaviour calls for that."""
    if not _free_data(guess):
        return guess
    if _depends_on_margin(guess):  # labels of 0 and 1 would hide a forgotten sign
        target = guess.named("target")[0]
        return guess.having({target: Signs(guess.values[target].dims)})
    return _within(guess, *MODEST) if _clips_its_softmax(guess) else guess


def _is_flat(guess: Guess, *spans: tuple[float, float]) -> bool:
    """Whether the output is the same for data in either span, as where a loss clips them."""
    if not (data := _free_data(guess)[:1]):
        return False
    try:
        near, far = (
            guess.having({name: replace(x, min=low, max=high) for name, x in data}).outputs()
            for low, high in spans
        )
    except Exception:
        return True
    return same(near, far)


def _clips_its_softmax(guess: Guess) -> bool:
    """Whether the loss ignores a common shift of the scores, and stops growing as they spread."""
    name = _free_data(guess)[0][0]
    x = guess.sample()[name]
    with suppress(Exception):
        plain, shifted, wide, wider = (
            guess.having({name: scores}).outputs() for scores in (x, x + 1, 2000 * x, 4000 * x)
        )
        return np.allclose(plain[0], shifted[0]) and np.allclose(wide[0], wider[0], atol=1e-3)
    return False


def _depends_on_margin(guess: Guess) -> bool:
    """Whether the loss is a curved function of target * score alone, as a hinge is."""
    (name, _), target = _free_data(guess)[0], guess.named("target")[0]
    if guess.slot(target).origin != "guess" or not isinstance(
        guess.values[target], Floats | OneHot
    ):
        return False
    x, y = (guess.sample()[each] for each in (name, target))
    y = np.where(y > 0.5, 1.0, -1.0)
    with suppress(Exception):
        plain, traded, doubled = (
            guess.having({name: a * x, target: b * y}).outputs()[0]
            for a, b in ((1, 1), (-2, -0.5), (2, 1))
        )
        is_curved = not (np.allclose(2 * plain, doubled) or np.allclose(plain, doubled))
        return is_curved and np.allclose(plain, traded)
    return False
