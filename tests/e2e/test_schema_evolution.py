"""Schema changes from real DDL, under each `schema.change.behavior`."""

import random
import signal

import pytest


@pytest.fixture
def evolving(pipeline):
    pipeline.settings["schema.change.behavior"] = "EVOLVE"


def change_everything(db):
    db.execute(
        "ALTER TABLE items ADD colour VARCHAR(9) AFTER id",
        "UPDATE items SET colour = 'red' WHERE id = 1",
        "ALTER TABLE items CHANGE name title VARCHAR(300), MODIFY stock BIGINT FIRST",
        "INSERT INTO items VALUES (5000000000, 4, 'blue', 'four')",
    )


@pytest.mark.both_servers
@pytest.mark.full_matrix
def test_evolve_follows_the_source_and_rewrites_no_file(db, pipeline, evolving):
    db.create_items()
    pipeline.catch_up()
    table = pipeline.table()
    first_files = {file["path"] for file in table.live_files()}
    change_everything(db)
    pipeline.catch_up()

    assert list(table.types().items()) == [
        ("stock", "BIGINT"),
        ("id", "INT NOT NULL"),
        ("colour", "VARCHAR(9)"),
        ("title", "VARCHAR(300)"),
    ]
    assert first_files <= {file["path"] for file in table.live_files()}
    table.assert_every_reader_sees(db.rows("items"))

    db.execute("ALTER TABLE items DROP title", "ALTER TABLE items ADD title INT")
    db.execute("ALTER TABLE items RENAME COLUMN id TO number", "DELETE FROM items WHERE number = 2")
    pipeline.catch_up()
    table.assert_java_sees(db.rows("items"))
    table.assert_found_by_key(db.rows("items"))


@pytest.mark.quick
@pytest.mark.short_form
def test_lenient_takes_nothing_away(db, pipeline):
    pipeline.settings["schema.change.behavior"] = "LENIENT"
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, name VARCHAR(200) NOT NULL, stock INT)")
    db.add_items([1, 2])
    pipeline.catch_up()
    change_everything(db)
    db.execute("TRUNCATE items", "DROP TABLE items")
    log = pipeline.catch_up().stderr

    table = pipeline.table()
    assert list(table.types().items()) == [
        ("id", "INT NOT NULL"),
        ("name", "VARCHAR(200)"),
        ("stock", "BIGINT"),
        ("colour", "VARCHAR(9)"),
        ("title", "VARCHAR(300)"),
    ]
    assert sorted(tuple(row.values()) for row in table.rows()) == [
        (1, "item 1", 10, "red", None),
        (2, "item 2", 20, None, None),
        (4, None, 5000000000, "blue", "four"),
    ]
    assert log.count("keeps its rows") == 2

    db.execute(
        "CREATE TABLE items (id INT PRIMARY KEY, size INT)", "INSERT INTO items VALUES (5, 6)"
    )
    pipeline.catch_up()
    assert {row["id"]: row["size"] for row in table.rows()} == {1: None, 2: None, 4: None, 5: 6}


def test_after_a_stop_under_exception_another_mode_loses_nothing(db, pipeline):
    db.create_items()
    pipeline.settings["schema.change.behavior"] = "exception"
    pipeline.catch_up()
    db.add_items([9])
    before = db.rows("items")
    change_everything(db)
    for _ in range(2):
        pipeline.attempt().failed(1, "colour", "EXCEPTION")
        pipeline.table().assert_holds(before)

    pipeline.catch_up("-D", "schema.change.behavior=EVOLVE")
    pipeline.assert_in_sync()


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("pipeline", "schema.change.behavior", "IGNORE"),
        ("source", "schema-change.enabled", False),
        ("sink", "exclude.schema.changes", ["column"]),
        ("sink", "include.schema.changes", ["drop.column"]),
    ],
)
def test_an_ignored_change_is_told_and_a_value_that_does_not_fit_stops(
    db, pipeline, section, key, value
):
    db.create_items()
    pipeline.document[section][key] = value
    pipeline.catch_up()
    db.execute("ALTER TABLE items ADD colour INT, MODIFY stock BIGINT")
    db.insert("items", [(4, "four", 40, 1)])
    assert "`colour`" in pipeline.catch_up().stderr
    assert pipeline.table().schema()["id"] == 0
    assert len(pipeline.table().rows()) == 4

    db.insert("items", [(5, "five", 2**40, 1)])
    pipeline.attempt().failed(1, "`stock`", "id=5", str(2**40))
    del pipeline.document[section][key]
    pipeline.catch_up()
    assert {"id": 5, "name": "five", "stock": 2**40, "colour": 1} in pipeline.table().rows()


