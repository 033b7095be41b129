"""Schema changes and existing tables in Fluss, which can only add a nullable column last."""

import re

import pytest

BEHAVIOR = "schema.change.behavior"
EXPANSION = "existing-table.schema-expansion.mode"
NARROW = {"id": "INT NOT NULL", "stock": "SMALLINT", "theirs": "STRING"}

# The DDL, a word that names it, and a row after it: as it's inserted, and as LENIENT leaves it.
IMPOSSIBLE = {
    "drop": ("ALTER TABLE {} DROP stock", "stock", (5, "five"), {"name": "five", "stock": None}),
    "rename": (
        "ALTER TABLE {} RENAME COLUMN name TO title",
        "title",
        (5, "five", 50),
        {"name": None, "stock": 50, "title": "five"},
    ),
    "retype": (
        "ALTER TABLE {} MODIFY stock BIGINT",
        "stock",
        (5, "five", 50),
        {"name": "five", "stock": 50},
    ),
    "truncate": ("TRUNCATE {}", "truncate", (5, "five", 50), {"name": "five", "stock": 50}),
}


def warned(result, *mentions):
    lines = result.stderr.lower().splitlines()
    return any(all(text in line for text in ("warn", *mentions)) for line in lines)


@pytest.mark.parametrize("kind", IMPOSSIBLE)
def test_evolve_stops_at_what_fluss_cannot_do_and_lenient_then_loses_nothing(db, to_fluss, kind):
    statement, word, inserted, kept = IMPOSSIBLE[kind]
    db.create_items()
    to_fluss.settings[BEHAVIOR] = "EVOLVE"
    to_fluss.catch_up()
    db.add_items([4])
    before = db.rows("items")
    db.execute(statement.format("items"))
    db.insert("items", [inserted])
    to_fluss.attempt().failed(1, "items", word, "TRY_EVOLVE")
    to_fluss.fluss_table().assert_holds(before)

    to_fluss.settings[BEHAVIOR] = "LENIENT"
    to_fluss.catch_up()
    earlier = [{**dict.fromkeys(kept), **row} for row in before]
    if kind == "rename":
        # The backfill writes whole rows, so the values move to the new name.
        earlier = [{**row, "name": None, "title": row["name"]} for row in earlier]
    to_fluss.fluss_table().assert_holds([*earlier, {"id": 5, **kept}])


def test_try_evolve_notes_each_and_goes_on(db, to_fluss):
    for kind in IMPOSSIBLE:
        db.create_items(f"to_{kind}")
    before = db.rows("to_drop")
    to_fluss.settings[BEHAVIOR] = "TRY_EVOLVE"
    to_fluss.catch_up()
    for kind, (statement, _, inserted, _) in IMPOSSIBLE.items():
        db.execute(statement.format(f"to_{kind}"))
        db.insert(f"to_{kind}", [inserted])
    result = to_fluss.catch_up()

    for kind, (_, _, _, kept) in IMPOSSIBLE.items():
        assert re.search(f"note: .*to_{kind}: can't", result.stderr), result.stderr
        last = {"id": 5, "name": kept["name"], "stock": kept["stock"]}
        to_fluss.fluss_table(f"to_{kind}").assert_holds([*before, last])


def test_evolve_adds_columns_last_and_drops_a_table_that_is_made_again(db, to_fluss):
    db.create_items()
    db.create_items("parts")
    db.create_items("gone")
    to_fluss.settings[BEHAVIOR] = "EVOLVE"
    # One run, so that what the plugin remembers of a table goes stale.
    run = to_fluss.follow()
    db.execute(
        "ALTER TABLE items ADD colour VARCHAR(9) AFTER id",
        "UPDATE items SET colour = 'red' WHERE id = 1",
        "ALTER TABLE items ADD size INT",
        "INSERT INTO items VALUES (4, 'blue', 'four', 40, 44)",
        "UPDATE parts SET stock = 0",
        "DROP TABLE parts, gone",
        "CREATE TABLE parts (code CHAR(2) PRIMARY KEY)",
        "INSERT INTO parts VALUES ('ab')",
        "CREATE TABLE last (id INT PRIMARY KEY)",
    )
    run.wait_until(lambda: to_fluss.fluss_table("last").describe(), "the last table")
    run.stop()
    to_fluss.catch_up()

    assert to_fluss.fluss_tables() == ["items", "last", "parts"]
    assert list(to_fluss.fluss_table().types()) == ["id", "name", "stock", "colour", "size"]
    to_fluss.assert_in_sync("items", "parts")


