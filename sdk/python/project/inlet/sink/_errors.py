"""Errors that say what the host should do next. Any other exception is fatal."""

from .._errors import Error


class SinkError(Error):
    """Users read both texts, so leave secrets out."""

    def __init__(self, message: object, fix: str = "") -> None:
        super().__init__(message)
        self.fix = fix


class Retry(SinkError):
    """The host makes the same call again, on the same instance, after a pause."""


class Unsupported(SinkError):
    """From `check_change`: `schema.change.behavior` decides what follows. Elsewhere it's fatal."""


class Fatal(SinkError):
    """The run stops, and its last checkpoint stands."""
