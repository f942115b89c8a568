"""Inputs, parameters and calling convention, inferred from signatures and by trying them.

slots -> guessing -> probe -> wirings -> pairing -> fit -> axes -> variants -> problems
"""

from gradcheck.infer.problems import problems

__all__ = ["problems"]
