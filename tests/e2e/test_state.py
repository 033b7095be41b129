"""State belongs to one pipeline and one process, and is never trusted when damaged."""

import re
import shutil

import pytest

from support.inlet import run_inlet
from support.resnapshot import resnapshot


@pytest.fixture(autouse=True)
def items(db):
    db.create_items()


def test_state_is_kept_beside_the_pipeline_file(pipeline):
    pipeline.catch_up()
    names = [path.name for path in pipeline.state.glob("record-*")]
    assert names
    assert all(re.fullmatch(r"record-\d{20}", name) for name in names)


def test_state_can_be_kept_elsewhere_and_moved(db, pipeline, tmp_path):
    pipeline.catch_up("--state", tmp_path / "here")
    (tmp_path / "here").rename(tmp_path / "there")
    db.add_items([4])

    result = pipeline.catch_up("--state", tmp_path / "there")

    assert (result.copied, result.applied) == (0, 1)
    assert not pipeline.state.exists()
    pipeline.assert_in_sync()


def test_a_second_process_is_refused_and_the_first_goes_on(db, pipeline):
    first = pipeline.follow()
    pipeline.attempt().failed(1, "another process")

    db.add_items([4])
    first.wait_until(lambda: len(pipeline.table().rows()) == 4, "the new row")
    first.stop()
    pipeline.assert_in_sync()


def test_the_state_of_another_pipeline_is_refused(db, pipeline):
    pipeline.settings["name"] = "orders to lake"
    pipeline.catch_up()
    before = db.rows("items")
    db.add_items([4])
    pipeline.settings["name"] = "intruder"

    pipeline.attempt().failed(1, "orders to lake", "intruder")
    pipeline.table().assert_holds(before)


@pytest.mark.parametrize("damage", ["flipped", "cut short", "emptied", "missing"])
def test_a_damaged_record_is_named_and_a_restored_one_resumes(db, pipeline, damage):
    pipeline.catch_up()
    before = db.rows("items")
    db.add_items([4])
    record = sorted(pipeline.state.glob("record-*"))[-2 if damage == "missing" else -1]
    intact = record.read_bytes()
    if damage == "missing":
        record.unlink()
    else:
        flipped = intact[:-1] + bytes([intact[-1] ^ 1])
        record.write_bytes({"flipped": flipped, "cut short": intact[:-1], "emptied": b""}[damage])

    pipeline.attempt().failed(1, record.name)
    pipeline.table().assert_holds(before)

    record.write_bytes(intact)
    assert pipeline.catch_up().applied == 1
    pipeline.assert_in_sync()


@pytest.mark.parametrize("lost", [1, 100])
def test_a_state_that_has_lost_its_last_records_is_no_older_state(pipeline, lost):
    pipeline.catch_up()
    records = sorted(pipeline.state.glob("record-*"))
    for record in records[-lost:]:
        record.unlink()
    pipeline.attempt().failed(1, records[-1].name, "missing")


def test_a_newer_releases_state_is_refused_untouched(pipeline):
    pipeline.catch_up()
    record = max(pipeline.state.glob("record-*"))
    whole = record.read_bytes()
    record.write_bytes(whole[:4] + b"\x63" + whole[5:])

    def files():
        return {path: path.read_bytes() for path in pipeline.state.rglob("*") if path.is_file()}

    before = files()
    pipeline.attempt().failed(1, record.name, "newer release")
    assert files() == before


def test_a_sink_table_that_vanished_is_not_refilled_with_only_new_rows(db, pipeline):
    pipeline.catch_up()
    shutil.rmtree(pipeline.table().path)
    db.add_items([4])

    pipeline.attempt().failed(1, "items")
    assert pipeline.table().snapshot_ids() == []

    resnapshot(pipeline).succeeded()
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize("on_error", ["fail", "pause"])
def test_a_sink_table_that_vanishes_during_a_run_is_noticed(db, pipeline, on_error):
    pipeline.settings["on-table-error"] = on_error
    run, address = pipeline.serve()
    db.add_items([4])
    pipeline.wait_in_sync()
    pipeline.table().path.rename(pipeline.file.with_name("removed"))
    db.add_items([5])

    name = f"{db.name}.items"
    if on_error == "pause":
        run.wait_for_log(f"{name} is paused")
        run_inlet("resume", name, "--copy", "--addr", address).succeeded()
        run.wait_for_log("is back in step")
        run.stop()
    else:
        run.wait().failed(1, name, "has been removed")
        run_inlet("resnapshot", name, "--state", pipeline.state).succeeded()
    pipeline.catch_up()
    pipeline.assert_in_sync()
