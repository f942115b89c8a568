"""Readings of NumPy code: its inputs, how to call its backward, and where the gradients are."""

from dataclasses import replace

from gradcheck.errors import Unjudgeable
from gradcheck.infer.backward import doubts
from gradcheck.infer.backward.bending import unbent
from gradcheck.infer.backward.curvature import with_curvature
from gradcheck.infer.backward.fit import Fit, rebound, try_fit, unclear
from gradcheck.infer.backward.formula_domains import within_its_use
from gradcheck.infer.backward.formula_doubts import formula_obstacle
from gradcheck.infer.backward.formulas import best_reading
from gradcheck.infer.backward.probe import numpy_forward
from gradcheck.infer.backward.search import BackwardSearch
from gradcheck.infer.backward.variations import Variations
from gradcheck.infer.inputs import paste
from gradcheck.infer.inputs.failure import Failure
from gradcheck.infer.inputs.guess import Given, Guess
from gradcheck.infer.inputs.guessing import Guesser
from gradcheck.infer.inputs.options import Options
from gradcheck.infer.omissions import Caveats, Gradients, omissions, promoted
from gradcheck.infer.readings import reading_of
from gradcheck.layers.binding import Code, Reading
from gradcheck.layers.detect import as_tensor_pair
from gradcheck.layers.numpy.instance import resets

# From a backward, these more often mean that it lacks some setup, or was misread.
SIGNS_OF_MISUSE = (AssertionError, AttributeError, KeyError, NotImplementedError, TypeError)
SIGNS_OF_A_WRONG_SHAPE = (IndexError, ValueError)


def numpy_readings(code: Code, given: Given) -> list[Reading]:
    if given.call:
        code = replace(code, upkeep=frozenset(given.call.then))
        given = replace(given, cost=given.cost or given.call.cost, explores=False)
    best, guesser = best_reading(code, given)
    if not (given.call or code.builders or (best and best.fit.agrees)) and resets(code.kind):
        # An instance that has been in use may still hold the tapes of its earlier steps.
        cleared = BackwardSearch(
            Guesser(replace(code, resets_first=True), given, numpy_forward)
        ).run()
        best = cleared if cleared and (best is None or cleared.fit.score > best.fit.score) else best
    if best is None and (pair := as_tensor_pair(code)):
        best = BackwardSearch(Guesser(pair, given, numpy_forward)).run()
    if best is None:
        return [_raising_backward(guesser.furthest_failure, given)]
    fit, guess = best.fit, best.guess
    if doubt := doubts.obstacle(fit, given) or formula_obstacle(best, given):
        raise Unjudgeable(doubt.reason, paste.spec_text(code, guess.tree, doubt.remedy))
    if fit.guess is not guess:  # the backward raises once the axes differ
        if not fit.layer.call.certain:
            raise Unjudgeable(unclear(fit.layer.call.arguments), paste.spec_text(code, guess.tree))
        return [reading_of(guess, fit.layer.binding, {}, _caveats(fit, fit, given))]

    bent = Caveats()
    fit = unbent(_with_every_gradient(within_its_use(fit, given), given), given, bent)
    variations = Variations(fit, given).explore() if given.explores else Variations(fit, given)

    def reading(each: Fit, setting: str, options: Options, *more: Caveats) -> Reading:
        optional = variations.optional.get(setting)
        caveats = _caveats(each, fit, given, optional, is_partial=setting in variations.partial)
        for other in more:
            caveats.notes += other.notes
            caveats.doubts += other.doubts
            caveats.excused_branches += other.excused_branches
        binding = rebound(each.layer.binding, each.guess, options)
        found = reading_of(each.guess, binding, options, caveats, len(each.layer.gradients) > 3)
        return replace(found, setting=setting)

    usual = "train" if "eval" in variations.modes else "default" if variations.modes else ""
    others = (reading(each, setting, {}) for setting, each in variations.modes.items())
    readings = [reading(fit, usual, variations.options, bent, variations.caveats), *others]
    return [part for each in readings for part in with_curvature(each)]


def _with_every_gradient(fit: Fit, given: Given) -> Fit:
    """A gradient that the backward returns for nothing may be that of what we took for a number."""

    def fitness(guess: Guess, name: str) -> int:
        found = try_fit(guess, given)
        gains = found and found.layer.gradients.keys() >= {*fit.layer.gradients, name}
        return 1 + (not found.misshapen) + found.agrees if found and gains else 0

    is_whole = fit.guess.code.variables or (fit.agrees and not fit.spare)
    guess = fit.guess if is_whole else promoted(fit.guess, fitness)
    return fit if guess is fit.guess else try_fit(guess, given) or fit


def _caveats(
    fit: Fit, trained: Fit, given: Given, optional: str | None = None, is_partial: bool = False
) -> Caveats:
    """`trained` is the fit in training mode. What its forward changes are running statistics."""
    probe, call, code = fit.probe, fit.layer.call, fit.guess.code
    is_eval = fit.guess.training is False
    held = [k for k in probe.held if not is_eval or probe.places[k][0] in trained.probe.lasting]
    idle = [
        name
        for name in probe.inputs + ([] if is_partial else held)
        if name not in fit.layer.gradients
    ]
    takes_upstream = call.takes("upstream")
    is_derivative = not takes_upstream and code.loss_position is None
    gradients = Gradients(
        list(fit.layer.gradients),
        {name: probe.values[name] for name in idle if fit.depends_on(name)},
        is_loss=not takes_upstream or all(dy.size == 1 for dy in fit.dy),
        takes_upstream=takes_upstream,
        tables=probe.tables if code.builders and not fit.layer.held else (),
        takes_one_argument=is_derivative
        and list(fit.layer.gradients) == fit.guess.named("data")[:1],
    )
    caveats = omissions(fit.guess, gradients, given.wrt, optional)
    caveats.doubts[:0] = doubts.doubts(fit, given)
    caveats.notes += doubts.notes(fit)
    return caveats


def _raising_backward(failure: Failure, given: Given) -> Reading:
    """A reading that shows the backward raising, if that cannot be the fault of a guess."""
    guess = failure.tried
    is_guessed = any(
        guess.slot(name).origin == "guess" for name in guess.named("data") or guess.flat
    )
    excused = SIGNS_OF_MISUSE + (SIGNS_OF_A_WRONG_SHAPE if is_guessed else ())
    if failure.binding is None or isinstance(failure.error, excused):
        raise failure.refusal()
    return Reading(replace(failure.binding, tree=guess.tree), given.sizes)
