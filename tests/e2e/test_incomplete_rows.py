"""Writes that the binlog holds without their whole rows pause their table, if it is ours."""

import pytest

from support.outcomes import follow_fix

SETTINGS = [
    ("binlog_format", "STATEMENT"),
    ("binlog_format", "MIXED"),
    ("binlog_row_image", "MINIMAL"),
    ("binlog_row_image", "NOBLOB"),
]


@pytest.fixture(autouse=True)
def copied(db, pipeline):
    """`items` is captured, and `other` isn't."""
    for table in ("items", "other"):
        db.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, picture BLOB, stock INT)")
        db.insert(table, [(1, b"one", 10), (2, b"two", 20)])
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.catch_up()


@pytest.mark.parametrize(("variable", "value"), SETTINGS)
def test_the_table_stops_after_what_came_before(db, pipeline, variable, value):
    db.insert("items", [(3, b"three", 30)])
    before = db.rows("items")
    with db.setting(variable, value):
        db.execute("UPDATE items SET stock = 0 WHERE id = 1")
    db.insert("items", [(4, b"four", 40)])

    for _ in range(2):
        stopped = pipeline.attempt().failed(1, "items", variable)
        pipeline.table().assert_holds(before)

    follow_fix(pipeline, stopped)
    pipeline.assert_in_sync()


@pytest.mark.parametrize(
    "statement", ["INSERT INTO items (id) VALUES (3)", "DELETE FROM items WHERE id = 1"]
)
def test_a_minimal_insert_or_delete_stops_the_table(db, pipeline, statement):
    with db.setting("binlog_row_image", "MINIMAL"):
        db.execute(statement)
    pipeline.attempt().failed(1, "items", "binlog_row_image")


@pytest.mark.parametrize(
    "statement",
    [
        "/* app */ insert low_priority ignore `{db}` . `items` set id = 3",
        "REPLACE items SELECT * FROM other",
        "UPDATE other o JOIN items i USING (id) SET i.stock = o.stock + 1",
        "DELETE i FROM other o, items AS i WHERE i.id = o.id",
        "DELETE FROM i USING other JOIN items i USING (id)",
        pytest.param(
            "WITH few AS (SELECT 1 AS id) UPDATE items JOIN few USING (id) SET stock = 0",
            marks=pytest.mark.only_on("8.4", "8.0", "9"),
        ),
        pytest.param(
            "SET STATEMENT max_statement_time = 9 FOR DELETE FROM items",
            marks=pytest.mark.only_on("mariadb"),
        ),
    ],
)
def test_each_form_of_statement_is_recognised(db, pipeline, statement):
    with db.setting("binlog_format", "STATEMENT"):
        db.execute(statement.format(db=db.name))
    pipeline.attempt().failed(1, "items", "binlog_format")


def test_a_statement_in_an_xa_transaction_stops_the_table(db, pipeline):
    with db.setting("binlog_format", "STATEMENT"):
        db.execute("XA START 'x'", "DELETE FROM items", "XA END 'x'", "XA PREPARE 'x'")
        db.execute("XA COMMIT 'x'")
    pipeline.attempt().failed(1, "items", "binlog_format")


@pytest.mark.all_servers
def test_such_writes_to_other_tables_are_harmless(db, pipeline):
    for variable, value in SETTINGS:
        with db.setting(variable, value):
            db.execute(
                "UPDATE other SET stock = stock + 1 /* not items */",
                "DELETE FROM other WHERE id IN (SELECT id FROM items)",
                "INSERT INTO other SELECT * FROM items",
                "UPDATE other SET picture = 'UPDATE items', stock = (SELECT MAX(stock) FROM items)",
            )
    db.insert("items", [(3, b"three", 30)])

    assert pipeline.catch_up().applied == 1
    pipeline.assert_in_sync()


def test_an_image_that_happens_to_be_whole_is_read(db, pipeline):
    with db.setting("binlog_row_image", "MINIMAL"):
        db.insert("items", [(3, b"three", 30)])
    pipeline.catch_up()
    pipeline.assert_in_sync()
