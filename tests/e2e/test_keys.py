"""Keys decide the chunk that a change belongs to, and the bucket that its row is kept in."""

import datetime
from decimal import Decimal

import pytest

from support.values import assert_same_rows, replay
from support.workload import Workload, writing

NUMBERS = range(300)
EPOCH = datetime.datetime(1970, 1, 1)

# Each case is the types of the key's columns, and its values.
KEYS = {
    "sparse integers": (
        ["BIGINT"],
        [(-(2**63),), (2**63 - 1,), *(((n - 150) ** 7,) for n in NUMBERS)],
    ),
    "unsigned bigint": (["BIGINT UNSIGNED"], [(2**64 - 1 - n * 2**55,) for n in NUMBERS]),
    "composite": (
        ["INT", "VARCHAR(10)", "SMALLINT"],
        [(n // 280, "aBc"[n % 3], n - 150) for n in NUMBERS],
    ),
    # Their order in the collation isn't the order of their bytes.
    "case-insensitive text": (
        ["VARCHAR(40) COLLATE utf8mb4_0900_ai_ci"],
        [(f"{'aBcDéZ_ß山'[n % 9] * (n % 11 + 1)}'{n}",) for n in NUMBERS],
    ),
    "space-padded latin1 text": (
        ["VARCHAR(20) COLLATE latin1_swedish_ci"],
        [("aÅbÖ"[n % 4] + str(n // 12) + ["", "\t", " x"][n % 3],) for n in NUMBERS],
    ),
    "binary": (["BINARY(3)"], [((n * 200).to_bytes(2, "big") + b"\0",) for n in NUMBERS]),
    "varbinary": (["VARBINARY(12)"], [(bytes([n // 10 * 8]) + b"\0" * (n % 10),) for n in NUMBERS]),
    "small decimal": (["DECIMAL(10,2)"], [(Decimal(n - 150) / 4,) for n in NUMBERS]),
    "decimal beyond a double": (
        ["DECIMAL(27,5)"],
        [((-1) ** n * (10**21 + Decimal(n) / 10**5),) for n in NUMBERS],
    ),
    "datetime": (
        ["DATETIME(6)"],
        [(EPOCH + datetime.timedelta(microseconds=(n - 150) * 333_333),) for n in NUMBERS],
    ),
    "timestamp and date": (
        ["TIMESTAMP(3)", "DATE"],
        [(EPOCH + datetime.timedelta(days=1, minutes=n), EPOCH.date()) for n in NUMBERS],
    ),
    # An ENUM sorts by its number, and compares with text by its label.
    "enum": (["ENUM('z','a','m')", "INT"], [("zam"[n % 3], n) for n in NUMBERS]),
}


@pytest.mark.parametrize("case", KEYS)
def test_a_table_is_copied_in_tiny_chunks_while_it_changes(db, pipeline, case):
    types, keys = KEYS[case]
    columns = [f"k{index}" for index in range(len(types))]
    definitions = ", ".join(f"{name} {kind}" for name, kind in zip(columns, types, strict=True))
    db.execute(
        f"CREATE TABLE items ({definitions}, version INT, PRIMARY KEY ({','.join(columns)}))"
    )
    workload = Workload(db, "items", keys, columns)
    workload.fill()
    pipeline.set_chunk_size(3)
    pipeline.keep_changelog()
    pipeline.set_table_options({"bucket": 5})

    with writing(workload):
        run = pipeline.follow()
    pipeline.wait_in_sync()
    run.stop()

    table, rows = pipeline.table(), db.rows("items")
    assert_same_rows(replay(table.changelog(), columns), rows)
    table.assert_every_reader_sees(rows)
    table.assert_found_by_key(rows, at_most=12)


def test_a_key_that_changes_only_its_case_leaves_one_row(db, pipeline):
    db.execute("CREATE TABLE items (code VARCHAR(5) PRIMARY KEY)")
    db.insert("items", [("a",), ("B",), ("c",)])
    pipeline.set_chunk_size(1)
    pipeline.catch_up()
    db.execute("UPDATE items SET code = 'b' WHERE code = 'B'")
    pipeline.catch_up()
    pipeline.table().assert_holds([{"code": "a"}, {"code": "b"}, {"code": "c"}])


def test_the_key_keeps_its_own_order_of_columns(db, pipeline):
    db.execute("CREATE TABLE items (note TEXT, a INT, b INT, PRIMARY KEY (b, a))")
    db.insert("items", [("x", n % 7, n // 7) for n in range(49)])
    pipeline.set_table_options({"bucket": 3})
    pipeline.catch_up()

    assert pipeline.table().schema()["primaryKeys"] == ["b", "a"]
    pipeline.table().assert_found_by_key(db.rows("items"), at_most=10)


def test_a_table_without_a_key_is_refused(db, pipeline):
    db.execute("CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1), (1)")
    pipeline.attempt().failed(1, "visits", "primary key")
    assert pipeline.lake_tables() == set()
