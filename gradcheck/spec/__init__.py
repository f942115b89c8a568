"""How users describe a layer and its inputs."""

from gradcheck.spec.declarations import (
    derived,
    floats,
    indices,
    one_hot,
    positive_definite,
    simplex,
)
from gradcheck.spec.spec import Spec

__all__ = ["Spec", "derived", "floats", "indices", "one_hot", "positive_definite", "simplex"]
