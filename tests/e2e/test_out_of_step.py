"""DDL that changes rows without logging them puts its table out of step, and other DDL doesn't."""

import re

import pytest

from support.values import assert_same_rows

PARTITIONS = (
    "PARTITION BY RANGE (id)"
    " (PARTITION p0 VALUES LESS THAN (2), PARTITION p1 VALUES LESS THAN (1000))"
)

# The type of the column `v`, its value, and the clauses of an ALTER TABLE.
ROWLESS = {
    "default_number": ("INT", "1", "ADD n INT DEFAULT 6"),
    "default_expression": ("INT", "1", "ADD n INT DEFAULT (id + 1)"),
    "default_now": ("INT", "1", "ADD n DATETIME DEFAULT CURRENT_TIMESTAMP"),
    "default_in_a_list": ("INT", "1", "ADD (m INT, n CHAR(4) DEFAULT 'NULL')"),
    "not_null": ("INT", "1", "ADD n INT NOT NULL"),
    "made_again": ("INT", "1", "DROP v, ADD v INT"),
    "counter": ("INT", "1", "ADD n SERIAL"),
    "virtual_column": ("INT", "1", "ADD n INT AS (v + 1)"),
    "other_formula": ("INT AS (id + 1) STORED", "DEFAULT", "MODIFY v INT AS (id + 2) STORED"),
    "dropped_partition": ("INT", "1", "DROP PARTITION p0"),
    "emptied_partition": ("INT", "1", "TRUNCATE PARTITION p0"),
    "exchanged_partition": ("INT", "1", "EXCHANGE PARTITION p0 WITH TABLE exchanged"),
    "other_key": ("INT", "id", "DROP PRIMARY KEY, ADD PRIMARY KEY (v)"),
    "longer_key": ("INT", "1", "DROP PRIMARY KEY, ADD PRIMARY KEY (id, v)"),
    "nulls_filled": ("INT", "NULL", "MODIFY v INT NOT NULL"),
    "clamped": ("INT", "300", "MODIFY v TINYINT"),
    "sign_lost": ("INT", "-1", "MODIFY v INT UNSIGNED"),
    "cut": ("VARCHAR(9)", "'abcdef'", "MODIFY v VARCHAR(3)"),
    "trimmed": ("VARCHAR(9)", "'a  '", "MODIFY v CHAR(9)"),
    "rounded": ("DATETIME(3)", "'2024-01-02 03:04:05.6'", "MODIFY v DATETIME"),
    "to_whole": ("DOUBLE", "1.5", "MODIFY v INT"),
    "label_lost": ("ENUM('a', 'b')", "'b'", "MODIFY v ENUM('a', 'c')"),
    "members_reordered": ("SET('a', 'b')", "'a,b'", "MODIFY v SET('b', 'a')"),
    "label_to_number": ("ENUM('7', '8')", "'8'", "MODIFY v INT"),
    "number_to_label": ("INT", "2", "MODIFY v ENUM('a', 'b')"),
    "letters_lost": ("VARCHAR(9)", "'山'", "MODIFY v VARCHAR(9) CHARSET latin1"),
    "all_letters_lost": ("VARCHAR(9)", "'山'", "CONVERT TO CHARACTER SET latin1"),
    "text_to_bytes": ("VARCHAR(9) CHARSET latin1", "'é'", "MODIFY v VARBINARY(9)"),
}

HARMLESS = {
    "nullable": ("INT", "1", "ADD n INT"),
    "default_null": ("INT", "1", "ADD n INT NULL DEFAULT NULL COMMENT 'NOT NULL DEFAULT 6'"),
    "later_default": ("INT", "NULL", "ALTER v SET DEFAULT 6"),
    "restated": ("INT", "NULL", "MODIFY v INT DEFAULT 6 COMMENT 'count' FIRST"),
    "renamed": ("INT", "1", "CHANGE v w INT"),
    "dropped": ("INT", "1", "DROP v"),
    "wider": ("INT", "-1", "MODIFY v BIGINT"),
    "wider_and_signed": ("INT UNSIGNED", "1", "MODIFY v BIGINT"),
    "more_digits": ("DECIMAL(5,2)", "1.25", "MODIFY v DECIMAL(9,3)"),
    "longer": ("VARCHAR(9)", "'a'", "MODIFY v VARCHAR(300)"),
    "to_text": ("VARCHAR(9)", "'a'", "MODIFY v TEXT"),
    "finer": ("DATETIME", "'2024-01-02'", "MODIFY v DATETIME(3)"),
    "may_be_null": ("INT NOT NULL", "1", "MODIFY v INT"),
    "more_labels": ("ENUM('a', 'b')", "'b'", "MODIFY v ENUM('c', 'a', 'b')"),
    "to_unicode": ("VARCHAR(9) CHARSET latin1", "'é'", "CONVERT TO CHARACTER SET utf8mb4"),
    "other_default_set": ("VARCHAR(9)", "'山'", "DEFAULT CHARSET = latin1"),
    "same_key": ("INT", "1", "DROP PRIMARY KEY, ADD PRIMARY KEY (id)"),
    "rebuilt": ("INT", "1", "ENGINE = InnoDB, ADD INDEX (v)"),
    "added_partition": ("INT", "1", "ADD PARTITION (PARTITION p2 VALUES LESS THAN MAXVALUE)"),
    "merged_partitions": (
        "INT",
        "1",
        "REORGANIZE PARTITION p0, p1 INTO (PARTITION p VALUES LESS THAN (1000))",
    ),
    "no_partitions": ("INT", "1", "REMOVE PARTITIONING"),
}


