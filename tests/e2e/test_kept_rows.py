"""A new copy never destroys what only the lake has."""

import shutil

import pytest

from support.outcomes import assert_selects, follow_fix
from support.plugins import PROBE, use_plugin
from support.resnapshot import resnapshot, unlogged
from support.verify import Verification

MARKED = r"\*, __data_event_type__ AS op"
KEEPING = {
    "ignore-converter": {"converter-after-transform": "IGNORE_DELETE"},
    "ignore-plugin": {"plugins": ["IGNORE_DELETE"]},
    "soft-converter": {"projection": MARKED, "converter-after-transform": "SOFT_DELETE"},
    "soft-plugin": {"projection": MARKED, "plugins": ["SOFT_DELETE"]},
    "soft-unmarked": {"plugins": ["SOFT_DELETE"]},
}
WAYS = ["resnapshot", "backfill", "repair", "lost-state", "selected-again"]


def copy_again(db, pipeline, way, *tables):
    """Only a new copy can bring the change that this makes to each table."""
    unlogged(db, *(f"UPDATE {table} SET stock = 77 WHERE id = 3" for table in tables))
    match way:
        case "resnapshot":
            resnapshot(pipeline, r"\.*").succeeded()
        case "backfill":
            db.execute(*(f"ALTER TABLE {table} ADD n INT DEFAULT 6" for table in tables))
        case "repair":
            assert Verification(pipeline, "--repair").ok
        case "lost-state":
            shutil.rmtree(pipeline.state)
        case "selected-again":
            db.create_items("others")
            pipeline.source["tables.exclude"] = ",".join(f"{db.name}.{name}" for name in tables)
            pipeline.catch_up()
            del pipeline.source["tables.exclude"]
    pipeline.catch_up()


def stocks(pipeline, table="items"):
    return sorted((row["id"], row["stock"]) for row in pipeline.table(table).rows())


@pytest.mark.parametrize("way", WAYS)
def test_deleted_rows_that_a_rule_keeps_stay(db, pipeline, way):
    tables = [name.replace("-", "_") for name in KEEPING]
    for table, rule in zip(tables, KEEPING.values(), strict=True):
        db.create_items(table)
        pipeline.add_transform(table, rule)
    pipeline.catch_up()
    db.execute(*(f"DELETE FROM {table} WHERE id = 1" for table in tables))
    pipeline.catch_up()
    copy_again(db, pipeline, way, *tables)

    found = {table: stocks(pipeline, table) for table in tables}
    assert found == {table: [(1, 10), (2, 20), (3, 77)] for table in tables}
    for table in ("soft_converter", "soft_plugin"):
        assert [row["id"] for row in pipeline.table(table).rows() if row["op"] == "-D"] == [1]


@pytest.mark.parametrize("way", ["resnapshot", "backfill", "lost-state"])
@pytest.mark.parametrize("keeper", ["own-plugin", "ignore-delete", "skipped-operations"])
def test_so_do_those_that_anything_else_keeps(db, pipeline, keeper, way):
    db.create_items()
    if keeper == "own-plugin":
        use_plugin(pipeline, PROBE, {"mode": "drop-deletes"})
    elif keeper == "ignore-delete":
        pipeline.set_table_options({"ignore-delete": True})
    else:
        pipeline.source["debezium.skipped.operations"] = "d"
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id = 1")
    pipeline.catch_up()
    copy_again(db, pipeline, way, "items")
    assert stocks(pipeline) == [(1, 10), (2, 20), (3, 77)]


def test_overwrite_is_the_way_to_be_rid_of_them(db, pipeline):
    db.create_items()
    pipeline.add_transform("items", KEEPING["ignore-plugin"])
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id = 1")
    pipeline.catch_up()
    resnapshot(pipeline, "items", "--overwrite").succeeded()
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize("way", ["resnapshot", "backfill"])
def test_rows_stay_that_a_plugins_key_tells_apart(db, pipeline, projects, way):
    """As in a history, the plugin would no longer make some of the rows that it has made."""
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, stock INT, amount INT, gone INT)")
    db.insert("items", [(3, 30, 0, 0)])
    options = {"mode": "reshape", "times": 3}
    use_plugin(pipeline, projects.conformance_guest(), options, {"plugins": ["custom"]})
    pipeline.catch_up()
    options["times"] = 1
    copy_again(db, pipeline, way, "items")
    assert stocks(pipeline) == [(3, 30), (3, 30), (3, 77)]


