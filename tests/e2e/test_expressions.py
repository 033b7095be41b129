"""Projections and filters on a running pipeline. host/expr tests each function."""

import pytest

from support.values import by_key


def test_an_update_that_enters_or_leaves_the_filter_is_an_insert_or_a_delete(db, pipeline):
    db.create_items(rows=4)
    pipeline.keep_changelog()
    pipeline.add_transform("items", {"filter": "stock >= 30"})
    pipeline.catch_up()
    db.execute(
        "UPDATE items SET stock = 99 WHERE id = 1",
        "UPDATE items SET stock = 21 WHERE id = 2",
        "UPDATE items SET stock = NULL WHERE id = 3",
        "UPDATE items SET stock = 41 WHERE id = 4",
    )
    pipeline.catch_up()

    changes = by_key(pipeline.table().changelog(), ["id"])
    assert {key: [kind for kind, _ in changes[key]] for key in changes} == {
        (1,): ["+I"],
        (3,): ["+I", "-D"],
        (4,): ["+I", "-U", "+U"],
    }


def test_a_computed_partition_follows_its_row_in_the_pipelines_zone(db, pipeline):
    db.execute(
        "CREATE TABLE orders (id INT PRIMARY KEY, at TIMESTAMP NOT NULL)",
        "INSERT INTO orders VALUES (1, '2024-01-01 15:59:59'), (2, '2024-01-01 15:00:00')",
    )
    pipeline.settings["local-time-zone"] = "Asia/Shanghai"
    rule = {"projection": "id, DATE_FORMAT(`at`, 'yyyyMMdd') AS pt", "partition-keys": "pt"}
    pipeline.add_transform("orders", rule)
    pipeline.catch_up()
    db.execute("UPDATE orders SET at = at + INTERVAL 1 SECOND")
    pipeline.catch_up()

    expected = [{"id": 1, "pt": "20240102"}, {"id": 2, "pt": "20240101"}]
    pipeline.table("orders").assert_every_reader_sees(expected)


def test_the_metadata_columns(db, pipeline):
    db.create_items(rows=1)
    pipeline.source["metadata.list"] = "op_ts"
    names = "__namespace_name__ AS space, __schema_name__ AS db, __table_name__ AS t"
    pipeline.add_transform("items", {"projection": f"id, {names}, op_ts"})
    pipeline.add_route("items", "renamed")
    pipeline.catch_up()
    [(before,)] = db.query("SELECT UNIX_TIMESTAMP() * 1000")
    db.add_items([2])
    pipeline.catch_up()

    copied, streamed = sorted(pipeline.table("renamed").rows(), key=lambda row: row["id"])
    assert copied == {"id": 1, "space": None, "db": db.name, "t": "items", "op_ts": 0}
    assert streamed["op_ts"] >= before


def test_a_decimal_that_overflows_names_the_row_and_loses_nothing(db, pipeline):
    db.execute(
        "CREATE TABLE items (id INT PRIMARY KEY, price DECIMAL(18,0))",
        "INSERT INTO items VALUES (1, 2), (77, 999999999999999999)",
    )
    pipeline.add_transform("items", {"projection": "id, price * price AS area"})
    pipeline.attempt().failed(1, "id=77")

    pipeline.settings["transform.decimal.precision.mode"] = "UP_TO_38"
    pipeline.catch_up()
    assert {row["area"] for row in pipeline.table().rows()} == {"4", str((10**18 - 1) ** 2)}


@pytest.mark.parametrize(
    ("rule", "mention"),
    [
        ({"projection": "id, AI_COMPLETE('m', name) AS x"}, "AI_COMPLETE"),
        ({"projection": "id, PARSE_JSON(name) AS x"}, "PARSE_JSON"),
        ({"projection": "id, op_ts"}, "metadata.list"),
        ({"projection": "id, ARRAY[id] AS ids", "primary-keys": "ids"}, "ARRAY"),
        ({"filter": f"{'(' * 201}id{')' * 201} > 0"}, "200"),
    ],
    ids=["AI", "variant", "op_ts", "nested", "depth"],
)
def test_what_is_refused(db, pipeline, rule, mention):
    db.create_items()
    pipeline.add_transform("items", rule)
    pipeline.check().one("error", mention)
    assert pipeline.attempt().code != 0
    assert pipeline.lake_tables() == set()
