"""Common slips. Each is named only if it accounts for every failing example in hand."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradcheck.diagnose.exhibit import Exhibit
from gradcheck.judge.native import gradient_name
from gradcheck.oracle.differences import Differences
from gradcheck.oracle.screen import Screen
from gradcheck.oracle.slope import claim_of
from gradcheck.precise import Leak

# Each test yields the wordings that fit one example, the most telling first.
Test = Callable[[Exhibit], Iterator[str]]


def likely_slip(cases: Sequence[Exhibit]) -> str:
    if cases[0].yours.shape != cases[0].x.shape:
        cases, tests = [c for c in cases if c.yours.shape != c.x.shape], SHAPE_TESTS
    else:
        cases, tests = [c for c in cases if c.yours.shape == c.x.shape and c.wrong], VALUE_TESTS
    for test in tests if cases else ():
        fitting = list(test(cases[0]))
        for case in cases[1:]:
            if fitting:
                also = set(test(case))
                fitting = [wording for wording in fitting if wording in also]
        # Any one number is some multiple of any other.
        if fitting and (test is not _factor or sum(len(case.wrong) for case in cases) > 1):
            shapes = {tuple(x.shape for x in c.oracle.point.values.values()) for c in cases}
            if test is _factor and len(shapes) == 1 and len(fitting) > 1:  # a length may be chance
                return f"{fitting[-1]}; perhaps {fitting[0]}"
            return fitting[0]
    return ""


def _extra_axes(case: Exhibit) -> Iterator[str]:
    if case.yours.size == case.x.size and case.matches(case.yours.reshape(case.x.shape)):
        yield "the values are right, and only need a reshape"


def _missing_sum(case: Exhibit) -> Iterator[str]:
    extra = case.yours.ndim - case.x.ndim
    if extra >= 0 and case.yours.size >= case.x.size:
        stretched = (extra + axis for axis, length in enumerate(case.x.shape) if length == 1)
        summed = case.yours.sum((*range(extra), *stretched), keepdims=True)
        if summed.size == case.x.size and case.matches(summed.reshape(case.x.shape)):
            yield f"a sum is missing, over the axes along which {case.name} is broadcast"


def _transposed(case: Exhibit) -> Iterator[str]:
    if case.yours.ndim > 1 and case.matches(case.yours.mT):
        yield "the gradient is transposed"


def _swapped(case: Exhibit) -> Iterator[str]:
    for name, gradient in case.native.gradients.items():
        differs = case.yours.shape != case.x.shape or case.yours.any()
        if (
            name != case.name
            and differs
            and gradient.any()
            and case.matches(np.asarray(gradient, float))
        ):
            yield f"the gradient of {case.name} is returned in the place of {gradient_name(name)}"


def _narrow_dtype(case: Exhibit) -> Iterator[str]:
    dtype = case.native.gradients[case.name].dtype
    true = np.array(list(case.truth.values()))
    if dtype.kind in "iu" and (np.abs(case.yours.flat[list(case.truth)] - true) < 1).all():
        yield f"the gradient is stored as {dtype}, which drops its fraction"


def _stopped(case: Exhibit) -> Iterator[str]:
    """Named only if the gradient is right once what was stopped counts as constant."""
    point = replace(case.oracle.point, honours_stops=True)
    if case.oracle.stopped_at and case.direction:
        claim = claim_of(point.gradients, case.direction)
        with suppress(Leak):
            method = Screen if case.oracle.is_large else Differences
            miss = method(point).slope(case.direction, claim).miss(claim.value)
            if miss <= case.oracle.precision.stability * claim.size:
                place = os.path.basename(case.oracle.stopped_at)
                yield f'it is stopped at {place}. If that is meant, assume="stopped gradients"'


def _flat_forward(case: Exhibit) -> Iterator[str]:
    if case.yours.any() and not any(case.truth.values()):
        yield "the forward is flat. If it stands for a smooth one, give that as surrogate="


def _zero(case: Exhibit) -> Iterator[str]:
    if not case.yours.any():
        yield "the gradient is left at zero"


def _sign(case: Exhibit) -> Iterator[str]:
    if case.matches(-case.yours):
        yield "the sign is flipped"


def _factor(case: Exhibit) -> Iterator[str]:
    entry = max(case.truth, key=lambda i: abs(case.truth[i]))
    yours, true = float(case.yours.flat[entry]), case.truth[entry]
    if not (yours and true and math.isfinite(yours) and case.matches(case.yours * (true / yours))):
        return
    for name, value in _quantities(case).items():
        if case.matches(case.yours / value):
            yield (
                f"too large by a factor of {name}: a division by it is missing"
                if value > 1
                else f"a division by {name} is missing"
            )
        if case.matches(case.yours * value):
            yield (
                f"too small by a factor of {name}"
                if value > 1
                else f"a factor of {name} is missing"
            )
        if value > 1 and case.matches(case.yours * value / (value - 1)):
            yield f"divided by {name} in place of {name} - 1"
        if value > 1 and case.matches(case.yours * (value - 1) / value):
            yield f"divided by {name} - 1 in place of {name}"
    ratio = yours / true
    if abs(ratio - 1) < 0.01:
        factor = f"1 {'-' if ratio < 1 else '+'} {abs(ratio - 1):.2g}"
    else:
        factor = f"{ratio:.3g}"
    yield f"off by a constant factor: yours is {factor} times the truth"


def _quantities(case: Exhibit) -> dict[str, float]:
    """The numbers that a gradient might have to be divided by."""
    example = case.native.example
    quantities: dict[str, float] = dict(example.sizes)
    for name, value in example.inputs.items():
        if isinstance(value, np.ndarray):
            quantities |= {f"{name}.shape[{axis}]": n for axis, n in enumerate(value.shape)}
            quantities[f"{name}.size"] = value.size
        elif isinstance(value, int | float):
            quantities[name] = value
    if len(example.dy) == 1:
        quantities |= {f"dy.shape[{axis}]": n for axis, n in enumerate(example.dy[0].shape)}
    return {name: value for name, value in quantities.items() if value not in (0, 1)}


def _dy_misused(case: Exhibit) -> Iterator[str]:
    scaled = case.rerun(dy=tuple(-2 * dy for dy in case.native.example.dy))
    if scaled is None:
        return
    if case.yours.any() and np.array_equal(scaled, case.yours):
        yield "dy is ignored"
    elif np.abs(scaled + 2 * case.yours).max() > 1e-3 * np.abs(case.yours).max():
        yield "the backward is not linear in dy"


def _missing_transpose(case: Exhibit) -> Iterator[str]:
    inputs = case.native.example.inputs
    for name in _matrices(case):
        if inputs[name].shape[-1] == inputs[name].shape[-2]:
            mended = case.rerun(inputs={**inputs, name: inputs[name].mT.copy()})
            if mended is not None and case.matches(mended):
                yield f"a transpose of {name} is missing, or one too many"


def _missing_shortcut(case: Exhibit) -> Iterator[str]:
    for dy in case.oracle.point.dy:
        if dy.shape == case.yours.shape and case.matches(case.yours + dy):
            yield "the shortcut is missing: the truth is yours + dy"
        for name in _matrices(case):
            matrix = np.asarray(case.native.example.inputs[name], float)
            for text, factor in ((f"{name}.T", matrix.T), (name, matrix)):
                fits = matrix.ndim == 2 and dy.shape[-1:] == factor.shape[:1]
                if (
                    fits
                    and (dy @ factor).shape == case.x.shape
                    and case.matches(case.yours + dy @ factor)
                ):
                    yield f"a path such as a shortcut is missing: the truth is yours + dy @ {text}"


def _matrices(case: Exhibit) -> list[str]:
    return [
        name for name, x in case.oracle.point.values.items() if x.ndim > 1 and name != case.name
    ]


def _diagonal(case: Exhibit) -> Iterator[str]:
    for entry in case.wrong[:6]:
        terms = case.contributions(entry)
        if terms is None or terms.shape != case.x.shape or not terms.flat[entry]:
            return
        if not case.is_close(case.yours.flat[entry], terms.flat[entry]):
            return
    yield "only the diagonal of the Jacobian is applied, so the cross terms are missing"


def _lost_contributions(case: Exhibit) -> Iterator[str]:
    """Whether each wrong entry holds only the end, or only the start, of its sum over dy."""
    last = first = True
    for entry in case.wrong[:6]:
        terms, yours = case.contributions(entry), case.yours.flat[entry]
        if terms is None or not yours:
            return
        terms = terms[terms != 0]
        last &= any(case.is_close(yours, partial) for partial in np.cumsum(terms[::-1])[:-1])
        first &= any(case.is_close(yours, partial) for partial in np.cumsum(terms)[:-1])
    if last:
        yield "only the last contributions survive, as when = overwrites where += should add"
    if first:
        yield "only the first contributions survive: a tail block is dropped, or overwritten"


def _unwritten_tail(case: Exhibit) -> Iterator[str]:
    for axis in (None, *range(case.x.ndim)):
        written = np.nonzero(case.yours.ravel() if axis is None else case.yours)[axis or 0]
        wrong = np.unravel_index(case.wrong, (case.x.size,) if axis is None else case.x.shape)
        if written.size > 2 and wrong[axis or 0].min() > written.max():
            yield "a tail block is dropped: the last entries are left at zero"


SHAPE_TESTS: tuple[Test, ...] = (_transposed, _extra_axes, _missing_sum, _swapped)
VALUE_TESTS: tuple[Test, ...] = (
    _stopped,
    _flat_forward,
    _narrow_dtype,
    _dy_misused,
    _sign,
    _swapped,
    _transposed,
    _missing_transpose,
    _zero,
    _missing_shortcut,
    _factor,
    _unwritten_tail,
    _diagonal,
    _lost_contributions,
)