@pytest.mark.parametrize("way", WAYS)
def test_a_dropped_columns_values_stay(db, pipeline, way):
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items DROP name")
    pipeline.catch_up()
    copy_again(db, pipeline, way, "items")

    query = "SELECT id, CONCAT('item ', id), stock FROM items"
    assert_selects(pipeline, "items", "id name stock", query)


@pytest.mark.parametrize("kept", ["column", "row"])
def test_they_outlast_a_new_key(db, pipeline, kept):
    db.create_items()
    if kept == "row":
        pipeline.add_transform("items", KEEPING["soft-plugin"])
    pipeline.catch_up()
    before = db.rows("items")
    db.execute("ALTER TABLE items DROP name" if kept == "column" else "DELETE FROM items LIMIT 1")
    pipeline.catch_up()
    db.execute("ALTER TABLE items DROP PRIMARY KEY, ADD PRIMARY KEY (id, stock)")
    pipeline.catch_up()

    rows = sorted(pipeline.table().rows(), key=lambda row: row["id"])
    assert [{name: row[name] for name in before[0]} for row in rows] == before


def test_a_table_without_a_key_asks_before_it_loses_a_dropped_column(db, pipeline):
    db.execute("CREATE TABLE visits (page INT, who TEXT)", "INSERT INTO visits VALUES (1, 'a')")
    pipeline.catch_up()
    db.execute("ALTER TABLE visits DROP who", "ALTER TABLE visits ADD n INT DEFAULT 6")
    stopped = pipeline.attempt().failed(1, "visits", "--overwrite")
    assert [row["who"] for row in pipeline.table("visits").rows()] == ["a"]

    follow_fix(pipeline, stopped, "--overwrite")
    assert_selects(pipeline, "visits", "page n")


def test_a_cascade_asks_before_it_removes_a_dropped_shards_rows(db, pipeline):
    db.create_items("users")
    for shard in (0, 1):
        db.execute(
            f"CREATE TABLE items_{shard} (id INT PRIMARY KEY, stock INT,"
            " FOREIGN KEY (stock) REFERENCES users (id) ON DELETE CASCADE)",
            f"INSERT INTO items_{shard} VALUES ({shard}, {shard + 1})",
        )
    pipeline.add_route("items_[01]", "items")
    pipeline.catch_up()
    db.execute("DROP TABLE items_1", "DELETE FROM users WHERE id = 1")
    result = pipeline.attempt()

    assert (1, 2) in stocks(pipeline)
    assert result.code == 1 or stocks(pipeline) == [(1, 2)]


@pytest.mark.parametrize("how", ["dropped", "excluded", "rerouted"])
def test_a_shard_that_has_left_keeps_its_rows_through_a_heal(db, pipeline, how):
    db.create_items("items_0")
    db.create_items("items_1", rows=0)
    db.add_items([7], "items_1")
    pipeline.add_route("items_[01]", "items")
    pipeline.catch_up()
    if how == "dropped":
        db.execute("DROP TABLE items_1")
    elif how == "excluded":
        pipeline.source["tables.exclude"] = f"{db.name}.items_1"
    else:
        pipeline.document["route"][0]["source-table"] = f"{db.name}.items_0"
    pipeline.catch_up("--accept-edits")
    unlogged(db, "UPDATE items_0 SET stock = 0")
    # This may have removed rows, so the heal must decide on those that no source has.
    db.execute("REPAIR TABLE items_0")
    follow_fix(pipeline, pipeline.attempt().failed(1, "id=7"), "--keep-rows")
    assert stocks(pipeline) == [(1, 0), (2, 0), (3, 0), (7, 70)]
