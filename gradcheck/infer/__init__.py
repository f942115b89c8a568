"""Whatever a Spec leaves out, inferred from signatures and by running the code.

Inference only fills in what a user could have declared. Its own runs choose between readings of a
layer, and never give a verdict.
"""

from gradcheck.infer.autodiff import autodiff_readings
from gradcheck.infer.backward.readings import numpy_readings
from gradcheck.infer.inputs.guess import Given
from gradcheck.layers.binding import Code, Reading
from gradcheck.model.running import preserved_state

__all__ = ["Given", "infer"]


def infer(code: Code, given: Given) -> list[Reading]:
    """One reading for the layer as it is usually run, and one for each mode that differs."""
    with preserved_state():
        return (autodiff_readings if code.library.has_autodiff else numpy_readings)(code, given)
