"""`inlet verify` finds the rows that differ, and no others, whatever the pipeline is doing."""

import shutil
from contextlib import closing

import pytest

from support import type_samples
from support.database import Database
from support.inlet import run_inlet
from support.plugins import LISTEN, PROBE, address, use_plugin
from support.resnapshot import resnapshot, unlogged
from support.values import assert_same_rows
from support.verify import Verification, verify
from support.workload import Appender, Workload, writing

SOFT_DELETE = {
    "projection": r"\*, __data_event_type__ AS op",
    "converter-after-transform": "SOFT_DELETE",
}
DRIFT = [("missing", -1), ("extra", 1), ("different", 2, "stock")]


def drift(db, table="items"):
    unlogged(
        db,
        f"INSERT INTO `{table}` (id, name, stock) VALUES (-1, 'unseen', 0)",
        f"DELETE FROM `{table}` WHERE id = 1",
        f"UPDATE `{table}` SET stock = -1 WHERE id = 2",
    )


def files_in(*folders):
    paths = [path for folder in folders for path in folder.rglob("*")]
    return {path: path.stat().st_mtime_ns for path in paths}


def test_it_prints_the_keys_that_differ_and_writes_nothing(db, pipeline):
    db.create_items(rows=100)
    db.create_items("parts")
    pipeline.set_chunk_size(7)
    pipeline.catch_up()
    before = files_in(pipeline.state, pipeline.warehouse)
    assert verify(pipeline).succeeded().stdout == "Compared 103 rows. Of 2 tables: 2 equal.\n"

    drift(db)
    result = verify(pipeline)

    assert result.code == 1
    assert result.stdout.splitlines()[:5] == [
        f"{db.name}.items differs: 1 missing, 1 extra, 1 different; the source has 100 rows",
        "  missing    id=-1",
        "  extra      id=1",
        "  different  id=2: stock",
        "Compared 103 rows. Of 2 tables: 1 equal, 1 different.",
    ]
    assert "id=-1\n  and 2 more\n" in verify(pipeline, "--limit", "1").stdout
    assert Verification(pipeline).keys() == DRIFT
    assert Verification(pipeline, "--ignore-columns", "stock").keys() == DRIFT[:2]
    assert Verification(pipeline, "--tables", f"{db.name}.parts").verdicts == {"parts": "equal"}
    assert files_in(pipeline.state, pipeline.warehouse) == before


def test_a_value_of_any_type_differs_only_when_it_has_changed(db, pipeline):
    type_samples.create(db)
    pipeline.catch_up()
    type_samples.insert(db)
    assert Verification(pipeline).verdicts == {"samples": "behind"}
    pipeline.catch_up()
    Verification(pipeline).assert_equal()

    with db.setting("sql_log_bin", 0):
        type_samples.rotate(db)

    named = {column for key in Verification(pipeline).keys("samples") for column in key[2:]}
    assert named == set(type_samples.SAMPLES)


@pytest.mark.both_servers
def test_under_load_it_finds_the_wrong_rows_and_no_others(db, pipeline):
    layouts = {
        "items": "bucket=2",
        "masked": "deletion-vectors.enabled=true,lookup-wait=false",
        "postponed": "bucket=-2",
    }
    loads = [Workload.on_new_table(db, name, 400) for name in layouts]
    loads += [Workload.on_shard(db, f"shard_{n}", range(n * 100, n * 100 + 100)) for n in (0, 1)]
    for name, options in layouts.items():
        pipeline.add_transform(name, {"table-options": options})
    pipeline.add_transform(r"shard_\.*", {**SOFT_DELETE, "filter": "version % 5 <> 0"})
    pipeline.add_route(r"shard_\.*", "merged")
    db.insert("items", [(-1, 0), (-2, 0)])
    visits = Appender(db, "visits", 100)
    pipeline.source["server-id"] = "5400"
    pipeline.set_chunk_size(50)
    run = pipeline.follow()
    run.wait_for_log("committed")

    with writing(*loads, visits, pause=0.03):
        run.wait_for_checkpoints(2)
        rounds = [Verification(pipeline).assert_equal() for _ in range(2)]
        unlogged(
            db, "DELETE FROM items WHERE id = -1", "UPDATE items SET version = 1 WHERE id = -2"
        )
        found = Verification(pipeline)

    assert sum(table["behind"] for each in rounds for table in each.tables.values()) > 0
    assert found.keys() == [("different", -2, "version"), ("extra", -1)]
    assert [name for name, verdict in found.verdicts.items() if verdict != "equal"] == ["items"]
    assert "connecting again" not in run.stop().stderr


