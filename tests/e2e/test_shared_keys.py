"""Shards that are merged into one table never overwrite each other's rows in silence."""

import pytest

from support.outcomes import assert_selects, assert_settled, follow_fix
from support.resnapshot import copying_again, resnapshot, unlogged

SHARDS = ("items_0", "items_1")
MERGED = "SELECT * FROM items_0 UNION ALL SELECT * FROM items_1"


@pytest.fixture(autouse=True)
def shards(db, pipeline):
    for shard, ids in zip(SHARDS, ([1, 2, 4711], [11, 12]), strict=True):
        db.create_items(shard, rows=0)
        db.add_items(ids, shard)
    pipeline.add_route("items_[0-9]", "items")


def add_twin(db, shard="items_1"):
    db.execute(f"INSERT INTO {shard} VALUES (4711, 'twin', 99999)")


def assert_merged(pipeline):
    assert_selects(pipeline, "items", "id name stock", MERGED)


@pytest.mark.parametrize("when", ["copy", "stream"])
def test_the_table_stops_naming_both_shards_and_the_key(db, pipeline, when):
    db.create_items("parts")
    if when == "stream":
        pipeline.catch_up()
    add_twin(db)
    db.add_items([4], "parts")
    for _ in range(2):
        pipeline.attempt().failed(1, *SHARDS, "4711", "shared-keys.tables")
    pipeline.assert_in_sync("parts")

    db.execute("UPDATE items_1 SET id = 13 WHERE id = 4711")
    pipeline.catch_up()
    assert_merged(pipeline)
    assert_settled(pipeline)


def test_a_running_pipeline_notices_too(db, pipeline):
    run = pipeline.follow()
    add_twin(db)
    run.wait_for_log(f"{db.name}.items is paused")
    assert "4711" in run.log


@pytest.mark.parametrize("how", ["created", "renamed", "selected"])
def test_a_shard_that_joins_with_a_taken_key(db, pipeline, how):
    name = {"created": "items_2", "renamed": "aside", "selected": "items_2"}[how]
    pipeline.source["tables"] = f"{db.name}.items_[0-{1 if how == 'selected' else 9}]"
    pipeline.catch_up()
    db.create_items(name, rows=0)
    add_twin(db, name)
    if how == "renamed":
        db.execute("RENAME TABLE aside TO items_2")
    pipeline.source["tables"] = f"{db.name}.items_[0-9]"
    pipeline.attempt().failed(1, "items_0", "items_2", "4711")


def test_a_twin_that_came_and_went_leaves_the_first_row(db, pipeline):
    pipeline.catch_up()
    add_twin(db)
    db.execute("DELETE FROM items_1 WHERE id = 4711")
    pipeline.catch_up()
    assert_merged(pipeline)


@pytest.mark.parametrize("is_live", [False, True], ids=["stopped", "live"])
@pytest.mark.parametrize("is_one_transaction", [True, False], ids=["at-once", "in-turn"])
def test_a_row_that_moves_to_another_shard_stays(db, pipeline, is_one_transaction, is_live):
    run = pipeline.follow()
    if not is_live:
        run.stop()
    move = ["INSERT INTO items_1 VALUES (1, 'moved', 0)", "DELETE FROM items_0 WHERE id = 1"]
    db.execute(*(["BEGIN", *move, "COMMIT"] if is_one_transaction else move))
    if not is_live:
        pipeline.catch_up()
    pipeline.wait_for_rows("items", db.rows("items_0") + db.rows("items_1"))


def test_a_moved_row_is_not_left_soft_deleted(db, pipeline):
    rule = {"projection": r"\*, __data_event_type__ AS op"}
    pipeline.add_transform("items_[01]", {**rule, "converter-after-transform": "SOFT_DELETE"})
    pipeline.catch_up()
    with db.transaction():
        db.execute("INSERT INTO items_1 VALUES (1, 'moved', 0)", "DELETE FROM items_0 WHERE id = 1")
    pipeline.catch_up()

    assert_merged(pipeline)
    assert "-D" not in {row["op"] for row in pipeline.table().rows()}


@pytest.mark.parametrize("converter", ["SOFT_DELETE", "IGNORE_DELETE"])
def test_a_converter_does_not_hide_a_shared_key(db, pipeline, converter):
    rule = {"projection": r"\*, __data_event_type__ AS op", "converter-after-transform": converter}
    pipeline.add_transform("items_[01]", rule)
    add_twin(db)
    pipeline.attempt().failed(1, *SHARDS, "4711")


