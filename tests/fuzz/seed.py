"""Fills a folder with first inputs for the fuzzers: small binlogs and DDL from real servers."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from support import tools
from support.database import Database
from support.mysql import GTID_FLAGS, MySqlServer
from support.random_ddl import RandomDdl

MAGIC_LENGTH = 4
DOCUMENT = """'{"a": [1, 2.5, "some longer text", {"b c": null}], "z": 70000}'"""
VALUES = {
    "MEDIUMINT UNSIGNED": "9000000",
    "DECIMAL(30,7)": "-1234567890.1234567",
    "DECIMAL(65,30)": "0.5",
    "FLOAT(7,2)": "1.25",
    "BIT(12)": "5",
    "YEAR": "2024",
    "DATE": "'2024-02-29'",
    "TIME(2)": "'10:00:00.25'",
    "DATETIME(6)": "'0044-03-15 01:02:03.456789'",
    "TIMESTAMP(3) NULL": "'2024-01-01 08:00:00.5'",
    "BINARY(3)": "x'07'",
    "VARCHAR(300) CHARSET utf16": "'text'",
    "TEXT CHARSET latin1": "x'e9'",
    "ENUM('a','b')": "'b'",
    "SET('x','y')": "'x,y'",
    "JSON": DOCUMENT,
    "GEOMETRY": "ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 2), POLYGON((0 0,1 0,1 1,0 0)))')",
}
MARIADB_VALUES = {"INET6": "'::1'", "UUID": "UUID()", "TEXT COMPRESSED": "REPEAT('ab', 200)"}
CHANGE = "UPDATE t SET id = id + 1"


def scenarios(is_mariadb: bool) -> Iterator[list[str]]:
    """Each is a binlog file of its own."""

    def table(kind: str, value: str) -> list[str]:
        create = f"CREATE TABLE t (id INT PRIMARY KEY, v {kind})"
        return [create, f"INSERT INTO t VALUES (1, {value})"]

    for kind, value in (VALUES | MARIADB_VALUES if is_mariadb else VALUES).items():
        yield [*table(kind, value), CHANGE, "DELETE FROM t"]
    documents = table("JSON", DOCUMENT)
    yield [*documents, "XA START 'x'", CHANGE, "XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"]
    yield [*documents, "BEGIN", CHANGE, "SAVEPOINT s", CHANGE, "COMMIT", "ALTER TABLE t ADD n INT"]
    if is_mariadb:
        yield ["SET GLOBAL log_bin_compress = ON, log_bin_compress_min_len = 10", *documents]
        return
    changes = "JSON_REMOVE(JSON_SET(v, '$.a[last].\"b c\"', 1), '$.z')"
    yield [*documents, "SET binlog_row_value_options = PARTIAL_JSON", f"UPDATE t SET v = {changes}"]
    yield ["SET gtid_next = 'AUTOMATIC:tag'", *documents]
    yield ["SET binlog_transaction_compression = ON", *documents, CHANGE]


def record(server: MySqlServer, corpus: Path) -> None:
    with closing(Database(server, "db")) as db:
        for number, statements in enumerate(scenarios(server.is_mariadb)):
            metadata = "FULL" if number % 2 else "MINIMAL"
            db.execute(f"SET GLOBAL binlog_row_metadata = {metadata}", "FLUSH BINARY LOGS")
            db.execute(*statements, "DROP TABLE t")
            logged = (server.data_dir / db.position()[0]).read_bytes()[MAGIC_LENGTH:]
            (corpus / "binlog" / f"{server.version}-{number}").write_bytes(logged)
        for seed in range(10):
            with closing(RandomDdl(db, seed)) as ddl:
                ddl.run(30)
                (corpus / "ddl" / f"{server.version}-{seed}").write_text(";".join(ddl.history))


def main(corpus: Path) -> None:
    for target in ("binlog", "ddl"):
        (corpus / target).mkdir(parents=True)
    for version in ("8.4", tools.MARIADB):
        flags = [*GTID_FLAGS, "--binlog-checksum=NONE"]
        with (
            tempfile.TemporaryDirectory() as folder,
            MySqlServer(version, Path(folder), flags) as server,
        ):
            record(server, corpus)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
