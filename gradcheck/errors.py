"""The two ways in which a request can fail before any example is judged."""


class UsageError(ValueError):
    """The request itself is at fault. The message gives the cause and the remedy."""


class Unjudgeable(BaseException):
    """The layer cannot be built or run as an audit needs: verdict `inconclusive`.

    It is no Exception, so that it gets past the handlers for a layer's own failures.
    """

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy  # a Spec to paste, which lacks only the missing fact
