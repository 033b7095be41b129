"""Workloads that try to make Inlet outgrow `memory.budget`."""

from collections.abc import Iterator
from pathlib import Path

from . import inlet, orders, report
from .dataset import Dataset, served
from .measure import BenchError, Cost
from .report import Section, say
from .workloads import DATABASE, FROM_FIRST_BINLOG, Copy, Follow, Workload, scaled

BUDGET_BYTES = 512 << 20
PARTITIONS = 3_000
MEGABYTE = 1 << 20


class Partitions(Follow):
    """Every partition gets rows all the time."""

    name = "partitions"
    unit = f"changes over {PARTITIONS:,} partitions with dynamic buckets"
    buckets = -1

    def rules(self) -> dict[str, list[dict[str, str]]]:
        transform = {
            "source-table": f"{DATABASE}.orders",
            "projection": rf"\*, shop_id % {PARTITIONS} AS shop_group",
            "primary-keys": "id, shop_group",
            "partition-keys": "shop_group",
        }
        return {"transform": [transform]}


class LargeRows(Copy):
    name = "large-rows"
    unit = "rows of 1 MB"

    def statements(self) -> Iterator[str]:
        yield "CREATE TABLE orders (id BIGINT PRIMARY KEY, note LONGTEXT);"
        yield f"SET @text = '{orders.random_text(2 * MEGABYTE)}', sql_log_bin = 1;"
        for number in range(self.size):
            # Out of order, so that the files overlap and must be merged.
            key, start = number * 7919 % 1_000_003, 1 + number * 1009 % MEGABYTE
            yield f"INSERT INTO orders VALUES ({key}, SUBSTRING(@text, {start}, {MEGABYTE}));"

    def warm_up(self, server: object) -> None:
        """Nothing is timed against it."""


class Keys(Copy):
    """The binlog has updates all over the table, which must find their keys' buckets."""

    name = "keys"
    unit = "keys in dynamic buckets"
    buckets = -1
    block = 100_000

    def statements(self) -> Iterator[str]:
        block = min(self.block, self.size)
        # MyISAM loads several times faster.
        yield "CREATE TABLE orders (id BIGINT PRIMARY KEY, quantity INT NOT NULL) ENGINE = MyISAM;"
        yield "CREATE TEMPORARY TABLE numbers (n INT) ENGINE = MEMORY;"
        yield f"INSERT INTO numbers VALUES {','.join(f'({n})' for n in range(block))};"
        for first in range(0, self.size, block):
            key = f"{first} + n"
            yield f"INSERT INTO orders SELECT {key}, n FROM numbers WHERE {key} < {self.size};"
        yield "SET sql_log_bin = 1;"
        step = max(1, self.size // block)
        yield f"UPDATE numbers JOIN orders ON id = n * {step} SET quantity = quantity + 1;"

    def warm_up(self, server: object) -> None:
        """Nothing is timed against it."""


def _data_files(dataset: Dataset) -> set[Path]:
    return set(inlet.warehouse(dataset).rglob("*.parquet"))


def measure(program: Path, scale: float) -> tuple[Section, dict[str, Cost]]:
    costs: dict[str, Cost] = {}

    def run(workload: Workload, steps: dict[str, dict[str, str]], keeps_lake: bool = False) -> None:
        with served(workload) as dataset:
            for number, (how, options) in enumerate(steps.items()):
                title = f"{workload.size:,} {workload.unit}{how}"
                goes_on = keeps_lake and number > 0
                earlier = _data_files(dataset) if goes_on else set()
                costs[title] = inlet.run(program, dataset, options, goes_on)
                # The copy has the updates already, so the check alone would miss this.
                if _data_files(dataset) <= earlier:
                    raise BenchError(f"{title}: nothing was written")
                say(f"{title}: {report.describe(costs[title])}")
                if not keeps_lake or number == len(steps) - 1:
                    inlet.check(dataset)

    run(Partitions(scaled(2_000_000, scale)), {"": {}})
    run(LargeRows(scaled(1_500, scale)), {", copied": {}, ", from the binlog": FROM_FIRST_BINLOG})
    steps = {", copied": {}, ", then a new process's updates": FROM_FIRST_BINLOG}
    run(Keys(scaled(100_000_000, scale)), steps, keeps_lake=True)
    rows = [
        [title, report.seconds(cost.wall_seconds), report.megabytes(cost.peak_bytes)]
        for title, cost in costs.items()
    ]
    table = report.markdown(("`budget`", "Wall", "Peak memory"), rows)
    return Section([table], ["One run each."]), costs
