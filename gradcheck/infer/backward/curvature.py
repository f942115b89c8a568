"""Objectives that return `(grad, hess)`, as those of gradient boosting do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.infer.backward.probe import Probe
from gradcheck.layers import names
from gradcheck.layers.binding import BackwardCall, Reading
from gradcheck.layers.numpy.backward import chained
from gradcheck.layers.source import returned_names
from gradcheck.model.layer import Array
from gradcheck.model.trees import Path

GRAD, HESS = ("returned", 0), ("returned", 1)


def gives_curvature(
    probe: Probe, call: BackwardCall, dy: list[Array], written: Mapping[Path, Any]
) -> bool:
    """Whether a derivative returns two arrays, and the second is for no other argument."""
    guess = probe.guess
    is_pair = {path for path in written if path[0] == "returned"} == {GRAD, HESS}
    if not is_pair or call.takes("upstream") or call.target or guess.code.loss_position is not None:
        return False
    spelt = "".join(returned_names(guess.code.backward.function)[1:])
    if spelt in names.CURVATURE:
        return True
    others = [name for name in probe.inputs if name not in guess.named("data")[:1]]
    if probe.held or spelt in names.GRADIENT or any(guess.role(n) != "target" for n in others):
        return False
    gradients = {n: chained(call, written[HESS], dy, probe.values[n].shape) for n in others}
    is_alike = np.shape(written[HESS]) == np.shape(written[GRAD])
    return is_alike and not any(probe.agrees(n, g, call, dy) for n, g in gradients.items())


def with_curvature(reading: Reading) -> list[Reading]:
    """A reading for each of the two."""
    binding, call = reading.binding, reading.binding.call
    if not (call and call.part):
        return [reading]
    gradients = dict.fromkeys(
        [name for name, path in binding.gradients.items() if path == GRAD], HESS
    )
    second = replace(binding, call=replace(call, part="hess"), gradients=gradients)
    return [
        replace(reading, binding=each, setting=", ".join(filter(None, (reading.setting, part))))
        for part, each in (("grad", binding), ("hess", second))
    ]
