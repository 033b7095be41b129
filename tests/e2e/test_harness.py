"""The servers, readers and checks themselves. Java writes the tables, and Inlet takes no part."""

import pytest

from support import type_samples
from support.oracle import VERSIONS
from support.values import assert_same_rows, replay
from support.workload import Workload


@pytest.mark.parametrize("version", VERSIONS)
def test_every_type_reads_back_as_mysql_has_it(db, pipeline, version):
    type_samples.create(db)
    type_samples.insert(db)
    rows = db.rows("samples")
    table = pipeline.table("samples")
    table.create_in_java(type_samples.PAIMON_TYPES, ["id"], {"bucket": 1}, version=version)
    table.java("write", version, changes=[("+I", row) for row in rows])

    assert table.types() == type_samples.PAIMON_TYPES
    table.assert_java_sees(rows)
    table.assert_found_by_value(rows, version)
    assert_same_rows(table.pypaimon_rows(), rows)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("bucket", [3, -1])
def test_a_workloads_history_reads_back_as_its_changelog(db, pipeline, version, bucket):
    workload = Workload.on_new_table(db, "items", keys=60)
    table = pipeline.table()
    options = {"bucket": bucket, "dynamic-bucket.target-row-num": 20, "changelog-producer": "input"}
    table.create_in_java({"id": "INT", "version": "INT"}, ["id"], options, version=version)
    table.java("write", version, changes=workload.history)
    first_rows, written = db.rows("items"), len(workload.history)
    workload.write(50)
    table.java("write", version, changes=workload.history[written:])
    table.java("compact", version)

    workload.assert_delivered(table.changelog(version))
    assert_same_rows(replay(table.changelog(version), ["id"]), db.rows("items"))
    assert_same_rows(table.pypaimon_rows(), db.rows("items"))
    assert_same_rows(table.rows(snapshot=1), first_rows)
    table.assert_found_by_key(db.rows("items"))
    assert sorted(file["bucket"] for file in table.live_files()) == [0, 1, 2]


@pytest.mark.parametrize(
    "kinds_and_versions",
    [
        pytest.param([("+I", 1), ("+I", 1)], id="doubled insert"),
        pytest.param([("+I", 1), ("-U", 2), ("+U", 3)], id="lost update"),
        pytest.param([("+I", 1), ("-U", 1)], id="half an update"),
        pytest.param([("+U", 1)], id="update without an insert"),
        pytest.param([("-D", 1), ("+I", 1)], id="reordered"),
    ],
)
def test_replay_rejects_a_broken_changelog(kinds_and_versions):
    changes = [(kind, {"id": 1, "version": version}) for kind, version in kinds_and_versions]
    with pytest.raises(AssertionError):
        replay(changes, ["id"])


def test_a_doubled_row_is_a_difference():
    with pytest.raises(AssertionError, match="1 unexpected"):
        assert_same_rows([{"id": 1}, {"id": 1}], [{"id": 1}])


@pytest.mark.all_servers
@pytest.mark.full_matrix
@pytest.mark.short_form
def test_each_server_is_the_one_named_and_logs_rows(server, db):
    [(version, binlog_format)] = db.query("SELECT VERSION(), @@binlog_format")
    assert ("MariaDB" in version) == server.is_mariadb
    assert version.startswith(server.version.removeprefix("mariadb").lstrip("-"))
    assert binlog_format == "ROW"
    assert "REPLICATION SLAVE" in server.sql("SHOW GRANTS FOR cdc")

    before = db.position()
    db.create_items()
    assert db.position() != before
    assert len(db.rows("items")) == 3
    db.execute("FLUSH BINARY LOGS")
    db.purge_binlogs()
