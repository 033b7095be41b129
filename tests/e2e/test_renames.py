"""A renamed table leaves its sink table behind, and is copied under a new name that matches."""

import pytest

from support.outcomes import follow_fix


@pytest.mark.all_servers
def test_every_form_of_rename_while_following(db, pipeline):
    forms = [
        "RENAME TABLE {old} TO {new}",
        "/* migration */ rename tables `{db}`.`{old}` to `{db}` . `{new}`",
        "RENAME TABLE {old} TO spare, spare TO {new}",
        "ALTER TABLE {old} RENAME {new}",
        "ALTER TABLE {old} RENAME AS {db}.{new}",
        "ALTER TABLE {old} ADD INDEX (name), RENAME TO {new}, ADD colour INT DEFAULT 6 FIRST",
    ]
    names = [(f"old{n}", f"new{n}") for n in range(len(forms))]
    for old, _ in names:
        db.create_items(old)
    run = pipeline.follow()
    left = {}
    for form, (old, new) in zip(forms, names, strict=True):
        db.add_items([4], old)
        left[old] = db.rows(old)
        db.execute(form.format(db=db.name, old=old, new=new), f"DELETE FROM {new} WHERE id = 1")
    pipeline.wait_in_sync(*(new for _, new in names))
    run.stop()
    for _, new in names:
        db.execute(f"UPDATE {new} SET stock = 0 WHERE id = 2")

    result = pipeline.catch_up()

    assert (result.copied, result.applied) == (0, len(forms))
    assert pipeline.lake_tables() == {name for pair in names for name in pair}
    for old, new in names:
        pipeline.table(old).assert_holds(left[old])
        pipeline.assert_in_sync(new)


@pytest.mark.mysql_only
def test_a_rename_that_is_logged_but_not_yet_committed_is_not_missed(db, pipeline):
    db.create_items("old")
    pipeline.follow()
    # The delay falls between the write to the binlog and the dictionary's commit. Without
    # syncs, readers get the event before it.
    with (
        db.setting("sync_binlog", 0, "GLOBAL"),
        db.setting("binlog_group_commit_sync_delay", 300_000, "GLOBAL"),
    ):
        db.execute("RENAME TABLE old TO items")
    pipeline.wait_in_sync()


def test_a_table_renamed_out_of_the_pattern_leaves_and_its_sink_table_stays(db, pipeline):
    db.create_items("items")
    db.create_items("parts")
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()
    db.add_items([4])
    before = db.rows("items")
    db.execute(
        f"CREATE DATABASE {db.name}_attic",
        f"RENAME TABLE items TO {db.name}_attic.items",
        f"DELETE FROM {db.name}_attic.items",
        f"DROP TABLE {db.name}_attic.items",
    )
    db.add_items([4], "parts")

    assert f"{db.name}.items" in pipeline.catch_up().stderr
    pipeline.table().assert_holds(before)
    pipeline.assert_in_sync("parts")


def test_a_table_renamed_several_times_while_stopped_arrives_whole(db, pipeline):
    db.create_items("first")
    pipeline.catch_up()
    db.execute("RENAME TABLE first TO second")
    db.add_items([4], "second")
    db.execute(
        "ALTER TABLE second DROP name, RENAME third",
        "DELETE FROM third WHERE id = 1",
        "RENAME TABLE third TO items",
        "INSERT INTO items VALUES (5, 50)",
    )
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_table_is_rotated_out_and_an_empty_one_takes_its_name(db, pipeline):
    db.create_items()
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.catch_up()
    db.execute("CREATE TABLE next LIKE items", "RENAME TABLE items TO archive, next TO items")
    db.add_items([4])
    db.add_items([5], "archive")

    assert "items is out of step" in pipeline.catch_up().stderr
    pipeline.assert_in_sync()


def test_a_rotated_log_without_a_key_can_keep_its_old_rows(db, pipeline):
    db.execute("CREATE TABLE log (n INT)", "INSERT INTO log VALUES (1), (1)")
    pipeline.source["tables"] = f"{db.name}.log"
    pipeline.catch_up()
    db.execute(
        "CREATE TABLE next LIKE log",
        "INSERT INTO log VALUES (2)",
        "RENAME TABLE log TO archive, next TO log",
        "INSERT INTO log VALUES (3)",
    )
    follow_fix(pipeline, pipeline.attempt().failed(1, f"{db.name}.log"), "--keep-rows")
    pipeline.table("log").assert_holds([{"n": n} for n in (1, 1, 2, 3)])


