"""Compaction and expiry keep a table from growing without end, and spare what is in use."""

import pytest

from support.values import assert_same_rows
from support.workload import Workload, writing

TRIGGER = 3
RETAINED = 4


@pytest.fixture
def churn(db, pipeline):
    """Copies a table, and gives a function that changes it over many checkpoints."""
    workload = Workload.on_new_table(db, "items", keys=200)
    pipeline.settings["execution.checkpointing.interval"] = "30ms"
    pipeline.set_table_options(
        {
            "num-sorted-run.compaction-trigger": TRIGGER,
            "snapshot.num-retained.min": 2,
            "snapshot.num-retained.max": RETAINED,
            "manifest.merge-min-count": 5,
        }
    )

    def run_for(checkpoints):
        with writing(workload):
            run = pipeline.follow()
            run.wait_for_checkpoints(checkpoints)
            run.stop()
        workload.write(5)
        pipeline.catch_up()

    return run_for


@pytest.mark.parametrize(
    "buckets", [{"bucket": 2}, {"dynamic-bucket.target-row-num": 100}], ids=["fixed", "dynamic"]
)
def test_the_number_of_files_stays_bounded(db, pipeline, churn, buckets):
    pipeline.set_table_options(buckets)
    pipeline.keep_changelog()
    churn(40)

    table = pipeline.table()
    table.assert_every_reader_sees(db.rows("items"))
    snapshots = table.snapshot_ids()
    assert snapshots == list(range(snapshots[-1] - RETAINED + 1, snapshots[-1] + 1))
    assert len(table.live_files()) <= 2 * TRIGGER
    in_use = {file["path"] for snapshot in snapshots for file in table.live_files(snapshot)}
    assert table.data_files_on_disk() == in_use
    assert len(list(table.path.glob("bucket-*/changelog-*"))) <= 2 * RETAINED
    assert len(list(table.path.glob("index/*"))) <= 2 * RETAINED
    assert len(list(table.path.glob("manifest/*"))) <= 8 * RETAINED
    assert len(list(pipeline.state.glob("record-*"))) <= 40


def test_deleted_rows_stay_deleted_through_partial_compactions(db, pipeline):
    # One large old run, so that the small new ones are merged without it.
    db.create_items(rows=10_000)
    pipeline.set_table_options({"bucket": 1, "num-sorted-run.compaction-trigger": TRIGGER})
    pipeline.catch_up()
    for remainder in range(6):
        db.execute(f"DELETE FROM items WHERE id % 1000 = {remainder}")
        pipeline.catch_up()

    assert "COMPACT" in {snapshot["commitKind"] for snapshot in pipeline.table().snapshots()}
    pipeline.table().assert_every_reader_sees(db.rows("items"))


def test_snapshots_expire_by_age_down_to_the_minimum(pipeline, churn):
    pipeline.set_table_options({"snapshot.num-retained.max": 1000, "snapshot.time-retained": "1ms"})
    churn(8)
    assert len(pipeline.table().snapshot_ids()) == 2
    pipeline.assert_in_sync()


def test_a_tag_keeps_its_files(db, pipeline, churn):
    table = pipeline.table()
    churn(2)
    tagged, rows = table.snapshot_ids()[-1], db.rows("items")
    table.java("tag", name="audit", snapshot=tagged)

    churn(15)

    assert tagged < table.snapshot_ids()[0]
    assert_same_rows(table.rows(tag="audit"), rows)
    pipeline.assert_in_sync()


def test_a_consumer_holds_expiry_back_until_it_moves_on(db, pipeline, churn):
    table = pipeline.table()
    churn(2)
    held, rows = table.snapshot_ids()[-1], db.rows("items")
    table.java("consumer", name="report", snapshot=held)

    churn(10)
    assert table.snapshot_ids()[0] == held
    assert_same_rows(table.rows(snapshot=held), rows)

    table.java("consumer", name="report", snapshot=table.snapshot_ids()[-1] + 1)
    churn(RETAINED)
    assert table.snapshot_ids()[0] > held + 10


def test_compaction_that_a_crash_cut_short_is_done_without_a_new_change(db, pipeline):
    db.create_items()
    pipeline.set_table_options({"num-sorted-run.compaction-trigger": 2})
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 0")
    db.add_items(range(10, 1000))
    assert pipeline.attempt(env={"INLET_CRASH_AT": "before-compaction-commit"}).code < 0
    assert len(pipeline.table().live_files()) == 2

    assert pipeline.catch_up().applied == 0
    assert len(pipeline.table().live_files()) == 1
    pipeline.assert_in_sync()
