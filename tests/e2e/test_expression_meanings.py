"""An expression gives the result that it states, as MySQL's own SELECT of it does."""

import pytest

from support.outcomes import assert_selects, assert_settled, follow_fix

SHANGHAI = "Asia/Shanghai"
FILTERS = [
    "is_deleted = 0",
    "0 = is_deleted",
    "is_deleted <> 1",
    "is_deleted IN (0)",
    "is_deleted BETWEEN 0 AND 0",
    "is_deleted = '0'",
    "bit1 = 1",
    "flag = 0",
    "flag <> 0",
    "flag IN (0, 1)",
    "flag NOT IN (0)",
    "flag > 0",
    "small = 2",
    "small",
    "small = '2'",
    "small IN ('1', '2')",
    "big = 5",
    "big > 10",
    "price = 1.5",
    "price = 2",
    "price = '1.5'",
    "ratio = 0.5",
    "born = '2024-01-02'",
    "born >= '2024-01-02'",
    "seen > '2024-01-02'",
    "seen BETWEEN '2024-01-01' AND '2024-01-02 03:00:00'",
    "seen > born",
]


def ids(rows):
    return sorted(row["id"] for row in rows)


def test_filters_choose_the_rows_that_a_where_does(db, pipeline):
    for number, condition in enumerate(FILTERS):
        db.execute(
            f"CREATE TABLE t{number} (id INT PRIMARY KEY, is_deleted TINYINT(1), bit1 BIT(1),"
            " flag CHAR(1), small TINYINT, big BIGINT UNSIGNED, price DECIMAL(6,2), ratio FLOAT,"
            " born DATE, seen DATETIME)",
            f"INSERT INTO t{number} VALUES"
            " (1, 0, 0, '0', 0, 5, 1.5, 0.5, '2024-01-01', '2024-01-01 00:00:00'),"
            " (2, 1, 1, '1', 2, 100, 2, 1, '2024-01-02', '2024-01-02 03:00:00'),"
            " (3, 0, 1, 'y', 1, 9, 3, 2, '2024-01-03', '2024-01-03 03:00:00')",
        )
        pipeline.add_transform(f"t{number}", {"filter": condition})
    result = pipeline.attempt()

    def where(number):
        query = f"SELECT id FROM t{number} WHERE {FILTERS[number]} ORDER BY id"
        return [key for (key,) in db.query(query)]

    found = {text: ids(pipeline.table(f"t{n}").rows()) for n, text in enumerate(FILTERS)}
    assert found == {text: where(n) for n, text in enumerate(FILTERS)}, result.stderr
    result.succeeded()


def test_trim_takes_the_side_and_the_character_that_it_is_given(db, pipeline):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9))")
    db.insert("t", enumerate(["00120", " 0a0 ", "000", "", None]))
    forms = ["LEADING '0'", "TRAILING '0'", "BOTH '0'", "'0'", "LEADING", "TRAILING ' '"]
    columns = ", ".join(f"TRIM({form} FROM s) AS c{n}" for n, form in enumerate(forms))
    pipeline.add_transform("t", {"projection": f"id, {columns}"})
    pipeline.catch_up()
    assert_selects(pipeline, "t", "id c0 c1 c2 c3 c4 c5", f"SELECT id, {columns} FROM t")


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("v * v", 100000),
        ("v + 1", 2**31 - 1),
        ("v - 1", -(2**31)),
        ("-v", -(2**31)),
        ("ABS(v)", -(2**31)),
        ("CAST(v AS SMALLINT)", 100000),
        ("CAST(v AS BIGINT) * v * v", 2**31 - 1),
    ],
)
def test_an_integer_that_overflows_stops_its_table(db, pipeline, expression, value):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 2)")
    pipeline.add_transform("t", {"projection": f"id, {expression} AS w"})
    pipeline.catch_up()
    db.insert("t", [(4711, value)])
    pipeline.attempt().failed(1, f"{db.name}.t", "4711")
    assert ids(pipeline.table("t").rows()) == [1]


def test_a_wider_expression_mends_an_overflow(db, pipeline):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 2)")
    pipeline.add_transform("t", {"projection": "id, v * v AS w"})
    pipeline.catch_up()
    db.insert("t", [(2, 100000)])
    pipeline.attempt().failed(1, "BIGINT")
    pipeline.document["transform"][0]["projection"] = "id, CAST(v AS BIGINT) * v AS w"
    if (result := pipeline.attempt()).code:
        follow_fix(pipeline, result, "resnapshot")
    assert_selects(pipeline, "t", "id w", "SELECT id, v * v FROM t")


def create_events(db):
    db.execute("SET time_zone = '+08:00'", "CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP)")
    db.insert("t", [(1, "2024-03-01 03:00:00"), (2, "2024-01-31 23:00:00")])


