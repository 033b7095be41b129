"""Tables that Flink and Inlet take from each other, by the steps of docs/from-flink-cdc.md.

The benchmark's peer stands for Flink CDC. It takes minutes, so it runs only on request:

    INLET_TEST_FLINK=1 tests/run e2e -k handover
"""

import itertools
import json
import os
import re
import subprocess
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

import pyarrow.parquet
import pytest
import yaml

from bench import peer
from support import tools
from support.flink_job import FlinkJob
from support.inlet import run_inlet
from support.mysql import GTID_FLAGS
from support.values import by_key
from support.workload import Workload, writing

pytestmark = pytest.mark.skipif(
    os.environ.get("INLET_TEST_FLINK") != "1", reason="needs INLET_TEST_FLINK=1"
)

PARALLELISM = 4
TABLE_OPTIONS = {"bucket": -1, "dynamic-bucket.target-row-num": 40, "changelog-producer": "input"}
KEYS_FOR_EACH_TURN = 200
PAUSE_SECONDS = 0.03
UTC = "--default-time-zone=+00:00"
OFFSET = "scan.startup.specific-offset"
# Flink CDC's YAML runner puts these beside a GTID set. Paimon's action doesn't, and then fails.
NO_FILE = {f"{OFFSET}.file": "", f"{OFFSET}.pos": 0}
IMAGES_IN_EVENT = {"Write_rows": 1, "Delete_rows": 1, "Update_rows": 2}


class Shop:
    """Two tables whose workloads get more keys to choose from, so each turn meets old and new."""

    def __init__(self, db):
        db.execute(
            "CREATE TABLE items (id INT PRIMARY KEY, version INT)",
            "CREATE TABLE sales (id INT, region INT, version INT, PRIMARY KEY (id, region))",
        )
        self._items, self._sales = [], []
        self.add_keys()
        self.workloads = [
            Workload(db, "items", self._items),
            Workload(db, "sales", self._sales, columns=("id", "region"), seed=1),
        ]
        for workload in self.workloads:
            workload.fill()

    def add_keys(self):
        ids = range(len(self._items), len(self._items) + KEYS_FOR_EACH_TURN)
        self._items += [(number,) for number in ids]
        self._sales += [(number, number % 2) for number in ids]


@pytest.fixture
def start_flink(db, pipeline, tmp_path):
    numbers = itertools.count(1)
    with ExitStack() as stack:

        def start(source):
            action = peer.sync_database(
                db.server, db.name, pipeline.warehouse, source, TABLE_OPTIONS
            )
            # A table without that column stays unpartitioned.
            action += ["--partition_keys", "region"]
            job = FlinkJob(tmp_path / f"flink-{next(numbers)}", action, PARALLELISM)
            return stack.enter_context(closing(job))

        yield start


def stop_at_offset(job):
    """The manual's command must find in the savepoint what the log says."""
    savepoint = job.stop()
    manual = (tools.REPOSITORY / "docs" / "from-flink-cdc.md").read_text()
    [command] = re.findall(r"^ *\$ (.*binlog-split.*)$", manual, re.MULTILINE)
    printed = subprocess.check_output(command, shell=True, cwd=savepoint, text=True)
    print(printed)
    saved = json.loads(printed[printed.index('{"') :])
    logged = job.offsets()[-1]
    for field in ("file", "pos", "gtids", "event", "row"):
        assert saved.get(field) == logged.get(field)
    return logged


def start_from(offset):
    if offset.get("gtids"):
        place = {f"{OFFSET}.gtid-set": offset["gtids"]}
    else:
        place = {f"{OFFSET}.file": offset["file"], f"{OFFSET}.pos": int(offset["pos"])}
    return {"scan.startup.mode": "specific-offset", **place}


def is_between_transactions(offset):
    return offset["event"] == offset["row"] == "0"


def images_to_repeat(db, offset):
    """Counts the row images that Flink has read of the transaction that starts at its offset."""
    if is_between_transactions(offset):
        return 0
    events = db.events_since((offset["file"], int(offset["pos"]), ""))
    # `event` counts those before the one that `row` is in, and each has one row here.
    read = events[: int(offset["event"]) + int(offset["row"])]
    return sum(IMAGES_IN_EVENT.get(kind, 0) for kind, _ in read)


