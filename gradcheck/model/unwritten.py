"""Making memory that was allocated and never written show, by filling it on purpose."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from gradcheck.model.dtypes import is_inexact
from gradcheck.model.layer import Array

FILL: ContextVar[float | None] = ContextVar("fill", default=None)  # torch's layer reads this too
ALLOCATORS = {"empty": np.empty, "empty_like": np.empty_like}


@contextmanager
def filled_with(value: float, sources: Iterable[Any]) -> Iterator[None]:
    """Fill what is allocated within. The modules of `sources` may have imported `empty` by name."""
    modules = (sys.modules.get(getattr(source, "__module__", "")) for source in sources)
    with ExitStack() as stack:
        stack.callback(FILL.reset, FILL.set(value))
        for module in (np, *filter(None, modules)):
            for name, allocate in ALLOCATORS.items():
                if vars(module).get(name) is allocate:
                    stack.callback(setattr, module, name, allocate)
                    setattr(module, name, functools.partial(_filled, allocate))
        yield


def _filled(allocate: Callable[..., Array], /, *args: Any, **kwargs: Any) -> Array:
    array = allocate(*args, **kwargs)
    if is_inexact(array) and (value := FILL.get()) is not None:
        array[...] = value
    return array
