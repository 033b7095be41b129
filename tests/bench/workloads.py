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


class Workload(ABC):
    """Has a MySQL server to itself, so that no other workload's binlog or tables get in its way."""

    name: str
    unit: str
    limit_name: str
    buckets = 2
    checked_table = "orders"
    sink_database = DATABASE
    has_peer = True

    def __init__(self, size: int) -> None:
        self.size = size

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
        return select_all(server, self.source_tables())

    def finish_line(self) -> dict[str, int]:
        return {"orders": self.size}

    def warm_up(self, server: MySqlServer) -> None:
        server.sql(f"SELECT SUM(quantity) FROM {DATABASE}.orders")


class Follow(Workload):
    name = "follow"
    unit = "changes"
    limit_name = "mysqlbinlog --raw"
    backlog = "binlog.000001"

    def __init__(self, size: int) -> None:
        self.transactions = max(1, size // orders.CHANGES_PER_TRANSACTION)
        super().__init__(self.transactions * orders.CHANGES_PER_TRANSACTION)

    def statements(self) -> Iterator[str]:
        yield from map(orders.create_table, self.source_tables())
        # Writers merge the changes to one key, so only a last row elsewhere shows the end.
        yield "CREATE TABLE end_of_backlog (id INT PRIMARY KEY);"
        yield "SET sql_log_bin = 1;"
        yield from orders.transactions(self.source_tables(), self.transactions)
        yield "INSERT INTO end_of_backlog VALUES (1);"

    def source_options(self) -> dict[str, str]:
        return {
            "scan.startup.mode": "specific-offset",
            "scan.startup.specific-offset.file": self.backlog,
            "scan.startup.specific-offset.pos": "4",
        }

    def limit_command(self, server: MySqlServer, scratch: Path) -> list[str]:
        download = ["--read-from-remote-server", "--raw", "--to-last-log"]
        target = f"--result-file={scratch}/"
        return [*server.client("mysqlbinlog"), PLAIN_TEXT, *download, target, self.backlog]

    def finish_line(self) -> dict[str, int]:
        return {"end_of_backlog": 1}

    def warm_up(self, server: MySqlServer) -> None:
        for path in server.data_dir.glob("binlog.[0-9]*"):
            with path.open("rb") as binlog:
                while binlog.read(1 << 20):
                    pass


class Shards(Follow):
    """The changes of `Follow` over 64 shards, merged by the rules of a production pipeline."""

    name = "shards"
    checked_table = "ods_orders"
    sink_database = "datalake"
    # It can't run a pipeline's rules.
    has_peer = False
    databases = tuple(f"order_db_{number}" for number in range(8))
    pattern = r"order_db_[0-9]+.orders_\.*"

    def statements(self) -> Iterator[str]:
        yield from (f"CREATE DATABASE {database};" for database in self.databases)
        yield from super().statements()

    def source_tables(self) -> list[str]:
        return [f"{database}.orders_{n}" for database in self.databases for n in range(8)]

    def source_options(self) -> dict[str, str]:
        return {**super().source_options(), "tables": self.pattern}

    def rules(self) -> dict[str, list[dict[str, str]]]:
        transform = {
            "source-table": self.pattern,
            "projection": r"\*, DATE_FORMAT(create_at, 'yyyyMMdd') AS pt",
            "filter": "status <> 'DELETED'",
            "primary-keys": "id, pt",
            "partition-keys": "pt",
        }
        sink = f"{self.sink_database}.{self.checked_table}"
        route = {"source-table": "order_db_[0-9]+.orders_[0-9]", "sink-table": sink}
        return {"transform": [transform], "route": [route]}


def select_all(server: MySqlServer, tables: list[str]) -> list[str]:
    """A command that prints the tables as tab-separated values, without a header."""
    selects = "; ".join(f"SELECT * FROM {table}" for table in tables)
    options = ["--quick", "--batch", "--skip-column-names", "--default-character-set=utf8mb4"]
    return [*server.client(), PLAIN_TEXT, *options, f"--execute={selects}"]


WORKLOADS: dict[str, Callable[[float], Workload]] = {
    Copy.name: lambda scale: Copy(max(1, round(4_000_000 * scale))),
    Follow.name: lambda scale: Follow(round(2_000_000 * scale)),
    Shards.name: lambda scale: Shards(round(2_000_000 * scale)),
}
