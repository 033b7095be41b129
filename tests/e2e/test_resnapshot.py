"""`inlet resnapshot` brings a sink table back in step, while the others stream."""

import pytest

from support import type_samples
from support.inlet import run_inlet
from support.plugins import LISTEN
from support.resnapshot import back_in_step, copying_again, resnapshot, unlogged, unreadable
from support.values import assert_same_rows, replay
from support.workload import Workload, writing

SHARDS = [f"items_{number}" for number in range(64)]
SOFT_DELETE = {
    "projection": r"\*, __data_event_type__ AS op",
    "converter-after-transform": "SOFT_DELETE",
}


def drift(db, table="items"):
    """Loses a delete, an update and an insert."""
    unlogged(
        db,
        f"DELETE FROM {table} WHERE id = 1",
        f"UPDATE {table} SET stock = -1 WHERE id = 2",
        f"INSERT INTO {table} (id, name, stock) VALUES (-1, 'unseen', 0)",
    )


def busy_and_out_of_step(db, pipeline, keys):
    """The workload's own rows stay in step, so that the changelog can be replayed."""
    workload = Workload.on_new_table(db, "items", keys)
    db.insert("items", [(-1, 0), (-2, 0), (keys + 1, 0), (keys + 2, 0)])
    pipeline.keep_changelog()
    pipeline.catch_up()
    unlogged(
        db,
        f"DELETE FROM items WHERE id IN (-1, {keys + 1})",
        f"UPDATE items SET version = -1 WHERE id IN (-2, {keys + 2})",
        f"INSERT INTO items VALUES (-3, 0), ({keys + 3}, 0)",
    )
    return workload


def assert_exact(db, pipeline):
    pipeline.assert_in_sync()
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


def assert_one_step(table, snapshot, before, after):
    versions = table.versions_since(snapshot)
    assert len(versions) == 2, [len(rows) for rows in versions]
    assert_same_rows(versions[0], before)
    assert_same_rows(versions[1], after)


def test_only_the_differences_are_published_and_only_for_that_table(db, pipeline):
    db.create_items("items", rows=100)
    db.create_items("parts")
    pipeline.keep_changelog()
    pipeline.set_chunk_size(7)
    run = pipeline.follow(*LISTEN)
    pipeline.wait_in_sync("items", "parts")
    parts = db.rows("parts")
    drift(db, "items")
    drift(db, "parts")

    resnapshot(pipeline, run=run).succeeded()
    run.wait_for_log(back_in_step(db))

    assert copying_again(db) in run.log
    assert_exact(db, pipeline)
    changes = [(kind, row["id"]) for kind, row in pipeline.table().changelog()[100:]]
    assert sorted(changes) == [("+I", -1), ("+I", 2), ("-D", 1), ("-D", 2)]
    pipeline.table("parts").assert_holds(parts)
    db.add_items([101])
    pipeline.wait_in_sync()


def test_a_value_of_any_type_differs_only_when_it_has_changed(db, pipeline):
    type_samples.create(db)
    pipeline.keep_changelog()
    pipeline.catch_up()
    type_samples.insert(db)
    pipeline.catch_up()
    resnapshot(pipeline, "samples").succeeded()
    assert back_in_step(db, "samples") in pipeline.catch_up().stderr
    table = pipeline.table("samples")
    assert len(table.changelog()) == type_samples.ROWS

    with db.setting("sql_log_bin", 0):
        type_samples.rotate(db)
    resnapshot(pipeline, "samples").succeeded()
    pipeline.catch_up()
    assert_same_rows(replay(table.changelog(), ["id"]), db.rows("samples"))


