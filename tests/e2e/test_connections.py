"""A run outlives its connections."""

import socket
import time
from contextlib import closing

import pytest

from support.database import Database
from support.mysql import GTID_FLAGS, HOST
from support.pipeline import Pipeline
from support.values import assert_same_rows, replay
from support.workload import Workload


@pytest.mark.all_servers
@pytest.mark.full_matrix
def test_the_stream_is_cut_in_the_middle_of_transactions(db, pipeline, link):
    db.create_items()
    pipeline.keep_changelog()
    run = pipeline.follow()
    # One is cut while it's held back, and one after its first rows have gone on.
    for ids, cut in ((range(10, 1010), 30_000), (range(2000, 11_000), 1_500_000)):
        link.cut_after(cut)
        db.add_wide_items(ids)
        pipeline.wait_in_sync()

    assert (link.cuts, run.stop().applied) == (2, 10_000)
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


def test_the_copy_is_cut_in_the_middle_of_a_chunk(db, pipeline, link):
    db.create_items(rows=10_000)
    pipeline.set_chunk_size(1000)
    pipeline.keep_changelog()
    link.cut_after(100_000)

    assert (pipeline.catch_up().copied, link.cuts) == (10_000, 1)
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


@pytest.mark.own_server(*GTID_FLAGS, "--innodb-flush-log-at-trx-commit=2")
def test_the_server_restarts_and_then_crashes(server, db, pipeline):
    workload = Workload.on_new_table(db, "items", keys=100)
    pipeline.keep_changelog()
    run = pipeline.follow()
    workload.write(20)

    for end in (server.stop, server.crash):
        end()
        server.start()
        with closing(Database(server, db.name)) as workload.database:
            workload.write(20)
            pipeline.wait_for_rows("items", workload.database.rows("items"))
    run.stop()
    workload.assert_delivered(pipeline.table().changelog())


def test_the_server_kills_the_reading_thread(db, pipeline):
    db.create_items()
    earlier = set(db.binlog_readers())
    run = pipeline.follow()
    run.wait_until(lambda: set(db.binlog_readers()) - earlier, "the reading thread")
    [thread] = set(db.binlog_readers()) - earlier
    db.execute(f"KILL {thread}")
    db.add_items([4])

    pipeline.wait_in_sync()
    assert run.stop().applied == 1


def test_a_silent_stream_counts_as_lost(db, pipeline, link):
    db.create_items()
    pipeline.source["connect.timeout"] = "3s"
    pipeline.keep_changelog()
    run = pipeline.follow()
    pipeline.wait_in_sync()
    link.go_silent()
    db.add_items([4])

    pipeline.wait_in_sync()
    assert "connecting again" in run.stop().stderr
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


def test_a_silent_copy_counts_as_lost(db, pipeline, link):
    db.create_items(rows=5000)
    pipeline.source["connect.timeout"] = "3s"
    pipeline.set_chunk_size(1000)
    pipeline.keep_changelog()
    link.bytes_per_second = 100_000
    run = pipeline.start("--until-caught-up")
    run.wait_until(lambda: link.received > 30_000, "the copy to begin")
    link.go_silent()
    link.bytes_per_second = None

    assert run.wait().succeeded().copied == 5000
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


def test_heartbeats_keep_an_idle_stream_alive(db, pipeline, link):
    db.create_items()
    pipeline.source["connect.timeout"] = "500ms"
    run = pipeline.follow()
    pipeline.wait_in_sync()
    connections = link.connections
    for _ in range(5):
        run.wait_until(lambda before=link.received: link.received > before, "a heartbeat")

    assert link.connections == connections
    assert "again" not in run.stop().stderr


def test_a_run_without_an_end_backs_off_and_outlasts_its_retries(server, db, pipeline, link):
    db.create_items()
    pipeline.source["connect.max-retries"] = 1
    run = pipeline.follow()
    pipeline.wait_in_sync()
    with socket.socket() as refusing:
        refusing.bind((HOST, 0))
        connections, began = link.connections, time.monotonic()
        link.redirect(refusing.getsockname()[1])
        run.wait_until(lambda: link.connections >= connections + 2, "two attempts")
        assert time.monotonic() - began > 0.75
        link.redirect(server.port)
    db.add_items([4])

    pipeline.wait_in_sync()
    assert run.stop().applied == 1


def test_a_run_with_an_end_gives_up_and_the_next_goes_on(server, db, pipeline, link):
    db.create_items()
    pipeline.source["connect.max-retries"] = 1
    pipeline.keep_changelog()
    pipeline.catch_up()
    db.add_wide_items(range(10, 15_000))
    link.bytes_per_second, link.received = 2_000_000, 0
    run = pipeline.start("--until-caught-up")
    run.wait_until(lambda: link.received > 1_500_000, "part of the transaction")
    with socket.socket() as refusing:
        refusing.bind((HOST, 0))
        link.redirect(refusing.getsockname()[1])
        run.wait().failed(1, f"{HOST}:{link.port}")
        link.redirect(server.port)
    link.bytes_per_second = None

    pipeline.catch_up()
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


@pytest.mark.all_servers
def test_two_readers_with_one_id_are_named(db, pipeline, oracles, tmp_path):
    db.create_items()
    (tmp_path / "second").mkdir()
    with closing(Pipeline(tmp_path / "second", db, oracles)) as second:
        pipeline.source["server-id"] = second.source["server-id"] = 7300
        run = pipeline.follow()
        pipeline.wait_in_sync()
        second.follow()

        run.wait().failed(1, "server-id", "another reader")
        db.add_items([4])
        second.wait_in_sync()


def test_readers_without_an_id_leave_each_other_alone(db, pipeline, oracles, tmp_path):
    db.create_items()
    (tmp_path / "second").mkdir()
    with closing(Pipeline(tmp_path / "second", db, oracles)) as second:
        runs = [pipeline.follow(), second.follow()]
        db.add_items([4])
        pipeline.wait_in_sync()
        second.wait_in_sync()
        assert not any("again" in run.stop().stderr for run in runs)
