"""A kernel's forward against the plain reference that the oracle differentiates in its place."""

import itertools

import numpy as np

from gradcheck.judge.native import NativeRun
from gradcheck.model.vectors import signed
from gradcheck.oracle.oracle import Oracle


def departure_from_reference(native: NativeRun, oracle: Oracle, is_surrogate: bool) -> str:
    """Why the two forwards are not the same function; empty if they are."""
    point, precision = oracle.point, oracle.precision
    if not point.fits(native.outputs):
        shapes = [", ".join(str(y.shape) for y in ys) for ys in (native.outputs, point.outputs)]
        return f"the forward's output has shape {shapes[0]}, but the reference's has {shapes[1]}"
    if is_surrogate:  # which is another function on purpose
        return ""
    difference = point.weigh(y - y0 for y, y0 in zip(native.outputs, point.outputs))

    def rounding_inputs(seed: int) -> float:
        nudges = {
            name: precision.stability * np.maximum(np.abs(x), 1) * signed(x.shape, seed + index)
            for index, (name, x) in enumerate(point.values.items())
        }
        outputs = point.nearby_outputs(point.stepped(nudges)) or point.outputs
        return point.weigh(y - y0 for y, y0 in zip(outputs, point.outputs))

    # The order of a kernel's additions is its own, so it rounds otherwise than the reference.
    size = point.weigh(np.abs(y).max(initial=0) + precision.smallest for y in point.outputs)
    effects = itertools.chain([0.0], map(rounding_inputs, (10, 20, 30)))
    if any(difference <= precision.stability * size + effect for effect in effects):
        return ""
    relative = difference / max(point.output_size, difference)
    return f"the forward differs from the reference by {relative:.1e}"
