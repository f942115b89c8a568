"""From the best reading of a layer to the problems that the engine audits."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from hypothesis import strategies as st

from gradcheck.adapters.conventions import CONVENTIONS
from gradcheck.adapters.flat import differentiated
from gradcheck.adapters.subject import Subject
from gradcheck.errors import UsageError
from gradcheck.infer import axes, caveats, paste
from gradcheck.infer.fit import BackwardFailed, Fit
from gradcheck.infer.guess import OMIT, Guess, with_terms
from gradcheck.infer.search import Failure, Reading, Search
from gradcheck.infer.variants import Variants
from gradcheck.layer import Problem, Unjudgeable
from gradcheck.oracle.native import preserved_state
from gradcheck.spec import Spec
from gradcheck.spec.declarations import Floats, OneHot

# These more often mean that a layer lacks some setup, or got the wrong kind of argument.
LIKELY_OURS = (AssertionError, AttributeError, KeyError, NotImplementedError, TypeError)


def problems(subject: Subject, spec: Spec) -> list[Problem]:
    if spec.assume is not None and spec.assume not in CONVENTIONS:
        choices = ", ".join(map(repr, CONVENTIONS))
        raise UsageError(f"assume={spec.assume!r} is unknown. Choose from: {choices}.")
    with preserved_state():
        search = Search(subject, spec)
        reading = search.best()
        if reading is None:
            assert search.failure is not None
            return [_raising_backward(search.failure, spec)]
        _require_confidence(reading, spec)
        if reading.fit.guess is not reading.guess:  # the backward raises once the axes differ
            return [_problem(reading.fit, reading.guess, spec)]
        variants = Variants(reading.fit, spec).explore()
        mode = "train" if "eval" in variants.modes else "default" if variants.modes else ""
        first = _problem(reading.fit, reading.guess, spec, variants.options)
        first = replace(first, mode=mode, unchecked=(*first.unchecked, *variants.notes))
        others = variants.modes.items()
        return [first, *(replace(_problem(f, f.guess, spec), mode=mode) for mode, f in others)]


def _problem(fit: Fit, guess: Guess, spec: Spec, options: Mapping[str, Any] = {}) -> Problem:
    variants = [guess.having({name: value}) for name in options for value in options[name]]
    sizes = axes.bounds(guess, variants, spec)
    guess = _in_float32(guess) if fit.narrow else guess
    swept = guess.having({name: st.sampled_from(values) for name, values in options.items()})
    layer = replace(fit.layer, recipe=replace(fit.layer.recipe, tree=swept.tree))
    wanted = _narrowed(fit, spec)
    layer = replace(
        layer,
        wiring=layer.wiring.passing(
            name for name in options if name in guess.subject.backward.parameters
        ),
        held={name: places for name, places in layer.held.items() if name in wanted},
        gradients={name: layer.gradients[name] for name in wanted},
        dtype=np.float32 if fit.narrow else np.float64,
    )
    doubt = next(caveats.doubts(fit, spec), caveats.Doubt(""))
    shown = {name: paste.Code(f"st.sampled_from({paste.text(v)})") for name, v in options.items()}
    fields = (paste.sizes_text(sizes), doubt.remedy)
    return Problem(
        layer,
        swept.flat,
        wrt=tuple(name for name in wanted if name in swept.flat),
        sizes=sizes,
        rtol=spec.rtol,
        unchecked=tuple(caveats.notes(fit, spec)),
        guess=paste.spec_text(guess.subject, guess.having(shown).tree, *fields),
        doubt=doubt.reason,
    )


def _narrowed(fit: Fit, spec: Spec) -> list[str]:
    arrays = {name: fit.probe.values[name] for name in fit.probe.inputs + fit.probe.held}
    wanted = differentiated(arrays, spec.wrt)
    if found := [name for name in fit.layer.gradients if name in wanted]:
        return found
    raise Unjudgeable(f"no gradient was found for {', '.join(wanted)}")


def _in_float32(guess: Guess) -> Guess:
    """A library that works in float32 is judged in float32."""
    return guess.having(
        {
            name: replace(value, dtype=np.dtype(np.float32))
            for name, value in guess.values.items()
            if isinstance(value, Floats | OneHot) and guess.slots[name].origin == "guess"
        }
    )


def _require_confidence(reading: Reading, spec: Spec) -> None:
    """Refuse to go on where a mismatch would more likely be our misreading than a fault."""
    fit, guess = reading.fit, reading.guess
    wiring = fit.layer.wiring

    def refuse(reason: str, field: str = "") -> NoReturn:
        raise Unjudgeable(reason, paste.spec_text(guess.subject, guess.tree, field))

    if not fit.probe.is_repeatable():
        refuse("the forward draws random numbers that cannot be held fixed; give it a seed")
    if fit.agrees:
        return
    if wiring.target and not wiring.certain and not fit.right:
        refuse("its backward fits none of the usual costs", "cost=lambda output, target: ...")
    if not wiring.target and not wiring.certain:
        wanted = ", ".join(wiring.arguments)
        refuse(
            f"it is not clear what the backward's ({wanted}) stand for; wrap it as backward(dy, ...)"
        )
    if "softmax" in guess.subject.name.lower() and _passes_through(fit):
        refuse(
            "the backward passes dy on unchanged, so it is right only with a loss that does its work"
        )


def _passes_through(fit: Fit) -> bool:
    layer, run = fit.layer, fit.probe.run()
    dy = layer.wiring.differentiated(run)
    returned = layer.backward(run, [part.copy() for part in dy])["returned"]
    if returned is None or isinstance(returned, tuple | list | dict):
        return False
    return np.array_equal(layer.wiring.chain(returned, dy, dy[0].shape), dy[0])


def _raising_backward(failure: Failure, spec: Spec) -> Problem:
    """A problem that shows the backward raising, if that cannot be the fault of a guess."""
    guess, error = failure.guess, failure.error
    guess = replace(guess, values=with_terms(dict(guess.values), lambda t: _fixed(t, guess)))
    if isinstance(error, BackwardFailed) and error.layer:
        is_guessed = any(
            guess.slots[n].origin == "guess" for n in guess.named("data")[:1] if n in guess.slots
        )
        excused = LIKELY_OURS + (ValueError, IndexError) * is_guessed
        if not isinstance(error.cause, excused):
            wrt = differentiated(guess.flat, None)
            return Problem(error.layer, guess.flat, wrt, spec.sizes, rtol=spec.rtol)
    unknown = {name: ... for name, slot in guess.slots.items() if slot.role == "unknown"}
    shown = guess.having(unknown).tree
    lacking = f" (nothing says what {', '.join(unknown)} should be)" if unknown else ""
    raise Unjudgeable(
        f"no guess at its inputs worked{lacking}: {failure}", paste.spec_text(guess.subject, shown)
    )


def _fixed(term: str, guess: Guess) -> str:
    return re.sub(r"\b_\w+", lambda axis: str(guess.sizes[axis[0]]), term)
