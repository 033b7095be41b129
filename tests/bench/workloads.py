"""What is measured. To add a workload, subclass `Workload` and list it in `WORKLOADS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path

from support.mysql import MySqlServer

from . import orders

DATABASE = "bench"
PARALLELISM = 2
CHECKPOINT_SECONDS = 5

# Encryption would slow the limit down, and so flatter the others.
PLAIN_TEXT = "--ssl-mode=DISABLED"
FROM_FIRST_BINLOG = {
    "scan.startup.mode": "specific-offset",
    "scan.startup.specific-offset.file": "binlog.000001",
    "scan.startup.specific-offset.pos": "4",
}


class Workload(ABC):
    """Has a MySQL server to itself, so that no other workload's binlog or tables get in its way."""

    name: str
    unit: str
    limit_name: str
    buckets = 2
    checked_table = "orders"
    sink_database = DATABASE
    has_peer = True
    peer_arguments: tuple[str, ...] = ()
    server_flags: tuple[str, ...] = ()

    def __init__(self, size: int) -> None:
        self.size = size

    def data_name(self) -> str:
        """Workloads with the same data share it in the cache."""
        return f"{self.name}-{self.size}"

    def title(self) -> str:
        return f"`{self.name}`, {self.size:,} {self.unit}"

    @abstractmethod
    def statements(self) -> Iterator[str]:
        """Builds the data inside `DATABASE`. The binlog is off until a statement turns it on."""

    @abstractmethod
    def source_options(self) -> dict[str, str]:
        """Where to start, in the keys that Inlet and the peer both take."""

    @abstractmethod
    def limit_command(self, server: MySqlServer, scratch: Path) -> list[str]:
        """The quickest way to get the same data out of the server, doing nothing with it."""

    @abstractmethod
    def finish_line(self) -> dict[str, int]:
        """How many records which sink tables have been given when the work is done."""

    @abstractmethod
    def warm_up(self, server: MySqlServer) -> None:
        """Brings the data into memory, so that the first to run doesn't pay for the disk."""

    def table_options(self) -> dict[str, str]:
        return {"bucket": str(self.buckets)}

    def rules(self) -> dict[str, list[dict[str, str]]]:
        """The pipeline's `transform` and `route` sections."""
        return {}

    def source_tables(self) -> list[str]:
        """Those whose rows the checked table must hold."""
        return [f"{DATABASE}.{self.checked_table}"]

    def lake_reader(self) -> list[str]:
        """The arguments of `bench.checksums` that come before the warehouse."""
        return ["lake", f"{self.sink_database}.{self.checked_table}"]


class Copy(Workload):
    name = "copy"
    unit = "orders"
    limit_name = "mysql --quick"

    def statements(self) -> Iterator[str]:
        yield orders.create_table("orders")
        yield from orders.bulk_inserts("orders", self.size)
        yield "ANALYZE TABLE orders;"

    def source_options(self) -> dict[str, str]:
        return {"scan.startup.mode": "initial"}

    def limit_command(self, server: MySqlServer, scratch: Path) -> list[str]:
        return select_all(server, self.source_tables(), scratch)

    def finish_line(self) -> dict[str, int]:
        return {"orders": self.size}

    def warm_up(self, server: MySqlServer) -> None:
        server.sql(f"SELECT SUM(quantity) FROM {DATABASE}.orders")


