"""Failures that may pass."""

from wit_world.imports import retry as _host


def retry_may_help() -> None:
    """Says that the failure of this batch or function call may pass, so that Inlet repeats it."""
    _host.may_help()
