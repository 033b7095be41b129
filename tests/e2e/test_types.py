"""Each value must be the same through the copy and through the binlog."""

import pytest

from support import type_samples
from support.inlet import run_inlet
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


@pytest.mark.all_servers
@pytest.mark.full_matrix
@pytest.mark.short_form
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
@pytest.mark.full_matrix
@pytest.mark.short_form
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


def test_a_tinyint1_that_must_be_a_boolean_warns_of_other_numbers(db, pipeline, deliver):
    pipeline.source["treat-tinyint1-as-boolean.enabled"] = True
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, level TINYINT(1))")
    result = deliver("INSERT INTO items VALUES (1, 5), (2, 0)").succeeded()
    assert "treat-tinyint1-as-boolean.enabled" in result.stderr
    pipeline.table().assert_holds([{"id": 1, "level": True}, {"id": 2, "level": False}])


def test_tinyint1_can_stay_a_number(db, pipeline, deliver):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, level TINYINT(1))")
    pipeline.source["treat-tinyint1-as-boolean.enabled"] = False
    deliver("INSERT INTO items VALUES (1, 5), (2, -128)").succeeded()
    pipeline.table().assert_holds([{"id": 1, "level": 5}, {"id": 2, "level": -128}])


@pytest.mark.not_on("5.7")
def test_invisible_and_generated_columns_are_carried(db, pipeline, deliver):
    db.execute(
        "CREATE TABLE items (id INT PRIMARY KEY, hidden INT INVISIBLE,"
        " computed INT AS (hidden + 1), kept INT AS (hidden + 2) STORED)"
    )
    deliver("INSERT INTO items (id, hidden) VALUES (1, 4)").succeeded()
    pipeline.table().assert_holds([{"id": 1, "hidden": 4, "computed": 5, "kept": 6}])


def test_zero_dates_become_null_with_a_warning(db, pipeline, deliver):
    db.execute(
        "CREATE TABLE items (id INT PRIMARY KEY, born DATE, seen DATETIME, paid TIMESTAMP NULL)"
    )
    result = deliver(
        "SET sql_mode = ''",
        "INSERT INTO items VALUES (1, '0000-00-00', '0000-00-00', '0000-00-00'),"
        " (2, '0000-00-00', '0000-00-00 00:00:00', NULL)",
    ).succeeded()

    assert "born" in result.stderr
    assert "5 zero dates" in result.stdout + result.stderr
    nulls = {"born": None, "seen": None, "paid": None}
    pipeline.table().assert_holds([{"id": 1, **nulls}, {"id": 2, **nulls}])


def test_a_zero_date_makes_a_not_null_column_nullable(db, pipeline, deliver):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, born DATE NOT NULL)")
    result = deliver(
        "SET sql_mode = ''", "INSERT INTO items VALUES (1, '2024-01-02'), (2, '0000-00-00')"
    ).succeeded()

    assert "born" in result.stderr
    assert pipeline.table().types()["born"] == "DATE"
    pipeline.table().assert_every_reader_sees(
        [{"id": 1, "born": "2024-01-02"}, {"id": 2, "born": None}]
    )


def test_a_zero_date_in_a_key_stops_the_run(db, pipeline, deliver):
    db.execute("CREATE TABLE items (id INT, born DATE, PRIMARY KEY (id, born))")
    result = deliver("SET sql_mode = ''", "INSERT INTO items VALUES (71, '0000-00-00')")
    result.failed(1, "items", "born", "71", "columns-as-text")
    pipeline.table().assert_holds([])


def test_a_date_that_does_not_exist_stops_the_run_until_it_is_carried_as_text(
    db, pipeline, deliver
):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, born DATE)")
    result = deliver(
        "SET sql_mode = 'ALLOW_INVALID_DATES'", "INSERT INTO items VALUES (71, '2023-02-30')"
    )
    result.failed(1, "items", "born", "71", "columns-as-text")

    pipeline.source["columns-as-text"] = f"{db.name}.items.born"
    if pipeline.lake_tables():
        again = ("resnapshot", f"{db.name}.items", "--overwrite", "--state", pipeline.state)
        run_inlet(*again).succeeded()
    pipeline.catch_up()
    pipeline.table().assert_holds([{"id": 71, "born": "2023-02-30"}])


@pytest.mark.parametrize("time", ["-00:00:00.25", "24:00:00", "12:00:00.000001"])
def test_a_time_that_paimon_cannot_hold_stops_the_run(db, pipeline, deliver, time):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, took TIME(6))")
    result = deliver(f"INSERT INTO items VALUES (71, '{time}')")
    result.failed(1, "items", "took", "71", "columns-as-text")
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


def test_a_padded_binary_key_is_one_row_through_the_copy_and_the_binlog(db, pipeline):
    db.execute("CREATE TABLE items (id BINARY(3) PRIMARY KEY, n INT)")
    db.insert("items", [(b"\x07", 1)])
    pipeline.catch_up()
    db.execute("UPDATE items SET n = 2")
    pipeline.catch_up()
    pipeline.table().assert_holds([{"id": "070000", "n": 2}])


def test_spatial_values_are_written_as_flink_cdc_writes_them(db, pipeline, deliver):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, place GEOMETRY)")
    deliver(
        "INSERT INTO items VALUES (1, POINT(1, 1)),"
        " (2, ST_GeomFromText('LINESTRING(3 0, -3.5 3)', 3857)),"
        " (3, ST_GeomFromText('GEOMETRYCOLLECTION(POINT(10 10))'))"
    ).succeeded()
    texts = [
        '{"coordinates":[1,1],"type":"Point","srid":0}',
        '{"coordinates":[[3,0],[-3.5,3]],"type":"LineString","srid":3857}',
        '{"geometries":[{"type":"Point","coordinates":[10,10]}],'
        '"type":"GeometryCollection","srid":0}',
    ]
    pipeline.table().assert_holds([{"id": n, "place": text} for n, text in enumerate(texts, 1)])


def test_a_character_that_unicode_lacks_is_a_question_mark_with_a_warning(db, pipeline, deliver):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, word VARCHAR(9) CHARSET cp1250)")
    assert "word" in deliver("INSERT INTO items VALUES (1, _cp1250 x'618162')").succeeded().stderr
    pipeline.table().assert_holds([{"id": 1, "word": "a?b"}])


@pytest.mark.parametrize("mode", ["PAD_CHAR_TO_FULL_LENGTH", "ANSI,NO_BACKSLASH_ESCAPES"])
def test_the_servers_sql_mode_changes_no_value(db, pipeline, mode):
    type_samples.create(db)
    type_samples.insert(db)
    with db.setting("sql_mode", mode, "GLOBAL"):
        pipeline.catch_up()
    pipeline.assert_in_sync("samples")
