"""Rows reach Fluss, and Fluss's Java client finds them by scan and by key."""

from contextlib import nullcontext

import pytest
import yaml

from support import mysql, type_samples
from support.fluss import SAMPLE_TYPES, UNREADABLE_IN_LOGS
from support.fluss_cluster import PASSWORD, TABLET_HOSTS, USER

FLINK_CDC_FILE = r"""
source:
  type: mysql
  name: MySQL Source
  hostname: 127.0.0.1
  port: {port}
  username: {user}
  password: {password}
  tables: {db}.\.*
  server-id: 5401-5404

sink:
  type: fluss
  name: Fluss Sink
  bootstrap.servers: {bootstrap}
  bucket.key: {db}.lines:order_id;{db}.items:id
  bucket.num: {db}.lines:4;{db}.items:3
  properties.table.log.ttl: 3d
  properties.client.writer.batch-timeout: 10ms

pipeline:
  name: MySQL to Fluss Pipeline
  parallelism: 2
"""

NESTED = (
    "ARRAY[id, stock] AS numbers, ARRAY[name, 'x'] AS names, ARRAY[price] AS prices,"
    " ARRAY[seen] AS moments, MAP['stock', stock, 'id', id] AS counts,"
    " ROW(name, price, ARRAY[stock]) AS record, ARRAY[ROW(id, name)] AS records"
)

# Java's hash takes a byte above 127 as negative. Paimon's rows keep up to 7 bytes in place.
NUMBERS = [*range(-3, 3), *range(120, 140), 300, 1000, 70_000, 2**31 - 1, -(2**31)]
TEXTS = [
    f"{n}{tail}" for n in range(5) for tail in ("", "é", "山水", "123456", "1234567", "🙂" * 9)
]
KEYS = {
    "ints": ({"a": "INT"}, [(n,) for n in NUMBERS]),
    "longs": ({"a": "BIGINT"}, [(n,) for n in (*NUMBERS, 2**63 - 1, -(2**63))]),
    "texts": ({"a": "VARCHAR(20) COLLATE utf8mb4_bin"}, [(text,) for text in ("", *TEXTS)]),
    "pairs": ({"a": "INT", "b": "VARCHAR(20)"}, list(zip(NUMBERS, TEXTS, strict=False))),
    "mixed": (
        {
            "a": "SMALLINT",
            "b": "DECIMAL(9, 2)",
            "c": "DECIMAL(30, 2)",
            "d": "DATE",
            "e": "DATETIME(6)",
            "f": "TIMESTAMP(3)",
            "g": "VARBINARY(20)",
        },
        [
            (
                -n,
                n / 4,
                -(10**n),
                "1960-01-02",
                f"2024-01-02 03:04:05.0000{n}",
                "2024-01-02",
                b"\xfe" * n,
            )
            for n in range(20)
        ],
    ),
}


def test_a_file_from_flink_cdc_runs_unchanged(db, fluss, to_fluss):
    db.create_items(rows=300)
    db.execute("CREATE TABLE `lines` (order_id INT, line INT, PRIMARY KEY (order_id, line))")
    db.insert("lines", [(order, line) for order in range(120, 140) for line in range(3)])
    login = {"port": db.server.port, "user": mysql.USER, "password": mysql.PASSWORD}
    bootstrap = fluss.bootstrap.replace("127.0.0.1", "localhost")
    text = FLINK_CDC_FILE.format(db=db.name, bootstrap=bootstrap, **login)
    to_fluss.document = yaml.safe_load(text)

    assert not to_fluss.check().errors
    assert to_fluss.fluss_tables() is None

    to_fluss.catch_up()
    db.execute("UPDATE items SET stock = NULL WHERE id > 200", "DELETE FROM `lines` WHERE line = 1")
    to_fluss.catch_up()
    to_fluss.assert_in_sync("items", "lines")
    for name, layout in {"items": (["id"], 3), "lines": (["order_id"], 4)}.items():
        table = to_fluss.fluss_table(name).describe()
        assert (table["bucket_keys"], table["buckets"]) == layout
        assert table["properties"]["table.log.ttl"] == "3d"


def test_every_type_is_copied_and_followed(db, to_fluss):
    type_samples.create(db)
    type_samples.insert(db)
    to_fluss.catch_up()
    assert list(to_fluss.fluss_table("samples").types().items()) == list(SAMPLE_TYPES.items())
    to_fluss.assert_in_sync("samples")

    type_samples.rotate(db)
    db.execute("DELETE FROM samples WHERE id = 1")
    to_fluss.catch_up()
    to_fluss.assert_in_sync("samples")


def test_nested_values_are_carried(db, to_fluss):
    columns = "id INT PRIMARY KEY, name TEXT, stock INT, price DECIMAL(20, 2), seen DATETIME(3)"
    db.execute(f"CREATE TABLE items ({columns})")
    db.insert(
        "items",
        [
            (1, "é", 300, "-1.50", "2024-01-02 03:04:05.678"),
            (2, "more than seven bytes", -1, "123456789012345678.90", "1960-01-02"),
            (3, None, None, None, None),
        ],
    )
    to_fluss.add_transform("items", {"projection": f"id, {NESTED}"})
    to_fluss.catch_up()

    def nested(id, name, stock, price, seen):
        return {
            "id": id,
            "numbers": (id, stock),
            "names": (name, "x"),
            "prices": (price,),
            "moments": (seen,),
            "counts": (("stock", stock), ("id", id)),
            "record": (name, price, (stock,)),
            "records": ((id, name),),
        }

    to_fluss.fluss_table().assert_holds([nested(**row) for row in db.rows("items")])


