"""Without a primary key, a unique key of NOT NULL columns is the key."""

from random import Random

import pytest

from support.ddl_with_rows import attempt
from support.outcomes import follow_fix
from support.readers import assert_both_read, assert_keyed, assert_no_second_copy
from support.resnapshot import resnapshot
from support.seeds import seeds
from support.source_judge import assert_equals_source
from support.values import assert_same_rows, replay
from support.verify import Verification
from support.workload import Workload, writing

COLUMNS = "a INT NOT NULL, b VARCHAR(20) NOT NULL, n INT"

# What stands in CREATE TABLE, and the key that it makes.
DEFINITIONS = {
    "inline": ("a INT NOT NULL UNIQUE, b VARCHAR(20), n INT", ["a"]),
    "pair": (f"{COLUMNS}, CONSTRAINT c UNIQUE KEY (b, A DESC)", ["b", "a"]),
    "second": (f"{COLUMNS}, UNIQUE (n), UNIQUE z (b), UNIQUE y (a)", ["b"]),
    "declared": (f"{COLUMNS}, UNIQUE (a), PRIMARY KEY (b)", ["b"]),
    "nullable": (f"{COLUMNS}, UNIQUE (a, n)", []),
    "prefix": (f"{COLUMNS}, UNIQUE (b(3))", []),
    "not_unique": (f"{COLUMNS}, KEY (a)", []),
}

# The indexes at first, the statements, and the key after them.
MIGRATIONS = {
    "added": ("", ["ALTER TABLE {} ADD UNIQUE (a)"], ["a"]),
    "created": ("", ["CREATE UNIQUE INDEX u ON {} (b)"], ["b"]),
    "modified": ("", ["ALTER TABLE {} MODIFY a INT NOT NULL UNIQUE"], ["a"]),
    "required": (", UNIQUE (n)", ["ALTER TABLE {} MODIFY n INT NOT NULL"], ["n"]),
    "optional": (", UNIQUE (a)", ["ALTER TABLE {} MODIFY a INT"], []),
    "dropped": (", UNIQUE (a)", ["DROP INDEX a ON {}"], []),
    "numbered": (", KEY (a, n), UNIQUE (a)", ["ALTER TABLE {} DROP KEY a_2"], []),
    "unrelated": (", KEY (n), UNIQUE (a)", ["ALTER TABLE {} DROP KEY n"], ["a"]),
    "renamed": (", UNIQUE u (a)", ["ALTER TABLE {} RENAME KEY u TO v", "DROP INDEX v ON {}"], []),
    "next_one": (", UNIQUE (a), UNIQUE (b)", ["ALTER TABLE {} DROP INDEX a"], ["b"]),
    "grown": (", UNIQUE u (a)", ["ALTER TABLE {} DROP KEY u, ADD UNIQUE u (a, b)"], ["a", "b"]),
    "outranked": (", UNIQUE (a)", ["ALTER TABLE {} ADD PRIMARY KEY (b)"], ["b"]),
    "beside": (", PRIMARY KEY (b), UNIQUE (a)", ["ALTER TABLE {} DROP PRIMARY KEY"], []),
    "alone": (", PRIMARY KEY (a)", ["ALTER TABLE {} DROP PRIMARY KEY"], []),
}


def create(db, table, definition):
    db.execute(
        f"CREATE TABLE {table} ({definition})",
        f"INSERT INTO {table} (a, b, n) VALUES (1, 'x', 10), (2, 'y', 20), (3, 'z', 30)",
    )


def change(db, table):
    db.execute(
        f"UPDATE {table} SET n = 11 WHERE a = 1",
        f"UPDATE {table} SET a = 4, b = 'w' WHERE a = 2",
        f"DELETE FROM {table} WHERE a = 3",
        # A twin, where the keys allow one.
        f"INSERT IGNORE INTO {table} (a, b, n) VALUES (1, 'x', 11)",
    )


@pytest.mark.all_servers
@pytest.mark.short_form
def test_the_catalog_and_the_binlog_give_the_same_key(db, pipeline):
    for name, (definition, _) in DEFINITIONS.items():
        create(db, f"old_{name}", definition)
    pipeline.catch_up()
    for name, (definition, _) in DEFINITIONS.items():
        create(db, f"new_{name}", definition)
        change(db, f"old_{name}")
        change(db, f"new_{name}")
    db.execute("CREATE TABLE alike LIKE old_pair", "INSERT INTO alike SELECT * FROM old_pair")
    assert_no_second_copy(pipeline.catch_up())

    for name, (_, key) in DEFINITIONS.items():
        assert_keyed(pipeline, f"old_{name}", key)
        assert_keyed(pipeline, f"new_{name}", key)
    assert_keyed(pipeline, "alike", ["b", "a"])
    Verification(pipeline).assert_equal()


