"""The sizes, in numbers, that decide how an example is treated."""

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.model.example import Example

CHEAP = 500  # mpmath can judge many such examples with no screen
AFFORDABLE = 5000  # and a few of these
MAX_ELEMENTS = 20_000_000


def elements(example: Example) -> int:
    return sum(value.size for value in example.inputs.values() if isinstance(value, np.ndarray))


def refuse_if_too_large(count: int) -> None:
    if count > MAX_ELEMENTS:
        raise UsageError(
            f"The inputs hold {count:,} numbers, past the limit of {MAX_ELEMENTS:,}. "
            "Use a smaller batch or narrower axes."
        )
