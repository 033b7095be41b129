"""Each of Paimon's table options is honoured, refused, or known to be harmless."""

import json

import fastavro
import pytest

from support.oracle import VERSIONS
from support.values import by_key

TYPES = {"id": "INT NOT NULL", "name": "VARCHAR(200)", "stock": "INT"}
UNKNOWN = "an.option.of.a.later.paimon"

# A writer that ignored one of these would change what a reader gets, or leave someone waiting.
NOT_HARMLESS = {
    "blob-field": "name",
    "changelog-producer.ignore-delete": "true",
    "changelog-producer.ignore-update-before": "true",
    "changelog-producer.lookup-wait": "false",
    "dynamic-bucket.max-buckets": "2",
    "metadata.stats-keep-first-n-columns": "1",
    "metadata.stats-mode": "none",
    "metadata.stats-mode.per.level": "0:none",
    "parquet.encryption.footer.key": "k1",
    "partition.end-input-to-done": "true",
    "partition.idle-time-to-done": "1h",
    "partition.timestamp-format.strict": "true",
    "pk-bitmap.index.columns": "stock",
    "pk-btree.index.columns": "stock",
    "pk-fm.index.columns": "name",
    "pk-full-text.index.columns": "name",
    "pk-multivalue.index.columns": "name",
    "pk-vector.index.columns": "name",
    "scan.primary-branch": "other",
    "tag.create-success-file": "true",
    "write.compaction-skip": "true",
}


def verdicts(pipeline, keys):
    """What `check` says of each key: severities and messages, less the key itself."""
    problems = pipeline.check("--offline").report["problems"]
    return {
        key: [
            (problem["severity"], problem["message"].replace(key, "KEY"))
            for problem in problems
            if f"`{key}`" in problem["message"] or f".properties.{key}`" in problem["message"]
        ]
        for key in keys
    }


def test_every_option_of_java_is_known(pipeline, oracles):
    options = {}
    for version in VERSIONS:
        options.update(oracles[version].ask(action="options"))
    options = {key.replace("#", "name"): default or "1" for key, default in options.items()}
    assert len(options) > 350
    pipeline.set_table_options({**options, UNKNOWN: "1"})
    said = verdicts(pipeline, [*options, UNKNOWN])
    unknown = said.pop(UNKNOWN)
    assert unknown
    assert unknown != said["write-buffer-size"], "an unknown key is taken for a harmless one"
    assert [key for key in said if said[key] == unknown] == []


def test_no_option_that_matters_is_passed_over(pipeline):
    pipeline.set_table_options(NOT_HARMLESS)
    said = verdicts(pipeline, NOT_HARMLESS)
    assert [key for key in said if any(severity != "error" for severity, _ in said[key])] == []


@pytest.mark.parametrize("key", ["scan.primary-branch", "pk-btree.index.columns"])
def test_an_existing_table_with_a_refused_option_gets_no_rows(db, pipeline, key):
    db.create_items()
    table = pipeline.table()
    table.create_in_java(TYPES, ["id"], {"bucket": 1})
    schema = table.schema()
    schema["options"][key] = NOT_HARMLESS[key]
    (table.path / "schema" / "schema-0").write_text(json.dumps(schema))
    result = pipeline.attempt()
    assert result.code in (1, 2), result.stderr
    assert key in result.stderr
    assert not table.snapshot_ids()


def test_harmless_options_change_no_row(db, pipeline):
    """Java writes by them in between, so that Inlet also meets the files that they lead to."""
    db.create_items()
    pipeline.set_table_options(
        {
            "bucket": 1,
            "data-file.prefix": "part-",
            "data-file.thin-mode": True,
            "file.compression.per.level": "0:lz4",
            "file.suffix.include.compression": True,
            "file-index.read.enabled": False,
            "manifest.compression": "snappy",
            "manifest.delete-file-drop-stats": True,
            "metadata.stats-dense-store": False,
            "parquet.enable.dictionary": False,
            "write-buffer-size": "64mb",
        }
    )
    assert pipeline.check().warnings == []
    table = pipeline.table()
    for key in (1, 2):
        pipeline.catch_up()
        db.execute(f"DELETE FROM items WHERE id = {key}", "UPDATE items SET stock = stock + 1")
        pipeline.catch_up()
        table.java("compact")
        table.assert_every_reader_sees(db.rows("items"))
    db.add_items([4])
    pipeline.catch_up()
    table.command("compact").succeeded()
    table.assert_every_reader_sees(db.rows("items"))


@pytest.mark.parametrize("producer", ["lookup", "full-compaction", "input"])
@pytest.mark.parametrize(
    ("option", "kind"), [("ignore-delete", "-D"), ("ignore-update-before", "-U")]
)
def test_a_computed_changelog_leaves_a_kind_out(db, pipeline, producer, option, kind):
    db.create_items(rows=2)
    pipeline.set_table_options(
        {"changelog-producer": producer, f"changelog-producer.{option}": True}
    )
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 0 WHERE id = 1", "DELETE FROM items WHERE id = 2")
    pipeline.catch_up()
    histories = by_key(pipeline.table().changelog(), ["id"])
    for key, kinds in [(1, ["+I", "-U", "+U"]), (2, ["+I", "-D"])]:
        expected = [each for each in kinds if each != kind or producer == "input"]
        assert [each for each, _ in histories[key,]] == expected
    pipeline.table().assert_every_reader_sees(db.rows("items"))


