"""The two ways in which a request can fail before any example is judged."""


class UsageError(ValueError):
    """The request itself is at fault. The message gives the cause and the remedy."""


class Unjudgeable(Exception):
    """The layer could not be built or run from what was inferred: verdict `inconclusive`."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy  # a Spec to paste, which lacks only the missing fact
