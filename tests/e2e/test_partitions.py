"""Readers work out a partition's folder for themselves, so it must be named as Java would."""

import pytest


def create_orders(db, kind, values):
    db.execute(f"CREATE TABLE orders (id INT PRIMARY KEY, part {kind}, amount INT)")
    db.insert("orders", [(n, values[n % len(values)], n) for n in range(3 * len(values))])


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (
            "VARCHAR(20)",
            ["a/b", "a=b", "50%", "%2F", "x y", "山", "#?*:[]{}^'\"\\", "\t.", "", " "],
        ),
        ("DATE", ["1969-12-31", "2024-02-29"]),
        ("DATETIME(3)", ["2024-01-02 03:04:00", "2024-01-02 03:04:05.670"]),
        ("BIGINT", [-1, 2**40]),
        ("DECIMAL(5,2)", ["-0.50", "100.00"]),
        ("BOOL", [0, 1]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_reader_finds_each_partition(db, pipeline, kind, values):
    create_orders(db, kind, values)
    pipeline.add_transform("orders", {"partition-keys": "part"})
    pipeline.catch_up()
    db.execute("UPDATE orders SET amount = -1 WHERE id % 2 = 0")
    pipeline.catch_up()

    table, rows = pipeline.table("orders"), db.rows("orders")
    assert table.schema()["partitionKeys"] == ["part"]
    assert table.schema()["primaryKeys"] == ["id", "part"]
    table.assert_every_reader_sees(rows)
    table.assert_found_by_key(rows, at_most=30)


@pytest.mark.parametrize("bucket", [2, -1])
def test_an_update_moves_a_row_to_its_new_partition(db, pipeline, bucket):
    create_orders(db, "VARCHAR(10)", ["new", "paid"])
    pipeline.sink["partition.key"] = f"{db.name}.orders:part"
    pipeline.set_table_options({"bucket": bucket})
    pipeline.keep_changelog()
    pipeline.catch_up()
    db.execute(
        "UPDATE orders SET part = 'sent' WHERE id = 0",
        "UPDATE orders SET part = 'sent' WHERE part = 'paid'",
        "UPDATE orders SET part = 'paid' WHERE id = 1",
    )
    pipeline.catch_up()

    table = pipeline.table("orders")
    table.assert_every_reader_sees(db.rows("orders"))
    moves = [(kind, row["part"]) for kind, row in table.changelog() if row["id"] == 0]
    assert sorted(moves) == [("+I", "new"), ("+I", "sent"), ("-D", "new")]


def test_partitions_nest(db, pipeline):
    create_orders(db, "VARCHAR(10)", ["north", "south"])
    pipeline.add_transform("orders", {"partition-keys": "part,amount"})
    pipeline.catch_up()

    table = pipeline.table("orders")
    assert (table.path / "part=south" / "amount=1" / "bucket-0").is_dir()
    table.assert_every_reader_sees(db.rows("orders"))


def test_a_null_partition_value_stops_the_run(db, pipeline):
    create_orders(db, "INT", [None])
    pipeline.add_transform("orders", {"partition-keys": "part"})
    pipeline.attempt().failed(1, "orders", "part", "NULL")
    pipeline.table("orders").assert_holds([])