@pytest.mark.parametrize("lake_format", [None, "paimon"])
def test_keys_are_where_java_looks_for_them(db, fluss, to_fluss, lake_format):
    tables = {**KEYS, "by_part": KEYS["pairs"]}
    for name, (columns, keys) in tables.items():
        definitions = ", ".join(f"{column} {kind}" for column, kind in columns.items())
        db.execute(f"CREATE TABLE {name} (n INT, {definitions}, PRIMARY KEY ({','.join(columns)}))")
        db.insert(name, [(n, *key) for n, key in enumerate(keys)])
    to_fluss.sink["bucket.num"] = ";".join(f"{db.name}.{name}:3" for name in tables)
    to_fluss.sink["bucket.key"] = f"{db.name}.by_part:b"

    with fluss.with_paimon_format() if lake_format else nullcontext():
        to_fluss.catch_up()
        db.execute(*(f"DELETE FROM {name} WHERE n % 4 = 1" for name in tables))
        to_fluss.catch_up()

        table = to_fluss.fluss_table("by_part").describe()
        assert table["properties"].get("table.datalake.format") == lake_format
        assert table["bucket_keys"] == ["b"]
        to_fluss.assert_in_sync(*tables)


def test_an_update_of_the_key_or_the_partition_leaves_one_row(db, to_fluss):
    columns = "id INT PRIMARY KEY, region VARCHAR(9) NOT NULL, day DATE NOT NULL, stock INT"
    db.execute(f"CREATE TABLE items ({columns})")
    db.insert("items", [(n, ("eu", "us")[n % 2], "2024-01-02", n) for n in range(120, 140)])
    keys = {"primary-keys": "id, region, day", "partition-keys": "region, day"}
    to_fluss.add_transform("items", {"projection": r"\*", **keys})
    to_fluss.sink["bucket.num"] = f"{db.name}.items:2"
    to_fluss.catch_up()
    db.execute(
        "UPDATE items SET id = id + 1000 WHERE id < 125",
        "UPDATE items SET region = 'us' WHERE id IN (126, 128)",
        "UPDATE items SET day = '2024-01-03' WHERE id = 130",
        "UPDATE items SET region = 'eu', stock = 0 WHERE id = 128",
        "DELETE FROM items WHERE id = 139",
    )
    to_fluss.catch_up()

    to_fluss.assert_in_sync()
    table = to_fluss.fluss_table().describe()
    assert table["partitions"] == ["eu$2024-01-02", "eu$2024-01-03", "us$2024-01-02"]
    assert table["bucket_keys"] == ["id"]


@pytest.mark.parametrize("maker", ["inlet", "java"])
def test_a_log_table_gets_each_new_image_and_refuses_a_delete(db, to_fluss, projects, maker):
    type_samples.create(db)
    type_samples.insert(db)
    db.execute(f"DELETE FROM samples WHERE {UNREADABLE_IN_LOGS}")
    component = projects.built("rust", overlay="tests/guests/keyless")
    to_fluss.plugins.append({"name": "keyless", "path": str(component)})
    to_fluss.add_transform("samples", {"plugins": ["keyless"]})
    table = to_fluss.fluss_table("samples")
    if maker == "java":
        table.create_in_java(SAMPLE_TYPES, key=[])
    to_fluss.catch_up()
    log = db.rows("samples")
    assert table.describe()["primary_key"] == []

    db.execute("UPDATE samples SET `int` = 7 WHERE id = 1", "INSERT INTO samples SET id = 9")
    log += [row for row in db.rows("samples") if row["id"] in (1, 9)]
    to_fluss.catch_up()
    table.assert_holds(log)

    db.execute("DELETE FROM samples WHERE id = 9")
    to_fluss.attempt().failed(1, "samples", "delete")
    table.assert_holds(log)


def test_sasl_takes_the_right_password_and_shows_none(db, fluss, to_fluss):
    db.create_items()
    security = "properties.client.security"
    to_fluss.sink["bootstrap.servers"] = fluss.cluster.sasl_bootstrap()
    to_fluss.sink[f"{security}.protocol"] = "sasl"
    to_fluss.sink[f"{security}.sasl.mechanism"] = "PLAIN"
    to_fluss.sink[f"{security}.sasl.username"] = USER
    to_fluss.sink[f"{security}.sasl.password"] = f"not-{PASSWORD}"
    refused = to_fluss.attempt().failed(1, "password")
    checked = to_fluss.check()
    assert to_fluss.fluss_tables() is None

    to_fluss.sink[f"{security}.sasl.password"] = PASSWORD
    accepted = to_fluss.catch_up()
    to_fluss.assert_in_sync()
    assert PASSWORD not in f"{refused} {checked.report} {accepted}"
    for file in filter(lambda path: path.is_file(), to_fluss.state.rglob("*")):
        assert PASSWORD.encode() not in file.read_bytes(), file


def test_allowing_only_the_bootstrap_address_names_the_setting_that_lacks(db, fluss, to_fluss):
    db.create_items(rows=50)
    for entry in to_fluss.plugins:
        del entry["allow"]
    to_fluss.sink["allow"] = {"hosts": [fluss.bootstrap]}
    result = to_fluss.attempt().failed(1, "allow", "hosts")
    assert any(host in result.stderr.partition("fix: ")[2] for host in TABLET_HOSTS)

    to_fluss.sink["allow"]["hosts"] += TABLET_HOSTS
    to_fluss.catch_up()
    to_fluss.assert_in_sync()