def test_try_evolve_forgives_what_paimon_cannot_do(db, pipeline, evolving):
    pipeline.settings["schema.change.backfill"] = False
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items MODIFY id BIGINT, ADD colour INT")
    db.insert("items", [(4, "four", 40, 1)])
    pipeline.attempt().failed(1, "key column", "TRY_EVOLVE")

    pipeline.settings["schema.change.behavior"] = "TRY_EVOLVE"
    assert "key column" in pipeline.catch_up().stderr
    assert pipeline.table().types()["id"] == "INT NOT NULL"
    pipeline.assert_in_sync()


@pytest.mark.parametrize("buckets", [2, -1])
def test_truncate_and_drop_are_real_once_they_are_let_through(db, pipeline, buckets):
    db.create_items("items", rows=9)
    db.create_items("parts")
    pipeline.set_table_options({"bucket": buckets})
    pipeline.sink["exclude.schema.changes"] = []
    pipeline.catch_up()
    db.add_items([10])
    db.execute("TRUNCATE items", "DROP TABLE parts")
    db.add_items([2, 11])
    pipeline.catch_up()
    assert pipeline.lake_tables() == {"items"}
    pipeline.table().assert_every_reader_sees(db.rows("items"))

    db.execute("DROP TABLE items", "CREATE TABLE items (code CHAR(2) PRIMARY KEY)")
    db.insert("items", [("ab",)])
    pipeline.catch_up()
    pipeline.table().assert_every_reader_sees([{"code": "ab"}])


def test_a_dropped_database_leaves_its_sink_tables(db, pipeline, evolving):
    db.create_items()
    pipeline.catch_up()
    rows = db.rows("items")
    db.execute(f"DROP DATABASE {db.name}")
    assert "keeps its rows" in pipeline.catch_up().stderr
    pipeline.table().assert_holds(rows)


def test_comments_are_carried_when_asked_for(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY COMMENT '编号', n INT) COMMENT 'it''s old'")
    pipeline.source["include-comments.enabled"] = True
    pipeline.catch_up()
    assert pipeline.table().schema()["comment"] == "it's old"
    db.execute(
        "ALTER TABLE items MODIFY n INT COMMENT 'count', ENGINE=InnoDB COMMENT='new'",
        "CREATE TABLE parts (id INT PRIMARY KEY COMMENT 'part') COMMENT='parts'",
    )
    pipeline.catch_up()

    def comments(name):
        schema = pipeline.table(name).schema()
        return [schema["comment"], *(field["description"] for field in schema["fields"])]

    assert (comments("items"), comments("parts")) == (["new", "编号", "count"], ["parts", "part"])


RETYPES = [
    ("TINYINT(1)", "INT", "1"),
    ("INT", "VARCHAR(20)", "-12"),
    ("INT", "DECIMAL(12,2)", "7"),
    ("BIGINT", "SMALLINT", "7"),
    ("FLOAT", "DOUBLE", "7.7"),
    ("DECIMAL(8,3)", "DECIMAL(12,4)", "1.255"),
    ("DECIMAL(8,3)", "DECIMAL(6,2)", "-1.255"),
    ("DECIMAL(8,3)", "TEXT", "0.050"),
    ("CHAR(3)", "CHAR(9)", "'ab'"),
    ("VARCHAR(9)", "VARCHAR(3)", "'天地'"),
    ("VARCHAR(9)", "INT", "'42'"),
    ("VARCHAR(9)", "VARBINARY(20)", "'天地'"),
    ("VARCHAR(20)", "DATETIME", "'2024-01-02 03:04:05'"),
    ("BINARY(2)", "BINARY(4)", "'ab'"),
    ("DATE", "DATETIME(3)", "'2024-01-02'"),
    ("DATETIME", "DATETIME(6)", "'2024-01-02 03:04:05'"),
    ("DATETIME(3)", "VARCHAR(30)", "'2024-01-02 03:04:05.600'"),
    ("DATETIME(3)", "DATETIME", "'1969-01-02 03:04:05'"),
    ("TIMESTAMP", "TIMESTAMP(6)", "'2024-01-02 03:04:05'"),
    ("ENUM('a','b')", "ENUM('c','b','a')", "'b'"),
]


