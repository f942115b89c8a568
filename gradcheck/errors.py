"""The two exceptions that reach users."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradcheck.report import Report


class UsageError(ValueError):
    """The request itself is at fault. The message gives the cause and the remedy."""


class GradientError(AssertionError):
    """A layer did not pass. `report` says how."""

    def __init__(self, report: "Report") -> None:
        super().__init__(report)
        self.report = report
