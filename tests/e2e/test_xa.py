"""An XA transaction's rows are logged when it's prepared, and count when it's committed."""

import signal
from contextlib import closing

import pytest

from support.database import Database
from support.mysql import GTID_FLAGS
from support.values import assert_same_rows, replay

UPDATE = "UPDATE items SET stock = stock + 1 WHERE id = {}"


@pytest.fixture(autouse=True)
def items(db, pipeline):
    db.create_items()
    pipeline.keep_changelog()


def assert_delivered_once(db, pipeline):
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


@pytest.mark.all_servers
def test_rows_arrive_at_the_commit_and_never_after_a_rollback(db, pipeline, xa):
    run = pipeline.follow()
    xa.prepare("'kept'", UPDATE.format(1), "INSERT INTO items VALUES (10, 'kept', 0)")
    xa.prepare("'undone'", "DELETE FROM items WHERE id = 2")
    db.add_items([4])
    pipeline.wait_in_sync()

    xa.roll_back("'undone'")
    xa.commit("'kept'")
    pipeline.wait_in_sync()
    db.execute("XA START 'one'", UPDATE.format(1), "XA END 'one'", "XA COMMIT 'one' ONE PHASE")
    db.execute("XA START 'early'", "DELETE FROM items", "XA END 'early'", "XA ROLLBACK 'early'")
    pipeline.wait_in_sync()

    assert run.stop().applied == 4
    assert_delivered_once(db, pipeline)


@pytest.mark.all_servers
@pytest.mark.full_matrix
def test_a_prepared_transaction_waits_through_our_restarts(db, pipeline, xa):
    run = pipeline.follow()
    xa.prepare("'kept'", UPDATE.format(1))
    db.add_items([4])
    xa.prepare("'undone'", "INSERT INTO items VALUES (10, 'undone', 0)")
    db.execute(UPDATE.format(4), "FLUSH BINARY LOGS")
    pipeline.wait_in_sync()
    run.kill()
    assert pipeline.catch_up().applied == 0

    xa.roll_back("'undone'")
    assert pipeline.catch_up().applied == 0
    xa.commit("'kept'")
    db.execute(UPDATE.format(1))
    assert pipeline.catch_up().applied == 2
    assert_delivered_once(db, pipeline)

    # Nothing holds the position back any more.
    db.purge_binlogs()
    assert pipeline.catch_up().applied == 0


@pytest.mark.all_servers
def test_a_transaction_that_was_prepared_before_the_first_run(db, pipeline, xa):
    xa.prepare("'kept'", "INSERT INTO items VALUES (10, 'an earlier use of the id', 0)")
    xa.roll_back("'kept'")
    xa.prepare("'kept'", UPDATE.format(1))
    db.execute("FLUSH BINARY LOGS")
    xa.prepare("'undone'", "DELETE FROM items WHERE id = 2")
    db.add_items([4])
    assert pipeline.catch_up().copied == 4
    pipeline.assert_in_sync()

    xa.commit("'kept'")
    xa.roll_back("'undone'")
    assert pipeline.catch_up().applied == 1
    assert_delivered_once(db, pipeline)


def test_a_start_between_the_two_phases_takes_the_transaction(db, pipeline, xa):
    xa.prepare("'x'", "INSERT INTO items VALUES (4, 'prepared', 0)")
    file, offset, _ = db.position()
    xa.commit("'x'")
    pipeline.source["scan.startup.mode"] = "specific-offset"
    pipeline.source["scan.startup.specific-offset.file"] = file
    pipeline.source["scan.startup.specific-offset.pos"] = offset

    pipeline.catch_up()
    pipeline.table().assert_holds(db.rows("items")[3:])


def test_transactions_are_decided_during_the_copy(db, pipeline, link, xa):
    db.add_items(range(4, 4001))
    pipeline.set_chunk_size(200)
    # A scan would wait for the other transaction's rows on MariaDB 11.8.
    ids = ", ".join(f"{hundreds} + {{0}}" for hundreds in range(0, 4000, 100))
    spread = f"UPDATE items SET stock = stock + 1 WHERE id IN ({ids})"
    xa.prepare("'0'", spread.format(0))
    link.bytes_per_second = 100_000
    run = pipeline.start()
    for number in range(1, 9):
        run.wait_until(lambda before=link.received: link.received > before + 8000, "more rows")
        xa.prepare(f"'{number}'", spread.format(number))
        (xa.roll_back if number % 4 == 0 else xa.commit)(f"'{number - 1}'")
    link.bytes_per_second = None
    pipeline.wait_in_sync()
    xa.commit("'8'")

    pipeline.wait_in_sync()
    run.stop()
    assert_delivered_once(db, pipeline)


@pytest.mark.all_servers
def test_ids_are_told_apart_by_all_their_parts_and_may_be_used_again(db, pipeline, xa):
    xids = ["'ab'", "'a', 'b'", "'a', 'c', 7", "'AB'", "x'00ff27', x'5c00'", f"'{'x' * 64}', 'y'"]
    db.add_items(range(4, 10))
    pipeline.catch_up()
    for turn in range(2):
        for number, xid in enumerate(xids):
            xa.prepare(xid, UPDATE.format(number + 1))
        for number, xid in reversed(list(enumerate(xids))):
            (xa.commit if number % 2 == turn else xa.roll_back)(xid)

    assert pipeline.catch_up().applied == len(xids)
    assert_delivered_once(db, pipeline)


