"""Stopping a pipeline, and taking it elsewhere with a savepoint."""

import json
import shutil

import pytest
import yaml

from support.inlet import run_inlet
from support.workload import Workload, writing


@pytest.fixture
def workload(db, pipeline):
    pipeline.keep_changelog()
    return Workload.on_new_table(db, "items", keys=200)


def test_a_stop_with_a_savepoint_loses_and_repeats_nothing(pipeline, workload, tmp_path):
    saved, moved = tmp_path / "saved", tmp_path / "moved"
    # The control API's thread is then the last to hold the plugin.
    pipeline.document["plugins"] = [{"name": "SOFT_DELETE"}]
    run, address = pipeline.serve()
    with writing(workload):
        run.wait_for_checkpoints(2)
        run_inlet("stop", "--addr", address, "--savepoint", saved).succeeded()
        run.wait().succeeded()
        shutil.rmtree(pipeline.state)
        assert pipeline.catch_up("-s", saved, "--state", moved).copied == 0
    again = pipeline.catch_up("-s", saved, "--state", moved)

    assert "goes on from its own" in again.stderr
    table = pipeline.table()
    workload.assert_delivered(table.changelog())
    assert len({snapshot["commitUser"] for snapshot in table.snapshots()}) == 2


@pytest.mark.all_servers
@pytest.mark.full_matrix
def test_another_reader_goes_on_from_the_printed_position(pipeline, workload, tmp_path):
    run, address = pipeline.serve()
    with writing(workload):
        run.wait_for_checkpoints(2)
        printed = run_inlet("stop", "--addr", address).succeeded().stdout
    run.wait().succeeded()
    assert run_inlet("stop", "--state", pipeline.state).succeeded().stdout == printed
    assert "Not for" not in printed

    pipeline.source.update(yaml.safe_load(printed))
    assert pipeline.catch_up("--state", tmp_path / "other").copied == 0
    workload.assert_delivered(pipeline.table().changelog())


def test_a_stop_during_the_copy_says_that_its_position_is_not_enough(db, pipeline):
    db.create_items(rows=500)
    pipeline.set_chunk_size(10)
    pipeline.cap_copy(20)
    run, address = pipeline.serve(until="copying")
    run.wait_for_checkpoints(1)
    assert "unfinished" in run_inlet("stop", "--addr", address).succeeded().stdout


def test_a_position_ahead_of_the_lake_has_a_caveat(pipeline, workload):
    def caveats():
        printed = run_inlet("stop", "--state", pipeline.state, "--format", "json").succeeded()
        (only,) = json.loads(printed.stdout)["shards"]
        assert (only["shard"], len(only["sources"])) == (None, 1)
        return only["caveats"]

    pipeline.catch_up()
    workload.write(10)
    pipeline.crash("after-checkpoint-stored")
    assert "committed" in caveats()[0]
    pipeline.catch_up()
    assert not caveats()


def test_a_compaction_with_an_earlier_number_hides_no_commit(db, pipeline, tmp_path):
    db.create_items()
    pipeline.catch_up()
    run_inlet("savepoint", tmp_path / "saved", "--state", pipeline.state).succeeded()
    db.add_items([4])
    pipeline.catch_up()
    table = pipeline.table()
    table.java("compact")
    first, *_, last = table.snapshots()
    # As if it had begun before the second commit.
    last.update({key: first[key] for key in ("commitUser", "commitIdentifier")})
    (table.path / f"snapshot/snapshot-{last['id']}").write_text(json.dumps(last))
    pipeline.attempt("-s", tmp_path / "saved", "--state", tmp_path / "new").failed(2, "too old")


def test_a_table_made_since_the_savepoint_makes_it_too_old(db, pipeline, tmp_path):
    db.create_items()
    pipeline.catch_up()
    run_inlet("savepoint", tmp_path / "saved", "--state", pipeline.state).succeeded()
    db.create_items("Later")
    pipeline.catch_up()
    words = ("-s", tmp_path / "saved", "--state", tmp_path / "new")
    pipeline.attempt(*words).failed(2, "Later has later changes")


def test_a_savepoint_older_than_the_lake_is_refused(db, pipeline, tmp_path):
    db.create_items()
    saved = tmp_path / "saved"
    run, address = pipeline.serve()
    run_inlet("savepoint", saved, "--addr", address).succeeded()
    run_inlet("savepoint", saved, "--addr", address).failed(2, "has a savepoint already")
    db.execute("UPDATE items SET stock = 1")
    pipeline.wait_in_sync()
    run.stop()
    pipeline.table().java("compact")

    pipeline.attempt("-s", saved).failed(2, "too old", "the state in")
    elsewhere = ("-s", saved, "--state", tmp_path / "elsewhere")
    pipeline.attempt(*elsewhere).failed(2, "too old", f"{db.name}.items has later changes")
    assert pipeline.catch_up(*elsewhere, "--allow-older-savepoint").applied == 3
    pipeline.assert_in_sync()


