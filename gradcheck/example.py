"""One concrete point at which a layer is judged."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from gradcheck.layer import Array, Inputs

Layout: TypeAlias = Literal["transposed", "strided"]


@dataclass(frozen=True)
class Example:
    """Concrete values, which replay on any machine as no Hypothesis seed does."""

    inputs: Inputs  # flat: arrays, parameters and hyperparameters
    dy: tuple[Array, ...] = ()  # one per output; filled from the seed when left empty
    parameters: tuple[str, ...] = ()  # those of `inputs` that the layer itself holds
    layouts: Mapping[str, Layout] = field(default_factory=dict)  # by input name, or "dy"
    sizes: Mapping[str, int] = field(default_factory=dict)
    mode: str = ""
    seed: int = 0  # for the directions, and for any random mask


@dataclass(frozen=True)
class Named:
    """Stands for a stored hyperparameter that is no plain data, such as a function."""

    text: str


def name_of(value: object) -> str:
    """A name for `value` that is the same in every process."""
    if isinstance(value, Named):
        return value.text
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
