"""Tables join and leave the pipeline, and none ever ends up with only part of its rows."""

import shutil

import pytest

from support.mysql import PASSWORD


@pytest.mark.short_form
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

    # The binlogs of MariaDB and MySQL 5.7 don't say whether the statement did anything.
    assert (result.copied, result.applied) == ((3, 2) if db.server.is_mysql_8 else (5, 0))
    pipeline.assert_in_sync("parts", "fresh")


def test_one_altered_table_can_start_over_while_the_others_keep_their_place(db, pipeline):
    db.create_items("items")
    db.create_items("parts")
    pipeline.catch_up()
    db.execute("ALTER TABLE parts DROP PRIMARY KEY, ADD PRIMARY KEY (stock)")
    db.execute("DELETE FROM parts WHERE id = 1")
    db.add_items([4])

    pipeline.source["tables.exclude"] = f"{db.name}.parts"
    assert "parts is no longer selected" in pipeline.catch_up().stderr
    shutil.rmtree(pipeline.table("parts").path)
    del pipeline.source["tables.exclude"]

    assert pipeline.catch_up().copied == 2
    pipeline.assert_in_sync("items", "parts")


def test_a_rule_that_matches_no_table_is_warned_of(db, pipeline):
    db.create_items()
    pipeline.add_transform("itmes", {"converter-after-transform": "SOFT_DELETE"})
    assert "`transform[0].source-table`: it has no effect" in pipeline.catch_up().stderr


def test_a_pattern_that_matches_no_table_beside_one_that_does_is_warned_of(db, pipeline):
    db.create_items()
    pipeline.source["tables"] = f"{db.name}.items, {db.name}.itmes"
    assert f"`{db.name}.itmes` selects no table" in pipeline.catch_up().stderr


def test_a_new_table_that_gets_its_key_after_its_rows(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute(
        "CREATE TABLE parts AS SELECT * FROM items",
        "ALTER TABLE parts ADD PRIMARY KEY (id)",
        "DELETE FROM parts WHERE id = 1",
        "CREATE TABLE dumped (id INT NOT NULL, n INT)",
        "ALTER TABLE dumped ADD PRIMARY KEY (id)",
        "INSERT INTO dumped VALUES (1, 2)",
        "UPDATE dumped SET n = 3",
    )
    pipeline.catch_up()
    pipeline.assert_in_sync("parts", "dumped")


def test_a_key_for_a_table_whose_sink_has_older_rows_overwrites_nothing(db, pipeline):
    pipeline.settings["schema.change.behavior"] = "LENIENT"
    db.create_items()
    db.execute("CREATE TABLE log (id INT NOT NULL)", "INSERT INTO log VALUES (1)")
    pipeline.catch_up()
    db.execute(
        "DROP TABLE log",
        "CREATE TABLE log (id INT NOT NULL)",
        "INSERT INTO log VALUES (2)",
        "ALTER TABLE log ADD PRIMARY KEY (id)",
    )
    pipeline.attempt().failed(1, "log is paused", "--overwrite")
    assert {"id": 1} in pipeline.table("log").rows()


@pytest.mark.parametrize("way", ["rename", "wider pattern"])
def test_a_table_that_joins_is_copied_while_the_others_stream(db, pipeline, way):
    db.create_items("items")
    db.create_items("outside", rows=3000)
    pipeline.source["tables"] = f"{db.name}.items, {db.name}.parts"
    pipeline.catch_up()
    pipeline.set_chunk_size(10)
    pipeline.source["scan.snapshot.max-rows-per-second"] = 40
    if way == "rename":
        joined, run = "parts", pipeline.follow()
        db.execute("RENAME TABLE outside TO parts")
    else:
        pipeline.source["tables"] = rf"{db.name}.\.*"
        joined, run = "outside", pipeline.start()
    run.wait_until(pipeline.table(joined).snapshot_ids, "the first rows")
    db.execute(f"UPDATE {joined} SET stock = 0 WHERE id % 7 = 1")
    db.add_items([4])
    pipeline.wait_in_sync("items")
    assert run.stop().copied < 3000

    del pipeline.source["scan.snapshot.max-rows-per-second"]
    pipeline.set_chunk_size(500)
    pipeline.catch_up()
    pipeline.assert_in_sync("items", joined)


@pytest.mark.parametrize("option", ["scan", "scan.binlog"])
def test_flink_cdcs_options_for_new_tables_are_accepted(db, pipeline, option):
    db.create_items()
    pipeline.source[f"{option}.newly-added-table.enabled"] = True
    pipeline.catch_up()
    db.create_items("parts")
    pipeline.catch_up()
    pipeline.assert_in_sync("items", "parts")


def test_a_table_in_a_new_database_is_picked_up_with_that_databases_charset(db, pipeline):
    db.create_items()
    pipeline.source["tables"] = rf"{db.name}.items, {db.name}_[0-9].\.*"
    pipeline.document["route"] = [
        {"source-table": rf"{db.name}_[0-9].words", "sink-table": f"{db.name}.words"}
    ]
    pipeline.follow()
    for number, charset in enumerate(["gbk", "sjis"]):
        db.execute(
            f"CREATE DATABASE {db.name}_{number} CHARSET {charset}",
            f"CREATE TABLE {db.name}_{number}.words (id INT PRIMARY KEY, word VARCHAR(9))",
            f"INSERT INTO {db.name}_{number}.words VALUES ({number}, '山')",
        )
    pipeline.wait_for_rows("words", [{"id": 0, "word": "山"}, {"id": 1, "word": "山"}])
