"""Forward mode, judged as the gradient that it implies.

A tangent v gives one number, <dy, jvp(v)>, which must equal <gradient, v>. So start from the
backward's gradient, and correct it along v until the two agree. The tangents do not overlap, so
the corrections are independent. A small input gets one tangent for each entry, and nothing of the
backward's gradient remains. A large one shares a few tangents, and the one that disagrees most is
halved down to a single entry, so that a lone error shows at its own place and size.
With no backward to start from, or none that forward mode bears out, each entry gets a tangent.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.layers.wrappers.wrapper import Repeater, Wrapper
from gradcheck.model.dtypes import is_array, is_inexact
from gradcheck.model.layer import Array, BrokenContract, Inputs, Pullback
from gradcheck.model.running import LAYER_FAILURES, copies
from gradcheck.model.sameness import same_outputs
from gradcheck.model.tolerances import MARGIN, precision_of
from gradcheck.model.vectors import norm, random_like, widened
from gradcheck.precise import Lifted, constant
from gradcheck.precise.array import is_precise
from gradcheck.precise.watch import RUN, OverBudget, leak

TANGENTS = 8  # for each input
WORTH_A_GUESS = 100  # entries, above which a tangent for each is slow
ENTRIES = (-2.0, -0.5, 0.5, 2.0)  # signed and unequal, yet exact in every dtype


@dataclass(frozen=True)
class ForwardMode(Wrapper):
    constants: Collection[str]  # a backward may return gradients for these too
    has_backward: bool = True  # False if it is not under test, so it may be wrong or absent
    sends_none: bool = False  # whether an input may come without a tangent

    def moving(self, inputs: Inputs) -> list[str]:
        """The inputs that have a tangent."""
        arrays = (name for name, x in inputs.items() if is_array(x) and is_inexact(x))
        return [name for name in arrays if name not in self.constants]

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        again = Repeater(inputs)
        outputs, backward = self.layer.run(again())

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            gradients = self._start(inputs, lambda: backward([part.copy() for part in dy]))
            gradients = {k: g for k, g in gradients.items() if k not in self.constants}
            zeros = {name: np.zeros(inputs[name].shape, inputs[name].dtype) for name in gradients}
            rng = np.random.default_rng(again.seed)

            def excess(name: str, gradient: Any, v: Array) -> Any:
                pushed = self._push(again(), copies(zeros | {name: v}), outputs)
                return sum(map(self._pair, dy, pushed)) - self._pair(gradient, v)

            def measured(name: str, gradient: Any) -> list[tuple[Array, Any]]:
                tangents = _tangents(zeros[name], TANGENTS, rng)
                return _narrowed(tangents, functools.partial(excess, name, gradient))

            def corrected(name: str) -> Any:
                zero, gradient = zeros[name], gradients[name]
                pairs: Iterable[tuple[Array, Any]]
                if self.has_backward:
                    gradient = zero if gradient is None else gradient
                    pairs = measured(name, gradient)
                elif gradient is None or not _fits(gradient, pairs := measured(name, gradient)):
                    gradient = zero
                    pairs = ((v, excess(name, zero, v)) for v in _tangents(zero, zero.size, rng))
                change = sum(self._correction(*pair) for pair in pairs)
                return (widened(gradient) + change).astype(inputs[name].dtype)

            found = {name: corrected(name) for name in gradients}
            if self.sends_none and len(zeros) > 1 and not is_precise(inputs.values()):
                self._require_none_is_zero(again, zeros, outputs, rng)
            return found

        return outputs, pullback

    def _start(self, inputs: Inputs, pull: Callable[[], Mapping[str, Any]]) -> Mapping[str, Any]:
        """The backward's gradients. One that is not under test is only a guess, and may fail."""
        if self.has_backward:
            return pull()
        names = self.moving(inputs)
        entries = sum(inputs[name].size for name in names)
        if (precise := RUN.get()) and entries**2 > precise.budget:
            raise leak("a precise run for each entry would take too long", OverBudget)
        if entries > WORTH_A_GUESS and not is_precise(inputs.values()):
            with suppress(*LAYER_FAILURES):
                guess = pull()
                return {
                    k: np.zeros_like(inputs[k]) if guess[k] is None else guess[k] for k in names
                }
        return dict.fromkeys(names)

    def _require_none_is_zero(
        self, again: Repeater, zeros: Inputs, outputs: list[Any], rng: np.random.Generator
    ) -> None:
        tangents = {name: random_like(zero, rng) for name, zero in zeros.items()}
        for name, zero in zeros.items():
            others = {k: v for k, v in tangents.items() if k != name}
            expected = self._push(again(), copies(others | {name: zero}), outputs)
            if not same_outputs(self._push(again(), copies(others), outputs), expected):
                raise BrokenContract(f"the jvp differs when {name} has no tangent, and not zeros")

    def _push(self, inputs: Inputs, tangents: Inputs, outputs: list[Any]) -> list[Any]:
        if any(isinstance(inputs[name], Lifted) for name in tangents):
            tangents = {name: constant(tangent) for name, tangent in tangents.items()}
        pushed = self.layer.push(inputs, tangents)
        got, wanted = ([np.shape(part) for part in parts] for parts in (pushed, outputs))
        if got != wanted:
            raise BrokenContract(f"the jvp returned the shapes {got} for outputs of {wanted}")
        return pushed

    def _correction(self, tangent: Array, excess: Any) -> Any:
        """A tangent of k entries sees only 1 / sqrt(k) of their error, so scale that back up."""
        dual = self._dual(widened(tangent))
        return excess * (dual * math.sqrt(np.count_nonzero(dual)) / self._pair(dual, tangent))

    def _pair(self, gradient: Any, tangent: Any) -> Any:
        """The change of the loss that a gradient predicts for a tangent."""
        product = self._dual(widened(gradient)) * widened(tangent)
        return np.sum(product.real if product.dtype.kind == "c" else product)

    def _dual(self, array: Any) -> Any:
        conjugate = array.dtype.kind == "c" and self.layer.imaginary_sign > 0
        return np.conjugate(array) if conjugate else array


def _narrowed(
    tangents: Iterable[Array], measure: Callable[[Array], Any]
) -> list[tuple[Array, Any]]:
    """Each tangent with its excess. The worst gives way to its halves, and so on."""
    measured = sorted(((v, measure(v)) for v in tangents), key=lambda pair: _size(pair[1]))
    if not measured or len(places := np.flatnonzero(measured[-1][0])) == 1:
        return measured
    worst, _ = measured.pop()
    halves = worst.copy(), worst.copy()
    halves[0].flat[places[::2]] = halves[1].flat[places[1::2]] = 0
    return measured + _narrowed(halves, measure)


def _fits(gradient: Array, measured: list[tuple[Array, Any]]) -> bool:
    """Whether forward mode bears a guess out along every tangent, to within rounding."""
    allowed = precision_of(gradient.real.dtype).agreement / MARGIN * norm(abs(widened(gradient)))
    return all(_size(excess) <= allowed for _, excess in measured)


def _size(excess: Any) -> float:
    return abs(float(excess.rounded() if isinstance(excess, Lifted) else excess))


def _tangents(zero: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Tangents that cover each entry once, and a complex entry once along either axis."""
    entries = rng.choice(ENTRIES, zero.shape)
    owner = (rng.permutation(zero.size) % max(count, 1)).reshape(zero.shape)
    for unit in (1, 1j) if zero.dtype.kind == "c" else (1,):
        for index in range(min(zero.size, count)):
            yield np.asarray(np.where(owner == index, unit * entries, 0), zero.dtype)
