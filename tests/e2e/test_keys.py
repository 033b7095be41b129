"""Keys decide the chunk that a change belongs to, and the bucket that its row is kept in."""

import datetime
from decimal import Decimal

import pytest

from support.query_log import logging_reads
from support.values import as_float32, assert_same_rows, replay
from support.workload import Workload, writing

NUMBERS = range(300)
LEAVES_TIME_FOR_WRITES = 600
EPOCH = datetime.datetime(1970, 1, 1)
LABELS = [f"{'zam'[n % 3]}{n}" for n in NUMBERS]
MEMBERS = "zyxabcmno"


def listed(labels):
    return ",".join(f"'{label}'" for label in labels)


# Each table is the types of its key's columns, and their values. A family shares a pipeline.
FAMILIES = {
    "integers": {
        "sparse": (
            ["BIGINT"],
            [(-(2**63),), (2**63 - 1,), *(((n - 150) ** 7,) for n in NUMBERS)],
        ),
        "large": (["BIGINT UNSIGNED"], [(2**64 - 1 - n * 2**55,) for n in NUMBERS]),
        "skewed": (
            ["INT", "VARCHAR(10)", "SMALLINT"],
            [(n // 280, "aBc"[n % 3], n - 150) for n in NUMBERS],
        ),
        "bits": (["BIT(64)"], [(2**64 - 1 - n * 2**55 - n % 3,) for n in NUMBERS]),
    },
    # Their order in the collation isn't the order of their bytes.
    "text": {
        "caseless": (
            ["VARCHAR(40) COLLATE utf8mb4_unicode_520_ci"],
            [(f"{'aBcDéZ_ß山'[n % 9] * (n % 11 + 1)}'{n}",) for n in NUMBERS],
        ),
        "padded": (
            ["VARCHAR(20) COLLATE latin1_swedish_ci"],
            [("aÅbÖ"[n % 4] + str(n // 12) + ["", "\t", " x"][n % 3],) for n in NUMBERS],
        ),
        "wide": (["CHAR(9) CHARSET utf16"], [(f"{'aBÿĀ山🙂'[n % 6]}{n}",) for n in NUMBERS]),
        "japanese": (["VARCHAR(9) CHARSET sjis"], [(f"{'aB表ｱソ'[n % 5]}{n}",) for n in NUMBERS]),
        # The server's default collation, which on MySQL doesn't pad.
        "plain": (["VARCHAR(40)"], [(f"{'aBcéß山'[n % 6] * (n % 11 + 1)}{n} ",) for n in NUMBERS]),
    },
    "bytes": {
        "fixed": (["BINARY(3)"], [((n * 200).to_bytes(2, "big") + b"\0",) for n in NUMBERS]),
        "varied": (
            ["VARBINARY(12)"],
            [(bytes([n // 10 * 8]) + b"\0" * (n % 10),) for n in NUMBERS],
        ),
    },
    "fractions": {
        "small": (["DECIMAL(10,2)"], [(Decimal(n - 150) / 4,) for n in NUMBERS]),
        "beyond_a_double": (
            ["DECIMAL(27,5)"],
            [((-1) ** n * (10**21 + Decimal(n) / 10**5),) for n in NUMBERS],
        ),
        # The sink has it as text, which sorts otherwise.
        "beyond_paimon": (["DECIMAL(50,1)"], [((n - 150) ** 19,) for n in NUMBERS]),
        "floats": (["FLOAT"], [(as_float32((n - 150) / 10),) for n in NUMBERS]),
        "doubles": (["DOUBLE"], [((-1) ** n * (0.1 + n * 2**-56),) for n in NUMBERS]),
    },
    "times": {
        "moments": (
            ["DATETIME(6)"],
            [(EPOCH + datetime.timedelta(microseconds=(n - 150) * 333_333),) for n in NUMBERS],
        ),
        "instants": (
            # Without a default, MySQL 5.7 would set it at every update.
            ["TIMESTAMP(3) DEFAULT NOW(3)", "DATE"],
            [(EPOCH + datetime.timedelta(days=1, minutes=n), EPOCH.date()) for n in NUMBERS],
        ),
        "clocks": (["TIME(3)"], [(f"{n // 13:02}:00:00.{n % 13:03}",) for n in NUMBERS]),
        "years": (["YEAR", "INT"], [((0, 1901, 2155)[n % 3], n) for n in NUMBERS]),
    },
    # They sort by their numbers, and compare with text by their labels.
    "labels": {
        "few": (["ENUM('z','a','m')", "INT"], [("zam"[n % 3], n) for n in NUMBERS]),
        "many": ([f"ENUM({listed(LABELS)})"], [(label,) for label in LABELS]),
        "second": (["INT", "ENUM('2','1','0')"], [(n // 3, str(n % 3)) for n in NUMBERS]),
        "members": (
            [f"SET({listed(MEMBERS)})"],
            [(",".join(m for bit, m in enumerate(MEMBERS) if n >> bit & 1),) for n in NUMBERS],
        ),
    },
}
READ_IN_ONE_SCAN = {"members"}
TABLES = {name: table for family in FAMILIES.values() for name, table in family.items()}


def key_of(name):
    return [f"k{index}" for index in range(len(TABLES[name][0]))]


def filled(db, name):
    (types, keys), columns = TABLES[name], key_of(name)
    definitions = ", ".join(f"{column} {kind}" for column, kind in zip(columns, types, strict=True))
    db.execute(
        f"CREATE TABLE {name} ({definitions}, version INT, PRIMARY KEY ({','.join(columns)}))"
    )
    workload = Workload(db, name, keys, columns)
    workload.fill()
    return workload


@pytest.mark.parametrize("family", FAMILIES)
def test_tables_are_copied_in_tiny_chunks_while_they_change(db, pipeline, family):
    workloads = [filled(db, name) for name in FAMILIES[family]]
    pipeline.set_chunk_size(3)
    pipeline.cap_copy(LEAVES_TIME_FOR_WRITES)
    pipeline.keep_changelog()
    pipeline.set_table_options({"bucket": 5})

    with writing(*workloads):
        pipeline.catch_up("-D", "execution.checkpointing.interval=1s")
    pipeline.catch_up()

    for name in FAMILIES[family]:
        table, rows = pipeline.table(name), db.rows(name)
        assert_same_rows(replay(table.changelog(), key_of(name)), rows, name)
        table.assert_every_reader_sees(rows)
        table.assert_found_by_key(rows, at_most=6)


@pytest.mark.all_servers
def test_no_query_returns_much_more_than_a_chunk_where_the_key_can_be_cut(db, pipeline):
    for name in TABLES:
        filled(db, name)
    pipeline.set_chunk_size(20)

    with logging_reads(db) as reads:
        pipeline.catch_up()

    largest = {name: max(read.sent for read in reads if read.is_of(name)) for name in TABLES}
    assert {name for name, rows in largest.items() if rows > 40} <= READ_IN_ONE_SCAN
    pipeline.assert_in_sync(*TABLES)


def test_a_copy_resumes_at_a_stored_key_of_any_kind(db, pipeline):
    workloads = [
        filled(db, name) for name in ("bits", "padded", "floats", "beyond_paimon", "clocks", "few")
    ]
    names = [workload.table for workload in workloads]
    pipeline.settings["parallelism"] = len(names)
    pipeline.keep_changelog()
    pipeline.set_chunk_size(10)
    pipeline.cap_copy(400)
    for name in names:
        run = pipeline.start()
        run.wait_until(pipeline.table(name).snapshot_ids, f"the first rows of {name}")
        run.kill()
        for workload in workloads:
            workload.write(5)
    pipeline.cap_copy(None)
    pipeline.catch_up()

    for name in names:
        changes = pipeline.table(name).changelog()
        assert_same_rows(replay(changes, key_of(name)), db.rows(name), name)


def test_keys_that_descend_or_index_a_prefix(db, pipeline):
    tables = {
        "falling": "a INT, b VARCHAR(9), version INT, PRIMARY KEY (a DESC, b DESC)",
        "mixed": "a INT, b VARCHAR(9), version INT, PRIMARY KEY (a, b DESC)",
        "prefixed": "a INT, b TEXT, version INT, PRIMARY KEY (b(4), a)",
    }
    keys = [(n // 5, f"{'aBcDe'[n % 5]}xxx{n * 7 % 11}") for n in range(200)]
    workloads = [Workload(db, name, keys, ["a", "b"]) for name in tables]
    for workload in workloads:
        db.execute(f"CREATE TABLE {workload.table} ({tables[workload.table]})")
        workload.fill()
    pipeline.set_chunk_size(3)
    pipeline.cap_copy(LEAVES_TIME_FOR_WRITES)
    pipeline.keep_changelog()

    with writing(*workloads):
        pipeline.catch_up()
    pipeline.catch_up()

    for name in tables:
        assert_same_rows(replay(pipeline.table(name).changelog(), ["a", "b"]), db.rows(name), name)


def test_a_key_that_is_carried_as_text_is_cut_in_the_servers_order(db, pipeline):
    db.execute("CREATE TABLE items (span TIME(2) PRIMARY KEY, version INT)")
    keys = [(f"{'-' * (n % 2)}{n * 2:02}:00:00.25",) for n in NUMBERS]
    workload = Workload(db, "items", keys, ["span"])
    workload.fill()
    pipeline.source["columns-as-text"] = f"{db.name}.items.span"
    pipeline.set_chunk_size(3)
    pipeline.cap_copy(LEAVES_TIME_FOR_WRITES)
    pipeline.keep_changelog()
    with writing(workload):
        pipeline.catch_up()
    pipeline.catch_up()
    assert_same_rows(replay(pipeline.table().changelog(), ["span"]), db.rows("items"))


def test_the_value_that_an_enum_gives_a_wrong_label_sorts_first(db, pipeline):
    db.execute("CREATE TABLE items (kind ENUM('z','a'), id INT, PRIMARY KEY (kind, id))")
    with db.setting("sql_mode", ""):
        db.insert("items", [(kind, key) for kind in ("wrong", "z", "a") for key in range(5)])
    pipeline.set_chunk_size(2)

    assert pipeline.catch_up().copied == 15
    pipeline.assert_in_sync()


def test_an_update_in_the_middle_of_a_copy_goes_by_the_collation(db, pipeline):
    db.execute("CREATE TABLE items (code VARCHAR(5) PRIMARY KEY, n INT)")
    db.insert("items", [(code, 0) for code in ["a", "B", "c", *(f"D{n}" for n in range(500))]])
    pipeline.set_chunk_size(1)
    pipeline.cap_copy(4)
    pipeline.keep_changelog()
    table = pipeline.table()
    run = pipeline.start()
    run.wait_until(lambda: {"code": "B", "n": 0} in table.rows(), "the copy to pass B")

    db.execute("UPDATE items SET n = 1")
    run.wait_until(lambda: {"code": "B", "n": 1} in table.rows(), "the update of B")
    run.stop()
    pipeline.set_chunk_size(100)
    pipeline.cap_copy(None)

    assert pipeline.catch_up().copied > 0
    assert_same_rows(replay(table.changelog(), ["code"]), db.rows("items"))


def test_an_update_of_the_key_deletes_the_old_key(db, pipeline):
    db.create_items()
    pipeline.keep_changelog()
    pipeline.catch_up()
    db.execute("UPDATE items SET id = 8 WHERE id = 3")
    pipeline.catch_up()

    changes = [(kind, row["id"]) for kind, row in pipeline.table().changelog()[3:]]
    assert changes == [("-D", 3), ("+I", 8)]
    pipeline.assert_in_sync()


def test_a_key_that_changes_only_its_case_leaves_one_row(db, pipeline):
    db.execute("CREATE TABLE items (code VARCHAR(5) PRIMARY KEY)")
    db.insert("items", [("a",), ("B",), ("c",)])
    pipeline.set_chunk_size(1)
    pipeline.catch_up()
    db.execute("UPDATE items SET code = 'b' WHERE code = 'B'")
    pipeline.catch_up()
    pipeline.table().assert_holds([{"code": "a"}, {"code": "b"}, {"code": "c"}])


def test_the_key_keeps_its_own_order_of_columns(db, pipeline):
    db.execute("CREATE TABLE items (note TEXT, a INT, b INT, PRIMARY KEY (b, a))")
    db.insert("items", [("x", n % 7, n // 7) for n in range(49)])
    pipeline.set_table_options({"bucket": 3})
    pipeline.catch_up()

    assert pipeline.table().schema()["primaryKeys"] == ["b", "a"]
    pipeline.table().assert_found_by_key(db.rows("items"), at_most=10)
