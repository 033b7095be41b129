"""Each value must be the same through the copy and through the binlog."""

import pytest

from support import type_samples
from support.oracle import VERSIONS
from support.values import assert_same_rows, replay


@pytest.fixture(params=["copy", "binlog"])
def deliver(request, db, pipeline):
    """Runs statements so that their rows take one of the two ways, and returns that run."""

    def run(*statements):
        if request.param == "binlog":
            pipeline.catch_up()
        db.execute(*statements)
        return pipeline.attempt()

    return run


@pytest.mark.both_servers
def test_every_type_is_copied(db, pipeline):
    type_samples.create(db)
    type_samples.insert(db)
    pipeline.catch_up()

    table = pipeline.table("samples")
    assert list(table.types().items()) == list(type_samples.PAIMON_TYPES.items())
    table.assert_every_reader_sees(db.rows("samples"))


@pytest.mark.parametrize("version", VERSIONS)
def test_statistics_hide_no_value_of_any_type(db, pipeline, version):
    """Java 1.3 also misses rows when a manifest has bounds for a binary column."""
    type_samples.create(db)
    type_samples.insert(db)
    pipeline.catch_up()
    pipeline.table("samples").assert_found_by_value(db.rows("samples"), version)


@pytest.mark.both_servers
@pytest.mark.parametrize("schema_from", ["catalogue", "create table"])
def test_every_type_is_followed(db, pipeline, schema_from):
    db.create_items()
    pipeline.keep_changelog()
    pipeline.set_table_options({"num-sorted-run.compaction-trigger": 2})
    if schema_from == "catalogue":
        type_samples.create(db)
    pipeline.catch_up()
    if schema_from == "create table":
        type_samples.create(db)
    table = pipeline.table("samples")

    type_samples.insert(db)
    pipeline.catch_up()
    assert table.types() == type_samples.PAIMON_TYPES
    table.assert_every_reader_sees(db.rows("samples"))

    type_samples.rotate(db)
    pipeline.catch_up()
    db.execute("DELETE FROM samples WHERE id = 1")
    pipeline.catch_up()
    table.assert_every_reader_sees(db.rows("samples"))
    assert_same_rows(replay(table.changelog(), ["id"]), db.rows("samples"))


def test_a_timestamp_is_an_instant_and_a_datetime_is_not(db, pipeline, deliver):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, instant TIMESTAMP(3), wall DATETIME(3))")
    deliver(
        "SET time_zone = '+08:00'",
        "INSERT INTO items VALUES (1, '2024-01-01 08:00:00.5', '2024-01-01 08:00:00.5')",
    ).succeeded()
    pipeline.table().assert_every_reader_sees(
        [{"id": 1, "instant": "2024-01-01 00:00:00.500Z", "wall": "2024-01-01 08:00:00.500"}]
    )


def test_tinyint1_can_stay_a_number(db, pipeline, deliver):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, level TINYINT(1))")
    pipeline.source["treat-tinyint1-as-boolean.enabled"] = False
    deliver("INSERT INTO items VALUES (1, 5), (2, -128)").succeeded()
    pipeline.table().assert_holds([{"id": 1, "level": 5}, {"id": 2, "level": -128}])


def test_invisible_and_generated_columns_are_carried(db, pipeline, deliver):
    db.execute(
        "CREATE TABLE items (id INT PRIMARY KEY, hidden INT INVISIBLE,"
        " computed INT AS (hidden + 1), kept INT AS (hidden + 2) STORED)"
    )
    deliver("INSERT INTO items (id, hidden) VALUES (1, 4)").succeeded()
    pipeline.table().assert_holds([{"id": 1, "hidden": 4, "computed": 5, "kept": 6}])


def test_zero_dates_become_null_with_a_warning(db, pipeline, deliver):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, born DATE, seen DATETIME, paid TIMESTAMP)")
    result = deliver(
        "SET sql_mode = ''",
        "INSERT INTO items VALUES (1, '0000-00-00', '0000-00-00', '0000-00-00'),"
        " (2, '2024-00-09', '2024-01-00 01:02:03', NULL)",
    ).succeeded()

    assert "born" in result.stderr
    nulls = {"born": None, "seen": None, "paid": None}
    pipeline.table().assert_holds([{"id": 1, **nulls}, {"id": 2, **nulls}])


def test_a_zero_date_stops_the_run_where_null_is_not_allowed(db, pipeline, deliver):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, born DATE NOT NULL)")
    deliver("SET sql_mode = ''", "INSERT INTO items VALUES (1, '0000-00-00')").failed(1, "born")
    pipeline.table().assert_holds([])


@pytest.mark.parametrize("time", ["-00:00:00.25", "24:00:00", "12:00:00.000001"])
def test_a_time_that_paimon_cannot_hold_stops_the_run(db, pipeline, deliver, time):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, took TIME(6))")
    deliver(f"INSERT INTO items VALUES (1, '{time}')").failed(1, "took", "columns-as-text")
    pipeline.table().assert_holds([])


def test_columns_as_text_carries_any_time_or_date(db, pipeline, deliver):
    columns = {"t0": "TIME", "t2": "TIME(2)", "t6": "TIME(6)", "d": "DATE", "dt": "DATETIME(3)"}
    rows = [
        (
            1,
            "-838:59:59",
            "-00:00:00.25",
            "-01:02:03.000004",
            "0000-00-00",
            "0000-00-00 00:00:00.000",
        ),
        (
            2,
            "838:59:59",
            "800:00:00.10",
            "12:00:00.000001",
            "2024-00-09",
            "2024-01-02 03:04:05.678",
        ),
    ]
    definitions = ", ".join(f"{name} {kind}" for name, kind in columns.items())
    db.execute(f"CREATE TABLE items (id INT PRIMARY KEY, {definitions})")
    pipeline.source["columns-as-text"] = ",".join(f"{db.name}.items.{name}" for name in columns)

    deliver("SET sql_mode = ''", f"INSERT INTO items VALUES {rows[0]}, {rows[1]}").succeeded()

    pipeline.table().assert_holds([dict(zip(["id", *columns], row, strict=True)) for row in rows])


def test_a_spatial_column_is_refused(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, place POINT)")
    pipeline.attempt().failed(1, "items", "place", "point")
    assert pipeline.lake_tables() == set()
