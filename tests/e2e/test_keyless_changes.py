"""In a table without a key, an update or a delete removes one row with the old values."""

import shutil

import pytest

from support import type_samples
from support.outcomes import follow_fix
from support.readers import assert_both_read, assert_mirrored, assert_no_second_copy
from support.resnapshot import back_in_step, resnapshot, unlogged
from support.values import assert_same_rows
from support.verify import Verification
from support.workload import Reviser, writing

MARKED = r"\*, __data_event_type__ AS op"
SHORT_HISTORY = {"snapshot.num-retained.min": 1, "snapshot.num-retained.max": 2}
CHANGES = (
    "DELETE FROM {} WHERE page = 1 LIMIT 1",
    "UPDATE {} SET page = 7 WHERE page = 2 LIMIT 1",
    "DELETE FROM {} WHERE page IS NULL LIMIT 1",
    "INSERT INTO {} (page, visitor) VALUES (8, 'gone'), (8, 'gone'), (1, 'a')",
    "DELETE FROM {} WHERE page = 8 LIMIT 1",
    "UPDATE {} SET visitor = NULL WHERE page = 8",
)


def create(db, *tables):
    rows = [(1, "a")] * 3 + [(2, "b")] * 2 + [(None, None)] * 2 + [(2, None), (3, "")]
    for table in tables:
        db.execute(f"CREATE TABLE {table} (page INT, visitor VARCHAR(20))")
        db.insert(table, rows)


def change(db, *tables):
    db.execute(*(statement.format(table) for table in tables for statement in CHANGES))


def without(column, rows):
    return [{name: value for name, value in row.items() if name != column} for row in rows]


@pytest.mark.all_servers
@pytest.mark.short_form
@pytest.mark.quick
def test_a_change_takes_one_of_the_equal_rows(db, pipeline):
    create(db, "visits", "emptied")
    pipeline.catch_up()
    before, rows = pipeline.table("visits").snapshot_ids()[-1], db.rows("visits")
    create(db, "later")
    change(db, "visits", "later")
    db.execute("DELETE FROM emptied")
    assert_no_second_copy(pipeline.catch_up())

    for name in ("visits", "later", "emptied"):
        pipeline.table(name).assert_every_reader_sees(db.rows(name))
    assert_same_rows(pipeline.table("visits").rows(snapshot=before), rows)
    Verification(pipeline).assert_equal()


def test_a_streaming_reader_gets_the_inserts_beside_a_delete(db, pipeline):
    create(db, "visits")
    pipeline.catch_up()
    inserted = [*db.rows("visits"), {"page": 9, "visitor": "new"}]
    with db.transaction():
        db.execute("DELETE FROM visits WHERE page = 3", "INSERT INTO visits VALUES (9, 'new')")
    pipeline.catch_up()
    assert_same_rows([row for _, row in pipeline.table("visits").changelog()], inserted)


@pytest.mark.all_servers
def test_a_row_of_every_type_is_found_whether_copied_or_logged(db, pipeline):
    type_samples.create(db)
    db.execute("ALTER TABLE samples DROP PRIMARY KEY")
    type_samples.insert(db)
    pipeline.catch_up()
    type_samples.insert(db)
    type_samples.rotate(db)
    assert_no_second_copy(pipeline.catch_up())
    db.execute(*(f"DELETE FROM samples WHERE id = {n} LIMIT 1" for n in range(type_samples.ROWS)))
    assert_no_second_copy(pipeline.catch_up())
    pipeline.table("samples").assert_holds(db.rows("samples"))


def test_values_that_the_server_takes_for_equal_are_told_apart(db, pipeline):
    db.execute(
        "CREATE TABLE words (word VARCHAR(40), n DOUBLE)",
        "INSERT INTO words VALUES ('a', 0), ('A', 0), ('a ', 0), ('á', 0), ('z', -0e0), ('', NULL)",
        "INSERT INTO words VALUES (REPEAT('z', 30), 1), (REPEAT('z', 31), 1), (NULL, NULL)",
    )
    pipeline.catch_up()
    for word in ("A", "a ", "z", "", "z" * 31):
        db.query("DELETE FROM words WHERE HEX(word) = HEX(%s)", word)
    assert_no_second_copy(pipeline.catch_up())
    assert_mirrored(pipeline, "words")


def test_every_layout_takes_changes(db, pipeline):
    buckets = "bucket=3,bucket-key=page"
    rules = {
        "parted": {"partition-keys": "visitor"},
        "bucketed": {"table-options": buckets},
        "both_ways": {"partition-keys": "visitor", "table-options": buckets},
        "no_stats": {"table-options": "metadata.stats-mode=none"},
        "indexed": {"table-options": "file-index.bloom-filter.columns=page"},
    }
    create(db, *rules)
    for table, rule in rules.items():
        pipeline.add_transform(table, rule)
    pipeline.catch_up()
    change(db, *rules)
    assert_no_second_copy(pipeline.catch_up())

    for table in rules:
        pipeline.assert_in_sync(table)
        [found] = pipeline.table(table).select([[("page", "=", 7)]])
        assert found == [{"page": 7, "visitor": "b"}], table
    assert_mirrored(pipeline, *rules)


