"""Cutting a layer out of a model: its output stays constant, so no gradient passes through it."""

from typing import Any

from gradcheck.model.vectors import signed


def constant(output: Any) -> Any:
    """Uneven values, since equal ones would put the next layer on a tie. A cache is left whole."""
    if type(output) in (tuple, list):
        return type(output)([*map(constant, output[:1]), *output[1:]])
    if not _is_float(output):
        return output
    values = abs(signed(tuple(output.shape), 0)) / 2.5
    as_own = (
        output.new_tensor(values) if hasattr(output, "new_tensor") else values.astype(output.dtype)
    )
    return 0 * output + as_own


def zeroed(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(zeroed, value))
    return 0 * value if _is_float(value) else value


def _is_float(value: Any) -> bool:
    return "float" in str(getattr(value, "dtype", ""))
