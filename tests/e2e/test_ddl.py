"""DDL that makes a table, that changes nothing that we carry, or that can't be followed."""

import pytest


@pytest.mark.both_servers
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


@pytest.mark.parametrize(
    "statement",
    [
        "/* migration */ alter table `items` add index (name), rename to renamed",
        "ALTER TABLE items ADD place POINT",
        "ALTER TABLE items DROP PRIMARY KEY, ADD PRIMARY KEY (stock)",
        "RENAME TABLE items TO renamed",
    ],
)
def test_other_ddl_stops_the_run_after_what_came_before(db, pipeline, statement):
    db.create_items("items")
    db.create_items("parts")
    pipeline.catch_up()
    db.add_items([4])
    before = {name: db.rows(name) for name in ("items", "parts")}
    db.execute(statement)
    db.add_items([4], "parts")

    for _ in range(2):
        pipeline.attempt().failed(1, db.name)
        for name, rows in before.items():
            pipeline.table(name).assert_holds(rows)