def test_a_row_is_found_by_what_the_rules_make_of_it(db, pipeline):
    rules = {
        "filtered": {"filter": "page < 5"},
        "narrowed": {"projection": "UPPER(visitor) AS who"},
        "stamped": {"projection": r"\*, UUID() AS extra"},
        "marked": {"projection": r"\*, __data_event_type__ AS extra"},
        "timed": {"projection": r"\*, op_ts AS extra"},
    }
    create(db, *rules)
    for table, rule in rules.items():
        pipeline.add_transform(table, rule)
    pipeline.source["metadata.list"] = "op_ts"
    pipeline.catch_up()
    change(db, *rules)
    db.execute("UPDATE filtered SET page = 4 WHERE page = 8")
    assert_no_second_copy(pipeline.catch_up())

    passing = [row for row in db.rows("filtered") if row["page"] is not None and row["page"] < 5]
    assert_both_read(pipeline.table("filtered"), passing)
    upper = [{"who": who} for (who,) in db.query("SELECT UPPER(visitor) FROM narrowed")]
    assert_both_read(pipeline.table("narrowed"), upper)
    for table in ("stamped", "marked", "timed"):
        assert_same_rows(without("extra", pipeline.table(table).rows()), db.rows(table), table)


def test_a_soft_delete_marks_one_live_row(db, pipeline):
    db.execute("CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1), (1), (1), (2)")
    rule = {"projection": MARKED, "converter-after-transform": "SOFT_DELETE"}
    pipeline.add_transform("visits", rule)
    pipeline.catch_up()
    db.execute("DELETE FROM visits WHERE page = 1 LIMIT 1")
    pipeline.catch_up()
    db.execute(
        "DELETE FROM visits WHERE page = 1 LIMIT 1",
        "UPDATE visits SET page = 3 WHERE page = 1",
        "DELETE FROM visits WHERE page = 2",
        "INSERT INTO visits VALUES (2), (4)",
        "DELETE FROM visits WHERE page = 4",
    )
    assert_no_second_copy(pipeline.catch_up())

    rows = [(1, "-D"), (1, "-D"), (3, "+U"), (2, "-D"), (2, "+I"), (4, "-D")]
    assert_both_read(pipeline.table("visits"), [{"page": page, "op": op} for page, op in rows])
    Verification(pipeline).assert_equal()


def test_a_soft_delete_without_a_marker_leaves_the_row_as_it_is(db, pipeline):
    create(db, "visits")
    pipeline.add_transform("visits", {"converter-after-transform": "SOFT_DELETE"})
    pipeline.catch_up()
    rows = db.rows("visits")
    db.execute("DELETE FROM visits WHERE page = 1")
    pipeline.catch_up()
    assert_both_read(pipeline.table("visits"), rows)


def test_a_change_that_belongs_in_another_partition_pauses_the_table(db, pipeline):
    create(db, "visits")
    pipeline.add_transform("visits", {"projection": MARKED, "partition-keys": "op"})
    pipeline.catch_up()
    change(db, "visits")
    follow_fix(pipeline, pipeline.attempt().failed(1, "no row with the values"), "--overwrite")
    assert_same_rows(without("op", pipeline.table("visits").rows()), db.rows("visits"))


def test_a_row_whose_partition_has_expired_may_be_deleted(db, pipeline):
    db.execute("CREATE TABLE visits (day CHAR(10), page INT)")
    db.insert("visits", [("2020-01-01", 1), ("2999-01-01", 1)])
    expiry = "partition.expiration-time=1d,partition.expiration-check-interval=1ms"
    pipeline.add_transform("visits", {"partition-keys": "day", "table-options": expiry})
    pipeline.catch_up()
    db.insert("visits", [("2999-01-01", 2)])
    pipeline.catch_up()
    db.execute("DELETE FROM visits WHERE day < '2021'")
    assert_mirrored(pipeline, "visits")

    assert_no_second_copy(pipeline.catch_up())
    assert_mirrored(pipeline, "visits")


def test_a_row_that_lacks_a_value_is_reported_when_backfills_are_declined(db, pipeline):
    pipeline.settings["schema.change.backfill"] = False
    create(db, "visits")
    pipeline.catch_up()
    db.execute("ALTER TABLE visits ADD extra INT NOT NULL DEFAULT 3")
    change(db, "visits")
    assert "no row with the values" in pipeline.catch_up().stderr
    resnapshot(pipeline, "visits").succeeded()
    pipeline.catch_up()
    assert_mirrored(pipeline, "visits")


