"""One form for the rows of MySQL and of every reader, and the ways to compare them.

It is the form of `inlet table scan --format json`: numbers and booleans are native, decimals
are strings, bytes are hex, and times have as many fraction digits as their type.
"""

import datetime
import json
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, SupportsInt

Row = dict[str, Any]
Change = tuple[str, Row]


def normalise(value: object, fraction_digits: SupportsInt = 0, *, utc: bool = False) -> object:
    """Converts a value from PyMySQL or pyarrow. MariaDB's catalog gives the digits as a Decimal."""
    digits = int(fraction_digits)
    match value:
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.hex()
        case datetime.datetime():
            clock = normalise(value.time(), digits)
            return f"{value.date().isoformat()} {clock}{'Z' if utc else ''}"
        case datetime.date():
            return value.isoformat()
        case datetime.time():
            seconds, fraction = value.isoformat("microseconds").split(".")
            assert not fraction[digits:].strip("0"), f"{value} is finer than its type"
            return f"{seconds}.{fraction[:digits]}" if digits else seconds
        case _:
            return value


def as_float32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def _hashable(row: Row) -> frozenset[tuple[str, object]]:
    return frozenset(
        (name, json.dumps(value, sort_keys=True) if isinstance(value, list | dict) else value)
        for name, value in row.items()
    )


def assert_same_rows(actual: Iterable[Row], expected: Iterable[Row], reader: str = "") -> None:
    """Compares in any order, counting duplicates, and reports only a few differences."""
    found, wanted = Counter(map(_hashable, actual)), Counter(map(_hashable, expected))
    if found == wanted:
        return
    missing, unexpected = list((wanted - found).elements()), list((found - wanted).elements())
    lines = [f"{reader} has {found.total()} rows, and should have {wanted.total()}".strip()]
    for label, rows in (("missing", missing), ("unexpected", unexpected)):
        lines.append(f"{len(rows)} {label}")
        lines += [f"  {dict(sorted(row))!r:.300}" for row in rows[:5]]
    if missing and unexpected:
        nearest = min(unexpected, key=lambda row: len(row - missing[0]))
        lines.append("the first missing row, against the nearest unexpected one:")
        lines.append(f"  wanted {dict(missing[0] - nearest)!r:.1000}")
        lines.append(f"  found  {dict(nearest - missing[0])!r:.1000}")
    raise AssertionError("\n".join(lines))


def by_key(changes: Iterable[Change], key: Sequence[str]) -> dict[tuple[Any, ...], list[Change]]:
    """Groups changes by key, the only order that a changelog promises."""
    histories = defaultdict(list)
    for kind, row in changes:
        histories[tuple(row[column] for column in key)].append((kind, row))
    return dict(histories)


def replay(changes: Iterable[Change], key: Sequence[str]) -> list[Row]:
    """Returns the rows that a changelog leaves. Fails on a lost, doubled or reordered change."""
    rows = []
    for history in by_key(changes, key).values():
        current: Row | None = None
        previous = ""
        for index, (kind, row) in enumerate(history):
            paired = (kind == "+U") == (previous == "-U")
            fits = current is None if kind in ("+I", "+U") else current == row
            if not (paired and fits):
                steps = "\n".join(f"  {step}" for step in history[max(index - 4, 0) : index + 1])
                raise AssertionError(f"the last change doesn't follow from those before:\n{steps}")
            current = row if kind in ("+I", "+U") else None
            previous = kind
        assert previous != "-U", f"an update lacks its second half: {history[-1]}"
        if current is not None:
            rows.append(current)
    return rows