def warned_of(log):
    return set(re.findall(r"\.(\w+) is out of step", log))


def alter_all(db, pipeline, cases):
    """Returns the log of the run that meets the changes."""
    pipeline.settings["schema.change.behavior"] = "TRY_EVOLVE"
    for table, (kind, value, clauses) in cases.items():
        partitions = PARTITIONS if "PARTITION" in clauses else ""
        db.execute(
            f"CREATE TABLE {table} (id INT PRIMARY KEY, v {kind}) {partitions}",
            f"INSERT INTO {table} VALUES (1, {value}), (2, {value})",
        )
    pipeline.catch_up()
    db.execute("SET sql_mode = ''")
    for table, (_, _, clauses) in cases.items():
        db.execute(f"ALTER TABLE {table} {clauses}")
    return pipeline.catch_up().stderr


@pytest.mark.all_servers
def test_each_change_without_rows_names_its_table(db, pipeline):
    db.execute("CREATE TABLE exchanged (id INT PRIMARY KEY, v INT)")
    cases = dict(ROWLESS)
    if db.server.version == "5.7":
        del cases["default_expression"]
    assert warned_of(alter_all(db, pipeline, cases)) == {*cases, "exchanged"}


@pytest.mark.all_servers
def test_changes_that_keep_every_value_leave_the_table_in_step(db, pipeline):
    assert warned_of(alter_all(db, pipeline, HARMLESS)) == set()
    pipeline.assert_in_sync(*HARMLESS)


def test_changes_go_on_arriving_in_a_table_that_is_out_of_step(db, pipeline):
    pipeline.settings["schema.change.backfill"] = False
    db.create_items()
    pipeline.catch_up()
    db.execute(
        "ALTER TABLE items ADD n INT DEFAULT 6",
        "ALTER TABLE items DROP PRIMARY KEY, ADD PRIMARY KEY (stock)",
        "UPDATE items SET name = 'one' WHERE id = 1",
        "DELETE FROM items WHERE id = 2",
    )
    log = pipeline.catch_up().stderr

    assert warned_of(log) == {"items"}
    assert "resnapshot" in log
    assert_same_rows(
        pipeline.table().rows(),
        [
            {"id": 1, "name": "one", "stock": 10, "n": 6},
            {"id": 3, "name": "item 3", "stock": 30, "n": None},
        ],
    )


def test_a_key_that_is_dropped_and_added_again_in_two_statements(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items DROP PRIMARY KEY", "ALTER TABLE items ADD PRIMARY KEY (id)")
    db.execute("UPDATE items SET stock = 0 WHERE id = 1", "DELETE FROM items WHERE id = 2")
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_one_shards_truncate_leaves_the_merged_table_out_of_step(db, pipeline):
    db.create_items("items_1")
    db.create_items("items_2", rows=0)
    db.add_items([4], "items_2")
    pipeline.add_route("items_[0-9]", "items")
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.settings["schema.change.backfill"] = False
    pipeline.catch_up()
    db.execute("TRUNCATE items_2")

    assert warned_of(pipeline.catch_up().stderr) & {"items", "items_2"}
    assert len(pipeline.table().rows()) == 4


@pytest.mark.only_on("mariadb")
def test_the_ways_in_which_only_mariadb_loses_rows(db, pipeline):
    db.execute(
        "CREATE TABLE doubled (id INT PRIMARY KEY, v INT)",
        f"CREATE TABLE split (id INT PRIMARY KEY, v INT) {PARTITIONS}",
    )
    for table in ("doubled", "split"):
        db.insert(table, [(1, 7), (2, 7)])
    pipeline.catch_up()
    db.execute(
        "ALTER IGNORE TABLE doubled ADD UNIQUE (v)",
        "ALTER TABLE split CONVERT PARTITION p0 TO TABLE piece",
    )
    assert warned_of(pipeline.catch_up().stderr) == {"doubled", "split"}
    pipeline.assert_in_sync("piece")


@pytest.mark.all_servers
@pytest.mark.parametrize("known_from", ["catalog", "create", "alter"])
def test_with_backfills_declined_a_cascade_is_warned_of(db, pipeline, known_from):
    pipeline.settings["schema.change.backfill"] = False
    cascading = {
        "deleted": "ON DELETE CASCADE",
        "updated": "ON DELETE RESTRICT ON UPDATE CASCADE",
        "nulled": "ON DELETE SET NULL",
    }
    others = {"plain": "", "restricted": "ON UPDATE NO ACTION ON DELETE RESTRICT"}
    db.create_items()
    if known_from != "catalog":
        pipeline.catch_up()
    for table, action in {**cascading, **others}.items():
        key = f"FOREIGN KEY (item) REFERENCES items (id) {action}"
        create = f"CREATE TABLE {table} (id INT PRIMARY KEY, item INT"
        if known_from == "alter":
            db.execute(f"{create})", f"ALTER TABLE {table} ADD CONSTRAINT of_{table} {key}")
        else:
            db.execute(f"{create}, {key})")
    assert warned_of(pipeline.catch_up().stderr) == set()

    db.execute("DELETE FROM items WHERE id = 1", "UPDATE items SET id = 9 WHERE id = 2")
    result = pipeline.catch_up()
    assert (warned_of(result.stderr), result.copied) == (set(cascading), 0)
