"""A workload's data: built once into the cache, served by MySQL, and compared with a lake."""

import fcntl
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from support import tools
from support.mysql import MySqlServer

from .measure import BenchError
from .workloads import DATABASE, Workload, select_all

# Raise it when the generated data or the checksums change, so that caches are rebuilt.
DATA_VERSION = 1

MYSQL_VERSION = "8.0"
MYSQL_FLAGS = (
    "--innodb-buffer-pool-size=2G",
    "--innodb-redo-log-capacity=512M",
    "--innodb-buffer-pool-load-at-startup=OFF",
    "--binlog-expire-logs-seconds=0",
    "--default-time-zone=+00:00",
)


@dataclass(frozen=True)
class Dataset:
    workload: Workload
    server: MySqlServer
    source_checksums: dict[str, int]
    work_dir: Path

    def fresh_dir(self, name: str) -> Path:
        directory = self.work_dir / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        return directory

    def check(self, warehouse: Path) -> int:
        """Returns the number of rows in the lake, which must equal the source."""
        table = f"{self.workload.sink_database}.{self.workload.checked_table}"
        return self._compare(f"{table} in {warehouse}", _checksums("lake", str(warehouse), table))

    def check_printed(self, table: str, command: list[str]) -> int:
        """Likewise, for a command that prints a table as MySQL does."""
        return self._compare(table, _checksums("source", *command))

    def _compare(self, table: str, found: dict[str, int]) -> int:
        source = self.source_checksums
        if found["rows"] != source["rows"]:
            counts = f"{found['rows']:,} rows, and the source has {source['rows']:,}"
            raise BenchError(f"{table} has {counts}")
        if wrong := [column for column in source if found[column] != source[column]]:
            raise BenchError(f"{table} differs from the source in {wrong}")
        return found["rows"]


@contextmanager
def served(workload: Workload) -> Iterator[Dataset]:
    label = f"{workload.name}-{workload.size}"
    cache = tools.cached(f"bench-data-{DATA_VERSION}-{label}", lambda into: _build(workload, into))
    work_dir = tools.cache_dir() / "bench-work" / label
    work_dir.mkdir(parents=True, exist_ok=True)
    with (cache / "checksums.json").open() as checksums:
        try:
            fcntl.flock(checksums, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BenchError(f"another benchmark is using {cache}\nfix: stop it first") from None
        with MySqlServer(MYSQL_VERSION, cache / "mysql", MYSQL_FLAGS) as server:
            yield Dataset(workload, server, json.load(checksums), work_dir)


def _build(workload: Workload, cache: Path) -> None:
    with MySqlServer(MYSQL_VERSION, cache / "mysql", MYSQL_FLAGS) as server:
        preamble = f"SET sql_log_bin = 0; CREATE DATABASE {DATABASE}; USE {DATABASE};"
        _execute(server, chain([preamble], workload.statements()))
        checksums = _checksums("source", *select_all(server, workload.source_tables()))
    (cache / "checksums.json").write_text(json.dumps(checksums))


def _execute(server: MySqlServer, statements: Iterator[str]) -> None:
    command = [*server.client(), "--default-character-set=utf8mb4"]
    client = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    # A client that stops reading has printed why, and its exit code tells.
    with suppress(BrokenPipeError), client:
        assert client.stdin is not None
        client.stdin.writelines(f"{statement}\n".encode() for statement in statements)
    if client.wait() != 0:
        raise BenchError("MySQL refused the benchmark's data")


def _checksums(*arguments: str) -> dict[str, int]:
    finished = subprocess.run(
        [tools.venv_python(), "-m", "bench.checksums", *arguments],
        env={**os.environ, "PYTHONPATH": str(tools.REPOSITORY / "tests")},
        capture_output=True,
        text=True,
        check=False,
    )
    if finished.returncode != 0:
        raise BenchError(f"couldn't read the {arguments[0]}:\n{finished.stderr[-3000:]}")
    checksums: dict[str, int] = json.loads(finished.stdout)
    return checksums
