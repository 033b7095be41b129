"""Keys and values that are stored with each checkpoint.

Only within `row` and `batch`, and only for a plugin that's `stateful`.
"""

from wit_world.imports import state as _host


def get(key: str) -> bytes | None:
    return _host.get(_checked(key))


def set(key: str, value: bytes) -> None:
    if not isinstance(value, bytes):
        raise TypeError(f"a value in the state must be bytes, not {type(value).__name__}")
    _host.set(_checked(key), value)


def delete(key: str) -> None:
    _host.delete(_checked(key))


def _checked(key: str) -> str:
    """The bindings trap on a wrong type, without saying where it came from."""
    if not isinstance(key, str):
        raise TypeError(f"a key in the state must be str, not {type(key).__name__}")
    return key