@pytest.mark.all_servers
def test_a_transaction_may_be_compressed_and_span_tables_and_savepoints(db, pipeline, xa):
    db.create_items("parts")
    db.create_items("other")
    db.execute("CREATE TABLE journal (id INT PRIMARY KEY) ENGINE = MyISAM")
    pipeline.source["tables"] = f"{db.name}.items, {db.name}.parts"
    pipeline.catch_up()
    with db.compressing():
        db.execute("XA START 'x'", "INSERT INTO journal VALUES (1)", UPDATE.format(1))
        db.execute("SAVEPOINT half", "DELETE FROM items", "ROLLBACK TO half")
        db.execute("DELETE FROM other", "UPDATE parts SET stock = 0")
        db.execute("XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'")
    xa.prepare("'y'", UPDATE.format(2))
    # Tables get new ids in the binlog, and one gets a new shape.
    db.execute("ALTER TABLE parts ADD note INT", "FLUSH TABLES", "UPDATE parts SET note = 1")
    xa.commit("'y'")

    pipeline.catch_up()
    assert_delivered_once(db, pipeline)
    pipeline.assert_in_sync("parts")


def test_cuts_and_crashes_in_a_large_transaction_double_nothing(db, pipeline, link, xa):
    db.add_wide_items(range(4, 10_001))
    pipeline.catch_up()
    xa.prepare("'large'", "UPDATE items SET stock = stock + 1")
    link.cut_after(2_000_000)
    assert pipeline.catch_up().applied == 0
    xa.commit("'large'")
    link.cut_after(2_000_000)
    for point in ("after-flush", "after-checkpoint-stored"):
        crashed = pipeline.attempt(
            "-D", "execution.checkpointing.interval=10ms", env={"INLET_CRASH_AT": point}
        )
        assert crashed.code == -signal.SIGABRT

    pipeline.catch_up()
    assert_delivered_once(db, pipeline)


def test_a_commit_whose_rows_were_purged_is_not_passed_in_silence(db, pipeline, xa):
    pipeline.settings["schema.change.backfill"] = False
    xa.prepare("'old'", UPDATE.format(1))
    db.execute("FLUSH BINARY LOGS")
    db.purge_binlogs()
    pipeline.catch_up()
    xa.commit("'old'")

    said = pipeline.attempt().stderr
    assert "XA" in said
    assert "inlet resnapshot" in said


def test_the_binlog_of_a_transaction_that_is_not_ours_may_be_purged(db, pipeline, xa):
    db.create_items("other")
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.catch_up()
    xa.prepare("'theirs'", "DELETE FROM other")
    db.execute("FLUSH BINARY LOGS")
    pipeline.catch_up()
    db.purge_binlogs()
    xa.commit("'theirs'")
    db.add_items([4])

    assert "XA" not in pipeline.catch_up().stderr
    assert_delivered_once(db, pipeline)


@pytest.mark.own_server(*GTID_FLAGS, "--innodb-flush-log-at-trx-commit=1")
def test_a_prepared_transaction_waits_through_the_servers_crash(server, db, pipeline, xa):
    run = pipeline.follow()
    xa.prepare("'x'", UPDATE.format(1))
    # MySQL 5.7 makes the prepare durable only with the next flush of its redo log.
    db.execute("FLUSH ENGINE LOGS")
    server.crash()
    server.start()

    with closing(Database(server, db.name)) as xa.database:
        xa.commit("'x'")
        pipeline.wait_for_rows("items", xa.database.rows("items"))
        run.stop()
        assert_delivered_once(xa.database, pipeline)


def test_a_transaction_too_large_for_the_state_waits_through_a_restart(db, pipeline, xa):
    db.execute("CREATE TABLE files (id INT PRIMARY KEY, body LONGBLOB)")
    pipeline.add_transform("files", {"projection": "id"})
    pipeline.catch_up()
    xa.prepare("'x'", *(f"INSERT INTO files VALUES ({n}, REPEAT('x', 1e6))" for n in range(20)))
    db.execute("FLUSH BINARY LOGS")
    assert pipeline.catch_up().applied == 0
    xa.commit("'x'")

    assert pipeline.catch_up().applied == 20
    pipeline.table("files").assert_holds([{"id": number} for number in range(20)])


def test_a_table_joins_the_pattern_between_the_two_phases(db, pipeline, xa):
    db.create_items("parts")
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.catch_up()
    xa.prepare("'x'", UPDATE.format(1), "UPDATE parts SET stock = 0")
    pipeline.catch_up()
    pipeline.source["tables"] += f", {db.name}.parts"
    assert pipeline.catch_up().copied == 3
    xa.commit("'x'")

    pipeline.catch_up()
    pipeline.assert_in_sync("items", "parts")


def test_a_keyless_table_is_copied_between_the_two_phases(db, pipeline, xa):
    db.execute("CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1)")
    xa.prepare("'x'", "INSERT INTO visits VALUES (1), (2)")
    del pipeline.sink["table.properties.changelog-producer"]
    pipeline.catch_up()
    xa.commit("'x'")

    pipeline.catch_up()
    pipeline.assert_in_sync("visits")
