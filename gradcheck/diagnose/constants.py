"""Small faults that one number in the code accounts for: an epsilon, or a constant cut short."""

import inspect
import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from decimal import Decimal
from types import FunctionType
from typing import Any

from gradcheck.diagnose.exhibit import Exhibit
from gradcheck.judge.judge import Judge
from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.search.literals import numbers_in, parts_of

SMALL = 1e-3  # a larger number is no epsilon
MOST_NUMBERS = 8


def slip_of_a_constant(judge: Judge, cases: Sequence[Exhibit]) -> str:
    """Each is borne out by running the user's code with that number changed."""
    sources = judge.problem.sources
    if any(map(_may_loop, parts_of(*sources))):
        return ""  # without its tolerance, a loop might never end
    numbers = [n for n in numbers_in(*sources) if isinstance(n, float)]
    for number in [n for n in numbers if n <= SMALL][:MOST_NUMBERS]:
        with _replaced(sources, number, 0.0):
            verdicts = (judge.again(case.native.example) for case in cases)
            is_mended = all(each and each.verdict == "pass" for each in verdicts)
        if is_mended:
            return f"the epsilon {number:g} is in only one of the forward and the backward"
    for number in [n for n in numbers if _last_digit(n) < n / 100][:MOST_NUMBERS]:
        if exact := _mended(number, sources, cases):
            return f"the constant {number!r} is rounded, and should be {exact:.10g}"
    return ""


def accepting_rtol(judge: Judge, examples: Sequence[Example], error: float) -> float | None:
    """The least power of ten, as `rtol`, at which none of these examples fails."""
    for power in range(math.ceil(math.log10(max(error, 1e-15))), -1):
        lenient = Judge(replace(judge.problem, rtol=10.0**power))
        if not any(each and each.is_fault for each in map(lenient.again, examples)):
            return 10.0**power
    return None


def _mended(number: float, sources: Sequence[Any], cases: Sequence[Exhibit]) -> float | None:
    """The value within its last digit that makes every case right, if there is one."""

    def gradient(case: Exhibit, value: float) -> Array | None:
        with _replaced(sources, number, value):
            return case.rerun()

    value, case = number, cases[0]
    for entry, step in itertools.product(case.wrong[:1], (_last_digit(number), 1e-9 * number)):
        here, there = gradient(case, value), gradient(case, value + step)
        if here is None or there is None or not (change := there.flat[entry] - here.flat[entry]):
            return None
        value += step * (case.truth[entry] - here.flat[entry]) / change
    mended = (gradient(case, value) for case in cases)
    is_right = all(g is not None and case.matches(g) for case, g in zip(cases, mended))
    return value if is_right and 0 < abs(value - number) <= _last_digit(number) else None


def _may_loop(part: Any) -> bool:
    """Whether it holds a `while`, or JAX's `while_loop`. Code with no source may."""
    try:
        return isinstance(part, FunctionType) and "while" in inspect.getsource(part)
    except OSError:
        return True


def _last_digit(number: float) -> float:
    return math.pow(10, int(Decimal(repr(number)).as_tuple().exponent))


@contextmanager
def _replaced(sources: Sequence[Any], old: float, new: float) -> Iterator[None]:
    """Put `new` for `old` among the constants, defaults and globals of the user's functions."""

    def changed(values: Any) -> Any:
        return values and tuple(
            math.copysign(new, v) if type(v) is float and abs(v) == old else v for v in values
        )

    with ExitStack() as undo:
        for function in (f for f in parts_of(*sources) if isinstance(f, FunctionType)):
            code, scope = function.__code__, function.__globals__
            for name, value in (
                ("__code__", code.replace(co_consts=changed(code.co_consts))),
                ("__defaults__", changed(function.__defaults__)),
            ):
                undo.callback(setattr, function, name, getattr(function, name))
                setattr(function, name, value)
            for name in (n for n in code.co_names if type(scope.get(n)) is float):
                undo.callback(scope.__setitem__, name, scope[name])
                (scope[name],) = changed([scope[name]])
        yield
