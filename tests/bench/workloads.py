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
        return select_all(server, "orders")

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
        yield orders.create_table("orders")
        # Writers merge the changes to one key, so only a last row elsewhere shows the end.
        yield "CREATE TABLE end_of_backlog (id INT PRIMARY KEY);"
        yield "SET sql_log_bin = 1;"
        yield from orders.transactions("orders", self.transactions)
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


def select_all(server: MySqlServer, table: str) -> list[str]:
    """A command that prints the table as tab-separated values, without a header."""
    options = ["--quick", "--batch", "--skip-column-names", "--default-character-set=utf8mb4"]
    return [*server.client(), PLAIN_TEXT, *options, f"--execute=SELECT * FROM {DATABASE}.{table}"]


WORKLOADS: dict[str, Callable[[float], Workload]] = {
    Copy.name: lambda scale: Copy(max(1, round(4_000_000 * scale))),
    Follow.name: lambda scale: Follow(round(2_000_000 * scale)),
}
