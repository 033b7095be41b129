"""Each layout: Inlet writes, Java reads, looks keys up, writes and compacts, and Inlet goes on."""

import pytest

from support.oracle import OLD_VERSION, VERSIONS
from support.values import assert_same_rows
from support.workload import Workload, writing

TYPES = {"id": "INT", "name": "VARCHAR(200)", "stock": "INT"}
VECTORS = {"deletion-vectors.enabled": "true"}
PLAIN = {
    "fixed": {"bucket": 3},
    "dynamic": {"dynamic-bucket.target-row-num": 40},
}
LAYOUTS = {
    **PLAIN,
    "vectors": {"bucket": 2, **VECTORS},
    "dynamic-vectors": {**PLAIN["dynamic"], **VECTORS},
    "lookup": {"bucket": 2, "changelog-producer": "lookup"},
    "full-compaction": {"bucket": 2, "changelog-producer": "full-compaction"},
    "postponed": {"bucket": -2, "postpone.default-bucket-num": 3},
    "postponed-vectors": {"bucket": -2, **VECTORS},
}
CASES = [(name, version) for name in LAYOUTS for version in VERSIONS]
CASES += [(name, OLD_VERSION) for name in PLAIN]


def write_in_java(db, table, version, *statements):
    """Java writes what the statements change. They aren't logged, so Inlet never sees them."""
    before = db.rows("items")
    with db.setting("sql_log_bin", False):
        db.execute(*statements)
    after = db.rows("items")
    kept = {row["id"] for row in after}
    changes = [("-D", row) for row in before if row["id"] not in kept]
    changes += [("+I", row) for row in after if row not in before]
    table.java("write", version, changes=changes)


def assert_all_see(db, table, version):
    rows = db.rows("items")
    # pypaimon can't read the manifests that Paimon 0.8 writes.
    (table.assert_java_sees if version == OLD_VERSION else table.assert_every_reader_sees)(rows)
    sample = rows[::17]
    found = table.select([[], *([("id", "=", row["id"])] for row in sample)], version)
    assert_same_rows(found[0], rows, version)
    assert found[1:] == [[row] for row in sample]


def change_in_rounds(db, pipeline, column="stock"):
    for step in (2, 3, 5):
        db.execute(
            f"UPDATE items SET {column} = id % {step} WHERE id % {step} = 1",
            f"DELETE FROM items WHERE id % 23 = {step}",
        )
        pipeline.catch_up()


@pytest.mark.parametrize(("layout", "version"), CASES)
def test_java_takes_a_table_over_and_hands_it_back(db, pipeline, layout, version):
    db.create_items(rows=100)
    options = LAYOUTS[layout]
    pipeline.set_table_options(options)
    table = pipeline.table()
    pipeline.catch_up()
    change_in_rounds(db, pipeline, "name")
    assert_all_see(db, table, version)
    if layout in ("fixed", "lookup"):
        rows = db.rows("items")
        assert table.java("lookup", version, rows=[*rows, {**rows[0], "id": 2}]) == [*rows, None]

    write_in_java(
        db,
        table,
        version,
        "UPDATE items SET name = 'from Java' WHERE id % 2 = 1",
        "DELETE FROM items WHERE id % 7 = 0",
        "INSERT INTO items SELECT id + 200, 'new in Java', 0 FROM items",
    )
    if options.get("bucket") == -2:
        assert table.overview()["hidden_records"] > 0
        table.command("compact", "--minor").succeeded()
    assert_all_see(db, table, version)
    db.execute("UPDATE items SET stock = -1 WHERE id % 4 = 1")
    pipeline.catch_up()
    table.java("compact", version)
    assert_all_see(db, table, version)
    change_in_rounds(db, pipeline)
    assert_all_see(db, table, version)


@pytest.mark.parametrize("version", [*VERSIONS, OLD_VERSION])
@pytest.mark.parametrize(
    ("layout", "file_format"), [("dynamic", "parquet"), ("fixed", "orc"), ("fixed", "avro")]
)
def test_inlet_continues_a_table_that_java_made(db, pipeline, version, layout, file_format):
    db.create_items(rows=0)
    table = pipeline.table()
    options = {**PLAIN[layout], "file.format": file_format, "num-sorted-run.compaction-trigger": 3}
    table.create_in_java(TYPES, ["id"], options, version=version)
    values = ", ".join(f"({number}, 'from Java', 0)" for number in range(100))
    write_in_java(db, table, version, f"INSERT INTO items VALUES {values}")
    pipeline.source["scan.startup.mode"] = "latest-offset"
    pipeline.catch_up()

    db.execute("UPDATE items SET stock = 1 WHERE id % 2 = 0", "DELETE FROM items WHERE id < 10")
    pipeline.catch_up()
    assert_same_rows(table.select([[]], version)[0], db.rows("items"), version)
    assert_same_rows(table.inlet_rows(), db.rows("items"))
    table.command("compact").succeeded()
    assert_all_see(db, table, version)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("options", [{}, VECTORS], ids=["merging", "vectors"])
