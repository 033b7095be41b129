"""A test's own database on a real server."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pymysql
import pytest

from .mysql import HOST, MySqlServer
from .values import Row, normalise
from .waiting import wait_until


class Database:
    """One session as root, in UTC and with autocommit."""

    def __init__(self, server: MySqlServer, name: str) -> None:
        self.server = server
        self.name = name
        self.reconnect()

    def reconnect(self) -> None:
        server, name = self.server, self.name
        self._connection = pymysql.connect(
            host=HOST, port=server.port, user="root", autocommit=True, ssl_disabled=True
        )
        self.execute("SET time_zone = '+00:00'")
        if not self.query("SHOW DATABASES WHERE `Database` = %s", name):
            self.execute(f"CREATE DATABASE `{name}`")
        self.execute(f"USE `{name}`")

    def close(self) -> None:
        self._connection.close()

    def execute(self, *statements: str) -> None:
        for statement in statements:
            is_old = self.server.version == "5.7" and "RENAME COLUMN" in str(statement)
            self.query(self._renaming_with_change(statement) if is_old else statement)

    def _renaming_with_change(self, alter: str) -> str:
        """MySQL 5.7 renames a column only with CHANGE, which repeats its definition."""
        [(_, table)] = self.query(f"SHOW CREATE TABLE {alter.split()[2]}")
        columns = re.findall(r"^  `(.+?)` (.+?),?$", table, re.MULTILINE)
        definitions = {name.lower(): definition for name, definition in columns}

        def change(names: re.Match[str]) -> str:
            # For a column that doesn't exist, the server gives the error.
            return f"CHANGE {names[1]} {names[2]} {definitions.get(names[1].lower(), 'INT')}"

        return re.sub(r"RENAME COLUMN (\w+) TO (\w+)", change, alter)

    def query(self, statement: str, *arguments: object) -> list[tuple[Any, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(statement, arguments or None)
            return list(cursor.fetchall())

    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        values = list(rows)
        marks = ", ".join(["%s"] * len(values[0]))
        with self._connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO `{table}` VALUES ({marks})", values)

    def create_items(self, table: str = "items", rows: int = 3) -> None:
        """Makes the plain table that most tests use, with ids from 1."""
        self.execute(f"CREATE TABLE `{table}` (id INT PRIMARY KEY, name VARCHAR(200), stock INT)")
        self.add_items(range(1, rows + 1), table)

    def add_items(self, ids: Sequence[int], table: str = "items") -> None:
        if ids:
            self.insert(table, [(number, f"item {number}", number * 10) for number in ids])

    def add_wide_items(self, ids: Sequence[int]) -> None:
        """5,000 take a megabyte of binlog, past which a transaction is passed on in parts."""
        self.insert("items", [(number, f"{number:0200}", number * 10) for number in ids])

    def rows(self, table: str) -> list[Row]:
        """Returns what the lake should hold, under the default mapping of types."""
        columns = self.query(
            "SELECT column_name, column_type, COALESCE(datetime_precision, 0)"
            " FROM information_schema.columns WHERE table_schema = %s AND table_name = %s"
            " ORDER BY ordinal_position",
            self.name,
            table,
        )
        selected = ", ".join(_exact_expression(name, kind) for name, kind, _ in columns)
        return [
            {
                name: _lake_value(value, kind, int(digits))
                for value, (name, kind, digits) in zip(row, columns, strict=True)
            }
            for row in self.query(f"SELECT {selected} FROM `{table}`")
        ]

    def position(self) -> tuple[str, int, str]:
        """The binlog's file, offset and executed GTID set."""
        if self.server.is_mariadb:
            file, offset, *_ = self.query("SHOW MASTER STATUS")[0]
            return file, offset, self.query("SELECT @@gtid_binlog_pos")[0][0]
        status = "MASTER" if self.server.version in ("5.7", "8.0") else "BINARY LOG"
        file, offset, _, _, gtids = self.query(f"SHOW {status} STATUS")[0]
        return file, offset, gtids

    def events_since(self, position: tuple[str, int, str]) -> list[tuple[str, str]]:
        """The type and description of each event from there to the end of that file."""
        events = self.query("SHOW BINLOG EVENTS IN %s FROM %s", *position[:2])
        return [(event[2], event[5]) for event in events]

    def binlog_readers(self) -> list[int]:
        """The ids of the server's threads that send its binlog."""
        threads = self.query("SHOW PROCESSLIST")
        return [thread[0] for thread in threads if thread[4].startswith("Binlog Dump")]

    @contextmanager
    def compressing(self) -> Iterator[None]:
        """Has the server compress what the block writes to the binlog."""
        if self.server.is_mariadb:
            with (
                self.setting("log_bin_compress", True, "GLOBAL"),
                self.setting("log_bin_compress_min_len", 10, "GLOBAL"),
            ):
                yield
        elif self.server.version == "5.7":
            pytest.skip("only on servers that compress their binlog")
        else:
            with self.setting("binlog_transaction_compression", True):
                yield

    def purge_binlogs(self) -> None:
        """Removes every binlog but the current one."""
        newest = self.position()[0]

        def purged() -> bool:
            # The server keeps a file while a departed client's thread still has it open.
            self.query("PURGE BINARY LOGS TO %s", newest)
            return len(self.query("SHOW BINARY LOGS")) == 1

        wait_until(purged, "the old binlogs to go")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN")
        yield
        self.execute("COMMIT")

    @contextmanager
    def setting(self, variable: str, value: object, scope: str = "SESSION") -> Iterator[None]:
        [(before,)] = self.query(f"SELECT @@{scope}.{variable}")
        self.query(f"SET {scope} {variable} = %s", value)
        try:
            yield
        finally:
            self.query(f"SET {scope} {variable} = %s", before)


def _exact_expression(name: str, kind: str) -> str:
    if kind.startswith("float"):
        # The server prints only six digits of a FLOAT, but all those of a DOUBLE.
        return f"`{name}` * 1e0"
    if kind.split("(")[0] == "time":
        return f"CAST(`{name}` AS CHAR)"
    return f"`{name}`"


def _lake_value(value: object, kind: str, fraction_digits: int) -> object:
    if value is None:
        return None
    if kind in ("tinyint(1)", "bit(1)"):
        return value not in (0, b"\0")
    if kind.startswith("bigint") and "unsigned" in kind:
        return str(value)
    return normalise(value, fraction_digits, utc=kind.startswith("timestamp"))
