"""Inlet and Java's writer get the same changes, and every reader must find the same rows."""

import random

import pytest

from support.oracle import VERSIONS
from support.values import assert_same_rows

COLUMNS = {
    "id": "INT",
    "op": "VARCHAR(2)",
    "a": "INT",
    "b": "DECIMAL(20, 2)",
    "c": "STRING",
    "d": "DOUBLE",
    "e": "BIGINT",
    "f": "BOOLEAN",
    "g": "INT",
}
ADDITIONS, ALL_KINDS = ["+I", "+U"], ["+I", "+I", "+U", "-U", "-D"]


def functions(**columns):
    return {f"fields.{name}.aggregate-function": function for name, function in columns.items()}


AGGREGATION = {"merge-engine": "aggregation"}
PARTIAL = {"merge-engine": "partial-update"}
GROUPS = {**PARTIAL, "fields.g.sequence-group": "a,b", "fields.e,d.sequence-group": "c"}
ENGINES = {
    "rowkind": ({}, ALL_KINDS),
    "ignore-delete": ({"ignore-delete": "true"}, ALL_KINDS),
    "sequence": ({"sequence.field": "g,c"}, ADDITIONS),
    "descending": ({"sequence.field": "g", "sequence.field.sort-order": "descending"}, ADDITIONS),
    "first-row": ({"merge-engine": "first-row", "ignore-delete": "true"}, ALL_KINDS),
    "partial": ({**PARTIAL, "ignore-delete": "true"}, ALL_KINDS),
    "groups": ({**GROUPS, **functions(b="sum")}, ADDITIONS),
    "retracted-groups": ({**GROUPS, **functions(b="sum")}, ALL_KINDS),
    "functions": (
        {**AGGREGATION, **functions(a="max", b="min", c="listagg", d="product", e="first_value")}
        | functions(f="bool_and", g="first_non_null_value"),
        ADDITIONS,
    ),
    "retracted-functions": (
        {**AGGREGATION, **functions(a="sum", b="sum", d="sum", e="last_value", f="bool_or")}
        | {"fields.f.ignore-retract": "true"},
        ALL_KINDS,
    ),
}
BEYOND_PYPAIMON = {"partial", "groups", "retracted-groups", "retracted-functions"}


def random_row(dice, kinds):
    values = {
        "a": dice.randrange(-9, 99),
        "b": f"{dice.randrange(-999, 999) / 100:.2f}",
        "c": dice.choice("xyzé"),
        "d": dice.choice([0.5, -2.0, 1.0, 4.0]),
        "e": dice.randrange(4),
        "f": dice.random() < 0.8,
        "g": dice.randrange(5),
    }
    nullable = {name: value if dice.random() < 0.7 else None for name, value in values.items()}
    return {"id": dice.randrange(30), "op": dice.choice(kinds), **nullable}


@pytest.mark.parametrize("name", ENGINES)
def test_an_engine_merges_as_javas_does(db, pipeline, name):
    (options, kinds), dice = ENGINES[name], random.Random(name)
    # Merging isn't associative under retractions, so both compact at the same moments.
    options = {"bucket": 1, "rowkind.field": "op", **options}
    declared = ", ".join(f"{column} {kind}" for column, kind in COLUMNS.items()).replace(
        "STRING", "TEXT"
    )
    db.execute(f"CREATE TABLE items (n INT PRIMARY KEY AUTO_INCREMENT, {declared})")
    pipeline.add_transform("items", {"projection": ", ".join(COLUMNS), "primary-keys": "id"})
    pipeline.set_table_options(options)
    pipeline.settings["execution.checkpointing.interval"] = "1h"
    # Paimon 2 counts a group's first record twice when it's a retraction.
    judge = VERSIONS[0 if name == "retracted-groups" else -1]
    ours, theirs = pipeline.table(), pipeline.table("theirs")
    theirs.create_in_java(COLUMNS, ["id"], options)
    pipeline.catch_up()

    for _ in range(3):
        rows = [random_row(dice, kinds) for _ in range(50)]
        db.insert("items", [(None, *row.values()) for row in rows])
        pipeline.catch_up()
        theirs.java("write", judge, changes=[("+I", row) for row in rows])
    expected = theirs.select([[]], judge)[0]
    assert len(expected) > 10
    assert_same_rows(ours.select([[]], judge)[0], expected, judge)
    assert_same_rows(ours.inlet_rows(), expected, "inlet table scan")
    ours.command("compact").succeeded()
    for version in VERSIONS:
        assert_same_rows(ours.select([[]], version)[0], expected, version)
    if name not in BEYOND_PYPAIMON:
        assert_same_rows(ours.pypaimon_rows(), expected, "pypaimon")


