"""Structure that real values have, as declarations that keep it in values and in directions."""

from dataclasses import dataclass

import numpy as np

from gradcheck.model.declarations import Simplex, Structured
from gradcheck.model.layer import Array


class Symmetric(Structured):
    def constrain(self, values: Array) -> Array:
        return np.asarray(np.tril(values) + np.tril(values, -1).mT)

    def tangent(self, direction: Array, values: Array) -> Array:
        return self.constrain(direction)


@dataclass(frozen=True)
class Triangular(Structured):
    is_lower: bool = True
    has_positive_diagonal: bool = False

    def constrain(self, values: Array) -> Array:
        """The diagonal is kept clear of zero, as such a matrix is often solved with."""
        signs = np.where((values < 0) & (not self.has_positive_diagonal), -1, 1)
        on_diagonal = np.eye(values.shape[-1], dtype=bool)
        return self.tangent(np.where(on_diagonal, signs * (1 + abs(values)), values), values)

    def tangent(self, direction: Array, values: Array) -> Array:
        return np.tril(direction) if self.is_lower else np.triu(direction)


class Sorted(Structured):
    def constrain(self, values: Array) -> Array:
        return np.sort(values)


class Binary(Structured):
    def constrain(self, values: Array) -> Array:
        return np.asarray(values > np.median(values), float)


@dataclass(frozen=True)
class AlongAxis(Structured):
    axis: int = -1


class UnitNorm(AlongAxis):
    def constrain(self, values: Array) -> Array:
        values = np.where(values.any(self.axis, keepdims=True), values, 1)
        return np.asarray(values / np.linalg.norm(values, axis=self.axis, keepdims=True))

    def tangent(self, direction: Array, values: Array) -> Array:
        radial = (direction * values).sum(self.axis, keepdims=True)
        along = radial / (values * values).sum(self.axis, keepdims=True) * values
        return np.asarray((direction - along) * (values.shape[self.axis] > 1))


class Probabilities(AlongAxis):
    """A simplex along any axis, whose entries may be zero."""

    def admits(self, values: Array) -> bool:
        return bool((values >= 0).all())

    def constrain(self, values: Array) -> Array:
        return Simplex(()).constrain(values.swapaxes(self.axis, -1)).swapaxes(self.axis, -1)

    def tangent(self, direction: Array, values: Array) -> Array:
        flow = Simplex(()).tangent(direction.swapaxes(self.axis, -1), values)
        return flow.swapaxes(self.axis, -1) * (values > 0).all(self.axis, keepdims=True)


class LogProbabilities(AlongAxis):
    def constrain(self, values: Array) -> Array:
        return np.asarray(np.log(Probabilities((), axis=self.axis).constrain(values)))

    def tangent(self, direction: Array, values: Array) -> Array:
        weights = np.exp(values) / np.exp(values).sum(self.axis, keepdims=True)
        return np.asarray(direction - (weights * direction).sum(self.axis, keepdims=True))
