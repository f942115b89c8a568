"""One concrete point at which a layer is judged."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, TypeAlias

import numpy as np

from gradcheck.model.layer import Array, Inputs
from gradcheck.model.vectors import signed

Layout: TypeAlias = Literal["transposed", "strided"]


class Upstream(Enum):
    """The kinds of dy that are generated. All are uneven, and all but POSITIVE are signed."""

    ORDINARY = auto()
    LARGE = auto()
    SMALL = auto()
    PARTLY_ZERO = auto()
    POSITIVE = auto()


SCALES = {Upstream.LARGE: 2.0**30, Upstream.SMALL: 2.0**-20}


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
    # What to generate if dy is left empty: its kind, and the one output that gets any.
    upstream: Upstream = field(default=Upstream.ORDINARY, compare=False)
    only_output: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Named:
    """Stands for a stored hyperparameter that is no plain data, such as a function."""

    text: str


def name_of(value: object) -> str:
    """A name for `value` that is the same in every process."""
    if isinstance(value, Named):
        return value.text
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def upstream_for(outputs: Sequence[Array], example: Example) -> tuple[Array, ...]:
    """A dy for these outputs, of the kind that the example asks for."""
    parts, kind = [], example.upstream
    for index, y in enumerate(outputs):
        dy = signed(y.shape, example.seed + 7919 * (index + 1), power=3)
        dy *= (SCALES.get(kind, 1) if y.dtype != np.float16 else 1) / 4  # which lacks the range
        dy *= example.only_output in (None, index)
        if kind is Upstream.PARTLY_ZERO and y.size > 1:
            dy.flat[example.seed % 2 :: 3] = 0
        parts.append(np.asarray(abs(dy) if kind is Upstream.POSITIVE else dy, y.dtype))
    return tuple(parts)
