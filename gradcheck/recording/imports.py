"""Being told of each module as soon as its import has ended."""

import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from gradcheck.recording.taps import Taps

__tracebackhide__ = True


def watch_imports(taps: Taps, on_import: Callable[[ModuleType], None]) -> None:
    """A loader runs a module through `exec_module`. Some finders, as pytest's, are loaders too."""

    def executed(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        tap_finders()
        result = original(*args, **kwargs)
        if isinstance(module := (*args, *kwargs.values())[-1], ModuleType):
            on_import(module)
        return result

    def tap_finders() -> None:
        for finder in sys.meta_path:
            taps.add(getattr(type(finder), "exec_module", None), executed)

    taps.add(SourceFileLoader.exec_module, executed)
    tap_finders()
