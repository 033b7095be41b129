"""A Fluss cluster and its tables, as the Java client sees them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from . import fluss_jars
from .fluss_cluster import Cluster
from .oracle import Oracle, OracleError
from .type_samples import PAIMON_TYPES
from .values import Change, Row, assert_same_rows
from .waiting import wait_until

# Fluss has no VARCHAR or VARBINARY.
SAMPLE_TYPES = {
    name: re.sub(r"VARCHAR.*", "STRING", re.sub(r"VARBINARY.*", "BYTES", kind))
    for name, kind in PAIMON_TYPES.items()
}
# Java's reader of Arrow logs throws on a time before 1970 with a part of a millisecond.
UNREADABLE_IN_LOGS = "YEAR(datetime6) = 1969"


class Fluss:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.bootstrap = cluster.bootstrap()
        self._oracle = Oracle("Fluss", fluss_jars.client(), fluss_jars.FLAGS)

    def close(self) -> None:
        self._oracle.close()

    def java(self, action: str, **arguments: object) -> Any:
        """Sends one of the requests that tests/fluss-oracle/Oracle.java lists."""
        client = {"bootstrap.servers": self.bootstrap}
        return self._oracle.ask(**{"action": action, "client": client, **arguments})

    @contextmanager
    def with_paimon_format(self) -> Iterator[None]:
        """The cluster stamps the format on the tables that are made meanwhile."""
        settings = {
            "datalake.format": "paimon",
            "datalake.paimon.warehouse": f"{self.cluster.folder()}/lake",
        }
        self.java("configure", settings=settings)
        try:
            yield
        finally:
            self.java("configure", settings=dict.fromkeys(settings))

    @contextmanager
    def without_tablet_server(self, number: int, kill: bool = False) -> Iterator[None]:
        try:
            self.cluster.stop_tablet_server(number, kill)
            yield
        finally:
            self.cluster.start_tablet_server(number)


@dataclass
class FlussTable:
    """Nested values are tuples: of an ARRAY's elements, a ROW's fields, or a MAP's pairs."""

    fluss: Fluss
    database: str
    name: str

    def java(self, action: str, **arguments: object) -> Any:
        return self.fluss.java(action, database=self.database, table=self.name, **arguments)

    def describe(self) -> Any:
        """None if there's no such table."""
        return self.java("describe")

    def types(self) -> dict[str, str]:
        return dict(self.describe()["types"])

    def rows(self) -> list[Row]:
        """A key table's rows, or a log table's log. Waits until each bucket has a leader."""
        rows: list[Row] = []
        failure = ""

        def scanned() -> bool:
            nonlocal failure
            try:
                rows.extend(map(_hashable_row, self.java("scan")))
            except OracleError as error:
                failure = str(error)
                if not any(word in failure.lower() for word in ("leader", "notexist", "network")):
                    raise
                return False
            return True

        try:
            wait_until(scanned, f"the leaders of {self.name}")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{failure}") from None
        return rows

    def look_up(self, keys: Sequence[Row]) -> list[Row]:
        """Leaves out the keys that have no row. Other columns than the key's are ignored."""
        return [_hashable_row(row) for row in self.java("lookup", keys=keys) if row]

    def assert_holds(self, expected: Sequence[Row]) -> None:
        """A scan finds a row that's in the wrong bucket. A lookup doesn't."""
        assert_same_rows(self.rows(), expected, f"a scan of {self.name}")
        if self.describe()["primary_key"]:
            assert_same_rows(self.look_up(expected), expected, f"lookups in {self.name}")

    def create_in_java(
        self,
        types: Mapping[str, str],
        key: Sequence[str],
        partition: Sequence[str] = (),
        buckets: int = 2,
        properties: Mapping[str, object] | None = None,
    ) -> None:
        layout = {"key": key, "partition": partition, "buckets": buckets}
        self.java("create", types=types, properties=properties or {}, **layout)

    def write_in_java(self, changes: Sequence[Change]) -> None:
        self.java("write", changes=changes)


def _hashable_row(row: Row) -> Row:
    return {name: _hashable(value) for name, value in row.items()}


def _hashable(value: object) -> object:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