def test_full_dynamic_buckets_take_more_keys_once_there_are_enough(db, pipeline):
    db.create_items(rows=100)
    pipeline.set_table_options(
        {"dynamic-bucket.target-row-num": 10, "dynamic-bucket.max-buckets": 3}
    )
    for first in (101, 151):
        pipeline.catch_up()
        db.add_items(range(first, first + 50))
        db.execute("UPDATE items SET stock = stock + 1")
    pipeline.catch_up()
    table = pipeline.table()
    assert {file["bucket"] for file in table.live_files()} == {0, 1, 2}
    # Java would give a key that the index lacks a new bucket, and so a second row.
    table.java("write", changes=[["+U", row] for row in db.rows("items")])
    table.assert_every_reader_sees(db.rows("items"))


@pytest.mark.parametrize(
    ("options", "compacts"),
    [({}, False), ({"write-only": False}, True)],
    ids=["alone", "overruled"],
)
def test_the_old_name_of_write_only(db, pipeline, options, compacts):
    db.create_items()
    pipeline.set_table_options({"write.compaction-skip": True, **options})
    pipeline.set_table_options({"num-sorted-run.compaction-trigger": 2})
    for stock in range(4):
        db.execute(f"UPDATE items SET stock = {stock}")
        pipeline.catch_up()
    kinds = {snapshot["commitKind"] for snapshot in pipeline.table().snapshots()}
    assert ("COMPACT" in kinds) == compacts


def read_manifest(table, name):
    with (table.path / "manifest" / name).open("rb") as file:
        return list(fastavro.reader(file))


def manifests(table, *kinds):
    lists = [table.snapshots()[-1][f"{kind}ManifestList"] for kind in kinds]
    return [manifest for name in lists for manifest in read_manifest(table, name)]


LONG_NAME = "abcdefghijklmnopqrstuvwxyz"


@pytest.mark.parametrize(
    ("options", "kept", "counted"),
    [
        ({"metadata.stats-mode": "none"}, 0, set()),
        ({"metadata.stats-mode": "counts"}, 0, set(TYPES)),
        ({"metadata.stats-mode": "TRUNCATE(5)"}, 5, set(TYPES)),
        ({"metadata.stats-mode": "full"}, 26, set(TYPES)),
        ({"metadata.stats-mode": "none", "fields.name.stats-mode": "full"}, 26, {"name"}),
        ({"metadata.stats-mode.per.level": "0:none"}, 0, set()),
        ({"metadata.stats-keep-first-n-columns": 1}, 0, {"id"}),
    ],
    ids=["none", "counts", "truncate", "full", "column", "level", "first"],
)
def test_manifests_hold_only_the_statistics_asked_for(db, pipeline, options, kept, counted):
    db.create_items(rows=0)
    db.insert("items", [(1, LONG_NAME, None), (2, LONG_NAME, 5)])
    pipeline.set_table_options(options)
    pipeline.catch_up()
    table = pipeline.table()
    [manifest] = manifests(table, "delta")
    [entry] = read_manifest(table, manifest["_FILE_NAME"])
    stats, names = entry["_FILE"]["_VALUE_STATS"], entry["_FILE"]["_VALUE_STATS_COLS"]
    prefixes = [LONG_NAME[:length].encode() for length in range(1, 27)]
    assert sum(prefix in stats["_MIN_VALUES"] for prefix in prefixes) == kept
    counts = zip(TYPES if names is None else names, stats["_NULL_COUNTS"] or [], strict=False)
    assert {name for name, count in counts if count is not None} == counted
    for version in VERSIONS:
        table.assert_found_by_value(db.rows("items"), version)
    table.assert_every_reader_sees(db.rows("items"))
    assert len(table.inlet_rows("--filter", "stock = 5")) == 1


def test_javas_success_files_are_not_taken_for_tags(db, pipeline):
    db.create_items()
    pipeline.set_table_options({"snapshot.num-retained.min": 1, "snapshot.num-retained.max": 1})
    pipeline.catch_up()
    table = pipeline.table()
    table.java("tag", name="audit", snapshot=1, options={"tag.create-success-file": True})
    db.add_items([4])
    pipeline.catch_up()
    table.command("expire", "--orphans", "--orphan-age", "0s").succeeded()
    assert table.snapshot_ids() == [2]
    assert [tag["name"] for tag in table.overview()["tags"]] == ["audit"]
    assert (table.path / "tag" / "tag-success-file" / "audit_SUCCESS").exists()


def test_a_manifests_sidecar_lives_as_long_as_the_manifest(db, pipeline):
    db.create_items()
    pipeline.set_table_options({"bucket": 1})
    pipeline.catch_up()
    table = pipeline.table()

    def named():
        listed = manifests(table, "base", "delta")
        return {name for manifest in listed for name in manifest.get("_EXTRA_FILES") or []}

    def on_disk():
        return {path.name for path in table.path.glob("manifest/*.sidecar")}

    changes = [["+U", row] for row in db.rows("items")]
    table.java("write", changes=changes, options={"manifest.sidecar.enabled": True})
    sidecars = named()
    assert sidecars
    table.command("expire", "--orphans", "--orphan-age", "0s").succeeded()
    assert on_disk() == sidecars

    db.add_items([4])
    pipeline.catch_up()
    table.command("expire", "--retain-max", "1", "--orphans", "--orphan-age", "0s").succeeded()
    assert named() == on_disk() == sidecars
    table.assert_every_reader_sees(db.rows("items"))

    table.command("alter", "--set", "manifest.merge-min-count=1").succeeded()
    for key in (5, 6):
        db.add_items([key])
        pipeline.catch_up()
    table.command("expire", "--retain-max", "1").succeeded()
    assert named() == on_disk() == set()
    pipeline.assert_in_sync()
