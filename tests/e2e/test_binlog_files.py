"""Replaying archived binlogs, with no server."""

import shutil
from contextlib import contextmanager

import pytest

from support import type_samples
from support.row_metadata import row_metadata
from support.workload import Workload


@pytest.fixture
def recording(server, db, pipeline):
    """Adds what a block writes to the pipeline, as one more file beside it."""
    for key in ("hostname", "port", "username", "password"):
        del pipeline.source[key]
    files = pipeline.source["binlog.files"] = []

    @contextmanager
    def record():
        if not files:
            db.execute("FLUSH BINARY LOGS")
            if server.version == "5.7":
                # Its row events don't give the columns' character sets.
                db.execute("ALTER DATABASE CHARACTER SET utf8mb4")
        name = db.position()[0]
        yield pipeline.file.with_name(name)
        db.execute("FLUSH BINARY LOGS")
        shutil.copy(server.data_dir / name, pipeline.file.parent)
        files.append(name)

    # MySQL's default. MariaDB's leaves out the columns' character sets.
    with row_metadata(db, "MINIMAL" if server.is_mariadb else "default"):
        yield record


@pytest.mark.all_servers
def test_files_are_replayed_once_and_more_may_be_added(db, pipeline, recording):
    pipeline.keep_changelog()
    with recording():
        workload = Workload.on_new_table(db, "items", keys=100)
    with recording():
        workload.write(30)
    pipeline.start().wait().succeeded()
    pipeline.assert_in_sync()
    assert pipeline.catch_up().applied == 0

    with recording():
        workload.write(30)
    pipeline.catch_up()
    workload.assert_delivered(pipeline.table().changelog())


def test_full_row_metadata_stands_in_for_create_table(db, pipeline, recording):
    type_samples.create(db)
    # The metadata doesn't tell a BOOL from a TINYINT.
    db.execute("ALTER TABLE samples MODIFY `bool` TINYINT")
    with row_metadata(db, "FULL"), recording():
        type_samples.insert(db)
    pipeline.catch_up()

    assert pipeline.table("samples").schema()["primaryKeys"] == ["id"]
    pipeline.assert_in_sync("samples")


def test_rows_of_a_table_without_a_schema_stop_the_run(db, pipeline, recording):
    db.create_items()
    with recording():
        db.add_items([4])
    pipeline.attempt().failed(1, "items", "binlog_row_metadata")
    assert pipeline.lake_tables() == set()


@pytest.mark.parametrize("damage", ["flipped", "cut short"])
def test_a_damaged_file_is_named_and_a_good_copy_resumes(db, pipeline, recording, damage):
    with recording() as file:
        db.create_items()
        before = db.rows("items")
        db.execute("INSERT INTO items VALUES (4, 'damage this', 0)")
    intact = file.read_bytes()
    place = intact.index(b"damage this")
    file.write_bytes(intact[:place] + (b"D" + intact[place + 1 :] if damage == "flipped" else b""))

    pipeline.attempt().failed(1, file.name)
    assert all(row in before for row in pipeline.table().rows())

    file.write_bytes(intact)
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_file_that_was_copied_while_still_open_is_refused(db, pipeline, recording):
    with recording() as file:
        db.create_items()
        early_end = db.position()[1]
        db.add_items([4])
    with recording():
        db.add_items([5])
    intact = file.read_bytes()
    file.write_bytes(intact[:early_end])
    pipeline.attempt().failed(1, file.name, "no closing event")

    file.write_bytes(intact)
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.all_servers
def test_files_may_be_compressed_and_lack_checksums(db, pipeline, recording):
    pipeline.keep_changelog()
    with db.setting("binlog_checksum", "NONE", "GLOBAL"), db.compressing(), recording():
        workload = Workload.on_new_table(db, "items", keys=100)
        workload.write(30)
    pipeline.catch_up()
    workload.assert_delivered(pipeline.table().changelog())


@pytest.mark.all_servers
def test_an_xa_transaction_is_decided_in_a_file_that_is_added_later(db, pipeline, recording, xa):
    with recording():
        db.create_items()
        xa.prepare("'kept'", "UPDATE items SET stock = 0 WHERE id = 1")
        xa.prepare("'undone'", "DELETE FROM items WHERE id = 2")
    with recording():
        db.add_items([4])
    pipeline.catch_up()
    pipeline.assert_in_sync()

    with recording():
        xa.commit("'kept'")
        xa.roll_back("'undone'")
    assert pipeline.catch_up().applied == 1
    pipeline.assert_in_sync()
