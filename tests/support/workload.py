"""Seeded random writes to a table, with a record of every change that they commit."""

import random
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import pymysql

from .database import Database
from .values import Change, Row, by_key

Key = tuple[Any, ...]

# Keeps a background writer from outrunning an unoptimised build.
PAUSE_SECONDS = 0.01
DEADLOCK = 1213


class Workload:
    """Inserts, updates, deletes and re-keys rows, and now and then rolls back.

    The table has the key columns, then `version INT`, which no two rows of this workload ever
    share. Workloads with disjoint keys may write to one table at the same time.
    """

    def __init__(
        self,
        database: Database,
        table: str,
        keys: Sequence[Key],
        columns: Sequence[str] = ("id",),
        seed: int = 0,
    ) -> None:
        self.database = database
        self.table = table
        self.history: list[Change] = []
        self._keys = keys
        self._columns = columns
        self._random = random.Random(seed)
        self._versions: dict[Key, int] = {}
        self._last_version = 0

    @classmethod
    def on_new_table(cls, database: Database, table: str, keys: int, seed: int = 0) -> "Workload":
        return cls.on_shard(database, table, range(keys), seed)

    @classmethod
    def on_shard(cls, database: Database, table: str, ids: range, seed: int = 0) -> "Workload":
        database.execute(f"CREATE TABLE `{table}` (id INT PRIMARY KEY, version INT)")
        workload = cls(database, table, [(key,) for key in ids], seed=ids.start + seed)
        workload.fill()
        return workload

    def fill(self) -> None:
        """Inserts three keys in four."""
        keys = [key for index, key in enumerate(self._keys) if index % 4 != 3]
        self.database.insert(self.table, [self._add("+I", key) for key in keys])

    def write(self, transactions: int) -> None:
        for _ in range(transactions):
            self._transaction(self.database)

    def write_until(self, stop: threading.Event, pause: float) -> None:
        with closing(Database(self.database.server, self.database.name)) as session:
            # Without gap locks, writers of disjoint keys can't deadlock.
            session.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
            while not stop.wait(pause):
                self._transaction(session)

    def assert_delivered(self, changelog: Sequence[Change]) -> None:
        """Each key's changes must be exactly those committed. For keys of integers or text."""
        found, wanted = by_key(changelog, self._columns), by_key(self.history, self._columns)
        for key in found.keys() | wanted.keys():
            assert found.get(key) == wanted.get(key), f"the changes to {self.table} {key} differ"

    def _transaction(self, session: Database) -> None:
        session.execute("BEGIN")
        if self._random.random() < 0.05:
            self._on_row(session, "DELETE FROM {table}", self._random.choice(self._keys))
            session.execute("ROLLBACK")
            return
        for _ in range(self._random.randint(1, 5)):
            self._change(session)
        session.execute("COMMIT")

    def _change(self, session: Database) -> None:
        key, other = self._random.choice(self._keys), self._random.choice(self._keys)
        roll = self._random.random()
        if key not in self._versions:
            session.insert(self.table, [self._add("+I", key)])
        elif roll < 0.25:
            self._remove("-D", key)
            self._on_row(session, "DELETE FROM {table}", key)
        elif roll < 0.5 and other not in self._versions:
            self._remove("-D", key)
            assignments = ", ".join(f"{column} = %s" for column in (*self._columns, "version"))
            self._on_row(
                session, f"UPDATE {{table}} SET {assignments}", key, self._add("+I", other)
            )
        else:
            self._remove("-U", key)
            self._on_row(session, "UPDATE {table} SET version = %s", key, self._add("+U", key)[-1:])

    def _on_row(self, session: Database, statement: str, key: Key, values: Key = ()) -> None:
        condition = " AND ".join(f"{column} = %s" for column in self._columns)
        session.query(f"{statement.format(table=self.table)} WHERE {condition}", *values, *key)

    def _add(self, kind: str, key: Key) -> Key:
        self._last_version += 1
        self._versions[key] = self._last_version
        self.history.append((kind, self._row(key)))
        return (*key, self._last_version)

    def _remove(self, kind: str, key: Key) -> None:
        self.history.append((kind, self._row(key)))
        del self._versions[key]

    def _row(self, key: Key) -> Row:
        return {**dict(zip(self._columns, key, strict=True)), "version": self._versions[key]}


class Appender:
    """Inserts into a new table without a key, where many rows are alike."""

    def __init__(self, database: Database, table: str, rows: int, seed: int = 0) -> None:
        self.database = database
        self.table = table
        self._random = random.Random(seed)
        database.execute(f"CREATE TABLE `{table}` (page INT, visitor VARCHAR(40))")
        self._insert(database, rows)

    def write_until(self, stop: threading.Event, pause: float) -> None:
        with closing(Database(self.database.server, self.database.name)) as session:
            while not stop.wait(pause):
                session.execute("BEGIN")
                self._change(session)
                session.execute("ROLLBACK" if self._random.random() < 0.05 else "COMMIT")

    def _change(self, session: Database) -> None:
        self._insert(session, self._random.randint(1, 4))

    def _insert(self, session: Database, rows: int) -> None:
        visitors = [None, f"a visitor of {self.table}"]
        values = [(self._random.randrange(500), self._random.choice(visitors)) for _ in range(rows)]
        session.insert(self.table, values)


class Reviser(Appender):
    """Also updates and deletes a few of those rows at a time, whatever their twins."""

    def write(self, changes: int) -> None:
        for _ in range(changes):
            self._change(self.database)

    def write_until(self, stop: threading.Event, pause: float) -> None:
        while not stop.is_set():
            try:
                super().write_until(stop, pause)
            except pymysql.OperationalError as error:
                # A copy that holds writers off takes its locks row by row.
                if error.args[0] != DEADLOCK:
                    raise

    def _change(self, session: Database) -> None:
        chance = self._random
        some = f"WHERE page >= {chance.randrange(500)} LIMIT {chance.randint(1, 3)}"
        super()._change(session)
        session.execute(
            chance.choice(
                [
                    f"DELETE FROM `{self.table}` {some}",
                    f"UPDATE `{self.table}` SET page = {chance.randrange(500)} {some}",
                    f"UPDATE `{self.table}` SET visitor = IF(visitor IS NULL, 'back', NULL) {some}",
                ]
            )
        )


@contextmanager
def writing(*workloads: Workload | Appender, pause: float = PAUSE_SECONDS) -> Iterator[None]:
    """Keeps each workload writing, in a session of its own, until the block ends."""
    stop = threading.Event()
    with ThreadPoolExecutor(len(workloads)) as pool:
        writers = [pool.submit(workload.write_until, stop, pause) for workload in workloads]
        try:
            yield
        finally:
            stop.set()
        for writer in writers:
            writer.result()
