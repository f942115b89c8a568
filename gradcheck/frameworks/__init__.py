"""PyTorch and JAX, and the checks beyond the first gradient, as problems for the one engine.

`torch`, `jax` and `numpy` each turn a Spec into a `Program`, and `variants` wraps any program.
"""

from importlib import import_module
from importlib.util import find_spec

from gradcheck.errors import UsageError
from gradcheck.frameworks.detect import finds, framework_of
from gradcheck.layer import Problem
from gradcheck.spec import Spec

__all__ = ["adapt", "finds"]


def adapt(spec: Spec) -> list[Problem] | None:
    """One problem for each mode of the layer, or None if the NumPy adapters serve it."""
    # These two import the NumPy adapters, which import this package.
    from gradcheck.frameworks.numpy import needs_variants
    from gradcheck.frameworks.variants import variants

    framework = framework_of(spec)
    if framework == "numpy" and not needs_variants(spec):
        return None
    if framework != "numpy":
        _require_framework(spec, framework)
    library = import_module(f"gradcheck.frameworks.{framework}")
    if framework != "numpy" and (interface := library.interface(spec.forward)).lacks(spec.inputs):
        from gradcheck.frameworks.inference import inferred_problems

        problems = inferred_problems(spec, interface, lambda spec: list(library.problems(spec)))
    else:
        problems = library.problems(spec)
    return [variant for problem in problems for variant in variants(problem, spec)]


def _require_framework(spec: Spec, framework: str) -> None:
    if find_spec(framework) is None:
        raise UsageError(f'{framework} is not installed. Run: pip install "gradcheck[{framework}]"')
    if spec.backward or spec.double_backward or callable(spec.jvp):
        raise UsageError(
            f"{framework} supplies the derivatives of its own layers. Pass the forward alone, "
            "with order=2 or jvp=True for the further checks."
        )
    if not callable(spec.forward):
        raise UsageError(
            f"The forward is {spec.forward!r}, which cannot be called. Pass a function."
        )
