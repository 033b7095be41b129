"""Accounts of both password plugins."""

import pytest

from support.mysql import GRANTS

# One is longer than the scramble that it's mixed with, and one is just as long.
PASSWORDS = ["", "x" * 20, "pässword 山 with 'quotes' " * 3]


def assert_each_password_works(db, pipeline, plugin):
    db.create_items()
    user = pipeline.source["username"] = f"{db.name}_读者"
    db.execute(f"CREATE USER {user}", f"GRANT {GRANTS} ON *.* TO {user}")
    how = "BY" if db.server.is_mariadb else f"WITH {plugin} BY"
    for number, password in enumerate(PASSWORDS, 4):
        # This also empties the server's cache, so that the first login is a full one.
        db.query(f"ALTER USER {user} IDENTIFIED {how} %s", password)
        db.add_items([number])
        pipeline.source["password"] = f"{password}!"
        pipeline.attempt().failed(1, "password")
        pipeline.source["password"] = password
        pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.servers("8.0", "8.4", "9")
def test_caching_sha2_password(db, pipeline):
    assert_each_password_works(db, pipeline, "caching_sha2_password")


@pytest.mark.only_on("8.4", "8.0", "9")
def test_caching_sha2_password_over_tls(db, pipeline):
    pipeline.source["jdbc.properties.sslMode"] = "REQUIRED"
    assert_each_password_works(db, pipeline, "caching_sha2_password")


@pytest.mark.servers("5.7", "8.0", "mariadb")
def test_mysql_native_password(db, pipeline):
    assert_each_password_works(db, pipeline, "mysql_native_password")


@pytest.mark.only_on("8.4")
@pytest.mark.own_server(
    "--mysql-native-password=ON", "--authentication-policy=*:mysql_native_password"
)
def test_a_server_that_offers_the_older_plugin_first(db, pipeline):
    assert_each_password_works(db, pipeline, "caching_sha2_password")


@pytest.mark.only_on("8.4", "8.0")
def test_another_plugin_is_named(db, pipeline):
    db.create_items()
    user = pipeline.source["username"] = f"{db.name}_reader"
    db.query(f"CREATE USER {user} IDENTIFIED WITH sha256_password BY %s", "change-me")
    pipeline.attempt().failed(1, "sha256_password", "caching_sha2_password")
