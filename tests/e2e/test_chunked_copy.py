"""The copy takes no locks, delivers each change once, and resumes where it stopped."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.database import Database
from support.inlet import FOLLOWING
from support.values import assert_same_rows, replay
from support.waiting import wait_until
from support.workload import Workload, writing

ROWS = 8000
ROW_BYTES = 200


@pytest.mark.both_servers
@pytest.mark.parametrize("parallelism", [1, 4])
def test_each_change_arrives_once_and_in_order_under_concurrent_writers(db, pipeline, parallelism):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, version INT)")
    workloads = [
        Workload(db, "items", [(key,) for key in range(seed, 3000, 3)], seed=seed)
        for seed in range(3)
    ]
    for workload in workloads:
        workload.fill()
    pipeline.settings["parallelism"] = parallelism
    pipeline.set_chunk_size(20)
    pipeline.keep_changelog()

    with writing(*workloads):
        run = pipeline.follow()
        run.wait_for_checkpoints(2)
    pipeline.wait_in_sync()

    assert run.stop().applied > 0
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


@pytest.mark.both_servers
@pytest.mark.full_matrix
def test_a_copy_that_is_killed_again_and_again_under_writers_is_exact(db, pipeline, link):
    workload = Workload.on_new_table(db, "items", keys=40_000)
    pipeline.set_chunk_size(200)
    pipeline.keep_changelog()

    with writing(workload):
        link.bytes_per_second = 150_000
        for _ in range(3):
            run = pipeline.start()
            run.wait_for_checkpoints()
            run.kill()
        link.bytes_per_second = None
    assert pipeline.catch_up().copied > 0

    pipeline.assert_in_sync()
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_copy_resumes_without_reading_finished_chunks_again(db, pipeline, link, ending):
    db.create_items(rows=ROWS)
    db.execute(f"UPDATE items SET name = RPAD(name, {ROW_BYTES}, '.')")
    pipeline.set_chunk_size(200)
    pipeline.keep_changelog()
    table = pipeline.table()
    link.bytes_per_second = ROWS * ROW_BYTES // 5
    run = pipeline.start()
    run.wait_until(lambda: committed_rows(table) >= ROWS * 0.4, "a good part of the copy")
    getattr(run, ending)()
    assert FOLLOWING not in run.log
    finished = len(table.rows())
    link.bytes_per_second, link.received = None, 0

    resumed = pipeline.catch_up()

    if ending == "stop":
        assert resumed.copied == ROWS - finished
    else:
        # A checkpoint may have been stored and not yet committed.
        assert 0 < resumed.copied <= ROWS - finished
    assert link.received < ROWS * ROW_BYTES * 0.9
    assert_same_rows(replay(table.changelog(), ["id"]), db.rows("items"))


def test_the_cap_spreads_a_chunk_over_checkpoints_and_can_be_lifted(db, pipeline):
    db.create_items(rows=ROWS)
    pipeline.set_chunk_size(ROWS)
    pipeline.cap_copy(40)
    run = pipeline.start()
    run.wait_for_checkpoints(2)
    copied = run.stop().copied
    pipeline.cap_copy(None)

    assert 0 < copied < ROWS
    assert pipeline.catch_up().copied == ROWS - copied
    pipeline.assert_in_sync()


def test_the_chunk_size_may_change_at_each_restart(db, pipeline):
    workload = Workload.on_new_table(db, "items", keys=20_000)
    pipeline.keep_changelog()
    pipeline.cap_copy(200)
    with writing(workload):
        for size, ending in ((7, "stop"), (150, "kill"), (1, "kill")):
            pipeline.set_chunk_size(size)
            run = pipeline.start()
            run.wait_for_checkpoints(2)
            getattr(run, ending)()
    pipeline.cap_copy(None)
    pipeline.set_chunk_size(5000)

    assert pipeline.catch_up().copied > 0
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


@pytest.mark.both_servers
def test_a_copy_outlasts_the_binlog_that_it_started_in(db, pipeline):
    workload = Workload.on_new_table(db, "items", keys=20_000)
    db.create_items("beats", rows=0)
    pipeline.keep_changelog()
    pipeline.cap_copy(100)
    with writing(workload):
        run = pipeline.start()
        run.wait_until(pipeline.table().snapshot_ids, "the first chunk")
        for beat in range(2):
            db.execute("FLUSH BINARY LOGS")
            db.add_items([beat], "beats")
            pipeline.wait_in_sync("beats")
            db.purge_binlogs()
        run.kill()
    pipeline.cap_copy(None)

    assert pipeline.catch_up().copied > 0
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


def test_an_open_transaction_neither_blocks_the_copy_nor_shows_in_it(db, pipeline):
    db.create_items(rows=100)
    before = db.rows("items")
    pipeline.set_chunk_size(10)
    with db.transaction():
        db.execute("UPDATE items SET stock = -1")
        pipeline.catch_up()
        pipeline.table().assert_holds(before)

    assert pipeline.catch_up().applied == 100
    pipeline.assert_in_sync()


def committed_rows(table):
    return sum(snapshot.get("changelogRecordCount") or 0 for snapshot in table.snapshots())


@pytest.mark.both_servers
@pytest.mark.mysql_only
@pytest.mark.full_matrix
def test_a_transaction_that_is_logged_but_not_yet_committed_is_not_missed(db, pipeline):
    db.create_items()
    before = db.position()[:2]
    # The delay falls between the write to the binlog and the engine's commit.
    with (
        closing(Database(db.server, db.name)) as session,
        db.setting("sync_binlog", 1, "GLOBAL"),
        db.setting("binlog_group_commit_sync_delay", 1_000_000, "GLOBAL"),
        ThreadPoolExecutor(1) as pool,
    ):
        insert = pool.submit(session.add_items, [4])
        wait_until(lambda: db.position()[:2] != before, "the transaction in the binlog")
        pipeline.catch_up()
        insert.result()
    pipeline.assert_in_sync()


def test_a_chunk_whose_rows_outgrow_the_estimate_is_read_again_in_pieces(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, body MEDIUMTEXT)")
    db.insert("items", [(key, None) for key in range(1500)])
    db.execute("UPDATE items SET body = REPEAT(id, 25000) WHERE id >= 1400")
    pipeline.settings["memory.budget"] = "32mb"
    pipeline.keep_changelog()

    assert pipeline.catch_up().copied == 1500
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))
