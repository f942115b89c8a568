"""PyTorch and JAX, and the checks beyond the first gradient, as problems for the one engine."""

from importlib import import_module

from gradcheck.frameworks.detect import finds, framework_of
from gradcheck.layer import Problem
from gradcheck.spec import Spec

__all__ = ["adapt", "finds"]


def adapt(spec: Spec) -> list[Problem] | None:
    """One problem for each mode of the layer, or None if the NumPy adapters serve it."""
    framework = framework_of(spec)
    if framework == "numpy":
        return None
    return list(import_module(f"gradcheck.frameworks.{framework}").adapt(spec))
