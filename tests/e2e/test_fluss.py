"""Rows reach Fluss, and Fluss's Java client finds them by scan and by key."""

import socket
from contextlib import nullcontext

import pytest
import yaml

from support import mysql, type_samples
from support.fluss import SAMPLE_TYPES, UNREADABLE_IN_LOGS
from support.fluss_cluster import HOST, LOGIN_MODULE, PASSWORD, TABLET_HOSTS, USER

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
  bucket.num: {db}.lines:4;{db}.items:3;{db}.itmes:5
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
    "fixed": (
        {"a": "BINARY(16)", "b": "CHAR(9)", "c": "TINYINT", "d": "BIGINT UNSIGNED", "e": "TIME(3)"},
        [(b"\xfe" * n, "é" * (n // 2), -n, 2**64 - 1 - n, f"01:02:03.{n}") for n in range(17)],
    ),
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

    log = to_fluss.catch_up().stderr
    assert log.count("has no effect") == 2, log
    assert "writer.batch-timeout` has no effect" in log
    assert f"`bucket.num` names {db.name}.itmes" in log
    db.execute("UPDATE items SET stock = NULL WHERE id > 200", "DELETE FROM `lines` WHERE line = 1")
    to_fluss.catch_up()
    to_fluss.assert_in_sync("items", "lines")
    for name, layout in {"items": (["id"], 3), "lines": (["order_id"], 4)}.items():
        table = to_fluss.fluss_table(name).describe()
        assert (table["bucket_keys"], table["buckets"]) == layout
        assert table["properties"]["table.log.ttl"] == "3d"


KEY_FORMATS = [{}, {"kv.format": "indexed"}]
LOG_FORMATS = [
    {},
    {"log.arrow.compression.type": "none"},
    {"log.format": "compacted"},
    {"log.format": "indexed"},
]
# There, a CHAR's length counts bytes, and a BINARY loses the zeros at its end.
FIT_INDEXED = (
    "UPDATE samples SET `char` = 'é', wide_char = '🙂', `binary` = 0x002001, bit12 = 1, bit64 = 1"
)


def set_properties(pipeline, properties):
    pipeline.sink.update({f"properties.table.{key}": value for key, value in properties.items()})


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


def test_a_tinyint1_that_holds_another_number_is_a_tinyint(db, to_fluss):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, flag TINYINT(1))")
    db.insert("items", [(1, 1), (2, 5)])
    to_fluss.catch_up()
    assert to_fluss.fluss_table().types()["flag"] == "TINYINT"
    to_fluss.fluss_table().assert_holds([{"id": 1, "flag": 1}, {"id": 2, "flag": 5}])


def test_an_indexed_table_takes_every_type_but_no_value_that_it_would_cut(db, to_fluss):
    type_samples.create(db)
    type_samples.insert(db)
    db.execute(FIT_INDEXED)
    set_properties(to_fluss, {"kv.format": "indexed"})
    to_fluss.catch_up()
    to_fluss.assert_in_sync("samples")

    db.execute("UPDATE samples SET `binary` = 0x07 WHERE id = 2")
    to_fluss.attempt().failed(1, "`binary`", "id = 2", "INDEXED")


@pytest.mark.parametrize(
    ("has_key", "properties"),
    [*((True, each) for each in KEY_FORMATS), *((False, each) for each in LOG_FORMATS)],
    ids=str,
)
def test_nested_values_are_carried_in_each_format(db, to_fluss, projects, has_key, properties):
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
    rule = {"projection": f"id, {NESTED}"}
    if has_key:
        to_fluss.add_transform("items", rule)
    else:
        to_fluss.make_log_table(projects, "items", rule)
    to_fluss.settings["transform.decimal.precision.mode"] = "UP_TO_38"
    set_properties(to_fluss, properties)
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

    assert bool(to_fluss.fluss_table().describe()["primary_key"]) == has_key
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


@pytest.mark.parametrize("key", ["id", "id, region, day"])
def test_an_update_of_the_key_or_the_partition_leaves_one_row(db, to_fluss, key):
    columns = "id INT PRIMARY KEY, region VARCHAR(9) NOT NULL, day DATE NOT NULL, stock INT"
    db.execute(f"CREATE TABLE items ({columns})")
    db.insert("items", [(n, ("eu", "us")[n % 2], "2024-01-02", n) for n in range(120, 140)])
    keys = {"primary-keys": key, "partition-keys": "region, day"}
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

    db.insert("items", [(7, "são", "2024-01-02", 0)])
    to_fluss.attempt().failed(1, "`region`", "id = 7", "são", "partition")


@pytest.mark.parametrize("form", ["arrow", "compacted", "indexed", "made by java"])
def test_a_log_table_gets_each_new_image_and_refuses_a_delete(db, to_fluss, projects, form):
    type_samples.create(db)
    type_samples.insert(db)
    db.execute(f"DELETE FROM samples WHERE {UNREADABLE_IN_LOGS}")
    to_fluss.make_log_table(projects, "samples")
    table = to_fluss.fluss_table("samples")
    if form == "made by java":
        table.create_in_java(SAMPLE_TYPES, key=[])
    else:
        set_properties(to_fluss, {"log.format": form})
    if form == "indexed":
        db.execute(FIT_INDEXED)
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
    to_fluss.attempt().failed(1, f"{security}.protocol")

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

    db.add_items([4])
    to_fluss.sink[f"{security}.sasl.password"] = f"not-{PASSWORD}"
    login = f'{LOGIN_MODULE} required username="{USER}" password="{PASSWORD}";'
    to_fluss.sink[f"{security}.sasl.jaas.config"] = login
    with_jaas = to_fluss.check().report, to_fluss.catch_up()
    to_fluss.assert_in_sync()
    assert PASSWORD not in f"{refused} {checked.report} {accepted} {with_jaas}"
    for file in filter(lambda path: path.is_file(), to_fluss.state.rglob("*")):
        assert PASSWORD.encode() not in file.read_bytes(), file


def test_a_silent_bootstrap_server_is_given_up_or_passed_over(db, fluss, to_fluss):
    db.create_items()
    with socket.create_server((HOST, 0)) as silent:
        address = f"{HOST}:{silent.getsockname()[1]}"
        to_fluss.sink["bootstrap.servers"] = address
        to_fluss.sink["properties.client.connect-timeout"] = "1s"
        to_fluss.sink["retry.timeout"] = "1s"
        to_fluss.attempt().failed(1, address, "in time", "bootstrap.servers")

        to_fluss.sink["bootstrap.servers"] += f",{fluss.bootstrap}"
        del to_fluss.sink["retry.timeout"]
        to_fluss.catch_up()
    to_fluss.assert_in_sync()


def test_rows_far_beyond_the_buffer_pass_through_a_small_guest(db, to_fluss):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, body MEDIUMTEXT)")
    db.insert("items", [(n, "") for n in range(200)])
    to_fluss.sink["bucket.num"] = f"{db.name}.items:4"
    to_fluss.sink["properties.client.writer.buffer.memory-size"] = "1mb"
    to_fluss.sink["properties.client.writer.batch-size"] = "64kb"
    to_fluss.sink["limits.memory"] = "32mb"
    to_fluss.settings["execution.checkpointing.interval"] = "1min"
    to_fluss.catch_up()
    db.execute(*(f"UPDATE items SET body = REPEAT(id + {n}, 5000)" for n in range(100, 120)))
    to_fluss.catch_up()
    to_fluss.assert_in_sync()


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
