"""Readings of torch or JAX code. Only the inputs are unknown, as the library calls the backward."""

import itertools
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from gradcheck.infer.inputs import axes
from gradcheck.infer.inputs.failure import Failure, Stage
from gradcheck.infer.inputs.guess import OMIT, Given, Guess, in_dtype, runs, same
from gradcheck.infer.inputs.guessing import Guesser
from gradcheck.infer.inputs.misreadings import as_vectors
from gradcheck.infer.inputs.options import (
    Reach,
    integer_arrays,
    numbers_as_arrays,
    optional_arrays,
    other_ranks,
    swept_options,
)
from gradcheck.infer.omissions import Gradients, omissions, promoted
from gradcheck.infer.readings import reading_of
from gradcheck.layers import names
from gradcheck.layers.binding import Code, Reading
from gradcheck.model import running
from gradcheck.model.dtypes import is_inexact
from gradcheck.model.flat import differentiable, is_differentiable
from gradcheck.model.layer import Array, Inputs, Layer, Pullback
from gradcheck.model.trees import rebuild
from gradcheck.model.vectors import random_like

MOST_LAYOUTS = 3
FAINT = 1e-10  # a relative change that float64 holds, and float32 does not
ArrayKinds: TypeAlias = tuple[tuple[str, Any, int], ...]  # of each input: its name, dtype and rank


def autodiff_readings(code: Code, given: Given) -> list[Reading]:
    guess, runner = _guess(code, given)
    if code.backward != code.forward and runner.narrows(guess):
        single = _Runner(given, np.dtype("float32"))
        if runs(narrow := replace(guess, forward=single.forward)):
            guess, runner = narrow, single
    if code.backward != code.forward and not guess.is_at_a_point:
        guess = promoted(guess, runner.gives_gradient)
    modes, options = {"": guess}, dict[str, list[Any]]()
    optional: dict[str, str] = {}  # the argument that a mode adds
    if given.explores and not guess.is_at_a_point:
        # A new runner each time, since JAX runs the user's code only to trace it.
        reach = Reach(guess, lambda each: _Runner(given, runner.dtype).pulled(each))

        def matters(other: Guess, _: object = None) -> bool:
            changes = runs(other) and not same(other.outputs(), guess.outputs())
            return changes or bool(reach.gained_by(other))

        options = swept_options(guess, matters, reach)
        modes |= {f"{n}-D input": each for n, each in other_ranks(guess) if reach.gained_by(each)}
        for name, variants in optional_arrays(guess):
            usable = [each for each in variants if runner.pulled(each) is not None]
            is_mask = name in names.SAYS_MASK
            best = max(
                usable, key=lambda g: not is_mask and runner.gives_gradient(g, name), default=None
            )
            if best and (is_mask or name not in options or runner.gives_gradient(best, name)):
                modes[f"with {name}"], optional[f"with {name}"] = best, name
        for name, variant in numbers_as_arrays(guess):
            if reach.gained_by(variant) and runner.gives_gradient(variant, name):
                modes[f"with {name}"] = variant
        modes |= {f"integer {name}": variant for name, variant in integer_arrays(guess)}
        if guess.training and not code.has_modes and matters(replace(guess, training=False)):
            modes["eval"] = replace(guess, training=False)
    if code.has_modes:
        modes["eval"] = replace(guess, training=False)
    usual = "train" if "eval" in modes else "default" if len(modes) > 1 else ""

    def reading(setting: str, each: Guess) -> Reading:
        gradients = runner.gradients(replace(each, training=guess.training))
        caveats = omissions(each, gradients, given.wrt, optional.get(setting))
        swept = options if setting in ("", "eval") else {}
        found = reading_of(each, replace(each.binding, dtype=runner.dtype), swept, caveats)
        return replace(found, setting=setting or usual)

    return list(itertools.starmap(reading, modes.items()))


def _guess(code: Code, given: Given) -> tuple[Guess, "_Runner"]:
    """In float64 if the forward allows, and of a layout that the backward accepts, if any."""
    failures = []
    for dtype in (np.dtype("float64"), np.dtype("float32")):
        runner = _Runner(given, dtype)
        for forward in (runner.both_passes, runner.forward):
            guesser, found = Guesser(code, given, forward), []
            for tied in itertools.islice(guesser.successes(lambda guess: guess), MOST_LAYOUTS):
                found.append(replace(axes.untied(tied), forward=runner.forward))
                is_square = axes.is_square(found[-1], tied)
                if runner.pulled(found[-1]) is None:
                    found[-1] = _excusing_backward(found[-1], runner)
                if not is_square:
                    return found[-1], runner
            if found:
                return found[0], runner
            failures.append(guesser.furthest_failure)
            if not runner.accepted:
                break
    raise failures[0].refusal()


def _excusing_backward(guess: Guess, runner: "_Runner") -> Guess:
    """The guess that the backward raises on, unless the guess itself may be to blame."""
    failure = runner.backward_failure(guess)
    for name in guess.code.forward.required[1:]:
        blank = guess.having({name: ...})
        is_unread = runs(blank) and same(blank.outputs(), guess.outputs())
        is_made_up = name in guess.slots and guess.slots[name].origin == "guess"
        if failure and is_unread and is_made_up:
            other = runner.backward_failure(blank)
            if other is None or str(other.error) != str(failure.error):
                raise failure.refusal(name)
    # A Function's backward may count on all of its arguments being passed.
    omitted = [slot for slot in guess.slots.values() if guess.values[slot.name] is OMIT]
    others = (guess.having({slot.name: slot.default for slot in omitted}), as_vectors(guess))
    usable = (each for each in others if each and runs(each) and runner.pulled(each) is not None)
    return next(usable, guess)


