"""The coefficients of a fitted model. Far from the real ones, it saturates and clips its terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.layer import BoundLayer
from gradcheck.layers.wrappers.complex import RealPairs
from gradcheck.model.declarations import Floats, Structured
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.layer import Array, Inputs, Layer

SWING = 4.0  # how far the product of any row of the data with them may move


@dataclass(frozen=True)
class Nearby(Structured):
    centre: tuple[float, ...] = ()
    radius: tuple[float, ...] = ()

    def admits(self, values: Array) -> bool:
        """With room for the steps of a difference."""
        return bool((np.abs(values - self.centre) <= 1.25 * np.array(self.radius)).all())

    def constrain(self, values: Array) -> Array:
        return np.asarray(self.centre + self.radius * np.sin(values))


def coefficients(layer: Layer, real: Inputs) -> dict[str, Floats]:
    """The domain of a formula's variable, if its object holds a matrix with a column for each."""
    if isinstance(layer, RealPairs):
        layer = layer.layer
    if not (isinstance(layer, BoundLayer) and (length := layer.call.length)):
        return {}
    code = layer.binding.code
    held: list[Any] = [x for x in state.walk(code.owner).values() if is_float_array(x)]
    matrices = [x for x in held if np.shape(x)[1:] == (length,) and len(x) > length]
    if not matrices:
        return {}
    data, x = np.abs(max(matrices, key=len)), real[code.variables[0]]
    scales = np.where(data.any(0), data.max(0), 1)
    radius = SWING / max((data / scales).sum(1).max(), 1) / scales
    near = Nearby((), dtype=x.dtype, centre=tuple(x.tolist()), radius=tuple(radius.tolist()))
    return {code.variables[0]: near}
