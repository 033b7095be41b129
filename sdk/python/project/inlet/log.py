"""Lines for Inlet's log, which tags them with the plugin's name."""

from wit_world.imports import log as _host

from ._errors import printable as _printable


def info(message: object) -> None:
    _host.write(_host.Level.INFO, _printable(message))


def warning(message: object) -> None:
    _host.write(_host.Level.WARNING, _printable(message))