@pytest.mark.parametrize("known_from", ["catalog", "binlog"])
def test_the_key_follows_the_indexes(db, pipeline, known_from):
    db.create_items()
    if known_from == "binlog":
        pipeline.catch_up()
    for name, (indexes, _, _) in MIGRATIONS.items():
        create(db, name, COLUMNS + indexes)
    pipeline.catch_up()
    for name, (_, statements, _) in MIGRATIONS.items():
        db.execute(*(statement.format(name) for statement in statements))
        change(db, name)
    pipeline.catch_up()

    keys = {name: pipeline.table(name).schema()["primaryKeys"] for name in MIGRATIONS}
    assert keys == {name: key for name, (_, _, key) in MIGRATIONS.items()}
    db.execute(*(f"UPDATE {name} SET n = 12 WHERE a = 1 LIMIT 1" for name in MIGRATIONS))
    assert_no_second_copy(pipeline.catch_up())
    for name, key in keys.items():
        assert_keyed(pipeline, name, key)


@pytest.mark.mysql_only
def test_the_key_follows_its_columns(db, pipeline):
    pipeline.settings["schema.change.behavior"] = "evolve"
    create(db, "renamed", f"{COLUMNS}, UNIQUE (b)")
    create(db, "shortened", f"{COLUMNS}, UNIQUE (a, b)")
    create(db, "removed", f"{COLUMNS}, UNIQUE (b)")
    pipeline.catch_up()
    db.execute(
        "ALTER TABLE renamed CHANGE b code VARCHAR(20) NOT NULL",
        "ALTER TABLE shortened DROP b",
        "ALTER TABLE removed DROP b",
        *(f"UPDATE {name} SET n = 0 WHERE a = 1" for name in ("renamed", "shortened", "removed")),
    )
    pipeline.catch_up()

    assert_keyed(pipeline, "renamed", ["code"])
    for name, key in {"shortened": ["a"], "removed": []}.items():
        assert pipeline.table(name).schema()["primaryKeys"] == key
        assert_equals_source(db, pipeline.table(name))


def test_an_index_that_is_made_again_leaves_the_table_as_it_is(db, pipeline):
    create(db, "items", f"{COLUMNS}, UNIQUE u (a)")
    pipeline.catch_up()
    db.execute("ALTER TABLE items ADD UNIQUE (b)", "ALTER TABLE items DROP KEY u, ADD UNIQUE (a)")
    change(db, "items")
    assert_no_second_copy(pipeline.catch_up())
    assert_keyed(pipeline, "items", ["a"])


def test_rules_that_cannot_keep_the_key_leave_the_table_without_one(db, pipeline):
    rules = {
        "left_out": {"projection": "b, n"},
        "parted": {"partition-keys": "a"},
        "chosen": {"primary-keys": "b"},
    }
    for name, rule in rules.items():
        create(db, name, f"{COLUMNS}, UNIQUE (a)")
        pipeline.add_transform(name, rule)
    assert not pipeline.check().warnings
    pipeline.catch_up()
    for name in rules:
        change(db, name)
    assert_no_second_copy(pipeline.catch_up())

    assert_keyed(pipeline, "parted", [])
    assert_keyed(pipeline, "chosen", ["b"])
    assert_both_read(pipeline.table("left_out"), [{"b": "x", "n": 11}, {"b": "w", "n": 20}])


def test_a_shard_without_the_others_key_stops_their_table_at_equal_rows(db, pipeline):
    create(db, "items_0", f"{COLUMNS}, UNIQUE (a)")
    db.execute(f"CREATE TABLE items_1 ({COLUMNS})")
    pipeline.add_route("items_[01]", "items")
    pipeline.catch_up()
    change(db, "items_0")
    db.insert("items_1", [(7, "twin", 0)] * 2)
    stopped = pipeline.attempt().failed(1, "items_1 has none")

    db.execute("DELETE FROM items_1 LIMIT 1", "ALTER TABLE items_1 ADD UNIQUE (a)")
    follow_fix(pipeline, stopped, "resnapshot")
    assert_both_read(pipeline.table(), db.rows("items_0") + db.rows("items_1"))


def test_a_table_with_rows_of_its_own_is_paused_when_it_loses_its_key(db, pipeline):
    create(db, "items", f"{COLUMNS}, UNIQUE (a)")
    pipeline.add_transform("items", {"converter-after-transform": "IGNORE_DELETE"})
    rows = db.rows("items")
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE a = 3", "DROP INDEX a ON items")
    pipeline.attempt().failed(1, "items", "--overwrite")
    assert_both_read(pipeline.table(), rows)

    resnapshot(pipeline, "items", "--overwrite").succeeded()
    pipeline.catch_up()
    assert_keyed(pipeline, "items", [])


