"""With `on-table-error: pause`, a table that fails waits alone, and later catches up."""

import json
import shutil
from datetime import datetime

import pytest

from support.inlet import run_inlet
from support.status import status_command
from support.workload import Workload, writing

PAUSED = "is paused"
CAUGHT_UP = "has caught up"
STARTED = "writing to"


@pytest.fixture(autouse=True)
def pausing(pipeline):
    pipeline.settings["on-table-error"] = "pause"
    pipeline.keep_changelog()


def resume(pipeline, table, *flags):
    flags = flags if "--addr" in flags else (*flags, "--state", pipeline.state)
    return run_inlet("resume", f"{pipeline.database.name}.{table}", *flags)


def break_folder(pipeline, table, folder):
    """Puts a file in the folder's place. Gives a function that mends it."""
    path = pipeline.table(table).path / folder
    aside = path.rename(path.with_name("aside"))
    path.touch()

    def mend():
        path.unlink()
        aside.rename(path)

    return mend


@pytest.mark.all_servers
def test_a_table_waits_alone_and_catches_up_under_load(db, pipeline):
    good, bad = (Workload.on_new_table(db, name, 200) for name in ("items", "parts"))
    pipeline.catch_up()
    run, address = pipeline.serve()
    with writing(good, bad):
        run.wait_for_checkpoints(1)
        mend = break_folder(pipeline, "parts", "manifest")
        run.wait_for_log(f"{db.name}.parts {PAUSED}")
        run.wait_for_checkpoints(2)
        mend()
        stood_at = pipeline.table("parts").snapshot_ids()
        run.wait_for_checkpoints(2)
        assert pipeline.table("parts").snapshot_ids() == stood_at
        resume(pipeline, "parts", "--addr", address).succeeded()
        run.wait_for_log(f"{db.name}.parts {CAUGHT_UP}")
        run.wait_for_checkpoints(1)
    run.stop()
    assert pipeline.catch_up().copied == 0

    pipeline.assert_in_sync("items", "parts")
    for workload in (good, bad):
        workload.assert_delivered(pipeline.table(workload.table).changelog())


def test_schema_changes_and_new_shards_wait_with_their_merged_table(db, pipeline):
    for name in ("items", "orders_1"):
        db.create_items(name)
    pipeline.add_route(r"orders_\.*", "orders")
    pipeline.catch_up()
    mend = break_folder(pipeline, "orders", "bucket-0")
    db.execute("UPDATE orders_1 SET stock = 1", "UPDATE items SET stock = 1")
    pipeline.attempt().failed(1, f"{db.name}.orders is paused", "inlet resume")
    pipeline.assert_in_sync("items")
    pipeline.check().one("warning", "orders was paused")

    db.create_items("orders_2", rows=0)
    db.add_items([7, 8], "orders_2")
    for name in ("orders_1", "orders_2", "items"):
        db.execute(f"ALTER TABLE {name} ADD note TEXT", f"UPDATE {name} SET note = 'a'")
    pipeline.attempt().failed(1, PAUSED)
    mend()
    resume(pipeline, "orders_1").succeeded()
    assert pipeline.catch_up().copied == 0

    pipeline.assert_in_sync("items")
    pipeline.table("orders").assert_holds(db.rows("orders_1") + db.rows("orders_2"))
    resume(pipeline, "orders").failed(2, "no paused table")


def test_a_row_that_always_fails_is_passed_over_by_a_copy(db, pipeline):
    for name in ("items", "parts"):
        db.create_items(name)
    pipeline.add_transform("parts", {"projection": r"\*, 100 / stock AS share"})
    pipeline.catch_up()
    db.execute("UPDATE parts SET stock = 0 WHERE id = 1", "UPDATE parts SET stock = 5")
    db.execute("DELETE FROM parts WHERE id = 2", "DELETE FROM items WHERE id = 2")
    pipeline.attempt().failed(1, PAUSED)
    resume(pipeline, "parts").succeeded()
    pipeline.attempt().failed(1, PAUSED)
    resume(pipeline, "parts", "--copy").succeeded()
    pipeline.catch_up()

    pipeline.assert_in_sync("items")
    assert {row["id"]: row["stock"] for row in pipeline.table("parts").rows()} == {1: 5, 3: 5}


