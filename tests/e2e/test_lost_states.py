"""A state or a lake that isn't the one it was leads to a new copy, or to a stop."""

import shutil

import pytest

from support.outcomes import assert_selects, assert_settled, follow_fix, paste

TABLES = ("items", "visits")
TYPES = {"id": "INT NOT NULL", "name": "VARCHAR(200)", "stock": "INT"}
EXPANSION = "existing-table.schema-expansion.mode"


@pytest.fixture
def copied(db, pipeline):
    db.create_items()
    db.execute("CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1), (1)")
    pipeline.catch_up()


def change(db, number):
    db.execute(f"DELETE FROM items WHERE id = {number}", f"INSERT INTO visits VALUES ({number})")
    db.add_items([10 + number])


def put_back(backup, folder):
    shutil.rmtree(folder)
    shutil.copytree(backup, folder)


def follow_every_fix(pipeline, stopped):
    """A run names one paused table's fix, or several."""
    for _ in TABLES:
        for fix in stopped.stderr.split("\nerror: ")[-1].split("fix: ")[1:]:
            paste(f"fix: {fix}", "resnapshot")
        if not (stopped := pipeline.attempt()).code:
            break
    stopped.succeeded()


@pytest.mark.parametrize("how", ["lost", "mistyped"])
def test_a_new_state_heals_the_tables_that_the_pipeline_wrote(db, pipeline, copied, tmp_path, how):
    change(db, 1)
    if how == "lost":
        shutil.rmtree(pipeline.state)
    flags = ("--state", tmp_path / "other") if how == "mistyped" else ()
    pipeline.catch_up(*flags)
    pipeline.assert_in_sync(*TABLES)

    change(db, 2)
    assert pipeline.catch_up(*flags).copied == 0
    pipeline.assert_in_sync(*TABLES)


def test_the_right_state_after_a_mistyped_one_doubles_nothing(db, pipeline, copied, tmp_path):
    change(db, 1)
    pipeline.catch_up("--state", tmp_path / "other")
    stopped = pipeline.attempt()
    pipeline.assert_in_sync(*TABLES)

    follow_every_fix(pipeline, stopped)
    pipeline.assert_in_sync(*TABLES)


@pytest.mark.parametrize("point", ["after-checkpoint-stored", "after-snapshot"])
def test_a_crash_does_not_make_a_new_state_forget_to_heal(db, pipeline, copied, point):
    change(db, 1)
    shutil.rmtree(pipeline.state)
    pipeline.crash(point)
    pipeline.catch_up()
    pipeline.assert_in_sync(*TABLES)


def test_a_new_state_heals_after_java_has_compacted(db, pipeline, copied):
    change(db, 1)
    pipeline.catch_up()
    pipeline.table().java("compact")
    change(db, 2)
    shutil.rmtree(pipeline.state)
    pipeline.catch_up()
    pipeline.assert_in_sync(*TABLES)


def test_a_new_state_does_not_add_to_an_aggregation_twice(db, pipeline):
    db.create_items()
    pipeline.set_table_options(
        {"merge-engine": "aggregation", "fields.stock.aggregate-function": "sum"}
    )
    pipeline.catch_up()
    shutil.rmtree(pipeline.state)
    pipeline.attempt()
    pipeline.assert_in_sync()


def test_a_new_state_keeps_a_dropped_shards_rows(db, pipeline):
    for number in range(3):
        db.create_items(f"items_{number}", rows=0)
        db.add_items([number], f"items_{number}")
    pipeline.add_route("items_[0-9]", "items")
    pipeline.catch_up()
    rows = pipeline.table().rows()
    db.execute("DROP TABLE items_2")
    pipeline.catch_up()
    shutil.rmtree(pipeline.state)
    if (result := pipeline.attempt()).code:
        follow_fix(pipeline, result, "--keep-rows")
    pipeline.table().assert_holds(rows)


@pytest.mark.parametrize("choice", ["resnapshot", "--keep-rows"])
def test_a_new_state_asks_before_it_removes_another_writers_row(db, pipeline, choice):
    db.create_items()
    pipeline.catch_up()
    theirs = {"id": 99, "name": "theirs", "stock": 0}
    pipeline.table().java("write", changes=[("+I", theirs)])
    shutil.rmtree(pipeline.state)
    db.add_items([4])
    stopped = pipeline.attempt().failed(1, "items", "99")
    assert theirs in pipeline.table().rows()

    follow_fix(pipeline, stopped, choice)
    pipeline.table().assert_holds(db.rows("items") + [theirs] * (choice == "--keep-rows"))
    assert_settled(pipeline)


