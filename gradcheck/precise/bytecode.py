"""What the user's code is doing, where Python's protocols do not tell."""

import dis
import functools
from types import CodeType, FrameType
from typing import Any

import numpy as np

from gradcheck.model.dtypes import is_real


def is_formatting(frame: FrameType) -> bool:
    """Whether the frame is in `"%.3f" % x`, which asks for a float only to print it."""
    return _operators(frame.f_code).get(frame.f_lasti) == "%"


def is_updating(frame: FrameType, array: Any) -> bool:
    """Whether the frame is in `array += x` or the like, for a native float array, not a view."""
    return (
        _operators(frame.f_code).get(frame.f_lasti, "").endswith("=")
        and type(array) is np.ndarray
        and array.base is None
        and is_real(array.dtype)
    )


def imports(code: CodeType) -> set[str]:
    """The packages that a function imports in its body."""
    names = (i.argval for i in dis.get_instructions(code) if i.opname == "IMPORT_NAME")
    return {name.partition(".")[0] for name in names}


@functools.lru_cache(maxsize=256)
def _operators(code: CodeType) -> dict[int, str]:
    return {i.offset: i.argrepr for i in dis.get_instructions(code) if i.opname == "BINARY_OP"}