@pytest.mark.own_server
def test_a_table_whose_binlog_is_gone_is_copied_again(db, pipeline):
    for name in ("items", "parts"):
        db.create_items(name)
    pipeline.catch_up()
    mend = break_folder(pipeline, "parts", "bucket-0")
    db.execute("DELETE FROM parts WHERE id = 1")
    run, address = pipeline.serve()
    run.wait_for_log(PAUSED)
    db.execute("ALTER TABLE parts ADD note TEXT", "DELETE FROM parts WHERE id = 2")
    db.execute("FLUSH BINARY LOGS", "UPDATE items SET stock = 1")
    pipeline.wait_in_sync("items")
    db.purge_binlogs()
    db.execute("UPDATE items SET stock = 2")
    pipeline.wait_in_sync("items")
    mend()
    resume(pipeline, "parts", "--addr", address).succeeded()

    run.wait_for_log("copied again")
    run.wait_for_log("back in step")
    pipeline.wait_in_sync("items", "parts")
    assert "items: copying again" not in run.log


def test_a_table_that_fails_at_the_first_start_is_copied_later(db, pipeline):
    for name in ("items", "parts"):
        db.create_items(name)
    pipeline.add_transform("parts", {"projection": r"\*, UPPER(note) AS loud"})
    pipeline.attempt().failed(1, f"{db.name}.parts is paused", "note")
    pipeline.assert_in_sync("items")
    db.execute("ALTER TABLE parts ADD note TEXT")
    resume(pipeline, "parts").succeeded()

    assert pipeline.catch_up().copied == 3
    assert len(pipeline.table("parts").rows()) == 3


@pytest.mark.parametrize("point", ["after-checkpoint-stored", "after-snapshot"])
def test_a_crash_while_catching_up_repeats_nothing(db, pipeline, point):
    workloads = [Workload.on_new_table(db, name, 50) for name in ("items", "parts")]
    pipeline.catch_up()
    mend = break_folder(pipeline, "parts", "manifest")
    for _ in range(2):
        for workload in workloads:
            workload.write(10)
        pipeline.attempt().failed(1, PAUSED)
    mend()
    resume(pipeline, "parts").succeeded()
    pipeline.crash(point)
    pipeline.catch_up()

    for workload in workloads:
        workload.assert_delivered(pipeline.table(workload.table).changelog())


def test_a_commit_that_failed_after_its_checkpoint_is_made_once(db, pipeline, tmp_path):
    for name in ("items", "parts"):
        db.create_items(name)
    pipeline.catch_up()
    db.execute("DELETE FROM parts WHERE id = 1")
    pipeline.crash("after-snapshot")
    folder = pipeline.table("parts").path
    shutil.move(folder, tmp_path / "away")
    for ids in ([4], [5]):
        db.add_items(ids)
        pipeline.attempt().failed(1, PAUSED)
    shutil.move(tmp_path / "away", folder)
    resume(pipeline, "parts").succeeded()
    pipeline.catch_up()

    assert [kind for kind, _ in pipeline.table("parts").changelog()] == ["+I"] * 3 + ["-D"]


def test_without_the_setting_the_run_stops(db, pipeline):
    db.create_items()
    pipeline.settings["on-table-error"] = "fail"
    pipeline.catch_up()
    break_folder(pipeline, "items", "bucket-0")
    db.add_items([4])
    assert PAUSED not in pipeline.attempt().failed(1, "bucket-0").stderr


def test_a_savepoint_is_too_old_once_its_paused_table_has_gone_on(db, pipeline, tmp_path):
    db.create_items()
    pipeline.catch_up()
    mend = break_folder(pipeline, "items", "bucket-0")
    db.add_items([4])
    pipeline.attempt().failed(1, PAUSED)
    run_inlet("savepoint", tmp_path / "saved", "--state", pipeline.state).succeeded()
    mend()
    resume(pipeline, "items").succeeded()
    pipeline.catch_up()
    pipeline.attempt("-s", tmp_path / "saved", "--state", tmp_path / "new").failed(2, "too old")


def test_a_table_that_was_never_read_misses_nothing_in_a_mode_without_a_copy(db, pipeline):
    for name in ("items", "parts"):
        db.create_items(name)
    pipeline.source["scan.startup.mode"] = "latest-offset"
    pipeline.add_transform("parts", {"projection": r"\*, UPPER(note) AS loud"})
    pipeline.attempt().failed(1, f"{db.name}.parts is paused")
    db.add_items([4], "parts")
    db.execute("ALTER TABLE parts ADD note TEXT")
    resume(pipeline, "parts", "--copy").succeeded()
    pipeline.catch_up()

    assert sorted(row["id"] for row in pipeline.table("parts").rows()) == [1, 2, 3, 4]


