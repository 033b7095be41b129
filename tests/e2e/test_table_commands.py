"""`inlet table`, and the upkeep that goes by the clock."""

import json
import os
import time
from contextlib import closing
from datetime import date, datetime, timedelta, timezone

import pytest

from support.inlet import Process, run_inlet
from support.oracle import VERSIONS, OracleError
from support.pipeline import Pipeline
from support.values import assert_same_rows
from support.workload import Workload, writing

UTC_TAGS = {"tag.automatic-creation": "process-time", "sink.process-time-zone": "UTC"}
ONE_SNAPSHOT = {"snapshot.num-retained.min": 1, "snapshot.num-retained.max": 1}


def day(days_ago):
    return str(datetime.now(timezone.utc).date() - timedelta(days_ago))


def tags_of(table):
    return {path.name.removeprefix("tag-") for path in table.path.glob("tag/tag-*")}


def two_commits(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    first = db.rows("items")
    db.execute("UPDATE items SET stock = 99 WHERE id = 1", "DELETE FROM items WHERE id = 2")
    pipeline.catch_up()
    return pipeline.table(), first


def test_list_and_show(db, pipeline):
    table, _ = two_commits(db, pipeline)
    for where in (["--warehouse", pipeline.warehouse], [db.name, "--pipeline", pipeline.file]):
        assert run_inlet("table", "list", *where).succeeded().stdout == f"{db.name}.items\n"
    shown = table.command("show").succeeded().stdout
    for fact in ("VARCHAR(200)", "2 data files", "Levels", "APPEND"):
        assert fact in shown
    assert table.overview()["bytes"] == sum(file["size"] for file in table.live_files())
    pipeline.table("none").command("show").failed(1, "no table", "inlet table list")


def test_scan_filters_limits_and_travels(db, pipeline):
    table, first = two_commits(db, pipeline)
    assert table.inlet_rows("--filter", "stock = 99 OR id = 2") == db.rows("items")[:1]
    assert table.inlet_rows("--snapshot", "1", "--filter", "id > 1", "--limit", "1") == first[1:2]
    made = datetime.fromtimestamp(table.snapshots()[0]["timeMillis"] / 1000 + 0.0005, timezone.utc)
    assert table.inlet_rows("--at", made.isoformat()) == first
    table.command("tag", "eod", "--snapshot", "1").succeeded()
    assert table.inlet_rows("--tag", "eod") == table.rows(tag="eod") == first
    table.command("scan", "--filter", "stok > 1").failed(2, "--filter", "stock")
    assert table.inlet_rows("--filter", "id = '1'") == db.rows("items")[:1]
    table.command("changes", "--from", "9").failed(2, "after snapshot 9")
    table.command("scan", "--at", "2001-01-01").failed(1, "no snapshot as old")
    table.command("tag", "eod").failed(1, "already has")
    table.command("tag", "../x").failed(2, "can't be a tag's name")


@pytest.mark.parametrize("producer", ["none", "input", "lookup"])
def test_changes_are_those_that_java_streams(db, pipeline, producer):
    pipeline.set_table_options({"changelog-producer": producer, "bucket": 1})
    table, _ = two_commits(db, pipeline)

    def changes(*flags):
        lines = table.command("changes", "--format", "json", *flags).succeeded().stdout.splitlines()
        rows = [json.loads(line) for line in lines]
        return [(row.pop("_kind"), row) for row in rows if row.pop("_snapshot")]

    assert changes() == table.changelog()
    middle = str(len(table.snapshot_ids()) // 2)
    assert changes("--to", middle) + changes("--from", middle) == changes()
    assert len(changes("--to", middle)) == 3


def test_a_tag_keeps_its_files_until_it_goes(db, pipeline):
    pipeline.set_table_options({"deletion-vectors.enabled": "true"})
    table, _ = two_commits(db, pipeline)
    tagged = db.rows("items")
    table.command("tag", "kept").succeeded()
    table.command("tag", "brief", "--snapshot", "2", "--retain", "1ms").succeeded()
    table.command("compact").succeeded()
    assert (
        "would remove 4 snapshots"
        in table.command("expire", "--retain-max", "1", "--dry-run").stdout
    )
    table.command("expire", "--retain-max", "1").succeeded()
    assert (table.snapshot_ids(), tags_of(table)) == ([5], {"kept"})
    assert_same_rows(table.rows(tag="kept"), tagged)

    table.command("tag", "kept", "--delete").succeeded()
    assert len(table.data_files_on_disk()) == 1
    assert " 0 orphan files" in table.command("expire", "--orphans", "--orphan-age", "0s").stdout
    pipeline.assert_in_sync()


def test_only_old_orphans_go_and_a_dry_run_removes_none(db, pipeline):
    table, _ = two_commits(db, pipeline)
    db.add_items([7])
    assert pipeline.attempt(env={"INLET_CRASH_AT": "after-flush"}).code < 0
    before = table.data_files_on_disk()
    assert " 0 orphan files" in table.command("expire", "--orphans").succeeded().stdout
    for path in table.path.rglob("*"):
        os.utime(path, (0, 0))
    listed = table.command("expire", "--orphans", "--dry-run").succeeded().stdout
    assert "orphan bucket-0/data-" in listed
    assert table.data_files_on_disk() == before
    table.command("expire", "--orphans").succeeded()
    assert len(table.data_files_on_disk()) == len(before) - 1
    pipeline.catch_up()
    table.assert_every_reader_sees(db.rows("items"))
    assert len(table.rows(snapshot=1)) == 3


def test_a_killed_expiry_stops_neither_the_writer_nor_tags(db, pipeline):
    pipeline.set_table_options({**ONE_SNAPSHOT, "snapshot.num-retained.max": 8})
    pipeline.set_table_options({"manifest.merge-min-count": 2})
    table, _ = two_commits(db, pipeline)
    for key in range(10, 16):
        db.add_items([key])
        pipeline.catch_up()
    second = str(table.snapshot_ids()[1])
    expire = ("table", "expire", f"{db.name}.items", "--warehouse", pipeline.warehouse)
    crash = {"INLET_CRASH_AT": "during-expiry"}
    with closing(Process(*expire, "--retain-max", "1", env=crash)) as killed:
        assert killed.wait().code < 0
    table.command("tag", "late", "--snapshot", second).failed(1, "partly expired")
    db.add_items([16])
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize("point", ["after-checkpoint-stored", "after-snapshot"])
def test_a_commit_is_made_once_though_another_job_expired_its_proof(db, pipeline, point):
    pipeline.set_table_options({"merge-engine": "aggregation", "bucket": 1})
    pipeline.set_table_options({"fields.stock.aggregate-function": "sum"})
    db.create_items()
    pipeline.catch_up()
    table = pipeline.table()
    db.execute("UPDATE items SET stock = stock + 5")
    assert pipeline.attempt(env={"INLET_CRASH_AT": point}).code < 0
    for _ in range(2):
        table.java("write", changes=[("+I", {**db.rows("items")[0], "stock": 0})])
    table.command("compact").succeeded()
    table.command("expire", "--retain-max", "2").succeeded()
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_key_keeps_its_bucket_when_its_partition_expires_under_a_commit(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, day CHAR(10) NOT NULL, stock INT)")
    db.insert("items", [(key, "2001-01-01", 0) for key in range(4)])
    pipeline.add_transform("items", {"partition-keys": "day"})
    pipeline.set_table_options({"dynamic-bucket.target-row-num": 2, "write-only": "true"})
    pipeline.set_table_options({"partition.expiration-time": "1 d"})
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 1 WHERE id = 3")
    assert pipeline.attempt(env={"INLET_CRASH_AT": "after-checkpoint-stored"}).code < 0
    assert "1 partition" in pipeline.table().command("expire").succeeded().stdout
    db.execute("UPDATE items SET stock = 2 WHERE id = 3")
    pipeline.catch_up()
    pipeline.table().assert_holds(db.rows("items")[3:])


def test_each_day_gets_its_tag_even_when_idle(db, pipeline):
    pipeline.set_table_options({**UTC_TAGS, "tag.num-retained-max": 2, **ONE_SNAPSHOT})
    table, first = two_commits(db, pipeline)
    assert tags_of(table) == {day(1)}
    for old, new in [(1, 9), (1, 8)]:
        (table.path / f"tag/tag-{day(old)}").rename(table.path / f"tag/tag-{day(new)}")
        pipeline.catch_up()
    assert tags_of(table) == {day(8), day(1)}
    assert len({tag["snapshot"] for tag in table.overview()["tags"]}) == 2
    assert_same_rows(table.rows(tag=day(1)), db.rows("items"))
    # Java's own committer goes on from them.
    for version in VERSIONS:
        table.java("write", version, changes=[("+I", first[0])])
    assert tags_of(table) == {day(8), day(1)}


def test_a_running_pipeline_tags_when_the_delay_has_passed(db, pipeline):
    db.create_items()
    # So that yesterday's tag is due in a few seconds. The zone keeps that away from midnight.
    hours = 12 - datetime.now(timezone.utc).hour
    now = datetime.now(timezone(timedelta(hours=hours)))
    due = time.time() + 5
    delay = now - now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(seconds=5)
    pipeline.set_table_options(UTC_TAGS)
    pipeline.set_table_options(
        {
            "sink.process-time-zone": f"{hours:+03}:00",
            "tag.creation-delay": f"{delay.seconds + 1} s",
        }
    )
    pipeline.catch_up()
    table, yesterday = pipeline.table(), now.date() - timedelta(1)
    path = table.path / f"tag/tag-{yesterday}"
    path.rename(path.with_name(f"tag-{yesterday - timedelta(1)}"))
    pipeline.follow().wait_until(path.exists, "yesterday's tag")
    assert json.loads(path.read_text())["timeMillis"] >= due * 1000


@pytest.mark.parametrize("buckets", [-1, -2])
def test_old_partitions_expire_and_a_tag_keeps_them(db, pipeline, buckets):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, day VARCHAR(9) NOT NULL)")
    days = [f"{date.today() - timedelta(age):%Y%m%d}" for age in (30, 20, 1)]
    db.insert("items", [*enumerate(days), (3, "undated")])
    pipeline.add_transform("items", {"partition-keys": "day"})
    pipeline.set_table_options({"bucket": buckets, "write-only": "true", **ONE_SNAPSHOT})
    pipeline.set_table_options(
        {"partition.expiration-time": "7 d", "partition.timestamp-formatter": "yyyyMMdd"}
    )
    pipeline.catch_up()
    table = pipeline.table()
    table.command("tag", "all").succeeded()
    assert f"partition day={days[1]}" in table.command("expire", "--dry-run").succeeded().stdout
    assert "undated" in table.command("compact").succeeded().stderr
    table.assert_every_reader_sees(db.rows("items")[2:])
    assert len(table.rows(tag="all")) == (4 if buckets == -1 else 0)

    db.execute("UPDATE items SET day = '20990101' WHERE id = 0")
    pipeline.catch_up()
    table.command("compact").succeeded()
    table.assert_java_sees([row for row in db.rows("items") if row["id"] != 1])


@pytest.mark.parametrize(
    "options",
    [{"bucket": 2}, {"bucket": -2}, {"deletion-vectors.enabled": "true"}],
    ids=["fixed", "postponed", "vectors"],
)
def test_two_writers_and_three_compactors_share_a_table(db, pipeline, tmp_path, oracles, options):
    workloads = [Workload.on_new_table(db, f"items_{n}", keys=100, seed=n) for n in range(2)]
    (tmp_path / "second").mkdir()
    with closing(Pipeline(tmp_path / "second", db, oracles)) as second:
        second.sink["catalog.properties.warehouse"] = str(pipeline.warehouse)
        for number, each in enumerate([pipeline, second]):
            each.source["tables"] = f"{db.name}.items_{number}"
            rule = {"projection": rf"\*, {number} AS shard", "partition-keys": "shard"}
            each.add_transform(f"items_{number}", rule)
            each.add_route(f"items_{number}", "items")
            each.set_table_options(
                {**options, "write-only": "true", "changelog-producer": "lookup"}
            )
            each.catch_up()
        table = pipeline.table()
        assert {snapshot["commitKind"] for snapshot in table.snapshots()} == {"APPEND"}
        watch = ("table", "compact", r"\.*.it\.*", "--warehouse", pipeline.warehouse, "--watch")
        with (
            closing(Process(*watch, "--interval", "50ms")) as first_job,
            closing(Process(*watch, "--interval", "70ms", "--full")) as second_job,
        ):
            with writing(*workloads):
                runs = [pipeline.start(), second.start()]
                for _ in range(3):
                    runs[0].wait_for_checkpoints(3)
                    try:
                        table.java("compact", options={"write-only": "false"})
                    except OracleError as error:
                        assert "conflict" in str(error).lower()  # noqa: PT017
            for process in [*runs, first_job, second_job]:
                assert "WARN" not in process.stop().succeeded().stderr.replace(
                    "WARN " + db.name, ""
                )
        pipeline.catch_up()
        second.catch_up()
    table.command("compact", "--minor").succeeded()
    rows = [{**row, "shard": n} for n in range(2) for row in db.rows(f"items_{n}")]
    table.assert_every_reader_sees(rows)
    total = sum(int(f"{kind[0]}{row['version']}") for kind, row in table.changelog())
    assert total == sum(row["version"] for row in rows)
