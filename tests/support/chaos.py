"""Seeded faults of every kind, one after another, on a pipeline that's being written to."""

import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .faulty_proxy import Fault, FaultyProxy
from .inlet import FOLLOWING, run_inlet
from .pipeline import Pipeline
from .plugins import LISTEN, PROBE, address, probe_version, use_plugin
from .values import assert_same_rows
from .workload import Appender, Workload, writing

# Each with how often a run may pass it first. Others of host/core/src/crash.rs need a catalog or a
# sink plugin, and have tests of their own.
CRASH_POINTS = {
    "after-flush": 3,
    "after-checkpoint-stored": 3,
    "after-schema": 1,
    "during-drop": 1,
    "before-snapshot": 12,
    "after-snapshot": 12,
    "after-commits": 3,
    "after-commits-recorded": 3,
    "after-record": 6,
    "before-compaction-commit": 4,
    "during-expiry": 3,
}
STORAGE_FAULTS = [fault for fault in Fault if fault not in (Fault.HANG, Fault.HOLD, Fault.REPEAT)]
TYPES = ("INT", "BIGINT", "VARCHAR(20)", "DECIMAL(9, 2)")


class SmallDisk:
    """A real filesystem that a test can fill. Mounting it takes root."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        command = ["mount", "-t", "tmpfs", "-o", "size=4g", "tmpfs", str(folder)]
        self.is_there = subprocess.run(command, capture_output=True, check=False).returncode == 0

    @contextmanager
    def full(self) -> Iterator[None]:
        """Its limit drops to what's in use. Whatever is freed meanwhile soon fills again."""
        used = shutil.disk_usage(self._folder).used
        filler = self._folder / "filler"
        self._resize(f"{used + (1 << 20)}")
        with suppress(OSError), filler.open("wb", buffering=0) as output:
            while True:
                output.write(bytes(4096))
        try:
            yield
        finally:
            filler.unlink()
            self._resize("4g")

    def close(self) -> None:
        if self.is_there:
            subprocess.run(["umount", "--lazy", self._folder], check=True)

    def _resize(self, size: str) -> None:
        subprocess.run(["mount", "-o", f"remount,size={size}", self._folder], check=True)


