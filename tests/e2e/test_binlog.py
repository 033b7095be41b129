"""The shapes that transactions take in the binlog."""

import signal
from contextlib import suppress

import pytest

from support.values import assert_same_rows, replay
from support.workload import Workload

LARGE = 30_000


@pytest.fixture
def followed(db, pipeline):
    """A table `items` that has been copied."""
    db.create_items()
    pipeline.keep_changelog()
    pipeline.catch_up()
    return pipeline.table()


@pytest.mark.both_servers
def test_checkpoints_cut_a_large_transaction(db, pipeline, link, followed):
    with db.transaction():
        db.add_wide_items(range(10, 10 + LARGE))
        db.execute("UPDATE items SET stock = 0 WHERE id % 100 = 0")
    link.bytes_per_second = 800_000
    for ending in ("kill", "stop"):
        run = pipeline.start()
        run.wait_for_checkpoints()
        getattr(run, ending)()
    assert 3 < len(followed.rows()) < LARGE
    link.bytes_per_second = None

    assert 0 < pipeline.catch_up().applied < LARGE
    assert_same_rows(replay(followed.changelog(), ["id"]), db.rows("items"))


@pytest.mark.all_servers
def test_compressed_transactions_are_read(db, pipeline):
    workload = Workload.on_new_table(db, "items", keys=100)
    pipeline.keep_changelog()
    pipeline.catch_up()
    start = db.position()
    with db.compressing():
        workload.write(15)
    workload.write(15)
    with db.compressing():
        db.create_items("parts", rows=500)
        db.execute("UPDATE parts SET stock = 0", "DELETE FROM parts WHERE id > 100")
        workload.write(15)
    assert any("compressed" in kind or "payload" in kind for kind, _ in db.events_since(start))

    pipeline.catch_up()
    workload.assert_delivered(pipeline.table().changelog())
    pipeline.assert_in_sync("parts")


def test_a_crash_inside_a_compressed_transaction_doubles_nothing(db, pipeline, followed):
    with db.compressing():
        db.add_wide_items(range(10, 10 + LARGE))
    crashed = pipeline.attempt(
        "-D", "execution.checkpointing.interval=10ms", env={"INLET_CRASH_AT": "after-snapshot"}
    )
    assert crashed.code == -signal.SIGABRT
    pipeline.catch_up()
    assert_same_rows(replay(followed.changelog(), ["id"]), db.rows("items"))


@pytest.mark.both_servers
@pytest.mark.full_matrix
def test_the_binlog_rotates_while_running_and_while_stopped(db, pipeline):
    def write_and_rotate():
        for _ in range(3):
            workload.write(10)
            db.execute("FLUSH BINARY LOGS")

    workload = Workload.on_new_table(db, "items", keys=100)
    pipeline.keep_changelog()
    run = pipeline.follow()
    write_and_rotate()
    pipeline.wait_in_sync()
    run.stop()
    write_and_rotate()
    pipeline.catch_up()
    workload.assert_delivered(pipeline.table().changelog())


@pytest.mark.all_servers
@pytest.mark.full_matrix
def test_the_position_moves_on_while_the_tables_are_quiet(db, pipeline):
    db.create_items()
    db.create_items("other")
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.catch_up()
    db.add_items([4], "other")
    db.execute("FLUSH BINARY LOGS")
    db.add_items([5], "other")
    pipeline.catch_up()
    db.purge_binlogs()
    db.add_items([4])

    assert pipeline.catch_up().applied == 1
    pipeline.assert_in_sync()


@pytest.mark.both_servers
@pytest.mark.parametrize("others_write", [True, False], ids=["others write", "nobody writes"])
def test_a_quiet_run_stores_its_position_without_being_stopped(db, pipeline, others_write):
    def is_stored(text):
        with suppress(FileNotFoundError):
            return any(text in record.read_bytes() for record in pipeline.state.glob("record-*"))

    db.create_items()
    db.create_items("other")
    pipeline.source["tables"] = f"{db.name}.items"
    run = pipeline.follow()
    pipeline.wait_in_sync()
    snapshots = pipeline.table().snapshot_ids()
    if others_write:
        db.add_items([4], "other")
    db.execute("FLUSH BINARY LOGS")
    newest = db.position()[0]
    run.wait_until(lambda: is_stored(newest.encode()), f"a checkpoint in {newest}")
    run.kill()
    assert pipeline.table().snapshot_ids() == snapshots
    db.purge_binlogs()
    db.add_items([4])

    assert pipeline.catch_up().applied == 1
    pipeline.assert_in_sync()


def test_rolled_back_work_never_arrives(db, pipeline, followed):
    db.execute("BEGIN", "DELETE FROM items", "ROLLBACK")
    with db.transaction():
        db.add_items([4])
        db.execute("SAVEPOINT half", "DELETE FROM items", "ROLLBACK TO half")
        db.add_items([5])

    assert pipeline.catch_up().applied == 2
    pipeline.assert_in_sync()


def test_one_statement_may_change_several_tables(db, pipeline):
    db.create_items("items")
    db.create_items("parts")
    pipeline.catch_up()
    # The statement's text is logged before its rows.
    annotate = "annotate_row" if db.server.is_mariadb else "rows_query_log"
    with db.setting(f"binlog_{annotate}_events", True):
        db.execute("UPDATE items JOIN parts USING (id) SET items.stock = 1, parts.stock = 2")
        db.execute("REPLACE INTO items VALUES (1, 'replaced', 3)")
    pipeline.catch_up()
    pipeline.assert_in_sync("items", "parts")


@pytest.mark.all_servers
def test_checksums_are_turned_off_and_on_again(db, pipeline):
    workload = Workload.on_new_table(db, "items", keys=100)
    pipeline.keep_changelog()
    run = pipeline.follow()
    with db.setting("binlog_checksum", "NONE", "GLOBAL"):
        workload.write(10)
        pipeline.wait_in_sync()
        run.stop()
        with db.compressing():
            workload.write(10)
        pipeline.catch_up()
        workload.write(10)
    workload.write(10)
    pipeline.catch_up()
    workload.assert_delivered(pipeline.table().changelog())


def test_an_event_that_is_damaged_on_its_way_is_never_delivered(db, pipeline, link, followed):
    db.execute("INSERT INTO items VALUES (4, 'damage this', 0)")
    pipeline.source["jdbc.properties.sslMode"] = "DISABLED"
    link.damage(b"damage this")

    run = pipeline.start("--until-caught-up")
    run.wait_for_log("checksum")
    link.damage(None)
    run.wait()
    pipeline.catch_up()
    assert_same_rows(replay(followed.changelog(), ["id"]), db.rows("items"))


def test_a_row_may_be_larger_than_a_packet(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, body LONGBLOB, after_body INT)")
    db.execute("INSERT INTO items VALUES (1, REPEAT('ab', 4500000), 0)")
    pipeline.catch_up()
    # Two images of 9 MB make one event, and a packet holds 16 MB.
    db.execute("UPDATE items SET after_body = 1")
    db.execute("INSERT INTO items VALUES (2, 'small', 2)")

    assert pipeline.catch_up().applied == 2
    assert pipeline.table().rows() == db.rows("items")
