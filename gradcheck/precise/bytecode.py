"""What the user's code is doing, where Python's protocols do not tell."""

import dis
import functools
import sys
from types import CodeType, FrameType
from typing import Any

import numpy as np

from gradcheck.model.dtypes import is_real


def is_formatting(frame: FrameType) -> bool:
    """Whether the frame is in `"%.3f" % x`, which asks for a float only to print it."""
    return _operators(frame.f_code).get(frame.f_lasti) == "%"


def is_sole_update(frame: FrameType, inputs: tuple[Any, ...]) -> bool:
    """Whether the frame is in `a += x`, for a native float array that no alias or view can see."""
    return (
        _operators(frame.f_code).get(frame.f_lasti, "").endswith("=")
        and type(inputs[0]) is np.ndarray
        and inputs[0].base is None
        and is_real(inputs[0].dtype)
        and sys.getrefcount(inputs[0]) <= _references_without_alias()
    )


@functools.cache
def _references_without_alias() -> int:
    """Measured, since it depends on the versions of Python and NumPy."""

    class Probe:
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> int:
            return sys.getrefcount(inputs[0])

    array: Any = np.zeros(1)
    array += Probe()
    return int(array)


def imports(code: CodeType) -> set[str]:
    """The packages that a function imports in its body."""
    names = (i.argval for i in dis.get_instructions(code) if i.opname == "IMPORT_NAME")
    return {name.partition(".")[0] for name in names}


@functools.lru_cache(maxsize=256)
def _operators(code: CodeType) -> dict[int, str]:
    return {i.offset: i.argrepr for i in dis.get_instructions(code) if i.opname == "BINARY_OP"}
