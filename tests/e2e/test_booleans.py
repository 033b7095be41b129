"""A TINYINT(1) is a BOOLEAN only for as long as it holds nothing but 0 and 1."""

import pytest

from support.outcomes import assert_selects, assert_settled, follow_fix
from support.resnapshot import unlogged
from support.verify import Verification

AS_BOOLEAN = "treat-tinyint1-as-boolean.enabled"


def create(db, table="t", flags=(0, 1, None), first=1):
    db.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, flag TINYINT(1), other BOOL)")
    db.insert(table, [(key, flag, key % 2) for key, flag in enumerate(flags, first)])


def assert_numbers(pipeline, table="t", query=""):
    assert pipeline.table(table).types()["flag"].startswith("TINYINT")
    assert_selects(pipeline, table, "id flag other", query)


@pytest.mark.all_servers
@pytest.mark.parametrize("when", ["copy", "stopped", "live"])
def test_other_numbers_widen_their_column_alone(db, pipeline, when):
    create(db)
    if when == "stopped":
        pipeline.catch_up()
    run = pipeline.follow() if when == "live" else None
    db.execute(
        "INSERT INTO t VALUES (4, 1, 0)",
        "UPDATE t SET flag = 2 WHERE id = 1",
        "INSERT INTO t VALUES (5, -1, 1), (6, 127, 1), (7, 0, 0)",
    )
    if run:
        run.wait_until(lambda: len(pipeline.table("t").rows()) == 7, "the new rows")
        run.stop()
    pipeline.catch_up()

    assert_numbers(pipeline)
    assert pipeline.table("t").types()["other"] == "BOOLEAN"
    pipeline.table("t").assert_every_reader_sees(pipeline.table("t").rows())
    Verification(pipeline).assert_equal()
    assert_settled(pipeline)


def test_a_number_in_a_late_chunk_of_the_copy(db, pipeline):
    create(db, flags=[0, 1] * 100 + [3])
    pipeline.set_chunk_size(10)
    pipeline.catch_up()
    assert_numbers(pipeline)


def test_it_stays_wide_through_ddl_and_restarts(db, pipeline):
    create(db, flags=[0, 2])
    pipeline.catch_up()
    db.execute("DELETE FROM t WHERE id = 2", "ALTER TABLE t MODIFY flag TINYINT(1) NOT NULL FIRST")
    pipeline.catch_up()
    db.execute("INSERT INTO t (id, flag) VALUES (3, 1), (4, 5)")
    pipeline.catch_up()
    assert_numbers(pipeline)


@pytest.mark.parametrize(
    "statements",
    [
        ["ALTER TABLE t ADD flag TINYINT(1) NOT NULL DEFAULT 2"],
        ["ALTER TABLE t ADD flag INT", "UPDATE t SET flag = id", "ALTER TABLE t MODIFY flag BOOL"],
        [
            "ALTER TABLE t ADD was BOOL",
            "UPDATE t SET was = id",
            "ALTER TABLE t RENAME COLUMN was TO flag",
        ],
    ],
    ids=["default", "narrowed", "renamed"],
)
def test_ddl_may_bring_the_numbers(db, pipeline, statements):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3)")
    pipeline.catch_up()
    db.execute(*statements)
    pipeline.catch_up()
    assert_selects(pipeline, "t", "id flag")


@pytest.mark.parametrize("is_in_copy", [True, False], ids=["copy", "stream"])
def test_filters_mean_the_same_before_and_after(db, pipeline, is_in_copy):
    filters = [
        "flag = 0",
        "flag = 1",
        "flag IS NOT NULL AND flag <> 0",
        "flag > 1",
        "flag IN (0, 2)",
        "flag",
        "NOT flag",
        "flag = TRUE",
        "flag = FALSE",
        "flag IS TRUE",
        "flag IS NOT TRUE",
        "flag AND other",
        "flag = other",
        "flag = '1'",
    ]
    for number, condition in enumerate(filters):
        create(db, f"t{number}")
        pipeline.add_transform(f"t{number}", {"filter": condition})

    def assert_as_where():
        wrong = []
        for number, condition in enumerate(filters):
            ids = sorted(row["id"] for row in pipeline.table(f"t{number}").rows())
            wanted = db.query(f"SELECT id FROM t{number} WHERE {condition} ORDER BY id")
            wrong += [condition] * (ids != [key for (key,) in wanted])
        assert wrong == []

    if not is_in_copy:
        pipeline.catch_up()
        assert_as_where()
    for number in range(len(filters)):
        db.execute(f"INSERT INTO t{number} VALUES (4, 2, 1), (5, -1, 0), (6, 0, 0), (7, 1, 1)")
    pipeline.catch_up()
    assert_as_where()
    Verification(pipeline).assert_equal()