@pytest.mark.parametrize("way", ["option", "merge-engine", "sequence.field"])
def test_sharing_may_be_meant(db, pipeline, way):
    if way == "option":
        pipeline.settings["shared-keys.tables"] = f"{db.name}.items"
    else:
        pipeline.set_table_options({way: "partial-update" if way == "merge-engine" else "stock"})
    pipeline.catch_up()
    add_twin(db)
    pipeline.catch_up()

    query = "SELECT * FROM items_0 WHERE id <> 4711 UNION ALL SELECT * FROM items_1"
    assert_selects(pipeline, "items", "id name stock", query)


def test_the_option_that_the_fix_names_lets_a_stopped_table_go_on(db, pipeline):
    add_twin(db)
    pipeline.attempt().failed(1, "shared-keys.tables")
    pipeline.settings["shared-keys.tables"] = f"{db.name}.items"
    pipeline.catch_up()
    assert_selects(pipeline, "items", "id", "SELECT id FROM items_0 UNION SELECT id FROM items_1")


def test_a_key_with_the_shards_name_mends_a_stopped_table(db, pipeline):
    add_twin(db)
    pipeline.attempt().failed(1, "4711")
    rule = {"projection": r"\*, __table_name__ AS shard", "primary-keys": "shard, id"}
    pipeline.add_transform("items_[01]", rule)
    follow_fix(pipeline, pipeline.attempt(), "--overwrite")
    assert_merged(pipeline)


def test_ordinary_changes_cost_no_copy(db, pipeline):
    pipeline.add_transform("items_[01]", {"filter": "stock > 10"})
    pipeline.catch_up()
    db.execute(
        "UPDATE items_0 SET stock = 0 WHERE id = 2",
        "UPDATE items_0 SET stock = 50 WHERE id = 1",
        "UPDATE items_1 SET id = 20 WHERE id = 11",
        "DELETE FROM items_1 WHERE id = 12",
        "INSERT INTO items_0 VALUES (12, 'taken over', 70)",
        "INSERT INTO items_1 VALUES (4711, 'filtered out', 0)",
    )
    assert copying_again(db) not in pipeline.catch_up().stderr
    query = f"SELECT * FROM ({MERGED}) m WHERE stock > 10"
    assert_selects(pipeline, "items", "id name stock", query)


def test_a_dropped_shards_rows_stay_and_are_no_shortfall(db, pipeline):
    pipeline.catch_up()
    rows = db.rows("items_1")
    db.execute("DROP TABLE items_1", "DELETE FROM items_0 WHERE id = 1")
    pipeline.catch_up()
    db.execute("ALTER TABLE items_0 ADD n INT DEFAULT 6")
    pipeline.catch_up()
    pipeline.table().assert_holds(db.rows("items_0") + [{**row, "n": None} for row in rows])


@pytest.mark.parametrize("when", ["copy", "stream"])
def test_two_spellings_of_a_column_are_one_column(db, pipeline, when):
    if when == "stream":
        pipeline.catch_up()
    for shard, name in zip(SHARDS, ("userId", "userid"), strict=True):
        db.execute(f"ALTER TABLE {shard} ADD {name} INT", f"UPDATE {shard} SET {name} = id")
    pipeline.catch_up()
    db.execute("UPDATE items_1 SET userid = 0 WHERE id = 11")
    pipeline.catch_up()

    *_, name = columns = list(pipeline.table().types())
    assert len(columns) == 4
    assert_selects(pipeline, "items", f"id name stock {name}", MERGED)


def test_a_key_may_be_spelled_in_two_ways(db, pipeline):
    db.execute("ALTER TABLE items_1 RENAME COLUMN id TO ID")
    pipeline.catch_up()
    assert_selects(pipeline, "items", " ".join(pipeline.table().types()), MERGED)


def test_a_new_copy_brings_null_to_a_column_that_only_some_shards_have(db, pipeline):
    db.execute("ALTER TABLE items_0 ADD n INT DEFAULT 6")
    pipeline.catch_up()
    unlogged(db, "UPDATE items_0 SET n = NULL WHERE id = 1")
    resnapshot(pipeline).succeeded()
    pipeline.catch_up()

    query = "SELECT id, n FROM items_0 UNION ALL SELECT id, NULL FROM items_1"
    assert_selects(pipeline, "items", "id n", query)