@pytest.mark.parametrize("restored", ["warehouse", "state"])
def test_an_older_backup_stops_with_a_fix_that_works(db, pipeline, copied, tmp_path, restored):
    folder = getattr(pipeline, restored)
    backup = shutil.copytree(folder, tmp_path / "backup")
    change(db, 1)
    pipeline.catch_up()
    put_back(backup, folder)
    change(db, 2)
    pipeline.attempt()
    stopped = pipeline.attempt()
    assert stopped.code, stopped.stderr
    assert "older" in stopped.stderr

    follow_every_fix(pipeline, stopped)
    pipeline.assert_in_sync(*TABLES)
    assert_settled(pipeline)


def test_a_restored_table_is_noticed_though_nothing_changes(db, pipeline, copied, tmp_path):
    backup = shutil.copytree(pipeline.table().path, tmp_path / "backup")
    change(db, 1)
    pipeline.catch_up()
    put_back(backup, pipeline.table().path)
    follow_fix(pipeline, pipeline.attempt().failed(1, "items", "older"), "resnapshot")
    pipeline.assert_in_sync(*TABLES)


def test_a_table_that_is_restored_under_a_running_pipeline(db, pipeline, copied, tmp_path):
    backup = shutil.copytree(pipeline.table().path, tmp_path / "backup")
    run = pipeline.follow()
    change(db, 1)
    pipeline.wait_in_sync(*TABLES)
    put_back(backup, pipeline.table().path)
    change(db, 2)
    run.wait_for_log(f"{db.name}.items is paused")
    run.stop()

    follow_fix(pipeline, pipeline.attempt(), "resnapshot")
    pipeline.assert_in_sync(*TABLES)


def test_a_state_and_a_warehouse_that_are_restored_together_go_on(db, pipeline, copied, tmp_path):
    folders = (pipeline.state, pipeline.warehouse)
    backups = [shutil.copytree(folder, tmp_path / f"old-{folder.name}") for folder in folders]
    change(db, 1)
    pipeline.catch_up()
    for backup, folder in zip(backups, folders, strict=True):
        put_back(backup, folder)

    assert pipeline.catch_up().copied == 0
    pipeline.assert_in_sync(*TABLES)


@pytest.mark.parametrize("is_live", [False, True], ids=["stopped", "live"])
def test_a_snapshot_that_another_writer_has_replaced(db, pipeline, copied, is_live):
    table = pipeline.table()
    run = pipeline.follow()
    change(db, 1)
    pipeline.wait_in_sync(*TABLES)
    if not is_live:
        run.stop()
    (table.path / "snapshot" / f"snapshot-{table.snapshot_ids()[-1]}").unlink()
    (table.path / "snapshot" / "LATEST").unlink(missing_ok=True)
    table.java("write", changes=[("+I", db.rows("items")[0])])
    change(db, 2)
    if is_live:
        run.wait_for_log(f"{db.name}.items is paused")
        run.stop()

    follow_fix(pipeline, pipeline.attempt().failed(1, "items", "snapshot"), "resnapshot")
    pipeline.assert_in_sync(*TABLES)


@pytest.mark.parametrize("file", ["baseManifestList", "deltaManifestList", "indexManifest"])
def test_a_manifest_that_is_cut_between_blocks_stops_its_table(db, pipeline, file):
    db.create_items()
    pipeline.set_table_options({"bucket": -1})
    pipeline.catch_up()
    db.add_items([4])
    pipeline.catch_up()
    table = pipeline.table()
    snapshots = table.snapshot_ids()
    path = table.path / "manifest" / table.snapshots()[-1][file]
    whole = path.read_bytes()
    # An Avro file has its 16-byte marker after the header, and after each block.
    path.write_bytes(whole[: whole.index(whole[-16:]) + 16])
    db.execute("UPDATE items SET stock = 0")
    pipeline.attempt().failed(1, "items", path.name)
    assert table.snapshot_ids() == snapshots

    path.write_bytes(whole)
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize("how", ["tables.exclude", "tables"])
def test_a_table_that_is_selected_again_is_copied_again(db, pipeline, copied, how):
    db.create_items("parts")
    pipeline.catch_up()
    source = dict(pipeline.source)
    excluded = ",".join(f"{db.name}.{table}" for table in TABLES)
    pipeline.source[how] = f"{db.name}.parts" if how == "tables" else excluded
    pipeline.catch_up()
    change(db, 1)
    db.execute("ALTER TABLE items ADD n INT DEFAULT 6")
    pipeline.catch_up()
    pipeline.source.clear()
    pipeline.source.update(source)
    pipeline.catch_up()

    pipeline.assert_in_sync(*TABLES)
    assert_settled(pipeline)


