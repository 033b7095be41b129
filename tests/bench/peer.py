"""The standing peer: Paimon's `mysql_sync_database` action, on Flink inside one JVM."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from support import mysql, tools

from .commits import CommitWatcher
from .dataset import Dataset
from .measure import Cost, Meter, failure
from .workloads import CHECKPOINT_SECONDS, DATABASE, PARALLELISM

FLINK, PAIMON, FLINK_CDC = "1.20.3", "1.3.1", "3.5.0"
FLINK_MODULES = (
    "clients",
    "streaming-java",
    "connector-base",
    "connector-files",
    "table-api-java-bridge",
    "table-runtime",
    "table-planner-loader",
    "json",
)
OPENED_PACKAGES = (
    "java.io",
    "java.lang",
    "java.lang.reflect",
    "java.net",
    "java.nio",
    "java.text",
    "java.time",
    "java.util",
    "java.util.concurrent",
    "java.util.concurrent.atomic",
    "java.util.concurrent.locks",
    "sun.nio.ch",
)
ADDRESS_KEYS = (
    "jobmanager.bind-host",
    "jobmanager.rpc.address",
    "rest.address",
    "rest.bind-address",
    "taskmanager.bind-host",
    "taskmanager.host",
)

HERE = Path(__file__).parent
POLL_SECONDS = 0.1
# The peer may take as long as it likes, provided that it commits now and then.
SILENCE_SECONDS = 900
# Tables commit a checkpoint separately, and a table that got nothing in it never does.
STRAGGLER_SECONDS = 60


def install() -> str:
    """Returns the peer's class path."""
    jars = tools.maven_classpath(
        "flink-peer",
        *(f"org.apache.flink:flink-{module}:{FLINK}" for module in FLINK_MODULES),
        "org.apache.avro:avro:1.11.4",
        "org.apache.hadoop:hadoop-client-api:3.3.6",
        "org.apache.hadoop:hadoop-client-runtime:3.3.6",
        "org.apache.logging.log4j:log4j-slf4j-impl:2.17.1",
        "org.apache.logging.log4j:log4j-core:2.17.1",
        alone=[
            f"org.apache.paimon:paimon-flink-1.20:{PAIMON}",
            f"org.apache.flink:flink-sql-connector-mysql-cdc:{FLINK_CDC}",
            "com.mysql:mysql-connector-j:8.4.0",
        ],
    )
    source = HERE / "FlinkPeer.java"

    def compile_into(classes: Path) -> None:
        options = ["-Xlint:all,-path", "-Werror", "-proc:none"]
        tools.run_quietly(tools.java("javac"), *options, "-cp", jars, "-d", classes, source)

    name = f"classes-flink-peer-{tools.fingerprint(source.read_text(), jars)}"
    return f"{tools.cached(name, compile_into)}{os.pathsep}{jars}"


def warehouse(dataset: Dataset) -> Path:
    return dataset.work_dir / "peer" / "warehouse"


def run(classpath: str, dataset: Dataset) -> Cost:
    """Measures from the JVM's start to the commit of the last row."""
    home = dataset.fresh_dir("peer")
    workload = dataset.workload
    action = sync_database(
        dataset.server,
        DATABASE,
        warehouse(dataset),
        workload.source_options(),
        workload.table_options(),
    )
    command = [*flink(classpath, home), *action, *workload.peer_arguments]
    log = dataset.work_dir / "peer.log"
    with log.open("wb") as output:
        meter = Meter(dataset.server)
        jvm = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        return _await_last_commit(jvm, meter, dataset, log)
    finally:
        jvm.kill()
        jvm.wait()


def without_start_up(cost: Cost, start_up: Cost) -> Cost | None:
    """None if too little is left: both runs end on a checkpoint, so each is only that exact."""
    wall_seconds = cost.wall_seconds - start_up.wall_seconds
    cpu_seconds = cost.cpu_seconds - start_up.cpu_seconds
    if wall_seconds < CHECKPOINT_SECONDS or cpu_seconds <= 0:
        return None
    return replace(cost, wall_seconds=wall_seconds, cpu_seconds=cpu_seconds)


def flink(
    classpath: str,
    home: Path,
    settings: Mapping[str, object] | None = None,
    java_flags: Sequence[str] = ("-Xmx4g",),
) -> list[str]:
    """Fills the empty folder `home`, and returns a command that an action's words complete."""
    configuration = {
        "execution.target": "local",
        "execution.attached": "true",
        "parallelism.default": PARALLELISM,
        "execution.checkpointing.interval": f"{CHECKPOINT_SECONDS}s",
        "execution.checkpointing.dir": (home / "checkpoints").as_uri(),
        "restart-strategy.type": "none",
        **dict.fromkeys(ADDRESS_KEYS, mysql.HOST),
        **(settings or {}),
    }
    lines = (f"{key}: {value}\n" for key, value in configuration.items())
    (home / "config.yaml").write_text("".join(lines))
    (home / "tmp").mkdir()
    return [
        tools.java(),
        *java_flags,
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES),
        "-Dfile.encoding=UTF-8",
        "-Duser.timezone=UTC",
        f"-Djava.io.tmpdir={home / 'tmp'}",
        f"-Dlog4j.configurationFile={HERE / 'log4j2.properties'}",
        *("-cp", classpath, "FlinkPeer", str(home)),
    ]


def sync_database(
    server: mysql.MySqlServer,
    database: str,
    lake: Path,
    source_options: Mapping[str, object],
    table_options: Mapping[str, object],
) -> list[str]:
    source = {
        "hostname": mysql.HOST,
        "port": str(server.port),
        "username": mysql.USER,
        "password": mysql.PASSWORD,
        "server-id": "5500-5504",
        "server-time-zone": "UTC",
        "database-name": database,
        **source_options,
    }
    action = ["mysql_sync_database", "--warehouse", str(lake), "--database", database]
    for key, value in source.items():
        action += ["--mysql_conf", f"{key}={value}"]
    for key, value in table_options.items():
        action += ["--table_conf", f"{key}={value}"]
    return action


def _await_last_commit(
    jvm: "subprocess.Popen[bytes]", meter: Meter, dataset: Dataset, log: Path
) -> Cost:
    workload = dataset.workload
    finish_line = workload.finish_line()
    tables = {
        table: CommitWatcher(warehouse(dataset) / f"{DATABASE}.db" / table)
        for table in {workload.checked_table, *finish_line}
    }
    cost = meter.cost_so_far(jvm.pid)
    last_commit = time.monotonic()
    while jvm.poll() is None:
        if sum(watcher.read_new_commits() for watcher in tables.values()):
            cost, last_commit = meter.cost_so_far(jvm.pid), time.monotonic()
        silence = time.monotonic() - last_commit
        if all(tables[table].records >= records for table, records in finish_line.items()):
            in_step = len({watcher.checkpoint for watcher in tables.values()}) == 1
            if in_step or workload.checked_table in finish_line or silence > STRAGGLER_SECONDS:
                return cost
        if silence > SILENCE_SECONDS:
            raise failure(f"the peer committed nothing for {SILENCE_SECONDS} s", log)
        time.sleep(POLL_SECONDS)
    raise failure(f"the peer exited with {jvm.returncode}", log)
