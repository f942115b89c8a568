"""What a run found, and how that reads as plain text."""

from gradcheck.report.report import (
    FAULTS,
    STRONGEST_FIRST,
    WORST_FIRST,
    Diagnosis,
    GradientError,
    Mismatch,
    Report,
    Verdict,
)

__all__ = [
    "FAULTS",
    "STRONGEST_FIRST",
    "WORST_FIRST",
    "Diagnosis",
    "GradientError",
    "Mismatch",
    "Report",
    "Verdict",
]
