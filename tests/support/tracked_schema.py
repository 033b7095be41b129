"""Compares the tables that a pipeline's state tracks with the server's information_schema."""

import json
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import geometry
from .database import Database

_REMOVED = 2**32 - 1
_INTEGER_BYTES = {"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}
_SIZED = {
    "bit": "Bit",
    "time": "Time",
    "datetime": "DateTime",
    "timestamp": "Timestamp",
    "char": "Char",
    "varchar": "VarChar",
    "binary": "Binary",
    "varbinary": "VarBinary",
}
_ESCAPES = {"''": "'", r"\\": "\\", r"\0": "\0", r"\n": "\n", r"\r": "\r"}

# Name, kind, whether it's nullable, and character set.
Column = tuple[str, object, bool, str | None]
# Columns, key, and the character set of new columns.
Table = tuple[list[Column], list[str], str | None]


def assert_tracked(db: Database, state: Path, databases: Sequence[str]) -> None:
    """Names, types, nullability, character sets and keys, for all tables of those databases."""
    found, wanted = _tracked(state), _in_catalog(db, databases)
    lost, stale = wanted.keys() - found.keys(), found.keys() - wanted.keys()
    assert not lost, f"not tracked: {lost}"
    assert not stale, f"tracked, but not on the server: {stale}"
    faults = []
    for name, (columns, key, default) in wanted.items():
        found_columns, found_key, found_default = found[name]
        if found_default != default:
            faults.append(f"{name}: the default is {default}, and is tracked as {found_default}")
        if found_key != key and (key or set(found_key) not in _unique_keys(db, name)):
            faults.append(f"{name}: the key is {key}, and is tracked as {found_key}")
        if [column[0] for column in columns] != [column[0] for column in found_columns]:
            faults.append(f"{name} has {columns},\n  and is tracked as {found_columns}")
            continue
        pairs = zip(columns, found_columns, strict=True)
        faults += [f"{name} has {a}, tracked as {b}" for a, b in pairs if a != b]
    assert not faults, "\n".join(faults)


def _encoding(charset_or_collation: str | None) -> str | None:
    charset = re.sub("_.*|mb[34]", "", charset_or_collation or "binary")
    return None if charset == "binary" else charset


def _entries(state: Path) -> dict[str, bytes]:
    """Reads the format that host/state/src/record.rs describes."""
    entries: dict[str, bytes] = {}
    for path in sorted(state.glob("record-*")):
        record, at = path.read_bytes(), 21
        if record[20]:
            entries.clear()
        while at < len(record):
            [size] = struct.unpack_from("<I", record, at)
            key = record[at + 4 : at + 4 + size].decode()
            [length] = struct.unpack_from("<I", record, at + 4 + size)
            at += size + 8
            if length == _REMOVED:
                entries.pop(key, None)
            else:
                entries[key] = record[at : at + length]
                at += length
    return entries


def _tracked(state: Path) -> dict[str, Table]:
    def column(stored: Any) -> Column:
        kind = stored["kind"]
        if isinstance(kind, dict) and (name := next(iter(kind))) in ("Enum", "Set"):
            # The catalog is in utf8mb3.
            kind = {name: [re.sub("[^\0-\uffff]", "?", label) for label in kind[name]]}
        return stored["name"], kind, stored["nullable"], _encoding(stored["collation"])

    tables = {}
    for key, value in _entries(state).items():
        if name := re.fullmatch(r"source/table/\d+:(.*)", key):
            table = json.loads(value)
            columns = [column(stored) for stored in table["columns"]]
            key_names = [columns[index][0] for index in table["primary_key"]]
            tables[name[1]] = columns, key_names, _encoding(table.get("collation"))
    return tables


def _in_catalog(db: Database, databases: Sequence[str]) -> dict[str, Table]:
    tables = {}
    for database, table, collation in db.query(
        "SELECT table_schema, table_name, table_collation FROM information_schema.tables"
        " WHERE table_schema IN %s AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')",
        list(databases),
    ):
        place = "WHERE table_schema = %s AND table_name = %s"
        columns = db.query(
            "SELECT column_name, data_type, column_type, is_nullable, character_set_name"
            f" FROM information_schema.columns {place} ORDER BY ordinal_position",
            database,
            table,
        )
        key = db.query(
            f"SELECT column_name FROM information_schema.statistics {place}"
            " AND index_name = 'PRIMARY' ORDER BY seq_in_index",
            database,
            table,
        )
        tables[f"{database}.{table}"] = (
            [
                (name, _kind(plain, full), null == "YES", _encoding(charset))
                for name, plain, full, null, charset in columns
            ],
            [name for (name,) in key],
            _encoding(collation),
        )
    return tables


def _kind(data_type: str, column_type: str) -> object:
    """As ColumnKind in host/sources/mysql/src/schema/mod.rs is stored."""
    if data_type in ("enum", "set"):
        labels = re.findall(r"'((?:[^'\\]|''|\\.)*)'", column_type, re.DOTALL)
        plain = [re.sub(r"''|\\.", lambda match: _ESCAPES[match[0]], text) for text in labels]
        return {data_type.title(): plain}
    sizes = [int(size) for size in re.findall(r"(?<=[(,])\d+", column_type)]
    if column_type == "tinyint(1)":
        return "TinyFlag"
    if data_type in _INTEGER_BYTES:
        unsigned = "unsigned" in column_type
        return {"Integer": {"bytes": _INTEGER_BYTES[data_type], "unsigned": unsigned}}
    if data_type == "float":
        return {"Float": {"scale": sizes[1] if sizes else None}}
    if data_type == "double" and sizes:
        return {"RoundedDouble": sizes[1]}
    if data_type == "decimal":
        return {"Decimal": {"precision": sizes[0], "scale": sizes[1]}}
    if data_type in _SIZED:
        return {_SIZED[data_type]: sizes[0] if sizes else 0}
    if data_type.endswith(("text", "blob")):
        return data_type[-4:].title()
    return "Geometry" if geometry.is_spatial(data_type) else data_type.title()


def _unique_keys(db: Database, table: str) -> list[set[str]]:
    """Those of whole NOT NULL columns, any of which may stand in for a primary key."""
    keys: dict[str, set[str]] = {}
    for index, column in db.query(
        "SELECT index_name, IF(nullable = 'YES' OR sub_part, '', column_name)"
        " FROM information_schema.statistics"
        " WHERE table_schema = %s AND BINARY table_name = %s AND NOT non_unique",
        *table.split(".", 1),
    ):
        keys.setdefault(index, set()).add(column)
    return list(keys.values())