@dataclass
class _Runner:
    """Runs guesses through the library's own layer, with float arrays of one dtype."""

    given: Given
    dtype: np.dtype[Any]
    layers: dict[Hashable, Layer] = field(default_factory=dict)
    accepted: dict[ArrayKinds, bool] = field(default_factory=dict)  # those that the forward ran on
    batch: ArrayKinds = ()  # the first data that it ran on, other than a single row or column

    def forward(self, guess: Guess) -> list[Array]:
        return self._run(guess)[1]

    def both_passes(self, guess: Guess) -> list[Array]:
        """The outputs too, but it raises for a layout that the backward refuses.

        The backward is asked once for each layout, while all axes are still equally long. So a
        missing transpose cannot steer the guess away from the inputs that would show it.
        """
        inputs, outputs, pullback = self._run(guess)
        if (kinds := _kinds(inputs)) not in self.accepted:
            # Once the forward has run on a batch, a backward that takes one sample clears nothing.
            if not any("1" in getattr(guess.flat[n], "dims", ()) for n in guess.named("data")):
                self.batch = self.batch or kinds[:1]
            is_same_data = self.batch in ((), kinds[:1])
            self.accepted[kinds] = is_same_data and _pulled(outputs, pullback) is not None
        if not self.accepted[kinds]:
            raise TypeError("the backward raises on such inputs")
        return outputs

    def gradients(self, guess: Guess) -> Gradients:
        """A backward that raises, or gives its first input none, is left to the audit."""
        inputs, outputs, pullback = self._run(guess)
        arrays = differentiable(inputs)
        pulled = _pulled(outputs, pullback)
        if pulled is None:
            return Gradients(differentiable(self._declared(guess)), {}, is_loss=False)
        idle = [k for k in arrays[1:] if not np.any(pulled.get(k)) and self._is_ours(k, guess)]
        missing = {name: inputs[name] for name in idle if self._moves(name, guess)}
        declared = differentiable(self._declared(guess))
        unused = [name for name in idle if pulled.get(name) is None]
        given = [name for name in declared if name not in (*missing, *unused)]
        return Gradients(given, missing, is_loss=all(y.size == 1 for y in outputs))

    def pulled(self, guess: Guess) -> Mapping[str, Any] | None:
        """The gradients, or None if the backward raises."""
        return _pulled(*self._run(guess)[1:])

    def narrows(self, guess: Guess) -> bool:
        """Whether the backward loses a change that float64 can hold, so is meant for float32."""
        ours = [name for name in guess.named("data") if guess.slot(name).origin == "guess"]
        base = self.pulled(guess) if ours and self.dtype == np.float64 else None
        if base is None or not np.any(base.get(name := ours[0])):
            return False

        def gradient(of_x: float, of_dy: float) -> Array:
            _, outputs, pullback = self._run(guess, lambda x: x | {name: x[name] * (1 + of_x)})
            pulled = _pulled(outputs, lambda dy: pullback([part * (1 + of_dy) for part in dy]))
            return np.asarray((pulled or base)[name])

        with suppress(Exception):
            loses_x = same([gradient(FAINT, 0)], [base[name]])
            loses_x &= not np.allclose(gradient(0.01, 0), base[name])
            slip = gradient(0, FAINT) - base[name] * (1 + FAINT)
            return loses_x or bool(np.abs(slip).max() > FAINT / 100 * np.abs(base[name]).max())
        return False

    def backward_failure(self, guess: Guess) -> Failure | None:
        _, outputs, pullback = self._run(guess)
        try:
            pullback([np.ones_like(y) for y in outputs])
        except Exception as error:
            return Failure(guess, error, Stage.BACKWARD)
        return None

    def gives_gradient(self, guess: Guess, name: str) -> bool:
        pulled = self.pulled(guess)
        return pulled is not None and bool(np.any(pulled.get(name)))

    def _is_ours(self, name: str, guess: Guess) -> bool:
        """Whether we made it an array. One that the user declared must have a gradient."""
        is_declared = name in guess.flat and is_differentiable(guess.flat[name])
        return is_declared and (guess.slot(name).origin != "spec" or name in names.SAYS_TARGET)

    def _moves(self, name: str, guess: Guess) -> bool:
        moved = self._run(guess, lambda inputs: inputs | {name: inputs[name] * 0.875})[1]
        return not same(moved, self.forward(guess))

    def _declared(self, guess: Guess) -> dict[str, Any]:
        return guess.code.library.flatten(guess.tree)

    def _run(
        self, guess: Guess, change: Callable[[dict[str, Any]], dict[str, Any]] = dict
    ) -> tuple[dict[str, Any], list[Array], Pullback]:
        tree = rebuild(guess.tree, "", in_dtype(guess, self.dtype).sample())
        inputs = guess.code.library.flatten(tree)
        if (key := (_kinds(inputs), guess.training)) not in self.layers:
            self.layers[key] = replace(guess.binding, tree=tree).layer()
        layer = self.layers[key]
        return inputs, *running.run(layer, change(inputs) | layer.parameters(inputs), 0)


def _kinds(inputs: Inputs) -> ArrayKinds:
    return tuple((name, is_inexact(x), getattr(x, "ndim", 0)) for name, x in inputs.items())


def _pulled(outputs: list[Array], pullback: Pullback) -> Mapping[str, Any] | None:
    with suppress(Exception):
        return pullback([random_like(y, np.random.default_rng(0)) for y in outputs])
    return None