def test_a_pause_keeps_no_secret_and_the_age_of_its_position(db, pipeline):
    def status():
        printed = run_inlet("status", "--state", pipeline.state, "--format", "json")
        return json.loads(printed.stdout)

    db.create_items()
    env = {"SALT": "sesame"}
    pipeline.add_transform("items", {"projection": "id, CHAR_LENGTH('${SALT}') / stock AS n"})
    pipeline.catch_up(env=env)
    db.execute("UPDATE items SET stock = 0")
    failure = pipeline.attempt(env=env).failed(1, PAUSED, "${SALT}")
    before = status()
    resume(pipeline, "items").succeeded()
    pipeline.attempt(env=env).failed(1, PAUSED)

    assert "sesame" not in failure.stderr + json.dumps(before)
    assert "${SALT}" in before["attention"]["tables"][0]["reason"]
    assert expiry(status()) <= expiry(before) + 0.01


def expiry(status):
    return datetime.fromisoformat(status["time"]).timestamp() + status["binlog_expires_in_seconds"]


def paused_tables(pipeline):
    return status_command("--state", pipeline.state)["attention"]["paused"]


def create_like_tables(db, count):
    names = [f"like_{number}" for number in range(count)]
    for name in names:
        db.create_items(name, rows=1)
    return names


# Past 200, a run's errors are only counted.
@pytest.mark.parametrize("count", [25, 210])
def test_like_tables_whose_rule_names_a_missing_column_are_paused_at_once(db, pipeline, count):
    db.create_items()
    create_like_tables(db, count)
    pipeline.add_transform(r"like_\.*", {"projection": "id, absent"})
    stopped = pipeline.attempt()

    assert stopped.code == 1
    assert stopped.stderr.count(STARTED) <= 2
    assert paused_tables(pipeline) == count
    pipeline.assert_in_sync()


@pytest.mark.parametrize("change", ["ALTER TABLE {} DROP stock", "UPDATE {} SET stock = 0"])
def test_a_run_outlasts_any_number_of_pauses(db, pipeline, change):
    db.create_items()
    names = create_like_tables(db, 25)
    pipeline.add_transform(r"like_\.*", {"projection": "id, 100 / stock AS share"})
    pipeline.catch_up()
    db.execute(*(change.format(name) for name in names))
    db.add_items([4])

    assert pipeline.attempt().code == 1
    assert paused_tables(pipeline) == len(names)
    pipeline.assert_in_sync()


HALF_EDITS = {
    "cut in a quote": lambda file: file.write_text(file.read_text() + 'route: "'),
    "empty": lambda file: file.write_text(""),
    "gone": lambda file: file.unlink(),
    "unknown key": lambda file: file.write_text(file.read_text().replace("hostname", "hostnam")),
    "wrong password": lambda file: file.write_text(
        file.read_text().replace("password: ", "password: x")
    ),
}


@pytest.mark.parametrize("edit", HALF_EDITS)
def test_a_run_keeps_its_definition_while_its_file_is_half_edited(db, pipeline, edit):
    for name in ("items", "parts"):
        db.create_items(name)
    pipeline.catch_up()
    run, address = pipeline.serve()
    HALF_EDITS[edit](pipeline.file)
    db.execute("TRUNCATE parts")
    run.wait_for_log(PAUSED)
    db.add_items([4])
    pipeline.wait_in_sync("items")

    resume(pipeline, "parts", "--copy", "--addr", address).succeeded()
    db.add_items([5], "parts")
    db.add_items([5])
    pipeline.wait_in_sync("items", "parts")
    run.stop()


def test_a_pause_does_not_take_up_an_edit(db, pipeline):
    for name in ("items", "parts"):
        db.create_items(name)
    pipeline.catch_up()
    run = pipeline.follow()
    pipeline.source["tables.exclude"] = f"{db.name}.items"
    pipeline.write()
    db.execute("TRUNCATE parts")
    run.wait_for_log(PAUSED)
    db.add_items([4])
    pipeline.wait_in_sync("items")
