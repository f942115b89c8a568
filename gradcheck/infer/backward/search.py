"""The search for inputs that a layer runs on, and for the reading of it that fits best."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradcheck.infer.backward.fit import Fit, fit, try_fit
from gradcheck.infer.backward.follow_ups import completed
from gradcheck.infer.inputs.axes import is_square, untied
from gradcheck.infer.inputs.guess import Guess, Role, Slot
from gradcheck.infer.inputs.guessing import Guesser
from gradcheck.infer.inputs.misreadings import as_vectors
from gradcheck.layers import names
from gradcheck.model.declarations import Floats

MOST_FITS = 24
MOST_RIVALS = 8  # to a reading that shows a fault


@dataclass(frozen=True)
class Candidate:
    """A fit with its axes told apart."""

    fit: Fit
    guess: Guess  # with named axes of unequal length
    tied: Guess  # as it was first tried
    is_accident: bool  # it may have run only because all axes were equally long

    @cached_property
    def invites_a_batch(self) -> bool:
        """Whether the layer is plainly written for a batch, though its backward raises on one.

        It sums a parameter's gradient over the batch, or has none and still tells the rows apart.
        """
        fit, layout = self.fit, _dims(self.tied, "data")[:1]
        is_batch = any(len(dims) == 2 and "1" not in dims for dims in layout)
        if fit.guess is self.guess or not (is_batch and fit.layer.call.certain):
            return False
        if parameters := {*fit.probe.held, *self.tied.named("weight")}:
            return bool(parameters & fit.right)
        return not fit.misshapen and as_vectors(self.guess) is None

    @property
    def is_binding(self) -> bool:
        """Whether the layer has shown that it is meant for such data."""
        call = self.fit.layer.call
        is_read = call.certain or bool(call.target and self.fit.right)
        return is_read and not self.is_accident and not self.fit.misleading_shape

    def beats(self, other: "Candidate") -> bool:
        """Whether this fits better without being a degenerate case, where any formula is right."""
        weights, others = _dims(self.tied, "weight"), _dims(other.tied, "weight")
        has_new_scalar = weights.count(()) > others.count(())
        has_fewer_axes = weights != others and len(self.guess.sizes) < len(other.guess.sizes)
        is_general = not has_new_scalar and not has_fewer_axes
        is_complete = len(self.fit.layer.gradients) >= len(other.fit.layer.gradients)
        mine, theirs = ((*r.fit.score, not r.is_accident) for r in (self, other))
        says_nothing = not other.fit.layer.call.certain and not other.fit.right
        return mine > theirs and (says_nothing or (is_general and is_complete))


@dataclass
class BackwardSearch:
    """Looks for the guess, and the call of the backward, under which the layer fits best."""

    guesser: Guesser
    best: Candidate | None = None

    def run(self) -> Candidate | None:
        for count, tied in enumerate(self.guesser.successes(self._fit, self._is_worth_trying)):
            best = self.best
            if best is None or tied.score > best.fit.score or (tied.agrees and best.is_accident):
                candidate = self._untie(tied)
                best = self.best = candidate if best is None or candidate.beats(best) else best
            budget = MOST_RIVALS if best.is_binding else MOST_FITS
            if (best.fit.agrees and not best.is_accident) or count >= budget:
                break
        return self.best

    def _fit(self, guess: Guess) -> Fit:
        """A derivative is by one argument, so its others are tried as plain numbers too."""
        found = completed(fit(guess, self.guesser.given), self.guesser.given)
        idle = [name for name in guess.named("data")[1:] if name not in found.layer.gradients]
        knobs = [n for n in idle if n in guess.slots and _may_be_an_option(guess.slots[n])]
        is_loss = all(part.size == 1 for part in found.dy)  # whose other arrays are its data
        if not knobs or is_loss or found.layer.call.takes("upstream"):
            return found
        return (
            try_fit(
                found.guess.having_slots(Slot(name, "option", (0.4,)) for name in knobs),
                self.guesser.given,
            )
            or found
        )

    def _untie(self, tied: Fit) -> Candidate:
        def holds_up(guess: Guess) -> bool:
            found = try_fit(guess, self.guesser.given)
            return found is not None and found.score[:2] >= tied.score[:2]

        named = untied(tied.guess, holds_up)
        found = try_fit(named, self.guesser.given)
        if found is None and (vectors := as_vectors(named)):
            found = try_fit(vectors, self.guesser.given)
            if found and found.agrees:
                return Candidate(found, vectors, tied.guess, is_accident=False)
            found = None
        is_accident = found is None or is_square(named, tied.guess)
        return Candidate(found or tied, named, tied.guess, is_accident)

    def _is_worth_trying(self, guess: Guess) -> bool:
        """Once the layer has run on a batch, being right on other data would clear nothing."""
        if (best := self.best) is None:
            return True
        if max(guess.sizes.values(), default=0) > max(best.tied.sizes.values(), default=0) > 2:
            return False  # the longer lengths are for layers that refuse the short
        layout, settled = _dims(guess, "data")[:1], _dims(best.tied, "data")[:1]
        if best.invites_a_batch and any(len(dims) < 2 or "1" in dims for dims in layout):
            return False
        if not best.is_binding or layout == settled:
            return True
        # But gradients of the wrong shape may only show that it takes one sample at a time.
        # That is not so where they merely lack their sum over the batch.
        batches = [np.shape(best.fit.probe.values[name]) for name in best.guess.named("data")[:1]]
        takes_vector = any(
            shape not in batches + [dy.shape for dy in best.fit.dy] for shape in best.fit.misshapen
        )
        takes_vector |= any(dims[1:] == ("1",) for dims in settled)  # for which a column stood
        is_sample = any(dims[1:] == ("1",) or (takes_vector and len(dims) == 1) for dims in layout)
        # Or that the forward broadcast our data up to the rank that it is meant for.
        ranks = {len(shape) for shape in best.fit.misshapen}
        is_raised = any(len(a) in ranks and len(a) > len(b) for a, b in zip(layout, settled))
        return bool(best.fit.misshapen) and (is_sample or is_raised)


def _may_be_an_option(slot: Slot) -> bool:
    arrays = (names.DATA, names.OPERAND, names.PREDICTION)
    is_float = isinstance(slot.forms[0], Floats)
    return slot.origin == "guess" and is_float and not any(slot.name in each for each in arrays)


def _dims(guess: Guess, role: Role) -> list[tuple[str, ...]]:
    arrays = [guess.flat[name] for name in guess.named(role)]
    return [array.dims for array in arrays if isinstance(array, Floats)]