def test_old_values_read_the_same_in_java_and_after_our_compaction(db, pipeline):
    columns = ", ".join(f"c{n} {old} NULL" for n, (old, _, _) in enumerate(RETYPES))
    values = ", ".join(value for _, _, value in RETYPES)
    db.execute(
        f"CREATE TABLE items (id VARCHAR(5) PRIMARY KEY, {columns})",
        f"INSERT INTO items VALUES ('a', {values}), ('z', {values})",
    )
    pipeline.set_table_options({"bucket": 1, "num-sorted-run.compaction-trigger": 3})
    pipeline.catch_up()
    changes = ", ".join(f"MODIFY c{n} {new} NULL" for n, (_, new, _) in enumerate(RETYPES))
    db.execute(f"ALTER TABLE items MODIFY id VARCHAR(50), {changes}")
    pipeline.catch_up()
    table = pipeline.table()
    table.assert_java_sees(db.rows("items"))

    for key in ("b" * 50, "c", "d"):
        db.execute(f"INSERT INTO items (id) VALUES ('{key}')")
        pipeline.catch_up()
    assert len(table.live_files()) < 3
    table.assert_every_reader_sees(db.rows("items"))
    table.assert_found_by_key(db.rows("items"))


def test_a_column_stays_wide_for_values_that_only_the_lake_still_has(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, n BIGINT)")
    db.insert("items", [(1, 2**40), (2, 5)])
    pipeline.add_transform("items", {"converter-after-transform": "SOFT_DELETE"})
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id = 1", "ALTER TABLE items MODIFY n INT")

    assert str(2**40) in pipeline.catch_up().stderr
    pipeline.table().assert_every_reader_sees([{"id": 1, "n": 2**40}, {"id": 2, "n": 5}])


def test_without_a_star_only_projected_columns_change(db, pipeline, evolving):
    db.create_items(rows=1)
    pipeline.add_transform("items", {"projection": "id, stock, stock + 1 AS more"})
    pipeline.catch_up()
    db.execute("ALTER TABLE items ADD colour INT FIRST, DROP name, MODIFY stock BIGINT")
    pipeline.catch_up()
    assert pipeline.table().types() == {"id": "INT NOT NULL", "stock": "BIGINT", "more": "BIGINT"}


def test_a_rule_follows_a_renamed_column_and_edits_are_still_judged(db, pipeline, evolving):
    db.create_items(rows=2)
    rule = {"projection": r"\*, stock / 20 AS pt", "filter": "id > 0", "primary-keys": "id, pt"}
    pipeline.add_transform("items", rule)
    pipeline.catch_up()
    db.execute(
        "ALTER TABLE items RENAME COLUMN stock TO amount, RENAME COLUMN id TO pk, DROP name",
        "UPDATE items SET amount = 40 WHERE pk = 1",
    )
    assert "renamed to `amount`" in pipeline.catch_up().stderr
    pipeline.catch_up()
    expected = [{"pk": 1, "amount": 40, "pt": 2}, {"pk": 2, "amount": 20, "pt": 1}]
    pipeline.table().assert_java_sees(expected)

    mended = {"projection": r"\*, amount / 20 AS pt", "filter": "pk > 0", "primary-keys": "pk, pt"}
    pipeline.document["transform"][0].update(mended)
    assert pipeline.check().report["edits"] == []
    pipeline.document["transform"][0]["projection"] = r"\*, amount / 10 AS pt"
    pipeline.attempt().failed(2, "refused")


def test_a_projected_column_keeps_its_name_and_a_dropped_one_pauses_it(db, pipeline, evolving):
    db.create_items(rows=1)
    pipeline.add_transform("items", {"projection": "id, name, stock"})
    pipeline.catch_up()
    db.execute("ALTER TABLE items RENAME COLUMN name TO title")
    db.add_items([2])
    db.execute("ALTER TABLE items DROP stock", "INSERT INTO items VALUES (3, 'three')")
    pipeline.attempt().failed(1, "`stock`", "DROP stock")

    pipeline.document["transform"][0]["projection"] = "id, title AS name"
    pipeline.catch_up()
    assert sorted(tuple(row.values()) for row in pipeline.table().rows()) == [
        (1, "item 1", 10),
        (2, "item 2", 20),
        (3, "three", None),
    ]


def test_a_retype_that_would_move_a_computed_key_stops_in_any_mode(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, made DATETIME NOT NULL)")
    rule = {"projection": "id, DATE_FORMAT(made, 'yyyyMMdd') AS pt", "partition-keys": "pt"}
    pipeline.add_transform("items", rule)
    pipeline.settings["schema.change.behavior"] = "TRY_EVOLVE"
    pipeline.catch_up()
    db.execute("ALTER TABLE items MODIFY made DATETIME(3) NOT NULL")
    pipeline.catch_up()
    db.execute("ALTER TABLE items MODIFY made TIMESTAMP(3) NOT NULL")
    pipeline.attempt().failed(1, "`pt`", "`made`")


