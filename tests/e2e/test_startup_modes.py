"""Where a pipeline without state begins."""

import time

import pytest

from support.waiting import wait_until

OFFSET = "scan.startup.specific-offset"


def rows_from(db, first_id):
    return [row for row in db.rows("items") if row["id"] >= first_id]


def next_second():
    """Waits for the clock's next whole second, which is all that some events record."""
    second = int(time.time()) + 1
    wait_until(lambda: time.time() > second + 0.02, "the next second")
    return second * 1000


def start_at_time(pipeline, millis):
    pipeline.source["scan.startup.mode"] = "timestamp"
    pipeline.source["scan.startup.timestamp-millis"] = millis


@pytest.mark.all_servers
@pytest.mark.parametrize("kind", ["file", "gtid"])
@pytest.mark.full_matrix
def test_specific_offset_takes_what_follows_it(server, db, pipeline, kind):
    if kind == "gtid" and server.version in ("5.7", "8.0"):
        pytest.skip("this server has no GTIDs")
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


@pytest.mark.only_on("8.4", "9")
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


@pytest.mark.all_servers
def test_latest_offset_remembers_where_it_began(db, pipeline):
    db.create_items()
    pipeline.source["scan.startup.mode"] = "latest-offset"
    assert pipeline.catch_up().copied == 0
    db.add_items([4])
    pipeline.catch_up()
    pipeline.table().assert_holds(rows_from(db, 4))


@pytest.mark.all_servers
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

    pipeline.catch_up()
    table = pipeline.table()
    assert table.versions_since(1) == [db.rows("items")]


def test_an_offset_inside_a_statement_can_be_corrected(db, pipeline):
    db.create_items(rows=0)
    file, offset, _ = db.position()
    db.add_items([1])
    events = db.query(f"SHOW BINLOG EVENTS IN '{file}' FROM {offset}")
    pipeline.source["scan.startup.mode"] = "specific-offset"
    pipeline.source["scan.startup.specific-offset.file"] = file
    pipeline.source["scan.startup.specific-offset.pos"] = next(
        event[1] for event in events if event[2].startswith("Write_rows")
    )
    pipeline.attempt().failed(1, "beginning of a transaction")

    pipeline.source["scan.startup.specific-offset.pos"] = offset
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.all_servers
def test_timestamp_takes_what_was_committed_from_then_on(db, pipeline):
    db.create_items()
    db.execute("FLUSH BINARY LOGS")
    db.add_items([4])
    start_at_time(pipeline, next_second())
    db.add_items([5])
    db.execute("FLUSH BINARY LOGS")
    db.add_items([6])

    first = pipeline.catch_up()
    db.add_items([7])
    second = pipeline.catch_up()

    assert (first.copied, first.applied, second.applied) == (0, 2, 1)
    pipeline.table().assert_holds(rows_from(db, 5))


def test_timestamp_takes_the_whole_of_a_transaction_that_was_open_then(db, pipeline):
    db.create_items()
    with db.transaction():
        db.add_items([4])
        start_at_time(pipeline, next_second())
        db.add_items([5])
    pipeline.catch_up()
    pipeline.table().assert_holds(rows_from(db, 4))


def test_timestamp_passes_over_earlier_schema_changes_and_refusals(db, pipeline):
    db.create_items()
    with db.setting("binlog_row_image", "MINIMAL"):
        db.execute("UPDATE items SET stock = 0")
    db.execute("ALTER TABLE items DROP name")
    start_at_time(pipeline, next_second())
    db.execute("INSERT INTO items VALUES (4, 40)")
    pipeline.catch_up()
    pipeline.table().assert_holds(rows_from(db, 4))


def test_a_time_after_the_last_event_starts_at_the_end(db, pipeline):
    db.create_items()
    start_at_time(pipeline, next_second())
    assert pipeline.catch_up().applied == 0
    db.add_items([4])
    pipeline.catch_up()
    pipeline.table().assert_holds(rows_from(db, 4))


def test_a_time_before_the_oldest_binlog_is_refused(db, pipeline):
    db.create_items()
    db.execute("FLUSH BINARY LOGS")
    db.purge_binlogs()
    db.add_items([4])
    start_at_time(pipeline, 1_000_000_000_000)

    pipeline.attempt().failed(1, "oldest", "earliest-offset")
    del pipeline.source["scan.startup.timestamp-millis"]
    pipeline.source["scan.startup.mode"] = "earliest-offset"
    pipeline.catch_up()
    pipeline.table().assert_holds(rows_from(db, 4))


@pytest.mark.parametrize(
    ("mode", "options", "named"),
    [
        ("timestamp", {}, "timestamp-millis"),
        ("timestamp", {"scan.startup.timestamp-millis": "noon"}, "timestamp-millis"),
        ("specific-offset", {}, OFFSET),
        ("specific-offset", {f"{OFFSET}.gtid-set": "no set"}, "gtid-set"),
        *(
            ("specific-offset", {f"{OFFSET}.file": "b.1", f"{OFFSET}.pos": 4, key: "some"}, key)
            for key in (f"{OFFSET}.skip-events", f"{OFFSET}.skip-rows")
        ),
    ],
)
def test_a_start_that_is_badly_given_names_its_option(pipeline, mode, options, named):
    pipeline.source.update({"scan.startup.mode": mode, **options})
    pipeline.attempt().failed(2, named)


def test_skipping_no_events_and_no_rows_is_accepted(db, pipeline):
    db.create_items()
    file, offset, _ = db.position()
    db.add_items([4])
    given = {"file": file, "pos": offset, "skip-events": 0, "skip-rows": 0}
    pipeline.source["scan.startup.mode"] = "specific-offset"
    pipeline.source.update({f"{OFFSET}.{key}": value for key, value in given.items()})
    pipeline.catch_up()
    pipeline.table().assert_holds(rows_from(db, 4))


@pytest.mark.only_on("8.0", "5.7")
def test_a_gtid_set_needs_a_server_with_gtids(db, pipeline):
    db.create_items()
    pipeline.source["scan.startup.mode"] = "specific-offset"
    pipeline.source[f"{OFFSET}.gtid-set"] = "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5"
    result = pipeline.attempt()
    assert result.code != 0
    result.failed(result.code, "gtid_mode")
