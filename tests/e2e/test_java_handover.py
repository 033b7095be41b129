"""Java and Inlet take turns on one table."""

import pytest

from support.oracle import VERSIONS
from support.workload import Workload, writing

pytestmark = pytest.mark.parametrize("version", VERSIONS)

BUCKETS = {"fixed": {"bucket": 3}, "dynamic": {"dynamic-bucket.target-row-num": 40}}


def write_in_java(db, table, version, *statements):
    """Java writes what the statements change. They aren't logged, so Inlet never sees them."""
    before = db.rows("items")
    with db.setting("sql_log_bin", False):
        db.execute(*statements)
    after = db.rows("items")
    changes = [("-D", row) for row in before if row not in after]
    changes += [("+I", row) for row in after if row not in before]
    table.java("write", version, changes=changes)


@pytest.mark.parametrize("buckets", BUCKETS)
def test_java_writes_and_compacts_and_inlet_goes_on(db, pipeline, version, buckets):
    db.create_items(rows=100)
    pipeline.set_table_options({**BUCKETS[buckets], "num-sorted-run.compaction-trigger": 3})
    table = pipeline.table()
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id % 10 = 0")
    pipeline.catch_up()

    write_in_java(
        db,
        table,
        version,
        "UPDATE items SET name = 'from Java' WHERE id % 2 = 1",
        "DELETE FROM items WHERE id % 7 = 0",
        "INSERT INTO items SELECT id + 200, 'new in Java', 0 FROM items",
    )
    table.assert_every_reader_sees(db.rows("items"))
    table.java("compact", version)
    table.assert_every_reader_sees(db.rows("items"))
    assert sum(file["rows"] for file in table.live_files()) == len(db.rows("items"))

    for step in (2, 3, 5):
        db.execute(f"UPDATE items SET stock = {-step} WHERE id % {step} = 1")
        pipeline.catch_up()
    table.assert_every_reader_sees(db.rows("items"))
    table.assert_found_by_key(db.rows("items"), at_most=10)


@pytest.mark.parametrize("buckets", BUCKETS)
def test_inlet_continues_a_table_that_java_made(db, pipeline, version, buckets):
    db.create_items(rows=0)
    table = pipeline.table()
    types = {"id": "INT", "name": "VARCHAR(200)", "stock": "INT"}
    table.create_in_java(types, ["id"], BUCKETS[buckets], version=version)
    values = ", ".join(f"({number}, 'from Java', 0)" for number in range(100))
    write_in_java(db, table, version, f"INSERT INTO items VALUES {values}")
    pipeline.source["scan.startup.mode"] = "latest-offset"
    pipeline.catch_up()

    db.execute("UPDATE items SET stock = 1 WHERE id % 2 = 0", "DELETE FROM items WHERE id < 10")
    pipeline.catch_up()

    table.assert_every_reader_sees(db.rows("items"))
    table.assert_found_by_key(db.rows("items"), at_most=10)


def test_java_compacts_behind_a_running_pipeline(db, pipeline, version):
    workload = Workload.on_new_table(db, "items", keys=200)
    pipeline.set_table_options({"bucket": 1})
    pipeline.keep_changelog()
    run = pipeline.follow()
    pipeline.wait_in_sync()
    workload.write(5)
    pipeline.wait_in_sync()

    pipeline.table().java("compact", version)
    # Enough for Inlet to compact too, when the files that it knew are gone.
    with writing(workload):
        run.wait_for_checkpoints(8)
    run.stop()
    pipeline.catch_up()

    pipeline.table().assert_every_reader_sees(db.rows("items"))
    workload.assert_delivered(pipeline.table().changelog())
    assert len(pipeline.table().live_files()) <= 5
