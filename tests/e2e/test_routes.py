"""Routes, and shards that merge into one table."""

import pytest

from support.values import by_key
from support.workload import Workload, writing


@pytest.fixture
def shards(db, pipeline):
    db.create_items("items_0", rows=0)
    db.create_items("items_1", rows=0)
    db.add_items([1, 2], "items_0")
    db.add_items([3, 4], "items_1")
    pipeline.add_route("items_[0-9]+", "items")


def test_every_matching_route_is_taken_unless_the_first_is_asked_for(db, pipeline, tmp_path):
    db.create_items("items_7")
    db.create_items("parts")
    pipeline.add_route("items_([0-9]+)", "shard_$1_items")
    pipeline.add_route(r"item\.*", "ods_<>", {"replace-symbol": "<>"})
    pipeline.add_route("ITEMS_7", "never")
    pipeline.catch_up()
    db.execute("DELETE FROM items_7 WHERE id = 1")
    pipeline.catch_up()

    assert pipeline.lake_tables() == {"shard_7_items", "ods_items_7", "parts"}
    for name in ("shard_7_items", "ods_items_7"):
        pipeline.table(name).assert_holds(db.rows("items_7"))

    pipeline.settings["route-mode"] = "first_match"
    plan = pipeline.check("--state", tmp_path / "other").report["sink_tables"]
    assert [table["name"].split(".")[1] for table in plan] == ["parts", "shard_7_items"]


def test_shards_of_different_shapes_widen_to_one_table(db, pipeline):
    db.execute(
        "CREATE TABLE s_0 (id INT PRIMARY KEY, n INT NOT NULL, price DECIMAL(6,1), at DATE,"
        " code VARCHAR(5), only_here INT NOT NULL)",
        "CREATE TABLE s_1 (code INT, at DATETIME, price DECIMAL(5,3), n BIGINT NOT NULL,"
        " id BIGINT PRIMARY KEY)",
        "INSERT INTO s_0 VALUES (1, 2, 12345.6, '2024-01-02', 'x', 7)",
        "INSERT INTO s_1 VALUES (9, '2024-01-02 03:04:05', 1.234, 5000000000, 2)",
    )
    pipeline.add_route("s_[01]", "merged")
    pipeline.settings["schema.change.behavior"] = "EXCEPTION"
    pipeline.catch_up()

    table = pipeline.table("merged")
    assert table.types() == {
        "id": "BIGINT NOT NULL",
        "n": "BIGINT NOT NULL",
        "price": "DECIMAL(8, 3)",
        "at": "TIMESTAMP(6)",
        "code": "STRING",
        "only_here": "INT",
    }
    assert sorted(tuple(row.values()) for row in table.rows()) == [
        (1, 2, "12345.600", "2024-01-02 00:00:00.000000", "x", 7),
        (2, 5000000000, "1.234", "2024-01-02 03:04:05.000000", "9", None),
    ]


def test_a_row_that_moves_between_shards_keeps_the_streams_order(db, pipeline, shards):
    pipeline.keep_changelog()
    pipeline.catch_up()
    for turn in range(7):
        with db.transaction():
            db.execute(f"DELETE FROM items_{turn % 2} WHERE id = 1")
            db.insert(f"items_{1 - turn % 2}", [(1, "moved", turn)])
    pipeline.catch_up()

    pipeline.table().assert_holds(db.rows("items_0") + db.rows("items_1"))
    kinds = [kind for kind, _ in by_key(pipeline.table().changelog(), ["id"])[1,]]
    assert kinds == ["+I", *["-D", "+I"] * 7]


@pytest.mark.parametrize("behavior", ["LENIENT", "EVOLVE"])
def test_ddl_reaches_the_shards_one_after_another(db, pipeline, shards, behavior):
    pipeline.settings["schema.change.behavior"] = behavior
    pipeline.catch_up()
    change = "ADD colour VARCHAR(9) FIRST, MODIFY stock BIGINT, RENAME COLUMN name TO title"
    db.execute(f"ALTER TABLE items_0 {change}")
    db.insert("items_0", [("red", 5, "five", 2**40)])
    db.add_items([6], "items_1")
    pipeline.catch_up()
    db.execute(f"ALTER TABLE items_1 {change}", "CREATE TABLE items_2 LIKE items_1")
    db.insert("items_2", [("blue", 7, "seven", 70)])
    pipeline.catch_up()

    table = pipeline.table()
    assert list(table.types()) == ["id", "name", "stock", "colour", "title"]
    assert sorted(tuple(row.values()) for row in table.rows())[3:] == [
        (4, "item 4", 40, None, "item 4"),
        (5, None, 2**40, "red", "five"),
        (6, "item 6", 60, None, "item 6"),
        (7, None, 70, "blue", "seven"),
    ]


