"""gh-ost and pt-online-schema-change: the swap is one ALTER, and their own tables stay out."""

import signal
from functools import partial
from itertools import count

import pytest

from support.migrations import finish, gh_ost, pt_osc
from support.row_metadata import LEVELS, row_metadata

TOOLS = {
    "ghosted": gh_ost,
    "two_step": partial(gh_ost, two_step=True),
    "stamped": partial(gh_ost, timestamp="20240102030405_"),
    "percona": pt_osc,
    "name_taken": partial(pt_osc, prefix="__"),
}
CHANGE = "ADD colour VARCHAR(9) CHARSET latin1 AFTER id, MODIFY stock BIGINT"


@pytest.fixture(autouse=True)
def evolving(pipeline):
    pipeline.settings["schema.change.behavior"] = "EVOLVE"


def create_tables(db):
    for table in TOOLS:
        db.create_items(table, rows=9)


def migrate(db, change=CHANGE, renamed=None):
    """Alters each table with its tool, step by step, and writes to all of them at each pause."""
    migrations = [tool(db, table, change, renamed) for table, tool in TOOLS.items()]
    for step, *_ in zip(count(1), *migrations):
        for table in TOOLS:
            db.execute(
                f"INSERT INTO {table} (id, stock) SELECT MAX(id) + 1, {step} FROM {table}",
                f"UPDATE {table} SET stock = stock + 1 WHERE id % 2 = 0",
                f"DELETE FROM {table} WHERE id = {step}",
            )
        yield
    for migration in migrations:
        finish(migration)


def use_the_new_columns(db):
    for table in TOOLS:
        db.execute(f"UPDATE {table} SET colour = 'écru', stock = 5000000000 WHERE id = 9")


def assert_migrated(pipeline):
    assert pipeline.lake_tables() == set(TOOLS)
    for table in TOOLS:
        assert list(pipeline.table(table).types()) == ["id", "colour", "name", "stock"]
    pipeline.assert_in_sync(*TOOLS)


@pytest.mark.all_servers
def test_a_swap_while_following_evolves_the_table_and_repeats_no_row(db, pipeline):
    create_tables(db)
    run = pipeline.follow()
    finish(migrate(db))
    use_the_new_columns(db)
    pipeline.wait_in_sync(*TOOLS)

    result = run.stop()
    # Three pauses, each with an insert, a delete and the updates of the even ids.
    assert (result.copied, result.applied) == (9 * len(TOOLS), (3 * 2 + 15 + 1) * len(TOOLS))
    assert "out of step" not in result.stderr
    assert_migrated(pipeline)


@pytest.mark.parametrize("level", LEVELS)
def test_a_restart_at_every_step_with_the_option_and_exact_names(db, pipeline, level):
    create_tables(db)
    pipeline.source["tables"] = ", ".join(f"{db.name}.{table}" for table in TOOLS)
    pipeline.source["scan.parse.online.schema.changes.enabled"] = True
    pipeline.catch_up()
    with row_metadata(db, level):
        for _ in migrate(db):
            assert pipeline.catch_up().copied == 0
        use_the_new_columns(db)
    assert pipeline.catch_up().copied == 0
    assert_migrated(pipeline)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_first_run_in_the_middle_of_a_migration(db, pipeline, steps):
    create_tables(db)
    migration = migrate(db)
    for _ in range(steps):
        next(migration)
    pipeline.catch_up()
    finish(migration)
    use_the_new_columns(db)
    pipeline.catch_up()
    assert_migrated(pipeline)


def test_several_migrations_while_stopped_with_a_renamed_and_a_dropped_column(db, pipeline):
    create_tables(db)
    pipeline.catch_up()
    finish(migrate(db))
    use_the_new_columns(db)
    finish(migrate(db, "CHANGE name title VARCHAR(300) FIRST", {"name": "title"}))
    finish(migrate(db, "DROP colour"))

    assert pipeline.catch_up().copied == 0
    pipeline.assert_in_sync(*TOOLS)


def test_a_migration_that_is_given_up_changes_nothing(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    migration = gh_ost(db, "items", "DROP name")
    next(migration), next(migration)
    db.add_items([4])
    pipeline.catch_up()
    assert pipeline.table().schema()["id"] == 0

    db.execute("DROP TABLE _items_gho")
    finish(gh_ost(db, "items", CHANGE))
    db.insert("items", [(5, "red", "five", 50)])
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_swap_that_gives_old_rows_a_value_is_warned_of(db, pipeline):
    create_tables(db)
    pipeline.catch_up()
    finish(migrate(db, "ADD n INT DEFAULT 6"))
    log = pipeline.catch_up().stderr
    assert [table for table in TOOLS if f"{table} is out of step" not in log] == []


@pytest.mark.parametrize("behaviour", ["LENIENT", "EVOLVE"])
def test_a_swap_that_drops_the_table_first_loses_no_row(db, pipeline, behaviour):
    db.create_items()
    pipeline.settings["schema.change.behavior"] = behaviour
    pipeline.catch_up()
    finish(pt_osc(db, "items", CHANGE, drop_swap=True))
    db.insert("items", [(4, "red", "four", 40)])
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_swap_is_followed_where_nothing_is_copied(db, pipeline):
    db.create_items(rows=0)
    pipeline.source["scan.startup.mode"] = "latest-offset"
    pipeline.catch_up()
    db.add_items([1, 2])
    finish(gh_ost(db, "items", CHANGE))
    db.insert("items", [(3, "red", "three", 30)])
    finish(pt_osc(db, "items", "DROP name"))
    db.insert("items", [(4, "blue", 40)])
    assert pipeline.catch_up().copied == 0
    pipeline.assert_in_sync()


def test_shards_are_migrated_one_after_another(db, pipeline):
    shards = {"items_1": [1, 2], "items_2": [3, 4]}
    for shard, ids in shards.items():
        db.create_items(shard, rows=0)
        db.add_items(ids, shard)
    pipeline.add_route(r"\.*items\.*", "items")
    pipeline.catch_up()
    for (shard, ids), tool in zip(shards.items(), (gh_ost, pt_osc), strict=True):
        finish(tool(db, shard, CHANGE))
        db.execute(f"UPDATE {shard} SET colour = 'red' WHERE id = {ids[0]}")
        assert pipeline.catch_up().applied == 1
    pipeline.table().assert_holds(db.rows("items_1") + db.rows("items_2"))


@pytest.mark.parametrize("point", ["after-checkpoint-stored", "after-schema"])
def test_a_crash_at_the_swap(db, pipeline, point):
    create_tables(db)
    pipeline.catch_up()
    finish(migrate(db))
    use_the_new_columns(db)
    assert pipeline.attempt(env={"INLET_CRASH_AT": point}).code == -signal.SIGABRT
    pipeline.catch_up()
    assert_migrated(pipeline)


def test_tables_with_names_much_like_the_tools_are_captured(db, pipeline):
    names = ["items", "items_new", "items_old", "_items", "_new", "_items_newer"]
    for name in names:
        db.create_items(name)
    pipeline.catch_up()
    assert pipeline.lake_tables() == set(names)