def test_a_second_restore_sees_the_first_ones_commits_but_not_a_compaction(db, pipeline, tmp_path):
    db.create_items()
    pipeline.catch_up()
    saved = tmp_path / "saved"
    run_inlet("savepoint", saved, "--state", pipeline.state).succeeded()
    pipeline.table().java("compact")
    db.add_items([4])
    pipeline.catch_up("-s", saved, "--state", tmp_path / "first")
    pipeline.attempt("-s", saved, "--state", tmp_path / "second").failed(2, "too old")


@pytest.mark.parametrize("point", ["after-checkpoint-stored", "after-snapshot"])
def test_a_crashed_pipelines_savepoint_has_its_unfinished_commit(
    pipeline, workload, tmp_path, point
):
    pipeline.catch_up()
    workload.write(10)
    pipeline.crash(point)
    run_inlet("savepoint", tmp_path / "saved", "--state", pipeline.state).succeeded()
    pipeline.catch_up("-s", tmp_path / "saved", "--state", tmp_path / "moved")
    workload.assert_delivered(pipeline.table().changelog())


def test_a_savepoint_moves_a_state_into_a_bucket(db, pipeline, bucket):
    db.create_items()
    pipeline.use_bucket(bucket, state=False)
    pipeline.catch_up()
    words = ("savepoint", bucket.url("saved"), "--state", pipeline.state)
    run_inlet(*words, env=bucket.environment()).succeeded()
    db.add_items([4])
    result = pipeline.catch_up("-s", bucket.url("saved"), "--state", bucket.url("state"))

    assert (result.copied, result.applied) == (0, 1)
    pipeline.assert_in_sync()


def test_a_wrong_savepoint_is_named_and_changes_nothing(db, pipeline, tmp_path):
    db.create_items()
    pipeline.catch_up()
    saved = tmp_path / "saved"
    pipeline.attempt("-s", saved).failed(2, "no savepoint")
    run_inlet("savepoint", saved, "--state", pipeline.state).succeeded()
    pipeline.attempt("-s", saved, "-D", "name=other").failed(1, "belongs to the pipeline `test`")
    pipeline.attempt("-s", saved / "savepoint").failed(2, "is a file")
    whole = (saved / "savepoint").read_bytes()
    (saved / "savepoint").write_bytes(whole[:-1])
    pipeline.attempt("-s", saved).failed(1, str(saved / "savepoint"), "damaged")
    (saved / "savepoint").write_bytes(whole[:4] + b"\x63" + whole[5:])
    pipeline.attempt("-s", saved).failed(1, "newer release")

    assert pipeline.catch_up().copied == 0


@pytest.mark.parametrize("on_error", ["fail", "pause"])
def test_a_state_that_was_left_behind_repeats_nothing(db, pipeline, workload, tmp_path, on_error):
    pipeline.settings["on-table-error"] = on_error
    pipeline.catch_up()
    saved, moved = tmp_path / "saved", ("--state", tmp_path / "moved")
    run_inlet("savepoint", saved, "--state", pipeline.state).succeeded()
    workload.write(10)
    pipeline.catch_up("-s", saved, *moved)
    run_inlet("table", "compact", f"{db.name}.items", "--pipeline", pipeline.file).succeeded()

    for _ in range(2):
        pipeline.attempt().failed(2, "left behind")
    workload.write(10)
    pipeline.catch_up(*moved)
    workload.assert_delivered(pipeline.table().changelog())


@pytest.mark.parametrize(
    "statements",
    [["TRUNCATE items"], ["DROP TABLE items", "CREATE TABLE items LIKE parts"]],
    ids=["truncate", "drop"],
)
def test_a_state_that_was_left_behind_removes_nothing(db, pipeline, tmp_path, statements):
    pipeline.settings["schema.change.behavior"] = "evolve"
    for name in ("items", "parts"):
        db.create_items(name)
    pipeline.catch_up()
    run_inlet("savepoint", tmp_path / "saved", "--state", pipeline.state).succeeded()
    db.execute(*statements)
    for name in ("items", "parts"):
        db.add_items([4], name)
    pipeline.catch_up("-s", tmp_path / "saved", "--state", tmp_path / "moved")

    pipeline.attempt().failed(2, "left behind")
    pipeline.assert_in_sync("items", "parts")


@pytest.mark.parametrize("has_savepoint", [True, False])
def test_the_ways_on_from_a_damaged_state(db, pipeline, tmp_path, has_savepoint):
    db.create_items()
    db.execute("CREATE TABLE log (line INT)", "INSERT INTO log VALUES (1)")
    pipeline.catch_up()
    run_inlet("savepoint", tmp_path / "saved", "--state", pipeline.state).succeeded()
    db.execute("INSERT INTO log VALUES (2)")
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id = 1")
    max(pipeline.state.glob("record-*")).write_bytes(b"")
    pipeline.attempt().failed(1, "A damaged state")

    new = ("--state", tmp_path / "new")
    if has_savepoint:
        pipeline.catch_up(*new, "-s", tmp_path / "saved", "--allow-older-savepoint")
        run_inlet("resnapshot", f"{db.name}.log", "--overwrite", *new).succeeded()
    pipeline.catch_up(*new)
    pipeline.assert_in_sync("items", "log")
