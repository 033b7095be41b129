"""With no option set, a change that logs no rows still reaches the lake."""

from contextlib import ExitStack

import pytest

from support.inlet import run_inlet
from support.outcomes import assert_selects, assert_settled, follow_fix
from support.resnapshot import back_in_step, copying_again, out_of_step, unreadable
from support.status import wait_for_status
from support.verify import Verification

COLUMNS = (
    "(id INT PRIMARY KEY, a INT, b INT, kind ENUM('new','paid'), tags SET('x','y'),"
    " flag TINYINT(1), word VARCHAR(9))"
)
ROWS = [
    (1, 10, 7, "new", "x", 0, "one  "),
    (2, 20, 8, "paid", "x,y", 1, "007"),
    (3, 30, None, None, "", None, None),
]
# Each has its statements, and the columns to compare.
CHANGES = {
    "defaulted": (["ADD state VARCHAR(9) NOT NULL DEFAULT 'open'"], "id state"),
    "implicit": (["ADD n INT NOT NULL, ADD e ENUM('p','q') NOT NULL"], "id n e"),
    "expression": (["ADD n INT DEFAULT (a + 1)"], "id n"),
    "stamped": (["ADD made DATETIME DEFAULT CURRENT_TIMESTAMP"], "id made"),
    "numbered": (["ADD n INT NOT NULL AUTO_INCREMENT UNIQUE"], "id n"),
    "virtual_": (["ADD n INT AS (a * 2) VIRTUAL"], "id n"),
    "stored_": (["ADD n INT AS (a * 2) STORED", "MODIFY n INT AS (a * 3) STORED"], "id n"),
    "renamed": (["RENAME COLUMN a TO c"], "id c"),
    "changed": (["CHANGE a c BIGINT"], "id c"),
    "renamed_back": (["RENAME COLUMN a TO c", "!SET c = c + 1", "RENAME COLUMN c TO a"], "id a"),
    "swapped": (["RENAME COLUMN a TO b, RENAME COLUMN b TO a"], "id a b"),
    "renamed_key": (["RENAME COLUMN id TO pk"], "pk a"),
    "replaced": (
        ["ADD cents INT", "!SET cents = a * 100", "DROP a", "RENAME COLUMN cents TO a"],
        "id a",
    ),
    "readded": (["DROP a", "ADD a INT"], "id a"),
    "readded_at_once": (["DROP a, ADD a INT"], "id a"),
    "respelled": (["MODIFY kind ENUM('NEW','PAID')"], "id kind"),
    "reordered": (["MODIFY tags SET('y','x')"], "id tags"),
    "flag_to_text": (["MODIFY flag VARCHAR(5)"], "id flag"),
    "flag_to_number": (["MODIFY flag INT"], "id flag"),
    "number_to_text": (["MODIFY a VARCHAR(9)"], "id a"),
    "trimmed": (["MODIFY word CHAR(9)"], "id word"),
    "wider_key": (["DROP PRIMARY KEY, ADD PRIMARY KEY (id, a)", "+(id, a) VALUES (1, 11)"], "id a"),
    "other_key": (["DROP PRIMARY KEY, ADD PRIMARY KEY (a)", "+(id, a) VALUES (1, 11)"], "id a"),
}
RANGES = (
    "PARTITION BY RANGE (id)"
    " (PARTITION p0 VALUES LESS THAN (3), PARTITION p1 VALUES LESS THAN MAXVALUE)"
)


def create(db, table, more=""):
    db.execute(f"CREATE TABLE {table} {COLUMNS} {more}")
    db.insert(table, ROWS)


def change(db, table, steps):
    """A step that begins with ! is an update, and one that begins with + an insert."""
    verbs = {"!": "UPDATE", "+": "INSERT INTO"}
    for step in steps:
        db.execute(f"{verbs.get(step[0], 'ALTER TABLE')} {table} {step.lstrip('!+')}")


def changes_on(server):
    """MySQL 5.7 has no expressions as defaults."""
    return {k: v for k, v in CHANGES.items() if (server.version, k) != ("5.7", "expression")}


def differing(pipeline):
    found = {}
    for table, (_, columns) in changes_on(pipeline.database.server).items():
        try:
            assert_selects(pipeline, table, columns)
        except (AssertionError, KeyError) as error:
            found[table] = str(error)
    return found


@pytest.mark.parametrize("is_live", [False, True], ids=["stopped", "live"])
def test_old_rows_get_what_ddl_has_made_of_them(db, pipeline, is_live):
    for table in CHANGES:
        create(db, table)
    db.create_items("beats", rows=0)
    run = pipeline.follow()
    if not is_live:
        run.stop()
    for table, (steps, _) in changes_on(db.server).items():
        change(db, table, steps)
    if is_live:
        db.add_items([1], "beats")
        pipeline.wait_in_sync("beats")
        run.stop()
    result = pipeline.attempt()

    assert differing(pipeline) == {}
    result.succeeded()
    assert_settled(pipeline)


