"""Several processes share one pipeline's sink tables."""

import pytest

from support.inlet import run_inlet
from support.tools import REPOSITORY
from support.workload import Workload, writing

TABLES = [f"t{number}" for number in range(8)]


@pytest.fixture
def workloads(db, pipeline):
    pipeline.keep_changelog()
    pipeline.source["server-id"] = "7100-7103"
    return [Workload.on_new_table(db, name, keys=30, seed=n) for n, name in enumerate(TABLES)]


def shard(number, count):
    return ("--shard", f"{number}/{count}")


def catch_up_all(pipeline, count, *flags):
    return [pipeline.catch_up(*shard(k, count), *flags) for k in range(1, count + 1)]


def assert_exactly_once(pipeline, workloads):
    for workload in workloads:
        workload.assert_delivered(pipeline.table(workload.table).changelog())


def test_each_table_has_one_writer_and_each_shard_its_own_server_id(db, pipeline, workloads):
    runs = [pipeline.serve(*shard(k, 2)) for k in (1, 2)]
    addresses = [word for _, address in runs for word in ("--addr", address)]
    with writing(*workloads):
        db.create_items("late")
        asked = run_inlet("resnapshot", f"{db.name}.t0", *addresses).succeeded()
        for run, _ in runs:
            run.wait_for_checkpoints(2)
    printed = run_inlet("stop", *addresses).succeeded().stdout
    assert sum(result.tables for result in catch_up_all(pipeline, 2)) == len(TABLES) + 1

    assert asked.stdout.count("\n") == 1
    assert "shard 1/2" in printed
    assert "shard 2/2" in printed
    assert not any("server_id" in run.log for run, _ in runs)
    assert_exactly_once(pipeline, workloads)
    pipeline.assert_in_sync("late")
    writers = [{s["commitUser"] for s in pipeline.table(name).snapshots()} for name in TABLES]
    assert {len(users) for users in writers} == {1}


@pytest.mark.both_servers
def test_changing_the_count_copies_nothing_again(db, pipeline, workloads, tmp_path):
    pipeline.catch_up()
    for step, count in enumerate((2, 3, 1)):
        saved = tmp_path / f"saved-{step}"
        run_inlet("savepoint", saved, "--state", pipeline.state).succeeded()
        # Under load, the shards end at different positions.
        with writing(*workloads):
            for number in range(1, count + 1):
                db.create_items(f"new_{count}_{number}")
                assert pipeline.catch_up(*shard(number, count), "-s", saved).copied == 0
    pipeline.catch_up()

    assert_exactly_once(pipeline, workloads)
    for name in pipeline.lake_tables() - set(TABLES):
        assert len(pipeline.table(name).changelog()) == 3
    assert len(pipeline.lake_tables()) == len(TABLES) + 6
    pipeline.attempt(*shard(1, 3)).failed(2, "left behind")


def test_shards_become_one_while_it_follows(pipeline, workloads, tmp_path):
    catch_up_all(pipeline, 3)
    with writing(*workloads):
        catch_up_all(pipeline, 3)
        run_inlet("savepoint", tmp_path / "saved", "--state", pipeline.state).succeeded()
        run = pipeline.start("-s", tmp_path / "saved")
        run.wait_for_log("are at one position")
        run.wait_for_checkpoints(1)
    run.stop()
    pipeline.catch_up()
    assert_exactly_once(pipeline, workloads)


def test_a_source_that_feeds_two_shards_and_its_helper_tables(db, pipeline):
    db.create_items()
    for name in TABLES:
        pipeline.add_route("items", name)
    catch_up_all(pipeline, 4)
    for suffix in ("gho", "ghc", "new", "old"):
        db.execute(f"CREATE TABLE _items_{suffix} LIKE items")
        db.add_items([1], f"_items_{suffix}")
    db.add_items([4])
    catch_up_all(pipeline, 4)

    assert pipeline.lake_tables() == set(TABLES)
    for name in TABLES:
        pipeline.table(name).assert_holds(db.rows("items"))


def test_what_would_give_a_table_two_writers_is_refused(db, pipeline, tmp_path):
    db.create_items()
    pipeline.source["server-id"] = "7100-7101"
    pipeline.attempt(*shard(1, 3), "--state", tmp_path / "other").failed(2, "7100-7102")
    assert "K from 1" in pipeline.attempt(*shard(0, 2)).stderr
    pipeline.catch_up(*shard(1, 2))
    pipeline.attempt().failed(2, "2 shards", "one process")

    saved = tmp_path / "saved"
    run_inlet("savepoint", saved, "--state", pipeline.state).failed(2, "2/2 is left out")
    run_inlet("status", "--state", pipeline.state).failed(1, "2/2 has no state")
    pipeline.catch_up(*shard(2, 2))
    run_inlet("savepoint", saved, "--state", pipeline.state).succeeded()
    (saved / "savepoint-2-of-2").unlink()
    pipeline.attempt("-s", saved).failed(2, "only the shards 1/2")


def test_a_refusal_of_one_new_shard_is_that_of_all(db, pipeline, workloads, tmp_path):
    pipeline.settings["on-table-error"] = "pause"
    pipeline.add_transform("t0", {"projection": r"\*, missing"})
    for number in (1, 2):
        pipeline.attempt(*shard(number, 2))
    pipeline.attempt(*shard(1, 3)).failed(2, "2 shards")
    taken = run_inlet("savepoint", tmp_path / "saved", "--state", pipeline.state).succeeded()
    assert "can't change the count of shards" in taken.stdout

    for number in range(1, 5):
        pipeline.attempt(*shard(number, 4), "-s", tmp_path / "saved").failed(2, "paused")
    assert not any("left behind" in pipeline.attempt(*shard(k, 2)).stderr for k in (1, 2))


def test_going_back_to_the_former_count_needs_a_new_savepoint(db, pipeline, tmp_path):
    db.create_items()
    catch_up_all(pipeline, 2)
    saved = ("-s", tmp_path / "saved")
    run_inlet("savepoint", tmp_path / "saved", "--state", pipeline.state).succeeded()
    db.add_items([4])
    pipeline.catch_up(*saved)

    for number in (1, 2):
        pipeline.attempt(*shard(number, 2), *saved).failed(2, "too old")
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_command_that_misses_a_shard_says_so_and_loses_no_swap(pipeline, workloads, tmp_path):
    pipeline.add_transform(r"\.*", {"converter-after-transform": "IGNORE_DELETE"})
    first, second = (("--addr", pipeline.serve(*shard(k, 2))[1]) for k in (1, 2))
    saved, again = tmp_path / "saved", tmp_path / "again"
    run_inlet("stop", *first, "--savepoint", saved).failed(2, "2/2 is left out")
    run_inlet("stop", *first, *first, *second, "--savepoint", saved).failed(2, "1/2 is given twice")

    swap = ("plugin", "swap", "IGNORE_DELETE", REPOSITORY / "plugins/dist/soft-delete.wasm")
    assert "1/2 is left out" in run_inlet(*swap, *second).succeeded().stderr
    stopped = run_inlet("stop", *first, *second, "--savepoint", saved).succeeded()
    assert "different versions" in stopped.stdout
    pipeline.attempt("-s", saved).failed(2, "different versions", "IGNORE_DELETE")

    run_inlet(*swap, "--state", pipeline.state).succeeded()
    run_inlet("savepoint", again, "--state", pipeline.state).succeeded()
    assert "swapped-in version" in pipeline.catch_up(*shard(1, 3), "-s", again).stderr
    pipeline.attempt(*shard(2, 3)).failed(2, "the -s that the other shards")
