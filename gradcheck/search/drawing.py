"""Hypothesis, used without a trace left in the user's folder or process."""

import atexit
import functools
import itertools
import pathlib
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, errors
from hypothesis import strategies as st

from gradcheck.model.running import preserved_state

T = TypeVar("T")

SHRINKS = 30  # further values that are tried, once one holds


class _Done(BaseException):
    """Ends a search at once. Hypothesis would take an Exception for a failure, and shrink it."""


def simplest(
    strategy: st.SearchStrategy[T],
    holds: Callable[[T], bool | None],
    seed: int,
    count: int = SHRINKS,
    shrinks: int = SHRINKS,
) -> T | None:
    """Search `count` draws for one that `holds`, and let Hypothesis shrink it.

    Where `holds` gives None, the draw is rejected and does not count. An exception ends it.
    """
    found: list[T] = []
    failure: list[Exception] = []
    spare = itertools.count(shrinks, -1)

    def test(value: T) -> None:
        try:
            outcome = holds(value)
        except Exception as error:
            failure.append(error)
            raise _Done from None
        if outcome:
            found.append(value)
        if found and next(spare) <= 0:
            raise _Done
        hypothesis.assume(outcome is not None)
        if outcome:
            raise LookupError

    ended = (_Done, errors.Flaky, errors.Unsatisfiable)
    with _undisturbed():
        try:
            hypothesis.seed(seed)(_settings(count)(_given(strategy)(test)))()
        except ended:
            pass
        except LookupError:
            if not found:  # then a strategy raised it
                raise
    if failure:
        raise failure[0]
    return found[-1] if found else None


def sample(strategy: st.SearchStrategy[T], count: int, seed: int) -> list[T]:
    """Up to `count` draws, the simplest first. Fewer if the strategy has no more."""
    drawn: list[T] = []

    def collect(value: T) -> bool:
        drawn.append(value)
        return False

    simplest(strategy, collect, seed, count)
    return drawn


def _settings(max_examples: int) -> hypothesis.settings:
    """Each setting that bears on the draws is given, so that no profile of the user's counts."""
    return hypothesis.settings(
        backend="hypothesis",
        database=None,
        deadline=None,
        derandomize=False,
        max_examples=max_examples,
        phases=[Phase.generate, Phase.shrink],
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )


def _given(strategy: st.SearchStrategy[Any]) -> Any:
    """`given` refuses to be called within a user's own property test, on that test's thread."""
    if not hypothesis.currently_in_test_context():
        return hypothesis.given(strategy)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(hypothesis.given, strategy).result()


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep Hypothesis out of the working folder, and its draws a function of the seed alone.

    Left alone, it draws constants from whichever modules happen to be imported, and caches them on
    disk. It has no public switch for that, nor a way to read its home folder back. These are all
    the private names that gradcheck uses. One that a release has moved is simply left alone.
    """
    constants = _private("internal.constants_ast", "Constants")
    overrides: list[tuple[str, str, Any]] = [
        ("configuration", "__hypothesis_home_directory", _scratch_folder())
    ] + [
        ("internal.conjecture.providers", "_get_local_constants", constants),
        ("internal.conjecture.providers", "CONSTANTS_CACHE", {}),
    ] * _are_as_known(constants)
    with preserved_state(), ExitStack() as stack:
        for module, name, value in overrides:
            if hasattr(home := sys.modules.get(f"hypothesis.{module}"), name):
                stack.callback(setattr, home, name, getattr(home, name))
                setattr(home, name, value)
        yield


def _private(module: str, name: str) -> Any:
    return getattr(sys.modules.get(f"hypothesis.{module}"), name, None)


def _are_as_known(constants: Any) -> bool:
    """Whether Hypothesis still keeps its constants in a class that can be made empty."""
    with suppress(Exception):
        return type(constants()) is type(
            _private("internal.conjecture.providers", "_local_constants")
        )
    return False


@functools.cache
def _scratch_folder() -> pathlib.Path:
    folder = tempfile.mkdtemp(prefix="gradcheck-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return pathlib.Path(folder)
