"""Batch pipelines from Paimon into Paimon, which also carry the types that MySQL lacks."""

import pytest

from support.oracle import VERSIONS
from support.printed_fixes import printed_fixes, run_in_shell
from support.values import assert_same_rows

EVENTS = {"id": "INT NOT NULL", "day": "STRING", "hour": "INT", "Note": "STRING"}
DAYS = ["2018-10-16", "2018-10-17"]
ROWS = [{"id": n, "day": DAYS[n % 2], "hour": n % 3, "Note": f"n{n}"} for n in range(30)]
VECTORS = {"deletion-vectors.enabled": "true"}


@pytest.fixture
def batch(pipeline):
    """It copies the table `events` into `items`."""
    pipeline.source.clear()
    warehouse = {"catalog.properties.warehouse": str(pipeline.warehouse)}
    pipeline.source.update(type="paimon", tables=f"{pipeline.database.name}.events", **warehouse)
    pipeline.add_route("events", "items")
    return pipeline


def fill(table, rows=ROWS, types=EVENTS, key=(), partition=("day", "hour"), **options):
    table.create_in_java(types, key, options, partition)
    table.java("write", changes=[("+I", row) for row in rows])
    return table


def run(batch, *flags, **how):
    return batch.start(*flags, **how).wait()


def test_each_run_appends_the_partitions_of_its_time(batch):
    rows = [*ROWS, {"id": 30, "day": DAYS[1], "hour": None, "Note": None}]
    fill(batch.table("events"), rows)
    batch.source["partitions"] = "day=${DATE},hour=${hour};day=${date}"
    run(batch, "--at", "2018-10-17T02:30").succeeded()
    first = [row for row in ROWS if (row["day"], row["hour"]) == (DAYS[1], 2)]
    batch.table().assert_every_reader_sees(first)

    batch.source["partitions"] = "day=${DATE}"
    assert run(batch, "--at", "20181017").succeeded().copied == 16
    batch.table().assert_java_sees(first + [row for row in rows if row["day"] == DAYS[1]])
    assert batch.table().schema()["partitionKeys"] == ["day", "hour"]


def test_a_tag_a_snapshot_and_a_limit_choose_the_rows(batch):
    events = fill(batch.table("events"), key=["id"], partition=[], bucket=3)
    events.command("tag", "first").succeeded()
    events.java("write", changes=[("-D", row) for row in ROWS[10:]])
    batch.sink["write-mode"] = "overwrite"
    source = batch.source.copy()
    for keys, count in [
        ({}, 10),
        ({"scan.tag-name": "first"}, 30),
        ({"table.properties.scan.snapshot-id": 1, "limit": 17}, 17),
        ({"limit": 0}, 0),
    ]:
        batch.document["source"] = source | keys
        run(batch).succeeded()
        found = batch.table().rows()
        assert len(found) == count
        assert all(row in ROWS for row in found)


@pytest.mark.parametrize(
    "options",
    [{"bucket": 2}, {}, VECTORS, {"bucket": -2}, {"bucket": -2, **VECTORS}],
    ids=["fixed", "dynamic", "vectors", "postponed", "postponed-vectors"],
)
def test_an_overwrite_is_one_snapshot_and_spares_other_partitions(batch, options):
    fill(batch.table("events"), key=["id", "day"], partition=["day"], bucket=1)
    batch.set_table_options(options)
    run(batch).succeeded()
    table, before = batch.table(), batch.table().snapshot_ids()[-1]

    batch.sink.update({"write-mode": "overwrite-partitions", "partitions": "day=${DATE}"})
    run(batch, "--at", DAYS[0]).failed(1, f"day={DAYS[1]}", "isn't to be overwritten")
    batch.source["partitions"] = "day=${DATE}"
    batch.add_transform("events", {"filter": "id < 10"})
    run(batch, "--at", DAYS[0]).succeeded()
    expected = [row for row in ROWS if row["day"] == DAYS[1] or row["id"] < 10]
    assert_same_rows(table.rows(snapshot=before + 1), expected)

    del batch.sink["partitions"]
    run(batch, "--at", DAYS[1]).succeeded()
    table.assert_every_reader_sees(ROWS[:10])
    table.assert_found_by_key(ROWS[:10], at_most=3)


@pytest.mark.parametrize("point", ["after-flush", "after-checkpoint-stored", "after-snapshot"])
def test_a_batch_that_is_killed_and_run_again_appends_once(batch, point):
    fill(batch.table("events"))
    assert run(batch, env={"INLET_CRASH_AT": point}).code < 0
    run(batch).succeeded()
    batch.table().assert_holds(ROWS)


def test_another_batch_is_not_taken_for_the_one_that_was_killed(batch):
    fill(batch.table("events"))
    batch.source["partitions"] = f"day={DAYS[0]}"
    assert run(batch, env={"INLET_CRASH_AT": "after-checkpoint-stored"}).code < 0
    batch.source["partitions"] = f"day={DAYS[1]}"
    run(batch).succeeded()
    batch.table().assert_holds(ROWS)


def test_a_table_is_rescaled_into_itself_only_on_request(batch):
    events = fill(batch.table("events"), key=["id"], partition=[], bucket=1)
    events.command("alter", "--set", "bucket=3").succeeded()
    batch.sink["write-mode"] = "overwrite"
    run(batch).succeeded()
    batch.document["route"] = []
    run(batch).failed(2, "into itself")
    batch.add_route("events", "events")
    run(batch).succeeded()
    assert {file["bucket"] for file in events.live_files()} == {0, 1, 2}
    events.assert_found_by_key(ROWS, at_most=5)


