"""Asks a running pipeline how it is."""

import json
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from .inlet import Process, run_inlet
from .plugins import address


@dataclass
class Answer:
    code: int
    headers: dict[str, str]
    text: str


def ask(
    run: Process, path: str, headers: Mapping[str, str] | None = None, method: str = "GET"
) -> Answer:
    with closing(HTTPConnection(address(run), timeout=60)) as connection:
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        return Answer(response.status, dict(response.getheaders()), response.read().decode())


def get(run: Process, path: str) -> Any:
    answer = ask(run, path)
    assert answer.code == 200, answer.text
    return json.loads(answer.text)


def metrics(run: Process) -> dict[str, float]:
    """By their names, with any labels as they're written."""
    lines = [line for line in ask(run, "/metrics").text.splitlines() if not line.startswith("#")]
    return {series: float(value) for series, value in (line.rsplit(" ", 1) for line in lines)}


def wait_for_status(run: Process, is_so: Callable[[Any], object], event: str) -> Any:
    status: Any = None

    def look() -> object:
        nonlocal status
        status = get(run, "/status")
        return is_so(status)

    try:
        run.wait_until(look, event)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{status}") from None
    return status


def caught_up(run: Process, changes: int = 0) -> Any:
    """Waits until so many changes are read, and the lake has all that's read."""

    def is_so(status: Any) -> bool:
        is_read = status["phase"] == "following" and status["run"]["changes"] >= changes
        return bool(is_read and status["lag_seconds"] == 0)

    return wait_for_status(run, is_so, "no lag")


def status_command(*arguments: str | Path, env: Mapping[str, str] | None = None) -> Any:
    result = run_inlet("status", *arguments, "--format", "json", env=env)
    return json.loads(result.succeeded().stdout)
