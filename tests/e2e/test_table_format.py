"""Buckets, statistics and files, as Java judges them."""

import pytest
from pyarrow import parquet

from support.oracle import VERSIONS
from support.values import assert_same_rows
from support.workload import Workload


def buckets(table):
    return {file["bucket"] for file in table.live_files()}


def test_rows_are_in_the_fixed_bucket_that_java_looks_in(db, pipeline):
    workload = Workload.on_new_table(db, "items", keys=500)
    pipeline.set_table_options({"bucket": 7})
    pipeline.catch_up()
    workload.write(50)
    pipeline.catch_up()

    assert buckets(pipeline.table()) == set(range(7))
    pipeline.table().assert_found_by_key(db.rows("items"), at_most=60)


def test_a_bucket_key_keeps_its_rows_together(db, pipeline):
    db.execute("CREATE TABLE items (id INT, shop VARCHAR(20), PRIMARY KEY (id, shop))")
    db.insert("items", [(n, "s" * (n % 12)) for n in range(120)])
    pipeline.set_table_options({"bucket": 4, "bucket-key": "shop"})
    pipeline.catch_up()
    pipeline.table().assert_found_by_key(db.rows("items"), at_most=24)


def test_dynamic_buckets_fill_in_turn_and_keep_their_keys_across_restarts(db, pipeline):
    db.create_items(rows=250)
    pipeline.set_table_options({"dynamic-bucket.target-row-num": 100})
    table = pipeline.table()
    pipeline.catch_up()
    assert buckets(table) == {0, 1, 2}

    db.add_items(range(251, 451))
    db.execute("UPDATE items SET stock = 0 WHERE id % 3 = 0", "DELETE FROM items WHERE id % 5 = 0")
    pipeline.catch_up()
    db.add_items(range(5, 451, 5))
    db.execute("UPDATE items SET stock = 1 WHERE id % 2 = 0")
    pipeline.catch_up()

    assert buckets(table) == {0, 1, 2, 3, 4}
    table.assert_every_reader_sees(db.rows("items"))
    table.assert_found_by_key(db.rows("items"))


@pytest.mark.parametrize("version", VERSIONS)
def test_range_filters_lose_no_rows(db, pipeline, version):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, code VARCHAR(60), stock INT)")
    pipeline.set_table_options(
        {"bucket": 1, "target-file-size": "16kb", "num-sorted-run.compaction-trigger": 2}
    )
    for first in range(3):
        db.insert("items", [(n, f"{n:018}", n % 50 or None) for n in range(first, 9000, 3)])
        pipeline.catch_up()
    db.execute("UPDATE items SET stock = 1000 WHERE id % 1000 = 7")
    pipeline.catch_up()
    rows = db.rows("items")
    ranges = [
        ("id", 0, 0),
        ("id", 4000, 4600),
        ("id", 8999, 9500),
        ("code", f"{8990:018}", f"{8999:018}"),
        ("stock", 7, 7),
        ("stock", 999, 1000),
    ]

    filters = [[(column, ">=", low), (column, "<=", high)] for column, low, high in ranges]
    results = pipeline.table().select(filters, version)

    for (column, low, high), found in zip(ranges, results, strict=True):
        wanted = [row for row in rows if row[column] is not None and low <= row[column] <= high]
        assert_same_rows(found, wanted, f"{column} from {low} to {high}")


@pytest.mark.parametrize(
    ("option", "codec"), [(None, "ZSTD"), ("snappy", "SNAPPY"), ("none", "UNCOMPRESSED")]
)
def test_data_files_are_as_the_manifests_and_options_say(db, pipeline, option, codec):
    db.create_items(rows=100)
    pipeline.set_table_options({"file.compression": option} if option else {})
    pipeline.catch_up()

    table = pipeline.table()
    table.assert_every_reader_sees(db.rows("items"))
    assert sum(file["rows"] for file in table.live_files()) == 100
    assert table.snapshots()[-1]["totalRecordCount"] == 100
    for file in table.live_files():
        metadata = parquet.read_metadata(file["path"])
        assert metadata.schema.names[:4] == ["_KEY_id", "_SEQUENCE_NUMBER", "_VALUE_KIND", "id"]
        assert metadata.row_group(0).column(0).compression == codec
        assert (table.path / file["path"]).stat().st_size == file["size"]


def test_commit_user_prefixes_an_id_that_lasts_as_long_as_the_state(db, pipeline):
    db.create_items()
    pipeline.sink["commit.user"] = "nightly"
    pipeline.catch_up()
    db.add_items([4])
    pipeline.catch_up()

    first, second = pipeline.table().snapshots()
    assert first["commitUser"] == second["commitUser"] != "nightly"
    assert first["commitUser"].startswith("nightly")
    assert first["commitKind"] == second["commitKind"] == "APPEND"
    assert first["commitIdentifier"] < second["commitIdentifier"]