def test_a_table_that_takes_the_name_of_a_summed_one_stops_the_run(db, pipeline):
    db.create_items("items")
    db.create_items("next")
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.set_table_options(
        {"merge-engine": "aggregation", "fields.stock.aggregate-function": "sum"}
    )
    pipeline.catch_up()
    before = pipeline.table().rows()
    db.execute("RENAME TABLE items TO archive, next TO items")

    for _ in range(2):
        pipeline.attempt().failed(1, "items", "--overwrite")
        pipeline.table().assert_holds(before)


def test_a_table_that_was_away_for_a_while_misses_nothing_in_silence(db, pipeline):
    db.create_items()
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.catch_up()
    db.execute(
        "RENAME TABLE items TO away",
        "UPDATE away SET stock = 0",
        "DELETE FROM away WHERE id = 1",
        "RENAME TABLE away TO items",
    )
    follow_fix(pipeline, pipeline.attempt().failed(1, "items is paused"), "resnapshot")
    pipeline.assert_in_sync()


@pytest.mark.parametrize("behaviour", ["LENIENT", "EVOLVE"])
def test_two_tables_with_other_columns_trade_names(db, pipeline, behaviour):
    db.create_items()
    db.execute("CREATE TABLE parts (size INT, id INT PRIMARY KEY)")
    db.insert("parts", [(7, 1), (8, 2), (9, 3)])
    pipeline.settings["schema.change.behavior"] = behaviour
    pipeline.catch_up()
    db.execute("RENAME TABLE items TO spare, parts TO items, spare TO parts")
    db.insert("items", [(10, 4)])
    db.add_items([4], "parts")
    pipeline.catch_up()

    for name in ("items", "parts"):
        wanted = db.rows(name)
        found = sorted(pipeline.table(name).rows(), key=lambda row: row["id"])
        assert [{column: row.get(column) for column in wanted[0]} for row in found] == wanted


def test_a_renamed_shard_keeps_its_rows_in_the_merged_table(db, pipeline):
    db.create_items("items_1")
    db.create_items("items_2", rows=0)
    db.add_items([4, 5], "items_2")
    pipeline.add_route("items_[0-9]", "items")
    pipeline.catch_up()
    db.execute("RENAME TABLE items_2 TO items_3", "UPDATE items_3 SET stock = 0 WHERE id = 4")
    assert pipeline.catch_up().copied == 0
    pipeline.table().assert_holds(db.rows("items_1") + db.rows("items_3"))


def test_where_nothing_is_copied_a_renamed_table_brings_its_changes(db, pipeline):
    db.create_items("items")
    db.create_items("outside")
    pipeline.source["tables.exclude"] = f"{db.name}.outside"
    pipeline.source["scan.startup.mode"] = "latest-offset"
    pipeline.catch_up()
    db.execute("RENAME TABLE items TO goods, outside TO parts")
    for name in ("goods", "parts"):
        db.add_items([4], name)

    assert pipeline.catch_up().copied == 0
    for name in ("goods", "parts"):
        pipeline.table(name).assert_holds([{"id": 4, "name": "item 4", "stock": 40}])


def test_a_table_without_a_key_is_replaced_twice_before_the_run_reads_it(db, pipeline):
    """By then the catalog describes the second successor, and the rows are the first one's."""
    other = f"{db.name}_other"
    db.execute(f"CREATE DATABASE {other}", "CREATE TABLE notes (a INT)")
    pipeline.catch_up()
    for number, columns in enumerate(["a INT, b INT", "a INT, b INT, c INT"]):
        db.execute(
            f"CREATE TABLE {other}.new ({columns})",
            f"RENAME TABLE notes TO {other}.old{number}, {other}.new TO notes",
            f"INSERT INTO notes (a) VALUES ({number})",
        )
    pipeline.catch_up()
    pipeline.assert_in_sync("notes")
