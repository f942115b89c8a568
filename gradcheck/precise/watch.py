"""The precise run in progress, and what is noticed during it: leaks, narrow dtypes and ties."""

import functools
import os
import sys
import sysconfig
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from gradcheck.model.dtypes import epsilon

if TYPE_CHECKING:
    from gradcheck.precise.arithmetic import Arithmetic

LIBRARIES = {"gradcheck", "jax", "jaxlib", "ml_dtypes", "mpmath", "numpy", "scipy", "torch"}


class Leak(Exception):
    """A value left the arithmetic, so whatever followed was only as precise as float64."""


class Unsupported(Leak):
    """The arithmetic has no sound rule for an operation."""


class OverBudget(Leak):
    """The run computed more numbers than it was allowed to."""


@dataclass(slots=True)
class Observations:
    coarsest: np.dtype[Any] | None = None  # of the dtypes below float64 that held a lifted value
    comparisons: int = 0  # operations that compare values; a loop's count changes with its input
    stopped_at: str = ""  # the first line at which the user's code stops a gradient
    honoured: str = ""  # a gradient that was stopped on purpose, and so held constant
    results: int = 0  # of operations, which a loop in Python has many of
    numbers: int = 0  # in those that are large
    ties: int = 0  # pairs of compared values that were exactly equal
    split_ties: int = 0  # pairs with equal values but different tangents


@dataclass(slots=True)
class PreciseRun:
    arithmetic: "Arithmetic"
    frame: FrameType  # the one that started it
    budget: float  # the numbers that it may compute, counted in large arrays only
    observations: Observations = field(default_factory=Observations)
    leak: Leak | None = None  # the first, kept in case the user's code swallows it
    leak_stack: list[FrameType] = field(default_factory=list)
    honours_stops: bool = False  # whether those in the user's code are meant
    steps: int = 0
    stops: int = 0
    replaced: Callable[[], Any] | None = None  # a weak reference; see `note_replaced`
    replaced_at: str = ""


RUN: ContextVar[PreciseRun | None] = ContextVar("run", default=None)


def active() -> "Arithmetic | None":
    run = RUN.get()
    return run.arithmetic if run else None


def observations() -> Observations:
    """Those of the active run. Outside a run, what is noted is dropped."""
    run = RUN.get()
    return run.observations if run else Observations()


def leak(cause: str, kind: type[Leak] = Leak, line: str = "") -> Leak:
    """The exception to raise for a leak, which the active run also remembers."""
    frames = list(frames_within())
    line = line or _user_line(frames)
    error = kind(f"{cause} at {line}" if line else cause)
    run = RUN.get()
    if run and run.leak is None:
        run.leak, run.leak_stack = error, frames
    return error


def unsupported(what: str) -> Leak:
    return leak(f"there is no precise rule for {what}", Unsupported)


def note_result(data: Any) -> None:
    """Count the result of an operation against the budget of the active run."""
    if (run := RUN.get()) is None:
        return
    if run.replaced:
        require_no_alias()
    run.observations.results += 1
    if type(data) is np.ndarray and data.size > 100 and data.base is None:
        run.observations.numbers += data.size
        if run.observations.numbers > run.budget:
            raise leak("the precise run would take too long", OverBudget)


def is_stop_honoured(by_library: str, line: str = "") -> bool:
    """Note a stopped gradient. It is meant if a library stopped it, or if the user says so."""
    run, line = RUN.get(), line or _user_line(frames_within())
    if run is None:
        return False
    if by_library or run.honours_stops:
        run.observations.honoured = (
            run.observations.honoured or by_library or os.path.basename(line)
        )
        return True
    run.observations.stopped_at = run.observations.stopped_at or line
    return False


def note_replaced(array: Any) -> None:
    """A lifted array has taken the place of this native one, which nothing else may still hold."""
    if run := RUN.get():
        run.replaced, run.replaced_at = weakref.ref(array), _user_line(frames_within())


def require_no_alias() -> None:
    """An array that outlives its replacement has another name, which has missed the update."""
    if (run := RUN.get()) and run.replaced:
        is_alive, run.replaced = run.replaced() is not None, None
        if is_alive:
            raise leak("a native array with two names was updated in place", line=run.replaced_at)


def next_stop() -> int:
    """Count a gradient that the active run holds constant."""
    if run := RUN.get():
        run.stops += 1
    return run.stops if run else 0


def next_step() -> int:
    """Count an operation of the active run, so that each can be given an error of its own."""
    if run := RUN.get():
        run.steps += 1
    return run.steps if run else 0


def note_precision(dtype: np.dtype[Any]) -> None:
    seen = observations()
    if dtype is seen.coarsest:
        return
    if epsilon(dtype) > (
        sys.float_info.epsilon if seen.coarsest is None else epsilon(seen.coarsest)
    ):
        seen.coarsest = real_dtype(dtype)


@functools.cache
def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.empty(0, dtype).real.dtype


def is_user_code(namespace: dict[str, Any]) -> bool:
    return _is_user_module(namespace.get("__name__") or "", namespace.get("__file__"))


@functools.cache
def _is_user_module(name: str, file: str | None) -> bool:
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:  # a user's file may be called `code.py` too
        return file is not None and not file.startswith(sysconfig.get_path("stdlib"))
    return package not in LIBRARIES or name.startswith("gradcheck.reference")


def frames_within() -> Iterator[FrameType]:
    """The frames inside the active run, innermost first."""
    run, frame = RUN.get(), sys._getframe().f_back
    while frame and not (run and frame is run.frame):
        yield frame
        frame = frame.f_back


def _user_line(stack: Iterable[FrameType]) -> str:
    lines = (f"{f.f_code.co_filename}:{f.f_lineno}" for f in stack if is_user_code(f.f_globals))
    return next(lines, "")
