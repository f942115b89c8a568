"""Hypothesis, used without a trace left in the user's folder or process."""

import atexit
import functools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from random import Random
from typing import TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, configuration, control, errors
from hypothesis import strategies as st
from hypothesis.internal import constants_ast
from hypothesis.internal.conjecture import providers

from gradcheck.oracle.native import preserved_state

T = TypeVar("T")


def search_settings(max_examples: int) -> hypothesis.settings:
    """Settings that no profile of the user's can change."""
    return hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=max_examples,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )


@contextmanager
def quiet_hypothesis() -> Iterator[None]:
    """Keep Hypothesis out of the working folder, and its draws a function of the seed alone.

    Left alone, it writes a cache even with no database, and draws constants from whichever modules
    happen to be imported. It also refuses to run within a user's own @given test. It has no public
    switch for any of these.
    """
    overrides = [
        (configuration, "__hypothesis_home_directory", _scratch_folder()),
        (providers, "_get_local_constants", constants_ast.Constants),
        (providers, "CONSTANTS_CACHE", {}),
    ]
    with preserved_state(), ExitStack() as stack:
        stack.enter_context(control._current_build_context.with_value(None))
        for module, name, value in overrides:
            if hasattr(module, name):
                stack.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, value)
        yield


def sample(strategy: st.SearchStrategy[T], count: int, seed: int) -> list[T]:
    """Up to `count` draws, the simplest first. Fewer if the strategy has no more."""
    drawn: list[T] = []

    def collect(value: T) -> None:
        drawn.append(value)

    with quiet_hypothesis(), suppress(errors.Unsatisfiable):
        hypothesis.seed(seed)(search_settings(count)(hypothesis.given(strategy)(collect)))()
    return drawn


def simplest(strategy: st.SearchStrategy[T], holds: Callable[[T], bool], seed: int) -> T | None:
    """The simplest value that Hypothesis finds to satisfy `holds`."""
    with quiet_hypothesis(), suppress(errors.NoSuchExample, errors.Flaky, errors.Unsatisfiable):
        return hypothesis.find(strategy, holds, settings=search_settings(30), random=Random(seed))
    return None


@functools.cache
def _scratch_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="gradcheck-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
