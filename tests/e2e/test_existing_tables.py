"""`existing-table.schema-expansion.mode`, on tables that Java made."""

import pytest

MODE = "existing-table.schema-expansion.mode"
NARROW = {"id": "INT", "stock": "SMALLINT", "theirs": "STRING"}


@pytest.fixture
def table(db, pipeline):
    db.create_items()
    return pipeline.table()


def test_disabled_names_each_column_that_has_no_room(pipeline, table):
    table.create_in_java(NARROW, ["id"], {})
    pipeline.sink[MODE] = "DISABLED"
    log = pipeline.catch_up().stderr

    assert "no column `name`" in log
    assert "`stock` is SMALLINT" in log
    table.assert_holds([{"id": n, "stock": n * 10, "theirs": None} for n in (1, 2, 3)])
    pipeline.catch_up()
    assert table.schema()["id"] == 0


def test_a_value_without_room_stops_the_run_until_the_table_is_expanded(db, pipeline, table):
    table.create_in_java(NARROW, ["id"], {})
    db.add_items([9000])
    pipeline.attempt().failed(1, "`stock`", "90000", "id=9000")

    pipeline.sink[MODE] = "EXPAND"
    pipeline.catch_up()
    table.assert_every_reader_sees([{**row, "theirs": None} for row in db.rows("items")])


def test_check_lists_every_difference_with_its_repair(db, pipeline, table):
    table.create_in_java(NARROW, ["id"], {})
    pipeline.sink[MODE] = "CHECK"
    alter = f"ALTER TABLE `{db.name}`.`items`"
    repairs = (f"{alter} ADD `name` VARCHAR(200);", f"{alter} MODIFY `stock` INT;")

    pipeline.attempt().failed(1, *repairs)
    pipeline.check().one("error", *repairs)
    assert (table.schema()["id"], table.snapshot_ids()) == (0, [])


def test_check_wants_the_table_and_takes_a_wider_one(db, pipeline, table):
    pipeline.sink[MODE] = "check"
    pipeline.attempt().failed(1, "no such table")
    assert pipeline.lake_tables() == set()

    table.create_in_java({"stock": "BIGINT", "name": "STRING", "id": "INT"}, ["id"], {})
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize("mode", ["TRY_EXPAND", "EXPAND"])
def test_a_type_that_cannot_be_widened(pipeline, table, mode):
    table.create_in_java({"id": "INT", "stock": "STRING"}, ["id"], {})
    pipeline.sink[MODE] = mode
    if mode == "EXPAND":
        pipeline.attempt().failed(1, "`stock` is STRING")
        assert table.schema()["id"] == 0
    else:
        pipeline.catch_up()
        table.assert_holds([{"id": n, "stock": f"{n}0", "name": f"item {n}"} for n in (1, 2, 3)])


@pytest.mark.parametrize(
    ("section", "key", "value", "types"),
    [
        ("pipeline", "schema.change.behavior", "IGNORE", ["INT NOT NULL", "SMALLINT", "STRING"]),
        ("pipeline", "execution.runtime-mode", "BATCH", ["INT NOT NULL", "SMALLINT", "STRING"]),
        ("sink", "include.schema.changes", ["alter"], ["INT NOT NULL", "INT", "STRING"]),
    ],
)
def test_expansion_obeys_the_other_settings(pipeline, table, section, key, value, types):
    table.create_in_java(NARROW, ["id"], {})
    pipeline.sink[MODE] = "EXPAND"
    pipeline.document[section][key] = value
    assert "no column `name`" in pipeline.catch_up().stderr
    assert list(table.types().values()) == types


@pytest.mark.parametrize("mode", ["CHECK", "EXPAND", "TRY_EXPAND"])
def test_no_mode_changes_a_key(db, pipeline, table, mode):
    table.create_in_java({"id": "INT", "stock": "INT"}, ["id", "stock"], {})
    pipeline.sink[MODE] = mode
    if mode == "TRY_EXPAND":
        pipeline.catch_up()
        db.execute("UPDATE items SET stock = 0")
        pipeline.catch_up()
        table.assert_holds([{"id": n, "stock": 0} for n in (1, 2, 3)])
    else:
        pipeline.attempt().failed(1, "primary key is (id, stock)")
    assert table.schema()["id"] == 0


def test_partitions_are_compared_only_when_the_pipeline_declares_them(db, pipeline, table):
    db.execute("ALTER TABLE items MODIFY stock INT NOT NULL")
    types = {"id": "INT", "name": "STRING", "stock": "INT"}
    table.create_in_java(types, ["id", "stock"], {}, partition=["stock"])
    pipeline.sink[MODE] = "CHECK"
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 0 WHERE id = 1")
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize(("key", "value"), [(MODE, True), (f"catalog.properties.{MODE}", "EXPAND")])
def test_a_switch_and_the_wrong_place_are_refused(pipeline, table, key, value):
    pipeline.sink[key] = value
    pipeline.attempt().failed(2, MODE)
