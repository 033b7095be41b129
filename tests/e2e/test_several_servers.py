"""Shards on several servers, each with its own position, merge under one checkpoint."""

from contextlib import closing

import pytest

from support.database import Database
from support.link import Link
from support.plugins import LISTEN
from support.resnapshot import back_in_step, copying_again, resnapshot, unlogged
from support.values import assert_same_rows, replay
from support.workload import Appender, Workload, writing


@pytest.fixture
def far(db, shared_server):
    """A database of the same name on a server with the other kind of position."""
    server = shared_server("8.4" if db.server.version == "8.0" else "8.0")
    with closing(Database(server, db.name)) as database:
        yield database


@pytest.fixture
def sources(pipeline, far):
    listed = [pipeline.source, {**pipeline.source, "port": far.server.port}]
    pipeline.document["source"] = listed
    return listed


@pytest.fixture
def items(db, far):
    db.create_items()
    far.create_items(rows=0)
    far.add_items([11, 12, 13])


def both(db, far, table="items"):
    return db.rows(table) + far.rows(table)


@pytest.mark.all_servers
def test_tables_of_one_name_merge_and_each_server_resumes(db, far, pipeline, sources, items):
    far.create_items("parts")
    assert pipeline.check().errors == []
    assert pipeline.catch_up().copied == 9
    db.execute("DELETE FROM items WHERE id = 1")
    far.execute("UPDATE items SET stock = 0 WHERE id = 11")
    far.create_items("later")
    db.create_items("later", rows=0)
    db.add_items([4], "later")

    result = pipeline.catch_up()

    assert (result.copied, result.applied) == (0, 6)
    pipeline.table().assert_every_reader_sees(both(db, far))
    pipeline.table("later").assert_holds(both(db, far, "later"))
    pipeline.table("parts").assert_holds(far.rows("parts"))


def test_the_sources_number_tells_equal_ids_apart(db, far, pipeline, sources):
    db.create_items(rows=2)
    far.create_items(rows=2)
    pipeline.document["transform"] = [
        {
            "source-table": f"{db.name}.items",
            "projection": "id, __source_id__ AS server",
            "primary-keys": "id, server",
        }
    ]
    assert "overwrite each other" not in pipeline.catch_up().stderr
    far.execute("DELETE FROM items WHERE id = 1")
    pipeline.catch_up()

    rows = [{"id": key, "server": server} for key, server in [(1, 0), (2, 0), (2, 1)]]
    pipeline.table().assert_holds(rows)


def test_one_checkpoint_commits_the_rows_of_both(db, far, pipeline, sources, items):
    pipeline.settings["execution.checkpointing.interval"] = "1h"
    pipeline.catch_up()
    snapshot = pipeline.table().snapshot_ids()[-1]
    db.add_items([4])
    far.add_items([14])
    pipeline.catch_up()
    assert [len(rows) for rows in pipeline.table().versions_since(snapshot)] == [6, 8]


def test_the_copy_is_exact_under_load_and_kills(db, far, pipeline, sources):
    workloads = [Workload.on_shard(d, "items", range(n, 8000, 2)) for n, d in enumerate([db, far])]
    appenders = [Appender(database, "visits", rows=300) for database in (db, far)]
    pipeline.add_transform("items", {"table-options": "changelog-producer=input"})
    pipeline.set_chunk_size(50)
    pipeline.cap_copy(500)
    with writing(*workloads, *appenders):
        for _ in range(3):
            run = pipeline.start()
            run.wait_for_checkpoints(2)
            run.kill()
    pipeline.cap_copy(None)

    assert pipeline.catch_up().copied > 0
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), both(db, far))
    pipeline.table("visits").assert_holds(both(db, far, "visits"))


def test_each_change_arrives_once_through_crashes(db, far, pipeline, sources):
    workloads = [Workload.on_shard(d, "items", range(n, 300, 2)) for n, d in enumerate([db, far])]
    pipeline.keep_changelog()
    pipeline.catch_up()
    with writing(*workloads):
        for point in ("after-flush", "after-checkpoint-stored", "after-snapshot"):
            pipeline.crash(f"{point}:2")
        run = pipeline.start()
        run.wait_for_checkpoints(2)
        run.kill()
    pipeline.catch_up()

    changelog = pipeline.table().changelog()
    for number, workload in enumerate(workloads):
        workload.assert_delivered([change for change in changelog if change[1]["id"] % 2 == number])


def test_one_server_streams_while_the_other_is_away(db, far, pipeline, sources, items):
    with closing(Link(far.server.port)) as link:
        sources[1]["port"] = link.port
        run = pipeline.follow()
        before = far.rows("items")
        pipeline.wait_for_rows("items", both(db, far))
    far.add_items([14])
    db.add_items([4])
    pipeline.wait_for_rows("items", db.rows("items") + before)
    run.stop()


