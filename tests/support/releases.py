"""What each release has stored, which every later one must open.

`python -m support.releases` records this release's into tests/releases, once, before it's released.
One pipeline replays the first half of the example's binlog through a swapped-in component, and dies
with its commit still to be made. Another, in `busy`, has two shards that die amid other work.
"""

import shutil
import signal
import struct
import tempfile
from contextlib import closing
from pathlib import Path

import yaml

from .database import Database
from .inlet import run_inlet
from .mysql import GTID_FLAGS, MySqlServer
from .pipeline import Pipeline
from .tools import REPOSITORY
from .xa import Coordinator

FOLDER = REPOSITORY / "tests" / "releases"
BINLOG = REPOSITORY / "examples" / "binlog" / "binlog.000001"
COMMIT_EVENT = 16
PIPELINE = {
    "source": {"type": "mysql", "binlog.files": [BINLOG.name], "tables": "shop.orders"},
    "transform": [
        {
            "source-table": "shop.orders",
            "projection": r"\*, __data_event_type__ AS op",
            "converter-after-transform": "SOFT_DELETE",
        }
    ],
    "sink": {"type": "paimon", "catalog.properties.warehouse": "lake"},
    "pipeline": {"name": "kept", "local-time-zone": "UTC"},
}
SHARDS = [("--shard", f"{number}/2") for number in (1, 2)]
BUSY_TABLES = ("paused", "resumed", "copied_again", "late", "plain")
# What the busy state must have had, for its test to mean anything.
BUSY_KEYS = ("paused/", "parked/", "lanes/", "recopies/", "pending/", "/copy/", "/again/", "/xa/")


def _commit_ends(binlog: bytes) -> list[int]:
    ends, start = [], 4
    while start < len(binlog):
        kind, _, size = struct.unpack_from("<BII", binlog, start + 4)
        start += size
        ends += [start] if kind == COMMIT_EVENT else []
    return ends


def _record_busy(pipeline: Pipeline, xa: Coordinator) -> None:
    db, state = pipeline.database, ("--state", pipeline.state)
    for name in BUSY_TABLES:
        db.create_items(name, rows=60)
    pipeline.sink["catalog.properties.warehouse"] = pipeline.warehouse.name
    pipeline.source["tables.exclude"] = f"{db.name}.late"
    pipeline.settings.update({"on-table-error": "pause", "schema.change.behavior": "exception"})
    for shard in SHARDS:
        pipeline.catch_up(*shard)
    db.execute("ALTER TABLE paused ADD note TEXT", "ALTER TABLE resumed ADD note TEXT")
    xa.prepare("'undecided'", "INSERT INTO plain VALUES (100, 'never', 0)")
    for shard in SHARDS:
        pipeline.attempt(*shard)
    run_inlet("resume", f"{db.name}.resumed", *state).succeeded()
    run_inlet("resnapshot", f"{db.name}.copied_again", *state).succeeded()
    db.execute("UPDATE plain SET stock = 1 WHERE id < 9", "DELETE FROM resumed WHERE id = 1")
    del pipeline.source["tables.exclude"]
    pipeline.settings["schema.change.behavior"] = "evolve"
    pipeline.set_chunk_size(10)
    pipeline.cap_copy(20)
    for shard in SHARDS:
        crash = {"INLET_CRASH_AT": "after-checkpoint-stored"}
        assert pipeline.start(*shard, env=crash).wait().code == -signal.SIGABRT

    folder = pipeline.file.parent
    run_inlet("savepoint", folder / "savepoint", *state).succeeded()
    saved = b"".join(path.read_bytes() for path in (folder / "savepoint").iterdir())
    assert not (missing := [key for key in BUSY_KEYS if key.encode() not in saved]), missing
    pipeline.state.rename(folder / "state")
    (folder / "source.yaml").write_text(yaml.safe_dump(_source_of(db), default_flow_style=None))


def _source_of(db: Database) -> dict[str, object]:
    """Enough for another server to take its place, as after a failover."""
    return {
        "gtids": db.query("SELECT @@gtid_executed")[0][0],
        "tables": {
            name: {
                "definition": db.query(f"SHOW CREATE TABLE {name}")[0][1],
                "rows": [list(row) for row in db.query(f"SELECT * FROM {name}")],
            }
            for name in BUSY_TABLES
        },
    }


def record_busy(into: Path) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryDirectory() as data,
        MySqlServer("8.4", Path(data) / "mysql", GTID_FLAGS) as server,
        closing(Database(server, "kept")) as db,
        closing(Coordinator(db)) as xa,
        closing(Pipeline(Path(scratch), db, {})) as pipeline,
    ):
        _record_busy(pipeline, xa)
        shutil.copytree(
            scratch, into, ignore=shutil.ignore_patterns("lock", ".*", "*.log", "*.out")
        )


def record() -> None:
    version = run_inlet("--version").succeeded().stdout.split()[-1]
    binlog = BINLOG.read_bytes()
    ends = _commit_ends(binlog)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        file, state = folder / "pipeline.yaml", folder / "state"
        file.write_text(yaml.safe_dump(PIPELINE, sort_keys=False))
        for name, bundled in {"converter": "soft-delete", "sink": "webhook"}.items():
            shutil.copy(REPOSITORY / "plugins/dist" / f"{bundled}.wasm", folder / f"{name}.wasm")
        (folder / BINLOG.name).write_bytes(binlog[: ends[0]])
        run_inlet("run", file, "--state", state).succeeded()
        run_inlet(
            "plugin", "swap", "SOFT_DELETE", folder / "converter.wasm", "--state", state
        ).succeeded()
        (folder / BINLOG.name).write_bytes(binlog[: ends[len(ends) // 2]])
        crash = {"INLET_CRASH_AT": "after-checkpoint-stored"}
        assert run_inlet("run", file, "--state", state, env=crash).code == -signal.SIGABRT
        run_inlet("savepoint", folder / "savepoint", "--state", state).succeeded()
        (folder / BINLOG.name).write_bytes(binlog)
        shutil.copytree(folder, FOLDER / version, ignore=shutil.ignore_patterns("lock"))
    record_busy(FOLDER / version / "busy")


if __name__ == "__main__":
    record()