class Chaos:
    """`counts` has the faults that really struck, by kind."""

    def __init__(
        self, pipeline: Pipeline, seed: int, proxy: FaultyProxy | None, disk: SmallDisk | None
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._pipeline, self._proxy, self._disk = pipeline, proxy, disk
        self._dice = random.Random(seed)
        self._names = iter(range(1, 1 << 30))
        self._columns: list[str] = []
        self._passing: list[str] = []
        db = pipeline.database
        self._logged = [Workload.on_new_table(db, f"logged_{n}", 200, seed + n) for n in range(2)]
        self._masked = Workload.on_new_table(db, "masked", 200, seed)
        self._appender = Appender(db, "visits", 20, seed)
        db.execute(
            "CREATE TABLE items (id INT PRIMARY KEY, stamp TEXT)",
            "CREATE TABLE changing (id INT PRIMARY KEY)",
        )
        use_plugin(pipeline, PROBE, {"mode": "stamp"})
        logged = "changelog-producer=input,snapshot.time-retained=30d"
        masked = (
            "deletion-vectors.enabled=true,snapshot.num-retained.min=1,snapshot.num-retained.max=3"
        )
        pipeline.add_transform(r"logged_\.*", {"table-options": logged})
        pipeline.add_transform("masked", {"table-options": masked})
        pipeline.set_table_options(
            {"num-sorted-run.compaction-trigger": 3, "dynamic-bucket.target-row-num": 80}
        )
        pipeline.set_chunk_size(20)
        pipeline.source["server-id"] = "7100-7103"
        pipeline.settings["schema.change.behavior"] = "evolve"
        pipeline.settings["execution.checkpointing.interval"] = "50ms"

    def strike(self, faults: int) -> None:
        kinds: dict[Callable[[], None], int] = {
            self._crash: 12,
            self._kill: 6,
            self._swap: 2,
            self._move: 1,
            self._copy_again: 1,
            self._change_shards: 1,
            self._pause: 1,
            self._restart_mysql: 1,
        }
        kinds |= {self._fail_requests: 3} if self._proxy else {}
        kinds |= {self._fill_disk: 3} if self._disk else {}
        # Until the tables are copied, their changes can't be counted.
        self._pipeline.catch_up()
        # So that even a short test has every kind.
        due = list(kinds)
        while self.counts.total() < faults or due:
            fault = due.pop(0) if due else self._dice.choices(list(kinds), list(kinds.values()))[0]
            self._change_a_schema()
            fault()
            self._pipeline.forget_ended_runs()

    def assert_lake_equals_source(self) -> None:
        pipeline = self._pipeline
        pipeline.catch_up()
        pipeline.assert_in_sync("masked", "visits", "changing", *self._passing)
        for workload in self._logged:
            pipeline.assert_in_sync(workload.table)
            workload.assert_delivered(pipeline.table(workload.table).changelog())
        stamped = [{"id": row["id"]} for row in pipeline.table("items").rows() if row["stamp"]]
        ids = [{"id": row["id"]} for row in pipeline.database.rows("items")]
        assert_same_rows(stamped, ids, "items")
        kept = {"logged_0", "logged_1", "masked", "visits", "items", "changing", *self._passing}
        assert pipeline.lake_tables() == kept

    @contextmanager
    def _load(self) -> Iterator[None]:
        with writing(*self._logged, self._masked, self._appender, pause=0.02):
            yield

    def _crash(self) -> None:
        point = self._dice.choice(list(CRASH_POINTS))
        if point == "after-schema":
            self._add_a_table()
        elif point == "during-drop":
            self._add_a_table()
            self._pipeline.catch_up()
            self._pipeline.database.execute(f"DROP TABLE {self._passing.pop()}")
        with self._load():
            self._pipeline.crash(f"{point}:{self._dice.randint(1, CRASH_POINTS[point])}")
        self.counts[f"a crash {point}"] += 1

    def _kill(self) -> None:
        with self._load():
            run = self._pipeline.start()
            run.wait_for_checkpoints(self._dice.randrange(3))
            # Not a wait for anything: it picks the moment.
            time.sleep(self._dice.uniform(0, 0.3))
            run.kill()
        self.counts["a kill"] += 1

    def _swap(self) -> None:
        pipeline, number = self._pipeline, next(self._names)
        component = probe_version(number % 9000, pipeline.file.with_name("next.wasm"))
        with self._load():
            run = pipeline.follow(*LISTEN)
            run_inlet("plugin", "swap", "custom", component, "--addr", address(run)).succeeded()
            pipeline.database.insert("items", [(number, None)])
            time.sleep(self._dice.uniform(0, 0.1))
            run.kill()
        self.counts["a swap, then a kill"] += 1

    def _move(self) -> None:
        """The savepoint replaces the state, whatever the last fault has left unfinished in it."""
        saved = self._savepoint()
        with self._load():
            self._pipeline.follow("-s", saved).kill()
        self.counts["a restore, then a kill"] += 1

    def _change_shards(self) -> None:
        """To two and back. Later faults meet the tables of the second as they catch up."""
        pipeline = self._pipeline
        pipeline.catch_up()
        saved = self._savepoint()
        with self._load():
            for run in [pipeline.follow("-s", saved, "--shard", f"{k}/2") for k in (1, 2)]:
                time.sleep(self._dice.uniform(0, 0.2))
                run.kill()
            pipeline.follow("-s", self._savepoint()).kill()
        self.counts["a change of shards, then a kill"] += 1

    def _pause(self) -> None:
        """Later faults meet the table as it catches up."""
        pipeline, db = self._pipeline, self._pipeline.database
        pipeline.catch_up()
        db.execute("ALTER TABLE logged_0 ADD gone INT", "ALTER TABLE logged_0 DROP gone")
        flags = ("-D", "on-table-error=pause", "-D", "schema.change.behavior=exception")
        with self._load():
            run = pipeline.start(*flags)
            run.wait_for_log("logged_0 is paused")
            run.wait_for_checkpoints(self._dice.randrange(3))
            run.kill()
        self._on_state("resume", f"{db.name}.logged_0")
        self.counts["a pause, then a kill"] += 1

    def _savepoint(self) -> Path:
        saved = self._pipeline.file.with_name(f"saved-{next(self._names)}")
        self._on_state("savepoint", saved)
        return saved

    def _on_state(self, *words: str | Path) -> None:
        pipeline = self._pipeline
        env = pipeline.bucket.environment() if pipeline.bucket else None
        run_inlet(*words, "--state", pipeline.state_url or pipeline.state, env=env).succeeded()

    def _copy_again(self) -> None:
        with self._load():
            run = self._pipeline.follow(*LISTEN)
            name = f"{self._pipeline.database.name}.masked"
            run_inlet("resnapshot", name, "--addr", address(run)).succeeded()
            run.wait_for_checkpoints(self._dice.randrange(3))
            run.kill()
        self.counts["a kill in a resnapshot"] += 1

    def _restart_mysql(self) -> None:
        pipeline = self._pipeline
        with self._load():
            run = pipeline.follow()
            # A run that's still starting gives up soon.
            run.wait_for_checkpoints(1)
        pipeline.database.server.stop()
        pipeline.database.server.start()
        pipeline.database.reconnect()
        with self._load():
            run.wait_for_checkpoints(3)
        run.kill()
        self.counts["a restart of MySQL"] += 1

    def _fail_requests(self) -> None:
        assert self._proxy
        with self._load():
            run = self._pipeline.follow()
            fault, seed = self._dice.choice(STORAGE_FAULTS), self._dice.randrange(1 << 30)
            rule = self._proxy.inject(fault, probability=0.1, seed=seed)
            run.wait_until(lambda: rule.hits, "a storage fault")
            run.wait_for_checkpoints(2)
            run.kill()
        self._proxy.heal()
        self.counts["storage errors"] += 1

    def _fill_disk(self) -> None:
        assert self._disk
        with self._load():
            run = self._pipeline.start()
            run.wait_for_log(FOLLOWING)
            # So that no file comes or goes while the disk is measured.
            run.send(signal.SIGSTOP)
            with self._disk.full():
                run.send(signal.SIGCONT)
                run.wait().failed(1, "space")
        self.counts["a full disk"] += 1

    def _add_a_table(self) -> None:
        self._passing.append(f"passing_{next(self._names)}")
        self._pipeline.database.create_items(self._passing[-1])

    def _change_a_schema(self) -> None:
        db, roll, number = self._pipeline.database, self._dice.random(), next(self._names)
        old = self._dice.choice(self._columns) if self._columns else None
        if roll < 0.5:
            return
        if roll < 0.6 and self._passing:
            # One at a time, so that they don't pile up.
            db.execute(f"DROP TABLE {self._passing.pop(0)}")
        elif roll < 0.65:
            db.execute("TRUNCATE changing")
        elif old and (roll < 0.75 or len(self._columns) > 8):
            db.execute(f"ALTER TABLE changing DROP {old}")
            self._columns.remove(old)
        elif old and roll < 0.85:
            db.execute(f"ALTER TABLE changing RENAME COLUMN {old} TO c{number}")
            self._columns[self._columns.index(old)] = f"c{number}"
        else:
            db.execute(f"ALTER TABLE changing ADD c{number} {self._dice.choice(TYPES)}")
            self._columns.append(f"c{number}")
        columns = ", ".join(["id", *self._columns])
        values = ", ".join([str(number % 40)] + [str(number)] * len(self._columns))
        db.execute(f"REPLACE INTO changing ({columns}) VALUES ({values})")