def test_sixty_four_merged_shards_change_in_one_step_while_others_stream(db, pipeline):
    for number, shard in enumerate(SHARDS):
        db.create_items(shard, rows=0)
        db.add_items(range(number * 20, number * 20 + 20), shard)
    db.create_items("parts")
    pipeline.add_route("items_[0-9]+", "items")

    def merged():
        return [row for shard in SHARDS for row in db.rows(shard)]

    run, table, before = pipeline.follow(*LISTEN), pipeline.table(), merged()
    pipeline.wait_for_rows("items", before)
    snapshot = table.snapshot_ids()[-1]
    unlogged(
        db,
        *(f"DELETE FROM {shard} WHERE id % 7 = 0" for shard in SHARDS[::3]),
        *(f"UPDATE {shard} SET stock = -1 WHERE id % 5 = 0" for shard in SHARDS[::5]),
        "INSERT INTO items_63 SELECT * FROM items_1",
        "TRUNCATE items_1",
        "TRUNCATE items_2",
    )

    with unreadable(db, "items_40"):
        # One shard's name stands for its sink table.
        resnapshot(pipeline, "items_7", run=run).succeeded()
        run.wait_for_log(copying_again(db))
        for key in (4, 5):
            db.add_items([key], "parts")
            pipeline.wait_in_sync("parts")
        assert back_in_step(db) not in run.log
    run.wait_for_log(back_in_step(db))

    assert run.stop().stderr.count(copying_again(db)) == 1
    assert_one_step(table, snapshot, before, merged())


def test_a_row_that_moves_between_shards_during_the_copy_stays(db, pipeline):
    for number, shard in enumerate(SHARDS[:3]):
        db.create_items(shard, rows=0)
        db.add_items(range(number * 10, number * 10 + 10), shard)
    db.create_items("parts")
    pipeline.add_route("items_[0-9]+", "items")
    pipeline.keep_changelog()
    run = pipeline.follow(*LISTEN)

    with unreadable(db, "items_1") as owner:
        resnapshot(pipeline, run=run).succeeded()
        run.wait_for_log(copying_again(db))
        db.add_items([4], "parts")
        pipeline.wait_in_sync("parts")
        owner.execute("DELETE FROM items_1 WHERE id IN (10, 11)")
        db.add_items([10], "items_0")
        db.add_items([11], "items_2")
        db.execute("DELETE FROM items_0 WHERE id = 0", "DELETE FROM items_2 WHERE id = 20")
        owner.add_items([0, 20], "items_1")
    run.wait_for_log(back_in_step(db))
    run.stop()
    pipeline.catch_up()

    rows = [row for shard in SHARDS[:3] for row in db.rows(shard)]
    pipeline.table().assert_holds(rows)
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), rows)


def test_soft_deleted_rows_stay(db, pipeline):
    db.create_items("items_0", rows=5)
    db.create_items("items_1", rows=0)
    db.add_items([6, 7], "items_1")
    pipeline.add_transform("items_[01]", SOFT_DELETE)
    pipeline.add_route("items_[01]", "items")
    pipeline.catch_up()
    db.execute("DELETE FROM items_0 WHERE id IN (3, 4)", "DELETE FROM items_1 WHERE id = 6")
    pipeline.catch_up()
    drift(db, "items_0")
    unlogged(db, "INSERT INTO items_0 VALUES (4, 'back', 44)")

    resnapshot(pipeline).succeeded()
    pipeline.catch_up()

    rows = pipeline.table().rows()
    live = [row for row in rows if row["op"] != "-D"]
    deleted = {row["id"]: row["stock"] for row in rows if row["op"] == "-D"}
    assert deleted == {3: 30, 6: 60}
    columns = [{name: row[name] for name in ("id", "name", "stock")} for row in live]
    assert_same_rows(columns, db.rows("items_0") + db.rows("items_1"))


def test_a_row_that_left_the_filter_is_soft_deleted_too(db, pipeline):
    db.create_items()
    pipeline.add_transform("items", {**SOFT_DELETE, "filter": "stock > 0"})
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 0 WHERE id = 2")
    pipeline.catch_up()
    before = pipeline.table().rows()
    resnapshot(pipeline).succeeded()
    pipeline.catch_up()

    assert len(before) == 3
    pipeline.table().assert_holds(before)


def test_soft_deleted_rows_without_a_mark_go_only_by_an_overwrite(db, pipeline):
    db.create_items()
    pipeline.add_transform("items", {"converter-after-transform": "SOFT_DELETE"})
    pipeline.catch_up()
    deleted = db.rows("items")[:1]
    db.execute("DELETE FROM items WHERE id = 1")
    drift(db)
    resnapshot(pipeline).succeeded()
    assert "no column marks soft-deleted rows" in pipeline.catch_up().stderr
    pipeline.table().assert_holds(db.rows("items") + deleted)

    resnapshot(pipeline, "items", "--overwrite").succeeded()
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_delete_during_the_copy_is_soft_too(db, pipeline):
    db.create_items()
    pipeline.add_transform("items", SOFT_DELETE)
    run = pipeline.follow(*LISTEN)
    with unreadable(db, "items") as owner:
        resnapshot(pipeline, run=run).succeeded()
        run.wait_for_log(copying_again(db))
        owner.add_items([4])
        owner.execute("UPDATE items SET stock = 0", "DELETE FROM items WHERE id IN (2, 4)")
    run.wait_for_log(back_in_step(db))

    rows = {row["id"]: (row["stock"], row["op"] == "-D") for row in pipeline.table().rows()}
    assert rows == {1: (0, False), 2: (0, True), 3: (0, False), 4: (0, True)}


