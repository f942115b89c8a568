"""A layer's own rule for `vmap`, which must give each member of a batch what a plain call gives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gradcheck.layers.wrappers.wrapper import Repeater, Wrapper
from gradcheck.model.dtypes import coarsest
from gradcheck.model.layer import Array, BrokenContract, Inputs, Pullback
from gradcheck.model.running import LAYER_FAILURES
from gradcheck.model.sameness import differing, same_outputs
from gradcheck.model.tolerances import precision_of
from gradcheck.model.vectors import signed
from gradcheck.precise.array import is_precise

SCALES = (0.875, 1.0, 0.75, 0.8125)  # of the members, which keeps them in most domains
MEMBER = SCALES.index(1.0)  # neither at an end nor in the middle, which a reversal leaves alone


class _Results(NamedTuple):
    outputs: list[Array]
    gradients: dict[str, Array]

    def difference(self, expected: "_Results", dy: Sequence[Array]) -> str:
        if not same_outputs(self.outputs, expected.outputs):
            return "the output"
        return next((f"d{k}" for k in differing(self.gradients, expected.gradients, dy)), "")


@dataclass(frozen=True)
class Batched(Wrapper):
    """The plain layer, whose backward also makes the batched calls and compares them."""

    wrt: Sequence[str]

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        again = Repeater(inputs)
        outputs, backward = self.layer.run(again())

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            gradients = backward([part.copy() for part in dy])
            if not is_precise(inputs.values()):
                self._compare(again, _Results(outputs, self._dense(gradients, inputs)), dy)
            return gradients

        return outputs, pullback

    def _compare(self, again: Repeater, plain: _Results, dy: Sequence[Array]) -> None:
        for axes in self._axes(again.inputs):
            found = self._member(again, axes, dy)
            if (what := found.difference(plain, dy)) and not self._is_delicate(again, plain, dy):
                in_dims = tuple(axes.get(name) for name in self.wrt)
                raise BrokenContract(
                    f"under vmap with in_dims={in_dims}, {what} differs from that of a plain call"
                )

    def _axes(self, inputs: Inputs) -> Iterator[dict[str, int]]:
        """All inputs along their first axis and along their last, and then each alone."""
        yield dict.fromkeys(self.wrt, 0)
        yield {name: inputs[name].ndim for name in self.wrt}
        yield from ({name: 0} for name in self.wrt if len(self.wrt) > 1)

    def _member(self, again: Repeater, axes: Mapping[str, int], dy: Sequence[Array]) -> _Results:
        """What the inputs get among other members, or among copies if those leave the domain."""
        scales = [s if self._scaled(again, dict.fromkeys(axes, s), dy) else 1.0 for s in SCALES]
        inputs = again()
        inputs |= {k: np.stack([_times(inputs[k], s) for s in scales], a) for k, a in axes.items()}
        batch, pull = self.layer.run_batched(inputs, axes)
        if any(y.shape[:1] != (len(SCALES),) for y in batch):
            return _Results(batch, {})
        outputs = [y[MEMBER] for y in batch]
        if [y.shape for y in outputs] != [part.shape for part in dy]:
            return _Results(outputs, {})
        upstream = [np.stack([_times(part, s == 1) for s in SCALES]) for part in dy]
        gradients = self._dense(pull(upstream), inputs)
        return _Results(
            outputs, gradients | {k: gradients[k].take(MEMBER, a) for k, a in axes.items()}
        )

    def _is_delicate(self, again: Repeater, plain: _Results, dy: Sequence[Array]) -> bool:
        """Whether rounding the inputs changes the results too, as a batched kernel may."""
        arrays = {name: again.inputs[name] for name in self.wrt}
        size = precision_of(coarsest(x.real.dtype for x in arrays.values())).epsilon
        factors = {k: 1 + size * signed(x.shape, i) for i, (k, x) in enumerate(arrays.items())}
        nudged = self._scaled(again, factors, dy)
        return nudged is None or bool(nudged.difference(plain, dy))

    def _scaled(self, again: Repeater, factors: Inputs, dy: Sequence[Array]) -> _Results | None:
        """A plain call with some inputs scaled. None outside the domain."""
        inputs = again()
        inputs |= {name: _times(inputs[name], factor) for name, factor in factors.items()}
        try:
            outputs, pull = self.layer.run(inputs)
            gradients = self._dense(pull([part.copy() for part in dy]), inputs)
        except LAYER_FAILURES:
            return None
        is_finite = all(np.isfinite(array).all() for array in (*outputs, *gradients.values()))
        return _Results(outputs, gradients) if is_finite else None

    def _dense(self, gradients: Mapping[str, Any], inputs: Inputs) -> dict[str, Array]:
        return {
            k: np.zeros_like(inputs[k]) if gradients[k] is None else gradients[k] for k in self.wrt
        }


def _times(array: Array, factor: Any) -> Array:
    return np.asarray(array * factor, array.dtype)
