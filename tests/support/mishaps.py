"""Seeded events that the binlog has no rows for, amid kills, on a pipeline with no option set."""

import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from . import tools
from .chaos import CRASH_POINTS
from .ddl_with_rows import DdlWithRows, attempt
from .inlet import Process
from .pipeline import Pipeline
from .printed_fixes import PrintedFix, printed_fixes
from .related_tables import RelatedTables
from .source_judge import assert_equals_source, base_tables
from .status import status_command, wait_for_status

# So that a run that's soon killed has checkpoints.
OFTEN = ("-D", "execution.checkpointing.interval=50ms")
# Random DDL leaves broken views, which --force skips.
DUMP_FLAGS = ("--force", "--hex-blob", "--set-gtid-purged=OFF", "--column-statistics=0")
# A table may have more than one cause, of which a run tells the first.
ROUNDS_OF_FIXES = 3


class Steps:
    """What can be done to a pipeline. Nothing here is random, so steps can be replayed."""

    def __init__(self, pipeline: Pipeline, databases: list[str]) -> None:
        self.counts: Counter[str] = Counter()
        self._pipeline, self._db, self._databases = pipeline, pipeline.database, databases
        self._backups = pipeline.file.with_name("backups")
        self._backups.mkdir()
        self._folders = {"state": pipeline.state, "warehouse": pipeline.warehouse}
        self._run: Process | None = None
        self._in_lake: set[Path] = set()
        self._as_text: set[str] = set()
        pipeline.source["tables"] = ", ".join(rf"{name}.\.*" for name in databases)
        del pipeline.document["pipeline"]

    def sql(self, statement: str) -> None:
        attempt(self._db, statement)

    def start(self) -> None:
        self._run = self._pipeline.start(*OFTEN)

    def kill(self, seconds: float) -> None:
        assert self._run
        # Not a wait for anything: it picks the moment.
        time.sleep(seconds)
        self._run.kill()
        self.counts["a kill"] += 1

    def crash(self, point: str) -> None:
        """The run may end before it gets there. What it then says is for the next one to repeat."""
        result = self._pipeline.attempt(*OFTEN, env={"INLET_CRASH_AT": point})
        assert result.code in (0, 1, -signal.SIGABRT), result.stderr
        self.counts["a crash"] += result.code == -signal.SIGABRT

    def dump(self, database: str, *flags: str) -> None:
        server = self._db.server
        program, *login = server.client("mysqldump")
        if not server.is_mysql_8:
            # MariaDB's packages have no such program, and that of 5.7 lacks a flag.
            program = str(tools.mysql_home("8.4") / "bin" / "mysqldump")
        command = [program, *login, *DUMP_FLAGS, *flags]
        done = subprocess.run([*command, "--databases", database], capture_output=True, check=False)
        assert b"CREATE DATABASE" in done.stdout, done.stderr
        (self._backups / database).write_bytes(done.stdout)

    def load_dump(self, database: str) -> None:
        command = [*self._db.server.client(), "--force"]
        dump = (self._backups / database).read_bytes()
        subprocess.run(command, input=dump, capture_output=True, check=False)
        self._db.execute(f"USE {self._db.name}")

    def transplant(self, database: str, source: str, target: str) -> None:
        """Gives a table the rows of another, by its tablespace."""
        db, folder = self._db, self._db.server.data_dir / database
        db.execute(f"ALTER TABLE {database}.{target} DISCARD TABLESPACE")
        db.execute(f"FLUSH TABLES {database}.{source} FOR EXPORT")
        for suffix in ("ibd", "cfg"):
            shutil.copy(folder / f"{source}.{suffix}", folder / f"{target}.{suffix}")
        db.execute("UNLOCK TABLES", f"ALTER TABLE {database}.{target} IMPORT TABLESPACE")

    def back_up(self) -> None:
        for name, folder in self._folders.items():
            _mirror(folder, self._backups / name)

    def restore(self, *names: str) -> None:
        for name in names:
            _mirror(self._backups / name, self._folders[name])
        self._in_lake &= self._lake_tables()

    def lose_state(self) -> None:
        shutil.rmtree(self._pipeline.state, ignore_errors=True)

    def judge(self) -> list[PrintedFix]:
        """Every table is equal or paused. Returns the fixes of those that are paused."""
        pipeline = self._pipeline
        result = pipeline.attempt()
        fixes = printed_fixes(result)
        assert result.code == (1 if fixes else 0), result.stderr
        assert all(" is paused" in fix.problem for fix in fixes), f"all stopped: {fixes}"
        paused = self._paused() if fixes else set()
        for database in self._databases:
            for name in base_tables(self._db, database):
                if f"{database}.{name}" not in paused:
                    assert_equals_source(self._db, replace(pipeline.table(name), database=database))
                    self.counts["an equal table"] += 1
        before, self._in_lake = self._in_lake, self._lake_tables()
        assert before <= self._in_lake, f"the lake has lost {before - self._in_lake}"
        pipeline.forget_ended_runs()
        return fixes

    def mend(self) -> None:
        """Following the printed fixes makes every table equal."""
        followed: list[PrintedFix] = []
        fixes = self.judge()
        for _ in range(ROUNDS_OF_FIXES):
            if not fixes:
                return
            for fix in fixes:
                assert fix not in followed, f"the fix didn't help: {fix}"
                self._follow(fix)
                followed.append(fix)
                self.counts["a fix"] += 1
            fixes = self.judge()
        assert not fixes, f"still paused: {fixes}\nafter {followed}"

    def mend_while_running(self) -> None:
        """Follows the fixes that a run's status gives, and leaves it running."""
        run = self._run = self._pipeline.serve(*OFTEN)[0]

        def has_retried(status: Any) -> bool:
            return all(table["state"] != "catching-up" for table in status["attention"]["tables"])

        status = wait_for_status(run, has_retried, "the paused tables to be tried again")
        for table in status["attention"]["tables"]:
            if table["state"] == "paused":
                self._follow(PrintedFix(table["reason"], table["fix"]))
                self.counts["a fix while running"] += 1

    def _follow(self, fix: PrintedFix) -> None:
        if column := fix.column_as_text:
            self._as_text.add(column)
            self._pipeline.source["columns-as-text"] = ",".join(sorted(self._as_text))
            self._pipeline.write()
        fix.follow()

    def _paused(self) -> set[str]:
        tables = status_command("--state", self._pipeline.state)["attention"]["tables"]
        return {table["name"] for table in tables if table["state"] == "paused"}

    def _lake_tables(self) -> set[Path]:
        return set(self._pipeline.warehouse.glob("*.db/*/schema"))


