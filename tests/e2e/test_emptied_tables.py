"""When a source table loses all its rows at once, only the user can say what the lake should do."""

import signal
import subprocess

import pytest

from support.outcomes import assert_settled, follow_fix, paste
from support.status import get, metrics

COLUMNS = "(id INT PRIMARY KEY, name VARCHAR(200), stock INT)"
EMPTYING = {
    "truncate": ["TRUNCATE items"],
    "drop": ["DROP TABLE items", f"CREATE TABLE items {COLUMNS}"],
    "drop-database": [
        "DROP DATABASE {db}",
        "CREATE DATABASE {db}",
        "USE {db}",
        f"CREATE TABLE items {COLUMNS}",
    ],
}


def reload(db, way="truncate"):
    db.execute(*(statement.format(db=db.name) for statement in EMPTYING[way]))
    db.execute("INSERT INTO items VALUES (3, 'reloaded', 0), (4, 'new', 0)")


@pytest.fixture
def old_rows(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    return db.rows("items")


@pytest.mark.parametrize("way", EMPTYING)
@pytest.mark.parametrize("choice", ["resnapshot", "--keep-rows"])
def test_it_pauses_and_each_choice_works_as_printed(db, pipeline, old_rows, way, choice):
    reload(db, way)
    db.create_items("parts")
    pipeline.attempt().failed(1, "items")
    stopped = pipeline.attempt().failed(1, "items", "inlet resnapshot", "--keep-rows")
    pipeline.table().assert_holds(old_rows)
    pipeline.assert_in_sync("parts")

    follow_fix(pipeline, stopped, choice)
    kept = old_rows[:2] if choice == "--keep-rows" else []
    pipeline.table().assert_holds(kept + db.rows("items"))
    assert_settled(pipeline)


@pytest.mark.parametrize("choice", ["resnapshot", "--keep-rows"])
def test_a_running_pipeline_shows_the_pause_and_takes_the_choice(db, pipeline, old_rows, choice):
    run, _ = pipeline.serve()
    reload(db)
    run.wait_for_log("--keep-rows")
    run.wait_until(lambda: "--keep-rows" in str(get(run, "/status")), "the pause in the status")
    assert any(value for name, value in metrics(run).items() if "paused" in name)

    paste(run.log, choice)
    kept = old_rows[:2] if choice == "--keep-rows" else []
    pipeline.wait_for_rows("items", kept + db.rows("items"))


@pytest.mark.mysql_only
def test_a_restored_dump(server, db, pipeline, old_rows):
    command = [*server.client("mysqldump"), "--set-gtid-purged=OFF", db.name]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    db.add_items([4])
    db.execute("UPDATE items SET stock = 0")
    pipeline.catch_up()
    server.sql(f"USE {db.name};\n{dump}")

    follow_fix(pipeline, pipeline.attempt().failed(1, "items"), "resnapshot")
    pipeline.table().assert_holds(old_rows)


def test_a_choice_holds_for_one_truncate_only(db, pipeline, old_rows):
    for choice in ("--keep-rows", "resnapshot", "--keep-rows"):
        reload(db)
        follow_fix(pipeline, pipeline.attempt().failed(1, "items"), choice)
    pipeline.assert_in_sync()


def test_rows_that_were_kept_outlast_a_backfill(db, pipeline, old_rows):
    reload(db)
    follow_fix(pipeline, pipeline.attempt(), "--keep-rows")
    db.execute("ALTER TABLE items ADD n INT DEFAULT 6")
    pipeline.catch_up()
    pipeline.table().assert_holds([{**row, "n": None} for row in old_rows[:2]] + db.rows("items"))


@pytest.mark.parametrize("choice", ["resnapshot", "--keep-rows"])
def test_a_table_without_a_key_has_the_same_choices(db, pipeline, choice):
    db.execute("CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1), (1)")
    pipeline.catch_up()
    kept = db.rows("visits") if choice == "--keep-rows" else []
    db.execute("TRUNCATE visits", "INSERT INTO visits VALUES (1), (2)")
    follow_fix(pipeline, pipeline.attempt().failed(1, "visits"), choice)
    pipeline.table("visits").assert_holds(kept + db.rows("visits"))


def test_mirroring_one_shard_leaves_the_others_rows(db, pipeline):
    db.create_items("items_0")
    db.create_items("items_1", rows=0)
    db.add_items([7, 8], "items_1")
    pipeline.add_route("items_[01]", "items")
    pipeline.catch_up()
    db.execute("TRUNCATE items_1", "INSERT INTO items_1 VALUES (9, 'new', 0)")
    follow_fix(pipeline, pipeline.attempt().failed(1, "items_1"), "resnapshot")
    pipeline.table().assert_holds(db.rows("items_0") + db.rows("items_1"))


@pytest.mark.parametrize("way", ["truncate", "drop"])
def test_an_empty_table_has_nothing_to_ask(db, pipeline, old_rows, way):
    db.execute("DELETE FROM items")
    reload(db, way)
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize("way", ["truncate", "drop"])
def test_a_written_lenient_keeps_the_rows(db, pipeline, old_rows, way):
    pipeline.settings["schema.change.behavior"] = "LENIENT"
    reload(db, way)
    pipeline.catch_up()
    pipeline.table().assert_holds(old_rows[:2] + db.rows("items"))


@pytest.mark.parametrize("excluded", [None, ["drop.column"], ["rename.column", "truncate.table"]])
def test_a_table_that_is_only_dropped_keeps_its_rows(db, pipeline, old_rows, excluded):
    if excluded:
        pipeline.sink["exclude.schema.changes"] = excluded
    db.create_items("parts")
    db.execute("DROP TABLE items")
    pipeline.catch_up()
    pipeline.table().assert_holds(old_rows)


@pytest.mark.parametrize(
    ("key", "kinds"), [("exclude", []), ("include", ["create.table", "drop.table"])]
)
def test_a_drop_goes_through_when_it_is_asked_for(db, pipeline, old_rows, key, kinds):
    pipeline.sink[f"{key}.schema.changes"] = kinds
    db.create_items("parts")
    db.execute("DROP TABLE items")
    pipeline.catch_up()
    assert pipeline.lake_tables() == {"parts"}


def test_a_table_whose_last_snapshot_cannot_be_read_is_not_dropped(db, pipeline, old_rows):
    """That snapshot says whether another state has taken the table over."""
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    db.create_items("parts")
    run = pipeline.follow()
    table = pipeline.table()
    path = table.path / "snapshot" / f"snapshot-{table.snapshot_ids()[-1]}"
    whole = path.read_bytes()
    path.write_bytes(whole[:20])
    db.execute("DROP TABLE items")
    run.wait_until(lambda: path.name in run.log, "the error")
    run.send(signal.SIGKILL)
    run.wait()

    path.write_bytes(whole)
    table.assert_holds(old_rows)


def test_exception_stops_every_table(db, pipeline, old_rows):
    pipeline.settings["schema.change.behavior"] = "EXCEPTION"
    db.create_items("parts")
    run = pipeline.follow()
    db.execute("TRUNCATE items")
    assert "paused" not in run.wait().failed(1, "items", "EXCEPTION").stderr