def test_ddl_reaches_the_servers_one_after_another(db, far, pipeline, sources, items):
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.settings["schema.change.backfill"] = True
    pipeline.settings["schema.change.backfill.delay"] = "1h"
    run = pipeline.follow()
    pipeline.wait_for_rows("items", both(db, far))
    change = "ALTER TABLE items ADD n INT DEFAULT 6 FIRST, MODIFY stock BIGINT"
    db.execute(change, "INSERT INTO items VALUES (7, 4, 'wide', 5000000000)")
    far.add_items([14])
    run.wait_until(lambda: len(pipeline.table().rows()) == 8, "a row of each shape")
    assert copying_again(db) not in run.log

    far.execute(change)
    run.wait_for_log(back_in_step(db))
    pipeline.table().assert_holds(both(db, far))
    assert run.stop().stderr.count(copying_again(db)) == 1


def test_one_servers_truncate_or_drop_never_empties_the_table(db, far, pipeline, sources, items):
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()
    far.execute("TRUNCATE items")
    far.add_items([14])
    pipeline.catch_up()
    rows = both(db, far)
    pipeline.table().assert_holds(rows)

    far.execute("DROP TABLE items")
    pipeline.catch_up()
    pipeline.table().assert_holds(rows)

    resnapshot(pipeline).succeeded()
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_copying_again_covers_both_servers_under_load(db, far, pipeline, sources):
    workloads = [Workload.on_shard(d, "items", range(n, 2000, 2)) for n, d in enumerate([db, far])]
    far.insert("items", [(-1, 0)])
    pipeline.keep_changelog()
    pipeline.catch_up()
    unlogged(far, "DELETE FROM items WHERE id = -1")
    unlogged(db, "INSERT INTO items VALUES (-2, 0)")
    pipeline.set_chunk_size(20)
    with writing(*workloads):
        run = pipeline.follow(*LISTEN)
        resnapshot(pipeline, run=run).succeeded()
        run.wait_for_log(back_in_step(db))
        run.kill()
    pipeline.catch_up()

    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), both(db, far))


def test_one_servers_purged_binlog_is_named_and_repaired(db, far, pipeline, sources, items):
    pipeline.settings["schema.change.backfill"] = False
    db.create_items("parts")
    pipeline.catch_up()
    far.execute("DELETE FROM items WHERE id = 11", "FLUSH BINARY LOGS")
    far.purge_binlogs()
    db.add_items([4], "parts")
    pipeline.attempt().failed(1, str(far.server.port), "inlet resnapshot")

    resnapshot(pipeline).succeeded()
    pipeline.catch_up()
    pipeline.table().assert_holds(both(db, far))
    pipeline.assert_in_sync("parts")


def test_a_server_joins_a_pipeline_and_ids_let_the_list_be_reordered(
    db, far, pipeline, sources, items
):
    pipeline.keep_changelog()
    pipeline.document["source"] = sources[0]
    assert pipeline.catch_up().copied == 3
    pipeline.document["source"] = sources
    db.add_items([4])
    joined = pipeline.catch_up()
    sources.reverse()
    far.add_items([14])
    pipeline.attempt().failed(1, "`id`")
    sources[0]["id"], sources[1]["id"] = 1, 0
    reordered = pipeline.catch_up()

    assert (joined.copied, joined.applied) == (3, 1)
    assert (reordered.copied, reordered.applied) == (0, 1)
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), both(db, far))


def test_a_source_keeps_its_position_at_a_new_address(db, far, pipeline, sources, items):
    pipeline.catch_up()
    far.add_items([14])
    with closing(Link(far.server.port)) as link:
        sources[1]["port"] = link.port
        result = pipeline.catch_up()

    assert (result.copied, result.applied) == (0, 1)
    pipeline.table().assert_holds(both(db, far))


def test_a_list_that_is_wrong_is_refused(pipeline, sources, items):
    near, far = sources
    for listed, mention in (
        ([], "source"),
        ([{**near, "id": 7}, {**far, "id": 7}], "id 7"),
        ([near, {**far, "hostnam": "x"}], "hostnam"),
    ):
        pipeline.document["source"] = listed
        pipeline.attempt().failed(2, mention)
    assert pipeline.lake_tables() == set()


def test_a_table_that_two_entries_select_on_one_server_is_refused(db, pipeline):
    db.execute("CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1)")
    db.create_items()
    first, second = dict(pipeline.source), dict(pipeline.source)
    pipeline.document["source"] = [first, second]
    assert pipeline.attempt().code != 0
    assert pipeline.lake_tables() == set()

    first["tables"], second["tables"] = f"{db.name}.items", f"{db.name}.visits"
    pipeline.catch_up()
    pipeline.assert_in_sync("items", "visits")
