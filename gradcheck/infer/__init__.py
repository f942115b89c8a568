"""Inputs, parameters and calling convention, inferred from signatures and by trying them.

slots -> guessing -> probe -> wirings -> pairing -> fit -> sequels -> axes -> variants -> problems
"""

from gradcheck.infer.forwards import inputs_for
from gradcheck.infer.problems import problems

__all__ = ["inputs_for", "problems"]
