"""From a guess that works to the reading that the engine audits."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from gradcheck.infer.inputs import axes, paste
from gradcheck.infer.inputs.guess import Guess, Signs, in_dtype
from gradcheck.infer.inputs.options import Options
from gradcheck.infer.omissions import Caveats
from gradcheck.layers.binding import Binding, Reading
from gradcheck.model.declarations import Floats, PositiveDefinite
from gradcheck.model.problem import Gaps


def reading_of(
    guess: Guess, binding: Binding, options: Options, caveats: Caveats, is_dear: bool = False
) -> Reading:
    """The guess with its options swept and its axes bounded, and what a pass would not cover."""
    others = [guess.having({name: value}) for name in options for value in options[name]]
    sizes = axes.bounds(guess, others, is_dear)
    guess = in_dtype(guess, np.dtype(binding.dtype))
    swept = guess.having({name: st.sampled_from(values) for name, values in options.items()})
    shown = guess.having({name: paste.sampled_from(values) for name, values in options.items()})
    remedy = next((doubt.remedy for doubt in caveats.doubts), "")
    gaps = Gaps(
        (*caveats.notes, *_domain_notes(guess)),
        tuple(doubt.reason for doubt in caveats.doubts),
        paste.spec_text(guess.code, shown.tree, paste.sizes_text(sizes), remedy),
        tuple(caveats.excused_branches),
    )
    constants = frozenset(caveats.constants)
    return Reading(replace(binding, tree=swept.tree, constants=constants), sizes, gaps=gaps)


def _domain_notes(guess: Guess) -> Iterator[str]:
    for name, x in guess.flat.items():
        if isinstance(x, Signs):
            yield f"Checked for labels of -1 and 1 in {name}."
        elif isinstance(x, PositiveDefinite) and guess.slot(name).origin != "spec":
            yield f"Checked for symmetric, positive definite {name}, which seems to be its domain."
        elif (
            isinstance(x, Floats)
            and (x.min, x.max) != (None, None)
            and guess.slot(name).origin != "spec"
        ):
            low, high = x.span
            is_chosen = guess.role(name) == "constant" or guess.code.stacked is not None
            why = "" if is_chosen else ", which seems to be its domain"
            yield f"Checked for {name} in [{low:.10g}, {high:.10g}]{why}."