def images(changes):
    """Keeps only each kind's sign, since the peer writes an update as a delete and an insert."""
    return by_key([(kind[0], row) for kind, row in changes], ["id"])


def count_repeats(workload, copied, first, changelog):
    """Fails unless each key's changelog is its history, with a repeat only where `first` ends.

    The copy stands for some of the first `copied` changes. `first` is what Flink's first job wrote.
    """
    repeats = 0
    early, before, whole = images(workload.history[:copied]), images(first), images(changelog)
    histories = images(workload.history)
    assert whole.keys() <= histories.keys()
    for key, history in histories.items():
        head = before.get(key, [])
        tail = whole.get(key, [])[len(head) :]
        again = sum(image in head for image in tail)
        assert tail[:again] == head[len(head) - again :], f"{key} is repeated out of order"
        once = head + tail[again:]
        skipped = len(history) - len(once)
        assert once == history[skipped:], f"the changes to {workload.table} {key} differ"
        assert skipped <= len(early.get(key, [])), f"{workload.table} {key} lacks changes"
        repeats += again
    return repeats


def buckets_of_keys(table):
    """Reads replaced files too: a deleted key that comes back must go where it was."""
    buckets = defaultdict(set)
    for path in map(Path, table.data_files_on_disk()):
        for key in pyarrow.parquet.ParquetFile(path).read(["_KEY_id"])[0].to_pylist():
            buckets[key].add(path.parent)
    return buckets


# The peer's release of Flink CDC can't read MySQL 8.4.
@pytest.mark.only_on("8.0")
@pytest.mark.parametrize(
    "position",
    [
        pytest.param("gtid-set", marks=pytest.mark.own_server(UTC, *GTID_FLAGS)),
        pytest.param("pos", marks=pytest.mark.own_server(UTC)),
    ],
)
def test_flink_and_inlet_take_turns(db, pipeline, start_flink, tmp_path, position):
    shop = Shop(db)
    workloads = shop.workloads
    tables = [pipeline.table(workload.table) for workload in workloads]
    pipeline.add_transform("sales", {"partition-keys": "region"})
    pipeline.sink["existing-table.schema-expansion.mode"] = "CHECK"

    with writing(*workloads, pause=PAUSE_SECONDS):
        flink = start_flink({})
        flink.wait_until(flink.offsets, "the end of the copy")
        copied = [len(workload.history) for workload in workloads]
        flink.wait_for_progress(2)
        busy = stop_at_offset(flink)
        first = [table.changelog() for table in tables]

        shop.add_keys()
        pipeline.source.update(start_from(busy))
        run, address = pipeline.serve()
        run.wait_for_checkpoints(10)
        printed = run_inlet("stop", "--addr", address).succeeded().stdout
        run.wait().succeeded()
        print(printed)
        assert f"{OFFSET}.{position}" in printed
        assert "Not for" not in printed
        for table in tables:
            assert max(buckets_of_keys(table)) >= KEYS_FOR_EACH_TURN, "Inlet has placed no new key"

        shop.add_keys()
        flink = start_flink({**NO_FILE, **yaml.safe_load(printed)})
        flink.wait_for_progress(3)

    # A handover that repeats nothing: with the writers at rest, a heartbeat moves Flink's offset.
    end = str(db.position()[1])
    flink.wait_until(lambda: flink.offsets()[-1]["pos"] == end, "an offset at the binlog's end")
    quiet = stop_at_offset(flink)
    assert is_between_transactions(quiet)
    for table in tables:
        table.assert_java_sees(db.rows(table.name))

    shop.add_keys()
    for workload in workloads:
        workload.write(100)
    pipeline.source.update(start_from(quiet))
    assert pipeline.catch_up("--state", tmp_path / "second").copied == 0

    assert [table.schema()["partitionKeys"] for table in tables] == [[], ["region"]]
    repeats = 0
    for table, *about in zip(tables, workloads, copied, first, strict=True):
        table.assert_java_sees(db.rows(table.name))
        buckets = buckets_of_keys(table)
        assert len({folder.name for found in buckets.values() for folder in found}) > PARALLELISM
        assert not {key: found for key, found in buckets.items() if len(found) > 1}
        repeats += count_repeats(*about, table.changelog())
    print(f"{repeats} row images came twice, from {busy}")
    assert repeats == images_to_repeat(db, busy)
