"""Columns, between Arrow's buffers and lists of Python values.

The loops here run for every value, so they stay in C (`map`, `join`, `struct`) where they can.
"""

import json
import struct
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timezone
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from wit_world.imports import types as wit

from . import _times
from ._errors import Error
from ._tables import DataType, TypeKind


class Buffers(NamedTuple):
    """A column as Apache Arrow lays it out; `column-data` in `wit/plugin.wit` says how."""

    validity: bytes
    offsets: bytes
    values: bytes


class _Number(NamedTuple):
    """A kind that's held as one number for each row."""

    struct_code: str
    read: Callable[[int], Any] | None = None
    write: Callable[[Any], int] | None = None


_NUMBERS: dict[TypeKind, _Number] = {
    "tiny-int": _Number("b"),
    "small-int": _Number("h"),
    "int": _Number("i"),
    "big-int": _Number("q"),
    "float": _Number("f"),
    "double": _Number("d"),
    "date": _Number("i", _times.read_date, _times.write_date),
    "time": _Number("i", _times.read_time, _times.write_time),
    "timestamp": _Number("q", _times.read_timestamp, _times.write_timestamp),
    "timestamp-ltz": _Number("q", _times.read_instant, _times.write_instant),
}
_NULL_FILLERS: dict[TypeKind, Any] = {"boolean": False, "text": "", "binary": b"", "nested": None}
_DECIMAL_BYTES = 16
_FLAGS_TO_DIGITS = bytes.maketrans(b"\0\1", b"01")
_UNSUITABLE = (TypeError, ValueError, ArithmeticError, struct.error)


def decode(data: wit.ColumnData, data_type: DataType, rows: int) -> list[Any]:
    values = _decode_values(data, data_type, rows)
    if not data.validity:
        return values
    bits = _unpack_bits(data.validity, rows)
    return [value if bit == "1" else None for value, bit in zip(values, bits, strict=True)]


def encode(values: Sequence[Any], data_type: DataType, subject: str) -> wit.ColumnData:
    """`subject` names the column in errors, which don't quote the value: it may be a secret."""
    present = bytes([value is not None for value in values])
    validity = b""
    if 0 in present:
        validity = _pack_bits(present)
        filler = _NULL_FILLERS.get(data_type.kind, _times.OutOfRange(0))
        values = [filler if value is None else value for value in values]
    try:
        return wit.ColumnData(validity, *_encode_values(values, data_type))
    except _UNSUITABLE:
        for value in values:
            try:
                _encode_values([value], data_type)
            except _UNSUITABLE as error:
                found = type(value).__name__
                raise Error(
                    f"{subject} is {data_type}, and can't hold this {found}: {error}"
                ) from None
        raise


def pack(numbers: Sequence[Any], struct_code: str) -> bytes:
    return struct.pack(f"<{len(numbers)}{struct_code}", *numbers)


def _decode_values(data: wit.ColumnData, data_type: DataType, rows: int) -> list[Any]:
    if number := _NUMBERS.get(data_type.kind):
        numbers = struct.unpack(f"<{rows}{number.struct_code}", data.values)
        return list(map(number.read, numbers) if number.read else numbers)
    match data_type.kind:
        case "boolean":
            return [bit == "1" for bit in _unpack_bits(data.values, rows)]
        case "decimal":
            return _decode_decimals(data.values, data_type.scale)
        case "text":
            return _decode_text(data)
        case "binary":
            return [data.values[start:end] for start, end in _spans(data)]
        case _:
            return [json.loads(text) if text else None for text in _decode_text(data)]


def _encode_values(values: Sequence[Any], data_type: DataType) -> tuple[bytes, bytes]:
    """Gives the offsets and the values."""
    if number := _NUMBERS.get(data_type.kind):
        numbers = list(map(number.write, values)) if number.write else values
        return b"", pack(numbers, number.struct_code)
    match data_type.kind:
        case "boolean":
            if not set(map(type, values)) <= {bool}:
                raise TypeError("it takes a bool")
            return b"", _pack_bits(bytes(values))
        case "decimal":
            return b"", _encode_decimals(values, data_type)
        case "text":
            return _encode_text(values)
        case "binary":
            if not all(issubclass(found, bytes | bytearray) for found in set(map(type, values))):
                raise TypeError("it takes bytes")
            return _offsets(values), b"".join(values)
        case _:
            return _encode_text(["" if value is None else _to_json(value) for value in values])


def _unpack_bits(packed: bytes, rows: int) -> str:
    return f"{int.from_bytes(packed, 'little'):0{rows}b}"[::-1][:rows]


def _pack_bits(flags: bytes) -> bytes:
    number = int(flags.translate(_FLAGS_TO_DIGITS)[::-1] or b"0", 2)
    return number.to_bytes((len(flags) + 7) // 8, "little")


def _spans(data: wit.ColumnData) -> Iterable[tuple[int, int]]:
    return pairwise(memoryview(data.offsets).cast("i").tolist())


def _offsets(pieces: Sequence[str] | Sequence[bytes]) -> bytes:
    return pack(list(accumulate(map(len, pieces), initial=0)), "i")


def _decode_text(data: wit.ColumnData) -> list[str]:
    encoded = data.values
    if encoded.isascii():
        text = encoded.decode()
        return [text[start:end] for start, end in _spans(data)]
    return [encoded[start:end].decode() for start, end in _spans(data)]


def _encode_text(values: Sequence[str]) -> tuple[bytes, bytes]:
    try:
        text = "".join(values)
    except TypeError:
        raise TypeError("it takes a str") from None
    if text.isascii():
        return _offsets(values), text.encode()
    pieces = list(map(str.encode, values))
    return _offsets(pieces), b"".join(pieces)


def _decode_decimals(packed: bytes, scale: int) -> list[Decimal]:
    # Any 128-bit number fits, whatever the plugin has done to the default context.
    shift = Context(prec=39).scaleb
    return [
        shift(int.from_bytes(packed[start : start + _DECIMAL_BYTES], "little", signed=True), -scale)
        for start in range(0, len(packed), _DECIMAL_BYTES)
    ]


def _encode_decimals(values: Sequence[Decimal | int], data_type: DataType) -> bytes:
    exact = Context(prec=data_type.size, traps=[Inexact, InvalidOperation])
    scale = data_type.scale
    unit = exact.scaleb(1, -scale)
    try:
        numbers = [int(exact.scaleb(exact.quantize(value, unit), scale)) for value in values]
    except TypeError:
        raise TypeError("it takes a Decimal or an int") from None
    except Inexact:
        raise ValueError(f"it has too many places; use round(value, {scale})") from None
    except DecimalException:
        raise ValueError("it's too large") from None
    return b"".join([number.to_bytes(_DECIMAL_BYTES, "little", signed=True) for number in numbers])


def nested_text(value: object) -> str:
    """The text for a value within an ARRAY, a MAP or a ROW that JSON has no form for."""
    match value:
        case Decimal():
            return f"{value:f}"
        case datetime() if value.tzinfo is not None:
            return f"{value.astimezone(timezone.utc).replace(tzinfo=None)}Z"
        case date() | time():
            return str(value)
        case bytes() | bytearray():
            return value.hex()
    raise TypeError(f"a {type(value).__name__} can't be nested")


_to_json = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=nested_text
).encode
