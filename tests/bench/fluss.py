"""The `fluss` part: Inlet and Fluss's Java client write the same orders to a real cluster."""

import os
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import fluss_cluster, fluss_jars, tools
from support.oracle import Oracle, OracleError
from support.waiting import wait_until

from . import inlet, orders, report
from .dataset import Dataset, served
from .measure import BenchError, cpu_seconds, run_to_end
from .report import Section, say
from .workloads import DATABASE, Copy, select_all

ORDERS = 1_000_000
BUCKETS = 4
TABLE = "orders"
HEADINGS = ("Writer", "Rows a second", "CPU a row", "Fluss's CPU a row")


@dataclass
class Round:
    wall_seconds: float
    cpu_seconds: float
    main_thread_seconds: float = 0
    cluster_seconds: float = 0


class Race:
    def __init__(self, dataset: Dataset, cluster: fluss_cluster.Cluster, admin: Oracle) -> None:
        self._dataset = dataset
        self._cluster = cluster
        self._admin = admin
        # Not G1, whose barriers and background threads would cost the client more CPU.
        java = [tools.java(), "-Xmx4g", "-Xms4g", "-XX:+UseParallelGC", *fluss_jars.FLAGS]
        java += ["-classpath", fluss_jars.client("bench/FlussPeer.java"), "FlussPeer"]
        self._peer = [*java, cluster.bootstrap(), DATABASE, TABLE]

    def run_java(self, runs: int) -> list[Round]:
        file = self._dataset.work_dir / "orders.tsv"
        with file.open("wb") as output:
            dataset = self._dataset
            select = select_all(dataset.server, dataset.workload.source_tables(), dataset.work_dir)
            subprocess.run(select, stdout=output, check=True)
        rounds: list[Round] = []
        pipe = subprocess.PIPE
        with subprocess.Popen([*self._peer, file], stdin=pipe, stdout=pipe, text=True) as jvm:
            assert jvm.stdin is not None
            assert jvm.stdout is not None
            # The first round warms up both the client and the servers.
            for _ in range(1 + runs):
                with self._round("Java", rounds):
                    print(file=jvm.stdin, flush=True)
                    if not (line := jvm.stdout.readline()):
                        raise BenchError(f"Fluss's Java client exited with {jvm.wait()}")
                    rounds.append(Round(*map(float, line.split())))
        file.unlink()
        self._check("Java's table")
        return rounds[1:]

    def run_inlet(self, program: Path, runs: int) -> list[Round]:
        dataset = self._dataset
        sink = {"type": "fluss", "bootstrap.servers": self._cluster.bootstrap()}
        more: dict[str, object] = {"sink": sink}
        if component := os.environ.get("INLET_FLUSS_PLUGIN"):
            path, allow = str(Path(component).resolve()), {"hosts": ["127.0.0.0/8"]}
            more["plugins"] = [{"name": "fluss", "path": path, "allow": allow}]
        rounds: list[Round] = []
        # The first round compiles the component into the cache.
        for _ in range(1 + runs):
            command, log = inlet.prepare(program, dataset, more), dataset.work_dir / "inlet.log"
            with self._round("Inlet", rounds):
                cost = run_to_end(command, dataset.server, log, keep_stdout=True)
                rounds.append(Round(cost.wall_seconds, cost.cpu_seconds, cost.main_thread_seconds))
        self._check("Inlet's table")
        return rounds[1:]

    @contextmanager
    def _round(self, writer: str, rounds: list[Round]) -> Iterator[None]:
        """Makes an empty table, and adds the cluster's CPU to the round that the block appends."""
        types = {name: orders.flink_type(name, lengths=False) for name in orders.COLUMNS}
        layout = {"key": [orders.KEY], "partition": [], "buckets": BUCKETS, "properties": {}}
        self._ask("drop-database")
        self._ask("create", types=types, **layout)
        wait_until(self._has_leaders, "the table's leaders")
        before = self._cluster_seconds()
        yield
        last = rounds[-1]
        last.cluster_seconds = self._cluster_seconds() - before
        name = f"run {len(rounds) - 1}" if len(rounds) > 1 else "warm-up"
        say(f"fluss: {writer}, {name}: {last.wall_seconds:.2f} s, {last.cpu_seconds:.2f} CPU s")

    def _has_leaders(self) -> bool:
        try:
            self._ask("scan")
        except OracleError:
            return False
        return True

    def _check(self, table: str) -> None:
        rows = self._dataset.check_printed(table, self._peer)
        say(f"fluss:   its {rows:,} rows equal the source")

    def _cluster_seconds(self) -> float:
        return sum(map(cpu_seconds, self._cluster.pids()))

    def _ask(self, action: str, **arguments: object) -> None:
        client = {"bootstrap.servers": self._cluster.bootstrap()}
        self._admin.ask(action=action, client=client, database=DATABASE, table=TABLE, **arguments)


def measure(program: Path, scale: float, runs: int) -> Section:
    size = max(1, round(ORDERS * scale))
    with (
        served(Copy(size)) as dataset,
        fluss_cluster.new(["-Xmx2g", "-XX:+UseParallelGC"]) as cluster,
        closing(Oracle("Fluss", fluss_jars.client(), fluss_jars.FLAGS)) as admin,
    ):
        dataset.workload.warm_up(dataset.server)
        race = Race(dataset, cluster, admin)
        java, ours = race.run_java(runs), race.run_inlet(program, runs)

    def a_row(seconds: Iterator[float]) -> str:
        return f"{statistics.median(seconds) / size * 1e6:.2f} µs"

    def row(writer: str, rounds: list[Round]) -> list[str]:
        rate = size / statistics.median(each.wall_seconds for each in rounds)
        cluster_cpu = a_row(each.cluster_seconds for each in rounds)
        return [writer, f"{rate:,.0f}", a_row(each.cpu_seconds for each in rounds), cluster_cpu]

    rows = [
        row("Inlet, the whole process", ours),
        ["Inlet's main thread", "", a_row(each.main_thread_seconds for each in ours), ""],
        row("Fluss's Java client", java),
    ]
    note = (
        f"`fluss`: {size:,} orders into a key table of {BUCKETS} buckets, on two tablet servers of"
        f" Fluss {fluss_jars.VERSION} that share the cores. The median of {runs}, after a warm-up."
        " Each writer's last table was equal to its source. Inlet starts, reads MySQL and takes"
        " checkpoints within its figures. Its main thread runs the plugin and some of the engine,"
        " so the plugin costs no more than that. The Java client has its rows in memory, and only"
        " its writing is counted, on all of its threads."
    )
    return Section([report.markdown(HEADINGS, rows)], [note])
