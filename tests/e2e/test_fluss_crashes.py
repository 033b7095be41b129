"""Whether Inlet or a tablet server dies, Fluss ends equal to the source."""

import random
import time
from contextlib import closing

from support.inlet import FOLLOWING
from support.link import Link
from support.values import assert_same_rows, by_key
from support.workload import Workload, writing

# So few that a replay meets keys which were since changed or deleted.
HOT_KEYS = 300


def kill_at_random_moments(pipeline, times, seed):
    moments = random.Random(seed)
    for _ in range(times):
        run = pipeline.start()
        run.wait_for_checkpoints(moments.randint(1, 2))
        # Not a wait for anything: it picks the moment.
        time.sleep(moments.uniform(0, 0.3))
        run.kill()


def test_changing_tables_survive_kills_and_a_tablet_servers_restart(db, fluss, to_fluss):
    sizes = {"items": 40_000, "parts": HOT_KEYS}
    workloads = [Workload.on_new_table(db, name, keys, seed=keys) for name, keys in sizes.items()]
    to_fluss.sink["bucket.num"] = ";".join(f"{db.name}.{name}:4" for name in sizes)
    to_fluss.set_chunk_size(200)

    with closing(Link(db.server.port)) as link:
        to_fluss.source["port"] = link.port
        with writing(*workloads):
            link.bytes_per_second = 100_000
            for _ in range(2):
                run = to_fluss.start()
                run.wait_for_checkpoints()
                run.kill()
                assert FOLLOWING not in run.log
            link.bytes_per_second = None

            run = to_fluss.follow()
            with fluss.without_tablet_server(1):
                pass
            run.wait_for_checkpoints(2)
            run.kill()
            kill_at_random_moments(to_fluss, 3, seed=1)
        to_fluss.catch_up()

    for name, keys in sizes.items():
        table, rows = to_fluss.fluss_table(name), db.rows(name)
        assert_same_rows(table.rows(), rows, "a scan")
        assert_same_rows(table.look_up([{"id": key} for key in range(keys)]), rows, "lookups")


def test_writes_follow_the_leaders_without_a_gap_a_double_or_a_swap(db, fluss, to_fluss, projects):
    workloads = [Workload.on_new_table(db, name, HOT_KEYS) for name in ("items", "events")]
    to_fluss.make_log_table(projects, "events", {"converter-after-transform": "IGNORE_DELETE"})
    to_fluss.sink["bucket.key"] = f"{db.name}.events:id"
    to_fluss.sink["bucket.num"] = f"{db.name}.items:4;{db.name}.events:4"
    to_fluss.sink["properties.table.replication.factor"] = 2
    # Many small batches, so that several are under way at the kill.
    to_fluss.sink["properties.client.writer.batch-size"] = "200"
    run = to_fluss.follow()
    with writing(*workloads):
        run.wait_for_checkpoints(2)
        with fluss.without_tablet_server(0, kill=True):
            run.wait_for_checkpoints(3)
    run.stop()
    to_fluss.catch_up()

    to_fluss.assert_in_sync()
    appended = [("+I", row) for kind, row in workloads[1].history if kind in ("+I", "+U")]
    logged = [("+I", row) for row in to_fluss.fluss_table("events").rows()]
    assert by_key(logged, ["id"]) == by_key(appended, ["id"])


def test_one_read_feeds_paimon_and_fluss_through_kills(db, to_fluss):
    workload = Workload.on_new_table(db, "items", HOT_KEYS)
    to_fluss.paimon_sink["table.properties.changelog-producer"] = "input"
    to_fluss.document["sink"] = [to_fluss.paimon_sink, to_fluss.sink]
    to_fluss.catch_up()
    with writing(workload):
        kill_at_random_moments(to_fluss, 4, seed=2)
    to_fluss.catch_up()

    to_fluss.assert_in_sync()
    to_fluss.table().assert_holds(db.rows("items"))
    workload.assert_delivered(to_fluss.table().changelog())
