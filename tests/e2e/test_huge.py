"""A 5 GB transaction and a 200 MB row, with the peak memory that they take.

They run only with INLET_TEST_HUGE=1, and want Linux, 20 GB of disk and a release build:

    INLET_TEST_HUGE=1 INLET_TEST_DEADLINE=1800 INLET_BIN=… tests/run e2e -s -k test_huge
"""

import hashlib
import os
import re
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from pypaimon import CatalogFactory

from support.inlet import Process
from support.mysql import GTID_FLAGS

MB = 1 << 20
BUDGET = 256 * MB
ROWS = 100_000
BODY_BYTES = 1024
# Each round logs two images of each row.
ROUNDS = 5 * 1024 * MB // (2 * ROWS * BODY_BYTES) + 1
LARGE_ROW_BYTES = 200 * MB
FLAGS = ("--max-allowed-packet=1G", "--innodb-buffer-pool-size=2G")

pytestmark = [
    pytest.mark.skipif(os.environ.get("INLET_TEST_HUGE") != "1", reason="needs INLET_TEST_HUGE=1"),
    pytest.mark.own_server(*FLAGS, *GTID_FLAGS),
]


class MeasuredProcess(Process):
    def peak_bytes(self):
        """Unlike the figure that `wait4` gives, this one leaves out the parent's memory."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


@pytest.fixture(autouse=True)
def marker_table(db, pipeline):
    db.create_items("marker", rows=0)
    pipeline.settings["memory.budget"] = f"{BUDGET // MB}mb"
    pipeline.settings["execution.checkpointing.interval"] = "5s"


def measured_run(db, pipeline, what):
    """Runs until all that was written so far has arrived. Returns its result and peak memory."""
    marker = pipeline.table("marker")
    before = marker.snapshot_ids()
    db.add_items([len(db.rows("marker")) + 1], "marker")
    with closing(MeasuredProcess("run", pipeline.write())) as run:
        run.wait_for_log("following the binlog")
        run.wait_until(lambda: marker.snapshot_ids() != before, "the row that was written last")
        peak = run.peak_bytes()
        result = run.stop()
    print(f"{what}: peak {peak // MB} MB. {result.stdout.strip()}")
    return result, peak


def lake_column(pipeline, name):
    catalog = CatalogFactory.create({"warehouse": str(pipeline.warehouse)})
    builder = catalog.get_table(f"{pipeline.database.name}.items").new_read_builder()
    arrow = builder.new_read().to_arrow(builder.new_scan().plan().splits())
    return dict(zip(arrow["id"].to_pylist(), arrow[name].to_pylist(), strict=True))


@pytest.mark.parametrize(
    "shape",
    [
        "plain",
        pytest.param("file-positions", marks=pytest.mark.own_server(*FLAGS, "--gtid-mode=OFF")),
        "compressed",
        "savepoint",
        "xa",
    ],
)
def test_a_5_gb_transaction_takes_no_more_memory_than_a_fifth_of_it(db, pipeline, shape):
    def update(rounds):
        opening, ending = {
            "savepoint": (["BEGIN", "SAVEPOINT early"], ["COMMIT"]),
            "xa": (["XA START 'x'"], ["XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"]),
        }.get(shape, (["BEGIN"], ["COMMIT"]))
        statement = "UPDATE items SET version = version + 1"
        with db.compressing() if shape == "compressed" else nullcontext():
            # A savepoint is logged only after a first change.
            db.execute(opening[0], statement, *opening[1:], *[statement] * (rounds - 1), *ending)

    db.execute("CREATE TABLE items (id INT PRIMARY KEY, version INT, body VARBINARY(2000))")
    db.insert("items", ((n, 0, hashlib.sha256(b"%d" % n).digest() * 32) for n in range(ROWS)))
    pipeline.catch_up()

    update(ROUNDS // 5)
    _, small_peak = measured_run(db, pipeline, f"1 GB, {shape}")
    update(ROUNDS)
    result, peak = measured_run(db, pipeline, f"5 GB, {shape}")

    assert result.applied == ROWS * ROUNDS + 1
    assert lake_column(pipeline, "version") == dict.fromkeys(range(ROWS), ROUNDS // 5 + ROUNDS)
    assert peak < small_peak * 1.25 + 64 * MB
    assert peak < 3 * BUDGET
    # Offsets in events wrap at 4 GB, and the stored position mustn't.
    db.execute("DELETE FROM items WHERE id = 0")
    assert pipeline.catch_up().applied == 1


def test_a_200_mb_row_is_copied_inserted_and_updated(db, pipeline):
    def assert_passes(what, images):
        _, peak = measured_run(db, pipeline, f"a 200 MB row, {what}")
        bodies = lake_column(pipeline, "body")
        found = {key: hashlib.sha256(body).hexdigest() for key, body in bodies.items()}
        assert found == dict(db.query("SELECT id, SHA2(body, 256) FROM items"))
        assert peak < BUDGET + 6 * images * LARGE_ROW_BYTES

    body = f"REPEAT(UNHEX(SHA2(%s, 256)), {LARGE_ROW_BYTES // 32})"
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, body LONGBLOB)")
    db.query(f"INSERT INTO items VALUES (1, {body})", "copied")
    assert_passes("copied", images=1)
    db.query(f"INSERT INTO items VALUES (2, {body})", "inserted")
    assert_passes("inserted", images=1)
    db.query(f"UPDATE items SET body = {body} WHERE id = 1", "updated")
    assert_passes("updated", images=2)