def test_merged_shards_lose_only_their_own_rows(db, pipeline):
    create(db, "visits_0", "visits_1")
    db.execute("ALTER TABLE visits_1 ADD extra INT DEFAULT 5")
    pipeline.add_route("visits_[01]", "visits")
    pipeline.catch_up()
    change(db, "visits_0", "visits_1")
    db.execute("DELETE FROM visits_0 WHERE page = 1")
    assert_no_second_copy(pipeline.catch_up())

    rows = [{**row, "extra": None} for row in db.rows("visits_0")] + db.rows("visits_1")
    assert_both_read(pipeline.table("visits"), rows)


ALTERS = {
    "added": "ALTER TABLE {} ADD extra INT FIRST",
    "filled": "ALTER TABLE {} ADD extra INT NOT NULL DEFAULT 5",
    "widened": "ALTER TABLE {} MODIFY page BIGINT, MODIFY visitor TEXT",
    "retyped": "ALTER TABLE {} MODIFY page DECIMAL(12, 2)",
    "moved": "ALTER TABLE {} MODIFY visitor VARCHAR(20) FIRST",
    "dropped": "ALTER TABLE {} DROP spare",
    "renamed": "ALTER TABLE {} CHANGE spare other INT",
    "truncated": "TRUNCATE {}",
}


@pytest.mark.parametrize("behavior", ["evolve", "lenient"])
def test_a_schema_change_comes_between_changes_of_one_checkpoint(db, pipeline, behavior):
    pipeline.settings["schema.change.behavior"] = behavior
    pipeline.settings["execution.checkpointing.interval"] = "1h"
    alters = {t: alter for t, alter in ALTERS.items() if (t, behavior) != ("truncated", "lenient")}
    create(db, *alters)
    db.execute(*(f"ALTER TABLE {table} ADD spare INT DEFAULT 4" for table in alters))
    pipeline.catch_up()
    for table, alter in alters.items():
        change(db, table)
        db.execute(alter.format(table))
        change(db, table)
    pipeline.catch_up()

    for name in alters:
        table, rows = pipeline.table(name), db.rows(name)
        for found in (table.rows(), table.pypaimon_rows()):
            assert_same_rows([{c: row[c] for c in rows[0]} for row in found], rows, name)


def test_a_scratch_table_that_is_gone_by_now_stops_nothing(db, pipeline):
    pipeline.settings["schema.change.behavior"] = "evolve"
    create(db, "visits")
    pipeline.catch_up()
    create(db, "scratch", "reused")
    change(db, "scratch", "reused")
    db.execute("DROP TABLE scratch, reused")
    create(db, "reused")
    change(db, "visits", "reused")
    pipeline.catch_up()

    assert pipeline.lake_tables() == {"visits", "reused"}
    assert_mirrored(pipeline, "visits", "reused")


def test_a_scratch_table_that_the_lake_keeps_has_its_last_rows(db, pipeline):
    create(db, "visits")
    pipeline.catch_up()
    create(db, "scratch")
    change(db, "scratch")
    rows = db.rows("scratch")
    db.execute("DROP TABLE scratch")
    pipeline.catch_up()
    assert_both_read(pipeline.table("scratch"), rows)


def test_a_change_that_finds_no_row_has_the_table_copied_again(db, pipeline):
    create(db, "visits")
    pipeline.catch_up()
    unlogged(db, "UPDATE visits SET page = 5 WHERE page = 2")
    assert not Verification(pipeline).ok
    db.execute("DELETE FROM visits WHERE page = 5 LIMIT 1")

    assert back_in_step(db, "visits") in pipeline.catch_up().stderr
    assert_mirrored(pipeline, "visits")


def test_a_cascade_reaches_a_table_without_a_key(db, pipeline):
    db.create_items()
    db.execute(
        "CREATE TABLE tags (item INT, tag INT, FOREIGN KEY (item) REFERENCES items (id)"
        " ON DELETE CASCADE ON UPDATE CASCADE)",
        "INSERT INTO tags VALUES (1, 1), (1, 1), (2, 1), (2, 1), (3, 1)",
    )
    pipeline.catch_up()
    db.execute(
        "DELETE FROM items WHERE id = 1",
        "UPDATE items SET id = 9 WHERE id = 2",
        "DELETE FROM tags WHERE item = 9 LIMIT 1",
    )
    pipeline.catch_up()
    assert_mirrored(pipeline, "items", "tags")


def test_a_run_without_a_copy_lets_changes_of_older_rows_pass(db, pipeline):
    create(db, "visits")
    pipeline.source["scan.startup.mode"] = "latest-offset"
    pipeline.catch_up()
    db.execute("DELETE FROM visits WHERE page = 1", "UPDATE visits SET page = 4 WHERE page = 3")
    assert_no_second_copy(pipeline.catch_up())
    db.execute("DELETE FROM visits WHERE page = 2")
    assert_no_second_copy(pipeline.catch_up())
    assert_both_read(pipeline.table("visits"), [{"page": 4, "visitor": ""}])