def test_computed_columns_mean_the_same_before_and_after(db, pipeline):
    create(db)
    columns = "id, IF(flag, 'y', 'n') AS said, flag + 1 AS next, CAST(flag AS {}) AS text"
    pipeline.add_transform("t", {"projection": columns.format("VARCHAR")})
    pipeline.catch_up()
    db.execute("INSERT INTO t VALUES (4, 2, 1), (5, 1, 1)")
    pipeline.catch_up()
    assert_selects(pipeline, "t", "id said next text", f"SELECT {columns.format('CHAR')} FROM t")


@pytest.mark.parametrize("is_in_copy", [True, False], ids=["copy", "stream"])
def test_one_shards_number_widens_the_merged_table(db, pipeline, is_in_copy):
    create(db, "t_0")
    create(db, "t_1", first=10)
    pipeline.add_route("t_[01]", "t")
    if not is_in_copy:
        pipeline.catch_up()
    db.execute("UPDATE t_1 SET flag = 2 WHERE id = 10", "INSERT INTO t_0 VALUES (4, 1, 1)")
    pipeline.catch_up()

    assert_numbers(pipeline, query="SELECT * FROM t_0 UNION ALL SELECT * FROM t_1")
    Verification(pipeline).assert_equal()


@pytest.mark.parametrize("key", [", PRIMARY KEY (id, flag)", ""], ids=["in-key", "no-key"])
@pytest.mark.parametrize("is_in_copy", [True, False], ids=["copy", "stream"])
def test_no_row_is_merged_or_doubled(db, pipeline, key, is_in_copy):
    db.execute(f"CREATE TABLE t (id INT, flag TINYINT(1){key})", "INSERT INTO t VALUES (1, 1)")
    if not is_in_copy:
        pipeline.catch_up()
    db.execute("INSERT INTO t VALUES (2, 0)", "INSERT INTO t VALUES (1, 2)")
    if (result := pipeline.attempt()).code and key and not is_in_copy:
        follow_fix(pipeline, result)
    assert_selects(pipeline, "t", "id flag")


@pytest.mark.parametrize("behavior", ["EVOLVE", "TRY_EVOLVE", "IGNORE", "EXCEPTION"])
def test_no_mode_turns_a_number_into_true(db, pipeline, behavior):
    create(db)
    pipeline.settings["schema.change.behavior"] = behavior
    pipeline.catch_up()
    before = pipeline.table("t").rows()
    db.execute("UPDATE t SET flag = 2 WHERE id = 1")
    result = pipeline.attempt()

    if behavior.endswith("EVOLVE"):
        result.succeeded()
        assert_numbers(pipeline)
    else:
        result.failed(1, "flag")
        pipeline.table("t").assert_holds(before)


def test_soft_deleted_rows_outlast_the_widening(db, pipeline):
    create(db)
    rule = {"projection": r"\*, __data_event_type__ AS op"}
    pipeline.add_transform("t", {**rule, "converter-after-transform": "SOFT_DELETE"})
    pipeline.catch_up()
    db.execute("DELETE FROM t WHERE id = 2", "UPDATE t SET flag = 2 WHERE id = 1")
    pipeline.catch_up()

    rows = {row["id"]: (row["flag"], row["op"] == "-D") for row in pipeline.table("t").rows()}
    assert rows == {1: (2, False), 2: (1, True), 3: (None, False)}


def test_the_drivers_option_gives_numbers(db, pipeline):
    create(db, flags=[0, 1, 2, -1])
    pipeline.source["jdbc.properties.tinyInt1isBit"] = False
    pipeline.catch_up()
    assert_numbers(pipeline)


def test_asking_for_booleans_keeps_them(db, pipeline):
    create(db, flags=[0, 2])
    pipeline.source[AS_BOOLEAN] = True
    pipeline.catch_up()
    db.execute("INSERT INTO t VALUES (3, -1, 0)")
    pipeline.catch_up()

    assert pipeline.table("t").types()["flag"] == "BOOLEAN"
    assert_selects(pipeline, "t", "id flag", "SELECT id, flag <> 0 FROM t")
    Verification(pipeline).assert_equal()


def test_verify_tells_two_from_true_and_repairs_it(db, pipeline):
    create(db)
    pipeline.catch_up()
    unlogged(db, "UPDATE t SET flag = 2 WHERE id = 2")

    assert not Verification(pipeline).ok
    Verification(pipeline, "--repair")
    assert_numbers(pipeline)


def test_numbers_that_were_written_as_true_heal_once_that_is_no_longer_asked_for(db, pipeline):
    create(db, flags=[0, 1, 2])
    pipeline.source[AS_BOOLEAN] = True
    pipeline.catch_up()
    del pipeline.source[AS_BOOLEAN]
    db.execute("INSERT INTO t VALUES (4, 3, 0)")
    if (result := pipeline.attempt()).code:
        follow_fix(pipeline, result)
    assert_numbers(pipeline)
