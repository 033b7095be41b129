"""Compares a table in the lake, as Java reads it, with a plain SELECT on its source.

Columns that only the lake has are left out, and values are compared by what they mean, because
the default evolution keeps dropped columns, and types that are wider than the source's.
"""

import json
import re
from decimal import Decimal, InvalidOperation
from typing import Any

from . import geometry
from .database import Database
from .lake import LakeTable
from .values import as_float32, assert_same_rows

_NUMBER = re.compile(r"(tiny|small|medium|big)?int|decimal|float|double|year|bit\(1\)")
_MOMENT = re.compile(r"date|time")


def quote(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def base_tables(db: Database, database: str) -> list[str]:
    listed = db.query(f"SHOW FULL TABLES FROM {database}")
    return sorted(table for table, kind in listed if kind == "BASE TABLE")


def assert_equals_source(db: Database, table: LakeTable) -> None:
    source = f"{table.database}.{quote(table.name)}"
    kinds = {name: kind for name, kind, *_ in db.query(f"SHOW COLUMNS FROM {source}")}
    selected = ", ".join(_selected(name, kind) for name, kind in kinds.items())
    expected = [
        {
            name: _of_source(value, kind)
            for value, (name, kind) in zip(row, kinds.items(), strict=True)
        }
        for row in db.query(f"SELECT {selected} FROM {source}")
    ]
    assert table.path.exists(), f"the lake lacks {source}"
    types = table.types()
    # MySQL's names of columns have no case.
    spellings = {name.lower(): name for name in types}
    names = {name: name if name in types else spellings.get(name.lower(), "") for name in kinds}
    assert all(names.values()), f"{source} has {kinds}, and the lake only {types}"
    actual = [
        {name: _of_lake(row[own], kinds[name], types[own]) for name, own in names.items()}
        for row in table.rows()
    ]
    try:
        assert_same_rows(actual, expected, source)
    except AssertionError as error:
        raise AssertionError(f"{error}\nin MySQL: {kinds}\nin the lake: {types}") from None


def _selected(name: str, kind: str) -> str:
    if kind.startswith("float") and "," not in kind:
        # The server prints only six digits of a FLOAT.
        return f"{quote(name)} * 1e0"
    return f"CAST({quote(name)} AS CHAR)" if _MOMENT.match(kind) else quote(name)


def _of_source(value: Any, kind: str) -> object:
    if value is None:
        return None
    if geometry.is_spatial(kind):
        return geometry.document(value)
    if isinstance(value, bytes):
        return Decimal(value[0]) if kind == "bit(1)" else value.hex()
    return _meaning(value, kind)


def _of_lake(value: Any, kind: str, own_type: str) -> object:
    if value is None:
        return None
    if geometry.is_spatial(kind):
        return json.loads(value, parse_int=float) | {"srid": json.loads(value)["srid"]}
    if own_type.startswith("FLOAT"):
        value = as_float32(value)
    return _meaning(int(value) if isinstance(value, bool) else value, kind)


def _meaning(value: Any, kind: str) -> object:
    if _NUMBER.match(kind):
        try:
            return Decimal(str(value))
        except InvalidOperation:
            return value
    if _MOMENT.match(kind):
        if str(value).startswith("0000-00-00"):
            return None
        text = re.sub(r"\.0*$|(\.\d*[1-9])0*$", r"\1", str(value).removesuffix("Z"))
        # In a column that has stayed text, a time is as Java prints it.
        return f"{text}:00" if re.fullmatch(r"\d\d:\d\d", text) else text
    return value
