"""A table without a key goes to an append table, where a row that came twice would show."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.database import Database
from support.resnapshot import back_in_step, resnapshot
from support.values import assert_same_rows, replay
from support.waiting import wait_until
from support.workload import Appender, Workload, writing


@pytest.fixture
def twins(db):
    db.execute("CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1), (1)")


def assert_appended_once(table, rows):
    """For batch readers, and for a streaming one that was there from the start."""
    table.assert_holds(rows)
    assert_same_rows([row for _, row in table.changelog()], rows, "a streaming reader")


def test_equal_rows_are_all_kept(db, pipeline, twins):
    assert pipeline.catch_up().copied == 2
    db.execute("INSERT INTO visits VALUES (1), (NULL)", "CREATE TABLE later SELECT * FROM visits")
    pipeline.catch_up()

    for name in ("visits", "later"):
        assert pipeline.table(name).schema()["primaryKeys"] == []
        pipeline.table(name).assert_every_reader_sees(db.rows("visits"))


def test_updates_and_deletes_may_be_skipped(db, pipeline, twins):
    pipeline.source["debezium.skipped.operations"] = "u,d"
    pipeline.catch_up()
    db.execute("DELETE FROM visits LIMIT 1", "UPDATE visits SET page = 2")
    db.insert("visits", [(3,)])
    pipeline.catch_up()
    pipeline.table("visits").assert_holds([{"page": 1}, {"page": 1}, {"page": 3}])


def test_one_table_may_ignore_its_deletes(db, pipeline, twins):
    db.create_items()
    pipeline.add_transform("visits", {"table-options": "ignore-delete=true"})
    pipeline.catch_up()
    db.execute("DELETE FROM visits", "DELETE FROM items WHERE id = 1")
    pipeline.catch_up()
    pipeline.table("visits").assert_holds([{"page": 1}] * 2)
    pipeline.assert_in_sync()


@pytest.mark.all_servers
def test_a_table_that_is_never_quiet_arrives_once(db, pipeline):
    appender = Appender(db, "visits", rows=3000)
    with writing(*[appender] * 4, pause=0):
        pipeline.catch_up()
    pipeline.catch_up()
    pipeline.assert_in_sync("visits")


def test_each_row_arrives_once_under_load(db, pipeline):
    appenders = [Appender(db, f"visits_{n}", rows=3000, seed=n) for n in range(3)]
    pipeline.set_chunk_size(50)

    with writing(*appenders):
        run = pipeline.follow()
        run.wait_for_checkpoints(2)
    pipeline.wait_in_sync(*(appender.table for appender in appenders))

    assert run.stop().applied > 0
    for appender in appenders:
        assert_appended_once(pipeline.table(appender.table), db.rows(appender.table))


def test_merged_shards_arrive_once_through_kills_stops_and_cuts(db, pipeline, link):
    appenders = [Appender(db, "visits_0", rows=50), Appender(db, "visits_1", rows=40_000, seed=1)]
    pipeline.add_route("visits_[01]", "visits")
    pipeline.set_chunk_size(200)

    with writing(*appenders):
        link.bytes_per_second = 400_000
        for ending in ("kill", "stop", "kill"):
            link.received = 0
            run = pipeline.start()
            run.wait_until(lambda: link.received > 300_000, "a part of the copy")
            getattr(run, ending)()
        link.bytes_per_second = None
        link.cut_after(200_000)
        pipeline.catch_up()
    pipeline.catch_up()

    assert_appended_once(pipeline.table("visits"), db.rows("visits_0") + db.rows("visits_1"))


@pytest.mark.parametrize(
    "point", ["after-flush", "after-checkpoint-stored", "before-snapshot", "after-snapshot"]
)
def test_a_crash_around_a_commit_doubles_nothing(db, pipeline, point):
    appender = Appender(db, "visits", rows=2000)
    pipeline.set_chunk_size(100)
    with writing(appender):
        for passes in (1, 2):
            pipeline.crash(f"{point}:{passes}")
    pipeline.catch_up()

    assert_appended_once(pipeline.table("visits"), db.rows("visits"))


@pytest.mark.both_servers
@pytest.mark.mysql_only
@pytest.mark.full_matrix
def test_a_row_that_is_logged_but_not_yet_committed_arrives_once(db, pipeline, twins):
    before = db.position()[:2]
    # The delay falls between the write to the binlog and the engine's commit.
    with (
        closing(Database(db.server, db.name)) as session,
        db.setting("sync_binlog", 1, "GLOBAL"),
        db.setting("binlog_group_commit_sync_delay", 1_000_000, "GLOBAL"),
        ThreadPoolExecutor(1) as pool,
    ):
        insert = pool.submit(session.insert, "visits", [(1,)])
        wait_until(lambda: db.position()[:2] != before, "the transaction in the binlog")
        pipeline.catch_up()
        insert.result()
    pipeline.catch_up()
    pipeline.table("visits").assert_holds([{"page": 1}] * 3)


def test_an_open_transaction_neither_blocks_the_copy_nor_shows_in_it(db, pipeline, twins):
    with db.transaction():
        db.insert("visits", [(1,)])
        assert pipeline.catch_up().copied == 2
    assert pipeline.catch_up().applied == 1
    pipeline.assert_in_sync("visits")


def test_a_prepared_xa_transaction_arrives_once_when_it_commits(db, pipeline, twins):
    db.create_items()
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.catch_up()
    name = f"'{db.name}'"
    with closing(Database(db.server, db.name)) as session:
        session.execute(f"XA START {name}", "INSERT INTO visits VALUES (1)", f"XA END {name}")
        session.execute(f"XA PREPARE {name}")
        try:
            pipeline.source["tables"] = rf"{db.name}.\.*"
            assert pipeline.catch_up().copied == 2
        finally:
            session.execute(f"XA COMMIT {name}")
    pipeline.catch_up()
    pipeline.assert_in_sync("visits")


def test_a_table_without_transactions_is_copied(db, pipeline):
    db.execute("CREATE TABLE visits (page INT) ENGINE MyISAM", "INSERT INTO visits VALUES (1), (1)")
    pipeline.catch_up()
    db.insert("visits", [(1,)])
    pipeline.catch_up()
    pipeline.assert_in_sync("visits")


def test_a_table_larger_than_the_memory_budget_is_complete(db, pipeline):
    appender = Appender(db, "visits", rows=6000)
    db.execute(
        "ALTER TABLE visits MODIFY visitor TEXT",
        "UPDATE visits SET visitor = REPEAT(HEX(page + 4096), 1024)",
    )
    pipeline.settings["memory.budget"] = "16mb"
    with writing(appender):
        pipeline.catch_up()
    pipeline.catch_up()
    pipeline.assert_in_sync("visits")


def test_with_a_key_from_the_transform_each_change_arrives_once(db, pipeline):
    db.execute("CREATE TABLE items (id INT, version INT, INDEX (id))")
    workload = Workload(db, "items", [(key,) for key in range(3000)])
    workload.fill()
    pipeline.add_transform("items", {"primary-keys": "id"})
    pipeline.keep_changelog()
    pipeline.set_chunk_size(50)
    pipeline.cap_copy(2000)

    with writing(workload):
        for _ in range(2):
            run = pipeline.start()
            run.wait_for_checkpoints(2)
            run.kill()
    pipeline.cap_copy(None)
    pipeline.catch_up()

    assert pipeline.table().schema()["primaryKeys"] == ["id"]
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


def test_a_log_that_is_rotated_keeps_its_old_rows_under_lenient(db, pipeline, twins):
    pipeline.settings["schema.change.behavior"] = "LENIENT"
    pipeline.source["tables"] = f"{db.name}.visits"
    pipeline.catch_up()
    db.execute(
        "CREATE TABLE fresh LIKE visits",
        "RENAME TABLE visits TO archived, fresh TO visits",
        "INSERT INTO visits VALUES (2)",
    )
    pipeline.catch_up()
    assert_appended_once(pipeline.table("visits"), db.rows("archived") + db.rows("visits"))


def test_a_key_that_comes_later_does_not_take_away_ignored_deletes(db, pipeline, twins):
    pipeline.source["debezium.skipped.operations"] = "u,d"
    pipeline.catch_up()
    db.execute("DELETE FROM visits LIMIT 1", "ALTER TABLE visits ADD PRIMARY KEY (page)")
    pipeline.attempt().failed(1, "visits is paused", "--overwrite")
    pipeline.table("visits").assert_holds([{"page": 1}] * 2)

    resnapshot(pipeline, "visits").failed(2, "--overwrite")
    resnapshot(pipeline, "visits", "--overwrite").succeeded()
    pipeline.catch_up()
    assert pipeline.table("visits").schema()["primaryKeys"] == ["page"]
    pipeline.assert_in_sync("visits")


def test_an_overwrite_may_be_asked_for_before_a_new_key_is_seen(db, pipeline):
    db.execute("CREATE TABLE items (id INT, stock INT)", "INSERT INTO items VALUES (1, 1), (2, 2)")
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 0", "ALTER TABLE items ADD PRIMARY KEY (id)")

    assert resnapshot(pipeline, "items", "--overwrite").code == 0
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id = 1")
    pipeline.catch_up()

    pipeline.assert_in_sync()


def test_a_pattern_may_include_a_table_whose_overwrite_was_asked_for(db, pipeline, twins):
    rule = {
        "projection": r"\*, __data_event_type__ AS op",
        "converter-after-transform": "SOFT_DELETE",
    }
    pipeline.add_transform("visits", rule)
    db.create_items("parts")
    pipeline.catch_up()

    assert resnapshot(pipeline, r"\.*").code == 2
    assert resnapshot(pipeline, "visits", "--overwrite").code == 0
    assert resnapshot(pipeline, r"\.*").code == 0

    log = pipeline.catch_up().stderr
    assert back_in_step(db, "visits") in log
    assert back_in_step(db, "parts") in log
