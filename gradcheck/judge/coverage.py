"""Which branches of the user's code its native runs reach.

coverage.py cannot serve here: it would displace a coverage run of the user's own, and it does not
see the arms of a conditional expression.
"""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from gradcheck.judge.branches import Branch, branches_of
from gradcheck.precise.watch import is_user_code


@dataclass
class Visit:
    """What one watched run did."""

    reached: set[Branch] = field(default_factory=set)
    in_backward: dict[CodeType, bool] = field(default_factory=dict)  # of each function entered


class Coverage:
    """Follows the functions of some packages, and any others that are not installed."""

    def __init__(
        self, sources: Iterable[Any], is_backward: Callable[[CodeType], bool] = lambda code: False
    ) -> None:
        self._packages = set(map(package_of, sources))
        self._is_backward = is_backward
        self.unreached: dict[CodeType, set[Branch]] = {}  # for each function entered
        self._in_forward: set[CodeType] = set()

    @property
    def missing(self) -> list[Branch]:
        """The unreached branches that compute something, in the order of their source."""
        branches = {branch for each in self.unreached.values() for branch in each}
        return sorted((b for b in branches if b.computes), key=lambda b: (b.file, b.start))

    def is_in_backward(self, branch: Branch) -> bool:
        """Whether its function ran only within a backward."""
        homes = (code for code, branches in self.unreached.items() if branch in branches)
        return not any(code in self._in_forward for code in homes)

    def add(self, visit: Visit) -> None:
        for code, in_backward in visit.in_backward.items():
            self.unreached[code] = self._pending(code) - visit.reached
            if not in_backward:
                self._in_forward.add(code)

    def visit(self, run: Callable[[], object]) -> Visit:
        """What `run` reaches before it returns or raises."""
        with self.watching() as visit, suppress(Exception):
            run()
        return visit

    @contextmanager
    def watching(self) -> Iterator[Visit]:
        """Record what runs within, on this thread. It counts only once it is added."""
        visit, backwards = Visit(), list[FrameType]()

        def on_call(frame: FrameType, event: str, argument: Any) -> Any:
            code = frame.f_code
            if not self._is_followed(frame):
                return None
            if self._is_backward(code):
                backwards.append(frame)
            is_inside = any(each in backwards for each in _callers(frame))
            visit.in_backward[code] = is_inside and visit.in_backward.get(code, True)
            pending = self._pending(code) - visit.reached
            parts = branches_of(code, code.co_filename)

            def on_step(frame: FrameType, event: str, argument: Any) -> Any:
                if hits := pending.intersection(parts.get(frame.f_lasti, ())):
                    visit.reached |= hits
                    pending.difference_update(hits)
                    frame.f_trace_lines = bool(pending)
                    frame.f_trace_opcodes = any(branch.shares_its_line for branch in pending)
                return on_step

            frame.f_trace = on_step if pending else None
            frame.f_trace_opcodes = any(branch.shares_its_line for branch in pending)
            return frame.f_trace

        previous = sys.gettrace()  # a debugger's, or coverage.py's
        sys._getframe().f_trace_opcodes = sys.version_info[:2] == (3, 12)  # or 3.12 sends none
        sys.settrace(on_call)
        try:
            yield visit
        finally:
            sys.settrace(previous)

    def _pending(self, code: CodeType) -> set[Branch]:
        if code in self.unreached:
            return self.unreached[code]
        return set(itertools.chain(*branches_of(code, code.co_filename).values()))

    def _is_followed(self, frame: FrameType) -> bool:
        if not is_user_code(frame.f_globals):
            return False
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        return package in self._packages or "site-packages" not in frame.f_code.co_filename


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def package_of(item: Any) -> str:
    item = item.func if isinstance(item, functools.partial) else item
    owner = item if isinstance(item, FunctionType | MethodType | type) else type(item)
    return str(owner.__module__).partition(".")[0]
