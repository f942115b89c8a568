"""The values that a layer's data may take, where nobody has said."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from gradcheck.infer.inputs.guess import Guess, OutsideDomain, Signs, runs, same
from gradcheck.model.declarations import Floats, OneHot, PositiveDefinite, Simplex

MODEST = (-5.0, 5.0)
EDGES = (-math.inf, -1.0, 0.0, 1.0, math.inf)  # where the domains of the usual functions end
INSETS = tuple(10.0**-digits for digits in range(2, 41))  # from an edge, to keep clear of a guard
UNGUARDED = 1e-9  # the inset from an edge that the code does not guard
Span: TypeAlias = tuple[float, float]
ABOUT_SHAPES = re.compile(r"shape|broadcast|unpack|dim|axis|size|align|\dD", re.IGNORECASE)


def domains(guess: Guess) -> Iterator[Guess]:
    """The guess on the widest domain that its forward works on.

    Being right on a narrower one would clear nothing, so none is offered. The exceptions are a loss
    of probabilities, which may count on rows that sum to one, and a function of a symmetric matrix.
    """
    try:
        yield from _ranges(guess)
    except Exception:
        if not (matrices := list(filter(runs, _as_positive_definite(guess)))):
            raise
        yield from matrices
    else:
        yield from _as_positive_definite(guess, _reads_one_triangle)


def _ranges(guess: Guess) -> Iterator[Guess]:
    is_loss = bool(guess.named("target")) and not guess.named("weight")
    failure = None
    try:
        guess.outputs()
    except (OutsideDomain, AssertionError, ValueError, FloatingPointError) as error:
        if ABOUT_SHAPES.search(str(error)) or not _free_data(guess):
            raise
        failure = error
    span = _live_span(guess, is_loss, is_whole=failure is None) if _free_data(guess) else None
    if span is None and failure is None:
        yield _as_loss(guess) if is_loss else guess
        return
    found = [_widened(_within(guess, *span))] if span else []
    found += filter(runs, [_on_simplex(guess)] if is_loss else [])
    if failure and not found:
        raise failure
    yield from found


def _live_span(guess: Guess, is_loss: bool, is_whole: bool) -> Span | None:
    """The longest stretch on which the forward is finite and not clipped. None for all or nothing.

    A clip narrows the domain only where it guards a pole or a zero. One that merely saturates, as
    a ReLU does, is part of the function.
    """
    cells = list(itertools.pairwise(EDGES))
    inner = [(max(low, -4) + 0.2, min(high, 4) - 0.2) for low, high in cells]
    if is_whole and _responds(guess, inner[0]) and _responds(guess, inner[-1]):
        return None
    is_live = _responds if is_whole else lambda guess, span: runs(_within(guess, *span))
    live = [is_live(guess, span) for span in inner]
    stretches = [
        list(group) for alive, group in itertools.groupby(zip(live, cells), lambda c: c[0]) if alive
    ]
    if not stretches or all(live):
        return None
    longest = max(stretches[::-1], key=len)
    low, high = longest[0][1][0], longest[-1][1][1]
    if is_of_probabilities := is_loss and low == 0:
        high = 1.0
    guards = [
        _guard(guess, edge, sign, is_loss) if math.isfinite(edge) else 0
        for edge, sign in ((low, 1), (high, -1))
    ]
    if is_whole and not (any(guards) or is_of_probabilities):
        return None
    insets = [
        max(guard, abs(edge) * UNGUARDED) if guard else UNGUARDED
        for guard, edge in zip(guards, (low, high))
    ]
    return low + insets[0], high - insets[1]


def _guard(guess: Guess, edge: float, inward: int, is_loss: bool) -> float:
    """The inset at which the code stops clipping to keep clear of this edge. Else zero."""

    def rise(near: float) -> float:
        ends = (edge + inward * near * factor for factor in (1, 2))
        with suppress(Exception):
            one, other = (_within(guess, x, x).outputs()[0] for x in ends)
            return float(np.abs(one - other).max()) / near
        return math.nan

    slopes = list(itertools.takewhile(lambda slope: slope > 0, map(rise, INSETS)))
    is_flat_beyond = not _responds(guess, (edge - inward * 0.5,) * 2, (edge,) * 2) and runs(
        _within(guess, edge, edge)
    )
    if not (is_flat_beyond and 0 < len(slopes) < len(INSETS)):
        return 0.0
    last = INSETS[len(slopes) - 1]
    is_steep = is_loss or slopes[-1] > 5 * rise(0.1)
    floor = np.abs(_within(guess, edge, edge).outputs()[0]).max()
    # If the output stays a hair off zero, a clip ended the slope, and not rounding. Another option
    # may move that clip, so keep well clear of it.
    return 2 * last if is_steep else math.sqrt(last) * (0 < floor < 10 * last * slopes[-1])


def _responds(guess: Guess, span: Span, other: Span | None = None) -> bool:
    """Whether the forward runs in this span, and gives another output in another part of it."""
    other = other or (span[0], sum(span) / 2)
    with suppress(Exception):
        return not same(*(_within(guess, *each).outputs() for each in (span, other)))
    return False


def _widened(guess: Guess) -> Guess:
    """Of several arrays, only some may need the narrower domain."""
    for name, x in _free_data(guess)[::-1] if _free_data(guess)[1:] else ():
        wider = guess.having({name: replace(x, min=None, max=None)})
        guess = wider if runs(wider) and not guess.named("target") else guess
    return guess


def _free_data(guess: Guess) -> list[tuple[str, Floats]]:
    return [
        (name, value)
        for name, value in guess.values.items()
        if isinstance(value, Floats) and guess.slots[name].role == "data"
        if guess.slots[name].origin != "spec"
    ]


def _within(guess: Guess, low: float, high: float) -> Guess:
    least, most = (end if math.isfinite(end) else None for end in (low, high))
    return guess.having({name: replace(x, min=least, max=most) for name, x in _free_data(guess)})


def _as_positive_definite(
    guess: Guess, is_wanted: Callable[[Guess, str], bool] = lambda guess, name: True
) -> Iterator[Guess]:
    for name, x in _free_data(guess):
        if len(x.dims) == 2 and not any(map(str.isdigit, x.dims)) and is_wanted(guess, name):
            yield guess.having({name: PositiveDefinite(x.dims)})


def _reads_one_triangle(guess: Guess, name: str) -> bool:
    """As `eigh` does, which takes the other triangle for its mirror image."""
    x = guess.sample()[name]
    with suppress(Exception):
        halves = (guess.having({name: half(x)}).outputs() for half in (np.tril, np.triu))
        return sum(same(each, guess.outputs()) for each in halves) == 1
    return False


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
