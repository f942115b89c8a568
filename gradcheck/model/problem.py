"""What the engine is asked to judge. Nothing here tells how the layer was found or is called."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from gradcheck.model.dims import Size
from gradcheck.model.example import Example
from gradcheck.model.layer import Inputs, Layer


class Derivative(StrEnum):
    """The ways in which a layer can be differentiated."""

    REVERSE = "reverse"
    UNUSED_OUTPUTS = "unused outputs"
    FORWARD = "forward"
    VMAP = "vmap"
    BATCHED_GRADIENTS = "batched gradients"
    BATCHED_TANGENTS = "batched tangents"
    SECOND_ORDER = "second order"


@dataclass(frozen=True)
class Mode:
    """Tells the problems of one Spec apart. Reports and stored examples hold its text."""

    setting: str = ""  # of the layer, such as "eval" or "3-D input"
    derivative: Derivative | None = None  # None where reverse mode needs no mention

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.setting, self.derivative)))


@dataclass(frozen=True)
class Gaps:
    """What a pass would not cover."""

    notes: tuple[str, ...] = ()  # are listed beside the verdict
    doubts: tuple[str, ...] = ()  # turn a pass into `inconclusive`
    # A Spec to paste, which would settle what is open. While there is one, a forward that never
    # runs is no fault, since the inputs may not be the ones that it is meant to take.
    remedy: str = ""
    excused_branches: tuple[str, ...] = ()  # reached only by options that bend the gradient


@dataclass(frozen=True)
class Problem:
    """One mode of one layer, with all that the engine needs to audit it."""

    layer: Layer
    inputs: Inputs  # flat: each is a declaration, a Hypothesis strategy or a plain value
    wrt: tuple[str, ...]  # the inputs to differentiate; parameters always are
    sizes: Mapping[str, Size] = field(default_factory=dict)
    mode: Mode = Mode()
    rtol: float = 0.0
    sends_none: bool = True  # whether the backward must take an undefined dy
    reference: Layer | None = None  # a plain forward, for the oracle to run in place of a kernel
    is_surrogate: bool = False  # the reference is a smooth function that the backward stands for
    honours_stops: bool = False  # the gradients that the user's code stops are meant
    max_shapes: int | None = None  # for libraries that compile anew for each shape
    sources: tuple[
        Any, ...
    ] = ()  # the user's functions and classes, whose numbers guide the search
    gaps: Gaps = Gaps()
    real_examples: tuple[Example, ...] = ()  # to judge before any that are made
    path: str = ""  # where the layer stands in its model
    share: float = 1.0  # of an audit's budget
