"""A sink's batch, and its values as JSON."""

import json
import math
from collections.abc import Iterator

from .. import _batch
from .._columns import nested_text
from .._rows import RowView


class Batch(_batch.Batch):
    """Loop over it for its rows, or read it a column at a time."""

    def __iter__(self) -> Iterator[RowView]:
        return (RowView(self, index) for index in range(len(self)))


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=nested_text
).encode


def to_json(value: object) -> str:
    """Decimals, times, bytes (in hexadecimal), NaN and the infinities become strings."""
    try:
        return _encode(value)
    except ValueError:
        return _encode(_with_finite_floats(value))


def _with_finite_floats(value: object) -> object:
    match value:
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case dict():
            return {key: _with_finite_floats(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_with_finite_floats, value))
    return value
