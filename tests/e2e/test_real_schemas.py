"""What applications' installers and migrations do to a table needs no rule, and no command."""

import pytest

from support.readers import assert_keyed, assert_mirrored, assert_no_second_copy
from support.resnapshot import resnapshot
from support.source_judge import assert_equals_source

# A key's type before and after, and a value that only the second holds.
WIDER_KEYS = {
    "to_bigint": ("INT", "BIGINT", 2**40),
    "to_int": ("SMALLINT", "INT", 2**20),
    "to_unsigned": ("INT", "INT UNSIGNED", 2**31),
    "to_longer": ("VARCHAR(2)", "VARCHAR(40)", "a longer key"),
    "to_text": ("INT", "VARCHAR(40)", "a word"),
}


@pytest.mark.parametrize("behavior", ["lenient", "evolve"])
def test_a_key_may_grow(db, pipeline, behavior):
    pipeline.settings["schema.change.behavior"] = behavior
    pipeline.add_transform("bucketed", {"table-options": "bucket=3"})
    pipeline.add_transform("parted", {"partition-keys": "n"})
    changes = WIDER_KEYS | dict.fromkeys(["bucketed", "parted", "uniq"], WIDER_KEYS["to_bigint"])
    for name, (before, _, _) in changes.items():
        key = "UNIQUE" if name == "uniq" else "PRIMARY KEY"
        db.execute(f"CREATE TABLE {name} (id {before} NOT NULL {key}, n INT NOT NULL, more INT)")
        db.insert(name, [(number, number % 2, 0) for number in range(9)])
    pipeline.catch_up()
    for name, (_, after, value) in changes.items():
        db.execute(
            f"DELETE FROM {name} WHERE id = '1'",
            f"ALTER TABLE {name} MODIFY id {after} NOT NULL",
            f"UPDATE {name} SET more = 1 WHERE id = '2'",
        )
        db.insert(name, [(value, 0, 0)])
    pipeline.catch_up()
    db.execute(*(f"DELETE FROM {name} WHERE id = '3'" for name in changes))
    assert_no_second_copy(pipeline.catch_up())

    for name in changes:
        assert_keyed(pipeline, name, ["id", "n"] if name == "parted" else ["id"])


