"""One concrete point at which a layer is judged."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, TypeAlias

from gradcheck.model.layer import Array, Inputs

Layout: TypeAlias = Literal["transposed", "strided"]


class Upstream(Enum):
    """The kinds of dy that are generated. Each has uneven sizes, and all but the last mixed signs."""

    ORDINARY = auto()
    LARGE = auto()
    SMALL = auto()
    PARTLY_ZERO = auto()
    POSITIVE = auto()


@dataclass(frozen=True)
class Example:
    """Concrete values, which replay on any machine as no Hypothesis seed does."""

    inputs: Inputs  # flat: arrays, parameters and hyperparameters
    dy: tuple[Array, ...] = ()  # one per output; generated when left empty
    parameters: tuple[str, ...] = ()  # those of `inputs` that the layer itself holds
    layouts: Mapping[str, Layout] = field(default_factory=dict)  # by input name, or "dy"
    sizes: Mapping[str, int] = field(default_factory=dict)
    mode: str = ""
    seed: int = 0  # for the directions, and for any random mask
    upstream: Upstream = field(default=Upstream.ORDINARY, compare=False)  # if dy is left empty


@dataclass(frozen=True)
class Named:
    """Stands for a stored hyperparameter that is no plain data, such as a function."""

    text: str


def name_of(value: object) -> str:
    """A name for `value` that is the same in every process."""
    if isinstance(value, Named):
        return value.text
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
