"""What only some servers, or some of their settings, put into the binlog."""

import struct

import pymysql
import pytest

from support import certificates
from support.outcomes import assert_settled
from support.row_metadata import LEVELS, row_metadata
from support.shown import assert_as_shown


def fail(db, statement, code):
    with pytest.raises(pymysql.MySQLError) as failure:
        db.execute(statement)
    assert failure.value.args[0] == code


@pytest.mark.servers("mariadb", "mariadb-11.8")
@pytest.mark.parametrize("two_phase", [False, True])
def test_an_alter_that_names_a_character_set_counts_once(db, pipeline, two_phase):
    """Since 11.2, its default collations are logged before the other status variables."""
    db.create_items()
    pipeline.catch_up()
    with db.setting("binlog_alter_two_phase", two_phase):
        db.execute("ALTER TABLE items ADD `颜色` ENUM('红', '绿') CHARSET utf8mb4 COMMENT '颜色'")
        db.execute("UPDATE items SET `颜色` = '绿'")
        fail(db, "ALTER TABLE items ADD word CHAR(1) CHARSET utf8mb4 DEFAULT '词' UNIQUE", 1062)
    db.execute("UPDATE items SET stock = 0")

    assert pipeline.catch_up().copied == 0
    pipeline.assert_in_sync()


@pytest.mark.servers("9", "mariadb-11.8")
@pytest.mark.parametrize("level", LEVELS)
def test_vectors_arrive_as_bytes(db, pipeline, level):
    # From 64 numbers on, MariaDB logs the length in two bytes.
    columns = "id INT PRIMARY KEY, short VECTOR(2) NOT NULL, wide VECTOR(70)"
    index = ", VECTOR INDEX (short) M = 8 DISTANCE = cosine" if db.server.is_mariadb else ""
    short, wide = (f"x'{struct.pack(f'<{n}f', *range(n)).hex()}'" for n in (2, 70))
    db.execute(f"CREATE TABLE copied ({columns}{index})")
    db.execute(f"INSERT INTO copied VALUES (1, {short}, {wide})")
    pipeline.catch_up()
    with row_metadata(db, level):
        db.execute(f"CREATE TABLE created ({columns}{index})")
        for table in ("copied", "created"):
            db.execute(
                f"INSERT INTO {table} VALUES (2, {short}, NULL), (3, {short}, {wide})",
                f"ALTER TABLE {table} ADD added VECTOR(2)",
                f"UPDATE {table} SET added = short WHERE id = 3",
            )

    assert pipeline.catch_up().copied == 0
    for table in ("copied", "created"):
        assert pipeline.table(table).types()["wide"] == "BYTES"
        assert_as_shown(db, table, pipeline.table(table).rows())


@pytest.mark.servers("mariadb", "mariadb-11.8")
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])
def test_generated_columns_follow_updates_and_deletes(db, pipeline, key):
    generated = "twice INT AS (n * 2) VIRTUAL, thrice INT AS (n * 3) STORED"
    db.execute(f"CREATE TABLE items (id INT {key}, n INT, {generated})")
    pipeline.catch_up()
    db.execute(
        "INSERT INTO items (id, n) VALUES (1, 1), (2, 2), (3, 3)",
        "UPDATE items SET n = 7, id = 4 WHERE id = 1",
        "DELETE FROM items WHERE id = 2",
    )
    pipeline.catch_up()
    pipeline.assert_in_sync()
    assert_settled(pipeline)


@pytest.fixture
def protected(db, pipeline):
    """A foreign key protects `parent`, and nothing protects `first` and `last`."""
    for table in ("first", "parent", "last"):
        db.create_items(table)
    db.execute(
        "CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id))",
        "INSERT INTO child VALUES (1)",
    )
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()


def assert_has_the_sources_tables(db, pipeline):
    pipeline.catch_up()
    tables = {name for (name,) in db.query("SHOW TABLES")}
    assert pipeline.lake_tables() == tables
    pipeline.assert_in_sync(*tables)


@pytest.mark.short_form
@pytest.mark.all_servers
@pytest.mark.parametrize(
    "statement",
    ["DROP TABLE first, parent, last", "DROP TABLE IF EXISTS parent, missing, last"],
)
def test_a_table_that_a_failed_drop_has_left_stays(db, pipeline, protected, statement):
    """MySQL 5.7 drops the others, and logs the whole statement with its error."""
    with pytest.raises(pymysql.MySQLError, match="foreign key"):
        db.execute(statement)
    assert_has_the_sources_tables(db, pipeline)
    db.add_items([4], "parent")
    assert_has_the_sources_tables(db, pipeline)


@pytest.mark.only_on("5.7")
@pytest.mark.parametrize(
    "later",
    [
        ["UPDATE parent SET stock = 0", "RENAME TABLE parent TO elder"],
        ["UPDATE parent SET stock = 0", "DROP TABLE child, parent"],
        ["CREATE TABLE first (id INT PRIMARY KEY)", "INSERT INTO first VALUES (9)"],
    ],
    ids=["renamed", "dropped", "made again"],
)
def test_a_failed_drop_is_read_when_the_catalog_has_moved_on(db, pipeline, protected, later):
    fail(db, "DROP TABLE first, parent", 1217)
    db.execute(*later)
    pipeline.catch_up()

    tables = {name for (name,) in db.query("SHOW TABLES")}
    pipeline.assert_in_sync(*tables)
    assert pipeline.lake_tables() - {"parent"} == tables - {"parent"}
    if "child" not in tables:
        assert "parent" not in pipeline.lake_tables()


