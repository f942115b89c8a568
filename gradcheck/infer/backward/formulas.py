"""Reading a pair as a formula: what its derivative is by, and inputs that both are meant for."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradcheck.errors import Unjudgeable
from gradcheck.infer.backward.fit import fit, try_fit
from gradcheck.infer.backward.probe import numpy_forward
from gradcheck.infer.backward.search import MOST_FITS, BackwardSearch, Candidate
from gradcheck.infer.inputs import forms, paste
from gradcheck.infer.inputs.guess import Given, Guess, axes_of, runs, same
from gradcheck.infer.inputs.guessing import Guesser
from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.numpy.code import of_object
from gradcheck.layers.numpy.conventions import convention_of
from gradcheck.layers.numpy.formulas import formula_of
from gradcheck.layers.numpy.methods import mirrors
from gradcheck.model.declarations import Floats


def best_reading(code: Code, given: Given) -> tuple[Candidate | None, Guesser]:
    """As a layer or as a formula, whichever fits, and the guesser that knows why neither does."""
    guessers = [Guesser(each, given, numpy_forward) for each in _ways_to_read(code, given)]
    best, other = None, None
    for guesser in guessers:
        code = guesser.code
        found = (FormulaSearch if code.variables else BackwardSearch)(guesser).run()
        if found is None:
            continue
        if best is None or best.fit.misshapen:
            best = found if best is None or found.fit.score > best.fit.score else best
        elif found.fit.agrees and found.fit.right != best.fit.layer.gradients.keys():
            if code.variables and code.stacked is None:
                other = found
            else:
                best = found
        if best.fit.agrees or not (best.fit.misshapen or best.guess.code.variables):
            return best, guessers[0]
    if best and other:
        raise _by_another(best, other)
    return best, guessers[0]


def _by_another(expected: Candidate, found: Candidate) -> Unjudgeable:
    """A slip may well give the derivative by another argument, as a wrong sign does in `p - y`."""
    one, other = (list(each.fit.layer.gradients) for each in (expected, found))
    reason = (
        f"it is right only for {', '.join(other)}, and not as the derivative by {', '.join(one)}"
    )
    return Unjudgeable(
        reason, paste.spec_text(found.guess.code, found.guess.tree, f"wrt={other!r}")
    )


def _ways_to_read(code: Code, given: Given) -> list[Code]:
    function, derivative = code.forward, code.backward
    if function == derivative or given.assume or given.cost or not mirrors(function, derivative):
        return [code]
    row = formula_of(function.name, derivative.name)
    is_main = getattr(of_object(code.owner), "backward", None) == derivative
    is_further = code.owner is not None and not is_main and function.name not in names.FORWARD
    if not (row or is_further) or (row and row.gives_both):
        return [code]
    is_by_parameters = row is not None and row.by == "parameters"
    formulas = list(_with_variables(code, given, is_by_parameters))
    if is_by_parameters and not formulas:
        raise Unjudgeable(f"{function.name} names no parameters; wrap the two in functions that do")
    may_be_layer = convention_of(derivative.name) is not None and not is_by_parameters
    # A layer's Jacobian is tried on a batch, and a layer must account for its weights.
    is_unary = code.owner is None and len(function.required) == 1 and not given.call
    if may_be_layer and (is_unary or function.name in names.FORWARD):
        return [code, *formulas]
    return [*formulas, *[code] * (may_be_layer or not formulas)]


def _with_variables(code: Code, given: Given, is_by_parameters: bool) -> Iterator[Code]:
    """By the first argument as in `minimize`, or else as in `solve_ivp` or `curve_fit`."""
    first, *rest = code.forward.required
    likely = [
        *rest[:1] * (first in names.TIME),
        first,
        *(n for n in rest if n in names.COEFFICIENTS),
    ]
    singles = dict.fromkeys(likely if given.wrt is None else [first, *rest])
    ways: list[tuple[tuple[str, ...], int | None]] = [((name,), None) for name in singles]
    coordinates = list(itertools.takewhile(names.COORDINATE.__contains__, rest[:-1]))
    parameters = tuple(rest[len(coordinates) :])
    if is_by_parameters:
        ways = [(parameters, 0), (parameters, -1)]
    elif first in names.SAMPLES:
        ways.append((parameters, -1))
    for variables, axis in ways:
        if variables and set(given.wrt or ()) <= set(variables):
            yield replace(code, variables=variables, stacked=axis)


class FormulaSearch(BackwardSearch):
    """The first guess at which the derivative has its shape decides. Later ones are narrower."""

    is_free = False  # whether the function has run on a variable of any length

    def run(self) -> Candidate | None:
        given = self.guesser.given
        fits = self.guesser.successes(lambda guess: fit(guess, given), self._is_meant)
        for count, tied in enumerate(fits):
            if self.best is None or not tied.misshapen:
                self.best = self._untie(tied)
            if not tied.misshapen or count >= MOST_FITS:
                break
        return self.best and self._long_enough(self.best)

    def _is_meant(self, guess: Guess) -> bool:
        """A function of `p[0]` and `p[1]` runs on a longer vector too, but is not meant for one."""
        name = guess.code.variables[0]
        declared = guess.values[name]
        if guess.slots[name].origin != "guess" or guess.code.stacked is not None:
            return True
        if axes_of(declared):
            if _ignores_the_end(guess, name):
                return False
            self.is_free |= runs(guess) and try_fit(guess, self.guesser.given) is not None
            return True
        return not self.is_free

    def _long_enough(self, found: Candidate) -> Candidate:
        """A sum over neighbours is empty for one entry, where its derivative may not run."""
        guess, name = found.guess, found.guess.code.variables[0]
        for axis in axes_of(guess.values[name]) if guess.slots[name].origin == "guess" else ():
            short = guess.resized({axis: 1})
            if found.fit.guess is guess and runs(short) and not try_fit(short, self.guesser.given):
                longer = replace(guess, bounds={**guess.bounds, axis: (2, None)})
                return replace(found, fit=fit(longer, self.guesser.given), guess=longer)
        return found


def _ignores_the_end(guess: Guess, name: str) -> bool:
    declared = guess.values[name]
    if not isinstance(declared, Floats) or len(declared.dims) != 1:
        return False
    with suppress(Exception), np.errstate(all="ignore"):
        x = guess.having({name: replace(forms.POSITIVES, dims=declared.dims)}).sample()[name]
        vectors = [x, *(np.append(x, end) for end in (-10.0, 10.0))]
        own, *longer = (guess.forward(guess.having({name: each})) for each in vectors)
        return bool(np.isfinite(own[0]).any()) and all(same(own, each) for each in longer)
    return False
