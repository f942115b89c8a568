"""Shapes that a signature declares, as jaxtyping's `Float[np.ndarray, "batch n"]` does."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from gradcheck.model.declarations import Floats, Indices, floats, indices


def annotation_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if not isinstance(parameter.annotation, str):
        return parameter.annotation
    function = getattr(function, "__init__") if isinstance(function, type) else function  # noqa: B009
    try:  # as `typing.get_type_hints` does, but one bad annotation must not cost the others
        return eval(parameter.annotation, getattr(function, "__globals__", {}))
    except Exception:
        return None


def declared(annotation: Any) -> Floats | Indices | None:
    """The declaration that an annotation amounts to, if it gives a shape."""
    shape, dtypes = getattr(annotation, "dim_str", None), getattr(annotation, "dtypes", None)
    if not isinstance(shape, str):
        return None
    # Any number of axes is tried as one, and an axis that may broadcast at its full length.
    terms = [
        term.rpartition("=")[2].lstrip("*#?") for term in shape.replace("...", "batch").split()
    ]
    dims = " ".join("_" if re.match(r"_|$", term) else term for term in terms)
    if not isinstance(dtypes, tuple) or "float64" in dtypes:
        return floats(dims)
    if "float32" in dtypes:
        return floats(dims, dtype="float32")
    return indices(dims, below="_") if any("int" in str(dtype) for dtype in dtypes) else None