def test_a_key_moves_between_partitions(db, pipeline, version, options):
    db.create_items(rows=60)
    db.execute("UPDATE items SET stock = id % 4")
    table = pipeline.table()
    options = {"dynamic-bucket.target-row-num": 10, **options}
    table.create_in_java(TYPES, ["id"], options, ["stock"], version)
    pipeline.catch_up()
    change_in_rounds(db, pipeline)
    table.assert_java_sees(db.rows("items"))

    write_in_java(db, table, version, "UPDATE items SET stock = 7 WHERE id % 3 = 0")
    table.java("compact", version)
    # An insert has no old image to say where the key was.
    with db.setting("sql_log_bin", False):
        db.execute("DELETE FROM items WHERE id IN (6, 7)")
    db.insert("items", [(6, "back", 8), (7, "back", 9)])
    change_in_rounds(db, pipeline, "name")
    table.assert_java_sees(db.rows("items"))
    assert_same_rows(table.inlet_rows(), db.rows("items"))


def test_a_partial_update_leaves_its_row_in_the_old_partition(db, pipeline):
    db.create_items()
    table, before = pipeline.table(), db.rows("items")
    table.create_in_java(TYPES, ["id"], {"merge-engine": "partial-update"}, ["stock"])
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 99, name = 'new'")
    pipeline.catch_up()
    table.assert_java_sees([row | {"name": "new"} for row in before])


@pytest.mark.parametrize("version", [*VERSIONS, OLD_VERSION])
@pytest.mark.parametrize("options", [{}, {"bucket": 2, "bucket-key": "id"}], ids=["plain", "fixed"])
def test_an_append_table_keeps_every_row_in_few_files(db, pipeline, version, options):
    db.create_items(rows=10)
    table = pipeline.table()
    table.create_in_java(TYPES, [], {"file.format": "parquet", **options}, version=version)
    run = pipeline.follow()
    for start in range(100, 220, 10):
        db.add_items(range(start, start + 10))
        run.wait_for_checkpoints()
    run.stop()
    pipeline.catch_up()
    assert len(table.live_files()) <= 6 * options.get("bucket", 1)

    write_in_java(db, table, version, "INSERT INTO items VALUES (300, 'from Java', NULL)")
    table.java("compact", version)
    db.add_items([301])
    pipeline.catch_up()
    assert_all_see(db, table, version)
    db.execute("DELETE FROM items WHERE id = 1")
    pipeline.catch_up()
    assert_all_see(db, table, version)


@pytest.mark.parametrize("version", VERSIONS)
def test_java_compacts_behind_a_running_pipeline(db, pipeline, version):
    workload = Workload.on_new_table(db, "items", keys=200)
    pipeline.set_table_options({"bucket": 1})
    pipeline.keep_changelog()
    run = pipeline.follow()
    pipeline.wait_in_sync()
    workload.write(5)
    pipeline.wait_in_sync()

    pipeline.table().java("compact", version)
    # Enough for Inlet to compact too, when the files that it knew are gone.
    with writing(workload):
        run.wait_for_checkpoints(8)
    run.stop()
    pipeline.catch_up()

    pipeline.table().assert_every_reader_sees(db.rows("items"))
    workload.assert_delivered(pipeline.table().changelog())
    assert len(pipeline.table().live_files()) <= 5


@pytest.mark.parametrize("buckets", [2, -2])
def test_with_deletion_vectors_each_checkpoint_is_readable_without_merging(db, pipeline, buckets):
    db.create_items(rows=500)
    pipeline.set_table_options({"bucket": buckets, **VECTORS})
    pipeline.catch_up()
    run, table = pipeline.follow(), pipeline.table()
    for key in range(1, 8):
        seen = run.checkpoints
        db.execute(f"UPDATE items SET stock = -1 WHERE id = {key}")
        run.wait_until(lambda seen=seen: run.checkpoints > seen, "a checkpoint")
        pipeline.assert_in_sync()
    assert {file["level"] > 0 for file in table.overview()["files"]} == {True}
    assert sum(file["rows"] for file in table.live_files()) > 500


@pytest.mark.parametrize(
    "options",
    [
        {"changelog-producer": "input"},
        {"changelog-producer": "input", "bucket": -2},
        {"changelog-producer": "lookup", "lookup.cache-max-memory-size": "1kb"},
        {"changelog-producer": "lookup", "bucket": -2, **VECTORS},
        {"changelog-producer": "full-compaction"},
        {"changelog-producer": "full-compaction", "full-compaction.delta-commits": 3},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_a_sum_over_the_changelog_is_the_sum_over_the_source(db, pipeline, options):
    workload = Workload.on_new_table(db, "items", keys=200)
    pipeline.set_table_options({"num-sorted-run.compaction-trigger": 3, **options})
    pipeline.catch_up()
    with writing(workload):
        for point in (
            "after-snapshot:3",
            "before-compaction-commit:2",
            "after-checkpoint-stored:2",
        ):
            assert pipeline.start(env={"INLET_CRASH_AT": point}).wait().code < 0
        process = pipeline.start()
        process.wait_for_checkpoints(4)
        process.kill()
    pipeline.catch_up()

    pipeline.assert_in_sync()
    for version in VERSIONS:
        changes = pipeline.table().changelog(version)
        total = sum(int(f"{kind[0]}{row['version']}") for kind, row in changes)
        assert total == sum(row["version"] for row in db.rows("items"))
