"""PyTorch and JAX, and the checks beyond the first gradient, as problems for the one engine.

`torch`, `jax` and `numpy` each turn a Spec into a `Program`, and `variants` wraps any program.
Most imports wait for a call: they need the NumPy adapters, which import this package.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.frameworks.detect import backward_of, finds, framework_of, maker_of
from gradcheck.layer import Array, Problem
from gradcheck.spec import Spec
from gradcheck.spec.trees import leaves

__all__ = ["adapt", "backward_of", "finds", "framework_of", "upstream_arrays"]


def adapt(spec: Spec) -> list[Problem] | None:
    """One problem for each mode of the layer, or None if the NumPy adapters serve it."""
    from gradcheck.frameworks import numpy
    from gradcheck.frameworks.variants import variants

    if (framework := framework_of(spec)) != "numpy":
        problems = _framework_problems(spec, framework)
    elif numpy.needs_variants(spec):
        problems = numpy.problems(spec)
    else:
        return None
    return [variant for problem in problems for variant in variants(problem, spec)]


def upstream_arrays(dy: Any) -> tuple[Array, ...] | None:
    """A dy of tensors or of complex arrays as real NumPy arrays, or None if it is neither."""
    from gradcheck.frameworks.complex import is_complex, real_parts

    parts = leaves(dy, "", lambda part: hasattr(part, "dtype")).values()
    if not any(maker_of(part) or is_complex(part) for part in parts):
        return None
    return tuple(half.astype(float) for part in parts for half in real_parts(_as_array(part)))


def _framework_problems(spec: Spec, framework: str) -> list[Problem]:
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
    library = import_module(f"gradcheck.frameworks.{framework}")
    if not (interface := library.interface(spec.forward)).lacks(spec.inputs):
        return list(library.problems(spec))
    from gradcheck.frameworks.inference import inferred_problems

    return inferred_problems(spec, interface, library.problems)


def _as_array(value: Any) -> Array:
    if maker_of(value) != "torch":
        return np.asarray(value)
    from gradcheck.frameworks.torch.tensors import to_array

    return to_array(value)
