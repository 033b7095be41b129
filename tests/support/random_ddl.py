"""Runs seeded random DDL on a server, with rows in between."""

import re
from collections.abc import Callable
from contextlib import suppress
from random import Random

import pymysql

from . import charsets, ddl_grammar, geometry
from .database import Database

_TABLE_NAMES = ["t0", "t1", "t2", "t3", "t4", "T0", "order", "a b", "it`s", "订单", "1st", "x.y"]
_COLUMN_NAMES = [
    *(f"c{number}" for number in range(12)),
    *("Mixed", "größe", "名", "a b", "a`b", 'a"b', "a'b", "a,b", "a\\", "2nd", "1e", "$x", "x$"),
    # Keywords. Some need no quotes.
    *("key", "primary", "column", "index", "first", "after", "comment", "charset", "modify"),
    *("date", "text", "enum", "serial", "engine", "period", "system", "partitioning", "visible"),
]
_GAPS = ["\n", "\t", "  ", "\r\n", " /* ' ( , */ ", "/**/", " -- it's\n", " # `\n"]
_INNERMOST = re.compile(r"\{([^][{}]*)\}|\[([^][{}]*)\]")
_SHAPES = {name.lower(): name for name in geometry.TYPES}
_LITERALS = {
    "date": "'2024-01-02'",
    "datetime": "'2024-01-02'",
    "timestamp": "'2024-01-02'",
    "json": "'1'",
    "vector": "x'0000803f'",
    "inet4": "'192.0.2.1'",
    "inet6": "'::1'",
    "uuid": f"'{'1' * 32}'",
}


