"""Nothing that's done in a database that isn't captured may stop a run, or change its tables."""

from contextlib import closing

import pymysql
import pytest

from support import charsets
from support.database import Database
from support.random_ddl import RandomDdl
from support.seeds import seeds

pytestmark = pytest.mark.all_servers

EVERYWHERE = [
    "CREATE TABLE u (id INT PRIMARY KEY COMMENT '主键') DEFAULT CHARSET=utf8mb4",
    "CREATE TABLE items (id INT PRIMARY KEY, day DATE, took TIME(6), word CHAR(3) CHARSET ucs2)",
    "SET sql_mode = 'ALLOW_INVALID_DATES'",
    "INSERT INTO items VALUES (1, '2023-02-30', '-838:00:00', _ucs2 x'D83D')",
    "SET binlog_row_image = MINIMAL",
    "UPDATE items SET took = '01:00:00'",
    "SET binlog_format = STATEMENT",
    "CREATE TRIGGER `触发` AFTER INSERT ON items FOR EACH ROW INSERT INTO u VALUES (NEW.id)",
    "SET @n = 2, auto_increment_increment = 3, lc_time_names = zh_CN, time_zone = '+08:00'",
    "INSERT INTO items (id, day) VALUES (@n, NOW(6) + INTERVAL RAND() DAY)",
    "UPDATE items JOIN u USING (id) SET word = '山'",
    "CREATE TEMPORARY TABLE scratch (n INT)",
    "SET binlog_row_image = FULL",
    "CREATE TABLE plain (id INT PRIMARY KEY) ENGINE = MyISAM",
    "!INSERT INTO plain VALUES (1), (2), (1)",
    "DROP TEMPORARY TABLE scratch",
    "SET binlog_format = ROW",
    "CREATE TABLE parts (n INT) PARTITION BY LIST (n) (PARTITION p VALUES IN (1))",
    "ALTER TABLE parts TRUNCATE PARTITION p",
    "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES u (id) ON DELETE CASCADE)",
    "!DROP TABLE parts, u, missing",
    "TRUNCATE items",
    "RENAME TABLE items TO `旧`",
    "ALTER DATABASE CHARACTER SET swe7",
]
ON_MARIADB = [
    "CREATE SEQUENCE s",
    "SELECT NEXTVAL(s), SETVAL(s, 5000)",
    "CREATE TABLE items (id INT DEFAULT NEXTVAL(s), n INT) WITH SYSTEM VERSIONING",
    "INSERT INTO items (n) VALUES (1), (1)",
    "UPDATE items SET n = 2",
    "DELETE HISTORY FROM items",
    "CREATE TABLE r (n INT, a DATE, b DATE, PERIOD FOR p (a, b), UNIQUE (n, p WITHOUT OVERLAPS))",
    "SET binlog_alter_two_phase = ON",
    "ALTER TABLE u ADD word CHAR(3) CHARSET utf8mb4 COMMENT '词'",
    "!ALTER TABLE plain ADD word CHAR(3) CHARSET utf8mb4 DEFAULT '词' UNIQUE",
    "SET sql_mode = ORACLE",
    "CREATE PACKAGE pack AS PROCEDURE p; END",
    "CREATE PACKAGE BODY pack AS PROCEDURE p AS BEGIN DELETE FROM items; END; END",
]
ON_ONE = {
    "8.4": ["CREATE TABLE items (j JSON, KEY ((CAST(j->'$' AS UNSIGNED ARRAY))))"],
    "9": ["CREATE TABLE items (v VECTOR(1))", "INSERT INTO items VALUES (x'0000803F')"],
    "mariadb-11.8": [
        "CREATE TABLE near (v VECTOR(1) NOT NULL, VECTOR INDEX (v) M = 8 DISTANCE = cosine)",
        "INSERT INTO near VALUES (x'0000803F')",
    ],
}


@pytest.fixture
def other(db, pipeline):
    """A session in another database, once `items` is copied."""
    db.create_items()
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()
    with closing(Database(db.server, f"{db.name}_elsewhere")) as session:
        yield session


def assert_undisturbed(db, pipeline):
    db.add_items([4])
    result = pipeline.catch_up()
    assert (result.copied, result.applied) == (0, 1), result.stderr
    assert pipeline.lake_tables() == {"items"}
    pipeline.assert_in_sync()


@pytest.mark.short_form
@pytest.mark.full_matrix
def test_all_that_a_captured_table_could_not_take(db, pipeline, other):
    own = [*(ON_MARIADB if db.server.is_mariadb else []), *ON_ONE.get(db.server.version, [])]
    for statement in EVERYWHERE + own:
        if statement.startswith("!"):
            with pytest.raises(pymysql.MySQLError) as failure:
                other.execute(statement[1:])
            assert failure.value.args[0] != pymysql.constants.ER.PARSE_ERROR
        else:
            other.execute(statement)
    other.execute(f"DROP DATABASE {other.name}")
    assert_undisturbed(db, pipeline)


def test_a_functions_writes_in_statement_format(db, pipeline, other):
    """MariaDB doesn't log which databases they touch, so there the tables are copied again."""
    other.create_items()
    other.execute(
        "CREATE FUNCTION f() RETURNS INT DETERMINISTIC BEGIN DELETE FROM items; RETURN 1; END",
        "SET binlog_format = STATEMENT",
        "SELECT f()",
    )
    assert pipeline.catch_up().copied == (3 if db.server.is_mariadb else 0)
    assert_undisturbed(db, pipeline)


@pytest.mark.short_form
def test_ddl_from_clients_in_every_character_set(db, pipeline, other):
    for name in ["binary", *(n for n in charsets.names(db) if n not in charsets.NOT_FOR_CLIENTS)]:
        # The bytes in the comment are no text in most of them.
        ddl = f"CREATE TABLE t_{name} (n CHAR(1) /* ".encode() + b"\x81\xff\xe4 */ CHARSET utf8mb4)"
        other.execute(f"SET NAMES {name}", ddl)
    assert_undisturbed(db, pipeline)


@pytest.mark.parametrize("seed", seeds(1))
def test_random_ddl(db, pipeline, other, seed):
    with closing(RandomDdl(other, seed)) as ddl:
        ddl.run(100)
        print(*(f"{statement!r}" for statement in ddl.history), sep="\n")
    assert_undisturbed(db, pipeline)