def test_a_sum_follows_updates_and_deletes_and_a_renamed_column(db, pipeline):
    db.execute("CREATE TABLE items (n INT PRIMARY KEY, shop INT NOT NULL, amount INT NOT NULL)")
    db.insert("items", [(1, 1, 10), (2, 1, 20), (3, 2, 5)])
    pipeline.add_transform("items", {"projection": r"\*", "primary-keys": "shop"})
    pipeline.set_table_options(AGGREGATION | functions(amount="sum", n="sum"))
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()
    db.execute(
        "UPDATE items SET amount = 11, shop = 2 WHERE n = 1",
        "ALTER TABLE items RENAME COLUMN amount TO total",
        "UPDATE items SET total = 21 WHERE n = 2",
        "DELETE FROM items WHERE n = 3",
    )
    pipeline.catch_up()
    pipeline.table().assert_java_sees(db.rows("items"))


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (PARTIAL, "partial-update.remove-record-on-delete"),
        ({"merge-engine": "first-row"}, "first-row"),
        (AGGREGATION | functions(stock="max"), "fields.stock.ignore-retract"),
    ],
)
def test_a_delete_that_cannot_be_merged_is_refused_before_it_is_written(
    db, pipeline, options, says
):
    db.create_items()
    pipeline.set_table_options(options)
    pipeline.catch_up()
    before = db.rows("items")
    db.execute("DELETE FROM items WHERE id = 2")
    pipeline.attempt().failed(1, "items", "id=2", says, "ignore-delete")
    table = pipeline.table()
    table.command("alter", "--set", "merge-engine=deduplicate").failed(2, "can't change")
    table.command("alter", "--set", "ignore-delete=true").succeeded()
    pipeline.catch_up()
    table.assert_java_sees(before)


@pytest.mark.parametrize(
    "options",
    [
        PARTIAL | {"partial-update.remove-record-on-delete": "true"},
        AGGREGATION | functions(stock="sum") | {"aggregation.remove-record-on-delete": "true"},
        AGGREGATION | functions(stock="product") | {"aggregation.remove-record-on-delete": "true"},
    ],
    ids=["partial", "sum", "product"],
)
def test_a_retraction_reaches_the_older_row_whatever_follows_it(db, pipeline, options):
    db.create_items(rows=0)
    db.insert("items", [(key, "old", 5) for key in range(1, 300)])
    pipeline.set_table_options({**options, "num-sorted-run.compaction-trigger": 3})
    pipeline.settings["execution.checkpointing.interval"] = "1h"
    pipeline.catch_up()
    for key in (1, 2, 3):
        db.execute(
            f"DELETE FROM items WHERE id IN ({key}, {key + 10})",
            f"INSERT INTO items VALUES ({key}, NULL, 100)",
            "UPDATE items SET stock = stock + 2 WHERE id = 20",
            "UPDATE items SET stock = stock + 1 WHERE id = 20",
        )
        pipeline.catch_up()
        pipeline.table().assert_java_sees(db.rows("items"))
    pipeline.table().command("compact").succeeded()
    pipeline.table().assert_java_sees(db.rows("items"))


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"sequence.field": "none"}, "isn't a column"),
        (AGGREGATION | functions(name="sum"), "can't aggregate `name`"),
        (AGGREGATION | functions(name="listagg"), "AS STRING"),
        (AGGREGATION | functions(name="collect"), "isn't supported"),
        (PARTIAL | functions(stock="sum"), "only in a sequence group"),
        ({"rowkind.field": "stock"}, "a text column"),
        ({"bucket": 2, "bucket-key": "name"}, "only primary-key columns"),
        ({"merge-engine": "first-row", "deletion-vectors.enabled": "true"}, "doesn't go with"),
        ({"partition.expiration-time": "1d"}, "a partitioned table"),
        ({"fields.name.default-value": "x"}, "isn't supported"),
    ],
)
def test_options_that_java_would_reject_make_no_table(db, pipeline, options, says):
    db.create_items()
    pipeline.set_table_options(options)
    pipeline.check().one("error", says)
    pipeline.attempt().failed(2, says)
    assert not pipeline.lake_tables()