def test_a_running_pipeline_heals_without_a_restart(db, pipeline):
    create(db, "t")
    run = pipeline.follow()
    db.execute("ALTER TABLE t ADD state VARCHAR(9) NOT NULL DEFAULT 'open'")
    run.wait_for_log(back_in_step(db, "t"))
    pipeline.wait_in_sync("t")
    db.execute("ALTER TABLE t MODIFY kind ENUM('NEW','PAID')", "UPDATE t SET a = 0 WHERE id = 1")
    pipeline.wait_in_sync("t")
    Verification(pipeline).assert_equal()


@pytest.mark.parametrize("behavior", ["LENIENT", "EVOLVE", "TRY_EVOLVE"])
def test_a_renamed_column_has_its_values_in_each_mode(db, pipeline, behavior):
    pipeline.settings["schema.change.behavior"] = behavior
    tables = ("renamed", "swapped", "replaced", "readded")
    for table in tables:
        create(db, table)
    pipeline.catch_up()
    for table in tables:
        change(db, table, CHANGES[table][0])
    pipeline.catch_up()

    for table in tables:
        assert_selects(pipeline, table, CHANGES[table][1])


@pytest.mark.all_servers
def test_the_rows_of_a_partition_go_with_it(db, pipeline):
    statements = {
        "dropped": "DROP PARTITION p0",
        "emptied": "TRUNCATE PARTITION p0",
        "exchanged": "EXCHANGE PARTITION p0 WITH TABLE spare",
    }
    for table in statements:
        create(db, table, RANGES)
    db.execute(f"CREATE TABLE spare {COLUMNS}", "INSERT INTO spare (id, a) VALUES (0, 5)")
    pipeline.catch_up()
    db.execute(*(f"ALTER TABLE {table} {clause}" for table, clause in statements.items()))
    pipeline.catch_up()

    pipeline.assert_in_sync(*statements, "spare")


def test_a_filter_and_a_computed_column_see_the_new_values(db, pipeline):
    create(db, "t")
    pipeline.add_transform("t", {"projection": "id, CONCAT(COALESCE(kind, ''), '!') AS said"})
    create(db, "u")
    pipeline.add_transform("u", {"filter": "kind = 'paid' OR kind = 'NEW'"})
    pipeline.catch_up()
    db.execute(*(f"ALTER TABLE {table} MODIFY kind ENUM('NEW','PAID')" for table in "tu"))
    pipeline.catch_up()

    assert_selects(pipeline, "t", "id said", "SELECT id, CONCAT(COALESCE(kind, ''), '!') FROM t")
    assert_selects(pipeline, "u", "id kind", "SELECT id, kind FROM u WHERE kind = 'NEW'")


def test_a_declined_backfill_is_made_up_for_once_it_is_allowed(db, pipeline):
    create(db, "t")
    pipeline.settings["schema.change.backfill"] = False
    pipeline.catch_up()
    db.execute("ALTER TABLE t ADD n INT DEFAULT 6")
    log = pipeline.catch_up().stderr
    assert out_of_step(db, "t") in log
    assert copying_again(db, "t") not in log

    del pipeline.settings["schema.change.backfill"]
    pipeline.catch_up()
    pipeline.assert_in_sync("t")


def test_a_table_without_a_key_stops_with_a_fix_that_heals_it(db, pipeline):
    db.execute("CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1), (1)")
    pipeline.catch_up()
    db.execute("ALTER TABLE visits ADD n INT DEFAULT 6", "INSERT INTO visits VALUES (2, 7)")
    if (result := pipeline.attempt()).code:
        follow_fix(pipeline, result.failed(1, "visits"))

    pipeline.assert_in_sync("visits")


@pytest.mark.parametrize("column", ["kind", "tags", "word"])
def test_a_type_that_the_old_files_do_not_fit_ends_equal(db, pipeline, column):
    create(db, "t")
    pipeline.catch_up()
    db.execute("UPDATE t SET word = id", f"ALTER TABLE t MODIFY {column} INT")
    if (result := pipeline.attempt()).code:
        follow_fix(pipeline, result, "resnapshot")
    pipeline.assert_in_sync("t")


def test_only_a_few_tables_are_copied_at_a_time(db, pipeline):
    tables = [f"t{number}" for number in range(10)]
    for table in tables:
        db.create_items(table)
    db.create_items("beats", rows=0)
    pipeline.catch_up()
    db.execute(*(f"ALTER TABLE {table} ADD n INT DEFAULT 6" for table in tables))
    with ExitStack() as locks:
        for table in tables:
            locks.enter_context(unreadable(db, table))
        run = pipeline.start()
        run.wait_for_log("copying again")
        db.add_items([1], "beats")
        pipeline.wait_in_sync("beats")
        assert run.log.count("copying again") <= 4
    pipeline.wait_in_sync(*tables)


