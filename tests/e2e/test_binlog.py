"""The shapes that transactions take in the binlog."""

import signal

import pytest

from support.values import assert_same_rows, replay
from support.workload import Workload

LARGE = 20_000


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
        db.add_items(range(10, 10 + LARGE))
        db.execute("UPDATE items SET stock = 0 WHERE id % 100 = 0")
    link.bytes_per_second = 60_000
    for ending in ("kill", "stop"):
        run = pipeline.start()
        run.wait_for_checkpoints(2)
        getattr(run, ending)()
    assert 3 < len(followed.rows()) < LARGE
    link.bytes_per_second = None

    assert 0 < pipeline.catch_up().applied < LARGE
    assert_same_rows(replay(followed.changelog(), ["id"]), db.rows("items"))


@pytest.mark.both_servers
def test_compressed_transactions_are_read(db, pipeline):
    workload = Workload.on_new_table(db, "items", keys=100)
    pipeline.keep_changelog()
    pipeline.catch_up()
    for compressed in (True, False, True):
        with db.setting("binlog_transaction_compression", compressed):
            workload.write(15)
    pipeline.catch_up()
    workload.assert_delivered(pipeline.table().changelog())


def test_a_crash_inside_a_compressed_transaction_doubles_nothing(db, pipeline, followed):
    with db.setting("binlog_transaction_compression", True):
        db.add_items(range(10, 10 + LARGE))
    crashed = pipeline.attempt(
        "-D", "execution.checkpointing.interval=10ms", env={"INLET_CRASH_AT": "after-snapshot"}
    )
    assert crashed.code == -signal.SIGABRT
    pipeline.catch_up()
    assert_same_rows(replay(followed.changelog(), ["id"]), db.rows("items"))


@pytest.mark.both_servers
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


@pytest.mark.both_servers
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
    with db.setting("binlog_rows_query_log_events", True):
        db.execute("UPDATE items JOIN parts USING (id) SET items.stock = 1, parts.stock = 2")
        db.execute("REPLACE INTO items VALUES (1, 'replaced', 3)")
    pipeline.catch_up()
    pipeline.assert_in_sync("items", "parts")


@pytest.mark.parametrize(
    ("variable", "value"), [("binlog_format", "STATEMENT"), ("binlog_row_image", "MINIMAL")]
)
def test_a_write_without_whole_rows_stops_the_run(db, pipeline, followed, variable, value):
    db.add_items([4])
    before = db.rows("items")
    with db.setting(variable, value):
        db.execute("UPDATE items SET stock = 0 WHERE id = 1")
    db.add_items([5])

    for _ in range(2):
        pipeline.attempt().failed(1, variable)
        followed.assert_holds(before)


def test_a_partial_json_update_is_never_skipped(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, doc JSON)")
    db.execute("INSERT INTO items VALUES (1, JSON_OBJECT('a', 1, 'padding', REPEAT('x', 200)))")
    pipeline.catch_up()
    before = db.rows("items")
    with db.setting("binlog_row_value_options", "PARTIAL_JSON"):
        db.execute("UPDATE items SET doc = JSON_SET(doc, '$.a', 2)")

    pipeline.attempt().failed(1, "binlog_row_value_options")
    pipeline.table().assert_holds(before)


def test_an_xa_transaction_stops_the_run_before_its_rows(db, pipeline, followed):
    before = db.rows("items")
    db.execute("XA START 'x'", "DELETE FROM items", "XA END 'x'", "XA PREPARE 'x'")
    db.execute("XA ROLLBACK 'x'")

    pipeline.attempt().failed(1, "XA")
    followed.assert_holds(before)
