"""Copying again into each kind of Paimon table: by differences, or with --overwrite."""

import pytest

from support.plugins import LISTEN
from support.resnapshot import back_in_step, resnapshot, unlogged
from support.values import assert_same_rows, replay
from support.workload import Appender, Workload, writing

TYPES = {"id": "INT", "name": "VARCHAR(200)", "stock": "INT"}
DYNAMIC = "dynamic-bucket.target-row-num=20"
VECTORS = "deletion-vectors.enabled=true"
LAYOUTS = {
    "fixed": "bucket=3",
    "dynamic": DYNAMIC,
    "postponed": "bucket=-2,postpone.default-bucket-num=2",
    "vectors": f"bucket=2,{VECTORS}",
    "dynamic_vectors": f"{DYNAMIC},{VECTORS}",
    "parted_fixed": "bucket=2",
    "parted_dynamic": DYNAMIC,
    "parted_postponed": f"bucket=-2,{VECTORS}",
    "log_input": "changelog-producer=input",
    "log_lookup": "bucket=2,changelog-producer=lookup",
    "log_compacted": "bucket=2,changelog-producer=full-compaction",
}
# A repeated row would count twice in these, or not at all.
MERGING = {
    "summed": "merge-engine=aggregation,fields.stock.aggregate-function=sum",
    "firsts": "merge-engine=first-row",
    "patched": "merge-engine=partial-update",
    "sequenced": "sequence.field=stock",
    "kinded": "rowkind.field=name",
}


@pytest.mark.parametrize("flags", [[], ["--overwrite"]], ids=["differences", "overwrite"])
def test_each_layout_changes_in_one_step_and_goes_on(db, pipeline, flags):
    names = [*LAYOUTS, "crossing"]

    def on_each(*statements):
        return [statement.format(name) for name in names for statement in statements]

    for name in names:
        db.create_items(name, rows=60)
    db.execute(*on_each("UPDATE {} SET stock = id % 4"))
    for name, options in LAYOUTS.items():
        parted = {"partition-keys": "stock"} if name.startswith("parted") else {}
        pipeline.add_transform(name, {"table-options": options, **parted})
    # Its key leaves out its partition.
    pipeline.table("crossing").create_in_java(TYPES, ["id"], {}, ["stock"])
    pipeline.catch_up()
    db.execute(*on_each("UPDATE {} SET name = 'x' WHERE id < 9", "DELETE FROM {} WHERE id = 10"))
    pipeline.catch_up()
    snapshots = {name: pipeline.table(name).snapshot_ids()[-1] for name in names}
    unlogged(
        db,
        *on_each(
            "DELETE FROM {} WHERE stock = 3 OR id = 1",
            "UPDATE {} SET stock = 7 WHERE id % 10 = 2",
            "UPDATE {} SET name = NULL WHERE id % 10 = 4",
            "INSERT INTO {} VALUES (10, 'back', 0), (100, 'new', 8)",
        ),
    )

    resnapshot(pipeline, r"\.*", *flags).succeeded()
    pipeline.catch_up()

    rows = db.rows("fixed")
    for name in names:
        versions = pipeline.table(name).versions_since(snapshots[name])
        assert [len(version) for version in versions] == [59, len(rows)], name
        assert_same_rows(versions[-1], rows, name)

    db.execute(
        *on_each("UPDATE {} SET stock = 1 WHERE id % 3 = 1", "INSERT INTO {} VALUES (3, '', 2)")
    )
    pipeline.catch_up()
    rows = db.rows("fixed")
    for name in names:
        table = pipeline.table(name)
        table.assert_java_sees(rows)
        table.assert_found_by_key(rows, at_most=3)
        if name.startswith("log") and not flags:
            assert_same_rows(replay(table.changelog(), ["id"]), rows, name)


def test_tables_that_merge_need_overwrite(db, pipeline):
    names = [*MERGING, "appended"]
    db.execute("CREATE TABLE appended (id INT, name VARCHAR(200), stock INT)")
    for name, options in MERGING.items():
        db.create_items(name, rows=0)
        pipeline.add_transform(name, {"table-options": options})
    for name in names:
        db.insert(name, [(key, "+I", 10) for key in range(5)])
    db.create_items()
    run = pipeline.follow(*LISTEN)
    pipeline.wait_in_sync(*names)
    snapshots = {name: pipeline.table(name).snapshot_ids()[-1] for name in names}
    for name in names:
        unlogged(db, f"DELETE FROM {name} WHERE id = 0", f"UPDATE {name} SET stock = NULLIF(id, 1)")

    for name in MERGING:
        resnapshot(pipeline, name, run=run).failed(2, name, "--overwrite")
    resnapshot(pipeline, r"\.*", run=run).failed(2, *MERGING, "--overwrite")
    assert "copying again" not in run.stop().stderr
    for name in MERGING:
        resnapshot(pipeline, name).failed(2, name, "--overwrite")
    resnapshot(pipeline, r"\.*", "--overwrite").succeeded()
    pipeline.catch_up()

    pipeline.assert_in_sync(*names)
    for name in names:
        versions = pipeline.table(name).versions_since(snapshots[name])
        assert [len(version) for version in versions] == [5, 4], name


def test_an_overwrite_counts_each_change_once_under_load_and_kills(db, pipeline):
    workload = Workload.on_new_table(db, "items", keys=2000)
    appender = Appender(db, "visits", rows=1500)
    sums = "merge-engine=aggregation,fields.version.aggregate-function=sum"
    rule = {"projection": "id % 7 AS shop, version", "primary-keys": "shop", "table-options": sums}
    pipeline.add_transform("items", rule)
    pipeline.catch_up()
    snapshot = pipeline.table("visits").snapshot_ids()[-1]
    unlogged(db, "INSERT INTO items VALUES (7000, 5)", "DELETE FROM visits WHERE page < 10")
    pipeline.set_chunk_size(50)
    pipeline.cap_copy(300)

    with writing(workload, appender):
        run = pipeline.follow(*LISTEN)
        resnapshot(pipeline, r"\.*", "--overwrite", run=run).succeeded()
        run.wait_for_log("copying again")
        run.kill()
        pipeline.crash("after-checkpoint-stored:3")
        pipeline.cap_copy(None)
        run = pipeline.start()
        for name in ("items", "visits"):
            run.wait_for_log(back_in_step(db, name))
        run.kill()
    pipeline.catch_up()

    totals = db.query("SELECT id % 7, SUM(version) FROM items GROUP BY 1")
    pipeline.table().assert_holds([{"shop": shop, "version": int(sum_)} for shop, sum_ in totals])
    pipeline.assert_in_sync("visits")
    assert min(len(rows) for rows in pipeline.table("visits").versions_since(snapshot)) > 1400
