"""From the best reading of a layer to the problems that the engine audits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gradcheck.adapters.flat import differentiated
from gradcheck.adapters.subject import Subject
from gradcheck.adapters.wired import Wired
from gradcheck.infer import axes, caveats, paste
from gradcheck.infer.failure import Failure
from gradcheck.infer.fit import BackwardFailed, Fit, unclear
from gradcheck.infer.guess import Guess
from gradcheck.infer.search import Search
from gradcheck.infer.variants import Variants
from gradcheck.layer import Problem, Unjudgeable
from gradcheck.oracle.native import preserved_state
from gradcheck.spec import Spec
from gradcheck.spec.declarations import Floats, OneHot

# From a backward, these more often mean that it lacks some setup, or was misread.
SIGNS_OF_MISUSE = (AssertionError, AttributeError, KeyError, NotImplementedError, TypeError)
SIGNS_OF_A_WRONG_SHAPE = (IndexError, ValueError)


def problems(subject: Subject, spec: Spec) -> list[Problem]:
    """One for the layer as it is usually run, and one for each mode that differs."""
    with preserved_state():
        search = Search(subject, spec)
        reading = search.run()
        if reading is None:
            return [_raising_backward(search.furthest_failure, spec)]
        fit, guess = reading.fit, reading.guess
        if doubt := caveats.obstacle(fit, spec):
            raise Unjudgeable(doubt.reason, paste.spec_text(subject, guess.tree, doubt.remedy))
        if fit.guess is not guess:  # the backward raises once the axes differ
            if not fit.layer.wiring.certain:
                reason = unclear(fit.layer.wiring.arguments)
                raise Unjudgeable(reason, paste.spec_text(subject, guess.tree))
            return [_problem(fit, guess, {}, spec)]
        variants = Variants(fit, spec).explore()
        first = _problem(fit, guess, variants.options, spec)
        others = [
            replace(_problem(f, f.guess, {}, spec), mode=m) for m, f in variants.modes.items()
        ]
        mode = "train" if "eval" in variants.modes else "default" if others else ""
        return [replace(first, mode=mode, unchecked=(*first.unchecked, *variants.notes)), *others]


def _problem(fit: Fit, guess: Guess, options: Mapping[str, list[Any]], spec: Spec) -> Problem:
    variants = [guess.having({name: value}) for name in options for value in options[name]]
    sizes = axes.bounds(guess, variants, is_dear=len(fit.layer.gradients) > 3)
    guess = _in_float32(guess) if fit.narrow else guess
    swept = guess.having({name: st.sampled_from(values) for name, values in options.items()})
    shown = guess.having({name: paste.sampled_from(values) for name, values in options.items()})
    layer = _layer(fit, swept, spec)
    doubt = next(caveats.doubts(fit, spec), caveats.Doubt(""))
    return Problem(
        layer,
        swept.flat,
        wrt=tuple(name for name in layer.gradients if name in swept.flat),
        sizes=sizes,
        rtol=spec.rtol,
        unchecked=tuple(caveats.notes(fit, spec)),
        guess=paste.spec_text(guess.subject, shown.tree, paste.sizes_text(sizes), doubt.remedy),
        doubt=doubt.reason,
    )


def _layer(fit: Fit, swept: Guess, spec: Spec) -> Wired:
    """The layer that was fitted, with its options swept and narrowed to `wrt`."""
    probe, layer = fit.probe, fit.layer
    wanted = differentiated({n: probe.values[n] for n in probe.inputs + probe.held}, spec.wrt)
    if not set(wanted) & set(layer.gradients):
        raise Unjudgeable(f"no gradient was found for {', '.join(wanted)}")
    shared = [
        n for n in swept.subject.backward.parameters if n in swept.tree.keys() - probe.guess.tree
    ]
    return replace(
        layer,
        recipe=replace(layer.recipe, tree=swept.tree),
        wiring=layer.wiring.passing(shared),
        held={name: places for name, places in layer.held.items() if name in wanted},
        gradients={name: path for name, path in layer.gradients.items() if name in wanted},
        dtype=np.float32 if fit.narrow else np.float64,
    )


def _in_float32(guess: Guess) -> Guess:
    """A library that works in float32 is judged in float32."""
    return guess.having(
        {
            name: replace(value, dtype=np.dtype(np.float32))
            for name, value in guess.values.items()
            if isinstance(value, Floats | OneHot) and guess.slots[name].origin == "guess"
        }
    )


def _raising_backward(failure: Failure, spec: Spec) -> Problem:
    """A problem that shows the backward raising, if that cannot be the fault of a guess."""
    guess, error = failure.tried, failure.error
    arrays = guess.named("data") or guess.flat
    is_guessed = any(guess.slot(name).origin == "guess" for name in arrays)
    excused = SIGNS_OF_MISUSE + (SIGNS_OF_A_WRONG_SHAPE if is_guessed else ())
    if not isinstance(error, BackwardFailed) or not error.layer or isinstance(error.cause, excused):
        raise failure.refusal()
    return Problem(error.layer, guess.flat, differentiated(guess.flat, None), spec.sizes)
