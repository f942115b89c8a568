"""Run a layer in an arithmetic, swapping substitutes into the user's modules when it needs them."""

import builtins
import contextlib
import gc
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from gradcheck.precise import bytecode
from gradcheck.precise.arithmetic import Arithmetic
from gradcheck.precise.substitutes import PACKAGES, importer, substitute
from gradcheck.precise.watch import RUN, Observations, PreciseRun, is_user_code, require_no_alias

T = TypeVar("T")
ABSENT = object()


class Patcher:
    """Runs code in an arithmetic, with substitutes for the functions that would lose precision.

    It starts with nothing swapped, and remembers what each leak showed that it must swap.
    """

    def __init__(self) -> None:
        self._swaps: dict[tuple[int, str], _Name | _Cell] = {}
        self._studied: set[tuple[int, CodeType]] = set()

    def run(
        self,
        arithmetic: Arithmetic,
        body: Callable[[], T],
        rehearsal: Callable[[], object],
        budget: float = math.inf,
        honours_stops: bool = False,
    ) -> tuple[T, Observations]:
        """Call `body`, which lifts its inputs and calls the layer, until it runs without a leak.

        `rehearsal` runs the same code natively, to show which names it uses. Raises `Leak` if
        precision is lost and there is nothing left to swap, or if it computes more than `budget`
        numbers.
        """
        while True:
            run = PreciseRun(arithmetic, sys._getframe(), budget, honours_stops=honours_stops)
            try:
                result = self._attempt(run, body)
            except Exception:
                if self._learn(run.leak_stack + frames_of(rehearsal)):
                    continue
                if run.leak is None:
                    raise
            else:
                if run.leak is None:
                    return result, run.observations
                if self._learn(run.leak_stack + frames_of(rehearsal)):
                    continue
            raise run.leak from None

    def _attempt(self, run: PreciseRun, body: Callable[[], T]) -> T:
        token = RUN.set(run)
        try:
            for swap in self._swaps.values():
                swap.exchange(swap.original, swap.replacement)
            with np.errstate(all="ignore"):
                result = body()
            require_no_alias()
            return result
        finally:
            for swap in self._swaps.values():
                swap.exchange(swap.replacement, swap.original)
            RUN.reset(token)

    def _learn(self, frames: Iterable[FrameType]) -> bool:
        """Find what to swap for these frames. True if any of it is new."""
        known = len(self._swaps)
        for frame in frames:
            key = (id(frame.f_globals), frame.f_code)
            if key not in self._studied and is_user_code(frame.f_globals):
                self._studied.add(key)
                swaps: list[_Name | _Cell] = [*_names(frame), *_cells(frame)]
                for swap in swaps:
                    if swap.replacement is not swap.original:
                        self._swaps.setdefault(swap.place, swap)
        return len(self._swaps) > known


@dataclass(slots=True)
class _Name:
    namespace: dict[str, Any]
    name: str
    original: Any
    replacement: Any

    @property
    def place(self) -> tuple[int, str]:
        return id(self.namespace), self.name

    def exchange(self, old: Any, new: Any) -> None:
        if self.namespace.get(self.name, ABSENT) is not old:
            return  # the user's code has bound the name to something else
        if new is ABSENT:
            del self.namespace[self.name]
        else:
            self.namespace[self.name] = new


@dataclass(slots=True)
class _Cell:
    cell: CellType
    original: Any
    replacement: Any

    @property
    def place(self) -> tuple[int, str]:
        return id(self.cell), ""

    def exchange(self, old: Any, new: Any) -> None:
        if self.cell.cell_contents is old:
            self.cell.cell_contents = new


def _names(frame: FrameType) -> Iterable[_Name]:
    """The globals that the code names, in its own module and as `backend.np` in others."""
    names, own = frame.f_code.co_names, frame.f_globals
    modules = [vars(own[name]) for name in names if isinstance(own.get(name), ModuleType)]
    for namespace in filter(is_user_code, [own, *modules]):
        for name in namespace.keys() & names:
            yield _Name(namespace, name, namespace[name], substitute(namespace[name]))
    if "float" in names and "float" not in own:
        yield _Name(own, "float", ABSENT, substitute(float))
    if bytecode.imports(frame.f_code) & PACKAGES:
        yield _Name(vars(builtins), "__import__", builtins.__import__, importer)


def _cells(frame: FrameType) -> Iterable[_Cell]:
    """The variables of an enclosing function. A frame does not know its function, so search."""
    code = frame.f_code
    free = {name: frame.f_locals.get(name) for name in code.co_freevars}
    leaky = {name: value for name, value in free.items() if substitute(value) is not value}
    for function in gc.get_referrers(code) if leaky else ():
        if isinstance(function, FunctionType):
            for name, cell in zip(code.co_freevars, function.__closure__ or ()):
                if name in leaky:
                    yield _Cell(cell, leaky[name], substitute(leaky[name]))


def frames_of(rehearsal: Callable[[], object]) -> list[FrameType]:
    """One frame of each Python function that a native run calls."""
    frames: dict[int, FrameType] = {}

    def record(frame: FrameType, event: str, argument: Any) -> None:
        frames.setdefault(id(frame.f_code), frame)

    # A debugger's or coverage's tracer can be put back afterwards; cProfile's hook cannot.
    previous = sys.gettrace()
    sys.settrace(record)
    try:
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            rehearsal()
    finally:
        sys.settrace(previous)
    return list(frames.values())
