"""Strategies for the lengths of axes."""

from hypothesis import strategies as st

# Blocked code goes wrong at a multiple of its block size, or just past one.
BLOCK_EDGES = (8, 9, 16, 17, 32, 33, 64, 65)


def axis_lengths(least: int = 1, most: int = max(BLOCK_EDGES)) -> st.SearchStrategy[int]:
    """Mostly short lengths, and some at the edges of common block sizes."""
    return st.sampled_from(likely_lengths(least, most))


def likely_lengths(least: int = 1, most: int = max(BLOCK_EDGES)) -> list[int]:
    """The lengths to draw among, each as often as it should come up."""
    short = range(least, min(least + 5, most) + 1)
    edges = [edge for edge in BLOCK_EDGES if least + 5 < edge <= most]
    return [*short] * 6 + edges


def shapes(
    min_dims: int = 1, max_dims: int = 3, most: int = max(BLOCK_EDGES)
) -> st.SearchStrategy[tuple[int, ...]]:
    """Shapes of non-empty arrays, which shrink to few and short axes."""
    return st.lists(axis_lengths(most=most), min_size=min_dims, max_size=max_dims).map(tuple)
