"""Explaining a fault: where it lies, the likely slip, and when it goes away."""

from gradcheck.diagnose.explanation import explain

__all__ = ["explain"]
