"""Complex inputs and outputs, each shown to the engine as a pair of real ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.model.declarations import Floats, Structured
from gradcheck.model.dtypes import is_complex
from gradcheck.model.layer import (
    Array,
    BrokenContract,
    Contract,
    Forwarded,
    Inputs,
    Layer,
    Pullback,
    Trainer,
    Upstreams,
)
from gradcheck.model.problem import Problem
from gradcheck.precise.array import is_precise

REAL, IMAGINARY = ".real", ".imag"


def as_real(problem: Problem, imaginary_sign: int) -> Problem:
    """The same problem with no complex array in sight."""
    wrt = tuple(split({name: problem.inputs[name] for name in problem.wrt}))
    layer = RealPairs(problem.layer, imaginary_sign)
    reference = problem.reference and RealPairs(problem.reference, imaginary_sign)
    return replace(problem, layer=layer, reference=reference, inputs=split(problem.inputs), wrt=wrt)


@dataclass(frozen=True)
class RealPairs(Layer):
    layer: Layer
    sign: int  # the `imaginary_sign` of the layer

    @property
    def contract(self) -> Contract:
        return self.layer.contract

    def trainer(self) -> Trainer:
        return _PairTrainer(self.layer.trainer())

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        return split(self.layer.parameters(merge(inputs)))

    def outputs(self, inputs: Inputs) -> list[Any]:
        return [part for y in self.layer.outputs(merge(inputs)) for part in real_parts(y)]

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        merged = merge(inputs)
        outputs, backward = self.layer.run(merged)
        if len(merged) == len(inputs) and not any(map(is_complex, outputs)):
            return outputs, backward

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            given = iter(dy)
            groups = [[next(given) for _ in range(1 + is_complex(y))] for y in outputs]
            upstream = [_joined(group, self.sign) for group in groups]
            arguments = [
                ([inputs[name + REAL], inputs[name + IMAGINARY]], value, 1)
                for name, value in merged.items()
                if name not in inputs
            ] + [(*pair, self.sign) for pair in zip(groups, upstream)]
            before = [value.copy() for _, value, _ in arguments]
            gradients = backward(upstream)
            for argument, old in zip(arguments, before):
                _show_overwriting(*argument, old)
            return self._split_gradients(gradients, merged)

        return [part for y in outputs for part in real_parts(y)], pullback

    def _split_gradients(self, gradients: Mapping[str, Any], merged: Inputs) -> dict[str, Any]:
        real: dict[str, Any] = {}
        for name, gradient in gradients.items():
            if not is_complex(merged[name]):
                if is_complex(gradient):
                    raise BrokenContract(f"the gradient of the real input {name} is complex")
                real[name] = gradient
            elif gradient is None:
                real[name + REAL] = real[name + IMAGINARY] = None
            else:
                real[name + REAL] = np.real(gradient)
                real[name + IMAGINARY] = self.sign * np.imag(gradient)
        return real


@dataclass(frozen=True)
class _PairTrainer(Trainer):
    """Only the inputs are pairs. Results are compared with each other, so they may stay complex."""

    trainer: Trainer

    def begin_step(self, updates: bool, frozen: Collection[str]) -> None:
        self.trainer.begin_step(updates, [name.removesuffix(REAL) for name in frozen])

    def forward(self, inputs: Inputs) -> Forwarded:
        forwarded = self.trainer.forward(merge(inputs))
        return replace(forwarded, held=split(forwarded.held))

    def backward(self, upstream: Upstreams, is_last: bool) -> Mapping[str, Any]:
        return self.trainer.backward(upstream, is_last)


def split(inputs: Inputs) -> dict[str, Any]:
    """Each complex array or declaration `z` as `z.real` and `z.imag`."""
    real: dict[str, Any] = {}
    for name, value in inputs.items():
        if is_complex(value) and isinstance(value, np.ndarray | Floats):
            real[name + REAL], real[name + IMAGINARY] = real_parts(value)
        else:
            real[name] = value
    return real


def merge(inputs: Inputs) -> dict[str, Any]:
    merged = dict(inputs)
    for name in [key.removesuffix(REAL) for key in inputs if key.endswith(REAL)]:
        if name + IMAGINARY in inputs:
            merged[name] = _joined([merged.pop(name + REAL), merged.pop(name + IMAGINARY)], 1)
    return merged


def real_parts(value: Any) -> list[Any]:
    if not is_complex(value):
        return [value]
    if isinstance(value, Structured):
        raise UsageError("Only floats() can be complex. Build other structure in the forward.")
    if isinstance(value, Floats):
        return [replace(value, dtype=np.finfo(value.dtype).dtype)] * 2
    return [value.real.copy(order="K"), value.imag.copy(order="K")]


def _joined(parts: list[Any], sign: int) -> Any:
    if len(parts) == 1:
        return parts[0]
    real, imaginary = parts
    dtype = np.promote_types(real.dtype, np.complex64)
    if is_precise([real, imaginary]):
        return (real + imaginary * (sign * 1j)).astype(dtype)
    joined = real.astype(dtype, order="K")
    joined.imag = sign * imaginary
    return joined


def _show_overwriting(parts: list[Any], joined: Any, sign: int, before: Any) -> None:
    if len(parts) == 2 and not is_precise([joined]) and (joined != before).any():
        parts[0][...], parts[1][...] = joined.real, sign * joined.imag