def test_a_source_whose_rows_all_wait_for_compaction_is_refused(batch):
    fill(batch.table("events"), key=["id"], partition=[], bucket=-2)
    refused = run(batch).failed(1, "30 records", "inlet table compact")
    [error] = printed_fixes(refused)
    run_in_shell(error.ready_command, {}).succeeded()
    assert run(batch).succeeded().copied == 30


def test_columns_match_in_any_case_or_by_a_projection(batch):
    fill(batch.table("events"))
    table = batch.table()
    table.create_in_java({"NOTE": "STRING", "ID": "BIGINT", "when": "STRING"}, [], {})
    batch.add_transform("events", {"projection": "id, Note, `day` AS `when`, `day`, `hour`"})
    batch.sink["existing-table.schema-expansion.mode"] = "DISABLED"
    run(batch).succeeded()
    table.assert_holds([{"NOTE": row["Note"], "ID": row["id"], "when": row["day"]} for row in ROWS])


def test_mysql_overwrites_a_table_afresh_each_time(db, pipeline):
    db.create_items(rows=5)
    pipeline.sink["write-mode"] = "overwrite"
    pipeline.attempt().failed(2, "write-mode", "BATCH")
    pipeline.settings["execution.runtime-mode"] = "BATCH"
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id > 2")
    assert pipeline.catch_up().copied == 2
    pipeline.assert_in_sync()


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"partitions": "month=1"}, "isn't a partition column"),
        ({"partitions": "hour=late"}, "`hour`"),
        ({"scan.tag-name": "a", "scan.snapshot-id": 1}, "keep one"),
        ({"scan.snapshot-id": 9}, "no snapshot 9"),
        ({"table.properties.merge-engine": "first-row"}, "can't set"),
        ({"tables": "no.such"}, "matches"),
    ],
)
def test_mistakes_in_a_source_are_named(batch, keys, says):
    fill(batch.table("events"))
    batch.source.update(keys)
    assert says in str(batch.check().errors)
    assert says in run(batch).stderr
    assert batch.lake_tables() == {"events"}


MEMBERS = [{"id": 100, "name": "x y", "type": "INT"}, {"id": 101, "name": "t", "type": "DATE"}]
TYPES = {
    "BOOLEAN": [True, False],
    "TINYINT": [-128, 127],
    "SMALLINT": [-32768, 1],
    "BIGINT": [-(2**63), 2**63 - 1],
    "FLOAT": [1.5, -0.25],
    "DOUBLE": [0.1, 1e300],
    "DECIMAL(9, 2)": ["-1234567.89", "0.01"],
    "DECIMAL(27, 2)": ["-1234567890123456789012345.67", "0.00"],
    "CHAR(2)": ["ab", "é😀"],
    "BINARY(2)": ["00ff", "8000"],
    "BYTES": ["", "ff"],
    "DATE": ["1969-12-31", "9999-12-31"],
    "TIME(3)": ["00:00:00.001", "23:59:59.999"],
    "TIMESTAMP(3)": ["1960-01-01 00:00:00.001", "9999-12-31 23:59:59.999"],
    "TIMESTAMP(6) WITH LOCAL TIME ZONE": ["2024-01-31 12:00:00.000001Z"] * 2,
}
SAMPLES = [
    *TYPES.items(),
    ({"type": "ARRAY", "element": "TIMESTAMP(3)"}, [["2024-01-31 12:00:00.500", None], []]),
    ({"type": "MAP", "key": "STRING NOT NULL", "value": "INT"}, [{"a": 1, "b": None}, {}]),
    (
        {"type": "MAP", "key": "INT NOT NULL", "value": {"type": "ARRAY", "element": "STRING"}},
        [{"1": ["x"]}, {"2": None}],
    ),
    ({"type": "ROW", "fields": MEMBERS}, [{"x y": 1, "t": "2024-01-31"}, {"x y": None, "t": None}]),
]


@pytest.mark.parametrize(
    ("file_format", "codec"), [("parquet", "zstd"), ("orc", "snappy"), ("avro", "lz4")]
)
def test_every_type_is_read_from_each_format_and_written_with_each_codec(batch, file_format, codec):
    samples = {f"c{index}": sample for index, sample in enumerate(SAMPLES)}
    if file_format == "avro":
        # Its names can't have spaces.
        samples.popitem()
    types = {"id": "INT NOT NULL"} | {name: kind for name, (kind, _) in samples.items()}
    rows = [
        {"id": key} | {name: [*values, None][key] for name, (_, values) in samples.items()}
        for key in range(3)
    ]
    events = fill(
        batch.table("events"), rows, types, ["id"], [], bucket=1, **{"file.format": file_format}
    )
    assert_same_rows(events.inlet_rows(), rows)
    batch.set_table_options({"file.compression": codec})
    run(batch).succeeded()
    run(batch).succeeded()
    batch.table().assert_java_sees(rows)
    batch.table().command("compact").succeeded()
    batch.table().assert_java_sees(rows)
    assert len(batch.table().pypaimon_rows()) == len(rows)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_nanoseconds_survive_a_compaction(batch, version, file_format):
    types = {"at": "TIMESTAMP(9) NOT NULL", "all": {"type": "ARRAY", "element": "TIMESTAMP(9)"}}
    times = ["1960-01-01 00:00:00.123456789", "9999-12-31 23:59:59.999999998"]
    rows = [{"at": time, "all": [time, None]} for time in [*times, times[1][:-1] + "9"]]
    table = batch.table("events")
    table.create_in_java(types, ["at"], {"bucket": 2, "file.format": file_format}, version=version)
    for _ in range(2):
        table.java("write", version, changes=[("+I", row) for row in rows])
    table.command("compact").succeeded()
    assert {file["path"].rpartition(".")[2] for file in table.live_files()} == {"parquet"}
    table.assert_java_sees(rows)
    table.assert_found_by_key(rows)
    assert "microsecond" in table.command("scan").succeeded().stderr
