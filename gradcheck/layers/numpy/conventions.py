"""The ways in which NumPy code pairs a forward with its backward. Each is one row of a table."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gradcheck.layers import names
from gradcheck.layers.binding import Kind
from gradcheck.layers.names import Names


@dataclass(frozen=True)
class Convention:
    """What the two are called, as methods and within the names of functions.

    `Convention([Names("push")], Names("pull"))` finds the methods `push` and `pull`, and the
    functions `f` or `f_push` with `f_pull`.
    """

    forward: Sequence[Names]  # the likeliest group first
    backward: Names
    # What the backward is given, by position. If empty, that is worked out for each layer.
    takes: tuple[Kind, ...] = ()
    may_take_upstream: bool = True  # under a name that does not say so
    # For functions, where they are spelled otherwise than methods: a pattern for the word that
    # marks a backward, and the words that may stand in its place in the forward's name.
    mark: str = ""
    words: tuple[str, ...] = ()


CONVENTIONS = (
    Convention(
        [names.FORWARD, names.VALUE],
        names.BACKWARD,
        mark=r"backwards?|back_?prop\w*?|back|bwd|bprop|vjp",
        words=("forward", "fwd", "fprop", "forward_prop", "forwardprop", "feedforward", ""),
    ),
    Convention(
        [names.VALUE, names.FORWARD],
        names.DERIVATIVE,
        may_take_upstream=False,
        mark=r"prime|grad(?:ient)?s?|deriv(?:ative|ate)?|der|diff|jac(?:obian)?|d",
        words=("", *"loss cost function func fun fn f objective value forward".split()),  # noqa: SIM905
    ),
)


@functools.lru_cache(maxsize=256)
def convention_of(backward: str) -> Convention | None:
    """The convention that a backward of this name follows."""
    fits = (c for c in CONVENTIONS if backward in c.backward or _marked(c, names.snake(backward)))
    return next(fits, None)


def may_take_upstream(backward: str) -> bool:
    """Whether a backward of this name may take dy under a name that does not say so."""
    convention = convention_of(backward)
    return convention.may_take_upstream if convention else "back" in backward.lower()


def forward_spellings(backward: str) -> Iterator[str]:
    """What its forward may be called: "relu" or "relu_forward" for "relu_backward"."""
    for convention in CONVENTIONS:
        if match := _marked(convention, backward):
            before, after = match.groups()
            words = convention.words or (*convention.forward[0].spellings, "")
            has_suffix = before and convention.may_take_upstream  # as batchnorm_backward_alt does
            for ending, word in itertools.product((after, None) if has_suffix else (after,), words):
                yield "_".join(filter(None, (before, word, ending)))
    if match := re.fullmatch(r"d(\w+)|(\w+?)(?:prime|grad|deriv)", backward):
        yield match[1] or match[2]


def _marked(convention: Convention, name: str) -> re.Match[str] | None:
    """The parts of a function's name before and after the word that marks it as a backward."""
    mark = convention.mark or "|".join(convention.backward.spellings)
    return re.fullmatch(rf"(?:(\w+?)_)?(?:{mark})(?:_(\w+))?", name)
