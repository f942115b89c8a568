"""How much memory a native run asks for, counted so that every machine agrees."""

import tracemalloc
from collections.abc import Callable
from contextvars import ContextVar

# In bytes. The layers of torch and JAX add what `tracemalloc` cannot see.
BLOCKS: ContextVar[list[int] | None] = ContextVar("blocks", default=None)


def footprint(run: Callable[[], object]) -> int:
    """The most that NumPy held at once, or the largest block that a framework took."""
    sizes: list[int] = []
    token, was_tracing = BLOCKS.set(sizes), tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        run()
        kept, peak = tracemalloc.get_traced_memory()
        return max([peak - kept, *sizes])  # what is kept is caches and imports
    finally:
        BLOCKS.reset(token)
        if not was_tracing:
            tracemalloc.stop()
