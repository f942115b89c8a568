"""From a Spec, in whatever convention, to the problems that the engine audits."""

from gradcheck.adapters import plain
from gradcheck.layer import Problem
from gradcheck.spec import Spec


def adapt(spec: Spec) -> list[Problem]:
    """One problem for each mode of the layer."""
    return [plain.adapt(spec)]
