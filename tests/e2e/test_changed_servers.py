"""A binlog, a server or a start position that would give wrong rows is noticed."""

import time

import pytest

from support.mysql import GTID_FLAGS, HOST, PASSWORD, USER, MySqlServer
from support.outcomes import assert_selects, follow_fix
from support.waiting import wait_until

OFFSET = "scan.startup.specific-offset"


def start_at(pipeline, file, offset, **more):
    pipeline.source["scan.startup.mode"] = "specific-offset"
    keys = {"file": file, "pos": offset, **more}
    pipeline.source.update({f"{OFFSET}.{key.replace('_', '-')}": keys[key] for key in keys})


def reset_and_write(db, ids):
    # A binlog file's start is dated to the second.
    second = int(time.time())
    wait_until(lambda: time.time() > second + 1.02, "the next second")
    is_old = db.server.is_mariadb or db.server.version in ("5.7", "8.0")
    db.execute("RESET MASTER" if is_old else "RESET BINARY LOGS AND GTIDS")
    db.execute("DELETE FROM items WHERE id = 1")
    for number in ids:
        db.add_items([number])


@pytest.mark.parametrize(
    "ids",
    [
        pytest.param(range(10, 40), marks=pytest.mark.own_server(*GTID_FLAGS), id="gtids"),
        pytest.param(range(10, 40), marks=pytest.mark.own_server, id="files"),
        pytest.param([10], marks=pytest.mark.own_server(*GTID_FLAGS), id="shorter"),
    ],
)
def test_a_binlog_that_was_reset_loses_no_transaction(db, pipeline, ids):
    db.create_items()
    pipeline.catch_up()
    reset_and_write(db, ids)
    if (result := pipeline.attempt()).code:
        follow_fix(pipeline, result, "resnapshot")
    pipeline.assert_in_sync()

    db.add_items([99])
    assert pipeline.catch_up().copied == 0
    pipeline.assert_in_sync()


@pytest.mark.own_server(*GTID_FLAGS)
def test_nor_does_one_that_is_reset_while_it_is_read(db, pipeline):
    db.create_items()
    run = pipeline.follow()
    reset_and_write(db, range(10, 40))
    run.wait_until(lambda: run.has_ended or "back in step" in run.log, "a stop or a new copy")
    if run.has_ended:
        follow_fix(pipeline, run.wait(), "resnapshot")
    pipeline.assert_in_sync()


@pytest.mark.mysql_only
@pytest.mark.own_server(*GTID_FLAGS)
@pytest.mark.not_on("5.7")
def test_a_replica_that_logs_nothing_is_refused(server, db, pipeline, tmp_path):
    db.create_items()
    flags = ("--server-id=2", "--log-replica-updates=OFF", *GTID_FLAGS)
    with MySqlServer(server.version, tmp_path / "replica", flags) as replica:
        replica.sql(
            f"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '{HOST}', SOURCE_PORT = {server.port},"
            f" SOURCE_USER = '{USER}', SOURCE_PASSWORD = '{PASSWORD}', SOURCE_AUTO_POSITION = 1,"
            " GET_SOURCE_PUBLIC_KEY = 1; START REPLICA;"
            f" SELECT WAIT_FOR_EXECUTED_GTID_SET('{db.position()[2]}', 60)"
        )
        pipeline.source["port"] = replica.port
        pipeline.check().one("error", "log_replica_updates")
        result = pipeline.attempt()
        replica.crash()

    assert result.code
    assert "log_replica_updates" in result.stderr


@pytest.mark.parametrize(
    "clause", ["MODIFY b INT AFTER id", "RENAME COLUMN a TO b, RENAME COLUMN b TO a"]
)
def test_a_start_before_a_swap_of_columns_commits_no_swapped_row(db, pipeline, clause):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)")
    start_at(pipeline, *db.position()[:2])
    for number in range(50):
        db.insert("t", [(number, 1, 2)])
    db.execute(f"ALTER TABLE t {clause}")
    pipeline.settings["execution.checkpointing.interval"] = "1ms"
    if pipeline.attempt().code:
        assert pipeline.table("t").rows() == []
    else:
        assert_selects(pipeline, "t", "id a b")


@pytest.mark.mysql_only
@pytest.mark.parametrize(
    ("events", "rows", "first"), [(0, 0, 1), (2, 2, 3), (2, 3, 4), (4, 1, 5), (4, 2, 6)]
)
def test_a_start_in_the_middle_of_a_transaction(db, pipeline, events, rows, first):
    db.execute("CREATE TABLE visits (page INT)")
    file, offset, _ = db.position()
    with db.transaction():
        db.execute("INSERT INTO visits VALUES (1), (2), (3)", "INSERT INTO visits VALUES (4), (5)")
    db.execute("INSERT INTO visits VALUES (6), (7), (8)")
    # Flink CDC notes where BEGIN is, and counts it and each table map as events.
    logged = db.query("SHOW BINLOG EVENTS IN %s FROM %s", file, offset)
    begin = next(event[1] for event in logged if event[5] == "BEGIN")
    start_at(pipeline, file, begin, skip_events=events, skip_rows=rows)
    pipeline.catch_up()
    assert_selects(pipeline, "visits", "page", f"SELECT page FROM visits WHERE page >= {first}")


@pytest.mark.mysql_only
@pytest.mark.own_server
def test_a_chunk_that_another_server_answers_is_noticed(db, pipeline):
    """To the copy, a new server_id looks as a proxy's other server does."""
    db.create_items(rows=200)
    pipeline.set_chunk_size(10)
    pipeline.cap_copy(20)
    run = pipeline.start()
    run.wait_for_checkpoints()
    db.execute("SET GLOBAL server_id = 7")
    run.wait_until(lambda: "proxy" in run.log, "the copy to notice")
