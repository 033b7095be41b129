"""A server or a warehouse that can't be used gives one message with the fix, and harms nothing."""

import socket

import pytest

from support.mysql import GRANTS, HOST, PASSWORD


@pytest.fixture(autouse=True)
def items(db):
    db.create_items()


@pytest.mark.all_servers
def test_a_wrong_password(pipeline):
    pipeline.source["password"] = "not-the-secret"
    result = pipeline.attempt().failed(1, "cdc", "password")
    assert "not-the-secret" not in result.stderr

    pipeline.source["password"] = PASSWORD
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize(
    ("missing", "instead"),
    [
        ("REPLICATION SLAVE", "USAGE"),
        ("REPLICATION CLIENT", "USAGE"),
        # Some grant must remain for the table to be visible at all.
        ("SELECT", "INSERT"),
        ("SELECT", "SELECT (id, name)"),
    ],
)
def test_a_missing_grant(db, pipeline, missing, instead):
    user = pipeline.source["username"] = f"{db.name}_reader"
    others = ", ".join(grant for grant in GRANTS.split(", ") if grant != missing)
    db.execute(
        f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'",
        f"GRANT {others} ON *.* TO {user}",
        f"GRANT {instead} ON items TO {user}",
    )
    pipeline.attempt().failed(1, missing, "GRANT")

    db.execute(f"GRANT {missing} ON *.* TO {user}")
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.parametrize("listens", [False, True], ids=["refused", "silent"])
def test_an_unreachable_server(pipeline, listens):
    with socket.socket() as ours:
        ours.bind((HOST, 0))
        if listens:
            ours.listen()
        port = ours.getsockname()[1]
        pipeline.source.update({"port": port, "connect.timeout": "500ms", "connect.max-retries": 1})
        pipeline.attempt().failed(1, f"{HOST}:{port}")
    assert pipeline.lake_tables() == set()


@pytest.mark.own_server("--skip-log-bin")
def test_a_binlog_that_is_off(pipeline):
    pipeline.attempt().failed(1, "log", "bin")
    assert pipeline.lake_tables() == set()


@pytest.mark.parametrize(
    ("variable", "value", "wanted"),
    [
        ("binlog_format", "STATEMENT", "ROW"),
        ("binlog_format", "MIXED", "ROW"),
        ("binlog_row_image", "MINIMAL", "FULL"),
        ("binlog_row_image", "NOBLOB", "FULL"),
    ],
)
def test_a_binlog_without_whole_rows(db, pipeline, variable, value, wanted):
    with db.setting(variable, value, "GLOBAL"):
        pipeline.attempt().failed(1, variable, wanted)
    assert pipeline.lake_tables() == set()


@pytest.mark.all_servers
@pytest.mark.full_matrix
def test_a_purged_binlog_with_backfills_declined(db, pipeline):
    pipeline.settings["schema.change.backfill"] = False
    pipeline.catch_up()
    before = db.rows("items")
    db.add_items([4])
    db.execute("FLUSH BINARY LOGS")
    db.purge_binlogs()
    db.add_items([5])

    pipeline.check().one("warning", "purged")
    pipeline.attempt().failed(1, "purged", "inlet resnapshot")
    pipeline.table().assert_holds(before)


def test_an_unwritable_warehouse(pipeline):
    # Permissions wouldn't stop root, but a file in the way does.
    pipeline.warehouse.write_text("")
    pipeline.attempt().failed(1, str(pipeline.warehouse))

    pipeline.warehouse.unlink()
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_table_that_becomes_unwritable_loses_nothing(db, pipeline):
    pipeline.catch_up()
    before = db.rows("items")
    db.add_items([4])
    manifests = pipeline.table().path / "manifest"
    aside = manifests.rename(manifests.with_name("aside"))
    manifests.write_text("")

    pipeline.attempt().failed(1, "manifest")

    manifests.unlink()
    aside.rename(manifests)
    pipeline.table().assert_holds(before)
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_an_existing_table_with_another_key(pipeline):
    types = {"id": "INT", "name": "VARCHAR(200)", "stock": "INT"}
    pipeline.table().create_in_java(types, ["stock"], {"bucket": 1})
    pipeline.attempt().failed(1, "items", "key")
    assert pipeline.table().snapshot_ids() == []