@pytest.mark.only_on("5.7")
def test_a_drop_that_fails_for_a_missing_table_removes_the_others(db, pipeline, protected):
    fail(db, "DROP TABLE first, missing", 1051)
    assert_has_the_sources_tables(db, pipeline)


@pytest.mark.only_on("5.7")
def test_a_database_that_is_partly_dropped_keeps_its_other_tables(db, pipeline, protected):
    db.execute(
        f"CREATE DATABASE {db.name}_other",
        f"CREATE TABLE {db.name}_other.c (id INT, FOREIGN KEY (id) REFERENCES {db.name}.last (id))",
    )
    fail(db, f"DROP DATABASE {db.name}", 1217)
    db.reconnect()
    db.add_items([4], "last")
    assert_has_the_sources_tables(db, pipeline)


@pytest.mark.short_form
@pytest.mark.all_servers
def test_json_numbers_are_spelled_alike_by_the_copy_and_the_binlog(db, pipeline):
    """MySQL 5.7.20 prints the double 1.0 as 1, and later versions as 1.0."""
    numbers = "1.0 -0.0 0.0 100.0 1e2 1e14 1e15 1e16 123456789012345678.0 1.5e300 1e-7 1e-16 0.1"
    documents = [f"'{number}'" for number in numbers.split()]
    # That version also leaves the line breaks of base64 unescaped.
    documents += ["JSON_ARRAY(CAST(REPEAT('a', 99) AS BINARY))"] * (not db.server.is_mariadb)
    documents += [f"""'{{"a": [{", ".join(numbers.split())}]}}'""", "JSON_ARRAY(1.0, 1.50, 1e0)"]
    rows = ", ".join(f"({n}, {document})" for n, document in enumerate(documents))
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, j JSON)", f"INSERT items VALUES {rows}")
    pipeline.catch_up()
    db.execute("INSERT INTO items SELECT id + 100, j FROM items")
    pipeline.catch_up()
    pipeline.assert_in_sync()


@pytest.mark.only_on("5.7")
@pytest.mark.own_server
def test_a_server_whose_tls_is_too_old_is_read_without_unless_it_is_required(
    server, db, pipeline, tmp_path
):
    """MySQL 5.7 as packaged has a certificate, and up to 5.7.27 nothing newer than TLS 1.1."""
    identity = certificates.issue(tmp_path, "server", None)
    certificates.rewrite_key_as_pkcs1(identity)
    server.flags += [f"--ssl-cert={identity.certificate}", f"--ssl-key={identity.key}"]
    server.stop()
    server.start()
    db.reconnect()
    assert db.query("SELECT @@have_ssl, @@tls_version") == [("YES", "TLSv1,TLSv1.1")]
    db.create_items()
    pipeline.catch_up()
    pipeline.assert_in_sync()

    pipeline.source["jdbc.properties.sslMode"] = "REQUIRED"
    pipeline.attempt().failed(1, "TLS 1.2")


@pytest.mark.only_on("8.4", "8.0", "9")
def test_a_generated_key_that_the_catalog_hides_is_carried(db, pipeline):
    db.execute("SET sql_generate_invisible_primary_key = ON", "CREATE TABLE copied (n INT)")
    db.insert("copied", [(7,), (7,)])
    tables = ("copied", "created")
    # The test's own session still sees the key.
    with db.setting("show_gipk_in_create_table_and_information_schema", False, "GLOBAL"):
        pipeline.catch_up()
        db.execute("CREATE TABLE created (n INT)")
        for table in tables:
            db.insert(table, [(7,), (8,)])
            db.execute(f"DELETE FROM {table} LIMIT 1", f"UPDATE {table} SET n = n + 1")
        assert pipeline.catch_up().copied == 0
        assert_settled(pipeline)
    pipeline.assert_in_sync(*tables)


@pytest.mark.short_form
@pytest.mark.all_servers
def test_a_backslash_stays_one_in_ddl_that_the_server_writes(db, pipeline):
    """The server escapes it there, even when the statement's sql_mode says that nothing is."""
    columns = r"`e` enum('a\b','c\\d','end\') DEFAULT 'end\'," "\n" r"  `s` set('x\y','z')"
    tables = ["typed", "dumped", "selected", "alike"]
    db.create_items()
    pipeline.catch_up()
    with db.setting("sql_mode", "NO_BACKSLASH_ESCAPES"):
        db.execute(
            f"CREATE TABLE typed (id INT PRIMARY KEY, {columns})",
            # A user's statement that looks like one of the server's.
            f"CREATE TABLE `dumped` (\n  `id` int NOT NULL,\n  {columns},\n  PRIMARY KEY (`id`)\n)",
            "INSERT INTO typed VALUES (1, 1, 1), (2, 2, 3), (3, 3, 2)",
            "CREATE TABLE selected (PRIMARY KEY (id)) AS SELECT * FROM typed",
            "CREATE TEMPORARY TABLE scratch LIKE typed",
            "CREATE TABLE alike LIKE scratch",
        )
        if db.server.is_mysql_8:
            with db.setting("sql_generate_invisible_primary_key", True):
                db.execute(f"CREATE TABLE keyed (id INT, {columns})")
            tables.append("keyed")
    for table in tables:
        db.execute(f"INSERT INTO {table} SELECT id + 10, e, s FROM typed")
    pipeline.catch_up()
    pipeline.assert_in_sync(*tables)
