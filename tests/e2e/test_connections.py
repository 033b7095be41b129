"""A run outlives its connections."""

from contextlib import closing

import pytest

from support.database import Database
from support.mysql import GTID_FLAGS
from support.values import assert_same_rows, replay
from support.workload import Workload


@pytest.mark.both_servers
def test_the_stream_is_cut_in_the_middle_of_transactions(db, pipeline, link):
    db.create_items()
    pipeline.keep_changelog()
    run = pipeline.follow()
    for first in (1000, 5000):
        link.cut_after(30_000)
        db.add_items(range(first, first + 3000))
        pipeline.wait_in_sync()

    assert (link.cuts, run.stop().applied) == (2, 6000)
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


def test_the_copy_is_cut_in_the_middle_of_a_chunk(db, pipeline, link):
    db.create_items(rows=10_000)
    pipeline.set_chunk_size(1000)
    pipeline.keep_changelog()
    link.cut_after(100_000)

    assert (pipeline.catch_up().copied, link.cuts) == (10_000, 1)
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


@pytest.mark.own_server(*GTID_FLAGS)
def test_the_server_restarts(server, db, pipeline):
    workload = Workload.on_new_table(db, "items", keys=100)
    pipeline.keep_changelog()
    run = pipeline.follow()
    workload.write(20)

    server.stop()
    server.start()

    with closing(Database(server, db.name)) as workload.database:
        workload.write(20)
        pipeline.wait_for_rows("items", workload.database.rows("items"))
    run.stop()
    workload.assert_delivered(pipeline.table().changelog())