class RandomDdl:
    """Works in the two databases of `captured`, and in a third."""

    def __init__(self, db: Database, seed: int) -> None:
        self.captured = [db.name, f"{db.name}_b"]
        self.history: list[str] = []
        self._db, self._chance = db, Random(seed)
        self._other = f"{db.name}_other"
        self._session = Database(db.server, db.name)
        self._current = db.name
        self._rules = ddl_grammar.rules(db.server.is_mariadb)
        self._collations = charsets.collations(db)
        self._names = 0
        self._grantee = f"{'USER' if db.server.version == '5.7' else 'ROLE'} {db.name}_role"
        db.execute(
            f"CREATE DATABASE {db.name}_b CHARSET latin1",
            f"CREATE DATABASE {self._other} CHARSET gbk",
            f"CREATE TABLE {self._other}.parent (id INT PRIMARY KEY, word VARCHAR(9))",
            f"CREATE {self._grantee}",
        )

    def close(self) -> None:
        self._session.close()
        self._db.execute("SET foreign_key_checks = OFF", f"DROP {self._grantee}")
        self._db.execute(*(f"DROP DATABASE {name}" for name in [*self.captured, self._other]))

    def run(self, count: int) -> None:
        """Goes on until the server has taken that many statements."""
        chance = self._chance
        while count:
            if chance.random() < 0.08:
                self._attempt(f"SET {self._expand('$setting', {})}")
            if chance.random() < 0.02:
                self._current = chance.choice([*self.captured, self._other])
                self._attempt(f"USE {self._current}")
            if chance.random() < 0.003:
                self._remake_database()
            tables = self._tables()
            chance.shuffle(tables)
            rule = "$statement" if len(tables) > 3 else "$create"
            statement = self._expand(rule, self._context(tables))
            if tables and self._meets_a_quirk(statement, tables[0]):
                continue
            if self._attempt(self._disguise(statement)):
                count -= 1
                if tables and chance.random() < 0.5:
                    self._write_row(*tables[0])

    def _attempt(self, statement: str) -> bool:
        try:
            self._session.execute(statement)
        except pymysql.MySQLError as error:
            # Those from 2000 to 2999 are the client's own.
            if not error.args[0] or 2000 <= error.args[0] < 3000:
                raise AssertionError(f"the server was lost at: {statement}") from error
            return False
        self.history.append(statement)
        return True

    def _meets_a_quirk(self, statement: str, table: tuple[str, str]) -> bool:
        """Oddities of the servers that Inlet doesn't imitate."""
        # On MariaDB, a column that IF NOT EXISTS leaves out still becomes the key.
        if re.search(r"(?i)add +(column +)?if not exists.* key", statement):
            return True
        # CONVERT TO keeps the bytes of labels, which then spell something else.
        kinds = " ".join(kind for (kind,) in self._listed("column_type", "columns", table))
        has_labels = re.search(r"(?i)(enum|set)\(", f"{kinds} {statement}")
        return bool(has_labels) and "convert to" in statement.lower()

    def _remake_database(self) -> None:
        name = self.captured[1]
        self._attempt(f"DROP DATABASE {name}")
        self._attempt(self._expand(f"CREATE {{DATABASE|SCHEMA}} {name} [$defaults]", {}))
        self._attempt(f"CREATE DATABASE IF NOT EXISTS {name}")
        self._attempt(f"USE {self._current}")

    def _tables(self) -> list[tuple[str, str]]:
        return sorted(
            (database, table)
            for database in [*self.captured, self._other]
            for table, kind in self._db.query(f"SHOW FULL TABLES FROM {database}")
            if kind == "BASE TABLE" and table != "parent"
        )

    def _listed(self, what: str, view: str, table: tuple[str, str]) -> list[tuple[str, ...]]:
        place = "table_schema = %s AND table_name = %s"
        query = f"SELECT {what} FROM information_schema.{view} WHERE {place}"
        return sorted(self._db.query(query, *table))

    def _context(self, tables: list[tuple[str, str]]) -> dict[str, Callable[[], str]]:
        """The rules that name things. A statement is mostly about the first of the tables."""
        chance = self._chance
        table, second = [*tables, (self._current, "missing"), (self._current, "missing")][:2]
        columns = [name for (name,) in self._listed("column_name", "columns", table)]
        one, another = chance.sample(columns, 2) if len(columns) > 1 else ("id", "k")
        added: list[str] = []

        def new_column() -> str:
            added.append(chance.choice(_COLUMN_NAMES))
            return self._quote(added[-1])

        def column() -> str:
            name = chance.choice((added if added and chance.random() < 0.5 else columns) or ["id"])
            return self._quote(name.upper() if name.isascii() and chance.random() < 0.1 else name)

        def listed(what: str, view: str) -> str:
            return self._quote(chance.choice(self._listed(what, view, table) or [("none",)])[0])

        def new_table() -> str:
            [database] = chance.choices([*self.captured, self._other], [5, 3, 1])
            return self._qualify(database, chance.choice(_TABLE_NAMES))

        return {
            "table": lambda: self._qualify(*table),
            "second_table": lambda: self._qualify(*second),
            "new_table": new_table,
            "column": column,
            "old_column": lambda: self._quote(chance.choice(columns or ["id"])),
            "new_column": new_column,
            "one": lambda: self._quote(one),
            "another": lambda: self._quote(another),
            "index_name": lambda: listed("index_name", "statistics"),
            "constraint": lambda: listed("constraint_name", "table_constraints"),
        }

    def _expand(self, text: str, context: dict[str, Callable[[], str]]) -> str:
        chance = self._chance

        def choose(match: re.Match[str]) -> str:
            return chance.choice(["", match[2]] if match[1] is None else match[1].split("|"))

        def refer(match: re.Match[str]) -> str:
            if match[1] in self._rules:
                return self._expand(chance.choice(self._rules[match[1]]), context)
            return context[match[1]]() if match[1] in context else self._word(match[1])

        while _INNERMOST.search(text):
            text = _INNERMOST.sub(choose, text)
        if chance.random() < 0.2:
            text = text.lower()
        return re.sub(r"\$([a-z_]+)", refer, text).strip()

    def _word(self, rule: str) -> str:
        charset = self._chance.choice(list(self._collations))
        self._names += 1
        return {
            "any_charset": charset,
            "collation": self._chance.choice(self._collations[charset]),
            "database": self._chance.choice(self.captured),
            "other_db": self._other,
            "role": f"{self._db.name}_role",
            "fresh": f"n{self._names}",
        }[rule]

    def _quote(self, name: str) -> str:
        [mark] = self._chance.choices(
            ["", "`", '"'], [10 * bool(re.fullmatch(r"[\w$]+", name)), 8, 1]
        )
        return mark + (name.replace(mark, mark * 2) if mark else name) + mark

    def _qualify(self, database: str, table: str) -> str:
        if database == self._current and self._chance.random() < 0.7:
            return self._quote(table)
        return self._quote(database) + self._chance.choice([".", ".", " . "]) + self._quote(table)

    def _disguise(self, statement: str) -> str:
        chance = self._chance
        if chance.random() < 0.3:
            gaps = [*_GAPS, *" " * 20]
            statement = re.sub(
                r"""('[^']*'|`[^`]*`|"[^"]*")| +""",
                lambda match: match[1] or chance.choice(gaps),
                statement,
            )
        around = ["/* app */ {}", "-- DROP TABLE t0\n{};", "/*!40000 {} */", "{} -- end", "\n{}"]
        return chance.choice([*around, *["{}"] * 20]).format(statement)

    def _write_row(self, database: str, table: str) -> None:
        """The row goes again, since rows would make the server refuse most changes of a type."""

        def quote(name: str) -> str:
            return f"`{name.replace('`', '``')}`"

        def literal(kind: str) -> str:
            if geometry.is_spatial(kind):
                shape = _SHAPES.get(kind, "GeometryCollection")
                return f"x'{geometry.random_value(self._chance, shape, 4326).hex()}'"
            return _LITERALS.get(kind, "1")

        columns = self._listed("column_name, data_type, extra", "columns", (database, table))
        values = ", ".join(
            f"{quote(name)} = {literal(kind)}"
            for name, kind, extra in columns
            if " GENERATED" not in extra
        )
        target = f"{database}.{quote(table)}"
        for statement in (f"INSERT IGNORE INTO {target} SET {values}", f"DELETE FROM {target}"):
            with suppress(pymysql.MySQLError):
                self._db.execute(statement)