@pytest.mark.all_servers
def test_writes_during_the_copy_arrive_once(db, pipeline):
    workload = busy_and_out_of_step(db, pipeline, keys=1500)
    pipeline.set_chunk_size(20)
    with writing(workload):
        run = pipeline.follow(*LISTEN)
        for turn in (1, 2):
            resnapshot(pipeline, run=run).succeeded()
            run.wait_for_log(back_in_step(db), turn)
    run.stop()
    pipeline.catch_up()
    assert_exact(db, pipeline)


def test_a_request_outlives_kills_and_the_table_is_never_half_empty(db, pipeline):
    workload = busy_and_out_of_step(db, pipeline, keys=8000)
    others = Workload.on_new_table(db, "parts", keys=50)
    pipeline.catch_up()
    table = pipeline.table()
    snapshot = table.snapshot_ids()[-1]
    pipeline.cap_copy(100)
    with writing(workload, others):
        run = pipeline.follow(*LISTEN)
        resnapshot(pipeline, run=run).succeeded()
        run.kill()
        for ending in ("kill", "stop"):
            run = pipeline.start()
            run.wait_for_checkpoints(3)
            getattr(run, ending)()
            assert back_in_step(db) not in run.log
    pipeline.cap_copy(None)

    assert back_in_step(db) in pipeline.catch_up().stderr
    assert_exact(db, pipeline)
    assert min(len(rows) for rows in table.versions_since(snapshot)) > 5000
    others.assert_delivered(pipeline.table("parts").changelog())


@pytest.mark.parametrize(
    "point", ["after-flush", "after-checkpoint-stored", "before-snapshot", "after-snapshot"]
)
def test_a_crash_around_the_commit_publishes_it_once(db, pipeline, point):
    db.create_items(rows=50)
    pipeline.keep_changelog()
    pipeline.catch_up()
    table, before = pipeline.table(), db.rows("items")
    snapshot = table.snapshot_ids()[-1]
    drift(db)
    resnapshot(pipeline).succeeded()

    pipeline.crash(point)
    pipeline.catch_up()

    assert_exact(db, pipeline)
    assert_one_step(table, snapshot, before, db.rows("items"))
    assert copying_again(db) not in pipeline.catch_up().stderr
    assert list(table.path.glob(".inlet-copies/*")) == []


def test_a_request_during_the_first_copy_or_during_another_request(db, pipeline):
    workload = Workload.on_new_table(db, "items", keys=8000)
    db.insert("items", [(-1, 0), (-2, 0)])
    pipeline.keep_changelog()
    pipeline.cap_copy(200)
    with writing(workload):
        run = pipeline.start(*LISTEN)
        run.wait_until(lambda: len(pipeline.table().rows()) > 2, "the first chunk")
        for turn in (1, 2):
            unlogged(db, f"DELETE FROM items WHERE id = -{turn}")
            resnapshot(pipeline, run=run).succeeded()
            run.wait_for_log(copying_again(db), turn)
            run.wait_for_checkpoints(2)
        run.kill()
    pipeline.cap_copy(None)
    pipeline.catch_up()
    assert_exact(db, pipeline)


def test_ddl_during_the_copy(db, pipeline):
    db.create_items()
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()
    drift(db)
    run = pipeline.follow(*LISTEN)
    with unreadable(db, "items") as owner:
        resnapshot(pipeline, run=run).succeeded()
        run.wait_for_log(copying_again(db))
        owner.execute("ALTER TABLE items ADD n INT DEFAULT 6 FIRST, DROP name, MODIFY stock BIGINT")
    run.wait_for_log(back_in_step(db))
    pipeline.wait_in_sync()