def test_a_rolling_retype_and_rename_with_a_restart_at_each_step(db, pipeline):
    for shard in range(2):
        db.execute(f"CREATE TABLE s_{shard} (id INT PRIMARY KEY, a DECIMAL(4,1), b VARBINARY(2))")
        db.insert(f"s_{shard}", [(shard, 1.5, b"\xff")])
    pipeline.add_transform("s_[01]", {"projection": "id, a, b", "filter": "a > 0"})
    pipeline.add_route("s_[01]", "items")
    pipeline.sink["existing-table.schema-expansion.mode"] = "EXPAND"
    pipeline.catch_up()
    for shard in range(2):
        db.execute(f"ALTER TABLE s_{shard} CHANGE a z DOUBLE, MODIFY b VARBINARY(9)")
        pipeline.catch_up()
        db.insert("s_1", [(shard + 2, 2.5, b"\xff")])
        pipeline.catch_up()

    rows = [{"id": n, "a": "1.5" if n < 2 else "2.5", "b": "ff"} for n in range(4)]
    pipeline.table().assert_java_sees(rows)


def test_a_shard_with_part_of_the_key_is_still_taken_after_a_restart(db, pipeline):
    db.execute("CREATE TABLE s_b (id INT, region INT, PRIMARY KEY (id, region))")
    pipeline.add_route("s_[ab]", "items")
    pipeline.catch_up()
    db.execute("CREATE TABLE s_a (id INT PRIMARY KEY, region INT)", "INSERT INTO s_a VALUES (1, 2)")
    pipeline.catch_up()
    db.insert("s_b", [(1, 3)])
    pipeline.catch_up()
    pipeline.table().assert_holds(db.rows("s_a") + db.rows("s_b"))


def test_a_start_from_an_offset_knows_of_shards_without_rows_yet(db, pipeline, shards, tmp_path):
    db.create_items("parts")
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.settings["schema.change.backfill"] = False
    pipeline.catch_up("--state", tmp_path / "earlier")
    file, offset, _ = db.position()
    db.add_items([5], "items_0")
    db.execute("TRUNCATE items_0", "TRUNCATE parts")
    pipeline.source["scan.startup.mode"] = "specific-offset"
    pipeline.source["scan.startup.specific-offset.file"] = file
    pipeline.source["scan.startup.specific-offset.pos"] = offset
    pipeline.catch_up()

    assert (len(pipeline.table().rows()), pipeline.table("parts").rows()) == (5, [])


def test_one_shards_truncate_or_drop_never_empties_the_merged_table(db, pipeline, shards):
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()
    rows = db.rows("items_0") + db.rows("items_1")
    db.execute("DROP TABLE items_0")
    assert "keeps its rows" in pipeline.catch_up().stderr
    # It's the only shard now, but the table still has the other's rows.
    db.execute("TRUNCATE items_1")
    pipeline.attempt().failed(1, "items is paused", "--keep-rows")
    pipeline.table().assert_holds(rows)


def test_shards_with_equal_ids_are_kept_apart_by_their_names(db, pipeline, shards):
    db.add_items([1], "items_1")
    pipeline.check().one("warning", "overwrite each other", "__table_name__")
    rule = {"projection": r"\*, __table_name__ AS shard", "primary-keys": "id, shard"}
    pipeline.add_transform(r"items_\.*", rule)

    assert pipeline.check().warnings == []
    pipeline.catch_up()
    assert len(pipeline.table().rows()) == 5


def test_a_shard_with_another_key_is_refused(db, pipeline, shards):
    db.execute("CREATE TABLE items_2 (id INT, name CHAR(3), PRIMARY KEY (id, name))")
    pipeline.attempt().failed(1, "items_2", "overwrite")
    assert pipeline.lake_tables() == set()


def test_merged_shards_get_every_change_once_across_kills(db, pipeline):
    workloads = []
    for shard in range(3):
        db.execute(f"CREATE TABLE items_{shard} (id INT PRIMARY KEY, version INT)")
        keys = [(key,) for key in range(shard, 300, 3)]
        workloads.append(Workload(db, f"items_{shard}", keys, seed=shard))
        workloads[-1].fill()
    pipeline.add_route("items_[0-9]", "items")
    pipeline.keep_changelog()
    pipeline.catch_up()
    with writing(*workloads):
        for _ in range(3):
            run = pipeline.start()
            run.wait_for_checkpoints(2)
            run.kill()
    pipeline.catch_up()

    changelog = pipeline.table().changelog()
    for shard, workload in enumerate(workloads):
        workload.assert_delivered([change for change in changelog if change[1]["id"] % 3 == shard])