@pytest.mark.own_server
def test_a_commit_whose_prepare_is_purged_leads_to_a_new_copy(db, pipeline, xa):
    db.create_items()
    xa.prepare("'x'", "UPDATE items SET stock = 0 WHERE id = 1", "DELETE FROM items WHERE id = 2")
    db.execute("FLUSH BINARY LOGS")
    db.purge_binlogs()
    pipeline.catch_up()
    xa.commit("'x'")
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.own_server
def test_a_purged_stretch_of_the_binlog_leads_to_a_new_copy(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id = 1", "ALTER TABLE items ADD n INT DEFAULT 6")
    db.create_items("parts")
    db.execute("FLUSH BINARY LOGS")
    db.purge_binlogs()
    db.add_items([4], "parts")
    pipeline.catch_up()

    pipeline.assert_in_sync("items", "parts")
    assert_settled(pipeline)


@pytest.mark.all_servers
@pytest.mark.parametrize(
    "statement",
    [
        "SELECT take(1)",
        "DO take(1)",
        "INSERT INTO orders VALUES (take(1))",
        "INSERT INTO triggering VALUES (1)",
        "DELETE FROM shown WHERE id = 1",
    ],
)
def test_an_indirect_write_in_statement_format_leads_to_a_new_copy(db, pipeline, statement):
    db.create_items()
    db.execute(
        "CREATE TABLE orders (id INT PRIMARY KEY)",
        "CREATE TABLE triggering (id INT PRIMARY KEY)",
        "CREATE VIEW shown AS SELECT * FROM items",
        "CREATE FUNCTION take(n INT) RETURNS INT DETERMINISTIC"
        " BEGIN DELETE FROM items WHERE id = n; RETURN n; END",
        "CREATE TRIGGER taking AFTER INSERT ON triggering FOR EACH ROW"
        " UPDATE items SET stock = 0 WHERE id = NEW.id",
    )
    pipeline.source["tables"] = f"{db.name}.items"
    pipeline.catch_up()
    with db.setting("binlog_format", "STATEMENT"):
        db.execute(statement)
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_table_that_has_lost_its_key_is_not_copied_under_the_old_one(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items DROP PRIMARY KEY", "INSERT INTO items VALUES (1, 'twin', 1)")
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_rule_that_fits_again_after_ddl_ends_equal(db, pipeline):
    create(db, "t")
    pipeline.add_transform("t", {"filter": "a < 10"})
    pipeline.catch_up()
    change(db, "t", ["DROP a", "RENAME COLUMN b TO a"])
    if (result := pipeline.attempt()).code:
        follow_fix(pipeline, result, "resnapshot")
    assert_selects(pipeline, "t", "id a", "SELECT id, a FROM t WHERE a < 10")


def test_the_status_shows_a_table_that_is_being_healed(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items ADD n INT DEFAULT 6")
    with unreadable(db, "items"):
        run, _ = pipeline.serve(until=copying_again(db))
        wait_for_status(run, lambda status: "a value for `n`" in str(status), "the cause")
    wait_for_status(run, lambda status: "a value for `n`" not in str(status), "the end")
    pipeline.wait_in_sync()


def test_a_name_in_another_letter_case_is_the_same_column(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items RENAME COLUMN stock TO Stock", "UPDATE items SET stock = 7")
    assert pipeline.catch_up().copied == 0
    pipeline.assert_in_sync()


def test_the_edit_that_a_pause_asks_for_leads_to_a_copy(db, pipeline):
    db.create_items()
    pipeline.add_transform("items", {"projection": "id, 100 / stock AS n"})
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 0 WHERE id = 1")
    pipeline.attempt().failed(1, "NULLIF")

    pipeline.document["transform"][0]["projection"] = "id, 200 / NULLIF(stock, 0) AS n"
    pipeline.catch_up()
    selected = db.query("SELECT id, 200 DIV NULLIF(stock, 0) FROM items")
    pipeline.table().assert_holds([{"id": key, "n": n} for key, n in selected])


@pytest.mark.parametrize("point", ["after-flush", "after-checkpoint-stored", "after-flush:2"])
def test_verify_after_a_crash_in_a_backfill_does_not_fail(db, pipeline, point):
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items ADD n INT DEFAULT 7")
    assert pipeline.attempt(env={"INLET_CRASH_AT": point}).code != 0
    assert "items" in run_inlet("verify", pipeline.file).stdout
    pipeline.catch_up()
    pipeline.assert_in_sync()