def test_a_timestamp_is_read_in_the_pipelines_zone(db, pipeline):
    create_events(db)
    pipeline.settings["local-time-zone"] = SHANGHAI
    projection = (
        "id, TO_DATE(ts) AS dt, DATE_FORMAT(ts, 'yyyy-MM-dd') AS shown, HOUR(ts) AS h,"
        " TO_DATE(TIMESTAMPADD(MONTH, 1, ts)) AS later"
    )
    pipeline.add_transform("t", {"projection": projection, "partition-keys": "dt"})
    pipeline.catch_up()
    db.insert("t", [(3, "2024-01-01 00:00:00")])
    pipeline.catch_up()

    query = "SELECT id, DATE(ts), DATE(ts), HOUR(ts), DATE(TIMESTAMPADD(MONTH, 1, ts)) FROM t"
    assert_selects(pipeline, "t", "id dt shown h later", query)


def test_a_filter_reads_it_there_too(db, pipeline):
    create_events(db)
    pipeline.settings["local-time-zone"] = SHANGHAI
    pipeline.add_transform("t", {"filter": "ts >= '2024-03-01'"})
    pipeline.catch_up()
    assert_selects(pipeline, "t", "id", "SELECT id FROM t WHERE ts >= '2024-03-01'")


@pytest.mark.parametrize("expression", ["DATE_FORMAT(ts, 'yyyy-MM-dd')", "TO_DATE(ts)"])
def test_the_servers_zone_alone_is_not_taken_for_the_pipelines(db, pipeline, expression):
    create_events(db)
    pipeline.source["server-time-zone"] = SHANGHAI
    pipeline.add_transform("t", {"projection": f"id, {expression} AS dt", "partition-keys": "dt"})
    pipeline.check().one("error", "local-time-zone")
    result = pipeline.attempt(env={"TZ": "UTC"})
    assert result.code
    assert "local-time-zone" in result.stderr

    pipeline.settings["local-time-zone"] = SHANGHAI
    pipeline.catch_up(env={"TZ": "UTC"})
    assert_selects(pipeline, "t", "id dt", "SELECT id, DATE(ts) FROM t")


@pytest.mark.parametrize("when", ["copy", "stream"])
@pytest.mark.parametrize(
    ("kind", "value"),
    [("DATE", "2024-00-09"), ("DATE", "2024-03-00"), ("DATETIME", "2024-00-09 01:02:03")],
)
def test_only_the_zero_date_is_null(db, pipeline, kind, value, when):
    db.execute("SET sql_mode = ''", f"CREATE TABLE t (id INT PRIMARY KEY, d {kind})")
    db.insert("t", [(1, "0000-00-00")])
    if when == "stream":
        pipeline.catch_up()
    db.insert("t", [(2, value)])
    pipeline.attempt().failed(1, f"{db.name}.t", value[:10])

    db.execute("DELETE FROM t WHERE id = 2")
    if (stopped := pipeline.attempt()).code:
        follow_fix(pipeline, stopped, "resnapshot")
    pipeline.table("t").assert_holds([{"id": 1, "d": None}])


def take_over(db, pipeline, key):
    """Flink CDC has written the row, with what it makes of TRIM."""
    db.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9))", "INSERT INTO t VALUES (1, '07')"
    )
    table = pipeline.table("t")
    types = {"id": "INT NOT NULL", "code": "STRING NOT NULL" if "code" in key else "STRING"}
    table.create_in_java(types, key, {"bucket": 1})
    table.java("write", changes=[("+I", {"id": 1, "code": "07"})])
    rule = {"projection": "id, TRIM(LEADING '0' FROM s) AS code", "primary-keys": ",".join(key)}
    pipeline.add_transform("t", rule)
    pipeline.source["scan.startup.mode"] = "specific-offset"
    for name, value in zip(("file", "pos"), db.position(), strict=False):
        pipeline.source[f"scan.startup.specific-offset.{name}"] = value


def test_flinks_rows_are_copied_again_under_the_right_meaning(db, pipeline):
    take_over(db, pipeline, ["id"])
    pipeline.catch_up()
    assert_selects(pipeline, "t", "id code", "SELECT id, TRIM(LEADING '0' FROM s) FROM t")
    assert_settled(pipeline)


def test_flinks_keys_are_refused_with_their_old_meaning(db, pipeline):
    take_over(db, pipeline, ["id", "code"])
    follow_fix(pipeline, pipeline.attempt().failed(1, "`code`", "TRIM"), "--overwrite")
    assert_selects(pipeline, "t", "id code", "SELECT id, TRIM(LEADING '0' FROM s) FROM t")
