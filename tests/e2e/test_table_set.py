"""Tables join and leave the pipeline, and none ever ends up with only part of its rows."""

import shutil

from support.mysql import PASSWORD


def test_a_table_that_the_user_could_not_see_is_copied_after_the_grant(db, pipeline):
    db.create_items("items")
    db.create_items("parts")
    user = pipeline.source["username"] = f"{db.name}_reader"
    db.execute(
        f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'",
        f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}",
        f"GRANT SELECT ON items TO {user}",
    )
    pipeline.catch_up()
    db.add_items([4], "parts")
    assert f"{db.name}.parts isn't captured" in pipeline.catch_up().stderr
    assert pipeline.lake_tables() == {"items"}

    db.execute(f"GRANT SELECT ON parts TO {user}")
    assert pipeline.catch_up().copied == 4
    pipeline.assert_in_sync("items", "parts")


def test_a_table_loaded_without_the_binlog_is_copied_at_its_first_change(db, pipeline):
    db.create_items()
    run = pipeline.follow()
    with db.setting("sql_log_bin", 0):
        db.create_items("parts")
    db.add_items([4], "parts")
    pipeline.wait_in_sync("parts")
    assert run.stop().copied == 3 + 4


def test_create_if_not_exists_is_believed_only_when_it_made_the_table(db, pipeline):
    db.create_items("items")
    db.create_items("parts")
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.catch_up()
    db.execute(
        "CREATE TABLE IF NOT EXISTS parts LIKE items", "CREATE TABLE IF NOT EXISTS fresh LIKE items"
    )
    db.add_items([1, 2], "fresh")
    pipeline.source["tables"] = rf"{db.name}.\.*"

    result = pipeline.catch_up()

    assert (result.copied, result.applied) == (3, 2)
    pipeline.assert_in_sync("parts", "fresh")


def test_one_altered_table_can_start_over_while_the_others_keep_their_place(db, pipeline):
    db.create_items("items")
    db.create_items("parts")
    pipeline.catch_up()
    db.execute("ALTER TABLE parts DROP PRIMARY KEY, ADD PRIMARY KEY (stock)")
    db.execute("DELETE FROM parts WHERE id = 1")
    db.add_items([4])
    pipeline.attempt().failed(1, "parts", "tables.exclude")

    pipeline.source["tables.exclude"] = f"{db.name}.parts"
    assert "parts is no longer selected" in pipeline.catch_up().stderr
    shutil.rmtree(pipeline.table("parts").path)
    del pipeline.source["tables.exclude"]

    assert pipeline.catch_up().copied == 2
    pipeline.assert_in_sync("items", "parts")


def test_a_table_that_comes_back_onto_its_old_rows_is_warned_of(db, pipeline):
    db.create_items("items")
    db.create_items("parts")
    pipeline.catch_up()
    pipeline.source["tables.exclude"] = f"{db.name}.parts"
    pipeline.catch_up()
    del pipeline.source["tables.exclude"]
    assert "parts already has rows" in pipeline.catch_up().stderr


def test_a_cascading_foreign_key_is_warned_of(db, pipeline):
    db.create_items()
    db.execute(
        "CREATE TABLE notes (id INT PRIMARY KEY, item INT,"
        " CONSTRAINT owner FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE)"
    )
    assert "notes: the foreign key `owner` cascades" in pipeline.catch_up().stderr


def test_a_rule_that_matches_no_table_is_warned_of(db, pipeline):
    db.create_items()
    pipeline.add_transform("itmes", {"converter-after-transform": "SOFT_DELETE"})
    assert "`transform[0].source-table`: it has no effect" in pipeline.catch_up().stderr


def test_a_pattern_that_matches_no_table_beside_one_that_does_is_warned_of(db, pipeline):
    db.create_items()
    pipeline.source["tables"] = f"{db.name}.items, {db.name}.itmes"
    assert f"`{db.name}.itmes` selects no table" in pipeline.catch_up().stderr


def test_a_new_table_without_a_key_is_copied_once_it_has_one(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute("CREATE TABLE parts AS SELECT * FROM items")
    pipeline.attempt().failed(1, "parts", "primary key")

    db.execute("ALTER TABLE parts ADD PRIMARY KEY (id)")
    assert pipeline.catch_up().copied == 3
    pipeline.assert_in_sync("parts")