def test_a_stopped_pipeline_is_behind_and_its_rows_are_not_blamed(db, pipeline):
    for name in ("items", "altered", "idle"):
        db.create_items(name, rows=5)
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id = 3", "UPDATE items SET id = 9 WHERE id = 4")
    db.execute("ALTER TABLE altered ADD note TEXT", "UPDATE altered SET note = 'new'")
    db.create_items("later")

    found = Verification(pipeline)

    assert not found.ok
    assert found.verdicts == {
        "altered": "behind",
        "idle": "equal",
        "items": "behind",
        "later": "behind",
    }
    assert (found.keys(), found.tables["items"]["behind"]) == ([], 3)
    text = verify(pipeline).stdout
    assert "yet to apply changes to 3 rows\n  behind     id=3\n  behind     id=4\n" in text
    assert "is stopped. Run it" in text

    # A logged change doesn't excuse an unlogged one after it.
    unlogged(db, "UPDATE items SET name = 'other' WHERE id = 9")
    assert Verification(pipeline).keys() == [("different", 9, "name")]


def test_a_checkpoint_that_a_crash_left_uncommitted_is_no_difference(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.add_items([4])
    pipeline.crash("after-checkpoint-stored")
    assert Verification(pipeline).verdicts == {"items": "behind"}


def test_rows_go_through_transforms_plugins_and_routes(db, pipeline):
    for shard in ("items_0", "items_1"):
        db.create_items(shard, rows=6)
    db.execute("ALTER TABLE items_1 ADD note TEXT")
    pipeline.document["plugins"] = [{"name": "mask", "options": {"redact": "name"}}]
    rule = {
        "projection": r"\*, __table_name__ AS shard, stock * 2 AS twice, NOW() AS seen,"
        " __data_event_type__ AS op",
        "filter": "stock < 60",
        "primary-keys": "shard, id",
        "partition-keys": "shard",
        "plugins": ["mask"],
    }
    pipeline.add_transform(r"items_\.*", {**SOFT_DELETE, **rule})
    pipeline.add_route(r"items_\.*", "items")
    pipeline.catch_up()
    db.execute("DELETE FROM items_0 WHERE id = 3", "UPDATE items_1 SET stock = 99 WHERE id = 4")
    pipeline.catch_up()
    unlogged(db, "UPDATE items_0 SET name = 'masked anyway'", "DELETE FROM items_0 WHERE id = 6")

    table = Verification(pipeline).assert_equal().tables["items"]
    assert table["rows"] == 8
    assert [part["column"] for part in table["not_compared"]] == ["seen", "op"]
    assert f"not compared: `seen` of {db.name}.items" in verify(pipeline).stdout

    drift(db, "items_1")
    unlogged(db, "INSERT INTO items_0 VALUES (3, 'back', 30)")
    # One shard stands for its whole sink table.
    assert Verification(pipeline, "--tables", f"{db.name}.items_0").keys() == [
        ("missing", -1, "items_1"),
        ("extra", 1, "items_1"),
        ("different", 2, "items_1", "stock", "twice"),
        ("missing", 3, "items_0"),
    ]

    assert Verification(pipeline, "--repair").ok
    rows = pipeline.table().pypaimon_rows()
    assert [(row["shard"], row["id"]) for row in rows if row["op"] != "+I"] == [("items_1", 4)]


def test_a_repair_copies_no_table_that_a_namesake_feeds(db, pipeline):
    for name in ("items", "parts"):
        db.create_items(name)
    pipeline.add_route("items", "archive")
    pipeline.add_route("parts", "items")
    pipeline.catch_up()
    drift(db, "parts")

    log = verify(pipeline, "--repair").succeeded().stderr
    assert "items: copying again" in log
    assert "archive: copying again" not in log


def test_what_it_cannot_judge_is_named(db, pipeline):
    for name in ("items", "sums", "recent", "kept", "twin_0", "twin_1"):
        db.create_items(name)
    use_plugin(pipeline, PROBE, {"mode": "count"})
    pipeline.add_transform("sums", {"table-options": "merge-engine=aggregation"})
    pipeline.add_transform("recent", {"filter": "UNIX_TIMESTAMP() > stock"})
    pipeline.add_transform("kept", {**SOFT_DELETE, "converter-after-transform": "IGNORE_DELETE"})
    pipeline.add_route(r"twin_\.*", "twins")
    pipeline.settings["shared-keys.tables"] = f"{db.name}.twins"
    pipeline.catch_up()
    db.execute("DELETE FROM kept WHERE id = 1", "UPDATE twin_0 SET stock = 0")
    pipeline.catch_up()

    text = verify(pipeline).succeeded().stdout.replace(f"{db.name}.", "")

    for line in (
        "not judged: items: a plugin with state",
        "not judged: sums: its merge engine is aggregation",
        "not judged: recent: its filter depends on when",
        "not compared: extra rows of kept",
        "not compared: the values of 3 keys of twins",
        "Of 5 tables: 2 equal, 3 not judged.",
    ):
        assert line in text
    assert not Verification(pipeline, "--tables", f"{db.name}.sums").ok


def test_a_table_that_is_being_copied_is_not_judged(db, pipeline):
    db.create_items("a_small")
    db.create_items("items", rows=5000)
    pipeline.cap_copy(20)
    run = pipeline.start()
    run.wait_until(lambda: pipeline.table().snapshot_ids(), "some copied rows")

    found = Verification(pipeline)

    assert found.verdicts == {"a_small": "equal", "items": "unjudged"}
    assert "being copied" in found.tables["items"]["reason"]
    run.stop()
    resnapshot(pipeline, "a_small").succeeded()
    assert Verification(pipeline).verdicts == {"a_small": "behind", "items": "behind"}


def test_equal_rows_without_a_key_are_counted(db, pipeline):
    db.execute("CREATE TABLE visits (page INT, visitor TEXT)")
    db.insert("visits", [(1, "a"), (1, "a"), (1, "a"), (2, None)])
    pipeline.catch_up()
    Verification(pipeline).assert_equal()
    unlogged(db, "DELETE FROM visits WHERE page = 1 LIMIT 2", "INSERT INTO visits VALUES (2, NULL)")
    db.insert("visits", [(2, None)])

    found = Verification(pipeline, "--repair")

    table = found.tables["visits"]
    assert (table["missing"], table["extra"], table["behind"]) == (1, 2, 1)
    assert found.keys("visits") == [("extra", 1), ("missing", 2)]
    assert not found.ok
    assert found.document["repair"]["needs_overwrite"] == [f"{db.name}.visits"]


def test_repair_mends_a_stopped_pipelines_tables(db, pipeline):
    names = ("items", "odd (name), +1", "lost", "parts")
    for name in names:
        db.create_items(name)
    pipeline.catch_up()
    drift(db)
    drift(db, names[1])
    shutil.rmtree(pipeline.table("lost").path)
    db.add_items([4], "parts")
    assert "lost differs: the lake has no such table" in verify(pipeline).stdout

    result = verify(pipeline, "--repair").succeeded()

    assert result.stdout.endswith("After the repair:\nCompared 13 rows. Of 4 tables: 4 equal.\n")
    for name in names:
        assert_same_rows(pipeline.table(name).pypaimon_rows(), db.rows(name))


def test_repair_asks_a_running_pipeline(db, pipeline):
    load = Workload.on_new_table(db, "items", 200)
    db.insert("items", [(-1, 0)])
    run = pipeline.follow(*LISTEN)
    run.wait_for_log("committed")
    unlogged(db, "UPDATE items SET id = -2 WHERE id = -1")
    verify(pipeline, "--repair").failed(2, "running", "--addr")

    with writing(load):
        found = Verification(pipeline, "--repair", "--addr", address(run))

    assert found.ok
    assert found.keys() == [("missing", -2), ("extra", -1)]
    run.stop()
    pipeline.catch_up()
    assert_same_rows(pipeline.table().pypaimon_rows(), db.rows("items"))


def test_shards_on_several_servers(db, pipeline, shared_server):
    with closing(Database(shared_server("8.0"), db.name + "_far")) as far:
        db.create_items(rows=0)
        db.add_items([11, 12])
        far.create_items()
        other = {"port": far.server.port, "tables": f"{far.name}.items"}
        pipeline.document["source"] = [pipeline.source, {**pipeline.source, **other}]
        route = {"source-table": f"{far.name}.items", "sink-table": f"{db.name}.items"}
        pipeline.document["route"] = [route]
        pipeline.catch_up()
        Verification(pipeline).assert_equal()
        db.add_items([13])
        drift(far)
        assert Verification(pipeline).keys() == DRIFT


def test_a_pipeline_in_shards_is_verified_as_a_whole_or_one_by_one(db, pipeline):
    names = [f"t{number}" for number in range(6)]
    for name in names:
        db.create_items(name)
    pipeline.source["server-id"] = "5400-5401"
    shards = [("--shard", f"{number}/2") for number in (1, 2)]
    runs = [pipeline.serve(*shard) for shard in shards]
    shares = [Verification(pipeline, *shard).assert_equal().tables.keys() for shard in shards]
    assert sorted([*shares[0], *shares[1]]) == names
    wrong = sorted(min(share) for share in shares)
    for name in wrong:
        drift(db, name)

    found = Verification(pipeline, "--repair", "--addr", ",".join(at for _, at in runs))

    assert found.ok
    assert [name for name in names if found.keys(name) == DRIFT] == wrong
    runs[0][0].stop()
    for name in names:
        db.add_items([4], name)
    verdicts = Verification(pipeline).verdicts
    assert {name for name in names if verdicts[name] == "behind"} == shares[0]
    runs[1][0].stop()
    assert Verification(pipeline, "--repair").ok
    assert Verification(pipeline, "--tables", f"{db.name}.t0").verdicts == {"t0": "equal"}


def test_a_paused_table_is_never_called_equal(db, pipeline):
    db.create_items()
    db.execute("CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1)")
    pipeline.settings["on-table-error"] = "pause"
    pipeline.catch_up()
    db.execute("TRUNCATE visits")
    pipeline.attempt().failed(1, "paused")
    found = Verification(pipeline)

    assert (found.ok, found.verdicts) == (False, {"items": "equal", "visits": "failed"})
    assert "paused" in found.tables["visits"]["reason"]
    run_inlet("resume", f"{db.name}.visits", "--state", pipeline.state).succeeded()
    assert Verification(pipeline).verdicts == {"items": "equal", "visits": "behind"}


def test_a_lake_and_a_state_in_a_bucket(db, pipeline, bucket):
    load = Workload.on_new_table(db, "busy", 100)
    db.create_items()
    pipeline.use_bucket(bucket)
    run = pipeline.follow()
    run.wait_for_log("committed")
    drift(db)

    with writing(load):
        found = Verification(pipeline)

    assert found.verdicts == {"busy": "equal", "items": "different"}
    assert found.keys() == DRIFT
    run.stop()
    assert Verification(pipeline, "--repair").ok
    Verification(pipeline).assert_equal()


def test_tables_behind_a_catalog(db, pipeline, rest_catalog):
    db.create_items()
    del pipeline.sink["catalog.properties.warehouse"]
    pipeline.use_catalog(rest_catalog.options())
    pipeline.catch_up()
    drift(db)
    found = Verification(pipeline, "--repair")
    assert (found.keys(), found.ok) == (DRIFT, True)


def test_a_wrong_call_says_how_to_mend_it(db, pipeline):
    db.create_items()
    verify(pipeline).failed(2, "no checkpoint", "--state")
    assert not pipeline.state.exists()
    pipeline.catch_up()
    verify(pipeline, "--tables", "items").failed(2, "--tables")
    verify(pipeline, "--tables", f"{db.name}.other").failed(2, "no table", "other")
    verify(pipeline, "--ignore-columns", "stok").failed(2, "stok")
    assert verify(pipeline, "--ignore-columns", "stock", "--repair").code == 2
    pipeline.document["sink"] = {"type": "values"}
    verify(pipeline).failed(2, "values", "paimon")


@pytest.mark.own_server
def test_a_purged_binlog_is_an_error_with_its_way_out(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.add_items([4])
    db.execute("FLUSH BINARY LOGS")
    db.purge_binlogs()
    verify(pipeline).failed(1, "inlet resnapshot")