@pytest.mark.parametrize("restarts", [False, True])
def test_a_table_made_again_after_an_ignored_drop(db, pipeline, evolving, restarts):
    db.create_items(rows=1)
    db.create_items("parts")
    pipeline.sink["exclude.schema.changes"] = ["drop.table"]
    pipeline.catch_up()
    db.execute("DROP TABLE items")
    for _ in range(2 * restarts):
        pipeline.catch_up()
    db.execute(
        "CREATE TABLE items (id INT PRIMARY KEY, stock INT, size INT)",
        "INSERT INTO items VALUES (2, 20, 7)",
        "ALTER TABLE items MODIFY stock BIGINT",
    )
    pipeline.catch_up()
    pipeline.table().assert_holds(
        [
            {"id": 1, "name": "item 1", "stock": 10, "size": None},
            {"id": 2, "name": None, "stock": 20, "size": 7},
        ]
    )


@pytest.mark.own_server("--lower-case-table-names=1")
def test_columns_are_in_lower_case_where_the_server_ignores_case(db, pipeline):
    db.execute("CREATE TABLE Items (Id INT PRIMARY KEY)", "INSERT INTO Items VALUES (1)")
    pipeline.add_transform("items", {"filter": "id > 0"})
    assert pipeline.check().errors == []
    pipeline.catch_up()
    db.execute("ALTER TABLE ITEMS ADD userId INT", "INSERT INTO items VALUES (2, 3)")
    pipeline.catch_up()
    pipeline.table().assert_holds([{"id": 1, "userid": None}, {"id": 2, "userid": 3}])


def test_a_start_before_the_create_follows_the_whole_history(db, pipeline, evolving):
    file, offset, _ = db.position()
    db.create_items()
    change_everything(db)
    pipeline.source["scan.startup.mode"] = "specific-offset"
    pipeline.source["scan.startup.specific-offset.file"] = file
    pipeline.source["scan.startup.specific-offset.pos"] = offset
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize(
    "point",
    [
        "after-checkpoint-stored",
        "after-schema",
        "after-snapshot",
        "after-snapshot:2",
        "during-drop",
    ],
)
@pytest.mark.quick
def test_a_crash_amid_schema_changes(db, pipeline, evolving, point):
    db.create_items("items")
    db.create_items("parts")
    pipeline.catch_up()
    change_everything(db)
    db.execute("TRUNCATE items", "DROP TABLE parts", "INSERT INTO items (id) VALUES (8)")
    db.create_items("parts", rows=1)

    assert pipeline.attempt(env={"INLET_CRASH_AT": point}).code == -signal.SIGABRT
    pipeline.catch_up()
    pipeline.assert_in_sync("items", "parts")


@pytest.mark.both_servers
def test_ddl_while_the_table_is_being_copied(db, pipeline, evolving):
    db.create_items(rows=3000)
    pipeline.set_chunk_size(2)
    pipeline.settings["execution.checkpointing.interval"] = "10ms"
    run = pipeline.start()
    run.wait_until(pipeline.table().snapshot_ids, "the first rows")
    # The lock holds the copy's queries back until the table has changed under them.
    db.execute("LOCK TABLES items WRITE")
    assert "following the binlog" not in run.log
    db.execute(
        "ALTER TABLE items ADD word VARCHAR(9) CHARSET latin1 FIRST",
        "UPDATE items SET word = 'é' WHERE id % 3 = 0",
        "ALTER TABLE items CHANGE stock amount BIGINT",
        "UNLOCK TABLES",
    )
    pipeline.wait_in_sync()


@pytest.mark.parametrize("seed", range(3))
def test_random_ddl_between_random_rows(db, pipeline, evolving, seed):
    chance = random.Random(seed)
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, c0 INT)")
    pipeline.set_table_options({"num-sorted-run.compaction-trigger": 2})
    pipeline.catch_up()
    columns = ["c0"]
    for step in range(1, 40):
        column, new = chance.choice(columns), f"c{step}"
        place = chance.choice(["", "FIRST", "AFTER id"])
        clause, added, removed = chance.choice(
            [
                (f"ADD {new} INT {place}", [new], []),
                (f"DROP {column}, ADD {new} INT", [new], [column]),
                (f"CHANGE {column} {new} BIGINT {place}", [new], [column]),
                (f"MODIFY {column} {chance.choice(['INT', 'DECIMAL(9,0)'])} {place}", [], []),
            ]
        )
        columns = [name for name in columns if name not in removed] + added
        db.execute(
            f"ALTER TABLE items {clause}",
            f"REPLACE INTO items (id, {chance.choice(columns)}) VALUES ({step % 9}, {step})",
        )
        if step % 13 == 0:
            pipeline.catch_up()
            pipeline.table().assert_java_sees(db.rows("items"))
            assert list(pipeline.table().types()) == list(db.rows("items")[0])
