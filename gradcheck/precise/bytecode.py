"""What the user's code is doing, where Python's protocols do not tell."""

import dis
import functools
from types import CodeType, FrameType


def is_formatting(frame: FrameType) -> bool:
    """Whether the frame is in `"%.3f" % x`, which asks for a float only to print it."""
    return _operators(frame.f_code).get(frame.f_lasti) == "%"


def imports(code: CodeType) -> set[str]:
    """The packages that a function imports in its body."""
    names = (i.argval for i in dis.get_instructions(code) if i.opname == "IMPORT_NAME")
    return {name.partition(".")[0] for name in names}


@functools.lru_cache(maxsize=256)
def _operators(code: CodeType) -> dict[int, str]:
    return {i.offset: i.argrepr for i in dis.get_instructions(code) if i.opname == "BINARY_OP"}
