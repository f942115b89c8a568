"""Derivatives under `vmap`, as a Jacobian takes them. Each member must equal a plain call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.layers.wrappers.forward_mode import ForwardMode
from gradcheck.layers.wrappers.wrapper import Repeater, Wrapper
from gradcheck.model.layer import Array, BrokenContract, Inputs, Pullback
from gradcheck.model.running import copies
from gradcheck.model.sameness import differing
from gradcheck.model.vectors import random_like
from gradcheck.precise.array import is_precise

MEMBERS = 2


@dataclass(frozen=True)
class _Comparing(Wrapper):
    """The plain layer, whose backward also makes the batched call and compares it."""

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        again = Repeater(inputs)
        outputs, backward = self.layer.run(again())

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            gradients = backward([part.copy() for part in dy])
            if not is_precise(inputs.values()):
                self.compare(again, dy, np.random.default_rng(again.seed))
            return gradients

        return outputs, pullback

    def compare(self, again: Repeater, dy: Sequence[Array], rng: np.random.Generator) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class BatchedGradients(_Comparing):
    def compare(self, again: Repeater, dy: Sequence[Array], rng: np.random.Generator) -> None:
        members = [[random_like(part, rng) for part in dy] for _ in range(MEMBERS)]
        batch = self.layer.pull_batched(again(), [np.stack(parts) for parts in zip(*members)])
        for index, member in enumerate(members):
            plain = self.layer.run(again())[1]([part.copy() for part in member])
            expected = {k: _or_zeros(g, again.inputs[k]) for k, g in plain.items()}
            found = {k: _or_zeros(g, again.inputs[k], index) for k, g in batch.items()}
            for name in differing(found, expected, member):
                raise BrokenContract(f"under vmap over dy, d{name} differs from a plain backward's")


@dataclass(frozen=True)
class BatchedTangents(_Comparing):
    layer: ForwardMode

    def compare(self, again: Repeater, dy: Sequence[Array], rng: np.random.Generator) -> None:
        plain, names = self.layer.layer, self.layer.moving(again.inputs)
        members = [{k: random_like(again.inputs[k], rng) for k in names} for _ in range(MEMBERS)]
        batch = plain.push_batched(again(), {k: np.stack([m[k] for m in members]) for k in names})
        for index, member in enumerate(members):
            expected = dict(enumerate(plain.push(again(), copies(member))))
            if differing(dict(enumerate(y[index] for y in batch)), expected, member.values()):
                raise BrokenContract("under vmap over tangents, the jvp differs from a plain one")


def _or_zeros(gradient: Any, like: Array, member: Any = ...) -> Array:
    return np.zeros_like(like) if gradient is None else np.asarray(gradient[member])