def test_a_source_that_is_empty_now_empties_the_table(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    unlogged(db, "TRUNCATE items")
    resnapshot(pipeline).succeeded()
    pipeline.catch_up()
    pipeline.table().assert_every_reader_sees([])


def test_the_rule_is_applied_and_the_sources_other_sink_table_is_left_alone(db, pipeline):
    db.create_items(rows=5)
    rule = {"projection": "id + 100 AS code, stock", "filter": "stock >= 0", "primary-keys": "code"}
    pipeline.add_transform("items", rule)
    pipeline.add_route("items", "fresh")
    pipeline.add_route("items", "stale")
    pipeline.keep_changelog()
    pipeline.catch_up()
    drift(db)
    resnapshot(pipeline, "fresh").succeeded()
    db.add_items([6])
    pipeline.catch_up()

    assert sorted(row["code"] for row in pipeline.table("fresh").rows()) == [99, *range(103, 107)]
    changes = [(kind, row["code"]) for kind, row in pipeline.table("stale").changelog()]
    assert sorted(changes) == [("+I", code) for code in range(101, 107)]


def test_a_table_larger_than_the_memory_budget(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, body TEXT)")
    db.insert("items", [(number, "") for number in range(6000)])
    pipeline.settings["memory.budget"] = "16mb"
    pipeline.catch_up()
    unlogged(
        db,
        "UPDATE items SET body = REPEAT(HEX(id + 4096), 1024)",
        "DELETE FROM items WHERE id % 9 = 0",
    )
    resnapshot(pipeline).succeeded()
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.all_servers
def test_with_backfills_declined_it_is_the_way_out_after_a_purged_binlog(db, pipeline):
    pipeline.settings["schema.change.backfill"] = False
    db.create_items("items")
    db.create_items("parts")
    pipeline.catch_up()
    db.execute(
        "DELETE FROM items WHERE id = 1",
        "ALTER TABLE parts ADD n INT DEFAULT 6",
        "CREATE TABLE later LIKE items",
        "INSERT INTO later SELECT * FROM items",
        "FLUSH BINARY LOGS",
    )
    db.purge_binlogs()
    db.add_items([4])
    pipeline.attempt().failed(1, "inlet resnapshot")
    resnapshot(pipeline, "items").succeeded()
    pipeline.attempt().failed(1, "inlet resnapshot")

    resnapshot(pipeline, r"\.*").succeeded()
    pipeline.catch_up()
    pipeline.assert_in_sync("items", "parts", "later")
    db.add_items([5])
    assert pipeline.catch_up().applied == 1
    pipeline.assert_in_sync()


def test_it_is_the_way_past_a_change_that_cannot_be_read(db, pipeline):
    db.create_items("items")
    db.create_items("parts")
    pipeline.catch_up()
    with db.setting("binlog_row_image", "MINIMAL"):
        db.execute("UPDATE items SET stock = 0", "DELETE FROM items WHERE id = 1")
    db.add_items([4], "parts")
    pipeline.attempt().failed(1, "binlog_row_image", "inlet resnapshot")

    resnapshot(pipeline).succeeded()
    assert copying_again(db, "parts") not in pipeline.catch_up().stderr
    pipeline.assert_in_sync("items", "parts")


def test_a_first_copy_whose_binlog_was_purged_while_it_was_stopped(db, pipeline):
    db.create_items(rows=5000)
    pipeline.cap_copy(40)
    run = pipeline.start()
    run.wait_until(pipeline.table().snapshot_ids, "the first chunk")
    run.stop()
    pipeline.cap_copy(None)
    db.execute("DELETE FROM items WHERE id % 2 = 1", "FLUSH BINARY LOGS")
    db.purge_binlogs()

    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_wrong_request_is_refused_and_changes_nothing(db, pipeline):
    db.create_items()
    assert resnapshot(pipeline).code != 0
    run = pipeline.follow(*LISTEN)
    resnapshot(pipeline, "itemz", run=run).failed(2, "itemz")
    resnapshot(pipeline, "(", run=run).failed(2, "(")
    resnapshot(pipeline).failed(1, "--addr")
    assert run_inlet("resnapshot", f"{db.name}.items").code == 2
    stopped = run.stop()
    resnapshot(pipeline, "itemz").failed(2, "itemz")

    assert "copying again" not in stopped.stderr + pipeline.catch_up().stderr
