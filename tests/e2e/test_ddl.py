"""DDL that makes a table, that changes nothing that we carry, or that's unusually written."""

import pytest

from support.row_metadata import LEVELS, row_metadata


@pytest.mark.all_servers
def test_a_table_created_while_following_is_picked_up(db, pipeline):
    db.create_items()
    run = pipeline.follow()
    db.create_items("parts")
    pipeline.wait_in_sync("parts")
    run.stop()
    db.add_items([4], "parts")

    assert pipeline.catch_up().copied == 0
    pipeline.assert_in_sync("items", "parts")


def test_tables_created_from_others_are_picked_up(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute(
        "CREATE TABLE alike LIKE items",
        "INSERT INTO alike SELECT * FROM items",
        "CREATE TABLE selected (PRIMARY KEY (id)) AS SELECT * FROM items",
    )
    pipeline.catch_up()
    pipeline.assert_in_sync("alike", "selected")


def test_indexes_and_other_tables_may_change(db, pipeline):
    db.create_items()
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.catch_up()
    db.execute(
        "CREATE INDEX by_name ON items (name)",
        "ALTER TABLE items ADD INDEX by_stock (stock), DROP KEY by_name",
        "ALTER TABLE items RENAME INDEX by_stock TO stocked",
        "DROP INDEX stocked ON items",
        "ANALYZE TABLE items",
        "CREATE TABLE other (place POINT)",
        "ALTER TABLE other ADD (items INT, q INT)",
        "INSERT INTO other VALUES (POINT(1, 2), 3, 4)",
        "RENAME TABLE other TO items_2",
        "TRUNCATE items_2",
        "DROP TABLE items_2",
        "CREATE VIEW stocks AS SELECT stock FROM items",
    )
    db.add_items([4])

    assert pipeline.catch_up().applied == 1
    assert pipeline.lake_tables() == {"items"}
    pipeline.assert_in_sync()


@pytest.mark.parametrize("level", LEVELS)
def test_rows_are_read_with_the_columns_of_their_time(db, pipeline, level):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, v INT, w INT UNSIGNED)")
    pipeline.catch_up()
    with row_metadata(db, level):
        db.execute(
            "INSERT INTO items VALUES (1, -2, 3)",
            "ALTER TABLE items DROP v",
            "INSERT INTO items VALUES (4, 5)",
            "ALTER TABLE items ADD (p INT, q INT)",
            "INSERT INTO items VALUES (6, 7, -8, 9)",
        )
    pipeline.catch_up()
    pipeline.table().assert_holds(
        [
            {"id": 1, "v": -2, "w": 3, "p": None, "q": None},
            {"id": 4, "v": None, "w": 5, "p": None, "q": None},
            {"id": 6, "v": None, "w": 7, "p": -8, "q": 9},
        ]
    )


@pytest.mark.parametrize(
    ("level", "change"),
    [
        ("default", "ADD colour INT"),
        ("default", "MODIFY stock BIGINT"),
        ("MINIMAL", "MODIFY stock INT UNSIGNED"),
        ("default", "MODIFY name VARCHAR(200) AFTER stock"),
        ("FULL", "MODIFY id INT AFTER name, MODIFY stock INT FIRST"),
    ],
)
def test_a_change_that_the_binlog_lacks_stops_the_run_at_the_next_row(db, pipeline, level, change):
    db.create_items()
    pipeline.catch_up()
    db.add_items([4])
    before = db.rows("items")
    with db.setting("sql_log_bin", 0):
        db.execute(f"ALTER TABLE items {change}")
    with row_metadata(db, level):
        db.execute("INSERT INTO items (id, name, stock) VALUES (5, 'five', 50)")

    for _ in range(2):
        pipeline.attempt().failed(1, f"{db.name}.items")
        pipeline.table().assert_holds(before)


def test_a_temporary_table_with_a_captured_name_is_harmless(db, pipeline):
    db.create_items()
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()
    db.execute(
        "CREATE TEMPORARY TABLE items (n INT)",
        "ALTER TABLE items ADD m INT",
        "INSERT INTO items VALUES (1, 2)",
        "TRUNCATE items",
        "DROP TABLE items",
    )
    db.add_items([4])
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.mysql_only
@pytest.mark.not_on("5.7")
def test_a_generated_invisible_key_is_carried(db, pipeline):
    db.execute("SET sql_generate_invisible_primary_key = ON", "CREATE TABLE copied (n INT)")
    db.insert("copied", [(7,), (7,)])
    pipeline.catch_up()
    db.execute("CREATE TABLE created (n INT)", "CREATE TABLE selected AS SELECT n FROM copied")
    db.insert("created", [(7,), (7,)])
    tables = ("copied", "created", "selected")
    for table in tables:
        db.execute(
            f"DELETE FROM {table} LIMIT 1",
            # The server puts it second.
            f"ALTER TABLE {table} ADD m BIGINT UNSIGNED FIRST",
            f"UPDATE {table} SET m = 9",
        )
    pipeline.catch_up()
    pipeline.assert_in_sync(*tables)


@pytest.mark.servers("mariadb", "mariadb-11.8")
def test_the_hidden_column_of_a_long_unique_key_is_left_out(db, pipeline):
    definition = "(id INT PRIMARY KEY, body TEXT, UNIQUE (body))"
    db.execute(f"CREATE TABLE copied {definition}")
    pipeline.catch_up()
    db.execute(f"CREATE TABLE created {definition}")
    for table in ("copied", "created"):
        db.insert(table, [(1, "a"), (2, "b")])
        db.execute(f"ALTER TABLE {table} ADD n INT", f"UPDATE {table} SET n = 3 WHERE id = 1")
    pipeline.catch_up()
    pipeline.assert_in_sync("copied", "created")


@pytest.mark.only_on("mariadb")
@pytest.mark.parametrize("known_from", ["catalog", "create", "alter"])
def test_a_system_versioned_table_is_refused_by_name(db, pipeline, known_from):
    db.create_items()
    if known_from == "alter":
        db.execute("CREATE TABLE prices (id INT PRIMARY KEY)")
    if known_from != "catalog":
        pipeline.catch_up()
    db.execute(
        "ALTER TABLE prices ADD SYSTEM VERSIONING"
        if known_from == "alter"
        else "CREATE TABLE prices (id INT PRIMARY KEY) WITH SYSTEM VERSIONING",
        "INSERT INTO prices VALUES (1)",
    )
    pipeline.attempt().failed(1, "prices", "version", "tables.exclude")

    pipeline.source["tables.exclude"] = f"{db.name}.prices"
    db.add_items([4])
    pipeline.catch_up()
    pipeline.assert_in_sync()
