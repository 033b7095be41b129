"""DDL on a table whose copy is under way shifts no value and loses no row."""

import pytest

from support.inlet import FOLLOWING
from support.migrations import finish, gh_ost, pt_osc
from support.outcomes import paste

ROWS = 3000
CAP = "scan.snapshot.max-rows-per-second"

CHANGES = {
    "columns": [
        "ALTER TABLE items ADD c INT FIRST, DROP stock",
        "ALTER TABLE items MODIFY size ENUM('large', 'huge', 'small') AFTER c",
        "ALTER TABLE items CONVERT TO CHARACTER SET latin1 COLLATE latin1_general_ci",
        "UPDATE items SET c = 1, size = 'huge' WHERE id LIKE '%7'",
    ],
    "key's name": ["ALTER TABLE items RENAME COLUMN id TO code"],
    "key's order": ["ALTER TABLE items MODIFY id VARCHAR(9) COLLATE utf8mb4_bin"],
    "key's columns": ["ALTER TABLE items DROP PRIMARY KEY, ADD PRIMARY KEY (stock, id)"],
    "partitions": ["ALTER TABLE items PARTITION BY KEY (id) PARTITIONS 3"],
    "truncate": [
        "CREATE TEMPORARY TABLE kept SELECT * FROM items WHERE stock % 3 = 0",
        "TRUNCATE items",
        "INSERT INTO items SELECT * FROM kept",
    ],
    "made again": [
        "DROP TABLE items",
        "CREATE TABLE items (n INT, id INT PRIMARY KEY)",
        "INSERT INTO items VALUES (1, 2), (3, 4)",
    ],
}


@pytest.fixture
def copying(request, db, pipeline):
    """A run that has committed some rows of `items`, and would take minutes for the rest."""
    db.create_items("beacon", rows=0)
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()
    pipeline.set_table_options(getattr(request, "param", {}))
    # Out of the binlog, so that only a copy can bring the rows.
    with db.setting("sql_log_bin", 0):
        db.execute(
            "CREATE TABLE items"
            " (id VARCHAR(9) PRIMARY KEY, name VARCHAR(9), stock INT, size ENUM('small', 'large'))"
        )
        db.insert("items", [(f"{'aBcD'[n % 4]}{n}", f"é{n}", n, n % 2 + 1) for n in range(ROWS)])
    pipeline.set_chunk_size(10)
    pipeline.source[CAP] = 40
    run = pipeline.start()
    run.wait_until(pipeline.table().snapshot_ids, "the first rows")
    return run


def pass_the_change(db, pipeline, run):
    """Lets the run see all that has happened, and stops it."""
    db.add_items([1], "beacon")
    pipeline.wait_in_sync("beacon")
    run.stop()


def finish_the_copy(pipeline):
    del pipeline.source[CAP]
    pipeline.set_chunk_size(500)
    pipeline.catch_up()


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_chunks(db, pipeline, copying, change):
    assert FOLLOWING not in copying.log
    db.execute(*CHANGES[change])
    pass_the_change(db, pipeline, copying)
    finish_the_copy(pipeline)
    pipeline.assert_in_sync()


@pytest.mark.parametrize("change", ["columns", "key's order", "made again"])
def test_a_change_while_the_copy_is_stopped(db, pipeline, copying, change):
    assert FOLLOWING not in copying.stop().stderr
    db.execute(*CHANGES[change])
    finish_the_copy(pipeline)
    pipeline.assert_in_sync()


@pytest.mark.parametrize(
    "copying",
    [{"merge-engine": "aggregation", "fields.stock.aggregate-function": "sum"}],
    ids=["summed"],
    indirect=True,
)
def test_a_reordered_key_pauses_a_copy_whose_rows_would_count_twice(db, pipeline, copying):
    db.execute(*CHANGES["key's order"])
    copying.wait_for_log("items is paused")
    paste(copying.stop().stderr, "--overwrite")
    finish_the_copy(pipeline)
    pipeline.assert_in_sync()


@pytest.mark.parametrize("tool", [gh_ost, pt_osc])
def test_a_swap_between_chunks(db, pipeline, copying, tool):
    finish(tool(db, "items", "ADD c INT FIRST, DROP stock"))
    db.execute("UPDATE items SET c = 1 WHERE id LIKE '%7'")
    pass_the_change(db, pipeline, copying)
    finish_the_copy(pipeline)
    pipeline.assert_in_sync()


def test_a_rename_between_chunks(db, pipeline, copying):
    db.execute("RENAME TABLE items TO goods", "DELETE FROM goods WHERE stock % 5 = 0")
    pass_the_change(db, pipeline, copying)
    finish_the_copy(pipeline)
    pipeline.assert_in_sync("goods")
