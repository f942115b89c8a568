"""The size past which an example is refused."""

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.example import Example

MAX_ELEMENTS = 20_000_000


def elements(example: Example) -> int:
    return sum(value.size for value in example.inputs.values() if isinstance(value, np.ndarray))


def refuse_if_too_large(count: int) -> None:
    if count > MAX_ELEMENTS:
        raise UsageError(
            f"The inputs hold {count:,} numbers, past the limit of {MAX_ELEMENTS:,}. "
            "Use a smaller batch or narrower axes."
        )
