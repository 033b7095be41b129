"""Waiting for an event, with a deadline that only a failing test reaches."""

import os
import time
from collections.abc import Callable

DEADLINE_SECONDS = float(os.environ.get("INLET_TEST_DEADLINE", "90"))


def wait_until(happened: Callable[[], object], event: str) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not happened():
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {DEADLINE_SECONDS:g} s for {event}")
        time.sleep(0.02)