class Follow(Workload):
    name = "follow"
    unit = "changes"
    limit_name = "mysqlbinlog --raw"

    def __init__(self, size: int) -> None:
        self.transactions = max(1, size // orders.CHANGES_PER_TRANSACTION)
        super().__init__(self.transactions * orders.CHANGES_PER_TRANSACTION)

    def data_name(self) -> str:
        return f"{Follow.name}-{self.size}"

    def statements(self) -> Iterator[str]:
        tables = self.written_tables()
        yield from map(orders.create_table, tables)
        # Writers merge the changes to one key, so only a last row elsewhere shows the end.
        yield "CREATE TABLE end_of_backlog (id INT PRIMARY KEY);"
        yield "SET sql_log_bin = 1;"
        yield from orders.transactions(tables, self.transactions)
        yield "INSERT INTO end_of_backlog VALUES (1);"

    def written_tables(self) -> list[str]:
        return [f"{DATABASE}.orders"]

    def source_options(self) -> dict[str, str]:
        return FROM_FIRST_BINLOG

    def limit_command(self, server: MySqlServer, scratch: Path) -> list[str]:
        download = ["--read-from-remote-server", "--raw", "--to-last-log"]
        target, first = f"--result-file={scratch}/", "binlog.000001"
        return [*server.client("mysqlbinlog"), PLAIN_TEXT, *download, target, first]

    def finish_line(self) -> dict[str, int]:
        return {"end_of_backlog": 1}

    def warm_up(self, server: MySqlServer) -> None:
        for path in server.data_dir.glob("binlog.[0-9]*"):
            with path.open("rb") as binlog:
                while binlog.read(1 << 20):
                    pass


class Skip(Follow):
    """The binlog of `Follow`, capturing only the table that gets its last row."""

    name = "skip"
    checked_table = "end_of_backlog"
    has_peer = False

    def source_options(self) -> dict[str, str]:
        return {**super().source_options(), "tables": f"{DATABASE}.{self.checked_table}"}


class Shards(Follow):
    """The changes of `Follow` over 64 shards, merged by the rules of a production pipeline."""

    name = "shards"
    checked_table = "ods_orders"
    sink_database = "datalake"
    # It can't run a pipeline's rules.
    has_peer = False
    databases = tuple(f"order_db_{number}" for number in range(8))
    pattern = r"order_db_[0-9]+.orders_\.*"

    def data_name(self) -> str:
        return f"{self.name}-{self.size}"

    def statements(self) -> Iterator[str]:
        yield from (f"CREATE DATABASE {database};" for database in self.databases)
        yield from super().statements()

    def written_tables(self) -> list[str]:
        return [f"{database}.orders_{n}" for database in self.databases for n in range(8)]

    def source_tables(self) -> list[str]:
        return self.written_tables()

    def source_options(self) -> dict[str, str]:
        return {**super().source_options(), "tables": self.pattern}

    def rules(self) -> dict[str, list[dict[str, str]]]:
        day = "DATE_FORMAT(create_at, 'yyyyMMdd')"
        transform = {
            "source-table": self.pattern,
            "projection": rf"\*, {day} AS pt, __data_event_type__ AS op",
            "filter": "status <> 'DELETED'",
            "primary-keys": "id, pt",
            "partition-keys": "pt",
            "converter-after-transform": "SOFT_DELETE",
        }
        sink = f"{self.sink_database}.{self.checked_table}"
        route = {"source-table": "order_db_[0-9]+.orders_[0-9]", "sink-table": sink}
        return {"transform": [transform], "route": [route]}


class Tables(Copy):
    """Table N has the keys whose remainder by `orders.MAX_TABLES` is N."""

    name = "tables"
    unit = "tables"
    buckets = 1
    checked_table = "orders_0"
    orders_a_table = 10
    peer_arguments = ("--mode", "combined")
    # As a server with so many tables would have them.
    server_flags = ("--innodb-file-per-table=OFF", "--table-definition-cache=30000")

    def source_tables(self) -> list[str]:
        return [f"{DATABASE}.orders_{number}" for number in range(self.size)]

    def statements(self) -> Iterator[str]:
        return orders.small_tables(self.source_tables(), self.orders_a_table)

    def finish_line(self) -> dict[str, int]:
        return {f"orders_{number}": self.orders_a_table for number in range(self.size)}

    def warm_up(self, server: MySqlServer) -> None:
        """Also removes what `steady` has added."""
        first_added = self.orders_a_table * orders.MAX_TABLES
        deletes = (
            f"DELETE FROM {name} WHERE id >= {first_added};" for name in self.source_tables()
        )
        server.sql(f"RESET MASTER; SET sql_log_bin = 0; {''.join(deletes)}")

    def lake_reader(self) -> list[str]:
        return ["tables", DATABASE]


def select_all(server: MySqlServer, tables: list[str], scratch: Path) -> list[str]:
    """A command that prints the tables as tab-separated values, without a header."""
    script = scratch / "select.sql"
    script.write_text("".join(f"SELECT * FROM {table};\n" for table in tables))
    options = ["--quick", "--batch", "--skip-column-names", "--default-character-set=utf8mb4"]
    return [*server.client(), PLAIN_TEXT, *options, f"--execute=source {script}"]


def scaled(size: int, scale: float) -> int:
    return max(1, round(size * scale))


def _tables(count: int) -> Callable[[float], Workload]:
    def make(scale: float) -> Workload:
        workload = Tables(min(scaled(count, scale), orders.MAX_TABLES))
        workload.has_peer = count == 1_000
        return workload

    return make


WORKLOADS: dict[str, Callable[[float], Workload]] = {
    Copy.name: lambda scale: Copy(scaled(4_000_000, scale)),
    Follow.name: lambda scale: Follow(scaled(2_000_000, scale)),
    Skip.name: lambda scale: Skip(scaled(2_000_000, scale)),
    Shards.name: lambda scale: Shards(scaled(2_000_000, scale)),
    **{f"tables-{count}": _tables(count) for count in (1_000, 5_000, 25_000)},
}
