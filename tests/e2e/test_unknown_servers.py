"""Proxies, cloud editions and future versions, each played by a real server in disguise."""

import re
from contextlib import ExitStack, closing

import pytest

from support.disguise import Disguise, greeting_as, status_variables, without_rows_that_have
from support.outcomes import assert_settled

ROW_ID = "__#alibaba_rds_row_id#__"


@pytest.fixture
def disguise(server, pipeline):
    with ExitStack() as stack:

        def put_on(rewrite):
            proxy = stack.enter_context(closing(Disguise(server.port, rewrite)))
            pipeline.source.update({"port": proxy.port, "jdbc.properties.sslMode": "DISABLED"})
            return proxy

        yield put_on


@pytest.mark.all_servers
@pytest.mark.parametrize("version", ["5.5.30", "5.6.29-mycat-1.6"])
def test_the_version_in_a_proxys_greeting_does_not_count(db, pipeline, disguise, version):
    proxy = disguise(greeting_as(version))
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items ADD colour INT", "UPDATE items SET colour = id")

    assert pipeline.catch_up().applied == 3
    pipeline.assert_in_sync()
    assert proxy.changes


def test_a_server_that_is_too_old_behind_its_proxy_is_refused(db, pipeline, disguise):
    db.create_items()
    [(version,)] = db.query("SELECT VERSION()")
    old = "5.6.5".ljust(len(version), "x")
    disguise(lambda packet: packet.replace(version.encode(), old.encode()))
    pipeline.attempt().failed(1, "5.6.5", "5.7")


def unknown_variable(status):
    """It takes the place of the catalog's name, which comes before the character sets."""
    return status.replace(b"\x06\x03std", b"\xc8\x03std")


def unknown_collations(status):
    """For the client, the connection and the server. MariaDB may have variable 131 before them."""
    before = rb"(?s)(\x03std(?:\x83\x05.{20})?\x04).{6}"
    return re.sub(before, lambda found: found[1] + b"\xfe\x0f" * 3, status)


@pytest.mark.all_servers
@pytest.mark.parametrize("change", [unknown_variable, unknown_collations])
def test_a_status_variable_or_collation_that_is_unknown_stops_nothing(
    db, pipeline, disguise, change
):
    proxy = disguise(status_variables(change))
    db.create_items()
    pipeline.catch_up()
    db.execute(
        f"CREATE DATABASE {db.name}_other",
        f"CREATE TABLE {db.name}_other.`用户` (id INT PRIMARY KEY COMMENT '主键') CHARSET utf8mb4",
        "SET NAMES gbk",
        f"ALTER TABLE {db.name}_other.`用户` ADD `名字` INT COMMENT '乣乗'".encode("gbk"),
        "SET NAMES utf8mb4",
        "ALTER TABLE items ADD `颜色` ENUM('红', '绿') COMMENT 'é'",
        "UPDATE items SET `颜色` = '绿'",
    )
    pipeline.catch_up()
    pipeline.assert_in_sync()
    assert proxy.changes


@pytest.mark.parametrize("made", ["before the run", "during the run"])
def test_the_row_id_that_alibaba_rds_hides_is_left_out(db, pipeline, disguise, made):
    """It's the last column of a table without a key, and only the logged rows have it."""
    proxy = disguise(without_rows_that_have(ROW_ID))
    # RDS has such a variable.
    proxy.aliases[b"show_ipk_info"] = b"log_bin_index"
    db.create_items()
    if made == "during the run":
        pipeline.catch_up()
    db.execute("CREATE TABLE links (a INT, b VARCHAR(9))")
    with db.setting("sql_log_bin", 0):
        db.execute(f"ALTER TABLE links ADD `{ROW_ID}` BIGINT AUTO_INCREMENT, ADD KEY (`{ROW_ID}`)")
    db.execute("INSERT INTO links (a, b) VALUES (1, 'x')")
    pipeline.catch_up()
    db.execute(
        "INSERT INTO links (a, b) VALUES (2, 'y'), (2, 'y')",
        "ALTER TABLE links ADD c BIGINT AFTER b",
        "INSERT INTO links (a, b, c) VALUES (3, 'z', 30)",
    )
    pipeline.catch_up()

    rows = db.query("SELECT a, b, c FROM links")
    pipeline.table("links").assert_holds([dict(zip("abc", row, strict=True)) for row in rows])
    assert_settled(pipeline)