def test_a_shard_that_is_selected_again_loses_its_deleted_rows(db, pipeline):
    db.create_items("items_0")
    db.create_items("items_1", rows=0)
    db.add_items([7, 8], "items_1")
    pipeline.add_route("items_[01]", "items")
    pipeline.catch_up()
    pipeline.source["tables.exclude"] = f"{db.name}.items_1"
    pipeline.catch_up()
    db.execute("DELETE FROM items_1 WHERE id = 7")
    del pipeline.source["tables.exclude"]
    pipeline.catch_up()
    pipeline.table().assert_holds(db.rows("items_0") + db.rows("items_1"))


def create_narrow_table(db, pipeline):
    db.create_items()
    table = pipeline.table()
    table.create_in_java({name: TYPES[name] for name in ("id", "name")}, ["id"], {"bucket": 1})
    table.java("write", changes=[("+I", {"id": 1, "name": "item 1"})])


@pytest.mark.parametrize("behavior", [None, "EVOLVE", "TRY_EVOLVE"])
def test_an_existing_table_gets_the_columns_that_it_lacks(db, pipeline, behavior):
    create_narrow_table(db, pipeline)
    if behavior:
        pipeline.settings["schema.change.behavior"] = behavior
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize("forbidden_by", ["IGNORE", "EXCEPTION", "exclusion"])
def test_it_stops_where_columns_may_not_be_added(db, pipeline, forbidden_by):
    create_narrow_table(db, pipeline)
    if forbidden_by == "exclusion":
        pipeline.sink["exclude.schema.changes"] = ["add.column"]
    else:
        pipeline.settings["schema.change.behavior"] = forbidden_by
    stopped = pipeline.attempt()

    assert stopped.code, stopped.stderr
    assert "`stock`" in stopped.stderr
    assert len(pipeline.table().rows()) == 1


def test_a_written_disabled_leaves_the_column_out(db, pipeline):
    create_narrow_table(db, pipeline)
    pipeline.sink[EXPANSION] = "DISABLED"
    pipeline.catch_up()

    assert list(pipeline.table().types()) == ["id", "name"]
    assert_selects(pipeline, "items", "id name")


def test_a_removed_warehouse_stops_with_a_fix_that_works(db, pipeline, copied):
    shutil.rmtree(pipeline.warehouse)
    change(db, 1)
    follow_every_fix(pipeline, pipeline.attempt())
    pipeline.assert_in_sync(*TABLES)


@pytest.mark.parametrize("kept_by", ["--keep-rows", "LENIENT"])
def test_a_new_state_keeps_rows_that_were_kept_after_a_truncate(db, pipeline, kept_by):
    db.create_items()
    if kept_by == "LENIENT":
        pipeline.settings["schema.change.behavior"] = kept_by
    pipeline.catch_up()
    rows = db.rows("items")
    db.execute("TRUNCATE items")
    if (result := pipeline.attempt()).code:
        follow_fix(pipeline, result, kept_by)
    shutil.rmtree(pipeline.state)
    pipeline.attempt()
    pipeline.table().assert_holds(rows)


def test_a_pipeline_with_another_filter_is_another_writer(db, pipeline, tmp_path):
    db.create_items()
    pipeline.add_transform("items", {"filter": "id = 1"})
    pipeline.catch_up()
    pipeline.document["transform"][0]["filter"] = "id = 2"
    pipeline.attempt("--state", tmp_path / "other")
    assert db.rows("items")[0] in pipeline.table().rows()


def test_a_new_state_keeps_the_kept_rows_of_a_truncated_shard(db, pipeline):
    db.create_items("items_0")
    db.create_items("items_1", rows=0)
    db.add_items([7], "items_1")
    pipeline.add_route("items_[01]", "items")
    pipeline.catch_up()
    rows = pipeline.table().rows()
    db.execute("TRUNCATE items_1")
    follow_fix(pipeline, pipeline.attempt(), "--keep-rows")
    shutil.rmtree(pipeline.state)
    pipeline.attempt()
    pipeline.table().assert_holds(rows)


@pytest.mark.parametrize("was_updated", [False, True], ids=["inserted", "updated"])
def test_a_new_state_asks_when_none_of_the_old_rows_is_left(db, pipeline, was_updated):
    db.create_items()
    pipeline.catch_up()
    if was_updated:
        db.execute("UPDATE items SET stock = 0")
        pipeline.catch_up()
    before = db.rows("items")
    db.execute("TRUNCATE items")
    db.add_items([9])
    shutil.rmtree(pipeline.state)

    result = pipeline.attempt().failed(1, "truncated")
    pipeline.table().assert_holds(before)
    follow_fix(pipeline, result, "resnapshot")
    pipeline.assert_in_sync()
