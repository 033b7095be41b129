"""Where a pipeline without state begins."""

import pytest

OFFSET = "scan.startup.specific-offset"


def rows_from(db, first_id):
    return [row for row in db.rows("items") if row["id"] >= first_id]


@pytest.mark.parametrize(
    ("server", "kind"), [("8.0", "file"), ("8.4", "file"), ("8.4", "gtid")], indirect=["server"]
)
def test_specific_offset_takes_what_follows_it(db, pipeline, kind):
    db.create_items()
    file, offset, gtids = db.position()
    db.add_items([4, 5])
    pipeline.source["scan.startup.mode"] = "specific-offset"
    if kind == "file":
        pipeline.source.update({f"{OFFSET}.file": file, f"{OFFSET}.pos": offset})
    else:
        pipeline.source[f"{OFFSET}.gtid-set"] = gtids

    first = pipeline.catch_up()
    db.add_items([6])
    # From now on the state decides, not the option.
    second = pipeline.catch_up()

    assert (first.copied, first.applied, second.applied) == (0, 2, 1)
    pipeline.table().assert_holds(rows_from(db, 4))


def test_a_gtid_set_with_a_gap_has_the_gap_read(db, pipeline):
    db.create_items(rows=0)
    for number in (1, 2, 3):
        db.add_items([number])
    uuid, interval = db.position()[2].split(":")
    last = int(interval.split("-")[1])
    pipeline.source["scan.startup.mode"] = "specific-offset"
    pipeline.source[f"{OFFSET}.gtid-set"] = f"{uuid}:1-{last - 3}:{last - 1}"

    pipeline.catch_up()

    pipeline.table().assert_holds([row for row in db.rows("items") if row["id"] != 2])


@pytest.mark.both_servers
def test_latest_offset_remembers_where_it_began(db, pipeline):
    db.create_items()
    pipeline.source["scan.startup.mode"] = "latest-offset"
    assert pipeline.catch_up().copied == 0
    db.add_items([4])
    pipeline.catch_up()
    pipeline.table().assert_holds(rows_from(db, 4))


@pytest.mark.both_servers
def test_earliest_offset_takes_all_that_the_server_still_has(db, pipeline):
    db.create_items()
    db.execute("FLUSH BINARY LOGS")
    db.purge_binlogs()
    db.add_items([4, 5])
    pipeline.source["scan.startup.mode"] = "earliest-offset"
    pipeline.catch_up()
    pipeline.table().assert_holds(rows_from(db, 4))


def test_snapshot_mode_copies_and_ends_by_itself(db, pipeline):
    db.create_items(rows=40)
    pipeline.source["scan.startup.mode"] = "snapshot"
    assert pipeline.start().wait().succeeded().copied == 40
    pipeline.assert_in_sync()


def test_rows_from_before_a_schema_change_are_not_committed_with_todays_labels(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, size ENUM('small', 'large'))")
    file, offset, _ = db.position()
    db.execute(
        "INSERT INTO items VALUES (1, 'small')",
        "ALTER TABLE items MODIFY size ENUM('large', 'small')",
    )
    pipeline.settings["execution.checkpointing.interval"] = "1h"
    pipeline.source["scan.startup.mode"] = "specific-offset"
    pipeline.source["scan.startup.specific-offset.file"] = file
    pipeline.source["scan.startup.specific-offset.pos"] = offset

    pipeline.attempt().failed(1, "items", "may be wrong")
    assert pipeline.table().snapshot_ids() == []


def test_an_offset_inside_a_statement_can_be_corrected(db, pipeline):
    db.create_items(rows=0)
    file, offset, _ = db.position()
    db.add_items([1])
    events = db.query(f"SHOW BINLOG EVENTS IN '{file}' FROM {offset}")
    pipeline.source["scan.startup.mode"] = "specific-offset"
    pipeline.source["scan.startup.specific-offset.file"] = file
    pipeline.source["scan.startup.specific-offset.pos"] = next(
        event[1] for event in events if event[2] == "Write_rows"
    )
    pipeline.attempt().failed(1, "beginning of a transaction")

    pipeline.source["scan.startup.specific-offset.pos"] = offset
    pipeline.catch_up()
    pipeline.assert_in_sync()
