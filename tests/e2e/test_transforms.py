"""Projections, keys and options from `transform`, and the bundled SOFT_DELETE."""

import pytest

from support.values import by_key


@pytest.mark.quick
def test_a_projection_picks_renames_and_orders_columns(db, pipeline):
    db.create_items("items")
    db.create_items("parts")
    pipeline.add_transform("items", {"projection": "stock AS quantity, id"})
    # Only the first rule that matches a table is used.
    pipeline.add_transform("items", {"projection": "id"})
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 0 WHERE id = 1", "DELETE FROM items WHERE id = 2")
    pipeline.catch_up()

    assert list(pipeline.table().types()) == ["quantity", "id"]
    pipeline.table().assert_holds([{"quantity": 0, "id": 1}, {"quantity": 30, "id": 3}])
    pipeline.assert_in_sync("parts")


def test_the_event_type_column_names_each_image(db, pipeline):
    db.create_items(rows=1)
    pipeline.keep_changelog()
    pipeline.add_transform("items", {"projection": r"\*, __data_event_type__ AS op"})
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 0", "DELETE FROM items")
    pipeline.catch_up()

    seen = [(kind, row["op"]) for kind, row in pipeline.table().changelog()]
    assert seen == [("+I", "+I"), ("-U", "-U"), ("+U", "+U"), ("-D", "-D")]


def test_an_update_of_the_sinks_own_key_leaves_no_old_row(db, pipeline):
    db.create_items()
    pipeline.keep_changelog()
    pipeline.set_table_options({"bucket": 1})
    pipeline.add_transform("items", {"primary-keys": "name", "table-options": "bucket=4"})
    pipeline.catch_up()
    db.execute("UPDATE items SET name = 'renamed' WHERE id = 1")
    pipeline.catch_up()

    table = pipeline.table()
    assert (table.schema()["primaryKeys"], table.schema()["options"]["bucket"]) == (["name"], "4")
    pipeline.assert_in_sync()
    table.assert_found_by_key(db.rows("items"))
    assert [kind for kind, _ in by_key(table.changelog(), ["name"])["item 1",]] == ["+I", "-D"]


@pytest.mark.quick
def test_soft_delete_keeps_a_deleted_row_with_its_last_values(db, pipeline):
    db.create_items(rows=5)
    pipeline.add_transform(
        "items",
        {
            "projection": r"\*, __data_event_type__ AS op",
            "converter-after-transform": "SOFT_DELETE",
        },
    )
    run = pipeline.follow()
    db.execute(
        "UPDATE items SET stock = 0 WHERE id IN (2, 3)",
        "DELETE FROM items WHERE id IN (3, 4)",
        "INSERT INTO items VALUES (4, 'back', 1)",
        "UPDATE items SET id = 6 WHERE id = 5",
    )
    expected = [
        {"id": 1, "name": "item 1", "stock": 10, "op": "+I"},
        {"id": 2, "name": "item 2", "stock": 0, "op": "+U"},
        {"id": 3, "name": "item 3", "stock": 0, "op": "-D"},
        {"id": 4, "name": "back", "stock": 1, "op": "+I"},
        {"id": 5, "name": "item 5", "stock": 50, "op": "-D"},
        {"id": 6, "name": "item 5", "stock": 50, "op": "+I"},
    ]
    pipeline.wait_for_rows("items", expected)
    run.stop()
    pipeline.table().assert_every_reader_sees(expected)


def test_soft_delete_leaves_no_copy_when_a_row_only_moves_partition(db, pipeline):
    db.create_items()
    rule = {"partition-keys": "stock", "converter-after-transform": "SOFT_DELETE"}
    pipeline.add_transform("items", rule)
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 0 WHERE id = 1")
    pipeline.catch_up()
    pipeline.assert_in_sync()
