"""What `autocast=` takes, and what it asks of the inputs."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.model.declarations import Floats, OneHot
from gradcheck.model.dtypes import float_dtype
from gradcheck.model.layer import Inputs

NARROW = ("bfloat16", "float16")


def autocast_dtype(given: Any) -> str:
    """The name of a dtype that was given by name, or as torch's own."""
    if (name := str(given).removeprefix("torch.")) not in NARROW:
        raise UsageError(f'autocast={given!r} is not supported. Give "bfloat16" or "float16".')
    return float_dtype(name).name


def in_float32(inputs: Inputs) -> dict[str, Any]:
    """The float64 inputs, narrowed. Autocast would leave them alone, and so test nothing."""
    single = np.dtype("float32")
    return {
        name: value.astype(single)
        if isinstance(value, np.ndarray)
        else replace(value, dtype=single)
        for name, value in inputs.items()
        if isinstance(value, np.ndarray | Floats | OneHot) and value.dtype == np.float64
    }
