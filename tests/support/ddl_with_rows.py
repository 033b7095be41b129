"""Seeded random DDL on tables that keep their rows, which it may change without a log."""

from collections.abc import Callable

import pymysql

from . import geometry
from .database import Database
from .random_ddl import RandomDdl
from .source_judge import quote

_SHAPES = {name.lower(): name for name in geometry.TYPES}
_NUMBERS = ("0", "1", "1", "2", "3", "4", "5", "6", "7", "8", "-1", "1.25", "100")
_TEXTS = (*_NUMBERS, "'a'", "'b'", "'A'", "'Two words '", "'é山'", "''", "'007'", "'2024-01-02'")
_DAYS = ("'2024-01-02'", "'2024-02-29 03:04:05.678'", "'1999-12-31 23:59:59.5'")
_LITERALS = {
    **dict.fromkeys(("date", "datetime", "timestamp"), _DAYS),
    **dict.fromkeys(("char", "varchar", "text", "mediumtext", "varbinary", "blob"), _TEXTS),
    "time": ("'00:00:01'", "'12:34:56.5'", "'03:00:00'"),
    "json": ("'1'", "'2'", """'{"b": [1, 2.5], "a": null}'""", """'"a"'"""),
    "vector": ("x'0000803f'", "x'00000040'"),
    "inet4": ("'192.0.2.1'", "'192.0.2.2'"),
    "inet6": ("'::1'", "'::2'"),
    "uuid": (f"'{'1' * 32}'", f"'{'2' * 32}'"),
}
# The grammar's own defaults and labels seldom meet a row.
_CLAUSES = [
    "ADD $new_column {INT|VARCHAR(9)|DECIMAL(5,2)|BOOL} [NOT NULL] DEFAULT {0|1|2} $place",
    "ADD $new_column VARCHAR(300) AS (LEFT(HEX($old_column), 9)) {VIRTUAL|STORED}",
    "MODIFY $old_column {BIGINT|BOOL|VARCHAR(300)|CHAR(20)|TEXT|DOUBLE|DECIMAL(9,1)} [NOT NULL]",
    "MODIFY $old_column ENUM({'a', 'b'|'B', 'A'|'1', '2', 'a', 'b'})",
]


class DdlWithRows(RandomDdl):
    """`record` is told of each statement that the server took, and whether it's a write of rows."""

    def __init__(self, db: Database, seed: int, record: Callable[[str, bool], None]) -> None:
        super().__init__(db, seed)
        self._record = record
        self._rules["clause"] += _CLAUSES * 2
        # A strict server refuses most changes of a type that has values.
        self._rules["setting"] += ["sql_mode = ''"] * 4
        db.execute(f"INSERT INTO {self._other}.parent (id) VALUES (0), (1), (2), (3), (4), (5)")

    def write(self, count: int) -> None:
        tables = self._tables()
        for table in self._chance.choices(tables, k=count) if tables else []:
            self._write_row(*table)

    def _attempt(self, statement: str) -> bool:
        if is_taken := super()._attempt(statement):
            self._record(statement, False)
        return is_taken

    def _write_row(self, database: str, table: str) -> None:
        chance, target = self._chance, f"{database}.{quote(table)}"
        listed = self._listed("column_name, data_type, extra", "columns", (database, table))
        columns = [(name, kind) for name, kind, extra in listed if " GENERATED" not in extra]

        def values() -> list[str]:
            return [f"{quote(name)} = {self._literal(kind)}" for name, kind in columns]

        if not columns:
            return
        statements = [f"INSERT IGNORE INTO {target} SET {', '.join(values())}" for _ in range(2)]
        if chance.random() < 0.3:
            statements.append(f"UPDATE IGNORE {target} SET {chance.choice(values())} LIMIT 2")
        if chance.random() < 0.2:
            statements.append(f"DELETE FROM {target} LIMIT 1")
        for statement in statements:
            if attempt(self._db, statement):
                self._record(statement, True)

    def _literal(self, kind: str) -> str:
        if geometry.is_spatial(kind):
            shape = _SHAPES.get(kind, "GeometryCollection")
            return f"x'{geometry.random_value(self._chance, shape, 4326).hex()}'"
        if self._chance.random() < 0.1 and kind not in _LITERALS:
            return "NULL"
        return self._chance.choice(_LITERALS.get(kind, _NUMBERS))


def attempt(db: Database, statement: str) -> bool:
    """Whether the server takes it."""
    try:
        db.execute(statement)
    except pymysql.MySQLError as error:
        # Those from 2000 to 2999 are the client's own.
        if not error.args[0] or 2000 <= error.args[0] < 3000:
            raise
        return False
    return True