def _mirror(source: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    if source.exists():
        shutil.copytree(source, target)


class Mishaps:
    """`history` has each step with its arguments. `ddl` is a statement in a session of its own."""

    def __init__(self, pipeline: Pipeline, seed: int) -> None:
        db = self._db = pipeline.database
        self.history: list[tuple[object, ...]] = []
        self._dice = Random(seed)
        self._ddl = DdlWithRows(db, seed, self._record)
        self._own = f"{db.name}_related"
        self._related = RelatedTables(self._own, f"{db.name}_unread", seed)
        self._databases = [*self._ddl.captured, self._own]
        self._steps = Steps(pipeline, self._databases)
        self.counts = self._steps.counts

    def close(self) -> None:
        self._ddl.close()
        self._db.execute(f"DROP DATABASE {self._own}", f"DROP DATABASE {self._db.name}_unread")

    def strike(self, events: int) -> None:
        steps, dice = self._steps, self._dice
        kinds: dict[Callable[[], None], int] = {
            self._random_ddl: 10,
            self._cascades: 4,
            self._unlogged_change: 2,
            self._imported_tablespace: 1,
            self._dump_restore: 2,
            self._lost_state: 1,
            self._older_state: 1,
            self._restored_warehouse: 1,
        }
        self._execute([f"CREATE DATABASE {self._db.name}_unread", *self._related.create()])
        self._ddl.run(10)
        self._ddl.write(8)
        self._do(steps.mend)
        self._do(steps.back_up)
        # So that even a short test has every kind.
        chosen = [*kinds, *dice.choices(list(kinds), list(kinds.values()), k=events - len(kinds))]
        for event in dice.sample(chosen, len(chosen)):
            event()
            self.counts[event.__name__.replace("_", " ").strip()] += 1
            if dice.random() < 0.3:
                point = dice.choice(list(CRASH_POINTS))
                self._do(steps.crash, f"{point}:{dice.randint(1, CRASH_POINTS[point])}")
            # Otherwise the next event meets tables that are behind, or paused.
            if (roll := dice.random()) < 0.4:
                self._do(steps.mend)
            elif roll < 0.65:
                self._do(steps.judge)
                if roll < 0.55:
                    self._do(steps.mend_while_running)
                    self._kill()
            if dice.random() < 0.25:
                self._do(steps.back_up)
        self._do(steps.mend)

    def _do(self, step: Callable[..., object], *arguments: object) -> None:
        self.history.append((step.__name__, *arguments))
        step(*arguments)

    def _record(self, statement: str, is_write: bool) -> None:
        self.history.append(("sql" if is_write else "ddl", statement))

    def _execute(self, statements: list[str]) -> None:
        for statement in statements:
            self._do(self._steps.sql, statement)

    def _maybe_while_running(self, work: Callable[[], None]) -> None:
        if is_running := self._dice.random() < 0.5:
            self._do(self._steps.start)
        work()
        if is_running:
            self._kill()

    def _kill(self) -> None:
        self._do(self._steps.kill, round(self._dice.uniform(0, 0.8), 2))

    def _write(self) -> None:
        self._ddl.write(3)
        self._execute(self._related.cascade())

    def _random_ddl(self) -> None:
        def work() -> None:
            for _ in range(3):
                self._ddl.run(4)
                self._ddl.write(2)

        self._maybe_while_running(work)

    def _cascades(self) -> None:
        statements = [statement for _ in range(3) for statement in self._related.cascade()]
        self._maybe_while_running(lambda: self._execute(statements))

    def _unlogged_change(self) -> None:
        self._maybe_while_running(lambda: self._execute(self._related.change_unlogged()))

    def _imported_tablespace(self) -> None:
        self._execute(self._related.cascade())
        self._maybe_while_running(
            lambda: self._do(self._steps.transplant, self._own, "prices", "old_prices")
        )

    def _dump_restore(self) -> None:
        database = self._dice.choice(self._databases)
        flags = self._dice.choice([(), (), ("--add-drop-database",)])
        self._do(self._steps.dump, database, *flags)
        self._write()
        self._ddl.run(2)
        if self._dice.random() < 0.5:
            self._do(self._steps.judge)
        self._maybe_while_running(lambda: self._do(self._steps.load_dump, database))

    def _lost_state(self) -> None:
        self._do(self._steps.lose_state)
        self._maybe_while_running(self._write)

    def _older_state(self) -> None:
        self._restore("state")

    def _restored_warehouse(self) -> None:
        self._restore(*self._dice.choice([["warehouse"], ["warehouse"], ["warehouse", "state"]]))

    def _restore(self, *names: str) -> None:
        self._write()
        self._do(self._steps.judge)
        self._do(self._steps.restore, *names)
        self._maybe_while_running(self._write)