def test_a_key_may_grow_beyond_bigint(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items MODIFY id BIGINT UNSIGNED AUTO_INCREMENT")
    db.insert("items", [(2**63, "large", 0)])
    pipeline.catch_up()
    assert_mirrored(pipeline, "items")


def test_shards_may_grow_their_keys_one_after_the_other(db, pipeline):
    db.create_items("items_0")
    db.create_items("items_1", rows=0)
    db.add_items([4, 5], "items_1")
    pipeline.add_route("items_[01]", "items")
    pipeline.catch_up()
    for number in range(2):
        db.execute(f"ALTER TABLE items_{number} MODIFY id BIGINT")
        db.insert(f"items_{number}", [(2**40 + number, "large", 0)])
        db.execute("UPDATE items_1 SET stock = stock + 1")
        pipeline.catch_up()
        pipeline.table().assert_every_reader_sees(db.rows("items_0") + db.rows("items_1"))


@pytest.mark.parametrize("is_seen_without_a_key", [True, False], ids=["slowly", "at-once"])
def test_a_dump_that_adds_its_keys_last_is_read_by_everyone(db, pipeline, is_seen_without_a_key):
    db.create_items("other")
    pipeline.catch_up()
    db.execute("CREATE TABLE items (id INT NOT NULL, name VARCHAR(200), stock INT)")
    db.add_items(range(1, 6))
    if is_seen_without_a_key:
        pipeline.catch_up()
    db.execute(
        "ALTER TABLE items ADD PRIMARY KEY (id), ADD KEY (name)",
        "ALTER TABLE items MODIFY id INT NOT NULL AUTO_INCREMENT, AUTO_INCREMENT = 6",
        "DELETE FROM items WHERE id = 2",
    )
    pipeline.catch_up()
    assert_keyed(pipeline, "items", ["id"])


def test_a_table_stays_readable_through_one_key_after_another(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    keys = [["name", "id"], [], ["stock"]]
    for old, key in zip([["id"], *keys], keys, strict=False):
        clauses = ["DROP PRIMARY KEY"] * bool(old)
        clauses += [f"ADD PRIMARY KEY ({', '.join(key)})"] * bool(key)
        db.execute(f"ALTER TABLE items {', '.join(clauses)}", "UPDATE items SET stock = stock + 1")
        pipeline.catch_up()
        assert_keyed(pipeline, "items", key)


def test_a_row_stays_deleted_when_the_key_changes_and_changes_back(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute(
        "ALTER TABLE items DROP PRIMARY KEY, ADD PRIMARY KEY (id, stock)",
        "DELETE FROM items WHERE id = 1",
        "ALTER TABLE items DROP PRIMARY KEY, ADD PRIMARY KEY (id)",
    )
    pipeline.catch_up()
    assert_keyed(pipeline, "items", ["id"])


def test_a_column_may_grow_once_it_has_left_the_key(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items DROP PRIMARY KEY", "ALTER TABLE items MODIFY id BIGINT NOT NULL")
    db.execute("ALTER TABLE items ADD PRIMARY KEY (name)")
    pipeline.catch_up()
    assert_keyed(pipeline, "items", ["name"])


MIGRATIONS = {
    "renamed": (["CHANGE id uid BIGINT"], ["uid"]),
    "in steps": (["DROP PRIMARY KEY", "MODIFY id BIGINT NOT NULL", "ADD PRIMARY KEY (id)"], ["id"]),
    "optional": (["DROP PRIMARY KEY", "MODIFY id BIGINT NULL"], []),
    "and back": (
        [
            "DROP PRIMARY KEY, ADD PRIMARY KEY (id, stock), MODIFY id BIGINT",
            "DROP PRIMARY KEY, ADD PRIMARY KEY (id)",
        ],
        ["id"],
    ),
}


@pytest.mark.parametrize("migration", MIGRATIONS)
def test_a_key_may_grow_as_part_of_a_migration(db, pipeline, migration):
    steps, key = MIGRATIONS[migration]
    db.create_items()
    pipeline.catch_up()
    db.execute(*(f"ALTER TABLE items {step}" for step in steps))
    db.add_items([4])
    db.execute(f"UPDATE items SET {(key or ['id'])[0]} = {2**40} WHERE stock = 40")
    pipeline.catch_up()
    assert pipeline.table().schema()["primaryKeys"] == key
    assert_equals_source(db, pipeline.table())


def test_a_column_that_comes_with_a_passing_key_arrives(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute(
        "ALTER TABLE items DROP PRIMARY KEY, ADD PRIMARY KEY (id, stock), ADD more INT DEFAULT 1",
        "ALTER TABLE items DROP PRIMARY KEY, ADD PRIMARY KEY (id)",
    )
    pipeline.catch_up()
    assert_keyed(pipeline, "items", ["id"])


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])
def test_a_migration_may_be_all_that_follows_a_crash(db, pipeline, key):
    db.execute(f"CREATE TABLE items (id INT {key}, stock INT)", "INSERT INTO items VALUES (1, 1)")
    pipeline.catch_up()
    db.insert("items", [(2, 2)])
    pipeline.crash("after-snapshot")
    db.execute("ALTER TABLE items MODIFY stock BIGINT")
    pipeline.catch_up()
    db.insert("items", [(3, 3)])
    assert_no_second_copy(pipeline.catch_up())
    assert_mirrored(pipeline, "items")


def test_a_table_that_is_made_again_with_another_key_stays_readable(db, pipeline):
    pipeline.settings["schema.change.behavior"] = "evolve"
    db.create_items()
    pipeline.catch_up()
    db.execute(
        "CREATE TABLE fresh (id INT, name VARCHAR(200) PRIMARY KEY, stock INT)",
        "INSERT INTO fresh SELECT * FROM items",
        "RENAME TABLE items TO old, fresh TO items",
    )
    pipeline.catch_up()
    assert_keyed(pipeline, "items", ["name"])


@pytest.mark.parametrize(
    ("kind", "bad", "good"),
    [("TIME", "48:00:00", "08:00:00"), ("DATE", "2024-02-00", "2024-02-01")],
)
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])
def test_a_new_copy_gets_past_a_value_that_has_been_corrected(db, pipeline, key, kind, bad, good):
    db.execute("SET sql_mode = ''", f"CREATE TABLE items (id INT {key}, due {kind})")
    db.insert("items", [(1, None), (2, good)])
    pipeline.catch_up()
    db.execute(f"UPDATE items SET due = '{bad}' WHERE id = 1")
    pipeline.attempt().failed(1, "items", "due")
    db.execute(f"UPDATE items SET due = '{good}' WHERE id = 1")

    resnapshot(pipeline, "items", *([] if key else ["--overwrite"])).succeeded()
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id = 2")
    pipeline.catch_up()
    assert_mirrored(pipeline, "items")


def test_a_pattern_takes_a_name_with_a_line_break(db, pipeline):
    db.create_items("first\nsecond")
    pipeline.add_route(r"first\.second", "routed")
    pipeline.add_transform(r"first\.*", {"filter": "id > 1"})
    pipeline.catch_up()
    db.create_items("made\r\nlater")
    db.add_items([4], "first\nsecond")
    pipeline.catch_up()

    pipeline.table("routed").assert_holds(db.rows("first\nsecond")[1:])
    pipeline.assert_in_sync("made\r\nlater")