def test_lenient_works_round_all_but_a_value_that_does_not_fit(db, to_fluss):
    columns = "id INT PRIMARY KEY, name TEXT NOT NULL, stock INT NOT NULL, old INT NOT NULL"
    db.execute(f"CREATE TABLE items ({columns})", "INSERT INTO items VALUES (1, 'one', 10, 11)")
    to_fluss.catch_up()
    db.execute(
        "ALTER TABLE items DROP old, RENAME COLUMN name TO title, MODIFY stock BIGINT",
        "INSERT INTO items VALUES (2, 'two', 20)",
    )
    # A backfill of `title` would lose the values of `old`.
    to_fluss.attempt().failed(1, "`old`", "schema.change.backfill: false")
    to_fluss.settings["schema.change.backfill"] = False
    assert warned(to_fluss.catch_up(), "`stock`")

    table = to_fluss.fluss_table()
    types = {
        "id": "INT NOT NULL",
        "name": "STRING",
        "stock": "INT",
        "old": "INT",
        "title": "STRING",
    }
    assert table.types() == types
    values = [(1, "one", 10, 11, None), (2, None, 20, None, "two")]
    rows = [dict(zip(types, row, strict=True)) for row in values]
    table.assert_holds(rows)

    db.insert("items", [(3, "three", 2**40)])
    to_fluss.attempt().failed(1, "`stock`", "id=3", str(2**40))
    table.assert_holds(rows)


def test_exception_stops_at_a_new_column_and_ignore_leaves_it_out(db, to_fluss):
    db.create_items()
    to_fluss.settings[BEHAVIOR] = "EXCEPTION"
    to_fluss.catch_up()
    db.add_items([4])
    before = db.rows("items")
    db.execute("ALTER TABLE items ADD colour INT", "INSERT INTO items VALUES (5, 'five', 50, 1)")
    to_fluss.attempt().failed(1, "colour", "EXCEPTION")
    to_fluss.fluss_table().assert_holds(before)

    to_fluss.settings[BEHAVIOR] = "IGNORE"
    assert warned(to_fluss.catch_up(), "`colour`")
    to_fluss.fluss_table().assert_holds([*before, {"id": 5, "name": "five", "stock": 50}])


@pytest.mark.parametrize("mode", ["DISABLED", "TRY_EXPAND"])
def test_a_narrow_table_is_written_with_a_warning(db, to_fluss, mode):
    db.create_items()
    table = to_fluss.fluss_table()
    table.create_in_java(NARROW, ["id"])
    to_fluss.sink[EXPANSION] = mode
    result = to_fluss.catch_up()

    assert warned(result, "`stock`"), result.stderr
    rows = [{**row, "theirs": None} for row in db.rows("items")]
    if mode == "DISABLED":
        assert "no column `name`" in result.stderr
        for row in rows:
            del row["name"]
    table.assert_holds(rows)


def test_check_and_expand_refuse_a_narrow_table(db, to_fluss):
    db.create_items()
    to_fluss.sink[EXPANSION] = "CHECK"
    to_fluss.attempt().failed(1, "no such table")
    assert not to_fluss.fluss_tables()

    table = to_fluss.fluss_table()
    table.create_in_java(NARROW, ["id"])
    to_fluss.attempt().failed(1, "`name`", "`stock`")
    to_fluss.sink[EXPANSION] = "EXPAND"
    to_fluss.check()
    assert table.types() == NARROW
    assert "Inlet will" not in to_fluss.attempt().failed(1, "`stock`").stderr
    table.assert_holds([])


@pytest.mark.parametrize(("mode", "more"), [("CHECK", {"name": "STRING"}), ("EXPAND", {})])
def test_a_wide_table_in_another_order_passes_or_is_expanded(db, to_fluss, mode, more):
    db.create_items()
    table = to_fluss.fluss_table()
    table.create_in_java({"stock": "BIGINT", **more, "id": "INT"}, ["id"], buckets=3)
    table.write_in_java([("+I", {"id": 2, "name": "theirs", "stock": 0})])
    to_fluss.sink[EXPANSION] = mode
    to_fluss.catch_up()
    to_fluss.assert_in_sync()