def test_a_delete_of_an_older_row_spares_an_equal_one_that_comes_after_it(db, pipeline):
    create(db, "visits")
    pipeline.source["scan.startup.mode"] = "latest-offset"
    pipeline.catch_up()
    with db.transaction():
        db.execute("DELETE FROM visits WHERE page = 1", "INSERT INTO visits VALUES (1, 'a')")
    pipeline.catch_up()
    assert_both_read(pipeline.table("visits"), [{"page": 1, "visitor": "a"}])


def test_binlog_files_are_replayed_with_their_changes(server, db, pipeline):
    db.execute("FLUSH BINARY LOGS")
    name = db.position()[0]
    db.execute("ALTER DATABASE CHARACTER SET utf8mb4")
    create(db, "visits")
    change(db, "visits")
    db.execute("FLUSH BINARY LOGS")
    shutil.copy(server.data_dir / name, pipeline.file.parent)
    for key in ("hostname", "port", "username", "password"):
        del pipeline.source[key]
    pipeline.source["binlog.files"] = [name]
    pipeline.catch_up()
    assert_mirrored(pipeline, "visits")


@pytest.mark.parametrize("place", ["bucket", "rest_catalog"])
def test_changes_reach_a_table_that_is_not_in_a_folder(db, pipeline, place, request):
    store = request.getfixturevalue(place)
    if place == "bucket":
        pipeline.use_bucket(store)
    else:
        pipeline.warehouse = store.warehouse
        pipeline.use_catalog(store.options())
    create(db, "visits")
    pipeline.catch_up()
    change(db, "visits")
    pipeline.crash("after-snapshot")
    assert_no_second_copy(pipeline.catch_up())
    assert_mirrored(pipeline, "visits")


def test_no_crash_applies_a_change_twice_or_never(db, pipeline):
    reviser = Reviser(db, "visits", rows=2000)
    pipeline.catch_up()
    points = ("after-flush", "after-checkpoint-stored", "before-snapshot", "after-snapshot")
    # The removals and the new rows have a snapshot each.
    for point in (*points, "before-snapshot:2", "after-snapshot:2", "after-commits"):
        with db.transaction():
            reviser.write(10)
            db.insert("visits", [(-1, point)])
        pipeline.crash(point)
        assert "out of step" not in pipeline.last_run.log
        assert_no_second_copy(pipeline.catch_up())
        pipeline.assert_in_sync("visits")
    assert_mirrored(pipeline, "visits")
    streamed = [row for _, row in pipeline.table("visits").changelog() if row["page"] == -1]
    assert_same_rows(streamed, [row for row in db.rows("visits") if row["page"] == -1])


def test_a_busy_table_ends_equal_through_kills_and_leaves_no_file_behind(db, pipeline):
    revisers = [Reviser(db, f"visits_{n}", rows=1000, seed=n) for n in range(2)]
    pipeline.add_transform("visits_1", {"table-options": "bucket=2,bucket-key=page"})
    pipeline.set_table_options({**SHORT_HISTORY, "compaction.min.file-num": 3})
    pipeline.settings["execution.checkpointing.interval"] = "30ms"
    tables = [pipeline.table(reviser.table) for reviser in revisers]

    with writing(*revisers):
        run = pipeline.follow()
        run.wait_for_checkpoints(12)
        assert_no_second_copy(run.stop())
    assert_no_second_copy(pipeline.catch_up())
    for table in tables:
        in_use = {file["path"] for n in table.snapshot_ids() for file in table.live_files(n)}
        assert {str(path) for path in table.path.glob("bucket-*/*")} == in_use
        assert len(table.live_files()) <= 12

    with writing(*revisers):
        for _ in range(3):
            run = pipeline.start()
            run.wait_for_checkpoints(3)
            run.kill()
            assert "out of step" not in run.log
    assert_no_second_copy(pipeline.catch_up())
    assert_mirrored(pipeline, "visits_0", "visits_1")


def test_more_rows_than_the_memory_budget_holds_are_changed_at_once(db, pipeline):
    Reviser(db, "visits", rows=2000)
    db.execute(*["INSERT INTO visits SELECT page + FLOOR(RAND(1) * 1e6), visitor FROM visits"] * 5)
    pipeline.settings["memory.budget"] = "16mb"
    pipeline.catch_up()
    db.execute("UPDATE visits SET page = page + 1", "DELETE FROM visits WHERE page % 100 > 0")
    assert_no_second_copy(pipeline.catch_up())
    assert_mirrored(pipeline, "visits")
