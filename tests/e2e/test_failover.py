"""Another server takes the address. With GTIDs, nothing is lost or repeated."""

import pytest

from support.mysql import GTID_FLAGS
from support.replica import Replica
from support.values import assert_same_rows, replay
from support.workload import Workload

pytestmark = pytest.mark.own_server(*GTID_FLAGS)

ELSEWHERE = "3e11fa47-71ca-11e1-9e33-c80aa9429562"


@pytest.fixture
def replica(db, pipeline, tmp_path):
    pipeline.keep_changelog()
    with Replica(db, tmp_path / "replica") as made:
        # So that the replica's positions look older than the primary's.
        db.execute(*["FLUSH BINARY LOGS"] * 4)
        yield made


def assert_delivered_once(db, pipeline, table="items"):
    assert_same_rows(replay(pipeline.table(table).changelog(), ["id"]), db.rows(table))


def fail_over(run, link, replica):
    """Returns once the run has had an answer from the replica."""
    link.redirect(replica.server.port)
    connections = link.connections
    run.wait_until(lambda: link.connections > connections, "a new connection")
    received = link.received
    run.wait_until(lambda: link.received > received or "again" in run.log, "an answer")


@pytest.mark.all_servers
def test_a_run_waits_for_a_lagging_replica_and_goes_on(server, db, pipeline, link, replica, xa):
    workload = Workload.on_new_table(db, "items", keys=100)
    db.create_items("parts")
    run = pipeline.follow()
    workload.write(20)
    replica.catch_up()
    xa.prepare("'x'", "UPDATE parts SET stock = 0")
    workload.write(20)
    pipeline.wait_in_sync()

    fail_over(run, link, replica)
    workload.write(20)
    replica.catch_up()
    server.crash()
    with replica.session() as promoted:
        workload.database = xa.database = promoted
        xa.commit("'x'")
        promoted.execute("ALTER TABLE parts ADD note INT", "UPDATE parts SET note = id")
        workload.write(20)
        for table in ("items", "parts"):
            pipeline.wait_for_rows(table, promoted.rows(table))
        run.stop()
        workload.write(20)
        pipeline.catch_up()
    workload.assert_delivered(pipeline.table().changelog())


def test_half_a_transaction_is_finished_from_the_replica(db, pipeline, link, replica):
    db.create_items()
    pipeline.catch_up()
    db.add_wide_items(range(10, 20_000))
    replica.catch_up()
    link.bytes_per_second = 800_000
    run = pipeline.start()
    run.wait_for_checkpoints()
    run.stop()
    assert 3 < len(pipeline.table().rows()) < 19_000

    link.redirect(replica.server.port)
    link.bytes_per_second = None
    pipeline.catch_up()
    assert_delivered_once(db, pipeline)


def test_the_copy_goes_on_from_a_replica_that_lags(db, pipeline, link, replica):
    db.create_items(rows=6000)
    replica.catch_up()
    pipeline.set_chunk_size(200)
    # Chunks from the replica lack this, and the stream won't bring it again.
    db.execute("UPDATE items SET stock = 0 WHERE id % 50 = 0")
    link.bytes_per_second = 60_000
    run = pipeline.start()
    run.wait_for_checkpoints()
    assert len(pipeline.table().rows()) < 6000

    link.bytes_per_second = None
    fail_over(run, link, replica)
    db.execute("UPDATE items SET stock = 1 WHERE id % 50 = 1")
    replica.catch_up()
    pipeline.wait_in_sync()
    run.stop()
    assert_delivered_once(db, pipeline)


@pytest.mark.mysql_only
def test_transactions_that_the_new_server_has_in_our_gaps_are_read(db, pipeline, link, replica):
    def write(session, numbers):
        for number in numbers:
            session.execute(f"SET gtid_next = '{ELSEWHERE}:{number}'")
            session.add_items([number])
        session.execute("SET gtid_next = 'AUTOMATIC'")

    db.create_items(rows=0)
    pipeline.catch_up()
    replica.catch_up()
    write(db, [1, 2, 3, 4, 7])
    assert pipeline.catch_up().applied == 5

    with replica.session() as promoted:
        write(promoted, range(1, 10))
        link.redirect(replica.server.port)
        assert pipeline.catch_up().applied == 4
        assert_delivered_once(promoted, pipeline)


def test_a_replica_that_lacks_our_place_ends_a_run_with_an_end(server, db, pipeline, link, replica):
    db.create_items()
    replica.catch_up()
    db.add_items([4])
    pipeline.source["connect.max-retries"] = 1
    pipeline.settings["schema.change.backfill"] = False
    pipeline.catch_up()
    link.redirect(replica.server.port)
    pipeline.attempt().failed(1, "lacks transactions")

    db.add_items([5])
    replica.catch_up()
    with replica.session() as promoted:
        promoted.execute("FLUSH BINARY LOGS")
        promoted.purge_binlogs()
    pipeline.attempt().failed(1, "purged", "inlet resnapshot")

    link.redirect(server.port)
    assert pipeline.catch_up().applied == 1
    assert_delivered_once(db, pipeline)


@pytest.mark.mysql_only
@pytest.mark.own_server("--gtid-mode=OFF")
def test_a_file_position_is_never_used_on_another_server(server, db, pipeline, link, shared_server):
    other = shared_server(server.version)
    db.create_items()
    run = pipeline.follow()
    pipeline.wait_in_sync()
    link.redirect(other.port)
    run.wait().failed(1, "another server", "GTID")
    pipeline.attempt().failed(1, "another server")

    link.redirect(server.port)
    db.add_items([4])
    assert pipeline.catch_up().applied == 1
    pipeline.assert_in_sync()
