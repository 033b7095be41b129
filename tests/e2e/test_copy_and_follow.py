"""The main job: copy the tables, then follow the binlog."""

import signal

import pytest

from support.values import assert_same_rows
from support.workload import Workload, writing


@pytest.mark.both_servers
@pytest.mark.quick
@pytest.mark.full_matrix
@pytest.mark.short_form
def test_tables_are_copied_and_then_followed(db, pipeline):
    db.create_items("items", rows=1500)
    db.create_items("parts", rows=10)
    run = pipeline.follow()
    pipeline.wait_in_sync("items", "parts")

    db.add_items([2000, 2001])
    db.execute("UPDATE items SET stock = NULL WHERE id <= 3", "DELETE FROM parts WHERE id = 5")
    pipeline.wait_in_sync("items", "parts")
    result = run.stop()

    assert "Copied 1,510 rows and applied 6 changes to 2 tables in " in result.stdout
    assert result.stderr.index("copying 2 tables") < result.stderr.index("following the binlog")
    assert run.checkpoints >= 2
    for name in ("items", "parts"):
        pipeline.table(name).assert_every_reader_sees(db.rows(name))


@pytest.mark.both_servers
@pytest.mark.quick
def test_each_run_takes_only_what_is_new(db, pipeline):
    db.create_items(rows=100)
    first, copied = pipeline.catch_up(), db.rows("items")
    snapshot = pipeline.table().snapshot_ids()[-1]
    db.execute("UPDATE items SET stock = 0 WHERE id <= 7", "UPDATE items SET id = 500 WHERE id = 9")
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id > 98")
    third = pipeline.catch_up()

    assert (first.copied, first.applied, first.tables) == (100, 0, 1)
    assert (third.copied, third.applied) == (0, 3)
    pipeline.assert_in_sync()
    assert_same_rows(pipeline.table().rows(snapshot=snapshot), copied)


def test_a_run_with_nothing_new_commits_nothing(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    snapshots = pipeline.table().snapshot_ids()

    result = pipeline.catch_up()

    assert (result.copied, result.applied) == (0, 0)
    assert pipeline.table().snapshot_ids() == snapshots


def test_until_caught_up_ends_although_the_writes_go_on(db, pipeline):
    db.create_items(rows=50)
    with writing(Workload.on_new_table(db, "busy", keys=100)):
        pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
@pytest.mark.quick
def test_a_signal_takes_a_last_checkpoint(db, pipeline, how):
    db.create_items(rows=20)
    run = pipeline.follow("-D", "execution.checkpointing.interval=1h")

    assert run.stop(how).copied == 20
    pipeline.assert_in_sync()
    assert pipeline.catch_up().copied == 0


def test_patterns_choose_the_tables(db, pipeline):
    for name in ("orders_1", "orders_2", "orders_old", "users", "users_backup"):
        db.create_items(name)
    pipeline.source["tables"] = rf"{db.name}.orders_\.*, {db.name}.users"
    pipeline.source["tables.exclude"] = rf"{db.name}.\.*_old"
    pipeline.source["server-id"] = "7100-7104"
    pipeline.catch_up()
    for name in ("orders_2", "orders_old", "users_backup"):
        db.add_items([4], name)

    assert pipeline.catch_up().applied == 1
    assert pipeline.lake_tables() == {"orders_1", "orders_2", "users"}
    pipeline.assert_in_sync("orders_1", "orders_2", "users")


def test_an_empty_table_is_made_and_later_filled(db, pipeline):
    db.create_items(rows=0)
    pipeline.catch_up()
    assert pipeline.table().schema()["primaryKeys"] == ["id"]
    pipeline.table().assert_every_reader_sees([])

    db.add_items([1])
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_names_that_need_quoting_are_carried(db, pipeline):
    db.execute(
        "CREATE TABLE `order` (`key` INT PRIMARY KEY, `unit price` INT, `名前` TEXT)",
        "INSERT INTO `order` VALUES (1, 2, 'a')",
    )
    pipeline.catch_up()
    db.execute("INSERT INTO `order` VALUES (2, 3, 'b')")
    pipeline.catch_up()
    pipeline.table("order").assert_every_reader_sees(db.rows("order"))


def test_a_row_larger_than_a_packet_and_than_the_memory_budget_arrives(db, pipeline):
    def add_large_row(number):
        db.execute(f"INSERT INTO files VALUES ({number}, REPEAT('{number}', 17 * 1024 * 1024))")

    db.execute("CREATE TABLE files (id INT PRIMARY KEY, body LONGTEXT)")
    pipeline.settings["memory.budget"] = "16mb"
    add_large_row(1)
    pipeline.catch_up()
    add_large_row(2)
    pipeline.catch_up()
    assert_same_rows(pipeline.table("files").pypaimon_rows(), db.rows("files"))


def test_a_copy_larger_than_the_memory_budget_is_complete(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, body TEXT)")
    db.insert("items", [(number, "") for number in range(6000)])
    db.execute("UPDATE items SET body = REPEAT(SHA2(id, 256), 64)")
    pipeline.settings["memory.budget"] = "16mb"

    assert pipeline.catch_up("-D", "execution.checkpointing.interval=1h").copied == 6000
    pipeline.assert_in_sync()