def test_a_busy_table_is_copied_in_chunks_of_its_unique_key(db, pipeline):
    db.execute("CREATE TABLE items (id INT NOT NULL UNIQUE, version INT)")
    workload = Workload(db, "items", [(key,) for key in range(2000)])
    workload.fill()
    pipeline.keep_changelog()
    pipeline.set_chunk_size(50)
    pipeline.cap_copy(1000)
    with writing(workload):
        run = pipeline.start()
        run.wait_for_checkpoints(2)
        run.kill()
        pipeline.cap_copy(None)
        pipeline.catch_up()
    pipeline.catch_up()

    assert_keyed(pipeline, "items", ["id"])
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


def random_statement(chance, table):
    one, other = chance.sample("abc", 2)
    index = chance.choice([one, f"{one}_2", "u", "v"])

    def value():
        return chance.choice(["NULL", *map(str, range(12))])

    if chance.random() < 0.7:
        some = f"WHERE {one} >= {chance.randrange(12)} LIMIT {chance.randint(1, 2)}"
        row = f"({value()}, {value()}, {value()})"
        writes = [
            f"INSERT INTO {table} VALUES {row}",
            f"INSERT INTO {table} VALUES {row}, {row}",
            f"REPLACE INTO {table} VALUES {row}",
            f"UPDATE {table} SET {other} = {value()} {some}",
            f"DELETE FROM {table} {some}",
        ]
        return chance.choice(writes)
    clauses = [
        f"ADD UNIQUE ({one})",
        f"ADD UNIQUE {index} ({one}, {other})",
        f"ADD KEY ({one})",
        f"ADD PRIMARY KEY ({one}, {other})",
        "DROP PRIMARY KEY",
        f"DROP INDEX {index}",
        f"DROP INDEX {one}",
        f"RENAME INDEX {index} TO {chance.choice('uv')}",
        f"MODIFY {one} BIGINT {chance.choice(['NULL', 'NOT NULL', 'NOT NULL'])}",
    ]
    return f"ALTER TABLE {table} {', '.join(chance.sample(clauses, chance.choice([1, 1, 2])))}"


def possible_keys(db, table):
    """A unique key whose name is in doubt counts as dropped, so none at all is right too."""
    indexes = {}
    for row in db.query(f"SHOW INDEX FROM {table} WHERE NOT Non_unique"):
        indexes.setdefault(row[2], set()).add(None if row[9] else row[4])
    keys = [key for key in indexes.values() if None not in key]
    return [indexes["PRIMARY"]] if "PRIMARY" in indexes else [*keys, set()]


@pytest.mark.all_servers
@pytest.mark.parametrize("seed", seeds(1))
def test_random_writes_and_changes_of_key_end_equal(db, pipeline, seed):
    chance, tables = Random(seed), [f"t{number}" for number in range(4)]
    pipeline.settings["schema.change.behavior"] = ("evolve", "lenient")[seed % 2]
    for table in tables:
        db.execute(f"CREATE TABLE {table} (a INT NOT NULL, b INT NOT NULL, c INT)")
    pipeline.catch_up()

    for _ in range(4):
        run = pipeline.follow() if chance.random() < 0.5 else None
        for table in chance.choices(tables, k=100):
            if attempt(db, statement := random_statement(chance, table)):
                print(statement)
        if run:
            run.kill()
        print("(a run)")
        pipeline.catch_up()
        for table in tables:
            key = set(pipeline.table(table).schema()["primaryKeys"])
            assert key in possible_keys(db, table), table
            assert_both_read(pipeline.table(table), db.rows(table))


def test_a_mask_that_would_merge_rows_leaves_the_table_without_a_key(db, pipeline):
    create(db, "items", f"{COLUMNS}, UNIQUE (b)")
    pipeline.document["plugins"] = [{"name": "mask", "options": {"redact": "b"}}]
    pipeline.add_transform("items", {"plugins": ["mask"]})
    pipeline.catch_up()
    change(db, "items")
    assert_no_second_copy(pipeline.catch_up())
    assert_both_read(pipeline.table(), [{**row, "b": "***"} for row in db.rows("items")])


@pytest.mark.parametrize("met_in", ["the copy", "the binlog", "a new table"])
def test_a_unique_key_with_a_zero_date_is_not_the_key(db, pipeline, met_in):
    db.create_items("other")
    if met_in == "a new table":
        pipeline.catch_up()
    db.execute(
        "SET sql_mode = ''",
        "CREATE TABLE items (a INT NOT NULL, due DATE NOT NULL, UNIQUE (a, due))",
        "INSERT INTO items VALUES (1, '2024-01-01'), (2, '2024-01-01')",
    )
    if met_in == "the binlog":
        pipeline.catch_up()
    db.execute("INSERT INTO items VALUES (1, '0000-00-00'), (2, '0000-00-00')")
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE a = 2")
    assert_no_second_copy(pipeline.catch_up())
    assert_equals_source(db, pipeline.table())
