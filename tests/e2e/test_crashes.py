"""After a kill at any moment, the next run ends with the lake equal to the source."""

import random
import time

import pytest

from support.values import assert_same_rows, replay
from support.workload import Workload, writing

TABLES = ("items", "parts")
COMMIT_POINTS = ["after-flush", "after-checkpoint-stored", "before-snapshot", "after-snapshot"]


@pytest.fixture
def workloads(db, pipeline):
    """Two tables, so that a crash can fall between their commits."""
    pipeline.keep_changelog()
    pipeline.set_table_options(
        {"num-sorted-run.compaction-trigger": 2, "dynamic-bucket.target-row-num": 100}
    )
    return [Workload.on_new_table(db, name, keys=300, seed=n) for n, name in enumerate(TABLES)]


@pytest.mark.parametrize("point", [*COMMIT_POINTS, "after-schema", "after-schema:2"])
def test_a_crash_in_the_first_checkpoint(pipeline, workloads, point):
    pipeline.crash(point)
    pipeline.assert_exactly_once(workloads)


@pytest.mark.parametrize("point", [*COMMIT_POINTS, "before-compaction-commit"])
def test_crashes_while_following(pipeline, workloads, point):
    pipeline.catch_up()
    with writing(*workloads):
        # The second run dies at its first chance, which for some points is during recovery.
        for passes in (3, 1):
            pipeline.crash(f"{point}:{passes}")
    pipeline.assert_exactly_once(workloads)


@pytest.mark.quick
def test_crashes_during_expiry(db, pipeline, workloads):
    pipeline.set_table_options({"snapshot.num-retained.min": 1, "snapshot.num-retained.max": 2})
    pipeline.catch_up()
    with writing(*workloads):
        for passes in (3, 1):
            pipeline.crash(f"during-expiry:{passes}")
    for workload in workloads:
        workload.write(5)
    pipeline.catch_up()

    for name in TABLES:
        pipeline.table(name).assert_every_reader_sees(db.rows(name))
        assert len(pipeline.table(name).snapshot_ids()) <= 2


def test_recovery_finds_its_commit_behind_another_writers(pipeline, workloads):
    pipeline.catch_up()
    for workload in workloads:
        workload.write(10)
    pipeline.crash("after-snapshot")
    for name in TABLES:
        pipeline.table(name).java("compact")
    pipeline.assert_exactly_once(workloads)


@pytest.mark.both_servers
@pytest.mark.full_matrix
def test_kills_at_random_moments_while_following(pipeline, workloads):
    moments = random.Random(1)
    pipeline.catch_up()
    pipeline.settings["execution.checkpointing.interval"] = "20ms"
    with writing(*workloads):
        for _ in range(8):
            run = pipeline.start()
            run.wait_for_checkpoints(moments.randrange(3))
            # Not a wait for anything: it picks the moment.
            time.sleep(moments.uniform(0, 0.2))
            run.kill()
    pipeline.assert_exactly_once(workloads)


def test_kills_at_random_moments_from_the_very_start(db, pipeline, workloads):
    moments = random.Random(2)
    pipeline.set_chunk_size(5)
    pipeline.settings["execution.checkpointing.interval"] = "20ms"
    with writing(*workloads):
        for attempt in range(10):
            run = pipeline.start()
            time.sleep(moments.uniform(0, 0.08 * attempt))
            run.kill()
    pipeline.catch_up()

    pipeline.assert_in_sync(*TABLES)
    for name in TABLES:
        assert_same_rows(replay(pipeline.table(name).changelog(), ["id"]), db.rows(name))
