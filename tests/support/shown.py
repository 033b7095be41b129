"""Compares a lake table with what a SELECT shows, cell by cell, for columns of any type."""

import json
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any

from . import geometry
from .database import Database
from .values import Row

_TEMPORAL = ("date", "time", "datetime", "timestamp")
_BINARY = ("bit", "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector")


def assert_as_shown(
    db: Database, table: str, rows: list[Row], as_text: Collection[str] = ()
) -> None:
    """The table's key is `id`. `as_text` names the columns of `columns-as-text`."""
    columns = db.query(
        "SELECT column_name, data_type, column_type, character_set_name"
        " FROM information_schema.columns WHERE table_schema = %s AND table_name = %s"
        " ORDER BY ordinal_position",
        db.name,
        table,
    )
    rows = sorted(rows, key=lambda row: row["id"])
    keys = [key for (key,) in db.query(f"SELECT id FROM `{table}` ORDER BY id")]
    assert [row["id"] for row in rows] == keys, table
    assert list(rows[0]) == [name for name, *_ in columns], table

    faults = []
    for name, data_type, column_type, charset in columns:
        expression, convert = _reading(data_type, column_type, name in as_text)
        shown = db.query(f"SELECT {expression.format(f'`{name}`')} FROM `{table}` ORDER BY id")
        for row, (value,) in zip(rows, shown, strict=True):
            wanted, found = None if value is None else convert(value), row[name]
            if found is not None and geometry.is_spatial(data_type):
                found = json.loads(found, parse_int=float)
            if found != wanted:
                place = f"{table}.{name} {column_type:.60} {charset or ''}, id {row['id']}"
                faults.append(f"{place}: {_difference(wanted, found)}")
                break
    assert not faults, "\n".join(faults)


def _reading(data_type: str, column_type: str, as_text: bool) -> tuple[str, Callable[[Any], Any]]:
    """An expression to select, and a function from its value to the lake's."""
    if column_type in ("tinyint(1)", "bit(1)"):
        return "{} <> 0", bool
    if geometry.is_spatial(data_type):
        return "{}", geometry.document
    if data_type in _BINARY:
        return "CAST({} AS BINARY)", bytes.hex
    if data_type == "float" and "(" not in column_type:
        # The server prints only six digits of a FLOAT, but all those of a DOUBLE.
        return "{} * 1e0", float
    if data_type == "decimal" or (data_type == "bigint" and "unsigned" in column_type):
        return "{}", lambda number: f"{Decimal(number):f}"
    if data_type in _TEMPORAL:
        zone = "Z" if data_type == "timestamp" else ""
        if as_text or data_type == "time":
            return "CAST({} AS CHAR)", str
        return (
            "CAST({} AS CHAR)",
            lambda text: None if text.startswith("0000-00-00") else text + zone,
        )
    return "{}", lambda value: value


def _difference(wanted: object, found: object) -> str:
    if isinstance(wanted, str) and isinstance(found, str) and len(wanted) > 60:
        at = next((n for n, c in enumerate(wanted) if c != found[n : n + 1]), len(wanted))
        return f"from character {at}, wanted {wanted[at:]!a:.60}, found {found[at:]!a:.60}"
    return f"wanted {wanted!a:.300}, found {found!a:.300}"
